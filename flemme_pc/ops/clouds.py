"""Batches of clouds as the operations take them, and the checks that their metadata allows."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from flemme_pc.ops.lengths import Lengths, as_lengths, check_length_values

# Native code counts points and coordinates in 32 bits.
MAX_POINTS = 2**29
MAX_DIMS = 2**24

_FLOATS = (torch.float32, torch.float64, torch.float16, torch.bfloat16)


class Pairs(NamedTuple):
    """(B, N, D) and (B, M, D) clouds of one native dtype, with int64 lengths on their device."""

    x: Tensor
    y: Tensor
    x_lengths: Tensor | None = None
    y_lengths: Tensor | None = None

    def check_values(self) -> None:
        check_length_values("x_lengths", self.x_lengths, self.x)
        check_length_values("y_lengths", self.y_lengths, self.y)

    def sizes(self) -> tuple[Tensor | int, Tensor | int]:
        """How many points count in each x, and in each y."""
        n = self.x.shape[1] if self.x_lengths is None else self.x_lengths
        return n, self.y.shape[1] if self.y_lengths is None else self.y_lengths

    def needs_gradient(self) -> bool:
        return torch.is_grad_enabled() and (self.x.requires_grad or self.y.requires_grad)


class Stack(NamedTuple):
    """(K, N, D) clouds, with their (K,) lengths if any is padded."""

    points: Tensor
    lengths: Tensor | None

    @staticmethod
    def of(clouds: list[Tensor]) -> "Stack":
        points, sizes = pad_sequence(clouds, batch_first=True), [len(cloud) for cloud in clouds]
        return Stack(points, torch.tensor(sizes, device=points.device) if min(sizes) < max(sizes) else None)

    def against(self, other: "Stack") -> Pairs:
        return Pairs(self.points, other.points, self.lengths, other.lengths)


class Selection(NamedTuple):
    """Pairs that share clouds: sample k is `x[x_selection[k]]` against `y[y_selection[k]]`."""

    x_selection: Tensor
    y_selection: Tensor

    def copy_from(self, pairs: Pairs) -> Pairs:
        """With a copy of both clouds for each sample."""
        x_lengths = None if pairs.x_lengths is None else pairs.x_lengths[self.x_selection]
        y_lengths = None if pairs.y_lengths is None else pairs.y_lengths[self.y_selection]
        return Pairs(pairs.x[self.x_selection], pairs.y[self.y_selection], x_lengths, y_lengths)


def as_pairs(x: Tensor, y: Tensor, x_lengths: Lengths = None, y_lengths: Lengths = None) -> Pairs:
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
    return Pairs(x, y, as_lengths("x_lengths", x_lengths, x), as_lengths("y_lengths", y_lengths, y))


def map_tensors(function: Callable[[Tensor], Tensor], named: Any) -> Any:
    """A named tuple like `named`, with the function applied to each of its tensors."""
    return type(named)(*[None if tensor is None else function(tensor) for tensor in named])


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
