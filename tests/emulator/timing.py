"""How long a launch would take on an H100, from the modelled times of its blocks."""

import functools
import heapq
import math
import re
from typing import NamedTuple

from . import build
from .backend import load

CYCLES_PER_SECOND = 1.98e9
LAUNCH_SECONDS = 3e-6

# What one multiprocessor has. A warp gets registers 256 at a time, and a block costs 1 KB of shared memory.
_SCHEDULERS, _MOST_BLOCKS, _MOST_WARPS, _REGISTERS, _SHARED = 4, 32, 64, 65536, 228 * 1024


class Seconds(NamedTuple):
    lower: float
    upper: float


class Usage(NamedTuple):
    registers: int  # of each thread
    spilled_bytes: int


@functools.cache
def usage():
    """What ptxas reports for sm_90, by each kernel's signature."""
    pattern = r"entry function '(.*?)'.*?(\d+) bytes spill stores.*?Used (\d+) registers"
    found = re.findall(pattern, "".join(build.texts("usage")), re.DOTALL)
    return {load().controls.demangled(name): Usage(int(used), int(spilled)) for name, spilled, used in found}


def resident_blocks(threads, shared, registers):
    """How many blocks one multiprocessor holds at once."""
    warps, registers_of_warp = math.ceil(threads / 32), math.ceil(registers / 8) * 256
    most_warps = min(_MOST_WARPS, _REGISTERS // _SCHEDULERS // registers_of_warp * _SCHEDULERS)
    blocks = min(_MOST_BLOCKS, most_warps // warps, _SHARED // (shared + 1024))
    if not blocks:
        raise ValueError(f"{threads} threads with {registers} registers each do not fit on a multiprocessor")
    return blocks


def grid_cycles(blocks, threads, resident, multiprocessors):
    """The lower and the upper figure for blocks with the given `BlockTime`s.

    Each block takes the first place that falls free, and is never faster than it would be alone. The issue
    times of a multiprocessor's blocks add up. The upper figure puts a block's latency on top of that sum.
    """
    # Blocks of fewer warps than there are schedulers issue side by side.
    scheduler_share = min(1, math.ceil(threads / 32) / _SCHEDULERS)

    def last_finish(is_upper):
        places = [(0.0, place) for place in range(min(len(blocks), resident * multiprocessors))]
        issued_by = [0.0] * multiprocessors
        for lower, latency, issue, memory_issue in blocks:
            start, place = places[0]
            home = place % multiprocessors
            issued_by[home] = max(issued_by[home], start) + max(memory_issue, issue * scheduler_share)
            if is_upper:
                finish = max(start + issue, issued_by[home]) + latency
            else:
                finish = max(start + lower, issued_by[home])
            heapq.heapreplace(places, (finish, place))
        return max(places)[0]

    return last_finish(is_upper=False), last_finish(is_upper=True)


def seconds(launch, multiprocessors):
    """A launch's modelled time. A memset costs only the launch itself."""
    cycles = 0, 0
    if launch.kernel:
        resident = resident_blocks(launch.threads, launch.shared, usage()[launch.kernel].registers)
        cycles = grid_cycles(launch.blocks.tolist(), launch.threads, resident, multiprocessors)
    return Seconds(*(LAUNCH_SECONDS + figure / CYCLES_PER_SECOND for figure in cycles))
