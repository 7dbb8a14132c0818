"""The earth mover's distance as a loss."""

from torch import Tensor

from flemme_pc.distances import emd
from flemme_pc.losses.clouds.base import CloudLoss
from flemme_pc.ops.lengths import Lengths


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
