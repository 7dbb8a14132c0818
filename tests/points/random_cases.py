"""Random batches that mix every awkward trait, each made from its seed alone."""

from typing import NamedTuple

import numpy as np
import torch


def _clusters(rng, n, dims, spread):
    centres = rng.random((rng.integers(1, 6), dims))
    return centres[rng.integers(len(centres), size=n)] + rng.normal(0, spread, (n, dims))


def _sphere(rng, n, dims):
    points = rng.normal(size=(n, dims))
    return points / np.linalg.norm(points, axis=1, keepdims=True)


SHAPES = [
    lambda rng, n, dims: rng.random((n, dims)),
    lambda rng, n, dims: rng.integers(rng.integers(1, 6), size=(n, dims)).astype(float),  # a small lattice
    lambda rng, n, dims: _clusters(rng, n, dims, 0),
    lambda rng, n, dims: _clusters(rng, n, dims, 10.0 ** rng.integers(-8, -1)),
    lambda rng, n, dims: rng.random((n, dims)) * (rng.random((n, 1)) < 0.6),  # a heap at the origin
    lambda rng, n, dims: rng.random((n, 1)) * np.ones(dims),  # a line
    lambda rng, n, dims: rng.standard_cauchy((n, dims)),
    lambda rng, n, dims: rng.normal(size=(n, dims)) * 10 ** rng.uniform(-6, 0, (n, 1)),  # uneven density
    lambda rng, n, dims: rng.random((n, dims)) + (np.arange(n)[:, None] < 2) * 10.0 ** rng.integers(1, 6),
    _sphere,
]

# Each gives the same values in another arrangement of memory.
LAYOUTS = [
    lambda clouds: clouds,
    lambda clouds: clouds.mT.contiguous().mT,
    lambda clouds: clouds.transpose(0, 1).contiguous().transpose(0, 1),
    lambda clouds: clouds.repeat_interleave(2, dim=1)[:, ::2],
    lambda clouds: torch.cat([clouds.new_zeros(1), clouds.flatten()])[1:].view(clouds.shape),  # unaligned
]


class Case(NamedTuple):
    x: torch.Tensor
    y: torch.Tensor
    lengths: dict  # as keyword arguments
    samples: list  # each sample's two clouds without padding; None if a coordinate is not finite


def _pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def _pair(rng, n, m, dims):
    shape = _pick(rng, *SHAPES)
    x = shape(rng, n, dims)
    if rng.random() > 0.25:
        return x, _pick(rng, shape, _pick(rng, *SHAPES))(rng, m, dims)
    noise = rng.normal(0, _pick(rng, 0, 1e-9, 1e-7, 1e-5, 1e-3), (m, dims))
    return x, x[rng.permutation(max(n, m))[:m] % n] + noise + _pick(rng, 0, 0, 0.3)


def random_case(rng, device, most_points):
    batch, dims = _pick(rng, 1, 1, 2, 3), _pick(rng, 1, 2, 3, 3, 3, 4, 6)
    top = _pick(rng, 6, 40, most_points // 3, most_points)
    n = int(rng.integers(1, top))
    m = _pick(rng, n, int(rng.integers(1, top)))
    dtype = _pick(rng, *[torch.float32] * 4, *[torch.float64] * 2, torch.float16, torch.bfloat16)
    offset, scale = _pick(rng, 0, 0, 0, 1e3), _pick(rng, 1, 1, 2.0**20, 2.0**-20, 1e9)
    pairs = [_pair(rng, n, m, dims) for _ in range(batch)]
    limit = torch.finfo(dtype).max
    clouds = [
        torch.tensor((np.stack(side) + offset) * scale).clamp(-limit, limit).to(dtype)
        for side in zip(*pairs, strict=True)
    ]

    sizes, lengths = [[n] * batch, [m] * batch], {}
    for side, name in enumerate(["x_lengths", "y_lengths"]):
        if rng.random() < 0.25:
            sizes[side] = [_pick(rng, size, int(rng.integers(1, size + 1))) for size in sizes[side]]
            lengths[name] = torch.tensor(sizes[side], device=device)
            for cloud, size in zip(clouds[side], sizes[side], strict=True):
                cloud[size:] = torch.nan
    samples = [[clouds[side][k, : sizes[side][k]] for side in (0, 1)] for k in range(batch)]
    if rng.random() < 0.15:
        k = rng.integers(batch)
        cloud, samples[k] = _pick(rng, *samples[k]), None
        cloud[rng.integers(len(cloud)), rng.integers(dims)] = _pick(rng, np.nan, np.inf, -np.inf)
    return Case(*(_pick(rng, *LAYOUTS)(side.to(device)) for side in clouds), lengths, samples)


def random_auction_options(rng):
    """The options, and whether they must converge."""
    options = _pick(
        rng,
        *[{}] * 4,
        {"rtol": 0.0, "eps": 0.0, "iters": None},
        {"rtol": 1e-6, "eps": 0.0, "iters": None},
        {"iters": int(rng.integers(1, 8)), "eps": _pick(rng, 0, 1e-3, 0.1, 5)},
    )
    return options | {"squared": _pick(rng, False, False, True)}, not options or options.get("rtol") == 1e-6
