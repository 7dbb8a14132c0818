"""Triangle meshes, and sampling their surface."""

from typing import NamedTuple

import numpy as np

Seed = int | np.random.Generator
# Few enough for the temporaries to stay in the cache.
_BLOCK = 8192


class Mesh(NamedTuple):
    """`vertices` of shape (V, 3), and `triangles` of shape (T, 3) that index them."""

    vertices: np.ndarray
    triangles: np.ndarray

    def sample(self, n: int, seed: Seed = 0) -> np.ndarray:
        """`n` independent points, uniform by area, as an (n, 3) float array of the vertices' precision."""
        check_positive(n, "n")
        rng = np.random.default_rng(seed)
        chosen = self.triangles.take(rng.choice(len(self.triangles), n, p=self._shares_of_area()), axis=0)
        draws = rng.random((2, n))
        points = np.empty((n, 3), np.result_type(self.vertices, np.float32))
        for block in _blocks(n):
            a, b, c = self._corners(chosen[block])
            # The gaps between two sorted uniforms are uniform barycentric weights.
            low, high = draws[:, block].min(axis=0), draws[:, block].max(axis=0)
            points[block] = (a + low * (b - a) + (high - low) * (c - a)).T
        return points

    def _corners(self, triangles: np.ndarray) -> np.ndarray:
        """(corner, axis, triangle), since NumPy is slow along an axis of length 3."""
        return self.vertices.take(triangles, axis=0).transpose(1, 2, 0).astype(np.float64, order="C")

    def _shares_of_area(self) -> np.ndarray:
        areas = np.zeros(len(self.triangles))
        with np.errstate(all="ignore"):
            for block in _blocks(len(areas)):
                corners = self._corners(self.triangles[block])
                (x, y, z), (u, v, w) = corners[1:] - corners[0]
                doubled = np.sqrt((y * w - z * v) ** 2 + (z * u - x * w) ** 2 + (x * v - y * u) ** 2)
                np.copyto(areas[block], doubled, where=np.isfinite(corners).all(axis=(0, 1)))
            total = areas.sum()
        if not np.isfinite(total):
            raise ValueError("the coordinates are too large for the faces' areas to be computed")
        if total == 0:
            raise ValueError("there is no face with an area to sample")
        return areas / total


def check_positive(value: int, name: str) -> None:
    if not isinstance(value, int | np.integer) or value < 1:
        raise ValueError(f"{name} must be a positive integer, got {value!r}")


def _blocks(count: int) -> list[slice]:
    return [slice(start, start + _BLOCK) for start in range(0, count, _BLOCK)]
