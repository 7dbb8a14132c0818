"""Triangle meshes: building them from polygons, and sampling their surface."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

Seed = int | np.random.Generator


class Mesh(NamedTuple):
    """`vertices` of shape (V, 3), and `triangles` of shape (T, 3) that index them."""

    vertices: np.ndarray
    triangles: np.ndarray

    def sample(self, n: int, seed: Seed = 0) -> np.ndarray:
        """`n` independent points, uniform by area, as an (n, 3) array of the vertices' dtype."""
        if not isinstance(n, int | np.integer) or n < 1:
            raise ValueError(f"n must be a positive integer, got {n!r}")
        corners = self.vertices[self.triangles].astype(np.float64)
        corners = corners[np.isfinite(corners).all(axis=(1, 2))]
        areas = np.linalg.norm(_normals(corners), axis=1)
        if not areas.sum() > 0:
            raise ValueError("there is no face with an area to sample")
        rng = np.random.default_rng(seed)
        a, b, c = corners[rng.choice(len(areas), n, p=areas / areas.sum())].swapaxes(0, 1)
        # The gaps between two sorted uniforms are uniform barycentric weights.
        low, high = np.sort(rng.random((2, n, 1)), axis=0)
        return (a + low * (b - a) + (high - low) * (c - a)).astype(self.vertices.dtype)


def triangulate(vertices: np.ndarray, polygons: Iterable[Sequence[int]] | np.ndarray) -> np.ndarray:
    """The (T, 3) triangles that cover the polygons, which may be concave and differ in size."""
    by_size: dict[int, list] = defaultdict(list)
    if isinstance(polygons, np.ndarray) and polygons.ndim == 2:
        groups = [polygons]
    else:
        for polygon in polygons:
            by_size[len(polygon)].append(polygon)
        groups = [np.array(group) for group in by_size.values()]
    triangles = [np.empty((0, 3), np.int64)]
    for group in groups:
        if group.size == 0 or group.shape[1] < 3:
            continue
        if group.min() < 0 or group.max() >= len(vertices):
            raise ValueError(f"a face refers to a vertex that is not among the {len(vertices)} listed")
        triangles.append(_triangulate_equal_sizes(vertices, group.astype(np.int64)))
    return np.concatenate(triangles)


def _normals(corners: np.ndarray) -> np.ndarray:
    """Normals of (..., 3, 3) triangles, each twice as long as its triangle's area."""
    return np.cross(corners[..., 1, :] - corners[..., 0, :], corners[..., 2, :] - corners[..., 0, :])


def _triangulate_equal_sizes(vertices: np.ndarray, polygons: np.ndarray) -> np.ndarray:
    if polygons.shape[1] == 3:
        return polygons
    fans = polygons[:, [(0, i, i + 1) for i in range(1, polygons.shape[1] - 1)]]
    normals = _normals(vertices[fans].astype(np.float64))
    facing = normals.sum(axis=1)
    # A fan leaves its polygon exactly when one of its triangles faces backwards.
    for i in np.flatnonzero((np.einsum("ptd,pd->pt", normals, facing) < 0).any(axis=1)):
        fans[i] = polygons[i][_clip_ears(vertices[polygons[i]].astype(np.float64), facing[i])]
    return fans.reshape(-1, 3)


def _clip_ears(outline: np.ndarray, facing: np.ndarray) -> np.ndarray:
    """Triangulate one concave polygon by cutting off convex corners that hold no other vertex."""

    def is_ear(corner: np.ndarray) -> bool:
        start, end = outline[corner], outline[np.roll(corner, -1)]
        if _normals(start) @ facing < 0:
            return False
        others = outline[ring]
        others = others[(others[:, None] != start).any(axis=2).all(axis=1)]
        return not (np.cross(end - start, others[:, None] - start) @ facing >= 0).all(axis=1).any()

    ring = np.arange(len(outline))
    ears = []
    while len(ring) > 3:
        for _ in ring:  # a self-crossing outline may have no ear; any corner then serves
            ring = np.roll(ring, -1)
            if is_ear(ring[:3]):
                break
        ears.append(ring[:3])
        ring = np.delete(ring, 1)
    return np.array([*ears, ring])
