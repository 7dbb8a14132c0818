"""Point clouds and meshes from a file of any supported format."""

from collections.abc import Callable
from os import PathLike
from pathlib import Path

import numpy as np

from flemme_pc.geometry.mesh import Mesh, Seed
from flemme_pc.geometry.polygons import triangulate
from flemme_pc.io.arrays import ARRAY_SUFFIXES, read_array, read_stack
from flemme_pc.io.contents import Contents
from flemme_pc.io.errors import naming
from flemme_pc.io.las import read_las
from flemme_pc.io.obj import read_obj
from flemme_pc.io.off import read_off
from flemme_pc.io.pcd import read_pcd
from flemme_pc.io.ply import read_ply
from flemme_pc.io.stl import read_stl
from flemme_pc.io.sweep import read_sweep
from flemme_pc.io.table import read_table

_READERS: dict[str, Callable[[Path], Contents]] = {
    ".ply": read_ply,
    ".pcd": read_pcd,
    ".obj": read_obj,
    ".off": read_off,
    ".stl": read_stl,
    **dict.fromkeys((".xyz", ".xyzn", ".xyzrgb", ".pts", ".csv", ".tsv", ".txt", ".asc"), read_table),
    **dict.fromkeys(ARRAY_SUFFIXES, read_array),
    **dict.fromkeys((".las", ".laz"), read_las),
    ".bin": read_sweep,
}
POINT_SUFFIXES = frozenset(_READERS)
MESH_SUFFIXES = frozenset((".ply", ".obj", ".off", ".stl"))


def read_points(path: str | PathLike) -> np.ndarray:
    """A file's points, or a mesh's vertices, as an (N, 3) array without the rows that are not finite."""
    with naming(path):
        return drop_non_finite(read_contents(Path(path))[0].points)


def read_mesh(path: str | PathLike) -> Mesh:
    """A file's vertices as stored, and its faces as triangles. A point cloud has no triangles."""
    with naming(path):
        vertices, polygons = read_contents(Path(path))[0]
        return Mesh(vertices, triangulate(vertices, polygons()))


def sample_surface(path: str | PathLike, n: int, seed: Seed = 0) -> np.ndarray:
    """`n` points on a mesh file's surface, uniform by area, as an (n, 3) array in the file's units."""
    mesh = read_mesh(path)
    with naming(path):
        return mesh.sample(n, seed)


def drop_non_finite(points: np.ndarray) -> np.ndarray:
    finite = np.isfinite(points)
    if finite.all():
        return points
    points = points.compress(finite[:, 0] & finite[:, 1] & finite[:, 2], axis=0)
    if len(points) == 0:
        raise ValueError("every point is NaN or infinite")
    return points


def read_contents(path: Path, *, allow_stack: bool = False) -> list[Contents]:
    """The file's one cloud or mesh or, with `allow_stack`, each cloud of a (K, N, 3) NumPy array."""
    suffix = path.suffix.lower()
    if path.stat().st_size == 0:
        raise ValueError("the file is empty")
    if suffix not in _READERS:
        raise ValueError(f"the extension must be one of {' '.join(_READERS)}, got {path.suffix!r}")
    with np.errstate(all="ignore"):  # NaN and inf are placeholders
        stack = read_stack(path) if allow_stack and suffix in ARRAY_SUFFIXES else [_READERS[suffix](path)]
        return [_as_floats(contents) for contents in stack]


def _as_floats(contents: Contents) -> Contents:
    points, polygons = contents
    if len(points) == 0:
        raise ValueError("the file holds no points")
    dtype = np.float32 if np.can_cast(points.dtype, np.float32) else np.float64
    return Contents(np.require(points, dtype, ["C", "W", "E"]), polygons)
