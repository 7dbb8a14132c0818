"""The Point Cloud Library's PCD, in its three encodings and with headers from version 0.5 on."""

import struct
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from flemme_pc.common.extras import require
from flemme_pc.io.contents import Contents, find_axes
from flemme_pc.io.errors import check_count, check_only_padding, check_room, decoding
from flemme_pc.io.text import is_count, narrow_if_lossless, parse_rest

_KINDS = {"F": "f", "I": "i", "U": "u"}
# Three bytes can stand for a run of 264.
_MOST_LZF_RATIO = 88


class _Header(NamedTuple):
    axes: list[int]  # the fields x, y and z
    types: list[np.dtype]  # of each field
    repeats: list[int]  # the values that each field has
    points: int
    encoding: str
    lines: int


def read_pcd(path: Path) -> Contents:
    with path.open("rb") as file:
        axes, types, repeats, count, encoding, lines = _read_header(file)
        body = b"" if encoding == "ascii" else file.read()
    if encoding == "ascii":
        points = parse_rest(path, lines, [sum(repeats[:axis]) for axis in axes], width=sum(repeats))
        check_count(len(points), count)
        is_single = all(types[axis] == np.float32 for axis in axes)
        return Contents(narrow_if_lossless(points) if is_single else points)
    if count == 0:
        return Contents(np.empty((0, 3)))

    widths = [dtype.itemsize * repeat for dtype, repeat in zip(types, repeats, strict=True)]
    record = sum(widths)
    if encoding == "binary":
        check_count(min(len(body) // record, count), count)
        check_only_padding(body[count * record :])
        columns = [np.ndarray(count, types[i], body, sum(widths[:i]), (record,)) for i in axes]
    elif encoding == "binary_compressed":  # stored field by field, not point by point
        body = _decompress(body, count, record)
        columns = [np.ndarray(count, types[i], body, count * sum(widths[:i]), (widths[i],)) for i in axes]
    else:
        raise ValueError(f"DATA must be ascii, binary or binary_compressed, got {encoding!r}")
    return Contents(np.stack(columns, axis=-1))


def _read_entries(file: BinaryIO) -> tuple[dict[str, list[str]], int]:
    """The header's values by keyword, and its number of lines."""
    entries = {}
    for number, line in enumerate(file, 1):
        if b"\r" in line.rstrip():
            raise ValueError("the header's lines must end in LF or CR LF, not in CR alone")
        key, *values = line.decode("utf-8-sig", errors="replace").split() or [""]
        entries[key.upper()] = values
        if "DATA" in entries:
            return entries, number
    raise ValueError("the file is cut short or is not a PCD: the header has no DATA line")


def _read_header(file: BinaryIO) -> _Header:
    entries, lines = _read_entries(file)

    def counts(key: str, default: list[int]) -> list[int]:
        if not all(map(is_count, entries.get(key, []))):
            raise ValueError(f"{key} must hold whole numbers, got {' '.join(entries[key])[:80]!r}")
        return [int(value) for value in entries.get(key, [])] or default

    names = entries.get("FIELDS", [])
    repeats, sizes = counts("COUNT", [1] * len(names)), counts("SIZE", [])
    grid = [width * counts("HEIGHT", [1])[0] for width in counts("WIDTH", [])]
    declared = counts("POINTS", grid)
    try:
        fields = zip(entries["TYPE"], sizes, names, repeats, strict=True)
        types = [np.dtype(f"<{_KINDS[kind.upper()]}{size}") for kind, size, _, _ in fields]
        points, encoding = declared[0], entries["DATA"][0].lower()
    except (LookupError, TypeError, ValueError) as error:
        raise ValueError("the header needs FIELDS, SIZE and TYPE of one length, POINTS and DATA") from error
    if grid and grid[0] != points:
        raise ValueError(f"the header declares {points} points, but WIDTH × HEIGHT is {grid[0]}")
    axes = find_axes(names)
    if any(repeats[axis] != 1 for axis in axes):
        raise ValueError(f"x, y and z must each have a COUNT of 1, got {[repeats[axis] for axis in axes]}")
    return _Header(axes, types, repeats, points, encoding, lines)


def _decompress(body: bytes, count: int, record: int) -> bytes:
    lzf = require("lzf", "files", "reading a compressed PCD file")
    packed, unpacked = struct.unpack_from("<II", body.ljust(8, b"\0"))
    if len(body) < 8 + packed:
        raise ValueError("the file is cut short inside its compressed data")
    check_room(packed * _MOST_LZF_RATIO // record, count, "points")
    check_count(unpacked // record, count)
    with decoding("PCD"):
        data = lzf.decompress(body[8 : 8 + packed], unpacked)
    if data is None or len(data) != count * record:
        raise ValueError("the compressed data is damaged")
    return data
