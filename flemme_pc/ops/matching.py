"""The auction of csrc/auction."""

import math
from functools import partial
from numbers import Integral
from typing import NamedTuple

import torch
from torch import Tensor

from flemme_pc.common.options import check_flag, check_not_negative
from flemme_pc.ops import fallback, native
from flemme_pc.ops.clouds import Pairs, map_tensors
from flemme_pc.ops.notices import warn_if_unfinished
from flemme_pc.ops.operators import define


class Options(NamedTuple):
    """`AuctionOptions` of the contract, with the budget as `iters`, and whether to warn if it runs out."""

    squared: bool
    rtol: float
    floor: float
    eps: float
    iters: int | None
    warn: bool = False

    @property
    def bids_per_point(self) -> float:
        return math.inf if self.iters is None else self.iters


class Solution(NamedTuple):
    """The outputs of `AuctionJob`. The plan's three have no columns unless mass may split."""

    index: Tensor  # type: ignore[assignment]  # hides tuple.index
    lower_bound: Tensor
    verdict: Tensor
    source: Tensor
    target: Tensor
    mass: Tensor


def checked_options(
    *, squared: bool, rtol: float, eps: float, iters: int | None, warn: bool = False
) -> Options:
    squared = check_flag(squared, "squared")
    check_not_negative(rtol, "rtol")
    check_not_negative(eps, "eps")
    if iters is not None and (not isinstance(iters, (int, Integral)) or isinstance(iters, bool) or iters < 1):
        raise ValueError(f"iters must be a positive integer or None, got {iters!r}")
    iters = None if iters is None else min(int(iters), 2**62)
    return Options(squared=squared, rtol=float(rtol), floor=1e-8, eps=float(eps), iters=iters, warn=warn)


def may_split_mass(pairs: Pairs) -> bool:
    return pairs.x.shape[1] != pairs.y.shape[1] or pairs.x_lengths is not None or pairs.y_lengths is not None


def _allocate(pairs: Pairs, options: Options) -> Solution:
    x, (batch, n, _), m = pairs.x, pairs.x.shape, pairs.y.shape[1]
    shares = native.SHARES_PER_POINT * (n + m) if may_split_mass(pairs) else 0
    return Solution(
        index=native.new_index(x, batch, n),
        lower_bound=x.new_empty(batch),
        verdict=x.new_empty(batch, dtype=torch.int32),
        source=native.new_index(x, batch, shares),
        target=native.new_index(x, batch, shares),
        mass=x.new_empty((batch, shares)),
    )


def _kernel(pairs: Pairs, options: Options) -> Solution:
    backend = native.backend_of(pairs.x)
    solve = _share_with_cpu if may_split_mass(pairs) and not backend.splits_mass else _run
    solution = solve(backend, pairs, options)
    if options.warn:
        warn_if_unfinished(solution.verdict, options.rtol, options.eps, options.iters)
    return solution


def _run(backend: native.Backend, pairs: Pairs, options: Options) -> Solution:
    solution = _allocate(pairs, options)
    native.call(backend.auction, options, **pairs._asdict(), **solution._asdict())
    return solution


def _share_with_cpu(backend: native.Backend, pairs: Pairs, options: Options) -> Solution:
    """Solves the samples of unequal sizes on the CPU, since the back end passes over them."""
    fallback.refuse_capture(pairs.x, "EMD with unequal sizes or with lengths waits for the GPU.")
    on_cpu = partial(fallback.through_cpu, partial(_run, native.CPU_BACKEND), options=options)
    unequal = _unequal_samples(pairs)
    if len(unequal) == len(pairs.x):
        return on_cpu(pairs)
    solution = _run(backend, pairs, options)
    if unequal:
        for output, solved in zip(solution, on_cpu(map_tensors(lambda t: t[unequal], pairs)), strict=True):
            output[unequal] = solved
    return solution


def _unequal_samples(pairs: Pairs) -> list[int]:
    """A sample with an invalid length is not among them."""
    batch = len(pairs.x)
    n, m = pairs.x.shape[1], pairs.y.shape[1]
    x_sizes = [n] * batch if pairs.x_lengths is None else pairs.x_lengths.tolist()
    y_sizes = [m] * batch if pairs.y_lengths is None else pairs.y_lengths.tolist()
    sizes = enumerate(zip(x_sizes, y_sizes, strict=True))
    return [sample for sample, (a, b) in sizes if a != b and 1 <= a <= n and 1 <= b <= m]


# Exported programs name these arguments, so a new option goes last and has a default.
auction = define(
    "auction(Tensor x, Tensor y, Tensor? x_lengths, Tensor? y_lengths, "
    "bool squared, float rtol, float floor, float eps, int? iters, bool warn"
    ") -> (Tensor, Tensor, Tensor, Tensor, Tensor, Tensor)",
    (Pairs, Options, Solution),
    _kernel,
    _allocate,
    synchronises=may_split_mass,
)
