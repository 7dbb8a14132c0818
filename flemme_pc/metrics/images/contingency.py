"""How many pixels each label of one map shares with each label of another."""

from typing import NamedTuple

import torch
from torch import Tensor

from flemme_pc.images.layout import blocks, in_memory_order
from flemme_pc.metrics.images.label_maps import Labels

_FEW_KEYS = 1024  # Up to this many keys, a sort is quicker than the calls that would avoid it.


class Contingency(NamedTuple):
    """The table's non-zero cells, and its margins. Memory depends on the labels' number, not on their ids."""

    x_ids: Tensor  # (R,) the labels of x, ascending
    y_ids: Tensor  # (C,)
    x_sizes: Tensor  # (R,) pixels per label
    y_sizes: Tensor  # (C,)
    rows: Tensor  # (K,) each cell's index into x_ids
    columns: Tensor  # (K,)
    counts: Tensor  # (K,)


class ClassCounts(NamedTuple):
    """One class's pixels."""

    predicted: int
    true: int
    shared: int


def _runs(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The two labels and the length of each stretch of pixels in which neither map changes."""
    x, y = (labels.reshape(-1) for labels in in_memory_order(x, y))
    is_edge = x.new_ones(x.numel() + 1, dtype=torch.bool)
    torch.bitwise_or(x[1:] != x[:-1], y[1:] != y[:-1], out=is_edge[1:-1])
    edges = is_edge.nonzero().view(-1)
    starts = edges[:-1]
    return x.index_select(0, starts), y.index_select(0, starts), edges.diff()


def _sum_by_key(keys: Tensor, counts: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The distinct keys, the index of each key among them, and the sum of the positive counts of each."""
    if len(keys) > _FEW_KEYS:
        low, high = map(int, keys.aminmax())
        if low >= 0 and high < 4 * len(keys):  # a slot for every possible key is ten times faster than a sort
            keys = keys.long()
            sums = counts.new_zeros(high + 1).scatter_add_(0, keys, counts)
            distinct = sums.nonzero().view(-1)
            return distinct, sums.bool().cumsum(0).sub_(1).index_select(0, keys), sums[distinct]
    distinct, index = keys.unique(return_inverse=True)
    return distinct, index, counts.new_zeros(distinct.shape).scatter_add_(0, index, counts)


def contingency(x: Tensor, y: Tensor) -> Contingency:
    """Tabulate two integer maps of one shape. Only runs of equal pixels are sorted, not the pixels."""
    x, y, lengths = _runs(x, y)
    x_ids, rows, x_sizes = _sum_by_key(x, lengths)
    y_ids, columns, y_sizes = _sum_by_key(y, lengths)
    width = y_ids.numel()
    cells, _, counts = _sum_by_key(columns.add_(rows, alpha=width), lengths)
    return Contingency(x_ids, y_ids, x_sizes, y_sizes, cells // width, cells % width, counts)


def class_counts(labels: Labels) -> dict[int, ClassCounts]:
    """The counts of each class that is present in either map, in ascending order."""
    # A full table is the fastest, while it is no larger than the image.
    if labels.low < 0 or (labels.high + 1) ** 2 > max(256**2, min(labels.x.numel(), 2**24)):
        return _counts_of_any_ids(labels.x, labels.y)
    if labels.high <= 1:
        x, y = labels.x, labels.y
        predicted, true, shared = (int(mask.count_nonzero()) for mask in (x, y, x & y))
        total = x.numel()
        rows = [
            [total - predicted, total - true, total - predicted - true + shared],
            [predicted, true, shared],
        ]
    else:
        table = _full_table(labels.x, labels.y, labels.high + 1)
        rows = torch.stack([table.sum(1), table.sum(0), table.diagonal()], 1).tolist()
    return {label: ClassCounts(*row) for label, row in enumerate(rows) if any(row)}


def _full_table(x: Tensor, y: Tensor, size: int) -> Tensor:
    dtype = torch.uint8 if size <= 16 else torch.int32  # 16² cells still fit a byte
    first, *others = (
        columns.add(rows.to(dtype), alpha=size).bincount(minlength=size * size)
        for rows, columns in blocks(x, y, at_least=4 * size * size)
    )
    return sum(others, first).view(size, size)


def _counts_of_any_ids(x: Tensor, y: Tensor) -> dict[int, ClassCounts]:
    def sizes(labels: Tensor, lengths: Tensor) -> dict[int, int]:
        ids, _, sums = _sum_by_key(labels, lengths)
        return dict(zip(ids.tolist(), sums.tolist(), strict=True))

    x, y, lengths = _runs(x, y)
    agree = (x == y).nonzero().view(-1)
    predicted, true, shared = sizes(x, lengths), sizes(y, lengths), sizes(x[agree], lengths[agree])
    return {
        label: ClassCounts(predicted.get(label, 0), true.get(label, 0), shared.get(label, 0))
        for label in sorted(predicted | true)
    }
