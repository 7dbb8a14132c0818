"""Whether torch is running eagerly, or is tracing or transforming. All private calls into torch are here."""

import torch
from torch import Tensor
from torch.autograd import forward_ad

from flemme_pc.ops.fallback import has_backend

# Torch has no public way to ask these. With a release that lacks one, every call takes the general path.
_PROBES = ("_are_functorch_transforms_active", "_len_torch_dispatch_stack", "_has_storage")
_CAN_PROBE = all(hasattr(torch._C, probe) for probe in _PROBES)


def is_eager() -> bool:
    """Whether neither torch.compile nor a transform of torch.func is at work."""
    return _CAN_PROBE and not (torch.compiler.is_compiling() or torch._C._are_functorch_transforms_active())


def are_ordinary(*tensors: Tensor | None) -> bool:
    """Whether these tensors are only their memory and nothing records them, so torch may be bypassed."""
    if not is_eager() or torch._C._len_torch_dispatch_stack() or torch.jit.is_tracing():
        return False
    may_be_dual = getattr(forward_ad, "_current_level", 0) >= 0
    for tensor in tensors:
        if tensor is not None and not (
            type(tensor) in (Tensor, torch.nn.Parameter)
            and has_backend(tensor)
            and torch._C._has_storage(tensor)
            and not tensor.is_neg()
            and not (may_be_dual and forward_ad.unpack_dual(tensor).tangent is not None)
        ):
            return False
    return True
