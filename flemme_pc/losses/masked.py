"""What the image losses share: checked inputs, masks, and the mean over one sample's elements."""

import math

import torch
from torch import Tensor

# Resampled or half-precision targets overshoot [0, 1] by this much; 0/255 masks and logits by far more.
_SLACK = 0.01
_ONE_AS_BITS = 0x3F800000  # 1.0 in float32


def check_batch(x: Tensor, y: Tensor) -> None:
    for name, value in (("x", x), ("y", y)):
        if not isinstance(value, Tensor):
            raise TypeError(f"{name} must be a tensor, got {type(value).__name__}")
    if x.ndim == 0 or x.numel() == 0:
        raise ValueError(f"x must be a batch that is not empty, got shape {tuple(x.shape)}")
    if x.device != y.device:
        raise ValueError(f"x and y must be on one device, got {x.device} and {y.device}")


def widen(values: Tensor) -> Tensor:
    """float32 for anything but float64: a float16 sum overflows on a 256² image."""
    return values if values.dtype == torch.float64 else values.float()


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


def read_mask(mask: Tensor | None, x: Tensor, channel_dim: int) -> Tensor | None:
    """The mask as booleans that broadcast against x, axis by axis."""
    if mask is None:
        return None
    mask = torch.as_tensor(mask, device=x.device)
    keep = with_channel_axis(mask, x, channel_dim)
    if keep.ndim != x.ndim or any(
        size not in (1, full) for size, full in zip(keep.shape, x.shape, strict=True)
    ):
        raise ValueError(
            f"mask must have the shape of x, {tuple(x.shape)}, with or without its channel axis, "
            f"got {tuple(mask.shape)}"
        )
    return keep.bool()


def zero_outside(keep: Tensor | None, values: Tensor) -> Tensor:
    """Select, rather than multiply, so that a masked-out NaN reaches neither the value nor the gradient."""
    return values if keep is None else torch.where(keep, values, values.new_zeros(()))


def sample_mean(values: Tensor, keep: Tensor | None = None) -> Tensor:
    """(B,) means over the kept elements of (B, ...) values; 0 where none is kept."""
    values = zero_outside(keep, values)
    # Summing first keeps the gradient a broadcast view, where a mean would write it out in full.
    total = values.sum(tuple(range(1, values.ndim))) if values.ndim > 1 else values
    if keep is None:
        return total / math.prod(values.shape[1:])
    repeats = math.prod(values.shape[1:]) // math.prod(keep.shape[1:])
    return total / (keep.reshape(keep.shape[0], -1).count_nonzero(1) * repeats).clamp(min=1)


def can_read(values: Tensor) -> bool:
    """Whether looking at the values neither stalls a GPU nor breaks a trace."""
    return (
        values.is_cpu
        and not torch.compiler.is_compiling()
        and not torch._C._are_functorch_transforms_active()
    )


def probabilities(values: Tensor, name: str, advice: str) -> Tensor:
    """Float values in [0, 1]. Others raise, or become NaN where they cannot be read."""
    if values.dtype == torch.bool:
        return values.float()
    values = widen(values)
    if not can_read(values):
        return torch.where((values - 0.5).abs() > 0.5 + _SLACK, math.nan, values)
    if values.dtype == torch.float32:  # non-negative floats sort like their bits, which scan twice as fast
        low, high = (bound.item() for bound in values.detach().view(torch.int32).aminmax())
        if low >= 0 and high <= _ONE_AS_BITS:
            return values
    low, high = (bound.item() for bound in values.detach().aminmax())
    if low < -_SLACK or high > 1 + _SLACK:
        raise ValueError(f"{name} must lie in [0, 1], got values from {low:g} to {high:g}: {advice}")
    return values


def soft_target(y: Tensor) -> Tensor:
    return probabilities(y, "y", "divide a mask of 0 and 255 by 255, and give each class a channel of x")


def class_indices(y: Tensor, classes: int) -> Tensor:
    """y as int64 indices. Where it cannot be read, torch's own kernels assert on one that is out of range."""
    indices = y.long()
    if can_read(y):
        if y.is_floating_point() and not torch.equal(y, indices):
            raise ValueError(
                "y has no channel per class, so it must hold class indices, got fractions or NaN"
            )
        low, high = (bound.item() for bound in indices.aminmax())
        if low < 0 or high >= classes:
            raise ValueError(
                f"y must hold class indices from 0 to {classes - 1}, got {low} to {high}: "
                "pass mask= to leave elements out"
            )
    return indices
