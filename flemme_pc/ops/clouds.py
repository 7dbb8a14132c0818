"""Checks the arguments that every point-cloud function takes, from their metadata."""

from typing import NamedTuple

import torch
from torch import Tensor

from flemme_pc.ops.lengths import Lengths, as_lengths

# Native code counts points and coordinates in 32 bits.
MAX_POINTS = 2**29
MAX_DIMS = 2**24

_FLOATS = (torch.float32, torch.float64, torch.float16, torch.bfloat16)


class Pairs(NamedTuple):
    """(B, N, D) and (B, M, D) clouds of one native dtype, with int64 lengths on their device."""

    x: Tensor
    y: Tensor
    x_lengths: Tensor | None
    y_lengths: Tensor | None

    def detached(self) -> "Pairs":
        return Pairs(self.x.detach(), self.y.detach(), self.x_lengths, self.y_lengths)


def as_pairs(x: Tensor, y: Tensor, x_lengths: Lengths, y_lengths: Lengths) -> Pairs:
    """Validates two clouds, or two batches of them, and gives them a batch axis."""
    x_shape, y_shape = _checked_shape("x", x), _checked_shape("y", y)
    if (
        len(x_shape) != len(y_shape)
        or x_shape[-1] != y_shape[-1]
        or (len(x_shape) == 3 and x_shape[0] != y_shape[0])
    ):
        expected = ", ".join(str(size) for size in (*x_shape[:-2], "M", x_shape[-1]))
        raise ValueError(
            f"y must have shape ({expected}) to go with x {tuple(x_shape)}, got {tuple(y_shape)}"
        )
    if x.device != y.device:
        raise ValueError(f"x and y must be on one device, got {x.device} and {y.device}")
    if x.dtype != y.dtype or x.dtype not in (torch.float32, torch.float64):
        dtype = torch.float64 if torch.float64 in (x.dtype, y.dtype) else torch.float32
        x, y = x.to(dtype), y.to(dtype)
    if len(x_shape) == 2:
        x, y = x.unsqueeze(0), y.unsqueeze(0)
    if x_lengths is None and y_lengths is None:
        return Pairs(x, y, None, None)
    return Pairs(x, y, as_lengths("x_lengths", x_lengths, x), as_lengths("y_lengths", y_lengths, y))


def unbatch_like(cloud: Tensor, result: Tensor) -> Tensor:
    """Drops the batch axis again if the caller's cloud had none."""
    return result if cloud.ndim == 3 else result[0]


def check_size(name: str, shape: torch.Size) -> None:
    points, dims = shape[-2], shape[-1]
    if points == 0 or dims == 0:
        raise ValueError(f"{name} must not be an empty cloud, got shape {tuple(shape)}")
    if points > MAX_POINTS or dims > MAX_DIMS:
        limit = (
            f"{MAX_POINTS:,} points a cloud" if points > MAX_POINTS else f"{MAX_DIMS:,} coordinates a point"
        )
        raise ValueError(f"{name} may have at most {limit}, got shape {tuple(shape)}")


def _checked_shape(name: str, cloud: Tensor) -> torch.Size:
    if not isinstance(cloud, Tensor):
        raise TypeError(f"{name} must be a torch.Tensor, got {type(cloud).__name__}")
    if cloud.dtype not in _FLOATS:
        raise TypeError(f"{name} must be float16, bfloat16, float32 or float64, got {cloud.dtype}")
    if cloud.layout != torch.strided or cloud.is_nested:
        raise TypeError(f"{name} must be a dense tensor, got a sparse or nested one; pad it and pass lengths")
    shape = cloud.shape
    if len(shape) not in (2, 3):
        raise ValueError(f"{name} must have shape (B, N, D) or (N, D), got {tuple(shape)}")
    check_size(name, shape)
    return shape
