"""The auction of csrc/auction."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from flemme_pc._clouds import Pairs
from flemme_pc._warnings import warn_if_unfinished
from flemme_pc.ops import native
from flemme_pc.ops.operators import define


def may_split_mass(x: Tensor, y: Tensor, x_lengths: Tensor | None, y_lengths: Tensor | None) -> bool:
    return x.shape[1] != y.shape[1] or x_lengths is not None or y_lengths is not None


def _auction_outputs(
    x: Tensor, y: Tensor, x_lengths: Any, y_lengths: Any, *options: Any
) -> tuple[Tensor, ...]:
    batch, n, m = x.shape[0], x.shape[1], y.shape[1]
    shares = native.SHARES_PER_POINT * (n + m) if may_split_mass(x, y, x_lengths, y_lengths) else 0
    return (
        native.new_index(x, batch, n),
        x.new_empty(batch),
        x.new_empty(batch, dtype=torch.int32),
        native.new_index(x, batch, shares),
        native.new_index(x, batch, shares),
        x.new_empty((batch, shares)),
    )


def auction_kernel(
    x: Tensor,
    y: Tensor,
    x_lengths: Tensor | None,
    y_lengths: Tensor | None,
    squared: bool,
    rtol: float,
    floor: float,
    eps: float,
    iters: int | None,
    warn: bool,
) -> tuple[Tensor, ...]:
    """Index, lower bound and verdict; then the plan's sources, targets and masses, if mass may split."""
    pairs = Pairs(x, y, x_lengths, y_lengths)
    if not native.has_backend(x):
        native.warn_of_missing_backend(x)
        return native.through_cpu(auction_kernel, pairs, squared, rtol, floor, eps, iters, warn)
    native.check_lengths(pairs)
    options = (squared, rtol, floor, eps, math.inf if iters is None else iters)
    outputs = _run_auction(native.backend_of(x), options, *pairs)
    if may_split_mass(*pairs) and not native.backend_of(x).splits_mass:
        _solve_unequal_on_cpu(pairs, outputs, options)
    if warn:
        warn_if_unfinished(outputs[2], rtol, eps, iters)
    return outputs


def _run_auction(backend: native.Backend, options: Any, *tensors: Any) -> tuple[Tensor, ...]:
    outputs = _auction_outputs(*tensors)
    native.call(backend.auction, Pairs(*tensors), options, native.addresses(outputs))
    return outputs


def _solve_unequal_on_cpu(pairs: Pairs, outputs: Sequence[Tensor], options: Any) -> None:
    """Fills in the samples that the CUDA auction passed over."""
    batch = len(pairs.x)
    n, m = pairs.x.shape[1], pairs.y.shape[1]
    x_sizes = [n] * batch if pairs.x_lengths is None else pairs.x_lengths.tolist()
    y_sizes = [m] * batch if pairs.y_lengths is None else pairs.y_lengths.tolist()
    sizes = enumerate(zip(x_sizes, y_sizes, strict=True))
    unequal = [sample for sample, (a, b) in sizes if a != b and 1 <= a <= n and 1 <= b <= m]
    if unequal:
        chosen = Pairs._make(None if tensor is None else tensor[unequal] for tensor in pairs)
        on_cpu = partial(_run_auction, native.CPU_BACKEND, options)
        for output, solved in zip(outputs, native.through_cpu(on_cpu, chosen), strict=True):
            output[unequal] = solved


auction = define(
    "auction",
    "bool squared, float rtol, float floor, float eps, int? iters, bool warn)"
    " -> (Tensor, Tensor, Tensor, Tensor, Tensor, Tensor)",
    auction_kernel,
    _auction_outputs,
)
