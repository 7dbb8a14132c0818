"""Whether our kernels can run on a device, and the way through the CPU where they cannot."""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor

from flemme_pc.ops import native
from flemme_pc.ops.clouds import map_tensors
from flemme_pc.ops.notices import warn_once


def find_obstacle(device: torch.device) -> str | None:
    """Why our kernels cannot run on this device, and what to do about it; None if they can."""
    kind = device.type
    if kind == "cpu":
        return None
    if kind == "cuda" and device.index is None:
        device = torch.device("cuda", torch.cuda.current_device())
    return _ask_once(native.BACKENDS.get(kind), device)


@cache
def _ask_once(backend: native.Backend | None, device: torch.device) -> str | None:
    if device.type == "cuda" and torch.version.hip:
        return "This torch is built for ROCm, and the kernels need an NVIDIA card and a torch built for CUDA."
    if backend is None:
        cause = native.WHY_NO_CUDA if device.type == "cuda" else ""
        return f"This build has no {device.type} back end. {cause}".rstrip()
    with torch.cuda.device(device):
        return backend.find_obstacle() or None


def has_backend(tensor: Tensor) -> bool:
    if tensor.is_cpu:
        return True
    if torch.compiler.is_compiling():
        from flemme_pc.ops.tracing import device_has_backend

        return device_has_backend(tensor.device)
    return find_obstacle(tensor.device) is None


def warn_of_fallback(device: torch.device) -> None:
    # The message leaves the device's number out, so that several cards of one kind give one warning.
    warn_once(f"flemme_pc computes on the CPU instead of {device.type}. {find_obstacle(device)}")


def to_backend(tensor: Tensor) -> Tensor:
    """The tensor, or with a warning its copy on the CPU if our kernels cannot run on its device."""
    if has_backend(tensor):
        return tensor
    warn_of_fallback(tensor.device)
    return tensor.cpu()


def through_cpu(kernel: Callable[[Any, Any], Any], inputs: Any, options: Any) -> Any:
    """Runs a kernel on copies of its inputs on the CPU."""
    outputs = kernel(map_tensors(Tensor.cpu, inputs), options)
    return map_tensors(lambda output: output.to(inputs[0].device), outputs)


def refuse_capture(tensor: Tensor, reason: str) -> None:
    """Comes before a copy to the CPU, which would fail with an error that names no cause."""
    if tensor.is_cuda and torch.cuda.is_current_stream_capturing():
        raise RuntimeError(f"this call cannot be captured in a CUDA graph: {reason}")
