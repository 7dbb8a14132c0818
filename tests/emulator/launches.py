"""What the emulator records of each launch. Times are modelled, in cycles of an H100."""

import re
from typing import NamedTuple

import numpy as np


class BlockTime(NamedTuple):
    """Sums over a block's intervals between barriers. It takes from `lower` to `latency + issue`."""

    lower: float
    latency: float  # of the slowest warp
    issue: float  # of the busiest scheduler, or of the load and store unit if that is busier
    memory_issue: float

    @property
    def upper(self):
        return self.latency + self.issue


class Barrier(NamedTuple):
    """The time that a block spent on its way to one barrier."""

    line: str  # followed by the lines that call it
    visits: int
    time: BlockTime


class Launch(NamedTuple):
    kernel: str  # its full signature, or "" for a memset
    threads: int
    shared: int
    instructions: int  # that whole warps, or groups of their lanes, executed
    blocks: np.ndarray  # a row for each, with the fields of BlockTime
    barriers: list[Barrier]  # of the slowest block

    @classmethod
    def from_native(cls, kernel, threads, shared, instructions, blocks, barriers):
        times = np.frombuffer(blocks).reshape(-1, len(BlockTime._fields))
        barriers = [Barrier(line, visits, BlockTime(*time)) for line, visits, time in barriers]
        return cls(kernel, threads, shared, instructions, times, barriers)

    @property
    def name(self):
        return short_name(self.kernel) or "memset"


def short_name(kernel):
    """A kernel's name and template arguments, without namespaces and parameters."""
    bare = re.sub(r"^void |(\w+|\(anonymous namespace\))::", "", kernel)
    return re.sub(r"(?<=[\w>])\(.*", "", bare)
