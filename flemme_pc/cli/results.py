"""The results of `compare`, as a table, JSON or CSV."""

import csv
import json
import math
import sys
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from flemme_pc.cli.text import printable, report, table
from flemme_pc.evaluation.scoring import Reading, settle
from flemme_pc.metrics import Pair


class Row(NamedTuple):
    """One sample: its readings and what was done to its data, or else its error."""

    name: str
    readings: Mapping[str, Reading] = {}
    notes: Sequence[str] = ()
    error: str | None = None
    pair: Pair | None = None  # kept, with its neighbours, only for a plot


class Results:
    """The scores of all rows, by row and then by metric. `of_sets` is true of folders and of stacks."""

    def __init__(self, metrics: list[str], rows: list[Row], notes: list[str], of_sets: bool) -> None:
        self.metrics, self.rows, self.of_sets = metrics, rows, of_sets
        scored = [row for row in rows if row.error is None]
        columns = {name: settle([row.readings[name] for row in scored]) for name in metrics if scored}
        self.scores = {row.name: {name: columns[name][k] for name in metrics} for k, row in enumerate(scored)}
        self.means = {name: sum(values) / len(values) for name, values in columns.items()}
        self.mean_label = "mean" if len(scored) == len(rows) else f"mean of {len(scored)} scored"
        notes = [note for row in scored for note in row.notes] + notes
        for name, values in columns.items() if of_sets else ():
            if count := sum(not math.isfinite(value) for value in values):
                notes.append(f"{name} is infinite or undefined for {count} of {len(scored)} pairs")
        self.notes = list(dict.fromkeys(notes))

    def cells(self, row: Row, missing: str) -> list[str | float]:
        return [self.scores.get(row.name, {}).get(name, missing) for name in self.metrics]


def print_table(results: Results) -> None:
    rows: list[list[str | float]]
    if results.of_sets:
        rows = [["file", *results.metrics]]
        rows += [[row.name, *results.cells(row, "-")] for row in results.rows]
        rows += [[results.mean_label, *results.means.values()]] if results.scores else []
    else:
        rows = [[name, value] for name, value in results.means.items()]
    print_with_notes(rows, results.notes)


def print_with_notes(rows: list[list[str | float]], notes: list[str]) -> None:
    print(table(rows))
    if notes:
        print("", *map(printable, notes), sep="\n")


def valid_in_json(scores: dict[str, float]) -> dict[str, float | str]:
    return {name: value if math.isfinite(value) else str(value) for name, value in scores.items()}


def print_json(results: Results) -> None:
    output: dict[str, Any] = {"scores": valid_in_json(results.means)}
    if results.of_sets:
        output["files"] = {name: valid_in_json(scores) for name, scores in results.scores.items()}
        output["errors"] = {row.name: row.error for row in results.rows if row.error}
    print(json.dumps({**output, "notes": results.notes}, indent=2, allow_nan=False))


def print_csv(results: Results) -> None:
    def as_text(cell: str) -> str:
        """A spreadsheet takes a cell that starts with one of these signs for a formula."""
        cell = printable(cell)
        return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell

    # Quoting all text keeps a spreadsheet that splits at semicolons from finding a formula inside a name.
    writer = csv.writer(sys.stdout, lineterminator="\n")
    quoting_writer = csv.writer(sys.stdout, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(["file", *results.metrics])
    for row in results.rows:
        cells = [as_text(row.name), *results.cells(row, "")]
        (quoting_writer if ";" in row.name else writer).writerow(cells)
    if results.of_sets and results.scores:
        writer.writerow([results.mean_label, *results.means.values()])
    for note in results.notes:
        report("note", note)
