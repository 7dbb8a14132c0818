"""PLY, text and binary.

It is read here because plyfile allocates what the header claims, loops over text and polygons value by
value, and rounds text to the header's type even where it was written with more digits.
"""

import mmap
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from flemme_pc.io.contents import Contents, find_axes
from flemme_pc.io.ply.binary import BinaryBody
from flemme_pc.io.ply.header import Element, read_header
from flemme_pc.io.ply.text import TextBody

_INDEX_NAMES = ("vertex_indices", "vertex_index")


def read_ply(path: Path) -> Contents:
    with path.open("rb") as file:
        data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)  # some mounts allow no shared map
    header = read_header(data)
    if "vertex" not in header.elements:
        raise ValueError("the header declares no vertex element")
    vertex = header.elements["vertex"]
    axes = find_axes([each.name for each in vertex.properties])
    if any(vertex.properties[axis].size_type for axis in axes):
        raise ValueError("x, y and z must be numbers, not lists")
    body = BinaryBody(data, header) if header.byte_order else TextBody(path, header)

    def polygons() -> Iterator[np.ndarray]:
        for element in header.elements.values():
            if element.name in ("face", "tristrips") and element.rows:
                lists = body.lists(element, _index_position(element))
                yield from lists if element.name == "face" else map(_unstrip, lists)

    return Contents(body.points(vertex, axes), polygons)


def _index_position(element: Element) -> int:
    for position, each in enumerate(element.properties):
        if each.name in _INDEX_NAMES and each.size_type:
            return position
    names = ", ".join(each.name for each in element.properties)
    raise ValueError(f"faces need a list named vertex_indices, got {names or 'no property'}")


def _unstrip(strips: np.ndarray) -> np.ndarray:
    """The triangles of equally long strips: every three neighbours form one, and −1 starts a new strip."""
    triangles = np.stack([strips[:, :-2], strips[:, 1:-1], strips[:, 2:]], axis=-1).reshape(-1, 3)
    return triangles[(triangles != -1).all(axis=1)]
