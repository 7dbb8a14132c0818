"""Cutting polygons, concave ones included, into triangles."""

from collections.abc import Iterable

import numpy as np

# Ear clipping takes time in the square of a polygon's corners: a few seconds at this many.
MOST_CONCAVE_CORNERS = 10_000
# Polygons are taken in blocks of about this many corners, so that the temporaries stay in the cache.
_BLOCK_CORNERS = 1 << 14
# Corners in line stray from it by rounding, up to about this share of the polygon's size.
_ROUNDING = 1e-6
_CUT, _REFLEX, _BLOCKED, _EAR = range(4)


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
    corners = polygons.shape[1]
    triangles = np.stack(np.broadcast_arrays(polygons[:, :1], polygons[:, 1:-1], polygons[:, 2:]), axis=-1)
    spokes = vertices.take(polygons, axis=0).transpose(2, 1, 0).astype(np.float64, order="C")
    spokes -= spokes[:, :1].copy()  # (axis, corner, polygon), from the first corner
    normals = np.cross(spokes[:, 1:-1], spokes[:, 2:], axis=0)
    facing = normals.sum(axis=1)
    # A fan leaves its polygon exactly when one of its triangles faces backwards.
    backwards = -np.minimum(np.einsum("dtp,dp->tp", normals, facing), 0).sum(axis=0)
    concave = np.flatnonzero(backwards > _ROUNDING * np.square(facing).sum(axis=0))
    if len(concave):
        if corners > MOST_CONCAVE_CORNERS:
            raise ValueError(
                f"a concave face has {corners} corners, and the limit is {MOST_CONCAVE_CORNERS}: "
                "export the mesh as triangles"
            )
        ears = _clip_ears(*_flatten(spokes[:, :, concave], facing[:, concave]))
        triangles[concave] = polygons[concave[:, None, None], ears]
    return triangles.reshape(-1, 3)


def _flatten(spokes: np.ndarray, facing: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(polygons, corners) coordinates that run anticlockwise. Dropping an axis keeps lines straight."""
    each = np.arange(facing.shape[1])
    axis = np.abs(facing).argmax(axis=0)
    mirror = np.sign(facing[axis, each])[:, None]
    return spokes[(axis + 1) % 3, :, each] * mirror, spokes[(axis + 2) % 3, :, each]


def _clip_ears(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Cuts off convex corners that hold no other vertex, one from every polygon at a time.

    Returns the positions in each polygon of its triangles' corners: (polygons, corners - 2, 3).
    """
    count, corners = x.shape
    each = np.arange(count)
    before, after = (np.tile(np.roll(np.arange(corners), shift), (count, 1)) for shift in (1, -1))
    slack = _ROUNDING * np.hypot(x, y).max(axis=1, keepdims=True)
    states = np.full((count, corners), _REFLEX, np.int8)

    def triangle_at(corner: np.ndarray) -> np.ndarray:
        return np.stack([before[each, corner], corner, after[each, corner]])

    def classify(corner: np.ndarray) -> None:
        triangle = triangle_at(corner)
        xs, ys = x[each, triangle][..., None], y[each, triangle][..., None]
        dx, dy = x - xs, y - ys
        side_x, side_y = xs[[1, 2, 0]] - xs, ys[[1, 2, 0]] - ys
        # How far each vertex lies to the left of each side, times the side's length.
        left, margin = side_x * dy - side_y * dx, slack * np.hypot(side_x, side_y)
        is_inside = ((left >= -margin) & ((dx != 0) | (dy != 0))).all(axis=0) & (states != _CUT)
        turn = left[0, each, triangle[2]]
        state = np.where(turn < 0, _REFLEX, np.where(is_inside.any(axis=1), _BLOCKED, _EAR))
        states[each, corner] = np.where(np.abs(turn) <= margin.max(axis=0)[:, 0], _EAR, state)

    for position in range(corners):
        classify(np.full(count, position))
    ears = []
    for remaining in range(corners, 2, -1):
        # A self-crossing outline may have no ear; the next best corner then serves.
        ears.append(triangle_at(states.argmax(axis=1)))
        previous, corner, following = ears[-1]
        states[each, corner] = _CUT
        after[each, previous], before[each, following] = following, previous
        if remaining > 4:
            classify(previous)
            classify(following)
    return np.array(ears).transpose(2, 0, 1)
