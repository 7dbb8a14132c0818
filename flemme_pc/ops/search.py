"""The neighbour search of csrc/nearest."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from flemme_pc.ops import fallback, native
from flemme_pc.ops.clouds import Pairs
from flemme_pc.ops.operators import define


def _nearest_outputs(
    x: Tensor, y: Tensor, x_lengths: Any, y_lengths: Any, manhattan: bool, x_to_y: bool, y_to_x: bool
) -> tuple[Tensor, ...]:
    n, m = x.shape[1] if x_to_y else 0, y.shape[1] if y_to_x else 0
    return native.new_index(x, x.shape[0], n), native.new_index(x, x.shape[0], m)


def nearest_kernel(
    x: Tensor,
    y: Tensor,
    x_lengths: Tensor | None,
    y_lengths: Tensor | None,
    manhattan: bool,
    x_to_y: bool,
    y_to_x: bool,
) -> tuple[Tensor, ...]:
    """(B, N) and (B, M) indices; (B, 0) for a direction that is not wanted."""
    pairs = Pairs(x, y, x_lengths, y_lengths)
    if not fallback.has_backend(x):
        return fallback.fall_back(nearest_kernel, pairs, manhattan, x_to_y, y_to_x)
    native.check_lengths(pairs)
    indices = _nearest_outputs(*pairs, manhattan, x_to_y, y_to_x)
    native.call(native.backend_of(x).nearest, pairs, manhattan, native.addresses(indices))
    return indices


def nearest_of_selection(
    pairs: Pairs, selection: Sequence[Tensor], manhattan: bool, cost: int
) -> list[tuple[Tensor, Tensor]]:
    """Each point's cost and partner, for x and for y, in the samples that `selection` names.

    Each cloud is sorted once. No operator, and no checks: only for plain tensors, and selections in range.
    """
    backend, shapes = native.backend_of(pairs.x), [(len(selection[0]), cloud.shape[1]) for cloud in pairs[:2]]
    indices = [native.new_index(pairs.x, *shape) for shape in shapes]
    terms, means = [pairs.x.new_empty(shape) for shape in shapes], pairs.x.new_empty(len(selection[0]))
    native.call(backend.nearest, pairs, manhattan, native.addresses(indices), selection=selection)
    outputs = native.addresses(indices), native.address(means), native.addresses(terms)
    native.call(backend.mean_cost, pairs, cost, *outputs, selection=selection)
    return list(zip(terms, indices, strict=True))


nearest = define(
    "nearest",
    "bool manhattan, bool x_to_y, bool y_to_x) -> (Tensor, Tensor)",
    nearest_kernel,
    _nearest_outputs,
)
