"""The bases of the label metrics, and the rule that says which classes they average over."""

import math
from abc import abstractmethod
from numbers import Integral
from typing import ClassVar

from flemme_pc.common.options import check_flag, optional_channel_dim
from flemme_pc.metrics.base import Array, Metric, Pair
from flemme_pc.metrics.images.label_maps import Labels, as_given, read_labels


class LabelMetric(Metric):
    """Base of the metrics that compare two label maps.

    Args:
        channel_dim: the axis of one-hot labels or scores, reduced by argmax; None for label maps.
        num_classes: 2 for binary masks, more for labels from 0 to `num_classes` − 1. By default the
            number of channels, or else whatever the values show.
    """

    def __init__(self, channel_dim: int | None = None, *, num_classes: int | None = None) -> None:
        if num_classes is not None and (not isinstance(num_classes, Integral) or num_classes < 1):
            raise ValueError(f"num_classes must be a positive integer or None, got {num_classes!r}")
        self.channel_dim = optional_channel_dim(channel_dim)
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
        pair = Pair(x, y)
        parts = self._parts(*self._read(pair))
        return {as_given(label, pair.x, pair.y): value for label, value in parts.items()}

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
