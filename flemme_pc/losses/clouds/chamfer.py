"""The Chamfer distance and its density-aware form as losses."""

from typing import Any

from torch import Tensor

from flemme_pc.distances import chamfer, density_aware
from flemme_pc.losses.clouds.base import CloudLoss


class ChamferLoss(CloudLoss):
    """`chamfer_distance` per sample, with its options, reduced over the batch.

    Example:
        >>> import torch
        >>> ChamferLoss()(torch.zeros(2, 5, 3), torch.ones(2, 7, 3))
        tensor(3.)
    """

    def __init__(
        self, reduction: str | None = "mean", *, squared: bool = True, norm: int = 2, direction: str = "bi"
    ) -> None:
        super().__init__(reduction)
        chamfer.check_options(squared, norm, direction)
        self.squared, self.norm, self.direction = squared, norm, direction

    def per_sample(self, x: Tensor, y: Tensor, **lengths: Any) -> Tensor:
        return chamfer.chamfer_distance(
            x, y, squared=self.squared, norm=self.norm, direction=self.direction, **lengths
        )


class DensityAwareChamferLoss(CloudLoss):
    """A Chamfer distance that saturates for outliers, and penalises points that share a neighbour.

    Args:
        alpha: in 1 / length². Points much further than 1 / √alpha from the other cloud get no gradient.
        n_lambda: the power of the number of points that share a neighbour.

    Example:
        >>> import torch
        >>> DensityAwareChamferLoss()(torch.zeros(1, 4, 3), torch.zeros(1, 4, 3))
        tensor(0.7500)
    """

    def __init__(self, reduction: str | None = "mean", *, alpha: float = 1000, n_lambda: float = 1) -> None:
        super().__init__(reduction)
        density_aware.check_options(alpha, n_lambda)
        self.alpha, self.n_lambda = alpha, n_lambda

    def per_sample(self, x: Tensor, y: Tensor, **lengths: Any) -> Tensor:
        neighbors = chamfer.nearest_both_ways(x, y, **lengths)
        return density_aware.density_aware_distance(*neighbors, self.alpha, self.n_lambda)
