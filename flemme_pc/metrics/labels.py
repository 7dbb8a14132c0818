"""Label maps, and the rule that says which of their classes a metric averages over."""

import math
from abc import abstractmethod
from typing import ClassVar

import torch
from torch import Tensor

from flemme_pc.metrics.base import Array, Metric, Pair, check_same_shape
from flemme_pc.registry import check_flag

# torch can store the wider unsigned types but hardly compute with them.
_COMPUTABLE = {torch.uint16: torch.int32, torch.uint32: torch.int64, torch.uint64: torch.int64}


def computable(values: Tensor) -> Tensor:
    """The same values in a dtype that every reduction supports, and runs at full speed on."""
    if values.dtype == torch.bool:
        return values.view(torch.uint8).clamp(max=1)  # Pillow stores True as 255
    return values.to(_COMPUTABLE[values.dtype]) if values.dtype in _COMPUTABLE else values


def check_whole(values: Tensor, name: str) -> None:
    if values.is_floating_point() and values.numel() and any(values.frac().aminmax()):
        example = values[values != values.trunc()][0].item()
        raise ValueError(
            f"{name} must hold labels, got the fraction {example:g}: threshold scores first "
            f"({name} > 0.5), or set channel_dim if they have one channel per class"
        )


def channels_first(values: Tensor, channel_dim: int, name: str) -> Tensor:
    if not isinstance(channel_dim, int) or not -values.ndim <= channel_dim < values.ndim:
        raise ValueError(
            f"channel_dim={channel_dim!r} is not an axis of {name}, of shape {tuple(values.shape)}"
        )
    return values.movedim(channel_dim, 0)


def best_channel(scores: Tensor) -> Tensor:
    """The argmax of (C, ...) scores; ties go to the first channel."""
    scores, count = computable(scores), len(scores)
    if count > 255 or scores.stride(0) == 1:
        return scores.max(0).indices
    # torch's argmax does not vectorise across an outer axis. These four passes do.
    priority = torch.arange(count, 0, -1, dtype=torch.uint8, device=scores.device)
    is_best = (scores == scores.amax(0)).view(torch.uint8)
    return count - is_best.mul_(priority.view(-1, *[1] * (scores.ndim - 1))).amax(0)


def _narrowest(values: Tensor, name: str) -> tuple[Tensor, int, int]:
    """Contiguous integer labels, as bytes where they fit, and bounds on their values."""
    if values.dtype == torch.bool:
        return computable(values).contiguous(), 0, 1
    check_whole(values, name)
    values = computable(values).contiguous()
    low, high = (int(bound) for bound in values.aminmax())
    if low >= 0 and high <= 255:
        return values.to(torch.uint8), low, high
    return values.long() if values.is_floating_point() else values, low, high


def _is_mask(values: Tensor, low: int, high: int) -> bool:
    # Adding one wraps 255 to 0, so that only 0 and 255 end below 2.
    return low >= 0 and (high <= 1 or (high == 255 and int((values + 1).max()) <= 1))


class Labels(Pair):
    """Two integer label maps of one shape.

    Attributes:
        low, high: bounds on the labels of both.
        are_masks: whether each, on its own, holds only 0 and 1 or only 0 and 255.
        num_classes: the number of channels they were reduced from, if any.
    """

    def __init__(self, x: Tensor, y: Tensor, num_classes: int | None = None) -> None:
        check_same_shape(x, y)
        first, second = _narrowest(x, "x"), _narrowest(y, "y")
        super().__init__(first[0], second[0])
        self.low, self.high = min(first[1], second[1]), max(first[2], second[2])
        self.are_masks = _is_mask(*first) and _is_mask(*second)
        self.num_classes = num_classes

    def foreground(self) -> "Labels":
        """The same masks with 1 for their foreground."""
        return self if self.high <= 1 else self.shared(_nonzero)


def _nonzero(labels: Labels) -> Labels:
    return Labels(labels.x.bool(), labels.y.bool())


def read_labels(pair: Pair, channel_dim: int | None) -> Labels:
    if channel_dim is None:
        return Labels(pair.x, pair.y)
    check_same_shape(pair.x, pair.y)
    x, y = channels_first(pair.x, channel_dim, "x"), channels_first(pair.y, channel_dim, "y")
    return Labels(x[0], y[0]) if len(x) == 1 else Labels(best_channel(x), best_channel(y), len(x))


class LabelMetric(Metric):
    """Base of the metrics that compare two label maps.

    Args:
        channel_dim: the axis of one-hot labels or scores, reduced by argmax; None for label maps.
        num_classes: 2 for binary masks, more for labels from 0 to `num_classes` − 1. By default the
            number of channels, or else whatever the values show.
    """

    def __init__(self, channel_dim: int | None = None, *, num_classes: int | None = None) -> None:
        if num_classes is not None and (not isinstance(num_classes, int) or num_classes < 1):
            raise ValueError(f"num_classes must be a positive integer or None, got {num_classes!r}")
        self.channel_dim = channel_dim
        self.num_classes = num_classes

    def score(self, pair: Pair) -> float:
        return self.score_labels(*self._read(pair))

    @abstractmethod
    def score_labels(self, labels: Labels, binary: bool) -> float:
        """The value for masks of 0 and 1 if `binary`, and otherwise for maps of several classes."""

    def pinned_choice(self, labels: Labels) -> bool | None:
        """Whether the known number of classes makes the task binary; None if it is not known."""
        count = self.num_classes or labels.num_classes
        if count is None:
            return None
        if not (labels.are_masks if count <= 2 else labels.low >= 0 and labels.high < count):
            wanted = "binary masks" if count <= 2 else f"labels from 0 to {count - 1}, for {count} classes"
            raise ValueError(
                f"x and y must be {wanted} in {type(self).__name__}, "
                f"got labels from {labels.low} to {labels.high}"
            )
        return count <= 2

    def _read(self, pair: Pair) -> tuple[Labels, bool]:
        labels = pair.shared(read_labels, self.channel_dim)
        pinned = self.pinned_choice(labels)
        binary = labels.are_masks if pinned is None else pinned
        return labels.foreground() if binary else labels, binary


class ClassMetric(LabelMetric):
    """Base of the metrics that average over the classes present in either map.

    Args:
        include_background: whether class 0 counts. By default not in a binary task, nor in a distance.
    """

    perfect: ClassVar[float]  # the score when no class is present
    counts_background: ClassVar[bool]

    def __init__(
        self,
        channel_dim: int | None = None,
        *,
        num_classes: int | None = None,
        include_background: bool | None = None,
    ) -> None:
        super().__init__(channel_dim, num_classes=num_classes)
        if include_background is not None:
            check_flag(include_background, "include_background")
        self.include_background = include_background

    def per_class(self, x: Array, y: Array) -> dict[int, float]:
        """The values that the metric is the mean of, by class; a binary pair's foreground is class 1."""
        return self._parts(*self._read(Pair(x, y)))

    def score_labels(self, labels: Labels, binary: bool) -> float:
        parts = self._parts(labels, binary)
        return math.fsum(parts.values()) / len(parts) if parts else self.perfect

    @abstractmethod
    def score_classes(self, labels: Labels, background: bool) -> dict[int, float]:
        """The value of each class present in either map, class 0 only if `background`."""

    def _parts(self, labels: Labels, binary: bool) -> dict[int, float]:
        if self.include_background is None:
            return self.score_classes(labels, self.counts_background and not binary)
        return self.score_classes(labels, self.include_background)
