"""Where a command computes."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from flemme_pc import ops
from flemme_pc.cli.ranks import is_under_torchrun


def choose_device(name: str | None) -> torch.device:
    """The named device, if it works; by default a GPU that both torch and this build can use."""
    if name is None:
        return _default_device()
    try:
        return torch.empty(0, device=name).device
    except Exception as error:  # torch's type of error depends on the back end
        raise ValueError(f"--device {name} is not available: {str(error).splitlines()[0]}") from error


def _default_device() -> torch.device:
    cpu, gpu = torch.device("cpu"), torch.device("cuda")
    if not torch.cuda.is_available():
        return cpu
    # The ranks must agree on the kind of device, so each finds out about its own card at its first distance.
    if is_under_torchrun() and "cuda" in ops.backends():
        return gpu
    if ops.find_obstacle(gpu):
        ops.warn_of_fallback(gpu)
        return cpu
    return gpu


@contextmanager
def threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
