"""Wavefront OBJ. Mesh libraries split or drop vertices to suit textures, so the lines are read here."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from flemme_pc.io.contents import Contents
from flemme_pc.io.text import load_table, parse_lists, parse_rows, read_text, without_comments

_VERTEX = r"v(?!\S)"
_FACE = r"f[ \t]+(?=\S)"


def read_obj(path: Path) -> Contents:
    text = "\n" + without_comments(read_text(path))
    text = text.replace("\\\n", " ") if "\\" in text else text
    return Contents(parse_rows(re.findall(rf"\n[ \t]*{_VERTEX}(.*)", text)), lambda: _polygons(text))


def _polygons(text: str) -> Iterator[np.ndarray]:
    text = re.sub(r"/\S*", "", text) if "/" in text else text  # texture and normal indices
    vertices_so_far = None
    for positions, indices in _index_lists(re.findall(rf"\n[ \t]*{_FACE}(.*)", text)):
        # Indices count from 1, or backwards from the latest vertex.
        if indices.min() < 0:
            vertices_so_far = _vertices_before_each_face(text) if vertices_so_far is None else vertices_so_far
            indices = np.where(indices < 0, indices + vertices_so_far[positions, None] + 1, indices)
        yield indices - 1


def _index_lists(faces: list[str]) -> Iterable[tuple[np.ndarray, np.ndarray]]:
    with suppress(ValueError):  # faces of one size are a table
        if faces and (table := load_table(faces, np.int64)).shape[1] >= 3:
            return [(np.arange(len(faces)), table)]
    sizes = np.fromiter(map(len, map(str.split, faces)), np.int64, len(faces))
    if (sizes < 3).any():
        raise ValueError(f"the face {faces[sizes.argmin()].strip()[:80]!r} is cut short")
    return parse_lists(faces, sizes)


def _vertices_before_each_face(text: str) -> np.ndarray:
    kinds = "".join(re.findall(rf"\n[ \t]*(?={_VERTEX}|{_FACE})(.)", text))
    is_vertex = np.frombuffer(kinds.encode(), np.uint8) == ord("v")
    return np.cumsum(is_vertex)[~is_vertex]
