"""How many pixels each label of one map shares with each label of another."""

from typing import NamedTuple

import torch
from torch import Tensor

from flemme_pc.metrics.labels import Labels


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


def _sum_by_key(keys: Tensor, counts: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The distinct keys, the index of each key among them, and the sum of the counts of each."""
    distinct, index = keys.unique(return_inverse=True)
    return distinct, index, counts.new_zeros(distinct.shape).scatter_add_(0, index, counts)


def contingency(x: Tensor, y: Tensor) -> Contingency:
    """Tabulate two integer maps of one shape. Only runs of equal pixels are sorted, not the pixels."""
    x, y = x.reshape(-1), y.reshape(-1)
    is_edge = x.new_ones(x.numel() + 1, dtype=torch.bool)
    torch.bitwise_or(x[1:] != x[:-1], y[1:] != y[:-1], out=is_edge[1:-1])
    edges = is_edge.nonzero().view(-1)
    starts, lengths = edges[:-1], edges.diff()
    x_ids, rows, x_sizes = _sum_by_key(x.index_select(0, starts), lengths)
    y_ids, columns, y_sizes = _sum_by_key(y.index_select(0, starts), lengths)
    width = y_ids.numel()
    cells, _, counts = _sum_by_key(columns.add(rows, alpha=width), lengths)
    return Contingency(x_ids, y_ids, x_sizes, y_sizes, cells // width, cells % width, counts)


def class_counts(labels: Labels) -> dict[int, ClassCounts]:
    """The counts of each class that is present in either map, in ascending order."""
    x, y = labels.x.view(-1), labels.y.view(-1)
    size = labels.high + 1
    # A full table is the fastest, while it is no larger than the image.
    if labels.low < 0 or size**2 > max(256**2, min(x.numel(), 2**24)):
        return _sparse_class_counts(contingency(x, y))
    if labels.high <= 1:
        predicted, true, shared = (int(mask.count_nonzero()) for mask in (x, y, x & y))
        total = x.numel()
        rows = [
            [total - predicted, total - true, total - predicted - true + shared],
            [predicted, true, shared],
        ]
    else:
        cells = y.add(x if size <= 16 else x.int(), alpha=size)  # 16² cells still fit a byte
        table = cells.bincount(minlength=size * size).view(size, size)
        rows = torch.stack([table.sum(1), table.sum(0), table.diagonal()], 1).tolist()
    return {label: ClassCounts(*row) for label, row in enumerate(rows) if any(row)}


def _sparse_class_counts(table: Contingency) -> dict[int, ClassCounts]:
    cell_ids = table.x_ids[table.rows]
    agree = cell_ids == table.y_ids[table.columns]
    predicted, true, shared = (
        dict(zip(ids.tolist(), sizes.tolist(), strict=True))
        for ids, sizes in [
            (table.x_ids, table.x_sizes),
            (table.y_ids, table.y_sizes),
            (cell_ids[agree], table.counts[agree]),
        ]
    )
    return {
        label: ClassCounts(predicted.get(label, 0), true.get(label, 0), shared.get(label, 0))
        for label in sorted(predicted | true)
    }
