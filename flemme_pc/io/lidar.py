"""LiDAR formats: LAS and LAZ through laspy, and the raw sweeps of KITTI and nuScenes."""

from pathlib import Path
from typing import Any

import numpy as np

from flemme_pc._extras import require
from flemme_pc.io.contents import Contents, check_count

# Records hold much besides coordinates; reading in chunks keeps only a few of them in memory.
_CHUNK_POINTS = 1_000_000


def read_las(path: Path) -> Contents:
    laspy = require("laspy", "files", "reading a LAS file")
    try:
        with laspy.open(path, read_evlrs=False) as reader:
            header = reader.header
            if header.are_points_compressed:
                require("lazrs", "files", "reading a LAZ file")
            else:
                check_count(_stored_records(header, path.stat().st_size), header.point_count)
            chunks = [np.stack([c.x, c.y, c.z], axis=-1) for c in reader.chunk_iterator(_CHUNK_POINTS)]
    except (laspy.LaspyException, RuntimeError) as error:  # lazrs raises a RuntimeError
        raise ValueError(f"the file is cut short or is not valid LAS ({error})") from error
    return Contents(np.concatenate([np.empty((0, 3)), *chunks]))


def _stored_records(header: Any, size: int) -> int:
    # From version 1.3 on, waveforms and other records may follow the points.
    followers = (header.start_of_waveform_data_packet_record, header.start_of_first_evlr)
    end = min([size, *(start for start in followers if start > header.offset_to_point_data)])
    return max(end - header.offset_to_point_data, 0) // header.point_format.size


def read_sweep(path: Path) -> Contents:
    """Headerless float32 records of x, y, z and reflectance; nuScenes' `.pcd.bin` adds a ring number."""
    fields = 5 if path.name.lower().endswith(".pcd.bin") else 4
    size = path.stat().st_size
    if size % (4 * fields):
        raise ValueError(
            f"the file is cut short or not a sweep: {size} bytes are not records of {fields} float32"
        )
    records = np.fromfile(path, "<f4").reshape(-1, fields)
    # With any other record length, coordinates land in this column.
    if (records[:, 3] < 0).any():
        raise ValueError(
            "the records are not float32 x, y, z and reflectance: some reflectances are negative"
        )
    return Contents(records[:, :3])
