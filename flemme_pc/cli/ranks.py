"""The process group of a command that runs under torchrun."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import distributed


def is_under_torchrun() -> bool:
    return distributed.is_available() and distributed.is_torchelastic_launched()


@contextmanager
def joined(
    device: torch.device, backend: str | None
) -> Iterator[tuple[torch.device, "distributed.ProcessGroup | None"]]:
    """This rank's device and the group of all ranks; outside torchrun, the device as it is and None."""
    if not is_under_torchrun():
        yield device, None
        return
    has_own_gpu = False
    if device.type == "cuda":
        if device.index is None:
            gpus = torch.cuda.device_count()
            device = torch.device("cuda", int(os.environ["LOCAL_RANK"]) % gpus)
            has_own_gpu = int(os.environ["LOCAL_WORLD_SIZE"]) <= gpus
        torch.cuda.set_device(device)
    if backend == "nccl" and not (device.type == "cuda" and distributed.is_nccl_available()):
        raise ValueError(f"--backend nccl needs a GPU and a torch built with NCCL, got the device {device}")
    with _printing_to_stderr():
        distributed.init_process_group(
            backend or ("nccl" if has_own_gpu and distributed.is_nccl_available() else "gloo")
        )
    try:
        yield device, distributed.group.WORLD
    finally:
        distributed.destroy_process_group()


@contextmanager
def _printing_to_stderr() -> Iterator[None]:
    """Gloo in torch 2.9 reports its connections on the standard output, which is for the scores."""
    stdout = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        os.dup2(stdout, 1)
        os.close(stdout)
