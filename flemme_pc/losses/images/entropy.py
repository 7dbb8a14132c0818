"""The cross-entropies of `TorchLoss`, where torch's own are slow or refuse what a loss must take."""

from typing import Any

import torch
from torch import Tensor, nn

from flemme_pc.losses.images import inputs, masked

_LEAST_LOG = -100  # where nn.BCELoss cuts its logarithms off


class _BinaryEntropy(torch.autograd.Function):
    """nn.BCELoss by vectorised logarithms; torch's CPU kernel takes them one at a time."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, y: Tensor) -> Tensor:
        ctx.save_for_backward(x, y)
        return x.neg().log1p_().clamp_(min=_LEAST_LOG).lerp_(x.log().clamp_(min=_LEAST_LOG), y).neg_()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return torch.ops.aten.binary_cross_entropy_backward(gradient, *ctx.saved_tensors, None, 0), None


def binary_entropy(loss: nn.BCELoss, x: Tensor, y: Tensor) -> Tensor:
    """`loss` of each element. NaN gives NaN, where torch would raise, or on a GPU end the process."""
    if type(loss) is nn.BCELoss and loss.weight is None and inputs.can_fuse(x, y):
        return _BinaryEntropy.apply(x, y)
    with torch.autocast("cuda", enabled=False):  # which would refuse this loss
        values = loss(x.nan_to_num(), y.nan_to_num())
    # This term is 0, unless x or y is NaN: then it makes both the value and the gradient NaN.
    return values + (x + y).detach() * 0 * x


def class_entropy(
    loss: nn.CrossEntropyLoss | nn.NLLLoss, x: Tensor, y: Tensor, keep: Tensor | None, axis: int
) -> Tensor:
    """The (B,) means of `loss` over the kept pixels. y has the shape of x, or one channel of indices."""
    classes = x.shape[axis]
    if classes < 2:
        raise ValueError(f"x must have a channel per class, got 1 on axis {axis}: use BCEL for that")
    if keep is not None and keep.shape[axis] != 1:
        if inputs.can_read(keep) and not torch.equal(keep.all(axis), keep.any(axis)):
            raise ValueError("mask must be the same in every channel, since the loss joins the classes")
        keep = keep.all(axis, keepdim=True)
    axis, x, y, keep = inputs.classes_outermost(axis, x, y, keep)
    y, soft = masked.zero_outside(keep, y), y.shape == x.shape
    if soft:
        y = y.to(x.dtype)
    else:
        if not inputs.can_read(y) or loss.ignore_index >= 0 or (y.dtype.is_signed and y.min().item() < 0):
            counted = y.long() != loss.ignore_index
            keep = counted if keep is None else keep & counted
            y = masked.zero_outside(counted, y)
        y = inputs.class_indices(y, classes)
    x = masked.tame_outside(keep, x)
    if type(loss) is nn.CrossEntropyLoss and loss.weight is None and not loss.label_smoothing:
        # nn.CrossEntropyLoss is a third slower than this with reduction="none".
        log_p = x.log_softmax(axis)
        if soft:
            return masked.sample_mean(log_p * y, keep) * -classes
        return -masked.sample_mean(log_p.gather(axis, y), keep)
    values = loss(x.movedim(axis, 1), y.movedim(axis, 1).squeeze(1))
    return masked.sample_mean(values.unsqueeze(1).movedim(1, axis), keep)
