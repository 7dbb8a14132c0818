"""Wavefront OBJ. Mesh libraries split or drop vertices to suit textures, so the lines are read here."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from flemme_pc.io.contents import Contents, parse_rows, read_text


def read_obj(path: Path) -> Contents:
    text = "\n" + read_text(path).replace("\\\n", " ")
    return Contents(parse_rows(re.findall(r"\n[ \t]*v[ \t]+(.*)", text)), lambda: _polygons(text))


def _polygons(text: str) -> Iterator[list[int]] | np.ndarray:
    text = re.sub(r"/\S*", "", text)  # texture and normal indices
    faces = re.findall(r"\n[ \t]*f[ \t]+(\S.*)", text)
    with suppress(ValueError):  # faces of one size, counted from the start, are a table
        indices = np.loadtxt(faces, np.int64, ndmin=2) if faces else np.empty((0, 3), np.int64)
        if indices.shape[1] >= 3 and (indices > 0).all():
            return indices - 1
    return _polygons_in_turn(text)


def _polygons_in_turn(text: str) -> Iterator[list[int]]:
    vertices_so_far = 0
    for kind, fields in re.findall(r"\n[ \t]*([vf])[ \t]([^#\n]*)", text):
        if kind == "v":
            vertices_so_far += 1
            continue
        # Indices count from 1, or backwards from the latest vertex.
        polygon = [i - 1 if i >= 0 else vertices_so_far + i for i in map(int, fields.split())]
        if len(polygon) < 3:
            raise ValueError(f"the face {fields!r} is cut short")
        yield polygon
