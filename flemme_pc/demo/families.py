"""The makers of the built-in shapes.

Each draws its proportions at random and assembles boxes and surfaces of revolution, with y pointing up.
"""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from flemme_pc.geometry.mesh import Mesh

_Uniform = Callable[[float, float], float]
_SEGMENTS = 24
_SIGNS = (-1, 1)


def _loft(rings: ArrayLike) -> Mesh:
    """The tube that joins consecutive closed rings, given as a (rings, points, 3) array."""
    rings = np.asarray(rings, np.float64)
    here = np.arange(rings.size // 3).reshape(rings.shape[:2])
    beside = np.roll(here, -1, axis=1)
    halves = [(here[:-1], beside[:-1], beside[1:]), (here[:-1], beside[1:], here[1:])]
    return Mesh(rings.reshape(-1, 3), np.array(halves).transpose(0, 2, 3, 1).reshape(-1, 3))


def _box(centre: Sequence[float], size: Sequence[float]) -> Mesh:
    square = np.array([(-1, 0, -1), (1, 0, -1), (1, 0, 1), (-1, 0, 1)])
    rings = [square * width + (0, y, 0) for width, y in ((0, -1), (1, -1), (1, 1), (0, 1))]
    return _loft(np.array(rings) * size / 2 + centre)


def _lathe(profile: ArrayLike, centre: Sequence[float] = (0, 0, 0), axis: int = 1) -> Mesh:
    """The surface swept by turning a profile of (radius, position along the axis) about an axis."""
    radius, along = np.asarray(profile).T[..., None]
    angle = np.linspace(0, 2 * np.pi, _SEGMENTS, endpoint=False)
    rings = np.stack(np.broadcast_arrays(along, radius * np.cos(angle), radius * np.sin(angle)), axis=-1)
    return _loft(np.roll(rings, axis, axis=-1) + centre)


def _circle(radius: float, thickness: float) -> np.ndarray:
    """The profile of a torus."""
    angle = np.linspace(0, 2 * np.pi, _SEGMENTS // 2 + 1)
    return np.stack([radius + thickness * np.cos(angle), thickness * np.sin(angle)], axis=-1)


def _legs(width: float, depth: float, height: float, thickness: float) -> list[Mesh]:
    x, z = (width - thickness) / 2, (depth - thickness) / 2
    return [_box((i * x, -height / 2, k * z), (thickness, height, thickness)) for i in _SIGNS for k in _SIGNS]


def _wing(root: float, chord: float, tip: Sequence[float]) -> Mesh:
    """A flat, tapering wing from `root` on the x axis to `tip`."""
    half = np.array([chord / 2, 0, 0])
    base = np.array([root, 0, 0])
    return _loft([[base - half, base + half], [tip - half / 2, tip + half / 2]])


def _airplane(uniform: _Uniform) -> list[Mesh]:
    radius, span, sweep = uniform(0.09, 0.14), uniform(0.8, 1.15), uniform(0.05, 0.5)
    chord, fin = uniform(0.3, 0.42), uniform(0.35, 0.5)
    body = [(0, 1), (0.7 * radius, 0.88), (radius, 0.65), (radius, -0.45), (0.3 * radius, -1)]
    wings = [_wing(0.2, chord, (0.2 - sweep, 0.05, side * span)) for side in _SIGNS]
    tails = [_wing(-0.82, 0.24, (-0.95, 0, side * 0.38 * span)) for side in _SIGNS]
    return [_lathe(body, axis=0), *wings, *tails, _wing(-0.78, 0.34, (-0.98, fin, 0))]


def _chair(uniform: _Uniform) -> list[Mesh]:
    width, depth, back = uniform(0.8, 1.1), uniform(0.8, 1.0), uniform(0.8, 1.3)
    return [
        _box((0, 0, 0), (width, 0.04, depth)),
        _box((0, back / 2, -depth / 2), (width, back, 0.04)),
        *_legs(width, depth, uniform(0.7, 1.05), uniform(0.08, 0.11)),
    ]


def _table(uniform: _Uniform) -> list[Mesh]:
    width, depth, inset = uniform(1.4, 2.0), uniform(0.8, 1.2), uniform(0.8, 1.0)
    top = _box((0, 0, 0), (width, 0.04, depth))
    return [top, *_legs(inset * width, inset * depth, uniform(0.8, 1.15), uniform(0.09, 0.13))]


def _lamp(uniform: _Uniform) -> list[Mesh]:
    foot, stem, shade, rim = uniform(0.3, 0.45), uniform(0.9, 1.4), uniform(0.45, 0.65), uniform(0.45, 0.65)
    stand = _lathe([(foot, 0), (0.05, 0.08), (0.05, stem + shade / 2)])
    return [stand, _lathe([(rim, stem), (uniform(0.3, 0.55) * rim, stem + shade)])]


def _goblet(uniform: _Uniform) -> list[Mesh]:
    foot, stem, bowl, rim = uniform(0.35, 0.5), uniform(0.6, 0.95), uniform(0.7, 1.05), uniform(0.42, 0.62)
    rise = np.linspace(0.02, 1, 10)
    cup = zip(rim * np.sqrt(rise * (2 - rise)), stem + bowl * rise, strict=True)
    return [_lathe([(foot, 0), (0.06, 0.07), (0.06, stem), *cup])]


def _torus(uniform: _Uniform) -> list[Mesh]:
    ring = _lathe(_circle(1, uniform(0.14, 0.34)), axis=2)
    return [ring._replace(vertices=ring.vertices * (uniform(0.75, 1.3), 1, 1))]


MAKERS: dict[str, Callable[[_Uniform], list[Mesh]]] = {
    "airplane": _airplane,
    "chair": _chair,
    "table": _table,
    "lamp": _lamp,
    "goblet": _goblet,
    "torus": _torus,
}
