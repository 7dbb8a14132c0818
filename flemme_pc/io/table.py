"""Text tables (XYZ, PTS, CSV, TXT) as scanners, scripts and spreadsheets write them."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np

from flemme_pc.io.contents import MOST_COLUMNS, Contents
from flemme_pc.io.errors import check_count
from flemme_pc.io.table_layout import Layout, find_layout, is_blank, split_cells, trim
from flemme_pc.io.text import is_count, is_number, read_text

_SUMMARY = re.compile(r"\b(total|sum|mean|average)\b", re.IGNORECASE)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_SPACED_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(\s\d{3})+([.,]\d+)?")
# One odd line sends its whole block to a parser that is fifteen times slower.
_BLOCK_CHARACTERS = 1 << 15
_MOST_LINES_IN_A_CELL = 100


def read_table(path: Path) -> Contents:
    text = read_text(path).replace("−", "-")
    layout = find_layout(line[0].rstrip("\n") for line in _lines(text))
    head = list(islice(_lines(text), layout.start, layout.start + 2))
    parser = _Parser(layout)
    points = parser.parse(_blocks(text, head[0].start()))
    if _SUMMARY.search(parser.last_row):
        raise ValueError(f"the last row looks like a summary, not a point: remove {parser.last_row[:80]!r}")
    if layout.declared is not None:
        check_count(len(points), layout.declared + sum(parser.later_counts.values()))
    if not layout.is_named:
        _refuse_ambiguous(points, [line[0] for line in head], layout)
    return Contents(points)


def _lines(text: str) -> Iterator[re.Match[str]]:
    return re.finditer(r".*\n|.+", text)


def _blocks(text: str, start: int) -> Iterator[str]:
    """Runs of whole lines that do not end inside a quoted cell."""
    while start < len(text):
        end = text.find("\n", start + _BLOCK_CHARACTERS) + 1 or len(text)
        for _ in range(_MOST_LINES_IN_A_CELL if text.find('"', start, end) >= 0 else 0):
            if text.count('"', start, end) % 2 == 0:
                break
            end = text.find("\n", end) + 1 or len(text)
        yield text[start:end]
        start = end


class _Parser:
    """Reads regular blocks at NumPy's speed and the others line by line, with one decimal mark for all."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.record = np.dtype(
            [(str(i), "f8" if i in layout.axes else "U1") for i in range(layout.most_cells)]
        )
        self.last_row = ""
        self.later_counts: dict[int, int] = {}  # the count above each further scan of a PTS file, by line
        self.marks: dict[str, str] = {}  # the first value that shows each use of a separator, with its line

    def parse(self, blocks: Iterator[str]) -> np.ndarray:
        parts, with_points = [], []
        number = self.layout.start + 1
        for block in blocks:
            is_comma_decimal = self.layout.delimiter != "," and self._has_decimal_comma() and "." not in block
            lines = (block.replace(",", ".") if is_comma_decimal else block).split("\n")
            if last_row := next((line for line in reversed(lines) if not is_blank(line)), None):
                self.last_row = last_row
                points = self._parse_regular(lines) if '"' not in block or block.count('"') % 2 == 0 else None
                parts.append(self._parse_lines(block, number) if points is None else points)
                if points is not None and "." in block:
                    with_points.append((block, number))
            number += len(lines) - 1
        if comma := self.marks.get("decimal comma") or self.marks.get("unclear comma"):
            for block, number in with_points:
                if "point" not in self.marks:
                    self._parse_lines(block, number)
            if "point" in self.marks or not self._has_decimal_comma():
                raise ValueError(
                    f"the comma in {comma} may mark decimals or thousands: use decimal points only"
                )
        return np.concatenate(parts)

    def _has_decimal_comma(self) -> bool:
        # Only where the comma is the decimal mark do programs separate by semicolons.
        return "decimal comma" in self.marks or (
            "unclear comma" in self.marks and self.layout.delimiter == ";"
        )

    def _parse_regular(self, lines: list[str]) -> np.ndarray | None:
        """The points of equal rows with decimal points, or None."""
        axes, delimiter = self.layout.axes, self.layout.delimiter
        with suppress(ValueError):
            # A "#" may be part of a label or a colour, so comments are left to the slower parser.
            records = np.loadtxt(
                lines, self.record, comments=None, delimiter=delimiter, quotechar='"', ndmin=1
            )
            if 0 in axes or not np.isin(records["0"], ["#", "/", "%"]).any():
                return np.stack([records[str(axis)] for axis in axes], axis=-1)
        return None

    def _parse_lines(self, block: str, first_number: int) -> np.ndarray:
        layout, values = self.layout, []
        for number, line in enumerate(block.split("\n"), first_number):
            if is_blank(line):
                continue
            if layout.declared is not None and is_count(line.strip()):
                self.later_counts[number] = int(line)
                continue
            cells = split_cells(line, layout.delimiter)
            if len(cells) < layout.least_cells or len(trim(cells)) > layout.most_cells:
                raise ValueError(
                    f"line {number} has {len(cells)} values, not {layout.least_cells}: {line[:80]!r}"
                )
            coordinates = [cells[axis] for axis in layout.axes]
            for cell in coordinates if any(coordinates) else ["nan"] * 3:  # pandas writes NaN as nothing
                decimal = cell.replace(",", ".")
                if not is_number(decimal):
                    raise ValueError(f"line {number} has {cell[:40]!r} where a plain number is due")
                values.append(float(decimal))
                use = "point" if "." in cell else "none" if decimal == cell else _comma_use(cell)
                if use not in self.marks:
                    self.marks[use] = f"{cell!r} on line {number}"
        return np.array(values).reshape(-1, 3)


def _comma_use(cell: str) -> str:
    return "unclear comma" if _THOUSANDS.fullmatch(cell) else "decimal comma"


def _refuse_ambiguous(points: np.ndarray, first_lines: list[str], layout: Layout) -> None:
    """Without names the first three columns are x, y and z, unless the numbers suggest otherwise."""
    rows = [trim(split_cells(line.rstrip("\n"), layout.delimiter)) for line in first_lines]
    width = len(rows[0])
    fix = "add a first line that names the columns x, y and z"
    if width > MOST_COLUMNS:
        raise ValueError(f"{len(points)} rows of {width} values may not be one point a row: {fix}")
    if width > 3 and len(points) > 2 and rows[0][0].isdigit() and (np.diff(points[:, 0]) == 1).all():
        raise ValueError(f"the first column counts the rows, so it may not be x: {fix}")
    if len(tabbed := first_lines[0].strip().split("\t")) >= 3:
        for cell in filter(_SPACED_THOUSANDS.fullmatch, tabbed[:3]):
            raise ValueError(f"the space in {cell!r} may mark thousands or end a number: remove it")
    is_numbered = rows[0] == [str(i) for i in range(width)]
    if is_numbered and len(rows) > 1 and rows[1] and all("." in cell for cell in rows[1]):
        raise ValueError(f"line {layout.start + 1} may be a point or pandas' column numbers: {fix}")
