"""Wavefront OBJ. Mesh libraries split or drop vertices to suit textures, so the lines are read here."""

import re
from collections.abc import Iterator
from pathlib import Path

from flemme_pc.io.contents import Contents, parse_rows, read_text


def read_obj(path: Path) -> Contents:
    text = "\n" + read_text(path).replace("\\\n", " ")
    return Contents(parse_rows(re.findall(r"\n[ \t]*v[ \t]+(.*)", text)), lambda: _polygons(text))


def _polygons(text: str) -> Iterator[list[int]]:
    vertices_so_far = 0
    for kind, fields in re.findall(r"\n[ \t]*([vf])[ \t]([^#\n]*)", re.sub(r"/\S*", "", text)):
        if kind == "v":
            vertices_so_far += 1
            continue
        # Indices count from 1, or backwards from the latest vertex.
        polygon = [i - 1 if i >= 0 else vertices_so_far + i for i in map(int, fields.split())]
        if len(polygon) < 3:
            raise ValueError(f"the face {fields!r} is cut short")
        yield polygon
