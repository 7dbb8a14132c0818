"""Lower bounds on the EMD of all pairs at once, from each cloud's quantiles along a few axes.

Along one axis, no plan moves the points less than matching them in sorted order does. Cutting that order into
equal slices and matching only their means moves them less still. By Jensen's inequality, the bounds along
perpendicular axes combine as the root of the sum of their squares.
"""

import numpy as np
import torch
from torch import Tensor

from flemme_pc.metrics.sets.clouds import CloudSet

_FRAMES = 8
_SLICES = 16


def emd_lower_bounds(clouds: CloudSet) -> Tensor:
    """A symmetric float64 matrix on the CPU."""
    listed = list(clouds)
    origin = listed[0][0].double()
    frames = _frames(len(origin)).to(origin.device)
    means = torch.stack([_slice_means(frames @ (cloud - origin).T) for cloud in listed], dim=2)
    squares = means.new_zeros(len(clouds), len(clouds))
    for frame in means:
        squares.clamp_(min=torch.cdist(frame, frame, p=1).square_().sum(0))
    rounding = 1e-9 * means.abs().max()
    return (squares.sqrt_() / _SLICES - rounding).clamp_(min=0).cpu()


def _frames(dims: int) -> Tensor:
    """(F, A, D) sets of up to three perpendicular axes: those of the coordinates, then fixed random ones."""
    axes = min(dims, 3)
    random = np.linalg.qr(np.random.default_rng(0).normal(size=(_FRAMES - 1, dims, axes)))[0]
    return torch.from_numpy(np.concatenate([np.eye(dims, axes)[None], random])).mT


def _slice_means(projections: Tensor) -> Tensor:
    """The means of equal shares of the sorted last axis. A point on a border is split between two."""
    if projections.is_cpu:
        ordered = torch.from_numpy(np.sort(projections.numpy()))  # ten times as fast as torch's
    else:
        ordered = projections.sort().values
    size = ordered.shape[-1]
    borders = torch.arange(_SLICES + 1, dtype=ordered.dtype, device=ordered.device) * (size / _SLICES)
    split = borders.long().clamp_(max=size - 1)
    sums = ordered.cumsum(-1)[..., split] - ordered[..., split] * (split + 1 - borders)
    return sums.diff() * (_SLICES / size)
