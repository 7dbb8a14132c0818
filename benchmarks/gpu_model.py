"""What predicts the CUDA kernels' speed, counted on the emulator and read from the compiler. Needs no GPU.

Nothing here is a time measured on a device. Prints Markdown tables, and fails if a limit is passed.
"""

import argparse
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import torch
import workloads
from torch.profiler import ProfilerActivity, profile

import flemme_pc
from flemme_pc.losses import ChamferLoss

ROOT = Path(__file__).resolve().parents[1]
sys.path.append(str(ROOT / "tests"))

from emulator import emulated  # noqa: E402

# A rough model of one block on an H100; a step is a round of bids or a hop of a path search.
CYCLES_PER_STEP, CYCLES_PER_TEST, MOST_CYCLES = 600, 0.1, 10e6
MOST_EVALUATED = {"near": 0.05, "cross": 0.2, "blob": 0.2}
MOST_LAUNCHES = 20

# Of the torch operators in a step, those that launch nothing themselves.
_NO_LAUNCH = re.compile(r"aten::(.*empty.*|as_strided|expand|view|select|unsqueeze|detach|to|result_type)")
# Instantiations in float64, or for any number of coordinates.
_GENERAL = re.compile(r"<double|, 0>|, true>")

Row = tuple[list[str], bool]


def _pairs(name: str, n: int, count: int, data: Path | None) -> Iterator[list[torch.Tensor]]:
    for seed in range(count):
        yield [torch.from_numpy(cloud) for cloud in workloads.pair(name, n, seed=seed, data=data)]


def auction(count: int, data: Path | None) -> Iterator[Row]:
    """EMD, worst 2048-point pair|steps|tests|cycles|limit"""
    for name in workloads.ORDINARY:
        worst = (0.0, 0, 0)
        for x, y in _pairs(name, 2048, count, data):
            reference = flemme_pc.match(x, y, rtol=1e-4)
            with emulated() as emulator:
                matching = flemme_pc.match(x, y)
                steps, tests = emulator.counters.busiest_steps, emulator.counters.busiest_tests
            assert matching.converged and matching.lower_bound <= reference.cost
            assert reference.lower_bound <= matching.cost
            worst = max(worst, (CYCLES_PER_STEP * steps + CYCLES_PER_TEST * tests, steps, tests))
        cycles, steps, tests = worst
        millions = (f"{value / 1e6:.1f} M" for value in (tests, cycles, MOST_CYCLES))
        yield [workloads.label(name, data), f"{steps:,}", *millions], cycles <= MOST_CYCLES


def search(count: int, data: Path | None) -> Iterator[Row]:
    """indexed search, worst 16,384-point pair|point pairs evaluated|box tests per pair|limit"""
    for name in workloads.ORDINARY:
        worst = (0.0, 0.0)
        for x, y in _pairs(name, 16384, count, data):
            expected = flemme_pc.chamfer_distance(x, y)
            with emulated() as emulator:
                torch.testing.assert_close(flemme_pc.chamfer_distance(x, y), expected, rtol=1e-5, atol=0)
                both_ways = 2 * len(x) * len(y)
                worst = max(
                    worst, (emulator.counters.distances / both_ways, emulator.counters.boxes / both_ways)
                )
        limit = MOST_EVALUATED.get(name)
        cells = [f"{share:.1%}" for share in worst] + [f"{limit:.0%}" if limit else ""]
        yield [workloads.label(name, data), *cells], worst[0] < (limit or 1)


def launches(count: int, data: Path | None) -> Iterator[Row]:
    """`ChamferLoss`, forward and backward|our kernels and memsets|torch operators|limit"""
    for n in (2048, 16384, 200_000):
        x, y = (cloud[None].requires_grad_() for cloud in next(_pairs("near", n, 1, data)))
        with emulated() as emulator, profile(activities=[ProfilerActivity.CPU]) as trace:
            ChamferLoss()(x, y).backward()
            ours = emulator.counters.launches
        outermost = [
            event.name
            for event in trace.events()
            if event.name.startswith("aten::")
            and not (event.cpu_parent and "aten::" in event.cpu_parent.name)
        ]
        torchs = sum(not _NO_LAUNCH.fullmatch(name) for name in outermost)
        yield [f"{n:,} points", str(ours), str(torchs), str(MOST_LAUNCHES)], ours + torchs <= MOST_LAUNCHES


def registers(count: int, data: Path | None) -> Iterator[Row]:
    """float32 3D kernel, for sm_90|registers|bytes spilled|limit"""
    flags = (
        "-std=c++17",
        "-O3",
        "-arch=sm_90",
        "--fmad=false",
        '-DFLEMME_ARCHITECTURES=""',
        "-Xptxas=-v",
        "-cubin",
    )
    for source in ("cuda/curve_order.cu", "nearest/cuda.cu", "auction/cuda.cu", "mean_cost/cuda.cu"):
        with tempfile.NamedTemporaryFile() as cubin:
            command = ["nvcc", *flags, "-I.", source, "-o", cubin.name]
            report = subprocess.run(
                command, cwd=ROOT / "csrc", capture_output=True, text=True, check=True
            ).stderr
        report = subprocess.run(
            ["c++filt", "-p"], input=report, capture_output=True, text=True, check=True
        ).stdout
        pattern = r"entry function '(.*?)'.*?(\d+) bytes spill stores.*?Used (\d+) registers"
        for kernel, spilled, used in re.findall(pattern, report, re.DOTALL):
            if not _GENERAL.search(kernel):
                name = re.sub(r"(\w+|\(anonymous namespace\))::", "", kernel)
                yield [f"`{name}`", used, spilled, "0"], spilled == "0"


def main() -> int:
    tables = {table.__name__: table for table in (auction, search, launches, registers)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=list(tables), default=list(tables))
    parser.add_argument("--pairs", type=int, default=8, help="per workload; each takes a few seconds")
    parser.add_argument(
        "--data", type=Path, help="a folder with meshes/ and scans/; built-in shapes without it"
    )
    arguments = parser.parse_args()
    missed = False
    for name in arguments.tables:
        heading = str(tables[name].__doc__).split("|")
        print(f"\n| {' | '.join(heading)} |\n{'|---' * len(heading)}|")
        for cells, is_met in tables[name](arguments.pairs, arguments.data):
            print(f"| {' | '.join(cells)}{'' if is_met else ' **missed**'} |", flush=True)
            missed |= not is_met
    return missed


if __name__ == "__main__":
    sys.exit(main())
