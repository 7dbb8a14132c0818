"""The pairs of clouds that the benchmarks time and the tests check.

| name | x | y |
|---|---|---|
| near | a shape, plus noise of σ = 0.01 | the same shape, sampled afresh |
| cross | a shape | another shape |
| blob | a Gaussian of σ = 0.05 | a shape |
| cube | uniform | uniform |
| scan | a scan, uneven and with duplicates | its partner |

`data` is a folder with `meshes/` and `scans/`, or what `stage` made of one. Scans pair up in name order.
Without it, shapes are built in and "scan" is a synthetic stand-in; `label` says so.
"""

from collections.abc import Callable
from functools import cache
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np

from flemme_pc import io, shapes
from flemme_pc.io.folders import list_files

Clouds = tuple[np.ndarray, np.ndarray]
Folder = str | PathLike | None


def pair(name: str, n: int | None, m: int | None = None, *, seed: int, data: Folder = None) -> Clouds:
    """An (n, 3) x and an (m, 3) y, in float32 but for "offset". Consecutive seeds take the shapes in turn.

    Args:
        name: one of `ORDINARY` or `HARD`.
        n: None takes both scans whole, and is only for "scan".
        m: n by default.
    """
    if name not in _BUILDERS:
        raise ValueError(f"name must be one of {', '.join(_BUILDERS)}, got {name!r}")
    source = _Source(seed, np.random.default_rng(seed), None if data is None else Path(data))
    if n is not None:
        x, y = _BUILDERS[name](source, n, n if m is None else m)
    elif name == "scan":
        x, y = source.scans(_WHOLE_STAND_IN)
    else:
        raise ValueError(f"only 'scan' has a size of its own, got n=None for {name!r}")
    dtype = np.float64 if name == "offset" else np.float32
    return np.array(x, dtype, order="C"), np.array(y, dtype, order="C")


def batch(name: str, count: int, n: int, m: int | None = None, *, seed: int, data: Folder = None) -> Clouds:
    """The pairs of seeds `seed` to `seed + count - 1`, as (count, n, 3) and (count, m, 3) arrays."""
    xs, ys = zip(*(pair(name, n, m, seed=seed + i, data=data) for i in range(count)), strict=True)
    return np.stack(xs), np.stack(ys)


def label(name: str, data: Folder = None) -> str:
    """What a table should call a workload."""
    return "scan (synthetic)" if name == "scan" and data is None else name


def stage(data: str | PathLike, destination: str | PathLike, points: int = 2**17) -> None:
    """Writes `data` as .npy clouds, for a machine without mesh libraries.

    Args:
        points: how many to sample on each mesh. A pair drawn from the result needs n + m of them.
    """
    for kind in ("meshes", "scans"):
        folder = Path(destination, kind)
        folder.mkdir(parents=True, exist_ok=True)
        for path in list_files(Path(data, kind)):
            cloud = _shape(path).sample(points) if kind == "meshes" else io.read_points(path)
            np.save(folder / f"{path.stem}.npy", cloud)


_WHOLE_STAND_IN = 100_000  # about the size of one laser scan


class _Source(NamedTuple):
    seed: int
    rng: np.random.Generator
    data: Path | None

    def surface(self, n: int, skip: int = 0) -> np.ndarray:
        """`n` points on this seed's shape, or on the one `skip` further on."""
        turn = self.seed + skip
        if self.data is None:
            return shapes.random_mesh(shapes.FAMILIES[turn % len(shapes.FAMILIES)], turn).sample(n, self.rng)
        paths = list_files(self.data / "meshes")
        path = paths[turn % len(paths)]
        mesh = _shape(path)
        if len(mesh.triangles):
            return mesh.sample(n, self.rng)
        if n > len(mesh.vertices):
            raise ValueError(f"{path} holds {len(mesh.vertices):,} points, but {n:,} are needed")
        return self.rng.choice(mesh.vertices, n, replace=False)

    def scans(self, stand_in_size: int) -> Clouds:
        if self.data is None:
            return self._synthetic_scan(stand_in_size), self._synthetic_scan(stand_in_size)
        paths = list_files(self.data / "scans")
        first = 2 * self.seed % len(paths)
        return _scan(paths[first]), _scan(paths[first + 1])

    def _synthetic_scan(self, n: int) -> np.ndarray:
        """A room seen from a random spot, in that spot's frame. Rays that do not return give (0, 0, 0)."""
        half_room = np.array([8.0, 5.0, 1.5])
        spot = self.rng.uniform(-0.3, 0.3, 3) * half_room
        rays = self.rng.normal(size=(n, 3))
        reach = ((np.sign(rays) * half_room - spot) / rays).min(axis=1, keepdims=True)
        returned = self.rng.random((n, 1)) > 0.07
        return np.where(returned, rays * reach + self.rng.normal(0, 0.01, (n, 3)), 0)

    def choose(self, cloud: np.ndarray, n: int) -> np.ndarray:
        """`n` of the points in random order, repeating some only if there are too few."""
        return cloud[self.rng.permutation(max(n, len(cloud)))[:n] % len(cloud)]


