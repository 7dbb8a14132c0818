"""The Jensen-Shannon divergence between where two sets of clouds put their points."""

import math

import torch
from torch import Tensor

from flemme_pc.distances.chamfer import nearest
from flemme_pc.metrics.sets.clouds import Clouds, list_clouds

_NODES_PER_AXIS = 28
_RADIUS = 0.5
# Just beyond the corners of the cube around the lattice. Further out, the clouds are on another scale.
_LARGEST_RADIUS = 0.9


class JSD:
    """The Jensen-Shannon divergence, in bits, between two sets' point counts on a lattice.

    The lattice has 28³ nodes over [−0.5, 0.5]³, of which those within radius 0.5 are kept, and each point
    votes for its nearest. A set is a (K, N, 3) array or a list of (N, 3) clouds, which may differ in size.

    Example:
        >>> JSD()([[[0.1, 0.1, 0.1]]], [[[-0.1, 0.1, 0.1]]])
        1.0
    """

    higher_is_better = False

    def __call__(self, generated: Clouds, reference: Clouds) -> float:
        p, q = _occupancy(generated, "generated"), _occupancy(reference, "reference")
        nats = _entropy((p + q) / 2) - (_entropy(p) + _entropy(q)) / 2
        return min(max(nats / math.log(2), 0.0), 1.0)


def _entropy(shares: Tensor) -> float:
    return torch.special.entr(shares).sum().item()


def _occupancy(clouds: Clouds, name: str) -> Tensor:
    """The share of a set's points that each node gets, on the CPU."""
    points = torch.cat(list_clouds(clouds, name, finite=True, dims=3))
    points = (points if points.is_cuda else points.cpu()).double()
    radius = points.norm(dim=1).max().item()
    if radius > _LARGEST_RADIUS:
        raise ValueError(
            f"{name} must lie within radius {_LARGEST_RADIUS}, got a point at {radius:.3g}: "
            f"scale the clouds into the ball of radius {_RADIUS}"
        )
    axis = torch.linspace(-_RADIUS, _RADIUS, _NODES_PER_AXIS, dtype=points.dtype, device=points.device)
    nodes = torch.cartesian_prod(axis, axis, axis)
    is_kept = nodes.norm(dim=1) <= _RADIUS
    # Rounding finds the nearest node of the whole lattice. Only points whose node is not kept need a search.
    cells = ((points + _RADIUS) * ((_NODES_PER_AXIS - 1) / (2 * _RADIUS)) - 0.5).ceil_()
    cells = cells.clamp_(0, _NODES_PER_AXIS - 1)
    votes = (cells @ points.new_tensor([_NODES_PER_AXIS**2, _NODES_PER_AXIS, 1])).long()
    is_stray = ~is_kept[votes]
    if is_stray.any():
        votes[is_stray] = is_kept.nonzero()[nearest(points[is_stray], nodes[is_kept]).index, 0]
    return votes.bincount(minlength=len(nodes)).cpu().double() / len(points)
