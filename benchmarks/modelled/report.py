"""Markdown for modelled times, and for where they go."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from emulator.launches import Launch
from emulator.timing import Seconds

from .runs import Run, total

# Kernels and barriers with less of a run's time are left out of its split.
_LEAST_SHARE = 0.01


def duration(*seconds: float) -> str:
    """One time, or a range, in the unit that suits the last."""
    unit, size = ("s", 1) if seconds[-1] >= 1 else ("ms", 1e-3) if seconds[-1] >= 1e-4 else ("µs", 1e-6)
    return "–".join(f"{float(f'{time / size:.3g}'):g}" for time in seconds) + f" {unit}"


def print_table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print(f"\n| {' | '.join(heading)} |\n{'|---' * len(heading)}|", flush=True)
    for cells in rows:
        print(f"| {' | '.join(cells)} |", flush=True)


def print_split(title: str, run: Run) -> None:
    heading = "share", "modelled", "launches or visits", "cycles each: latency + issue"
    print_table((title, *heading), _split(run))


def _split(run: Run) -> Iterator[list[str]]:
    by_kernel = defaultdict(list)
    for launch, time in run.launches:
        by_kernel[launch.name].append((launch, time))
    totals = {name: total([time for _, time in launches]) for name, launches in by_kernel.items()}
    for name, time in sorted(totals.items(), key=lambda item: -item[1].upper):
        share = time.upper / run.time.upper
        if share >= _LEAST_SHARE:
            yield [f"`{name}`", f"{share:.0%}", duration(*time), f"{len(by_kernel[name]):,}", ""]
            yield from _barriers(by_kernel[name], run.time.upper)


def _barriers(launches: list[tuple[Launch, Seconds]], whole: float) -> Iterator[list[str]]:
    """A launch's time is shared out as its slowest block spent its own."""
    shares, visits, latency, issue = (Counter() for _ in range(4))
    for launch, time in launches:
        slowest = sum(barrier.time.upper for barrier in launch.barriers)
        for barrier in launch.barriers:
            shares[barrier.line] += barrier.time.upper / slowest * time.upper / whole
            visits[barrier.line] += barrier.visits
            latency[barrier.line] += barrier.time.latency
            issue[barrier.line] += barrier.time.issue
    for line, share in shares.most_common():
        if share >= _LEAST_SHARE:
            each = f"{latency[line] / visits[line]:,.0f} + {issue[line] / visits[line]:,.0f}"
            yield [f"· up to {line}", f"{share:.0%}", "", f"{visits[line]:,}", each]
