"""STL, binary and text. The format repeats each vertex for every triangle that uses it."""

import re
from pathlib import Path

import numpy as np

from flemme_pc.io.contents import Contents, check_count, parse_rows

_HEADER_BYTES = 84
_FACET = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attribute", "<u2")])


def read_stl(path: Path) -> Contents:
    data = path.read_bytes()
    # Binary files may begin with "solid" too, but a count under 2^24 always has a zero byte.
    declared = int.from_bytes(data[_HEADER_BYTES - 4 : _HEADER_BYTES], "little")
    if b"\0" in data[:_HEADER_BYTES] or len(data) == _HEADER_BYTES + declared * _FACET.itemsize:
        check_count(max(len(data) - _HEADER_BYTES, 0) // _FACET.itemsize, declared, "triangles")
        corners = np.frombuffer(data[_HEADER_BYTES:], _FACET, declared)["corners"].reshape(-1, 3)
    else:
        corners = _text_corners(data.decode("latin-1").lower())
    vertices, corner_to_vertex = _distinct_rows(corners)
    return Contents(vertices, lambda: corner_to_vertex.reshape(-1, 3))


def _text_corners(text: str) -> np.ndarray:
    corners = parse_rows(re.findall(r"\svertex[ \t]+([^\r\n]*)", text))
    if text.rfind("endsolid") <= text.rfind("endfacet") or len(corners) % 3:
        raise ValueError("the file is cut short or is not an STL: expected whole facets, then 'endsolid'")
    return corners


def _distinct_rows(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`np.unique(rows, axis=0, return_inverse=True)` without its slow comparison of whole records."""
    order = np.lexsort(rows.T[::-1])
    ordered = rows[order]
    is_first = np.ones(len(rows), bool)
    is_first[1:] = (ordered[1:] != ordered[:-1]).any(axis=1)
    inverse = np.empty_like(order)
    inverse[order] = np.cumsum(is_first) - 1
    return ordered[is_first], inverse
