"""MMD, COV and 1-NNA: how well a set of generated clouds matches a set of references."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor, distributed

from flemme_pc.metrics.clouds.base import NeighborMetric
from flemme_pc.metrics.clouds.paper import EMD
from flemme_pc.metrics.sets.clouds import Clouds, CloudSet
from flemme_pc.metrics.sets.contenders import emd_upper_bounds
from flemme_pc.metrics.sets.matrix import Distance, mirrored, named_distance
from flemme_pc.metrics.sets.work import Work


class GenerationScores(NamedTuple):
    """Ties for the nearest cloud go to the first, with generated clouds before references.

    Attributes:
        mmd: the mean, over the references, of the distance to the nearest generated cloud. Lower is better.
        cov: the share of references that are the nearest reference of some generated cloud. Higher is better.
        nna: the share of all clouds whose nearest other cloud is in their own set. 0.5 is best.
    """

    mmd: float
    cov: float
    nna: float


def generation_scores(
    generated: Clouds,
    reference: Clouds,
    distance: str = "CD-L2",
    *,
    group: "distributed.ProcessGroup | None" = None,
    progress: bool = True,
    **options: Any,
) -> GenerationScores:
    """MMD, COV and 1-NNA, as the exact matrix of distances gives them. The arguments are `pairwise`'s.

    Example:
        >>> generation_scores([[[0.0]], [[1.0]]], [[[3.0]], [[9.0]]], "EMD")
        GenerationScores(mmd=5.0, cov=0.5, nna=0.75)
    """
    metrics = {distance: named_distance(distance, options)}
    return scores_by_distance(generated, reference, metrics, group, progress)[distance]


def scores_by_distance(
    generated: Clouds,
    reference: Clouds,
    metrics: Mapping[str, Distance],
    group: "distributed.ProcessGroup | None",
    progress: bool,
) -> dict[str, GenerationScores]:
    """`generation_scores` for several distances. Those of one norm share their neighbour searches."""
    by_norm: dict[int, dict[str, NeighborMetric]] = {}
    for name, metric in metrics.items():
        if not metric.is_symmetric:
            raise ValueError(f"generation scores need a distance that is the same both ways, got {metric!r}")
        if isinstance(metric, NeighborMetric):
            by_norm.setdefault(metric.norm, {})[name] = metric
    clouds = CloudSet({"generated": generated, "reference": reference}, finite=True)
    scores = {}
    work = Work(clouds, metrics, group, progress)
    with work.bar:
        for sharing in by_norm.values():
            i, j = torch.triu_indices(len(clouds), len(clouds), 1)
            for name, values in zip(sharing, work.neighbor_metrics([*sharing.values()], i, j), strict=True):
                sign = -1 if sharing[name].higher_is_better else 1
                mmd, cov, nna = _scores(mirrored(sign * values, i, j, len(clouds)), clouds.counts[0])
                scores[name] = GenerationScores(sign * mmd + 0.0, cov, nna)
        for name, metric in metrics.items():
            if isinstance(metric, EMD):
                scores[name] = _scores(emd_upper_bounds(work, metric.rtol), clouds.counts[0])
    return {name: scores[name] for name in metrics}


def _scores(matrix: Tensor, generated: int) -> GenerationScores:
    """From the distances among all clouds, the generated ones first, with infinity on the diagonal."""
    across = matrix[:generated, generated:]
    is_own = (matrix.argmin(1) < generated) == (torch.arange(len(matrix)) < generated)
    return GenerationScores(
        mmd=across.amin(0).mean().item(),
        cov=len(across.argmin(1).unique()) / across.shape[1],
        nna=int(is_own.sum()) / len(matrix),
    )
