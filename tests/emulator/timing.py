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

    Each block takes the first place that falls free. Blocks on one multiprocessor overlap in their latency,
    but their issue times add up. A multiprocessor takes at least the larger of the two, and at most the sum.
    """
    # Blocks of fewer warps than there are schedulers issue side by side.
    scheduler_share = min(1, math.ceil(threads / 32) / _SCHEDULERS)
    places = [(0.0, place) for place in range(min(len(blocks), resident * multiprocessors))]
    latencies = [0.0] * len(places)
    issued_by, issues = [0.0] * multiprocessors, [0.0] * multiprocessors
    slowest = 0.0
    for lower, latency, issue, memory_issue in blocks:
        start, place = places[0]
        home, occupied = place % multiprocessors, max(memory_issue, issue * scheduler_share)
        issued_by[home] = max(issued_by[home], start) + occupied
        heapq.heapreplace(places, (max(start + lower, issued_by[home]), place))
        latencies[place] += latency
        issues[home] += occupied
        slowest = max(slowest, latency + issue)
    lower = max(places)[0]
    upper = max(latency + issues[place % multiprocessors] for place, latency in enumerate(latencies))
    return lower, max(lower, upper, slowest)


def seconds(launch, multiprocessors):
    """A launch's modelled time. A memset costs only the launch itself."""
    cycles = 0, 0
    if launch.kernel:
        resident = resident_blocks(launch.threads, launch.shared, usage()[launch.kernel].registers)
        cycles = grid_cycles(launch.blocks.tolist(), launch.threads, resident, multiprocessors)
    return Seconds(*(LAUNCH_SECONDS + figure / CYCLES_PER_SECOND for figure in cycles))
