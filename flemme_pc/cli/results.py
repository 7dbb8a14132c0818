"""The results of `compare`, as a table, JSON or CSV."""

import csv
import json
import math
import sys
from dataclasses import dataclass, field
from typing import Any

from flemme_pc.cli.text import printable, report, table


@dataclass
class Row:
    """One pair of files: its scores or its error, and what was done to its data."""

    name: str
    scores: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    error: str | None = None


@dataclass
class Results:
    metrics: list[str]
    rows: list[Row]
    notes: list[str]
    of_sets: bool  # folders or stacks, as against one pair

    @property
    def scored(self) -> list[Row]:
        return [row for row in self.rows if row.error is None]

    @property
    def means(self) -> dict[str, float]:
        rows = self.scored
        return {name: sum(row.scores[name] for row in rows) / len(rows) for name in self.metrics if rows}

    @property
    def all_notes(self) -> list[str]:
        notes = [note for row in self.scored for note in row.notes] + self.notes
        for name in self.metrics if self.of_sets else ():
            if count := sum(not math.isfinite(row.scores[name]) for row in self.scored):
                notes.append(f"{name} is infinite or undefined for {count} of {len(self.scored)} pairs")
        return list(dict.fromkeys(notes))

    @property
    def mean_label(self) -> str:
        return "mean" if len(self.scored) == len(self.rows) else f"mean of {len(self.scored)} scored"


def print_table(results: Results) -> None:
    rows: list[list[str | float]]
    if results.of_sets:
        rows = [["file", *results.metrics]]
        rows += [[row.name, *(row.scores.get(name, "-") for name in results.metrics)] for row in results.rows]
        rows += [[results.mean_label, *results.means.values()]] if results.scored else []
    else:
        rows = [[name, value] for name, value in results.means.items()]
    print_with_notes(rows, results.all_notes)


def print_with_notes(rows: list[list[str | float]], notes: list[str]) -> None:
    print(table(rows))
    if notes:
        print("", *map(printable, notes), sep="\n")


def valid_in_json(scores: dict[str, float]) -> dict[str, float | str]:
    return {name: value if math.isfinite(value) else str(value) for name, value in scores.items()}


def print_json(results: Results) -> None:
    output: dict[str, Any] = {"scores": valid_in_json(results.means)}
    if results.of_sets:
        output["files"] = {row.name: valid_in_json(row.scores) for row in results.scored}
        output["errors"] = {row.name: row.error for row in results.rows if row.error}
    print(json.dumps({**output, "notes": results.all_notes}, indent=2, allow_nan=False))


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
        cells = [as_text(row.name), *(row.scores.get(name, "") for name in results.metrics)]
        (quoting_writer if ";" in row.name else writer).writerow(cells)
    if results.of_sets and results.scored:
        writer.writerow([results.mean_label, *results.means.values()])
    for note in results.all_notes:
        report("note", note)
