"""The soft Dice loss."""

from typing import Any

import torch
from torch import Tensor

from flemme_pc.common.options import check_channel_dim, check_flag
from flemme_pc.common.registry import find_name
from flemme_pc.losses.base import Loss
from flemme_pc.losses.images import inputs, masked

# A smaller divisor counts as empty: its reciprocal would overflow in the gradient.
_EMPTY = 1e-30


def _per_channel(values: Tensor, axis: int) -> Tensor:
    return masked.sum_over(values, [other for other in range(1, values.ndim) if other != axis])


def _activate(x: Tensor, keep: Tensor | None, softmax: bool, axis: int) -> Tensor:
    return masked.zero_outside(keep, x.softmax(axis) if softmax else x.sigmoid())


class _FusedSums(torch.autograd.Function):
    """Σpy and Σp per channel, from logits. It allocates two arrays like x, where autograd needs four.

    Under a softmax, the mask must be the same in every channel.
    """

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, y: Tensor, keep: Tensor | None, softmax: bool, axis: int
    ) -> tuple[Tensor, Tensor]:
        p = _activate(x, keep, softmax, axis)
        ctx.save_for_backward(x, y, keep, p)
        ctx.softmax, ctx.axis, ctx.spare = softmax, axis, p * y
        # Cloned, since a sum over one pixel is the array itself.
        return _per_channel(ctx.spare, axis).clone(), _per_channel(p, axis).clone()

    @staticmethod
    def backward(ctx: Any, by_shared: Tensor, by_size: Tensor) -> tuple[Tensor | None, ...]:
        (x, y, keep, p), spare, ctx.spare = ctx.saved_tensors, ctx.spare, None
        higher_order = torch.is_grad_enabled()
        if higher_order or not inputs.can_fuse(by_shared, by_size):
            with torch.enable_grad():
                p = _activate(x, keep, ctx.softmax, ctx.axis)
            (by_x,) = torch.autograd.grad(p, x, y * by_shared + by_size, create_graph=higher_order)
        else:
            by_x = torch.mul(y, by_shared, out=spare).add_(by_size).mul_(p)
            by_x.addcmul_(p, by_x.sum(ctx.axis, keepdim=True) if ctx.softmax else by_x, value=-1)
        return by_x, None, None, None, None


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
        self.channel_dim = check_channel_dim(channel_dim)
        self.squared = check_flag(squared, "squared")

    def forward(
        self, x: Tensor, y: Tensor, sample_weight: Tensor | None = None, mask: Tensor | None = None
    ) -> Tensor:
        y = inputs.read_target(x, y, self.channel_dim, indices=True)
        x, keep = inputs.widen(x), masked.read_mask(mask, x, self.channel_dim)
        axis = inputs.channel_axis_of(x, self.channel_dim)
        if self.normalization == "softmax":
            if x.shape[axis] < 2:
                raise ValueError(f"softmax needs a channel per class, got 1 on axis {axis} of x: use sigmoid")
            axis, x, y, keep = inputs.classes_outermost(axis, x, y, keep)
        shared, size = self._sums(x, _as_channels(y, x, keep, axis), keep, axis)
        empty = size < _EMPTY
        losses = torch.where(empty, 0.0, 1 - 2 * shared / torch.where(empty, 1.0, size))
        kept_channels = None if keep is None else _per_channel(keep, axis).bool()
        return self.reduce(masked.sample_mean(losses, kept_channels), sample_weight)

    def _sums(self, x: Tensor, y: Tensor, keep: Tensor | None, axis: int) -> tuple[Tensor, Tensor]:
        """Σpy, and the divisor."""
        softmax = self.normalization == "softmax"
        if self.normalization is None:
            advice = "set normalization to 'sigmoid' or 'softmax' for logits"
            p = inputs.probabilities(masked.zero_outside(keep, x), "x", advice)
        else:
            # A masked-out class still competes in the softmax with the others at its pixel.
            needed = _in_any_channel(keep, axis) if softmax else keep
            x = masked.tame_outside(needed, x)
            if needed is keep and not self.squared and x.dtype == y.dtype and inputs.can_fuse(x, y):
                shared, size = _FusedSums.apply(x, y, keep, softmax, axis)
                return shared, size + _per_channel(y, axis)
            p = _activate(x, keep, softmax, axis)
        terms = (p * p, y * y) if self.squared else (p, y)
        return _per_channel(p * y, axis), _per_channel(terms[0], axis) + _per_channel(terms[1], axis)


def _in_any_channel(keep: Tensor | None, axis: int) -> Tensor | None:
    return keep if keep is None or keep.shape[axis] == 1 else keep.any(axis, keepdim=True)


def _as_channels(y: Tensor, x: Tensor, keep: Tensor | None, axis: int) -> Tensor:
    """The target as floats in the shape of x, 0 where it is masked out."""
    if y.shape == x.shape:
        return inputs.soft_target(masked.zero_outside(keep, y))
    indices = inputs.class_indices(masked.zero_outside(_in_any_channel(keep, axis), y), x.shape[axis])
    channels = indices.new_zeros(x.shape, dtype=x.dtype)
    # vmap has no rule for the scatter in place.
    scatter = channels.scatter_ if inputs.can_read(x) else channels.scatter
    if keep is None:
        return scatter(axis, indices, 1.0)
    return scatter(axis, indices, keep.expand_as(x).gather(axis, indices).to(x.dtype))
