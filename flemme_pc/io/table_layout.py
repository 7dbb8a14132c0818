"""Working out a text table's delimiter and columns from its first lines."""

import csv
import re
from collections.abc import Iterable
from typing import NamedTuple

from flemme_pc.io.contents import AXES
from flemme_pc.io.text import is_count, is_number

# In order of preference where two split a line equally well. None is any run of white space.
_DELIMITERS = (";", ",", "|", "\t", None)
_LONGEST_LINE = 100_000
# A spreadsheet's #N/A or #DIV/0! is a bad value, not a comment.
_COMMENT = re.compile(r"^\s*(#(?!N/A|[A-Z/0]+[!?])|//|%)+")
_BLANK = re.compile(rf'{_COMMENT.pattern}|[\s,;|"]*$')
_UNIT = re.compile(r" ?(\([^()]*\)|\[[^][]*\])")
# Loose on purpose: a damaged first row must fail as data, not be skipped as a title.
_NUMBER_LIKE = re.compile(r"\W?[.,]?\d[^:/]*")
_AFFIX = r"(?:pos|position|point|points|coord|coordinate|vertex|location|m|mm|cm)"
_SPELLED_OUT = re.compile(rf"(?:{_AFFIX}[ _.:/-]?)?([xyz])(?:[ _./-]?{_AFFIX})?")
_SYNONYMS = {
    **dict.fromkeys(("easting", "east", "longitude", "lon", "points:0", "points_0"), "x"),
    **dict.fromkeys(("northing", "north", "latitude", "lat", "points:1", "points_1"), "y"),
    **dict.fromkeys(("elevation", "elev", "height", "altitude", "alt", "points:2", "points_2"), "z"),
}


class Layout(NamedTuple):
    start: int  # index of the first line of data
    delimiter: str | None
    axes: list[int]  # the columns of x, y and z
    is_named: bool  # whether a header chose those columns
    least_cells: int
    most_cells: int
    declared: int | None  # the number of points, where a line declares it


def find_layout(lines: Iterable[str]) -> Layout:
    """Skip titles and comments up to the first row of numbers, noting a header and a count on the way."""
    header, last_text, count = None, "", None
    for start, line in enumerate(lines):
        if is_count(line.strip(" \t,;")):
            count = int(line.strip(" \t,;"))
            continue
        delimiter = max(_DELIMITERS, key=lambda delimiter: _count_numbers(split_cells(line, delimiter)))
        if not is_blank(line) and _is_data(line, delimiter, under_header=header is not None):
            if delimiter == "\t" and header is None and not last_text.startswith("\t"):
                delimiter = None  # tabs that only align the columns
            cells = split_cells(line, delimiter)
            names = _names(header or last_text, delimiter)
            axes = _choose_axes(names, cells, delimiter, is_comment=is_blank(header or last_text))
            least = max(len(trim(cells)), 1 + max(axes or [2]))
            most = max(least, len(cells), len(names) if axes and delimiter else 0)
            return Layout(start, delimiter, axes or [0, 1, 2], axes is not None, least, most, count)
        if {"x", "y"} <= set(_names(line, None)):
            is_remark_on_header = is_blank(line) and header is not None and not is_blank(header)
            header = header if is_remark_on_header else line
        elif not is_blank(line):
            last_text = line
    raise ValueError("the file holds no points: no line has three numbers")


def split_cells(line: str, delimiter: str | None) -> list[str]:
    if len(line) > _LONGEST_LINE:
        raise ValueError(f"a line of {len(line)} characters cannot be one point: {line[:40]!r}")
    if '"' in line:
        text = line if delimiter else " ".join(line.split())
        cells = next(csv.reader([text], delimiter=delimiter or " ", skipinitialspace=True))
    else:
        cells = line.partition(" #")[0].split(delimiter)
    return [cell.strip() for cell in cells]


def trim(cells: list[str]) -> list[str]:
    """Without the empty cells that trailing delimiters leave."""
    end = len(cells)
    while end and not cells[end - 1]:
        end -= 1
    return cells[:end]


def is_blank(line: str) -> bool:
    """Whether a line is empty, only delimiters, or a comment."""
    return _BLANK.match(line) is not None


def _count_numbers(cells: list[str]) -> int:
    return sum(is_number(cell.replace(",", ".")) for cell in cells)


def _is_data(line: str, delimiter: str | None, under_header: bool) -> bool:
    cells = split_cells(line, delimiter)
    if _numbers_columns(cells):
        return False
    if _count_numbers(cells) >= (1 if under_header else 3 if delimiter else max(3, len(cells) / 2)):
        return True
    words = [word for word in re.split(r"[\s,;|\"]+", line) if word]
    numbers = sum(bool(_NUMBER_LIKE.fullmatch(word)) for word in words)
    return numbers >= 2 and numbers > len(words) / 2


def _numbers_columns(cells: list[str]) -> bool:
    """Whether this is the ",0,1,2" that pandas writes above an index and unnamed columns."""
    return len(cells) > 3 and cells == ["", *map(str, range(len(cells) - 1))]


def _names(line: str, delimiter: str | None) -> list[str]:
    """A header's column names in lower case, with x, y and z for the usual names of coordinates."""
    line = _UNIT.sub("", re.sub(r"^\w+: ", "", _COMMENT.sub("", line).strip(" "))).lower()
    if delimiter is None or delimiter not in line:  # a header need not use the rows' delimiter
        delimiter = next((mark for mark in _DELIMITERS if mark and mark in line), None)
    names = trim([name.strip("'") for name in split_cells(line, delimiter)])
    if _numbers_columns(names):
        return ["", *AXES, *names[4:]]
    meanings = [m[1] if (m := _SPELLED_OUT.fullmatch(name)) else _SYNONYMS.get(name, name) for name in names]
    taken = set(names)
    return [name if meaning in taken else meaning for name, meaning in zip(names, meanings, strict=True)]


def _choose_axes(
    names: list[str], row: list[str], delimiter: str | None, is_comment: bool
) -> list[int] | None:
    """The columns that the header calls x, y and z, or None where the first three are to be taken."""
    width = len(trim(row))
    listed = ", ".join(names)[:200]
    if any(names.count(axis) != 1 for axis in AXES):
        is_header = len(names) == width and (not is_comment or {"x", "y"} <= set(names))
        if is_header and ((width > 3 and delimiter) or any(axis in names for axis in AXES)):
            raise ValueError(f"needs one column each named x, y and z, got {listed}")
        if width < 3:
            raise ValueError(f"needs three numbers a line, got {' '.join(row)[:80]!r}")
        return None
    axes = [names.index(axis) for axis in AXES]
    if width == len(names) or (delimiter and width < len(names) and not is_comment):
        return axes
    # Names with spaces and remarks raise the count harmlessly. Surplus values may be row names or,
    # among commas, the halves of numbers with a decimal comma.
    if axes == [0, 1, 2] and (width < len(names) or (is_comment and delimiter != ",")):
        return axes
    if width == 3 and axes == sorted(axes):
        return None
    raise ValueError(f"the header names {len(names)} columns ({listed}), but the first row has {width}")
