"""STL, binary and text. The format repeats each vertex for every triangle that uses it."""

import re
from collections import defaultdict
from itertools import count
from pathlib import Path

import numpy as np

from flemme_pc.io.contents import Contents
from flemme_pc.io.errors import check_count
from flemme_pc.io.text import parse_rows

_HEADER_BYTES = 84
_FACET = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attribute", "<u2")])
_BLOCK_CHARACTERS = 1 << 18
# Any large odd numbers serve.
_MIXERS = np.array([0x9E3779B97F4A7C15, 0xD1B54A32D192ED03, 0x8CB92BA72F3D8DD7], np.uint64)


def read_stl(path: Path) -> Contents:
    body_bytes = path.stat().st_size - _HEADER_BYTES
    with path.open("rb") as file:
        header = file.read(_HEADER_BYTES)
        # Binary files may begin with "solid" too, but a count under 2^24 always has a zero byte.
        declared = int.from_bytes(header[-4:], "little")
        if b"\0" in header or body_bytes == declared * _FACET.itemsize:
            check_count(max(body_bytes, 0) // _FACET.itemsize, declared, "triangles")
            points, corner_to_point = _read_binary(np.fromfile(file, _FACET, declared))
        else:
            points, corner_to_point = _read_text(path)
    # Each reader has merged most repeats cheaply. The slow, exact sort finds the rest, such as 0 and -0.
    vertices, point_to_vertex = _merge_neighbours(points, np.lexsort(points.T[::-1]))
    return Contents(vertices, lambda: [point_to_vertex[corner_to_point].reshape(-1, 3)])


def _read_binary(facets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    corners = facets["corners"].reshape(-1, 3)
    # Each key is a corner's hash, then its number. Sorting the keys is several times faster than an argsort.
    numbers = np.uint64((1 << len(corners).bit_length()) - 1)
    keys = corners.view(np.uint32) @ _MIXERS & ~numbers | np.arange(len(corners), dtype=np.uint64)
    keys.sort()
    return _merge_neighbours(corners, (keys & numbers).view(np.int64))


def _read_text(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """A block at a time, since the text is many times the size of its distinct vertices."""
    numbers: dict[str, int] = defaultdict(count().__next__)
    corners: list[int] = []
    facets, is_closed = 0, False
    with path.open(encoding="latin-1") as file:
        while block := (file.read(_BLOCK_CHARACTERS) + file.readline()).lower():
            corners += map(numbers.__getitem__, re.findall(r"vertex(?<!\Svertex)[ \t](.*)", block))
            facets += block.count("endfacet")
            if (last_end := max(block.rfind("endsolid"), block.rfind("endfacet"))) >= 0:
                is_closed = block.startswith("endsolid", last_end)
    if not is_closed or len(corners) != 3 * facets:
        raise ValueError("the file is cut short or is not an STL: expected whole facets, then 'endsolid'")
    return parse_rows(list(numbers)), np.array(corners, np.int64)


def _merge_neighbours(points: np.ndarray, order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The points in that order with each run of equal ones merged, and where each point went."""
    ordered = points.take(order, axis=0)
    differs = ordered[1:] != ordered[:-1]
    is_first = np.ones(len(points), bool)
    is_first[1:] = differs[:, 0] | differs[:, 1] | differs[:, 2]
    inverse = np.empty_like(order)
    inverse[order] = np.cumsum(is_first) - 1
    return ordered.compress(is_first, axis=0), inverse
