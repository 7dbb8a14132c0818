"""What torch.compile must ask rather than trace. Import it only while compiling: it loads the compiler."""

import torch

from flemme_pc.ops.fallback import find_obstacle


@torch.compiler.assume_constant_result
def device_has_backend(device: torch.device) -> bool:
    # A program can be exported from fake CUDA tensors on a machine that has no card to ask.
    if device.type == "cuda" and not torch.cuda.is_available():
        return False
    return find_obstacle(device) is None
