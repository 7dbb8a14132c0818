"""Checks the lengths of a ragged batch, and brings them to the clouds' device."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

Lengths = Tensor | Sequence[int] | None

_INTEGERS = (torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8)


def as_lengths(name: str, given: Lengths, cloud: Tensor) -> Tensor | None:
    """(B,) int64 lengths on the device of the (B, N, D) clouds."""
    if given is None:
        return None
    try:
        lengths = given if isinstance(given, Tensor) else torch.as_tensor(given, device="cpu")
    except (TypeError, ValueError, RuntimeError):
        raise TypeError(f"{name} must hold integers, got {given!r}") from None
    if lengths.dtype not in _INTEGERS:
        raise TypeError(f"{name} must hold integers, got {lengths.dtype}")
    if lengths.ndim > 1 or lengths.numel() != cloud.shape[0]:
        raise ValueError(f"{name} must have shape ({cloud.shape[0]},), got {tuple(lengths.shape)}")
    lengths = lengths.reshape(-1).long()
    if lengths.device == cloud.device:
        return lengths
    if lengths.device.type != "cpu":
        raise ValueError(f"{name} must be on the CPU or on {cloud.device}, got {lengths.device}")
    if torch.compiler.is_compiling():
        return torch.ops.flemme_pc.upload_lengths.default(cloud.detach(), lengths, name)
    return _upload(cloud, lengths, name)


def check_length_values(name: str, lengths: Tensor | None, cloud: Tensor) -> None:
    """Lengths on a GPU are not read, since that would wait for it. A bad one there makes its sample NaN."""
    if lengths is None or not lengths.is_cpu:
        return
    for sample, length in enumerate(lengths.tolist()):
        if not 1 <= length <= cloud.shape[1]:
            raise ValueError(f"{name} must be within 1..{cloud.shape[1]}, got {length} for sample {sample}")


def _upload(cloud: Tensor, lengths: Tensor, name: str) -> Tensor:
    check_length_values(name, lengths, cloud)
    lengths = lengths.contiguous()
    if cloud.is_cuda and not torch.cuda.is_current_stream_capturing():
        # A blocking copy would wait for the stream. This one reads a clone, which the caller cannot change.
        return lengths.clone().pin_memory().to(cloud.device, non_blocking=True)
    return lengths.to(cloud.device)


def _upload_under_vmap(
    info: Any, axes: Sequence[int | None], cloud: Tensor, lengths: Tensor, name: str
) -> tuple[Tensor, int | None]:
    cloud = cloud if axes[0] is None else cloud.select(axes[0], 0)
    uploaded = torch.ops.flemme_pc.upload_lengths.default(cloud, lengths.flatten(), name)
    return uploaded.view(lengths.shape), axes[1]


# The tag keeps torch.compile from recording the copy in a CUDA graph, which would replay stale lengths.
_UPLOAD = "flemme_pc::upload_lengths"
torch.library.define(
    _UPLOAD, "(Tensor cloud, Tensor lengths, str name) -> Tensor", tags=[torch.Tag.cudagraph_unsafe]
)
torch.library.register_kernel(_UPLOAD, None, _upload)
torch.library.register_fake(
    _UPLOAD, lambda cloud, lengths, name: cloud.new_empty(lengths.shape, dtype=torch.int64)
)
torch.library.register_vmap(_UPLOAD, _upload_under_vmap)
