"""Distances between two segmentations: Hausdorff, its 95th percentile, and the average surface distance."""

import math
from abc import abstractmethod
from collections.abc import Iterable

from flemme_pc.common.options import is_number
from flemme_pc.common.registry import find_name
from flemme_pc.metrics.images.contingency import class_counts
from flemme_pc.metrics.images.distance_statistics import Distances
from flemme_pc.metrics.images.label_maps import Labels
from flemme_pc.metrics.images.labels import ClassMetric
from flemme_pc.metrics.images.voxel_distances import BothWays, Spacing, class_distances


def _class_distances(labels: Labels, background: bool, spacing: Spacing, solid: bool) -> dict[int, BothWays]:
    """Of the classes that both maps have."""
    sizes = {
        label: (counts.predicted, counts.true)
        for label, counts in labels.shared(class_counts).items()
        if counts.predicted and counts.true and (label or background)
    }
    return class_distances(labels.x, labels.y, sizes, spacing, solid)


class _SegmentationDistance(ClassMetric):
    """Per class: 0 if it is absent from both maps, inf if from one.

    Args:
        spacing: a pixel's size, one number or one per axis. Distances are in its unit.
    """

    higher_is_better = False
    perfect = 0.0
    counts_background = False
    solid = False

    def __init__(
        self,
        channel_dim: int | None = None,
        method: str = "standard",
        *,
        spacing: float | Iterable[float] | None = None,
        num_classes: int | None = None,
        include_background: bool | None = None,
    ) -> None:
        super().__init__(channel_dim, num_classes=num_classes, include_background=include_background)
        methods = ("standard", "modified") if self.solid else ("standard",)
        self.method = find_name(method, methods, f"{type(self).__name__} method")
        sizes = list(spacing) if isinstance(spacing, Iterable) else [1.0 if spacing is None else spacing]
        if not sizes or not all(is_number(size) and size > 0 for size in sizes):
            raise ValueError(f"spacing must be a positive number, or one per axis, got {spacing!r}")
        self.spacing = tuple(map(float, sizes))

    def score_classes(self, labels: Labels, background: bool) -> dict[int, float]:
        shape = tuple(labels.x.shape)
        if not 1 <= len(shape) <= 3:
            raise ValueError(
                f"x and y must have 1 to 3 axes, got {shape}: pass one sample, or set channel_dim"
            )
        spacing = self.spacing * len(shape) if len(self.spacing) == 1 else self.spacing
        if len(spacing) != len(shape):
            raise ValueError(f"spacing must have one value per axis of {shape}, got {self.spacing}")
        distances = labels.shared(_class_distances, background, spacing, self.solid)
        return {
            label: self.summarise(*distances[label]) if label in distances else math.inf
            for label in labels.shared(class_counts)
            if label or background
        }

    @abstractmethod
    def summarise(self, forth: Distances, back: Distances) -> float: ...


class HD(_SegmentationDistance):
    """The Hausdorff distance between all the pixels of a class, averaged over the classes other than 0.

    Args:
        method: "standard" is the largest distance from either mask to the other, "modified" the larger
            of the two mean distances.

    Example:
        >>> HD(spacing=0.5)([[1, 0, 0, 0]], [[1, 1, 0, 1]])
        1.5
    """

    solid = True

    def summarise(self, forth: Distances, back: Distances) -> float:
        if self.method == "modified":
            return max(forth.total() / forth.size, back.total() / back.size)
        return max(forth.largest(), back.largest())


class HD95(_SegmentationDistance):
    """The larger of the two 95th percentiles of the distances from one boundary to the other."""

    def summarise(self, forth: Distances, back: Distances) -> float:
        return max(forth.percentile(95), back.percentile(95))


class ASSD(_SegmentationDistance):
    """The mean distance to the other boundary, over the pixels of both boundaries."""

    def summarise(self, forth: Distances, back: Distances) -> float:
        return (forth.total() + back.total()) / (forth.size + back.size)
