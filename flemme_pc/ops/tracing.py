"""What torch.compile must ask rather than trace. Import it only while compiling: it loads the compiler."""

import torch

from flemme_pc.ops.fallback import find_obstacle


@torch.compiler.assume_constant_result
def device_has_backend(device: torch.device) -> bool:
    return find_obstacle(device) is None
