"""Masks, and the mean over the elements of a sample that they keep."""

import math
from typing import Any

import torch
from torch import Tensor

from flemme_pc.losses.images.inputs import can_fuse, can_read, with_channel_axis

_INTEGERS_BY_SIZE = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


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


class _Select(torch.autograd.Function):
    """Multiplies the values' bits by 0 or 1. On the CPU, `torch.where` takes up to 15 times as long."""

    @staticmethod
    def forward(ctx: Any, keep: Tensor, values: Tensor) -> Tensor:
        ctx.save_for_backward(keep)
        return (values.view(_INTEGERS_BY_SIZE[values.itemsize]) * keep).view(values.dtype)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, Tensor]:
        return None, zero_outside(ctx.saved_tensors[0], gradient)


def zero_outside(keep: Tensor | None, values: Tensor) -> Tensor:
    """Select, rather than multiply, so that a masked-out NaN reaches neither the value nor the gradient."""
    if keep is None:
        return values
    if can_fuse(values, keep):
        return _Select.apply(keep, values)
    return torch.where(keep, values, values.new_zeros(()))


def tame_outside(keep: Tensor | None, values: Tensor) -> Tensor:
    """`zero_outside`, but only if some value is huge or NaN, for a loss whose result is masked anyway."""
    if keep is not None and can_read(values) and torch.linalg.vector_norm(values.detach()).isfinite():
        return values
    return zero_outside(keep, values)


def sample_mean(values: Tensor, keep: Tensor | None = None) -> Tensor:
    """(B,) means over the kept elements of (B, ...) values; 0 where none is kept."""
    axes, count = range(1, values.ndim), kept_count(values.shape, keep)
    if keep is not None:  # Summing along the axes that the mask repeats leaves fewer values to mask.
        values = zero_outside(keep, sum_over(values, [axis for axis in axes if keep.shape[axis] == 1]))
    # Summing first keeps the gradient a broadcast view, where a mean would write it out in full.
    return (values.sum(tuple(axes)) if axes else values) / count


def kept_count(shape: tuple[int, ...], keep: Tensor | None) -> Tensor | int:
    """The divisor of each sample's mean: how many of its elements are kept, or 1 if none is."""
    count = math.prod(shape[1:])
    if keep is None:
        return count
    repeats = count // math.prod(keep.shape[1:])
    return (keep.reshape(keep.shape[0], -1).count_nonzero(1) * repeats).clamp(min=1)


def sum_over(values: Tensor, axes: list[int]) -> Tensor:
    """The axes stay, with size 1. Given no axes, torch would sum over all."""
    axes = [axis for axis in axes if values.shape[axis] != 1]
    return values.sum(axes, keepdim=True) if axes else values
