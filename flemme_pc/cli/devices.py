"""Where a command computes."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from flemme_pc import backends


def choose_device(name: str | None) -> torch.device:
    """The named device, if it works; by default a GPU that both torch and this build can use."""
    if name is None:
        return torch.device("cuda" if torch.cuda.is_available() and "cuda" in backends() else "cpu")
    try:
        return torch.empty(0, device=name).device
    except Exception as error:  # torch's type of error depends on the back end
        raise ValueError(f"--device {name} is not available: {str(error).splitlines()[0]}") from error


@contextmanager
def threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
