"""Chamfer distance and EMD as losses."""

from torch import Tensor

from flemme_pc import chamfer, emd
from flemme_pc._clouds import Lengths
from flemme_pc.losses.base import Loss


class ChamferLoss(Loss):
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

    def forward(
        self,
        x: Tensor,
        y: Tensor,
        sample_weight: Tensor | None = None,
        *,
        x_lengths: Lengths = None,
        y_lengths: Lengths = None,
    ) -> Tensor:
        per_sample = chamfer.chamfer_distance(
            x,
            y,
            squared=self.squared,
            norm=self.norm,
            direction=self.direction,
            x_lengths=x_lengths,
            y_lengths=y_lengths,
        )
        return self.reduce(per_sample, sample_weight)


class EMDLoss(Loss):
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

    def forward(
        self,
        x: Tensor,
        y: Tensor,
        sample_weight: Tensor | None = None,
        *,
        x_lengths: Lengths = None,
        y_lengths: Lengths = None,
    ) -> Tensor:
        per_sample = emd.earth_movers_distance(
            x,
            y,
            squared=self.squared,
            rtol=self.rtol,
            eps=self.eps,
            iters=self.iters,
            x_lengths=x_lengths,
            y_lengths=y_lengths,
        )
        return self.reduce(per_sample, sample_weight)
