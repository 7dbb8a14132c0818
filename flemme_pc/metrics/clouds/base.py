"""Chamfer distance and EMD as metrics of one pair of clouds."""

import math
from abc import abstractmethod
from collections.abc import Callable

from torch import Tensor

from flemme_pc.distances import chamfer, emd
from flemme_pc.distances.chamfer import Neighbors
from flemme_pc.metrics.base import Array, Metric, Pair, on_one_device, view_as_tensor
from flemme_pc.ops.clouds import Pairs, as_pairs, check_size
from flemme_pc.ops.notices import UNFINISHED

Size = Tensor | int

_NORMS = {"l2": 2, "l1": 1}


def clouds(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """As (N, D) and (M, D) floats. Integer coordinates become float64."""
    if x.ndim != 2 or y.ndim != 2:
        name, cloud = ("x", x) if x.ndim != 2 else ("y", y)
        raise ValueError(f"{name} must be one cloud of shape (N, D), got {tuple(cloud.shape)}")
    return x if x.is_floating_point() else _widened("x", x), y if y.is_floating_point() else _widened("y", y)


def _widened(name: str, cloud: Tensor) -> Tensor:
    check_size(name, cloud.shape)  # before a copy is made
    return cloud.double()


def _alone(measure: Callable[[Tensor, Tensor], float], x: Array, y: Array) -> float:
    """Scores a pair that no other metric shares. The kernels see NaN and inf, which spares a pass."""
    value = measure(*clouds(*on_one_device(x, y, view_as_tensor)))
    if math.isnan(value):
        Pair(x, y)  # raises, and names the cloud
    return _finite(value)


def _finite(value: float) -> float:
    if not math.isfinite(value):
        raise OverflowError("the clouds are so far apart that their distances overflow: use larger units")
    return value


def neighbors(pair: Pair, norm: int = 2) -> tuple[Neighbors, Neighbors]:
    """From x to y and from y to x. The search runs once for a pair, however many metrics read it."""
    return pair.shared(_search, norm)


def _search(pair: Pair, norm: int) -> tuple[Neighbors, Neighbors]:
    return chamfer.nearest_both_ways(*clouds(pair.x, pair.y), norm=norm)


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
        return _finite(self.formula(to_y, to_x, pair.x.shape[0], pair.y.shape[0]).item())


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
        if not isinstance(metric, str) or metric not in _NORMS:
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
        return _alone(self._measure, x, y)

    def _measure(self, x: Tensor, y: Tensor) -> float:
        return chamfer.solve(as_pairs(x, y, None, None), False, self.norm, self.direction).item()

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
        self._options = self._OPTIONS._replace(rtol=self.rtol)

    def __call__(self, x: Array, y: Array) -> float:
        return _alone(self._measure, x, y)

    def score(self, pair: Pair) -> float:
        return _finite(self._measure(*clouds(pair.x, pair.y)))

    def _measure(self, x: Tensor, y: Tensor) -> float:
        if x.is_mps:  # which has no float64
            x, y = x.cpu(), y.cpu()
        cost, lower_bound, verdict = self.solve(as_pairs(x, y, None, None))
        if verdict.item() == UNFINISHED:
            raise self.failure(lower_bound.item(), cost.item())
        return cost.item()

    def solve(self, pairs: Pairs) -> tuple[Tensor, Tensor, Tensor]:
        """The (B,) costs and lower bounds, in float64, and the auction's verdicts."""
        in_float64 = Pairs(pairs.x.double(), pairs.y.double(), pairs.x_lengths, pairs.y_lengths)
        cost, outputs = emd.solve(in_float64, self._options, warn=False)
        return cost, outputs[1], outputs[2]

    @staticmethod
    def failure(lower_bound: float, cost: float) -> ArithmeticError:
        return ArithmeticError(f"EMD could only be placed within [{lower_bound}, {cost}]")
