"""From the files given to a command to the clouds that its metrics take."""

import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from flemme_pc.cli.options import ScoringOptions
from flemme_pc.geometry.mesh import Mesh, Seed
from flemme_pc.geometry.polygons import triangulate
from flemme_pc.io.contents import Contents
from flemme_pc.io.errors import naming
from flemme_pc.io.points import drop_non_finite, read_contents

# Exact EMD grows much faster than the number of points, so whole scans get a warning.
_MOST_POINTS_FOR_QUICK_EMD = 30_000


class Source(NamedTuple):
    """A file's cloud or mesh, or one cloud of a stack."""

    name: str
    contents: Contents

    def cloud(self, options: ScoringOptions, mesh_samples: int, seed: Seed, notes: list[str]) -> np.ndarray:
        """A mesh's surface samples, or the finite points, thinned if `--samples` asks."""
        stored, polygons = self.contents
        with naming(self.name):
            triangles = triangulate(stored, () if options.vertices else polygons())
            points = drop_non_finite(stored)
            if dropped := len(stored) - len(points):
                notes.append(f"{self.name}: dropped {dropped} of {len(stored)} points as NaN or infinite")
            if len(triangles):
                notes.append(f"meshes are sampled by area, {mesh_samples} points each")
                return Mesh(stored, triangles).sample(mesh_samples, seed)
        if options.samples and len(points) > options.samples:
            notes.append(f"larger clouds are thinned at random to {options.samples} points")
            return np.random.default_rng(seed).choice(points, options.samples, replace=False)
        return points


def read_sources(path: Path) -> list[Source]:
    with naming(path):
        stack = read_contents(path, allow_stack=True)
    return [Source(numbered(str(path), number, len(stack)), each) for number, each in enumerate(stack)]


def numbered(name: str, number: int, count: int) -> str:
    return f"{name}[{number}]" if count > 1 else name


def warn_if_slow_for_emd(clouds: Iterable[np.ndarray]) -> None:
    if max(map(len, clouds)) > _MOST_POINTS_FOR_QUICK_EMD:
        warnings.warn("exact EMD of clouds this large can take minutes; --samples N thins them", stacklevel=1)
