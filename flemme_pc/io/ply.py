"""PLY. Binary files go through plyfile.

Text files go through NumPy: plyfile parses them value by value, and rounds coordinates to the type
in the header even where they were written with more digits.
"""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from flemme_pc._extras import require
from flemme_pc.io.contents import (
    Contents,
    check_count,
    check_only_padding,
    counted_lists,
    find_axes,
    narrow_if_lossless,
    parse_rows,
    read_text,
    split_rows,
    stack_axes,
)

_INDEX_NAMES = ("vertex_indices", "vertex_index")


def read_ply(path: Path) -> Contents:
    with path.open("rb") as file:
        is_text = re.search(rb"[\r\n]format\s+ascii", file.read(1 << 16))
    return _read_text(read_text(path)) if is_text else _read_binary(path)


def _read_binary(path: Path) -> Contents:
    plyfile = require("plyfile", "files", "reading a binary PLY file")

    def read(face_lists: dict[str, int]) -> Any:
        with path.open("rb") as file:
            data = plyfile.PlyData.read(file, known_list_len={"face": face_lists})
            check_only_padding(file.read())
        return data

    try:
        try:  # with lists of a known length, plyfile maps the faces instead of looping over them
            data = read({"texcoord": 6, **dict.fromkeys(_INDEX_NAMES, 3)})
        except plyfile.PlyElementParseError as error:
            if error.element.name != "face":
                raise
            data = read({})
    except plyfile.PlyParseError as error:
        raise ValueError(f"the file is cut short or is not valid PLY ({error})") from error
    if "vertex" not in data:
        raise ValueError("the header declares no vertex element")

    def index_lists(element: str) -> np.ndarray:
        if element not in data or data[element].count == 0:
            return np.empty((0, 3), np.int64)
        names = data[element].data.dtype.names
        return data[element][names[_index_position(names)]]

    return Contents(
        stack_axes(data["vertex"].data),
        lambda: _unstrip(index_lists("tristrips")) if "tristrips" in data else index_lists("face"),
    )


def _read_text(text: str) -> Contents:
    header, *body = re.split(r"\nend_header[ \t]*\n", text, maxsplit=1)
    if not body:
        raise ValueError("the file is cut short: the header has no end_header line")
    rows = split_rows(body[0])
    # By element: its rows, and the (type, name) of each property.
    elements: dict[str, tuple[list[str], list[tuple[str, str]]]] = {}
    declared = 0
    for name, count, lines in re.findall(r"\nelement +(\S+) +(\d+)((?:.|\n(?!element))*)", header):
        properties = re.findall(r"\nproperty +(\S+).* (\S+)", lines)
        elements[name] = rows[declared : declared + int(count)], properties
        declared += int(count)
    check_count(len(rows), declared, f"rows of {' and '.join(elements)}")
    if "vertex" not in elements:
        raise ValueError("the header declares no vertex element")
    vertices, properties = elements["vertex"]
    axes = find_axes([name for _, name in properties])
    if any(kind == "list" for kind, _ in properties[: max(axes)]):
        raise ValueError("a list property before the coordinates is not supported")
    points = parse_rows(vertices, axes, width=len(properties))
    if all(properties[axis][0] in ("float", "float32") for axis in axes):
        points = narrow_if_lossless(points)

    def index_lists(element: str) -> list[list[int]] | np.ndarray:
        rows, properties = elements.get(element, ([], []))
        before = properties[: _index_position([name for _, name in properties])] if rows else []
        for kind, _ in before:
            rows = [" ".join(f[1 + int(f[0]) if kind == "list" else 1 :]) for f in map(str.split, rows) if f]
        return counted_lists(rows)

    return Contents(
        points,
        lambda: _unstrip(index_lists("tristrips")) if "tristrips" in elements else index_lists("face"),
    )


def _index_position(properties: Sequence[str]) -> int:
    for position, name in enumerate(properties):
        if name in _INDEX_NAMES:
            return position
    raise ValueError(f"faces need a property named vertex_indices, got {', '.join(properties)}")


def _unstrip(strips: Sequence[Sequence[int]] | np.ndarray) -> np.ndarray:
    """The triangles of strips, in which every three neighbours form one and −1 starts a new strip."""
    joined = np.concatenate([[-1] * 3, *(np.append(strip, -1) for strip in strips)])
    triangles = np.lib.stride_tricks.sliding_window_view(joined, 3)
    return triangles[(triangles >= 0).all(axis=1)]
