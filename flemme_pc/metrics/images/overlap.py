"""Metrics of the pixels that two label maps share: Dice, mIoU and accuracy."""

from abc import abstractmethod

from flemme_pc.metrics.images.contingency import ClassCounts, class_counts
from flemme_pc.metrics.images.label_maps import Labels
from flemme_pc.metrics.images.labels import ClassMetric, LabelMetric


class _Overlap(ClassMetric):
    higher_is_better = True
    perfect = 1.0
    counts_background = True

    def score_classes(self, labels: Labels, background: bool) -> dict[int, float]:
        present = labels.shared(class_counts)
        return {label: self.ratio(counts) for label, counts in present.items() if label or background}

    @abstractmethod
    def ratio(self, counts: ClassCounts) -> float: ...


class Dice(_Overlap):
    """2|X ∩ Y| / (|X| + |Y|), of a binary pair's foreground or averaged over the classes present.

    Example:
        >>> Dice()([1, 1, 1, 0], [1, 0, 0, 0])
        0.5
    """

    def ratio(self, counts: ClassCounts) -> float:
        return 2 * counts.shared / (counts.predicted + counts.true)


class mIoU(_Overlap):
    """|X ∩ Y| / |X ∪ Y|, of a binary pair's foreground or averaged over the classes present.

    Example:
        >>> mIoU().per_class([0, 2, 2, 5], [0, 0, 2, 5])
        {0: 0.5, 2: 0.5, 5: 1.0}
    """

    def ratio(self, counts: ClassCounts) -> float:
        return counts.shared / (counts.predicted + counts.true - counts.shared)


class ACC(LabelMetric):
    """The share of equal labels. In a binary pair, 1 and 255 are the same label.

    Example:
        >>> ACC()([1, 1, 0, 0], [255, 0, 0, 0])
        0.75
    """

    higher_is_better = True

    def score_labels(self, labels: Labels, binary: bool) -> float:
        return int((labels.x == labels.y).count_nonzero()) / labels.x.numel()
