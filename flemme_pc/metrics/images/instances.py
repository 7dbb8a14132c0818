"""InstanceAP: the score of the 2018 Data Science Bowl."""

import math
from collections import defaultdict
from collections.abc import Iterable
from fractions import Fraction
from typing import NamedTuple

import torch
from torch import Tensor

from flemme_pc.common.options import is_number, optional_channel_dim
from flemme_pc.images.layout import channels_first
from flemme_pc.metrics.base import Array, Metric, Pair
from flemme_pc.metrics.images.contingency import contingency
from flemme_pc.metrics.images.label_maps import as_given, check_whole, read_labels

# Stacks are multiplied in strips of this many pixels. Most masks miss a strip, and float32 counts it exactly.
_STRIP = 8192
_MOST_PAIRS = 1 << 28  # of masks in two stacks; their table then takes 2 GiB


class ThresholdRow(NamedTuple):
    threshold: float
    tp: int
    fp: int
    fn: int
    precision: float  # the competition's word for tp / (tp + fp + fn)


class ThresholdTable(tuple[ThresholdRow, ...]):
    """One row per IoU threshold; prints as a table."""

    @property
    def score(self) -> float:
        return math.fsum(row.precision for row in self) / len(self)

    def __repr__(self) -> str:
        lines = [
            f"{row.threshold:9.3f} {row.tp:6} {row.fp:6} {row.fn:6} {row.precision:10.4f}" for row in self
        ]
        return "\n".join(["threshold     tp     fp     fn  precision", *lines])


class _Overlaps(NamedTuple):
    """The objects of both sides, and the pairs of them that share a pixel."""

    predicted: int
    true: int
    x_ids: Tensor
    y_ids: Tensor
    intersection: Tensor
    union: Tensor

    def above(self, thresholds: Iterable[Fraction]) -> Tensor:
        """(thresholds, pairs): whether a pair's IoU is strictly above a threshold, in integers."""
        ratios = self.union.new_tensor([threshold.as_integer_ratio() for threshold in thresholds])
        return self.intersection * ratios[:, 1:] > self.union * ratios[:, :1]

    def matching(self, allowed: Tensor) -> dict[int, int]:
        return _largest_matching(zip(self.x_ids[allowed].tolist(), self.y_ids[allowed].tolist(), strict=True))


def _map_overlaps(pair: Pair) -> _Overlaps:
    labels = pair.shared(read_labels, None)
    table = contingency(labels.x, labels.y)
    x_ids, y_ids = table.x_ids[table.rows], table.y_ids[table.columns]
    union = table.x_sizes[table.rows] + table.y_sizes[table.columns] - table.counts
    objects = x_ids.logical_and(y_ids).nonzero().view(-1)
    cells = (column[objects] for column in (x_ids, y_ids, table.counts, union))
    return _Overlaps(int(table.x_ids.count_nonzero()), int(table.y_ids.count_nonzero()), *cells)


def _stack_overlaps(pair: Pair, channel_dim: int) -> _Overlaps:
    x, y = channels_first(pair.x, channel_dim, "x"), channels_first(pair.y, channel_dim, "y")
    if x.ndim < 2 or x.shape[1:] != y.shape[1:] or 0 in x.shape[1:]:
        raise ValueError(
            "x and y must stack masks of one shape that is not empty, "
            f"got {tuple(pair.x.shape)} and {tuple(pair.y.shape)}"
        )
    if len(x) * len(y) > _MOST_PAIRS:
        raise ValueError(
            f"x and y may stack at most {_MOST_PAIRS:,} pairs of masks, got {len(x):,} × {len(y):,} on "
            f"channel_dim={channel_dim}: check that axis, or pass label maps"
        )
    x, y = _as_bytes(x, "x"), _as_bytes(y, "y")
    shared = x.new_zeros((len(x), len(y)), dtype=torch.int64)
    x_sizes, y_sizes = shared.new_zeros(len(x)), shared.new_zeros(len(y))
    with torch.autocast(x.device.type, enabled=False):
        for x_strip, y_strip in zip(x.split(_STRIP, 1), y.split(_STRIP, 1), strict=True):
            rows, x_masks = _masks_in_strip(x_strip, x_sizes)
            columns, y_masks = _masks_in_strip(y_strip, y_sizes)
            shared[rows[:, None], columns] += (x_masks @ y_masks.T).long()
    rows, columns = shared.nonzero(as_tuple=True)
    intersection = shared[rows, columns]
    union = x_sizes[rows] + y_sizes[columns] - intersection
    return _Overlaps(
        int(x_sizes.count_nonzero()), int(y_sizes.count_nonzero()), rows, columns, intersection, union
    )


