"""NumPy's NPY and NPZ. Nothing is unpickled."""

import zlib
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from flemme_pc.io.contents import AXES, MOST_COLUMNS, Contents, stack_axes

ARRAY_SUFFIXES = (".npy", ".npz")
_CLOUD_KEYS = {"points", "xyz", "vertices", "pc", "pcd", "cloud", "point_cloud", "pointcloud"}


def load_array(path: Path) -> np.ndarray:
    """The array of an NPY file, or the one that an NPZ archive's names single out."""
    with path.open("rb") as file:
        if not file.peek().startswith((b"\x93NUMPY", b"PK")):
            raise ValueError("the file is not in NumPy's format (pickles are never loaded)")
        try:
            loaded = np.load(file, allow_pickle=False)
            return loaded if isinstance(loaded, np.ndarray) else _choose(loaded)
        except (BadZipFile, EOFError, zlib.error) as error:
            raise ValueError(f"the file is cut short or damaged ({error})") from error


def _choose(archive: np.lib.npyio.NpzFile) -> np.ndarray:
    names = archive.files
    chosen = names if len(names) == 1 else [name for name in names if name.lower() in _CLOUD_KEYS]
    if len(chosen) == 1:
        return np.asarray(archive[chosen[0]])
    if set(AXES) <= set(names):
        return np.stack([archive[axis].ravel() for axis in AXES], axis=-1)
    raise ValueError(f"cannot tell which array to use among {', '.join(names) or 'none'}: name it 'points'")


def read_array(path: Path) -> Contents:
    return _as_cloud(load_array(path))


def read_stack(path: Path) -> list[Contents]:
    """The clouds of a (K, N, 3) array, or the one cloud that `read_array` finds."""
    array = load_array(path)
    return [_as_cloud(cloud) for cloud in (array if array.ndim == 3 else [array])]


def _as_cloud(array: np.ndarray) -> Contents:
    if array.dtype.names:
        array = stack_axes(array.ravel())
    if array.dtype.kind not in "fiu":
        raise ValueError(f"coordinates must be real numbers, got {array.dtype}")
    if array.ndim == 3 and len(array) == 1:
        array = array[0]
    if array.ndim == 2 and len(array) == 3 and array.shape[1] > 3:
        raise ValueError(f"shape {array.shape} may hold a point in each column: save it with shape (N, 3)")
    if array.ndim != 2 or not 3 <= array.shape[1] <= MOST_COLUMNS:
        raise ValueError(f"expected one cloud of shape (N, 3), or with a few more columns, got {array.shape}")
    return Contents(array[:, :3])
