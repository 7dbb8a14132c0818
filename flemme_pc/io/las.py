"""LAS and LAZ, through laspy. It and lazrs trust every size in a file, so those are checked first."""

import multiprocessing
import struct
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from flemme_pc.common.extras import require
from flemme_pc.io.contents import Contents
from flemme_pc.io.errors import FileError, check_count, check_room, decoding

# Records hold much besides coordinates; reading in blocks keeps only a few of them in memory.
_BLOCK_BYTES = 1 << 24
_VLR_HEADER_BYTES = 54
# From point format 6 on, a LAZ chunk stores its fields in layers. Each extra byte is one more.
_LAYERS = {6: 9, 7: 10, 8: 11, 9: 10, 10: 12}


def read_las(path: Path) -> Contents:
    laspy = require("laspy", "files", "reading a LAS file")
    size = path.stat().st_size
    with path.open("rb") as file, decoding("LAS"):
        header = _read_header(laspy, file, size)
        if header.are_points_compressed:
            backend = _choose_backend(laspy, header, _check_chunks(file, header, size))
        else:
            check_count(_stored_records(header, size), header.point_count)
            backend = None
        file.seek(0)
        coordinates = laspy.DecompressionSelection.base().decompress_z()
        reader = laspy.open(file, laz_backend=backend, read_evlrs=False, decompression_selection=coordinates)
        blocks = reader.chunk_iterator(_BLOCK_BYTES // header.point_format.size)
        return Contents(np.concatenate([np.empty((0, 3)), *(np.stack([b.x, b.y, b.z], -1) for b in blocks)]))


def _unpack(file: BinaryIO, position: int, layout: str) -> tuple[int, ...]:
    file.seek(position)
    return struct.unpack(layout, file.read(struct.calcsize(layout)))


def _read_header(laspy: Any, file: BinaryIO, size: int) -> Any:
    if file.read(4) != b"LASF":
        raise FileError("the file is not LAS: it does not begin with 'LASF'")
    points_start, records = _unpack(file, 96, "<II")
    check_room(size, points_start, "bytes before its points")
    check_room(points_start // _VLR_HEADER_BYTES, records, "variable-length records")
    file.seek(0)
    return laspy.LasHeader.read_from(file)


def _stored_records(header: Any, size: int) -> int:
    # From version 1.3 on, waveforms and other records may follow the points.
    followers = (header.start_of_waveform_data_packet_record, header.start_of_first_evlr)
    end = min([size, *(start for start in followers if start > header.offset_to_point_data)])
    return (end - header.offset_to_point_data) // header.point_format.size


def _check_chunks(file: BinaryIO, header: Any, size: int) -> list[int]:
    """The most points that each chunk of a LAZ file holds. A wrong size would make lazrs end the process."""
    lazrs = require("lazrs", "files", "reading a LAZ file")
    form, start = header.point_format, header.offset_to_point_data
    record = header.vlrs[header.vlrs.index("LasZipVlr")].record_data
    expected = lazrs.LazVlr.new_for_compression(form.id, form.num_extra_bytes).record_data()
    if _items(record) != _items(expected):
        raise FileError(f"the compressed fields are not those of point format {form.id}")
    if record[0] == 1 and form.id not in _LAYERS:  # the first version of the format has no chunks
        return []
    (table_start,) = _unpack(file, start, "<q")
    if table_start <= start:  # a writer that cannot seek appends the position
        (table_start,) = _unpack(file, size - 8, "<q")
    if not start < table_start <= size - 8:
        raise FileError("the file is cut short: its table of chunks is missing")
    # A chunk begins with one whole record, though the last may be empty.
    check_room((table_start - start) // form.size + 1, _unpack(file, table_start + 4, "<I")[0], "chunks")
    file.seek(start)
    chunks = lazrs.read_chunk_table(file, lazrs.LazVlr(record))
    check_room(table_start - start - 8, sum(length for _, length in chunks), "compressed bytes")
    check_room(sum(points for points, _ in chunks), header.point_count, "points")
    if form.id in _LAYERS:
        check_count(_count_layered_points(file, start + 8, form, chunks), header.point_count)
    elif header.point_count <= sum([points for points, length in chunks if length >= form.size][:-1]):
        raise FileError(f"the header declares {header.point_count} points, but the file holds more")
    return [points for points, _ in chunks]


def _items(record: bytes) -> list[tuple[int, int]]:
    """The type and size of each group of fields in LASzip's description of a record."""
    return list(struct.iter_unpack("<HH2x", record[34:]))


def _count_layered_points(file: BinaryIO, position: int, form: Any, chunks: list[tuple[int, int]]) -> int:
    layout = f"<{1 + _LAYERS[form.id] + form.num_extra_bytes}I"
    total = 0
    for most_points, length in chunks:
        if length > form.size:
            points, *layers = _unpack(file, position + form.size, layout)
            if points > most_points or form.size + struct.calcsize(layout) + sum(layers) > length:
                raise FileError(f"the compressed chunk at byte {position} is damaged")
            total += points
        position += length
    return total


def _choose_backend(laspy: Any, header: Any, chunks: list[int]) -> Any:
    """The parallel reader allocates whole chunks, and its threads do not survive a fork into a worker."""
    is_parallel = (
        len(chunks) > 1
        and max(chunks) * header.point_format.size <= _BLOCK_BYTES
        and multiprocessing.parent_process() is None
    )
    return laspy.LazBackend.LazrsParallel if is_parallel else laspy.LazBackend.Lazrs
