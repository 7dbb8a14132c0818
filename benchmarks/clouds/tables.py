"""Results as Markdown tables."""

import re
from collections.abc import Callable, Iterable, Sequence

from workloads import ORDINARY

from .race import Row
from .suites import SUITES

_COLUMNS = (
    "call",
    "size",
    "workload",
    "time",
    "fastest peer",
    "its time",
    "ratio",
    "target",
    "error",
    "cosine",
)
COLUMNS = (*_COLUMNS, "MB", "its MB")


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    unit, scale = ("s", 1) if seconds >= 0.9995 else ("ms", 1e3) if seconds >= 0.9995e-3 else ("µs", 1e6)
    return f"{_figure(seconds * scale)} {unit}"


def _figure(value: float | None) -> str:
    return "" if value is None else f"{value:.0f}" if value >= 100 else f"{value:#.3g}".rstrip(".")


def _megabytes(value: float | None) -> str:
    return "" if value is None else f"{value:.0f}" if value >= 1 else "<1"


def speedup(row: Row) -> float | None:
    return row.peer_seconds / row.seconds if row.peer_seconds and row.seconds else None


def slowdown(row: Row, rows: Iterable[Row]) -> float | None:
    """Its time over that of the slowest ordinary workload of the same call and size."""
    alike = (r for r in rows if (r.suite, r.call, r.size) == (row.suite, row.call, row.size))
    times = [r.seconds for r in alike if r.seconds and r.workload.split()[0] in ORDINARY]
    return row.seconds / max(times) if times and row.seconds else None


def checks(row: Row, rows: Iterable[Row]) -> list[tuple[str, bool | None]]:
    """Each part of the row's target, and whether it is met: None where it could not be measured."""
    target, parts = row.target, []

    def at_most(value: float | None, limit: float | None) -> bool | None:
        return None if value is None or limit is None else value <= limit

    if target.speedup:
        parts.append((f"≥ {target.speedup:g}×", at_most(target.speedup, speedup(row))))
    if target.seconds:
        limit = re.sub(r"\.0+ ", " ", duration(target.seconds))
        parts.append((f"≤ {limit}", at_most(row.seconds, target.seconds)))
    if target.megabytes:
        parts.append((f"≤ {target.megabytes:g} MB", at_most(row.megabytes, target.megabytes)))
    if target.slowdown:
        parts.append((f"≤ {target.slowdown:g}× slowest", at_most(slowdown(row, rows), target.slowdown)))
    return parts


def _error(row: Row) -> str:
    if row.error is None:
        return ""
    if row.error_is_bound:
        return f"≤ {100 * row.error:.2g}%"
    return (
        f"{100 * row.error:+.2g}%"
        if abs(row.error) >= 1e-4
        else f"{abs(row.error):.0e}"
        if row.error
        else "0"
    )


def cells(row: Row, rows: Iterable[Row]) -> list[str]:
    """In the order of `COLUMNS`."""
    marks = {True: "", False: " **missed**", None: " (not measured)"}
    ratio = slowdown(row, rows) if row.target.slowdown else speedup(row)
    return [
        row.call,
        row.size,
        row.workload,
        _time(row),
        row.peer or "",
        duration(row.peer_seconds),
        "" if ratio is None else f"{_figure(ratio)}×",
        ", ".join(part + marks[met] for part, met in checks(row, rows)),
        _error(row),
        "" if row.cosine is None else f"{row.cosine:.3f}",
        _megabytes(row.megabytes),
        _megabytes(row.peer_megabytes),
    ]


def _time(row: Row) -> str:
    if row.problem:
        return f"**failed**: {row.problem}" if row.is_fault else f"skipped: {row.problem}"
    return duration(row.seconds)


def line(texts: Iterable[str]) -> str:
    return "| " + " | ".join(text.replace("|", "\\|") for text in texts) + " |"


def table(header: Sequence[str], body: Iterable[Sequence[str]] = ()) -> str:
    return "\n".join([line(header), "|---" * len(header) + "|", *map(line, body)])


