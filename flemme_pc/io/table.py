"""Text tables (XYZ, PTS, CSV, TXT) as scanners, scripts and spreadsheets write them."""

import re
from pathlib import Path

import numpy as np

from flemme_pc.io.contents import MOST_COLUMNS, Contents, check_count, is_number, read_text
from flemme_pc.io.table_layout import Layout, find_layout, is_blank, split_cells, trim

_SUMMARY = re.compile(r"\b(total|sum|mean|average)\b", re.IGNORECASE)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


def read_table(path: Path) -> Contents:
    lines = read_text(path).replace("−", "-").split("\n")
    layout = find_layout(lines)
    try:
        points, later_counts = _parse_regular(lines, layout), 0
    except ValueError:
        points, later_counts = _parse_line_by_line(lines, layout)
    last = next(line for line in reversed(lines) if not is_blank(line))
    if _SUMMARY.search(last):
        raise ValueError(f"the last row looks like a summary, not a point: remove {last[:80]!r}")
    if layout.declared is not None:
        check_count(len(points), layout.declared + later_counts)
    if not layout.is_named:
        _refuse_ambiguous(points, lines, layout)
    return Contents(points)


def _parse_regular(lines: list[str], layout: Layout) -> np.ndarray:
    """Equal rows with decimal points, at NumPy's speed."""
    fields = [(str(i), "f8" if i in layout.axes else "U1") for i in range(layout.most_cells)]
    # A "#" may be part of a label or a colour, so comments are left to the slower parser.
    records = np.loadtxt(
        lines[layout.start :], fields, comments=None, delimiter=layout.delimiter, quotechar='"', ndmin=1
    )
    if 0 not in layout.axes and np.isin(records["0"], ["#", "/", "%"]).any():
        raise ValueError("a commented-out row would pass for a label")
    return np.stack([records[str(axis)] for axis in layout.axes], axis=-1)


def _parse_line_by_line(lines: list[str], layout: Layout) -> tuple[np.ndarray, int]:
    """The points, and the sum of the counts that head the further scans of a PTS file."""
    values: list[float] = []
    later_counts = 0
    # The first value that shows each use of a separator, with its line.
    seen: dict[str, str] = {}
    for number, line in enumerate(lines[layout.start :], layout.start + 1):
        if is_blank(line):
            continue
        cells = split_cells(line, layout.delimiter)
        if layout.declared is not None and line.strip().isdigit():
            later_counts += int(line)
            continue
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
            if use not in seen:
                seen[use] = f"{cell!r} on line {number}"
    comma = seen.get("decimal comma") or seen.get("unclear comma")
    # Only where the comma is the decimal mark do programs separate by semicolons.
    if comma and ("point" in seen or ("decimal comma" not in seen and layout.delimiter != ";")):
        raise ValueError(f"the comma in {comma} may mark decimals or thousands: use decimal points only")
    return np.array(values).reshape(-1, 3), later_counts


def _comma_use(cell: str) -> str:
    return "unclear comma" if _THOUSANDS.fullmatch(cell) else "decimal comma"


def _refuse_ambiguous(points: np.ndarray, lines: list[str], layout: Layout) -> None:
    """Without names the first three columns are x, y and z, unless the numbers suggest otherwise."""
    rows = [trim(split_cells(line, layout.delimiter)) for line in lines[layout.start : layout.start + 2]]
    width = len(rows[0])
    fix = "add a first line that names the columns x, y and z"
    if width > MOST_COLUMNS:
        raise ValueError(f"{len(points)} rows of {width} values may not be one point a row: {fix}")
    if width > 3 and len(points) > 2 and rows[0][0].isdigit() and (np.diff(points[:, 0]) == 1).all():
        raise ValueError(f"the first column counts the rows, so it may not be x: {fix}")
    if rows[0] == [str(i) for i in range(width)] and all("." in cell for cell in rows[-1] or [""]):
        raise ValueError(f"line {layout.start + 1} may be a point or pandas' column numbers: {fix}")
