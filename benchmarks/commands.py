"""Time each command as a new process, on a small, a usual and a ten-times-usual input.

python benchmarks/commands.py [--match TEXT]
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from flemme_pc import shapes


class Case(NamedTuple):
    name: str
    sizes: tuple[int, int, int]
    write: Callable[[Path, int, int], Path]  # given a path without a suffix, a size and a seed
    command: str  # with {x}, {y} and {size}


def cloud(path: Path, points: int, seed: int) -> Path:
    np.save(path, shapes.random_mesh("goblet", seed).sample(points, seed))
    return path.with_suffix(".npy")


def stack(path: Path, clouds: int, seed: int) -> Path:
    np.save(path, shapes.sample_shapes(clouds, 2048, seed))
    return path.with_suffix(".npy")


def mesh(path: Path, triangles: int, seed: int) -> Path:
    vertices, faces = shapes.random_mesh("torus", seed)
    with path.with_suffix(".obj").open("w") as file:
        for copy in range(max(triangles // len(faces), 1)):
            np.savetxt(file, vertices + copy / 100, "v %f %f %f")
            np.savetxt(file, faces + 1 + copy * len(vertices), "f %d %d %d")
    return path.with_suffix(".obj")


def ball(side: int, axes: int, seed: int) -> np.ndarray:
    centre = np.random.default_rng(seed).uniform(0.45, 0.55, axes)
    grid = np.ogrid[(slice(0, 1, side * 1j),) * axes]
    return (sum((axis - at) ** 2 for axis, at in zip(grid, centre, strict=True)) < 0.1).astype(np.uint8)


def volume(path: Path, side: int, seed: int) -> Path:
    np.save(path, ball(side, 3, seed))
    return path.with_suffix(".npy")


def mask(path: Path, side: int, seed: int) -> Path:
    Image.fromarray(255 * ball(side, 2, seed)).save(path.with_suffix(".png"))
    return path.with_suffix(".png")


def picture(path: Path, side: int, seed: int) -> Path:
    coarse = Image.fromarray(np.random.default_rng(seed).integers(0, 256, (32, 32, 3), np.uint8))
    coarse.resize((side, side)).save(path.with_suffix(".png"))
    return path.with_suffix(".png")


def folder_of(write: Callable[[Path, int, int], Path], size: int) -> Callable[[Path, int, int], Path]:
    def write_folder(path: Path, files: int, seed: int) -> Path:
        path.mkdir()
        for number in range(files):
            write(path / str(number), size, 2 * number + seed)
        return path

    return write_folder


COMPARE = "compare {x} {y} --json"
CASES = [
    Case("compare, points", (1000, 100_000, 1_000_000), cloud, COMPARE),
    Case("compare --plot, points", (1000, 100_000, 1_000_000), cloud, COMPARE + " --plot errors.png"),
    Case("compare --metrics EMD, points", (100, 2000, 20_000), cloud, COMPARE + " --metrics EMD"),
    Case("compare, triangles of an OBJ", (600, 100_000, 1_000_000), mesh, COMPARE),
    Case("compare, folders of 2048 points", (2, 200, 2000), folder_of(cloud, 2048), COMPARE),
    Case("compare, stacks of 2048 points", (2, 200, 2000), stack, COMPARE + " --metrics CD-L2,FScore"),
    Case("compare, folders of 512² masks", (2, 50, 500), folder_of(mask, 512), COMPARE),
    Case("compare, side of a volume", (16, 160, 345), volume, COMPARE),
    Case("compare, side of a picture", (64, 1024, 3240), picture, COMPARE),
    Case("generation, clouds a set", (4, 60, 190), stack, "generation {x} {y} --normalize --json"),
    Case("demo, steps", (2, 200, 2000), lambda path, *_: path, "demo --steps {size}"),
]


def seconds(folder: Path, *arguments: str) -> float:
    start = time.perf_counter()
    output = subprocess.run([sys.executable, *arguments], cwd=folder, capture_output=True, check=True).stdout
    elapsed = time.perf_counter() - start
    assert "--json" not in arguments or json.loads(output)["scores"]
    return elapsed


def measure(case: Case, size: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        x, y = (case.write(Path(folder, name), size, seed).name for seed, name in enumerate("xy"))
        return seconds(Path(folder), "-m", "flemme_pc", *case.command.format(x=x, y=y, size=size).split())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--match", default="", help="run only the rows whose name holds this text")
    text = parser.parse_args().match
    for arguments in ("-c import torch", "-m flemme_pc --help", "-m flemme_pc info"):
        if text in arguments:
            words = arguments.split(maxsplit=1 if arguments.startswith("-c") else -1)
            print(f"python {arguments}: {min(seconds(Path.cwd(), *words) for _ in range(3)):.2f} s")
    for case in CASES:
        if text in case.name:
            times = (f"{size:>9,}: {measure(case, size):5.2f} s" for size in case.sizes)
            print(f"{case.name:34}", *times, flush=True)


if __name__ == "__main__":
    main()
