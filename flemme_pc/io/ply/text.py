"""The body of a text PLY file: a line for each row of each element."""

from itertools import islice
from pathlib import Path

import numpy as np

from flemme_pc.io.errors import check_count
from flemme_pc.io.ply.header import Element, Header, Property
from flemme_pc.io.text import (
    counted_lists,
    is_count,
    narrow_if_lossless,
    parse_rest,
    parse_rows,
    read_text,
    split_rows,
)


class TextBody:
    def __init__(self, path: Path, header: Header) -> None:
        self.path, self.header = path, header
        self.rows: dict[str, list[str]] = {}  # by element; a bare cloud is never split into lines
        counts = {name: element.rows for name, element in header.elements.items() if element.rows}
        if list(counts) != ["vertex"]:
            rows = split_rows(read_text(path), header.lines)
            check_count(len(rows), sum(counts.values()), f"rows of {' and '.join(header.elements)}")
            remaining = iter(rows)
            self.rows = {name: list(islice(remaining, each.rows)) for name, each in header.elements.items()}

    def points(self, vertex: Element, axes: list[int]) -> np.ndarray:
        properties = vertex.properties
        if any(each.size_type for each in properties[: max(axes)]):
            raise ValueError("a list property before the coordinates is not supported")
        if self.rows:
            points = parse_rows(self.rows["vertex"], axes, len(properties))
        else:
            points = parse_rest(self.path, self.header.lines, axes, len(properties))
            check_count(len(points), vertex.rows)
        is_single = all(properties[axis].type in ("float", "float32") for axis in axes)
        return narrow_if_lossless(points) if is_single else points

    def lists(self, element: Element, position: int) -> list[np.ndarray]:
        rows, before = self.rows[element.name], element.properties[:position]
        return counted_lists([_skip(row, before) for row in rows] if before else rows)


def _skip(row: str, properties: list[Property]) -> str:
    """What a row holds after the values of these properties."""
    fields, at = row.split(), 0
    for each in properties:
        if each.size_type and at < len(fields):
            at += int(fields[at]) if is_count(fields[at]) else len(fields)
        at += 1
        if at >= len(fields):
            raise ValueError(f"the face {row.strip()[:80]!r} does not match the header")
    return " ".join(fields[at:])
