"""The raw LiDAR sweeps of KITTI and nuScenes."""

from pathlib import Path

import numpy as np

from flemme_pc.io.contents import Contents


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
