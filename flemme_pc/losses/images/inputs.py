"""The image losses' predictions and targets: their shapes, dtypes and ranges."""

import math

import torch
from torch import Tensor

from flemme_pc import ops
from flemme_pc.images.layout import in_memory_order

# Resampled or half-precision targets overshoot [0, 1] by this much; 0/255 masks and logits by far more.
_SLACK = 0.01


def can_read(values: Tensor) -> bool:
    """Whether looking at the values neither stalls a GPU nor breaks a trace."""
    return values.is_cpu and ops.is_eager()


def can_fuse(x: Tensor, constant: Tensor) -> bool:
    """Whether a hand-written backward pass for x alone may stand in for torch's, as it does on the CPU."""
    return x.is_cpu and not constant.requires_grad and ops.are_ordinary(x, constant)


def check_batch(x: Tensor, y: Tensor) -> None:
    for name, value in (("x", x), ("y", y)):
        if not isinstance(value, Tensor):
            raise TypeError(f"{name} must be a tensor, got {type(value).__name__}")
        if value.is_complex():
            raise TypeError(f"{name} must hold real numbers, got {value.dtype}")
    if x.ndim == 0 or x.numel() == 0:
        raise ValueError(f"x must be a batch that is not empty, got shape {tuple(x.shape)}")
    if x.device != y.device:
        raise ValueError(f"x and y must be on one device, got {x.device} and {y.device}")


def widen(values: Tensor) -> Tensor:
    """float32 for anything but float64: a float16 sum overflows on a 256² image."""
    return values if values.dtype in (torch.float32, torch.float64) else values.float()


def channel_axis_of(x: Tensor, channel_dim: int) -> int:
    if not -x.ndim < channel_dim < x.ndim or channel_dim == 0:
        raise ValueError(f"channel_dim={channel_dim} is not a channel axis of x, of shape {tuple(x.shape)}")
    return channel_dim % x.ndim


def with_channel_axis(values: Tensor, x: Tensor, channel_dim: int) -> Tensor:
    """A target or a mask, given a channel axis of size 1 if it has one axis fewer than x."""
    return values.unsqueeze(channel_axis_of(x, channel_dim)) if values.ndim == x.ndim - 1 else values


def read_target(x: Tensor, y: Tensor, channel_dim: int, *, indices: bool) -> Tensor:
    """y in the shape of x or, if class `indices` are allowed, in that shape with one channel."""
    check_batch(x, y)
    target = with_channel_axis(y, x, channel_dim)
    if target.shape == x.shape:
        return target
    wanted = f"the shape of x, {tuple(x.shape)}"
    if indices:
        axis = channel_axis_of(x, channel_dim)
        if target.shape == (*x.shape[:axis], 1, *x.shape[axis + 1 :]):
            return target
        wanted += f", or that shape without axis {channel_dim} for class indices"
    raise ValueError(f"y must have {wanted}, got {tuple(y.shape)}")


def classes_outermost(
    axis: int, x: Tensor, y: Tensor, keep: Tensor | None
) -> tuple[int, Tensor, Tensor, Tensor | None]:
    """The arguments, with a few classes moved from the last axis to axis 1, for a faster softmax.

    On the CPU, torch's is seven times slower along a last axis that does not fill a vector.
    """
    if not (x.is_cpu and axis == x.ndim - 1 and x.shape[axis] < 16):
        return axis, x, y, keep
    return 1, x.movedim(axis, 1), y.movedim(axis, 1), None if keep is None else keep.movedim(axis, 1)


def probabilities(values: Tensor, name: str, advice: str, *, clip: bool = False) -> Tensor:
    """Float values in [0, 1]. Others raise, or become NaN where they cannot be read.

    Args:
        clip: remove the slight overshoot that is let through.
    """
    if values.dtype == torch.bool:
        return values.float()
    values = widen(values)
    if can_read(values):
        low, high = _bounds(values.detach())
        if low >= 0 and high <= 1:
            return values
        low, high = _bounds(values.detach().nan_to_num(0.0, math.inf, -math.inf))
        if low < -_SLACK or high > 1 + _SLACK:
            raise ValueError(f"{name} must lie in [0, 1], got values from {low:g} to {high:g}: {advice}")
    else:
        values = torch.where((values - 0.5).abs() > 0.5 + _SLACK, math.nan, values)
    # The gradient of clamp itself would be 0 at NaN, and hide it from a gradient scaler.
    return values + (values.clamp(0, 1) - values).detach() if clip else values


def soft_target(y: Tensor, *, clip: bool = False) -> Tensor:
    advice = "divide a mask of 0 and 255 by 255, and give each class a channel of x"
    return probabilities(y, "y", advice, clip=clip)


def class_indices(y: Tensor, classes: int) -> Tensor:
    """y as int64 indices. Where it cannot be read, torch's own kernels assert on one that is out of range."""
    indices = y.long()
    if can_read(y):
        if y.is_floating_point() and not torch.equal(y, indices):
            raise ValueError(
                "y has no channel per class, so it must hold class indices, got fractions or NaN"
            )
        low, high = _bounds(indices)
        if low < 0 or high >= classes:
            raise ValueError(
                f"y must hold class indices from 0 to {classes - 1}, got {low} to {high}: "
                "pass mask= to leave elements out"
            )
    return indices


def _bounds(values: Tensor) -> tuple[float, float]:
    low, high = in_memory_order(values)[0].aminmax()  # otherwise torch would copy them first
    return low.item(), high.item()
