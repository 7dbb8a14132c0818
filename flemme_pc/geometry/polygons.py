"""Cutting polygons, concave ones included, into triangles."""

from collections.abc import Iterable

import numpy as np

# Ear clipping may take time in the square of a polygon's corners: under a second at this many.
MOST_CONCAVE_CORNERS = 10_000
# Polygons are taken in blocks of about this many corners, so that the temporaries stay in the cache.
_BLOCK_CORNERS = 1 << 14
# Rounding may turn a sliver of a fan backwards. Up to this share of the polygon's area is put down to that.
_ROUNDING = 1e-6


def triangulate(vertices: np.ndarray, polygons: Iterable[np.ndarray]) -> np.ndarray:
    """The (T, 3) triangles that cover the polygons, given as a (faces, corners) array for each size."""
    triangles = [np.empty((0, 3), np.int64)]
    for group in polygons:
        count, corners = group.shape
        if count == 0 or corners < 3:
            continue
        group = group.astype(np.int64, copy=False)
        if group.min() < 0 or group.max() >= len(vertices):
            raise ValueError(f"a face refers to a vertex that is not among the {len(vertices)} listed")
        if corners == 3:
            triangles.append(group)
            continue
        step = _BLOCK_CORNERS // corners + 1
        with np.errstate(all="ignore"):  # a face with a NaN or inf corner is never sampled
            triangles += [_triangulate_block(vertices, group[i : i + step]) for i in range(0, count, step)]
    return np.concatenate(triangles)


def _triangulate_block(vertices: np.ndarray, polygons: np.ndarray) -> np.ndarray:
    triangles = np.stack(np.broadcast_arrays(polygons[:, :1], polygons[:, 1:-1], polygons[:, 2:]), axis=-1)
    spokes = vertices.take(polygons, axis=0).transpose(2, 1, 0).astype(np.float64, order="C")
    spokes -= spokes[:, :1].copy()  # (axis, corner, polygon), from the first corner
    normals = np.cross(spokes[:, 1:-1], spokes[:, 2:], axis=0)
    facing = normals.sum(axis=1)
    # A fan leaves its polygon exactly when one of its triangles faces backwards.
    backwards = -np.minimum(np.einsum("dtp,dp->tp", normals, facing), 0).sum(axis=0)
    concave = np.flatnonzero(backwards > _ROUNDING * np.square(facing).sum(axis=0))
    if len(concave):
        ears = _ears(_flatten(spokes[:, :, concave], facing[:, concave]))
        triangles[concave] = polygons[concave[:, None, None], ears]
    return triangles.reshape(-1, 3)


def _ears(outlines: np.ndarray) -> np.ndarray:
    """(polygons, corners - 2, 3) positions in each outline. Corners in line leave triangles of no area."""
    from mapbox_earcut import triangulate_float64  # few meshes need it

    count, corners, _ = outlines.shape
    if corners > MOST_CONCAVE_CORNERS:
        raise ValueError(
            f"a concave face has {corners} corners, and the limit is {MOST_CONCAVE_CORNERS}: "
            "export the mesh as triangles"
        )
    ears, ends = np.zeros((count, 3 * (corners - 2)), np.intp), np.array([corners], np.uint32)
    for row, outline in zip(ears, outlines, strict=True):
        found = triangulate_float64(outline, ends)
        row[: len(found)] = found
    return ears.reshape(count, -1, 3)


def _flatten(spokes: np.ndarray, facing: np.ndarray) -> np.ndarray:
    """(polygons, corners, 2) outlines that run anticlockwise. Dropping an axis keeps lines straight."""
    each = np.arange(facing.shape[1])
    axis = np.abs(facing).argmax(axis=0)
    mirror = np.sign(facing[axis, each])[:, None]
    return np.stack([spokes[(axis + 1) % 3, :, each] * mirror, spokes[(axis + 2) % 3, :, each]], axis=-1)
