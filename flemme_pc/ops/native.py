"""Calls into the native module: which back end, and each tensor as an address, on its device and stream."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from flemme_pc.ops.clouds import Pairs
from flemme_pc.ops.lengths import check_length_values

try:
    from flemme_pc import _native
except ImportError as error:
    raise ImportError(
        f"flemme_pc's native module did not load from {Path(__file__).parents[1]}. In a source "
        "checkout, build it in place with `pip install -e .`, or run Python from another folder."
    ) from error

Backend = _native.Backend
SHARES_PER_POINT = _native.shares_per_point
WHY_NO_CUDA = _native.why_no_cuda
CPU_BACKEND = _native.cpu_backends[0]
BACKENDS = {"cpu": CPU_BACKEND}
if _native.cuda_backend is not None:
    BACKENDS["cuda"] = _native.cuda_backend


def backends() -> dict[str, str]:
    """What was built: `"cpu"` with the vector instructions in use, and `"cuda"` with its architectures.

    Example:
        >>> "cpu" in backends()
        True
    """
    return {device: backend.name for device, backend in BACKENDS.items()}


def address(tensor: Tensor | None) -> int:
    """0 for a missing tensor, and torch gives 0 for an empty one, which the native side skips."""
    return 0 if tensor is None else tensor.data_ptr()


def addresses(tensors: Sequence[Tensor | None]) -> list[int]:
    return list(map(address, tensors))


def backend_of(tensor: Tensor) -> Backend:
    return BACKENDS["cuda" if tensor.is_cuda else "cpu"]


def _side(cloud: Tensor, lengths: Tensor | None, selection: Tensor | None, held: list[Tensor]) -> Any:
    clouds, capacity, _ = cloud.shape
    if lengths is None and selection is None and cloud.is_contiguous():
        return address(cloud), 0, 0, clouds, capacity
    tensors = [None if tensor is None else tensor.contiguous() for tensor in (cloud, lengths, selection)]
    held.extend(tensor for tensor in tensors if tensor is not None)
    return (*addresses(tensors), clouds, capacity)


def call(
    operation: Callable[..., None], pairs: Pairs, *arguments: Any, selection: Sequence[Tensor] | None = None
) -> None:
    """With a `selection` of two int64 tensors, sample k is x[selection[0][k]] against y[selection[1][k]]."""
    x, y, x_lengths, y_lengths = pairs
    x_selection, y_selection = selection or (None, None)
    clouds, _, dims = x.shape
    batch = clouds if x_selection is None else len(x_selection)
    if not batch:
        return
    held: list[Tensor] = []
    sides = _side(x, x_lengths, x_selection, held), _side(y, y_lengths, y_selection, held)
    described = (*sides, batch, dims, x.dtype is torch.float64)

    def workspace(size: int) -> int:
        held.append(x.new_empty(size, dtype=torch.uint8))
        return address(held[-1])

    if x.is_cuda:
        with torch.cuda.device(x.device):
            stream = torch.cuda.current_stream().cuda_stream
            operation(described, (1, stream, workspace), *arguments)
    else:
        operation(described, (torch.get_num_threads(), 0, workspace), *arguments)


def check_lengths(pairs: Pairs) -> None:
    if (pairs.x_lengths is not None or pairs.y_lengths is not None) and pairs.x.is_cpu:
        check_length_values("x_lengths", pairs.x_lengths, pairs.x)
        check_length_values("y_lengths", pairs.y_lengths, pairs.y)


def new_index(like: Tensor, batch: int, points: int) -> Tensor:
    return like.new_empty(batch, points, dtype=torch.int64)