@cache
def _shape(path: Path) -> io.Mesh:
    mesh = io.read_mesh(path)
    if not len(mesh.triangles):
        return mesh
    return mesh._replace(vertices=shapes.to_unit_ball(mesh.vertices).astype(np.float32))


_scan = cache(io.read_points)


def _near(source: _Source, n: int, m: int) -> Clouds:
    points = source.surface(n + m)
    return points[:n] + source.rng.normal(0, 0.01, (n, 3)), points[n:]


def _cross(source: _Source, n: int, m: int) -> Clouds:
    return source.surface(n), source.surface(m, skip=1)


def _blob(source: _Source, n: int, m: int) -> Clouds:
    return source.rng.normal(0, 0.05, (n, 3)), source.surface(m)


def _cube(source: _Source, n: int, m: int) -> Clouds:
    return source.rng.random((n, 3)), source.rng.random((m, 3))


def _subsampled_scans(source: _Source, n: int, m: int) -> Clouds:
    x, y = source.scans(max(n, m))
    return source.choose(x, n), source.choose(y, m)


def _shuffle(source: _Source, n: int, m: int) -> Clouds:
    x = source.surface(n)
    return x, source.choose(x, m)


def _noisy_shuffle(source: _Source, n: int, m: int) -> Clouds:
    x, y = _shuffle(source, n, m)
    return x, y + source.rng.normal(0, 1e-6, y.shape)


def _translated(source: _Source, n: int, m: int) -> Clouds:
    x, y = _shuffle(source, n, m)
    return x, y + np.array([0.4, -0.2, 0.1])


def _one_point(source: _Source, n: int, m: int) -> Clouds:
    return np.full((n, 3), 0.1), source.surface(m)


def _duplicates(source: _Source, n: int, m: int) -> Clouds:
    x, y = _near(source, (n + 1) // 2, (m + 1) // 2)
    return source.choose(x, n), source.choose(y, m)


def _lattice(source: _Source, n: int, m: int) -> Clouds:
    """Two lattices half a cell apart. The spacing is a power of two, so that ties are exact."""
    side = int(np.ceil(np.cbrt(max(n, m))))
    spacing = 2.0 ** -side.bit_length()
    nodes = np.indices((side,) * 3).reshape(3, -1).T * spacing
    return source.choose(nodes[:n], n), source.choose(nodes[:m], m) + spacing / 2


def _line(source: _Source, n: int, m: int) -> Clouds:
    direction = np.array([2, -1, 2]) / 3
    return source.rng.uniform(-1, 1, (n, 1)) * direction, source.rng.uniform(-1, 1, (m, 1)) * direction


def _near_line(source: _Source, n: int, m: int) -> Clouds:
    """Off the line by about the spacing of 2048 points along it, so that sorting does not solve it."""
    x, y = (cloud + source.rng.normal(0, 1e-3, cloud.shape) for cloud in _line(source, n, m))
    return x, y


def _outlier(source: _Source, n: int, m: int) -> Clouds:
    x, y = _near(source, n, m)
    x[-1] = (2000, 0, 0)  # 1000 diameters of the unit ball
    return x, y


def _outlier_in_both(source: _Source, n: int, m: int) -> Clouds:
    x, y = _outlier(source, n, m)
    y[-1] = (2000, 0.5, 0)
    return x, y


def _moved(scale: float, offset: float) -> Callable[[_Source, int, int], Clouds]:
    def build(source: _Source, n: int, m: int) -> Clouds:
        x, y = (cloud.astype(np.float64) * scale + offset for cloud in _near(source, n, m))
        return x, y

    return build


_ORDINARY = {"near": _near, "cross": _cross, "blob": _blob, "cube": _cube, "scan": _subsampled_scans}
_HARD = {
    "shuffle": _shuffle,
    "noisy-shuffle": _noisy_shuffle,
    "translated": _translated,
    "one-point": _one_point,
    "duplicates": _duplicates,
    "lattice": _lattice,
    "line": _line,
    "near-line": _near_line,
    "outlier": _outlier,
    "outlier-in-both": _outlier_in_both,
    "scaled-up": _moved(2.0**20, 0),
    "scaled-down": _moved(2.0**-20, 0),
    "offset": _moved(1, 1e6),
}
_BUILDERS = _ORDINARY | _HARD
ORDINARY, HARD = tuple(_ORDINARY), tuple(_HARD)
