"""Reads damaged files under a memory cap and a time limit, and prints each fault. Linux only.

    python tests/files/damage.py FOLDER [MUTANTS]

Each file in the folder is read as it is, and must be refused; with MUTANTS, that many seeded mutations of
it are read instead. A crash ends this process, so tests run it as a program.
"""

import faulthandler
import importlib
import logging
import random
import re
import resource
import sys
import traceback
import warnings
from pathlib import Path

import numpy as np

from flemme_pc import io

PACKAGE = Path(io.__file__).parents[1]
SPARE_BYTES = 300 << 20
NUMBERS = [
    *b"0 -1 1 3 255 1000000000 4294967296 1e999 1e300 nan inf 1.5 0x10".split(),
    b"9" * 30,
    b"\xc2\xb2",
]
WORDS = [0, 1, 2**16 - 1, 2**24, 10**9, 2**31 - 1, 2**32 - 1]
MARKS = [b"\n", b"\r", b"\t", b" ", b'"', b"#", b"\0", b",", b"-", b"/", b"\\\n", b"\x0c", b"\x85"]


def mutate(original, rng):
    data = bytearray(original)

    def some(pattern):
        found = list(re.finditer(pattern, data))[: rng.choice([8, None])]
        return slice(*rng.choice(found).span()) if found else slice(0, 0)

    for _ in range(rng.choice([1, 1, 1, 2, 4])):
        at = rng.randrange(min(len(data), rng.choice([400, len(data)])) + 1)  # headers get half
        match rng.randrange(7):
            case 0:
                data[at : at + 1] = rng.randbytes(1)
            case 1:
                data[at : at + 4] = rng.choice(WORDS).to_bytes(4, rng.choice(["little", "big"]))
            case 2:
                del data[at : at + rng.choice([1, 4, 30, len(data)])]
            case 3:
                data[at:at] = rng.choice(MARKS)
            case 4:
                data[some(rb"-?\d[\d.]*")] = rng.choice(NUMBERS)
            case 5:
                data[some(rb"[A-Za-z_]+")] = data[some(rb"[A-Za-z_]+")]
            case 6:
                data[some(rb".*\n")] = data[some(rb".*\n")] * rng.randrange(3)
    return bytes(data)


def read(path):
    if path.name.startswith("image"):
        assert io.read_image(path).size
        return
    points = io.read_points(path)
    assert points.shape[1:] == (3,) and len(points) and np.isfinite(points).all()
    if len(io.read_mesh(path).triangles):
        assert np.isfinite(io.sample_surface(path, 5)).all()


def find_fault(path, must_refuse=False):
    """Anything but a sound result, or an error of our own wording that names the file."""
    try:
        read(path)
    except Exception as error:
        if type(error) is ValueError and str(error).startswith(f"{path}: "):
            origin = traceback.extract_tb(error.__cause__.__traceback__)[-1]
            if PACKAGE in Path(origin.filename).parents and origin.line.startswith("raise "):
                return None
        return repr(error)
    return "it was read" if must_refuse else None


def cap_memory():
    for library in ("laspy", "lazrs", "lzf", "tifffile", "PIL.Image"):
        importlib.import_module(library)
    in_use = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (in_use + SPARE_BYTES,) * 2)


def main(folder, mutants=0):
    logging.disable(logging.WARNING)
    warnings.simplefilter("error")
    cap_memory()
    for path in sorted(Path(folder).iterdir()):
        original = path.read_bytes()
        for seed in range(int(mutants)) or [None]:
            if mutants:
                path.write_bytes(mutate(original, random.Random(f"{path.name} {seed}")))
            faulthandler.dump_traceback_later(10, exit=True)
            if fault := find_fault(path, must_refuse=not mutants):
                print(path.name, seed, ascii(fault), flush=True)
        print(path.name, "done", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
