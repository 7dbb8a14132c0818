"""Training and held-out clouds, from the built-in shapes or from a folder of meshes."""

import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from flemme_pc import io, shapes
from flemme_pc.io.errors import naming
from flemme_pc.io.folders import list_files
from flemme_pc.io.points import MESH_SUFFIXES

_TRAINING_CLOUDS = 1200
_HELD_OUT_CLOUDS = 48
_MOST_PICTURED = 8
# With fewer meshes than this, a model cannot be expected to rebuild one that it has never seen.
_LEAST_TO_HOLD_OUT = 100
_STRETCH = 0.15
# A mesh is sampled once, this many times more densely than a cloud, and clouds are drawn from that.
_POOL_FACTOR = 8


class Data(NamedTuple):
    """(clouds, N, 3) float32 arrays in the unit ball."""

    training: np.ndarray
    held_out: np.ndarray
    pictured: int  # how many of the first held-out clouds differ in kind
    description: str


def built_in(points: int, seed: int) -> Data:
    clouds = shapes.sample_shapes(_TRAINING_CLOUDS + _HELD_OUT_CLOUDS, points, seed)
    description = (
        f"{_TRAINING_CLOUDS} built-in shapes ({', '.join(shapes.FAMILIES)}), {_HELD_OUT_CLOUDS} more held out"
    )
    return Data(clouds[_HELD_OUT_CLOUDS:], clouds[:_HELD_OUT_CLOUDS], len(shapes.FAMILIES), description)


def from_meshes(folder: Path, points: int, seed: int) -> Data:
    rng = np.random.default_rng(seed)
    paths = [path for path in list_files(folder) if path.suffix.lower() in MESH_SUFFIXES]
    found = len(paths)
    if found >= _LEAST_TO_HOLD_OUT:
        paths = [paths[i] for i in rng.permutation(found)[:_TRAINING_CLOUDS]]
    pools = []
    for path in tqdm(paths, "reading", unit="mesh", delay=1, leave=False):
        try:
            surface = io.sample_surface(path, _POOL_FACTOR * points, rng)
            with naming(path):
                pools.append(shapes.to_unit_ball(surface).astype(np.float32))
        except ValueError as error:
            warnings.warn(f"skipped {error}", stacklevel=2)
    if not pools:
        raise ValueError(f"{folder} holds no readable mesh ({' '.join(sorted(MESH_SUFFIXES))})")

    def variations(pools: list[np.ndarray], count: int) -> np.ndarray:
        clouds = np.stack([rng.choice(pools[i % len(pools)], points, replace=False) for i in range(count)])
        stretch = rng.uniform(1 - _STRETCH, 1 + _STRETCH, (count, 1, 3))
        return shapes.to_unit_ball(clouds * stretch).astype(np.float32)

    description = f"{len(pools)} of the {found} meshes in {folder}, stretched at random; "
    if len(pools) >= _LEAST_TO_HOLD_OUT:
        split = min(len(pools) // 10, _HELD_OUT_CLOUDS)
        held_out, training = pools[:split], pools[split:]
        description += f"{split} of them held out"
    else:
        held_out = training = pools
        description += "held out are new stretches and samples of the same meshes"
    pictured = min(len(held_out), _MOST_PICTURED)
    return Data(
        variations(training, _TRAINING_CLOUDS), variations(held_out, _HELD_OUT_CLOUDS), pictured, description
    )
