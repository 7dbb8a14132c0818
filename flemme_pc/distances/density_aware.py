"""The density-aware Chamfer distance of Wu et al. (2021)."""

import torch
from torch import Tensor

from flemme_pc.common.options import check_not_negative
from flemme_pc.distances.chamfer import Neighbors

# Part of the published definition, and why equal clouds score 1e-6 instead of 0.
_COUNT_OFFSET = 1e-6


def check_options(alpha: float, n_lambda: float) -> None:
    check_not_negative(alpha, "alpha")
    check_not_negative(n_lambda, "n_lambda")


def density_aware_distance(to_y: Neighbors, to_x: Neighbors, alpha: float, n_lambda: float) -> Tensor:
    """The mean over both directions S → U of 1 − Σₛ exp(−α d²) / (c^λ + 1e-6) / |U|.

    d is the distance from s to its nearest point of U, and c counts the points of S that share that point.
    """

    def credit(source: Neighbors, other: Neighbors) -> Tensor:
        is_point, index = source.index >= 0, source.index.clamp(min=0)
        claims = torch.zeros_like(other.index).scatter_add(-1, index, is_point.long())
        sharing = claims.gather(-1, index).to(source.distance.dtype)
        closeness = torch.exp(-alpha * source.distance.square())
        weight = is_point / (sharing**n_lambda + _COUNT_OFFSET)
        return (closeness * weight).sum(-1) / (other.index >= 0).sum(-1)

    return 1 - (credit(to_y, to_x) + credit(to_x, to_y)) / 2
