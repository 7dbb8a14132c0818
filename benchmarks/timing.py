"""Time and memory of a call."""

import ctypes
import math
import re
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch


def best_times(functions: Sequence[Callable[[], Any]], seconds: float = 0.4, rounds: int = 3) -> list[float]:
    """The least time of each function, taking turns so that both meet the same machine."""
    best = [math.inf] * len(functions)
    for _ in range(rounds):
        for index, function in enumerate(functions):
            deadline = time.perf_counter() + seconds / rounds / len(functions)
            while (start := time.perf_counter()) < deadline:
                function()
                best[index] = min(best[index], time.perf_counter() - start)
    return best


def watch_memory(device: str) -> Callable[[], float | None]:
    """A function that gives the most megabytes in use since now, beyond those in use now.

    On the CPU this is resident memory, which only Linux lets a process watch; elsewhere it gives None.
    """
    if device == "cuda":
        torch.cuda.reset_peak_memory_stats()
        allocated = torch.cuda.memory_allocated()
        return lambda: (torch.cuda.max_memory_allocated() - allocated) / 1e6
    if sys.platform != "linux":
        return lambda: None
    ctypes.CDLL(None).malloc_trim(0)  # or the call would reuse freed pages unseen
    Path("/proc/self/clear_refs").write_text("5")  # lowers the high-water mark to the present level
    resident = _high_water_mark()
    return lambda: max(_high_water_mark() - resident, 0) / 1e6


def keep_freed_memory() -> None:
    """Makes this process's malloc reuse large blocks instead of handing them back to Linux."""
    if sys.platform == "linux":
        trim_threshold, mmap_max = -1, -4  # from malloc.h
        ctypes.CDLL(None).mallopt(trim_threshold, -1)
        ctypes.CDLL(None).mallopt(mmap_max, 0)


def _high_water_mark() -> int:
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])
