"""SegARI: whether two masks split an image into the same regions."""

import torch
from torch import Tensor

from flemme_pc.common.options import check_flag
from flemme_pc.images.layout import in_memory_order
from flemme_pc.metrics.images.components import label_each
from flemme_pc.metrics.images.contingency import Contingency, contingency
from flemme_pc.metrics.images.label_maps import Labels
from flemme_pc.metrics.images.labels import LabelMetric


def _pairs_within(sizes: Tensor) -> int:
    return sum(size * (size - 1) for size in sizes.tolist()) // 2


def adjusted_rand_index(table: Contingency) -> float:
    """Hubert and Arabie's index, in Python's integers: its products pass 2⁶³ at 80,000 pixels."""
    in_both, in_x, in_y = (_pairs_within(sizes) for sizes in (table.counts, table.x_sizes, table.y_sizes))
    if in_both == in_x == in_y:
        return 1.0
    pairs = _pairs_within(table.counts.sum(0, keepdim=True))
    return 2 * (pairs * in_both - in_x * in_y) / (pairs * (in_x + in_y) - 2 * in_x * in_y)


class SegARI(LabelMetric):
    """The adjusted Rand index between the connected components of two binary masks.

    Components are 8- or 26-connected, and the background is one cluster.

    Args:
        boundary: the masks draw the lines between regions, so invert them first.
        dim: 2 for images, 3 for volumes.

    Example:
        >>> wall, broken = [[0, 1, 0]] * 3, [[0, 1, 0], [0, 0, 0], [0, 1, 0]]
        >>> SegARI()(wall, wall), round(SegARI()(broken, wall), 2)
        (1.0, 0.15)
    """

    higher_is_better = True

    def __init__(self, boundary: bool = True, dim: int = 2, channel_dim: int | None = None) -> None:
        if dim not in (2, 3):
            raise ValueError(f"dim must be 2 or 3, got {dim!r}")
        super().__init__(channel_dim, num_classes=2)
        self.boundary = check_flag(boundary, "boundary")
        self.dim = dim

    def score_labels(self, labels: Labels, binary: bool) -> float:
        if labels.x.ndim != self.dim:
            raise ValueError(
                f"x and y must have {self.dim} axes in SegARI(dim={self.dim}), got shape "
                f"{tuple(labels.x.shape)}: set dim=3 for a volume, or channel_dim for a channel axis"
            )
        masks = torch.stack(tuple(in_memory_order(labels.x, labels.y))).contiguous().view(torch.bool)
        components = label_each(~masks if self.boundary else masks)
        return adjusted_rand_index(contingency(components[0], components[1]))
