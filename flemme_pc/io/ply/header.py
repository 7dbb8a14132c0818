"""A PLY header: the encoding, and the elements with their properties."""

import re
from mmap import mmap
from typing import NamedTuple

from flemme_pc.io.text import is_count

_BYTE_ORDERS = {"ascii": "", "binary_little_endian": "<", "binary_big_endian": ">"}
_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*ply[ \t]*(\r?\n|\r)", re.IGNORECASE)
_LINE_END = re.compile(r"\r\n|\r|\n")


class Property(NamedTuple):
    name: str
    type: str
    size_type: str = ""  # of the number that precedes a list


class Element(NamedTuple):
    name: str
    rows: int
    properties: list[Property]


class Header(NamedTuple):
    byte_order: str  # empty for text
    elements: dict[str, Element]
    size: int  # in bytes
    lines: int


def read_header(data: mmap) -> Header:
    start = _START.match(data)
    if start is None:
        raise ValueError("the file does not begin with 'ply': it is another format, cut short, or UTF-16")
    # Binary data may begin with a line feed, so a header whose lines end in CR must not take one.
    last_break = rb"\r" if start[1] == b"\r" else rb"(?:\r?\n|\Z)"
    end = re.search(rb"[\r\n][ \t]*end_header[ \t]*" + last_break, data)
    if end is None:
        raise ValueError("the file is cut short: the header has no end_header line")
    lines = _LINE_END.split(data[: end.end()].decode("utf-8-sig", errors="replace").rstrip())
    byte_order, elements = None, {}
    properties: list[Property] | None = None
    for line in lines[:-1]:
        match line.split():
            case [] | ["comment" | "obj_info", *_]:
                pass
            case ["format", encoding, *_] if encoding in _BYTE_ORDERS:
                byte_order = _BYTE_ORDERS[encoding]
            case ["element", name, rows] if is_count(rows) and name not in elements:
                properties = []
                elements[name] = Element(name, int(rows), properties)
            case ["property", "list", size_type, kind, name] if properties is not None:
                properties.append(Property(name, kind, size_type))
            case ["property", kind, *name] if properties is not None and kind != "list" and name:
                properties.append(Property(" ".join(name), kind))
            case [keyword, *_] if elements or keyword in ("format", "element", "property"):
                raise ValueError(f"the header has the invalid line {line.strip()[:80]!r}")
    if byte_order is None:
        raise ValueError("the header has no format line")
    return Header(byte_order, elements, end.end(), len(lines))
