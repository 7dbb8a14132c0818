"""Random shapes for the demo, tests and benchmarks."""

import numpy as np

from flemme_pc.demo.families import MAKERS
from flemme_pc.geometry.mesh import Mesh, Seed, check_positive
from flemme_pc.geometry.normalizing import to_unit_ball

__all__ = ["FAMILIES", "random_mesh", "sample_shapes", "to_unit_ball"]

FAMILIES = tuple(MAKERS)


def random_mesh(family: str, seed: Seed = 0) -> Mesh:
    """One member of a family in `FAMILIES`, in the unit ball. `.sample(n, seed)` gives a float32 cloud."""
    if family not in MAKERS:
        raise ValueError(f"family must be one of {', '.join(FAMILIES)}, got {family!r}")
    parts = MAKERS[family](np.random.default_rng(seed).uniform)
    starts = np.cumsum([0] + [len(part.vertices) for part in parts[:-1]])
    vertices = to_unit_ball(np.concatenate([part.vertices for part in parts]))
    triangles = np.concatenate([part.triangles + start for part, start in zip(parts, starts, strict=True)])
    return Mesh(vertices.astype(np.float32), triangles)


def sample_shapes(count: int, n: int, seed: Seed = 0) -> np.ndarray:
    """`count` random shapes of `n` points each, taking the families in turn.

    Example:
        >>> sample_shapes(4, 256).shape
        (4, 256, 3)
    """
    check_positive(count, "count")
    rng = np.random.default_rng(seed)
    return np.stack([random_mesh(FAMILIES[i % len(FAMILIES)], rng).sample(n, rng) for i in range(count)])
