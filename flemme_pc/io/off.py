"""Geomview OFF, with the colour and normal variants."""

import re
from pathlib import Path

from flemme_pc.io.contents import Contents
from flemme_pc.io.errors import check_count
from flemme_pc.io.text import counted_lists, parse_rows, read_text, split_rows, without_comments

# ModelNet writes the counts straight after the keyword, as in "OFF490 518 0".
_HEADER = re.compile(r"\s*(?:(?:ST)?C?N?OFF\s*)?(\d{1,18})[ \t]+(\d{1,18})(?:[ \t]+\d+)?[ \t]*(?:\n|$)")


def read_off(path: Path) -> Contents:
    text = without_comments(read_text(path))
    header = _HEADER.match(text)
    if header is None:
        raise ValueError("expected a header of OFF and the numbers of vertices, faces and edges")
    vertices, faces = map(int, header.groups())
    rows = split_rows(text[header.end() :])
    check_count(len(rows), vertices + faces, "rows of vertices and faces")
    return Contents(parse_rows(rows[:vertices]), lambda: counted_lists(rows[vertices:]))
