"""The earth mover's distance as a loss."""

from typing import Any

from torch import Tensor

from flemme_pc.distances import emd
from flemme_pc.losses.clouds.base import CloudLoss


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
        checked = emd.checked_options(squared=squared, rtol=rtol, eps=eps, iters=iters)
        self.squared, self.rtol = checked.squared, checked.rtol
        self.eps, self.iters = checked.eps, checked.iters

    def per_sample(self, x: Tensor, y: Tensor, **lengths: Any) -> Tensor:
        return emd.earth_movers_distance(
            x, y, squared=self.squared, rtol=self.rtol, eps=self.eps, iters=self.iters, **lengths
        )
