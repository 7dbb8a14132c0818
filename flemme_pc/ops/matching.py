"""The auction of csrc/auction."""

import math
from functools import partial
from typing import Any

import torch
from torch import Tensor

from flemme_pc.ops import fallback, native
from flemme_pc.ops.clouds import Pairs
from flemme_pc.ops.notices import warn_if_unfinished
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
    if not fallback.has_backend(x):
        return fallback.fall_back(auction_kernel, pairs, squared, rtol, floor, eps, iters, warn)
    native.check_lengths(pairs)
    options = (squared, rtol, floor, eps, math.inf if iters is None else iters)
    backend = native.backend_of(x)
    if may_split_mass(*pairs) and not backend.splits_mass:
        outputs = _share_with_cpu(backend, options, pairs)
    else:
        outputs = _run_auction(backend, options, *pairs)
    if warn:
        warn_if_unfinished(outputs[2], rtol, eps, iters)
    return outputs


def _run_auction(backend: native.Backend, options: Any, *tensors: Any) -> tuple[Tensor, ...]:
    outputs = _auction_outputs(*tensors)
    native.call(backend.auction, Pairs(*tensors), options, native.addresses(outputs))
    return outputs


def _share_with_cpu(backend: native.Backend, options: Any, pairs: Pairs) -> tuple[Tensor, ...]:
    """Solves the samples of unequal sizes on the CPU, since the back end passes over them."""
    fallback.refuse_capture(pairs.x, "EMD with unequal sizes or with lengths waits for the GPU.")
    on_cpu = partial(_run_auction, native.CPU_BACKEND, options)
    unequal = _unequal_samples(pairs)
    if len(unequal) == len(pairs.x):
        return fallback.through_cpu(on_cpu, pairs)
    outputs = _run_auction(backend, options, *pairs)
    if unequal:
        chosen = Pairs._make(None if tensor is None else tensor[unequal] for tensor in pairs)
        for output, solved in zip(outputs, fallback.through_cpu(on_cpu, chosen), strict=True):
            output[unequal] = solved
    return outputs


def _unequal_samples(pairs: Pairs) -> list[int]:
    """A sample with an invalid length is not among them."""
    batch = len(pairs.x)
    n, m = pairs.x.shape[1], pairs.y.shape[1]
    x_sizes = [n] * batch if pairs.x_lengths is None else pairs.x_lengths.tolist()
    y_sizes = [m] * batch if pairs.y_lengths is None else pairs.y_lengths.tolist()
    sizes = enumerate(zip(x_sizes, y_sizes, strict=True))
    return [sample for sample, (a, b) in sizes if a != b and 1 <= a <= n and 1 <= b <= m]


auction = define(
    "auction",
    "bool squared, float rtol, float floor, float eps, int? iters, bool warn)"
    " -> (Tensor, Tensor, Tensor, Tensor, Tensor, Tensor)",
    auction_kernel,
    _auction_outputs,
    synchronises=may_split_mass,
)
