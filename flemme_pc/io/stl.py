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
# Any large odd numbers serve.
_MIXERS = np.array([0x9E3779B97F4A7C15, 0xD1B54A32D192ED03, 0x8CB92BA72F3D8DD7], np.uint64)


def read_stl(path: Path) -> Contents:
    data = path.read_bytes()
    # Binary files may begin with "solid" too, but a count under 2^24 always has a zero byte.
    declared = int.from_bytes(data[_HEADER_BYTES - 4 : _HEADER_BYTES], "little")
    if b"\0" in data[:_HEADER_BYTES] or len(data) == _HEADER_BYTES + declared * _FACET.itemsize:
        points, corner_to_point = _read_binary(memoryview(data)[_HEADER_BYTES:], declared)
    else:
        points, corner_to_point = _read_text(data.lower())
    # Each reader has merged most repeats cheaply. The slow, exact sort finds the rest, such as 0 and -0.
    vertices, point_to_vertex = _merge_neighbours(points, np.lexsort(points.T[::-1]))
    return Contents(vertices, lambda: [point_to_vertex[corner_to_point].reshape(-1, 3)])


def _read_binary(body: memoryview, declared: int) -> tuple[np.ndarray, np.ndarray]:
    check_count(len(body) // _FACET.itemsize, declared, "triangles")
    corners = np.frombuffer(body, _FACET, declared)["corners"].reshape(-1, 3)
    # A hash above each corner's number: sorting these keys is several times faster than an argsort.
    numbers = np.uint64((1 << len(corners).bit_length()) - 1)
    keys = corners.view(np.uint32) @ _MIXERS & ~numbers | np.arange(len(corners), dtype=np.uint64)
    keys.sort()
    return _merge_neighbours(corners, (keys & numbers).view(np.int64))


def _read_text(text: bytes) -> tuple[np.ndarray, np.ndarray]:
    rows = re.findall(rb"vertex(?<=\svertex)[ \t]([^\r\n]*)", text)
    if text.rfind(b"endsolid") <= text.rfind(b"endfacet") or len(rows) != 3 * text.count(b"endfacet"):
        raise ValueError("the file is cut short or is not an STL: expected whole facets, then 'endsolid'")
    numbers: dict[bytes, int] = defaultdict(count().__next__)
    corner_to_point = np.fromiter(map(numbers.__getitem__, rows), np.int64, len(rows))
    return parse_rows([row.decode("latin-1") for row in numbers]), corner_to_point


def _merge_neighbours(points: np.ndarray, order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The points in that order with each run of equal ones merged, and where each point went."""
    ordered = points.take(order, axis=0)
    differs = ordered[1:] != ordered[:-1]
    is_first = np.ones(len(points), bool)
    is_first[1:] = differs[:, 0] | differs[:, 1] | differs[:, 2]
    inverse = np.empty_like(order)
    inverse[order] = np.cumsum(is_first) - 1
    return ordered.compress(is_first, axis=0), inverse
