"""What every reader returns, and the steps that readers share."""

import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

AXES = ("x", "y", "z")
# Coordinates, normals, colour and a few scalars. An unnamed table wider than this is something else.
MOST_COLUMNS = 16
_NUMBER = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf|infinity)", re.IGNORECASE | re.ASCII)


class Contents(NamedTuple):
    """A file's (N, 3) points as stored, and a way to get its faces, which cost more to parse."""

    points: np.ndarray
    polygons: Callable[[], Iterable[Sequence[int]] | np.ndarray] = tuple


def read_text(path: Path) -> str:
    # Only numbers and column names matter, so a comment in another encoding does no harm.
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    if "\0" in text[:1000]:
        raise ValueError("the file is binary or UTF-16: save it as UTF-8 text")
    return text


def split_rows(text: str) -> list[str]:
    return [row for row in text.splitlines() if row and not row.isspace()]


def counted_lists(rows: Sequence[str]) -> list[list[int]] | np.ndarray:
    """From each row, the integers that follow their own count, as OFF and PLY write a face."""
    if rows and all(row.startswith("3 ") for row in rows):
        return parse_rows(rows, columns=(1, 2, 3)).astype(np.int64)
    return [_counted_list(row.split()) for row in rows]


def _counted_list(fields: Sequence[str]) -> list[int]:
    count = int(fields[0]) if fields else 0
    if len(fields) <= count:
        raise ValueError(f"the face {' '.join(fields)[:80]!r} is cut short")
    return [int(field) for field in fields[1 : count + 1]]


def check_count(found: int, declared: int, what: str = "points") -> None:
    if found != declared:
        raise ValueError(f"the header declares {declared} {what}, but the file holds {found}")


def check_only_padding(rest: bytes) -> None:
    if rest.strip(b"\0\r\n "):
        raise ValueError(f"the file holds {len(rest)} bytes more than its header declares")


def find_axes(names: Sequence[str]) -> list[int]:
    """The positions of x, y and z among field names, in either case."""
    lower = [name.lower() for name in names]
    if any(lower.count(axis) != 1 for axis in AXES):
        raise ValueError(f"needs one field each named x, y and z, got {', '.join(names) or 'none'}")
    return [lower.index(axis) for axis in AXES]


def stack_axes(records: np.ndarray) -> np.ndarray:
    """The x, y and z fields of a structured array, side by side."""
    names = records.dtype.names or ()
    return np.stack([records[names[i]] for i in find_axes(names)], axis=-1)


def parse_rows(rows: Sequence[str], columns: Sequence[int] = (0, 1, 2), width: int = 0) -> np.ndarray:
    """The given columns of rows of numbers separated by spaces, each row at least `width` long."""
    if not rows:
        return np.empty((0, len(columns)))
    last = max(width - 1, *columns)
    try:
        return np.loadtxt(rows, usecols=[*columns, last], ndmin=2)[:, :-1]
    except ValueError as error:
        for row in rows:
            fields = row.partition("#")[0].split()
            if len(fields) <= last or not all(is_number(fields[i]) for i in (*columns, last)):
                raise ValueError(f"expected {last + 1} numbers in the row {row.strip()[:80]!r}") from error
        raise


def is_number(text: str) -> bool:
    return _NUMBER.fullmatch(text) is not None


def narrow_if_lossless(values: np.ndarray) -> np.ndarray:
    """Decimals that a header calls float32: as float32, unless they have digits that it would lose.

    Exporters do write survey coordinates in full under a `float` header.
    """
    with np.errstate(all="ignore"):
        narrow = values.astype(np.float32)
        # The finest decimal place that survives the rounding; no digit may lie beyond it.
        place = 10 ** np.ceil(np.log10(2 * np.abs(narrow - values)))
        lost = np.abs(np.round(values / place) * place - values) > 1e-14 * np.abs(values)
    return values if lost.any() else narrow