def _flat(rows: Sequence[Row]) -> str:
    columns = zip(COLUMNS, *(cells(row, rows) for row in rows), strict=True)
    shown = (column for column in columns if column[0] != "target" and any(column[1:]))
    header, *body = zip(*shown, strict=True)
    return table(header, body)


def _grid(
    rows: Sequence[Row],
    corner: str,
    down: Callable[[Row], str],
    across: Callable[[Row], str],
    cell: Callable[[Row], str],
) -> str:
    texts = {(down(row), across(row)): _time(row) if row.problem else cell(row) for row in rows}
    names, columns = (dict.fromkeys(key[side] for key in texts) for side in (0, 1))
    return table([corner, *columns], ([name, *(texts.get((name, c), "") for c in columns)] for name in names))


def _hard(rows: Sequence[Row]) -> str:
    def cell(row: Row) -> str:
        ratio = slowdown(row, rows) if row.target.slowdown else None
        return _time(row) + ("" if ratio is None else f" ({ratio:.2f}×)")

    grid = _grid(rows, "workload", lambda row: row.workload, lambda row: f"{row.call}, {row.size}", cell)
    return f"In brackets: the time over that of the slowest ordinary workload.\n\n{grid}"


def _accuracy(rows: Sequence[Row]) -> str:
    def cell(row: Row) -> str:
        return ", ".join(cells(row, rows)[COLUMNS.index(column)] for column in ("time", "error", "cosine"))

    grid = _grid(rows, "method", lambda row: row.call, lambda row: row.workload, cell)
    return f"Time, error and the gradient's cosine, at {rows[0].size}.\n\n{grid}"


def sections(rows: Sequence[Row]) -> str:
    """For the docs: a heading and a table for each suite that has rows. Targets are left to the terminal."""
    layouts = {"hard": _hard, "accuracy": _accuracy}
    return "\n\n".join(
        f"#### {suite.__doc__} (`{name}`)\n\n{layouts.get(name.removeprefix('gpu-'), _flat)(chosen)}"
        for name, suite in SUITES.items()
        if (chosen := [row for row in rows if row.suite == name])
    )


def peer_notes(rows: Sequence[Row], verbose: bool) -> str:
    """A line for each peer that was skipped, with its reasons; if `verbose`, for each case instead."""
    if verbose:
        outcomes = ((row, "; ".join(map(": ".join, row.others.items()))) for row in rows if row.others)
        return "".join(f"\n- {row.call}, {row.size}, {row.workload}. {text}" for row, text in outcomes)
    reasons: dict[str, dict[str, None]] = {}
    for row in rows:
        for peer, outcome in row.others.items():
            if outcome.startswith("skipped: "):
                reasons.setdefault(peer, {})[outcome.removeprefix("skipped: ")] = None
    return "".join(f"\n- {peer} was skipped at times: {'; '.join(found)}" for peer, found in reasons.items())


def summary(chosen: Sequence[Row], rows: Sequence[Row]) -> str:
    """A line for each suite, call and size among the `chosen` rows that have a target or a fault."""
    groups: dict[tuple[str, ...], list[Row]] = {}
    for row in chosen:
        if any(row.target) or row.is_fault:
            groups.setdefault((row.suite, row.call, row.size), []).append(row)

    def span(values: Iterable[float | None], show: Callable[[float], str]) -> str:
        known = sorted(filter(None, values))
        return " to ".join(dict.fromkeys(map(show, known[:1] + known[-1:])))

    def describe(group: Sequence[Row]) -> list[str]:
        met = sum(not row.problem and all(met for _, met in checks(row, rows)) for row in group)
        faults = sum(row.is_fault for row in group)
        return [
            span((row.seconds for row in group), duration),
            span(map(speedup, group), lambda ratio: f"{_figure(ratio)}×"),
            ", ".join(part for part, _ in checks(group[-1], rows)),
            f"{met} of {len(group)}" + f", {faults} FAILED" * bool(faults),
        ]

    header = "suite", "call", "size", "time", "ratio to the fastest peer", "target", "met"
    return table(header, ([*key, *describe(group)] for key, group in groups.items()))
