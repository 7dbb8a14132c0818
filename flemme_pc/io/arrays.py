"""NumPy's NPY and NPZ. Nothing is unpickled."""

import math
import zipfile
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from flemme_pc.io.contents import AXES, MOST_COLUMNS, Contents, find_axes
from flemme_pc.io.errors import MOST_DEFLATE_RATIO, FileError, check_count, check_room, decoding

ARRAY_SUFFIXES = (".npy", ".npz")
_CLOUD_KEYS = {"points", "xyz", "vertices", "pc", "pcd", "cloud", "point_cloud", "pointcloud"}
_MOST_RATIOS = {zipfile.ZIP_STORED: 1, zipfile.ZIP_DEFLATED: MOST_DEFLATE_RATIO}


def load_array(path: Path) -> np.ndarray:
    """The array of an NPY file, or the one that an NPZ archive's names single out."""
    size = path.stat().st_size
    with path.open("rb") as file, decoding("NPY or NPZ"):
        if file.peek().startswith(npy.MAGIC_PREFIX):
            return _read_npy(file, size)
        if not file.peek().startswith(b"PK"):
            raise FileError("the file is not in NumPy's format (pickles are never loaded)")
        with zipfile.ZipFile(file) as archive:
            members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}
            arrays = [_read_member(archive, members[name], size) for name in _choose(list(members))]
    return arrays[0] if len(arrays) == 1 else _side_by_side(arrays)


def _choose(names: list[str]) -> list[str]:
    chosen = names if len(names) == 1 else [name for name in names if name.lower() in _CLOUD_KEYS]
    if len(chosen) == 1:
        return chosen
    if set(AXES) <= set(names):
        return list(AXES)
    raise FileError(f"cannot tell which array to use among {', '.join(names) or 'none'}: name it 'points'")


def _read_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo, size: int) -> np.ndarray:
    if member.compress_type not in _MOST_RATIOS:
        raise FileError("the archive is compressed in a way that NumPy never writes")
    check_room(
        min(member.compress_size, size) * _MOST_RATIOS[member.compress_type], member.file_size, "bytes"
    )
    with archive.open(member) as file:
        return _read_npy(file, member.file_size)


def _read_npy(file: IO[bytes], size: int) -> np.ndarray:
    is_first_version = npy.read_magic(file) == (1, 0)
    check_room(size, int.from_bytes(file.read(2 if is_first_version else 4), "little"), "bytes of header")
    file.seek(npy.MAGIC_LEN)
    shape, _, dtype = (npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0)(file)
    if dtype.hasobject:
        raise FileError("Object arrays are pickles, which are never loaded: save an array of numbers")
    check_count((size - file.tell()) // max(dtype.itemsize, 1), math.prod(shape), f"values of shape {shape}")
    file.seek(0)
    return npy.read_array(file, allow_pickle=False)


def read_array(path: Path) -> Contents:
    return _as_cloud(load_array(path))


def read_stack(path: Path) -> list[Contents]:
    """The clouds of a (K, N, 3) array, or the one cloud that `read_array` finds."""
    array = load_array(path)
    return [_as_cloud(cloud) for cloud in (array if array.ndim == 3 and array.size else [array])]


def _side_by_side(axes: list[np.ndarray]) -> np.ndarray:
    if any(axis.size != axes[0].size or axis.dtype.kind not in "fiu" for axis in axes):
        found = ", ".join(f"{axis.dtype} of shape {axis.shape}" for axis in axes)
        raise ValueError(f"x, y and z must be equally many real numbers, got {found}")
    return np.stack([axis.reshape(-1) for axis in axes], axis=-1)


def _as_cloud(array: np.ndarray) -> Contents:
    if names := array.dtype.names:
        array = _side_by_side([array[names[axis]] for axis in find_axes(names)])
    if array.dtype.kind not in "fiu":
        raise ValueError(f"coordinates must be real numbers, got {array.dtype}")
    if array.ndim == 3 and len(array) == 1:
        array = array[0]
    if array.ndim == 2 and len(array) == 3 and array.shape[1] > 3:
        raise ValueError(f"shape {array.shape} may hold a point in each column: save it with shape (N, 3)")
    if array.ndim != 2 or not 3 <= array.shape[1] <= MOST_COLUMNS:
        raise ValueError(f"expected one cloud of shape (N, 3), or with a few more columns, got {array.shape}")
    return Contents(array[:, :3])
