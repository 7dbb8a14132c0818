"""The Point Cloud Library's PCD, in its three encodings and with headers from version 0.5 on."""

import struct
from pathlib import Path
from typing import BinaryIO

import numpy as np

from flemme_pc._extras import require
from flemme_pc.io.contents import (
    Contents,
    check_count,
    check_only_padding,
    find_axes,
    narrow_if_lossless,
    parse_rows,
    split_rows,
)

_KINDS = {"F": "f", "I": "i", "U": "u"}


def read_pcd(path: Path) -> Contents:
    with path.open("rb") as file:
        header = _read_header(file)
        body = file.read()
    try:
        names = header["FIELDS"]
        repeats = [int(count) for count in header.get("COUNT", ["1"] * len(names))]
        types = [
            np.dtype(f"<{_KINDS[t.upper()]}{int(s)}")
            for t, s in zip(header["TYPE"], header["SIZE"], strict=True)
        ]
        widths = [dtype.itemsize * repeat for _, dtype, repeat in zip(names, types, repeats, strict=True)]
        grid = int(header["WIDTH"][0]) * int(header.get("HEIGHT", ["1"])[0]) if "WIDTH" in header else None
        count = int(header["POINTS"][0]) if "POINTS" in header or grid is None else grid
        encoding = header["DATA"][0].lower()
    except (LookupError, TypeError, ValueError) as error:
        raise ValueError("the header needs FIELDS, SIZE and TYPE of one length, POINTS and DATA") from error
    if grid is not None and grid != count:
        raise ValueError(f"the header declares {count} points, but WIDTH × HEIGHT is {grid}")
    axes = find_axes(names)
    if count == 0:
        return Contents(np.empty((0, 3)))

    if encoding == "ascii":
        rows = split_rows(body.decode("latin-1"))
        check_count(len(rows), count)
        points = parse_rows(rows, [sum(repeats[:axis]) for axis in axes], width=sum(repeats))
        is_single = all(types[axis] == np.float32 for axis in axes)
        return Contents(narrow_if_lossless(points) if is_single else points)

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


def _read_header(file: BinaryIO) -> dict[str, list[str]]:
    header = {}
    for line in file:
        key, *values = line.decode("utf-8-sig", errors="replace").split() or [""]
        header[key.upper()] = values
        if "DATA" in header:
            return header
    raise ValueError("the file is cut short or is not a PCD: the header has no DATA line")


def _decompress(body: bytes, count: int, record: int) -> bytes:
    lzf = require("lzf", "files", "reading a compressed PCD file")
    packed, unpacked = struct.unpack_from("<II", body.ljust(8, b"\0"))
    if len(body) < 8 + packed:
        raise ValueError("the file is cut short inside its compressed data")
    check_count(unpacked // record, count)
    data = lzf.decompress(body[8 : 8 + packed], unpacked)
    if data is None or len(data) != count * record:
        raise ValueError("the compressed data is damaged")
    return data
