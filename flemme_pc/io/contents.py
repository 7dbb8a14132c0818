"""What every reader returns, and where it finds the coordinates."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

AXES = ("x", "y", "z")
# Coordinates, normals, colour and a few scalars. An unnamed table wider than this is something else.
MOST_COLUMNS = 16


class Contents(NamedTuple):
    """A file's (N, 3) points as stored, and a way to get its faces, which cost more to parse.

    The faces come as one (faces, corners) array of vertex indices for each number of corners.
    """

    points: np.ndarray
    polygons: Callable[[], Iterable[np.ndarray]] = tuple


def find_axes(names: Sequence[str]) -> list[int]:
    """The positions of x, y and z among field names, in either case."""
    lower = [name.lower() for name in names]
    if any(lower.count(axis) != 1 for axis in AXES):
        raise ValueError(f"needs one field each named x, y and z, got {', '.join(names) or 'none'}")
    return [lower.index(axis) for axis in AXES]


def by_size(sizes: np.ndarray) -> list[tuple[int, np.ndarray]]:
    """Each distinct size, in order of appearance, with the positions that have it.

    Example:
        >>> by_size(np.array([4, 3, 4]))
        [(4, array([0, 2])), (3, array([1]))]
    """
    order = np.argsort(sizes, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(sizes[order])) + 1)
    return [
        (int(sizes[group[0]]), group) for group in sorted(filter(len, groups), key=lambda group: group[0])
    ]
