"""The soft Dice loss."""

import torch
from torch import Tensor

from flemme_pc.losses import masked
from flemme_pc.losses.base import Loss
from flemme_pc.registry import check_flag, find_name

# A smaller divisor counts as empty: its reciprocal would overflow in the gradient.
_EMPTY = 1e-30


class DiceLoss(Loss):
    """The mean over channels of 1 − 2Σpy / (Σp + Σy); 0 for a channel that is empty on both sides.

    y holds class indices, or has the shape of x.

    Args:
        normalization: what turns x into p: "sigmoid", "softmax", or None if x holds probabilities.
        channel_dim: 1 for images, −1 for per-point labels.
        squared: divide by Σp² + Σy² instead.

    Example:
        >>> DiceLoss(normalization=None)(torch.tensor([[[1.0, 1.0, 1.0]]]), torch.tensor([[1, 0, 0]]))
        tensor(0.5000)
    """

    def __init__(
        self,
        reduction: str | None = "mean",
        normalization: str | None = "sigmoid",
        channel_dim: int = 1,
        *,
        squared: bool = False,
    ) -> None:
        super().__init__(reduction)
        name = find_name(normalization, ("sigmoid", "softmax", "none"), "normalization")
        self.normalization = None if name == "none" else name
        self.channel_dim = channel_dim
        self.squared = check_flag(squared, "squared")

    def forward(
        self, x: Tensor, y: Tensor, sample_weight: Tensor | None = None, mask: Tensor | None = None
    ) -> Tensor:
        y = masked.read_target(x, y, self.channel_dim, indices=True)
        keep = masked.read_mask(mask, x, self.channel_dim)
        axis = masked.channel_axis_of(x, self.channel_dim)
        # A masked-out class still competes in the softmax with the others at its pixel.
        anywhere = None if keep is None else keep.any(axis, keepdim=True)
        x = masked.zero_outside(anywhere if self.normalization == "softmax" else keep, masked.widen(x))
        p = masked.zero_outside(keep, self._normalize(x, axis))
        if y.shape == x.shape:
            y = masked.soft_target(masked.zero_outside(keep, y))
        else:
            indices = masked.class_indices(masked.zero_outside(anywhere, y), x.shape[axis])
            y = masked.zero_outside(keep, p.new_zeros(()).expand_as(p).scatter(axis, indices, 1.0))

        def per_channel(values: Tensor) -> Tensor:
            others = [other for other in range(1, x.ndim) if other != axis]
            return values.sum(others) if others else values

        shared = per_channel(p * y)
        size = per_channel(p * p) + per_channel(y * y) if self.squared else per_channel(p) + per_channel(y)
        empty = size < _EMPTY
        losses = torch.where(empty, 0.0, 1 - 2 * shared / torch.where(empty, 1.0, size))
        kept_channels = None if keep is None else per_channel(keep) > 0
        return self.reduce(masked.sample_mean(losses, kept_channels), sample_weight)

    def _normalize(self, x: Tensor, axis: int) -> Tensor:
        if self.normalization == "softmax":
            if x.shape[axis] < 2:
                raise ValueError(f"softmax needs a channel per class, got 1 on axis {axis} of x: use sigmoid")
            return x.softmax(axis)
        if self.normalization == "sigmoid":
            return x.sigmoid()
        return masked.probabilities(x, "x", "set normalization to 'sigmoid' or 'softmax' for logits")
