"""Rows of numbers separated by spaces, as the text forms of PLY, PCD, OBJ, OFF and STL have them."""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from flemme_pc.io.contents import by_size

_NUMBER = re.compile(r"[-+]?((\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?|nan|inf|infinity)", re.IGNORECASE | re.ASCII)
_INTEGER = re.compile(r"[-+]?\d{1,18}", re.ASCII)
# Few enough for the temporaries of `narrow_if_lossless` to stay in the cache.
_BLOCK_ROWS = 4096


def read_text(path: Path) -> str:
    # Only numbers and column names matter, so a comment in another encoding does no harm.
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    if "\0" in text[:1000]:
        raise ValueError("the file is binary or UTF-16: save it as UTF-8 text")
    return text


def without_comments(text: str) -> str:
    return re.sub(r"#.*", "", text) if "#" in text else text


def split_rows(text: str, skip: int = 0) -> list[str]:
    """The lines after the first `skip`, without the blank ones."""
    return list(filter(str.strip, text.split("\n")[skip:]))


def is_number(text: str) -> bool:
    return _NUMBER.fullmatch(text) is not None


def is_count(text: str) -> bool:
    return text.isdigit() and _INTEGER.fullmatch(text) is not None


def parse_rows(
    rows: Sequence[str], columns: Sequence[int] = (0, 1, 2), width: int = 0, dtype: type = np.float64
) -> np.ndarray:
    """The given columns of rows that are each at least `width` numbers long."""
    with suppress(ValueError, OverflowError):
        if len(values := _load(rows, columns, width, dtype)) == len(rows):
            return values
    raise _bad_row(rows, columns, width, dtype)


def parse_rest(path: Path, skip: int, columns: Sequence[int], width: int) -> np.ndarray:
    """`parse_rows` of a whole file below its header, straight from the disk. Latin-1 decodes any header."""
    try:
        return _load(path.absolute(), columns, width, np.float64, skiprows=skip, encoding="latin-1")
    except (ValueError, OverflowError) as error:
        raise _bad_row(split_rows(path.read_text("latin-1"), skip), columns, width, np.float64) from error


def _bad_row(rows: Sequence[str], columns: Sequence[int], width: int, dtype: type) -> ValueError:
    last = max(width - 1, *columns)
    pattern, kind = (_NUMBER, "numbers") if dtype is np.float64 else (_INTEGER, "whole numbers")

    def is_bad(row: str) -> bool:
        fields = row.split()
        return len(fields) <= last or not all(pattern.fullmatch(fields[i]) for i in (*columns, last))

    row = next(filter(is_bad, rows), "").strip()
    return ValueError(f"expected {last + 1} {kind} in the row {row[:80]!r}")


def _load(source: Any, columns: Sequence[int], width: int, dtype: type, **options: Any) -> np.ndarray:
    used = [*columns, width - 1] if width - 1 > max(columns) else columns
    return load_table(source, dtype, usecols=used, **options)[:, : len(columns)]


def load_table(source: Any, dtype: type, **options: Any) -> np.ndarray:
    with warnings.catch_warnings():
        # Otherwise NumPy before 2.3 reads 2.7 as the integer 2.
        warnings.filterwarnings("error", ".*integer via a float", DeprecationWarning)
        warnings.filterwarnings("ignore", ".*input contained no data")  # the callers count the rows
        return np.loadtxt(source, dtype, comments=None, ndmin=2, **options)


def parse_lists(
    rows: Sequence[str], sizes: np.ndarray, first: int = 0
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each size, the rows that have it, and that many integers of each from column `first` on."""
    for size, positions in by_size(sizes):
        group = [rows[i] for i in positions.tolist()]
        if not 0 <= size <= len(group[0]):
            raise ValueError(f"the face {group[0].strip()[:80]!r} cannot have {size} corners")
        if size:
            yield positions, parse_rows(group, range(first, first + size), dtype=np.int64)


def counted_lists(rows: Sequence[str]) -> list[np.ndarray]:
    """From each row, the integers that follow their own count, as OFF and PLY write a face."""
    if not rows:
        return []
    with suppress(ValueError):  # most meshes have only triangles, or only quadrilaterals
        size = 4 if rows[0].lstrip().startswith("4") else 3
        table = _load(rows, range(size + 1), 0, np.int64)
        if (table[:, 0] == size).all():
            return [table[:, 1:]]
    return [lists for _, lists in parse_lists(rows, parse_rows(rows, [0], dtype=np.int64)[:, 0], first=1)]


def narrow_if_lossless(values: np.ndarray) -> np.ndarray:
    """Decimals that a header calls float32: as float32, unless they have digits that it would lose.

    Exporters do write survey coordinates in full under a `float` header.
    """
    narrow = values.astype(np.float32)
    for start in range(0, len(values), _BLOCK_ROWS):
        block = np.ascontiguousarray(values[start : start + _BLOCK_ROWS])
        error = np.abs(narrow[start : start + _BLOCK_ROWS] - block)
        # The finest decimal place that survives the rounding; no digit may lie beyond it.
        place = 10 ** np.ceil(np.log10(2 * error))
        is_lost = np.abs(np.rint(block / place) * place - block) > 1e-14 * np.abs(block)
        if is_lost.any() or np.isinf(error).any():
            return values
    return narrow