def _as_bytes(stack: Tensor, name: str) -> Tensor:
    check_whole(stack, name)
    return (stack if stack.dtype == torch.uint8 else stack.bool()).view(torch.uint8).flatten(1)


def _masks_in_strip(strip: Tensor, sizes: Tensor) -> tuple[Tensor, Tensor]:
    """Which masks reach into a strip, and their pixels there as 0.0 and 1.0. Adds their areas to `sizes`."""
    index = strip.amax(1).nonzero().view(-1)
    masks = strip[index].clamp_(max=1).float()
    sizes.index_add_(0, index, masks.sum(1).long())
    return index, masks


def _largest_matching(edges: Iterable[tuple[int, int]]) -> dict[int, int]:
    """As many one-to-one pairs {left: right} as a bipartite graph allows, by shortest augmenting paths."""
    options = defaultdict(list)
    for left, right in edges:
        options[left].append(right)
    right_of: dict[int, int] = {}
    left_of: dict[int, int] = {}
    for start in options:
        reached_from: dict[int, int] = {}
        queue, free = [start], None
        for left in queue:
            fresh = [right for right in options[left] if right not in reached_from]
            reached_from.update(dict.fromkeys(fresh, left))
            free = next((right for right in fresh if right not in left_of), None)
            if free is not None:
                break
            queue += [left_of[right] for right in fresh]
        while free is not None:
            left = reached_from[free]
            left_of[free] = left
            right_of[left], free = free, right_of.get(left)
    return right_of


def _exact(threshold: float) -> Fraction:
    """The fraction that a float stands for: 0.6000000000000001 is 3/5."""
    if not is_number(threshold) or not 0 <= threshold < 1:
        raise ValueError(f"an IoU threshold must be a number in [0, 1), got {threshold!r}")
    return Fraction(float(threshold)).limit_denominator(10**6)


class InstanceAP(Metric):
    """The mean, over IoU thresholds, of TP / (TP + FP + FN); 1 when neither side has an object.

    A predicted and a true object match, one to one, if their IoU is strictly above the threshold.

    Args:
        thresholds: by default 0.50, 0.55 … 0.95.
        channel_dim: None for label maps with any ids, 0 being the background. Otherwise the axis of
            stacks of masks, which may overlap and differ in number; an empty mask is no object.

    Example:
        >>> InstanceAP([0.5, 0.75]).table([7, 7, 0, 0, 9], [1, 1, 1, 2, 0])
        threshold     tp     fp     fn  precision
            0.500      1      1      1     0.3333
            0.750      0      2      2     0.0000
    """

    higher_is_better = True

    def __init__(
        self, thresholds: Iterable[float] | float | None = None, channel_dim: int | None = None
    ) -> None:
        if thresholds is None:
            thresholds = [step / 20 for step in range(10, 20)]
        self._fractions = list(map(_exact, thresholds if isinstance(thresholds, Iterable) else [thresholds]))
        if not self._fractions:
            raise ValueError("thresholds must not be empty")
        self.thresholds = [float(fraction) for fraction in self._fractions]
        self.channel_dim = optional_channel_dim(channel_dim)

    def score(self, pair: Pair) -> float:
        return self._tabulate(pair).score

    def table(self, x: Array, y: Array) -> ThresholdTable:
        """The counts behind the score, one row per threshold."""
        return self._tabulate(Pair(x, y))

    def matches(self, x: Array, y: Array, threshold: float = 0.5) -> dict[int, int]:
        """The hits at one threshold, as {predicted: true} label ids, or indices into the stacks."""
        pair = Pair(x, y)
        overlaps = self._overlaps(pair)
        hits = overlaps.matching(overlaps.above([_exact(threshold)])[0])
        return {as_given(predicted, pair.x): as_given(true, pair.y) for predicted, true in hits.items()}

    def _overlaps(self, pair: Pair) -> _Overlaps:
        if self.channel_dim is None:
            return pair.shared(_map_overlaps)
        return pair.shared(_stack_overlaps, self.channel_dim)

    def _tabulate(self, pair: Pair) -> ThresholdTable:
        overlaps = self._overlaps(pair)
        above = overlaps.above(self._fractions)
        rows = []
        for index, (threshold, tp) in enumerate(zip(self.thresholds, above.sum(1).tolist(), strict=True)):
            # In a label map only one object can cover over half of another, so the pairs match as they are.
            if self.channel_dim is not None or threshold < 0.5:
                tp = len(overlaps.matching(above[index]))
            fp, fn = overlaps.predicted - tp, overlaps.true - tp
            rows.append(ThresholdRow(threshold, tp, fp, fn, tp / (tp + fp + fn) if tp + fp + fn else 1.0))
        return ThresholdTable(rows)
