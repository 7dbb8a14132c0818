"""Chamfer distance and EMD as losses."""

from abc import ABC, abstractmethod

from torch import Tensor

from flemme_pc import chamfer, emd
from flemme_pc._lengths import Lengths
from flemme_pc.losses.base import Loss


class CloudLoss(Loss, ABC):
    """Base of the losses between two clouds, which take lengths at the call."""

    @abstractmethod
    def per_sample(self, x: Tensor, y: Tensor, x_lengths: Lengths, y_lengths: Lengths) -> Tensor:
        """(B,) values, or a scalar for a single pair."""

    def forward(
        self,
        x: Tensor,
        y: Tensor,
        sample_weight: Tensor | None = None,
        *,
        x_lengths: Lengths = None,
        y_lengths: Lengths = None,
    ) -> Tensor:
        return self.reduce(self.per_sample(x, y, x_lengths, y_lengths), sample_weight)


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

    def per_sample(self, x: Tensor, y: Tensor, x_lengths: Lengths, y_lengths: Lengths) -> Tensor:
        return chamfer.chamfer_distance(
            x,
            y,
            squared=self.squared,
            norm=self.norm,
            direction=self.direction,
            x_lengths=x_lengths,
            y_lengths=y_lengths,
        )


class EMDLoss(CloudLoss):
    """`earth_movers_distance` per sample, with its options, reduced over the batch.

    Example:
        >>> import torch
        >>> EMDLoss()(torch.zeros(2, 5, 4), torch.ones(2, 5, 4))
        tensor(2.)
    """

    def __init__(
        self,
        reduction: str | None = "mean",
        eps: float = 1e-8,
        iters: int | None = 500,
        *,
        rtol: float = 1e-2,
        squared: bool = False,
    ) -> None:
        super().__init__(reduction)
        self.squared, self.rtol, _, self.eps, self.iters = emd.checked_options(squared, rtol, eps, iters)

    def per_sample(self, x: Tensor, y: Tensor, x_lengths: Lengths, y_lengths: Lengths) -> Tensor:
        return emd.earth_movers_distance(
            x,
            y,
            squared=self.squared,
            rtol=self.rtol,
            eps=self.eps,
            iters=self.iters,
            x_lengths=x_lengths,
            y_lengths=y_lengths,
        )
