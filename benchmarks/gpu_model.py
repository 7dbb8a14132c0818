"""Modelled H100 times of the CUDA kernels, from interpreting their PTX. Needs nvcc, and no GPU.

Nothing here is measured on a card. Prints Markdown tables, and fails if an upper figure is above its floor.
"""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import workloads
from modelled.kernels import usual_kernels
from modelled.report import duration, print_split, print_table
from modelled.runs import EMD_LOSS, EMD_METRIC, SEARCH, Operation, Run, model


class Target(NamedTuple):
    """The floor is the time that must not be passed, and the goal the one to aim for. Both are in seconds."""

    title: str
    operation: Operation
    batch: int
    points: int
    floor: float | None
    goal: float | None
    workloads: tuple[str, ...] = workloads.ORDINARY


TARGETS = {
    "emd-2048": Target("`EMDLoss()`, 32 × 2048", EMD_LOSS, 32, 2048, 5e-3, 2e-3),
    "emd-16384": Target("`EMDLoss()`, 32 × 16,384", EMD_LOSS, 32, 16384, 60e-3, 20e-3),
    "emd-100000": Target("`EMDLoss()`, 1 × 100,000", EMD_LOSS, 1, 100_000, 250e-3, 50e-3),
    "emd-1000000": Target("`EMDLoss()`, 1 × 1,000,000", EMD_LOSS, 1, 10**6, None, None, ("near",)),
    "emd-line": Target("`EMD()`, 1 × 2048", EMD_METRIC, 1, 2048, 20e-3, None, ("line",)),
    "search-2048": Target("Chamfer search, 32 × 2048", SEARCH, 32, 2048, 60e-6, 35e-6),
    "search-16384": Target("Chamfer search, 32 × 16,384", SEARCH, 32, 16384, 1e-3, 0.4e-3),
    "search-1000000": Target("Chamfer search, 1 × 1,000,000", SEARCH, 1, 10**6, 5e-3, 2e-3),
}
ROWS = (*TARGETS, "hard", "registers")
SLOW_ROWS = ("emd-1000000",)

SCAN_ALLOWANCE = 2  # times the floor
HARD_ALLOWANCE = 4  # times the slowest ordinary workload
# A display's watchdog ends a process whose kernel runs for a few seconds.
LONGEST_LAUNCH = 1.0


class Report:
    """Runs what the options choose, and remembers whether a limit was passed."""

    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.has_missed = False
        self.runs: dict[tuple[Target, str], Run] = {}

    def run(self, target: Target, workload: str) -> Run:
        if (target, workload) not in self.runs:
            size = target.batch, target.points
            self.runs[target, workload] = model(
                target.operation, workload, *size, most_pairs=self.options.pairs, data=self.options.data
            )
        return self.runs[target, workload]

    def chosen(self, names: tuple[str, ...]) -> list[str]:
        """All of `names` if the options choose none of them."""
        return [name for name in names if name in self.options.workloads] or list(names)

    def judged(self, text: str, value: float, limit: float | None) -> str:
        is_missed = limit is not None and value > limit
        self.has_missed |= is_missed
        return f"{text} **missed**" if is_missed else text

    def longest_launch(self, run: Run) -> str:
        return self.judged(duration(run.longest_launch), run.longest_launch, LONGEST_LAUNCH)

    def times(self, targets: list[Target]) -> Iterator[list[str]]:
        for target in targets:
            for workload in self.chosen(target.workloads):
                run = self.run(target, workload)
                allowance = SCAN_ALLOWANCE if workload == "scan" else 1
                floor, goal = (limit and limit * allowance for limit in (target.floor, target.goal))
                scaled = f"{run.pairs} on {run.multiprocessors} multiprocessors"
                yield [
                    target.title,
                    workloads.label(workload, self.options.data),
                    self.judged(duration(*run.time), run.time.upper, floor),
                    *(duration(limit) if limit else "" for limit in (floor, goal)),
                    str(len(run.launches)),
                    self.longest_launch(run),
                    "all" if run.pairs == target.batch else scaled,
                ]

    def hard_cases(self) -> Iterator[list[str]]:
        target = TARGETS["emd-2048"]
        slowest = max(self.run(target, name).time.upper for name in self.chosen(workloads.ORDINARY))
        for workload in self.chosen(workloads.HARD):
            run = self.run(target, workload)
            ratio = run.time.upper / slowest
            judged = self.judged(f"{ratio:.1f}×", ratio, HARD_ALLOWANCE)
            yield [workload, duration(*run.time), judged, f"{HARD_ALLOWANCE}×", self.longest_launch(run)]

    def registers(self) -> Iterator[list[str]]:
        for name, (registers, spilled) in usual_kernels().items():
            yield [f"`{name}`", str(registers), self.judged(str(spilled), spilled, 0)]

    def print_splits(self, targets: list[Target]) -> None:
        for target in targets if self.options.split == "slowest" else ():
            slowest = max(self.chosen(target.workloads), key=lambda name: self.run(target, name).time.upper)
            print_split(f"{target.title}, {slowest}", self.run(target, slowest))
        for (target, workload), run in self.runs.items() if self.options.split == "all" else ():
            print_split(f"{target.title}, {workload}", run)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    usual_rows = [row for row in ROWS if row not in SLOW_ROWS]
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=usual_rows, help=f"all but {SLOW_ROWS[0]}")
    parser.add_argument("--workloads", nargs="+", choices=workloads.ORDINARY + workloads.HARD, default=())
    parser.add_argument(
        "--pairs",
        type=int,
        choices=(1, 2, 4, 8, 16, 32),
        default=8,
        help="how many of a batch of 32 to interpret, on their share of the multiprocessors (default 8)",
    )
    parser.add_argument(
        "--split",
        choices=("slowest", "all", "none"),
        default="slowest",
        help="which of a row's workloads to split by kernel and barrier",
    )
    parser.add_argument(
        "--data", type=Path, help="a folder with meshes/ and scans/; built-in shapes without it"
    )
    return parser.parse_args()


def main() -> int:
    options = parse_options()
    report = Report(options)
    targets = [TARGETS[row] for row in options.rows if row in TARGETS]
    print("Every time is modelled for an H100, as a lower and an upper figure. None is measured.")
    if targets:
        heading = "work", "workload", "modelled", "floor", "goal", "launches", "longest", "pairs interpreted"
        print_table(heading, report.times(targets))
    if "hard" in options.rows:
        heading = (
            TARGETS["emd-2048"].title,
            "modelled",
            "over the slowest ordinary",
            "limit",
            "longest launch",
        )
        print_table(heading, report.hard_cases())
    if "registers" in options.rows:
        print_table(("float32 3D kernel, for sm_90", "registers", "bytes spilled"), report.registers())
    report.print_splits(targets)
    return report.has_missed


if __name__ == "__main__":
    sys.exit(main())
