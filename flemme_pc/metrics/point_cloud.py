"""Chamfer distance and EMD as metrics of one pair of clouds."""

import torch
from torch import Tensor

from flemme_pc import chamfer, emd
from flemme_pc._clouds import as_pairs
from flemme_pc._warnings import CONVERGED
from flemme_pc.metrics.base import Array, Metric, Pair

_NORMS = {"l2": 2, "l1": 1}


def clouds(pair: Pair) -> tuple[Tensor, Tensor]:
    """The pair as (N, D) and (M, D) floats. Integer coordinates become float64."""
    for name, cloud in (("x", pair.x), ("y", pair.y)):
        if cloud.ndim != 2:
            raise ValueError(f"{name} must be one cloud of shape (N, D), got {tuple(cloud.shape)}")
    x, y = (cloud if cloud.is_floating_point() else cloud.double() for cloud in (pair.x, pair.y))
    return x, y


def neighbors(pair: Pair, norm: int = 2) -> tuple[chamfer.Neighbors, chamfer.Neighbors]:
    """From x to y and from y to x. The search runs once for a pair, however many metrics read it."""
    return pair.shared(_search, norm)


def _search(pair: Pair, norm: int) -> tuple[chamfer.Neighbors, chamfer.Neighbors]:
    return chamfer.nearest_both_ways(*clouds(pair), norm=norm)


class CloudMetric(Metric):
    """Base of the metrics that compare two clouds, which may differ in size."""

    higher_is_better = False


class CD(CloudMetric):
    """The unsquared Chamfer distance: (mean a + mean b) / 2.

    Args:
        metric: "l2" for the Euclidean norm, "l1" for the Manhattan norm.
        direction: "bi", or "x_to_y" for mean a alone, or "y_to_x" for mean b.

    Example:
        >>> CD()([[0, 0]], [[0, 1], [0, 3]])
        1.5
    """

    def __init__(self, metric: str = "l2", direction: str = "bi") -> None:
        if metric not in _NORMS:
            raise ValueError(f"metric must be 'l2' or 'l1', got {metric!r}")
        chamfer.check_options(False, _NORMS[metric], direction)
        self.metric, self.direction = metric, direction

    def __call__(self, x: Array, y: Array) -> float:
        # On its own it has no search to share, and may need only one direction.
        return chamfer.chamfer_distance(
            *clouds(Pair(x, y)), squared=False, norm=_NORMS[self.metric], direction=self.direction
        ).item()

    def score(self, pair: Pair) -> float:
        a, b = (side.distance.mean().item() for side in neighbors(pair, _NORMS[self.metric]))
        return {"bi": (a + b) / 2, "x_to_y": a, "y_to_x": b}[self.direction]


class EMD(CloudMetric):
    """The true earth mover's distance, certified to 1e-6 of its value or 1e-12 of the pair's extent.

    Example:
        >>> EMD()([[0]], [[-1], [1]])
        1.0
    """

    _OPTIONS = emd.Options(squared=False, rtol=1e-6, floor=1e-12, eps=0.0, iters=None)

    def score(self, pair: Pair) -> float:
        x, y = clouds(pair)
        if x.device.type == "mps":  # which has no float64
            x, y = x.cpu(), y.cpu()
        cost, outputs = emd.solve(as_pairs(x.to(torch.float64), y, None, None), self._OPTIONS, warn=False)
        _, lower_bound, verdict, *_ = outputs
        if verdict.item() != CONVERGED:
            raise ArithmeticError(f"EMD could only be placed within [{lower_bound.item()}, {cost.item()}]")
        return cost.item()
