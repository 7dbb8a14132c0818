"""The matrix of distances between two sets of clouds."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, distributed

from flemme_pc.common.registry import build
from flemme_pc.metrics.clouds.base import NeighborMetric
from flemme_pc.metrics.clouds.paper import CLOUD_METRICS, EMD
from flemme_pc.metrics.sets.clouds import Clouds, CloudSet
from flemme_pc.metrics.sets.work import Work

Distance = EMD | NeighborMetric


def pairwise(
    xs: Clouds,
    ys: Clouds | None = None,
    *,
    distance: str = "CD",
    group: "distributed.ProcessGroup | None" = None,
    progress: bool = True,
    **options: Any,
) -> Tensor:
    """The (len(xs), len(ys)) matrix of a metric between every cloud of xs and every cloud of ys.

    It lies on the clouds' device, and has gradients. A cloud with NaN or inf makes its own entries NaN.

    Args:
        xs: a (K, N, D) array or tensor, or a list of (N, D) clouds, which may differ in size.
        ys: likewise. None compares xs with itself, each pair once.
        distance: "CD", "CD-L1", "CD-L2", "FScore", "Hausdorff", "DCD" or "EMD".
        group: shares the work among these ranks. Each passes the same clouds, and gets the whole matrix.
        progress: show a bar on a terminal, once a second has passed.
        options: the metric's own, such as `threshold` for FScore or `rtol` for EMD.

    Example:
        >>> pairwise(torch.tensor([[[0.0], [2]], [[1], [5]]]), distance="EMD")
        tensor([[0., 2.],
                [2., 0.]])
    """
    metric = named_distance(distance, options)
    clouds = CloudSet({"xs": xs} if ys is None or ys is xs else {"xs": xs, "ys": ys}, finite=False)
    rows, columns = clouds.counts[0], clouds.counts[-1]
    is_mirrored = len(clouds.counts) == 1 and metric.is_symmetric
    i, j = torch.triu_indices(rows, columns, 0 if is_mirrored else -rows)
    pairs = i, j + len(clouds) - columns
    work = Work(clouds, metric, group, progress)
    with work.bar:
        if isinstance(metric, EMD):
            values = work.certify_emd(metric.rtol, *pairs).cost
        else:
            (values,) = work.neighbor_metrics([metric], *pairs)
    matrix = mirrored(values, i, j, rows) if is_mirrored else values.view(rows, columns)
    return matrix.to(clouds.dtype).to(clouds.home)


def named_distance(name: str, options: Mapping[str, Any]) -> Distance:
    metric = build({**options, "name": name}, CLOUD_METRICS, "distance")
    assert isinstance(metric, Distance)
    return metric


def mirrored(values: Tensor, i: Tensor, j: Tensor, size: int) -> Tensor:
    """The matrix with `values` at (i, j) and at (j, i), and infinity elsewhere."""
    return values.new_full((size, size), torch.inf).index_put_((i, j), values).index_put_((j, i), values)
