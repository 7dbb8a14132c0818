"""Calls into the native module: which back end, and each tensor as an address, on its device and stream."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

try:
    from flemme_pc import _native
except ImportError as error:
    raise ImportError(
        f"flemme_pc's native module did not load from {Path(__file__).parents[1]}. In a source "
        "checkout, build it in place with `pip install -e .`, or run Python from another folder."
    ) from error

Backend = _native.Backend
Cost = _native.Cost
Verdict = _native.Verdict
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


class Call(NamedTuple):
    """What csrc/bindings.cpp reads. The arrays are contiguous, and go by the names that it asks for."""

    addresses: dict[str, int]
    shapes: dict[str, torch.Size]
    is_double: bool
    options: Any
    workspace: Callable[[int], int]  # from a size in bytes to an address
    threads: int = 1
    stream: int = 0


def address(tensor: Tensor) -> int:
    """Torch gives 0 for an empty tensor, which native code skips as it does a missing one."""
    return tensor.data_ptr()


def backend_of(tensor: Tensor) -> Backend:
    return BACKENDS["cuda" if tensor.is_cuda else "cpu"]


def call(operation: Callable[[Call], None], options: Any, **tensors: Tensor | None) -> None:
    """Runs an operation on its inputs and on its outputs, which must be contiguous.

    The first tensor holds a batch of coordinates, and sets the device and the precision.
    """
    held, addresses, shapes = [], {}, {}
    for name, tensor in tensors.items():
        if tensor is not None:
            held.append(tensor := tensor.contiguous())
            addresses[name], shapes[name] = address(tensor), tensor.shape
    points = held[0]
    if not points.numel():
        return

    def workspace(size: int) -> int:
        held.append(points.new_empty(size, dtype=torch.uint8))
        return address(held[-1])

    is_double = points.dtype is torch.float64
    if points.is_cuda:
        with torch.cuda.device(points.device):
            stream = torch.cuda.current_stream().cuda_stream
            operation(Call(addresses, shapes, is_double, options, workspace, stream=stream))
    else:
        operation(Call(addresses, shapes, is_double, options, workspace, threads=torch.get_num_threads()))


def new_index(like: Tensor, batch: int, points: int) -> Tensor:
    return like.new_empty(batch, points, dtype=torch.int64)
