"""Chamfer distance and EMD as metrics of one pair of clouds."""

from abc import abstractmethod

from torch import Tensor

from flemme_pc import chamfer, emd
from flemme_pc._clouds import Pairs, as_pairs
from flemme_pc._warnings import CONVERGED
from flemme_pc.chamfer import Neighbors
from flemme_pc.metrics.base import Array, Metric, Pair

Size = Tensor | int

_NORMS = {"l2": 2, "l1": 1}


def clouds(pair: Pair) -> tuple[Tensor, Tensor]:
    """The pair as (N, D) and (M, D) floats. Integer coordinates become float64."""
    for name, cloud in (("x", pair.x), ("y", pair.y)):
        if cloud.ndim != 2:
            raise ValueError(f"{name} must be one cloud of shape (N, D), got {tuple(cloud.shape)}")
    x, y = (cloud if cloud.is_floating_point() else cloud.double() for cloud in (pair.x, pair.y))
    return x, y


def neighbors(pair: Pair, norm: int = 2) -> tuple[Neighbors, Neighbors]:
    """From x to y and from y to x. The search runs once for a pair, however many metrics read it."""
    return pair.shared(_search, norm)


def _search(pair: Pair, norm: int) -> tuple[Neighbors, Neighbors]:
    return chamfer.nearest_both_ways(*clouds(pair), norm=norm)


class CloudMetric(Metric):
    """Base of the metrics that compare two clouds, which may differ in size."""

    higher_is_better = False

    @property
    def is_symmetric(self) -> bool:
        return True


class NeighborMetric(CloudMetric):
    """Base of the metrics that are read from each point's nearest neighbour in the other cloud."""

    @property
    def norm(self) -> int:
        return 2

    @abstractmethod
    def formula(self, to_y: Neighbors, to_x: Neighbors, n: Size, m: Size) -> Tensor:
        """Reduces the last axis. x has n points and y has m; any padding has distance 0 and index -1."""

    def score(self, pair: Pair) -> float:
        to_y, to_x = neighbors(pair, self.norm)
        return self.formula(to_y, to_x, pair.x.shape[0], pair.y.shape[0]).item()


class CD(NeighborMetric):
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

    @property
    def norm(self) -> int:
        return _NORMS[self.metric]

    @property
    def is_symmetric(self) -> bool:
        return self.direction == "bi"

    def __call__(self, x: Array, y: Array) -> float:
        # On its own it has no search to share, and may need only one direction.
        return chamfer.chamfer_distance(
            *clouds(Pair(x, y)), squared=False, norm=self.norm, direction=self.direction
        ).item()

    def formula(self, to_y: Neighbors, to_x: Neighbors, n: Size, m: Size) -> Tensor:
        a, b = to_y.distance.sum(-1) / n, to_x.distance.sum(-1) / m
        return {"bi": (a + b) / 2, "x_to_y": a, "y_to_x": b}[self.direction]


class EMD(CloudMetric):
    """The true earth mover's distance, certified to `rtol` of its value or 1e-12 of the pair's extent.

    Example:
        >>> EMD()([[0]], [[-1], [1]])
        1.0
    """

    _OPTIONS = emd.Options(squared=False, rtol=1e-6, floor=1e-12, eps=0.0, iters=None)

    def __init__(self, rtol: float = _OPTIONS.rtol) -> None:
        self.rtol = emd.checked_options(False, rtol, 0.0, None).rtol

    def score(self, pair: Pair) -> float:
        x, y = clouds(pair)
        if x.device.type == "mps":  # which has no float64
            x, y = x.cpu(), y.cpu()
        cost, lower_bound, converged = self.solve(as_pairs(x, y, None, None))
        if not converged.item():
            raise self.failure(lower_bound.item(), cost.item())
        return cost.item()

    def solve(self, pairs: Pairs) -> tuple[Tensor, Tensor, Tensor]:
        """The (B,) costs and lower bounds, in float64, and whether they are within `rtol`."""
        pairs = pairs._replace(x=pairs.x.double(), y=pairs.y.double())
        cost, outputs = emd.solve(pairs, self._OPTIONS._replace(rtol=self.rtol), warn=False)
        _, lower_bound, verdict, *_ = outputs
        return cost, lower_bound, verdict == CONVERGED

    @staticmethod
    def failure(lower_bound: float, cost: float) -> ArithmeticError:
        return ArithmeticError(f"EMD could only be placed within [{lower_bound}, {cost}]")
