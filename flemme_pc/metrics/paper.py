"""What completion and reconstruction papers report, all read from one neighbour search.

a is the distance from each predicted point to the target, and b the reverse.
"""

import math
from numbers import Real

from torch import Tensor

from flemme_pc.losses import density_aware
from flemme_pc.metrics.base import Pair
from flemme_pc.metrics.point_cloud import CD, CloudMetric, neighbors


class CDL1(CD):
    """CD-L1: (mean a + mean b) / 2. Despite the name, the distances are Euclidean."""

    def __init__(self) -> None:
        super().__init__()


class CDL2(CloudMetric):
    """CD-L2: mean a² + mean b², not halved.

    Example:
        >>> CDL2()([[0, 0]], [[0, 1], [0, 3]])
        6.0
    """

    def score(self, pair: Pair) -> float:
        return sum(side.distance.square().mean().item() for side in neighbors(pair))


class FScore(CloudMetric):
    """The harmonic mean of precision and recall: the shares of a and of b strictly below a threshold.

    Args:
        threshold: a plain length in the clouds' units, neither squared nor a share of their size.

    Example:
        >>> FScore(2.5)([[0], [2]], [[0], [5], [7]])
        0.5
    """

    higher_is_better = True

    def __init__(self, threshold: float = 0.01) -> None:
        if not isinstance(threshold, Real) or not 0 < threshold < math.inf:
            raise ValueError(f"threshold must be a finite length above 0, got {threshold!r}")
        self.threshold: float = threshold

    def score(self, pair: Pair) -> float:
        precision, recall = (self._share_below(side.distance) for side in neighbors(pair))
        return 2 * precision * recall / (precision + recall) if precision + recall else 0.0

    def _share_below(self, distance: Tensor) -> float:
        # torch rounds the threshold to the distances' dtype; if that lowers it, equality is below too.
        is_lowered = distance.new_tensor(self.threshold, device="cpu").item() < self.threshold
        below = distance <= self.threshold if is_lowered else distance < self.threshold
        return below.count_nonzero().item() / len(distance)


class Hausdorff(CloudMetric):
    """max(max a, max b).

    Example:
        >>> Hausdorff()([[0, 0]], [[0, 1], [0, 3]])
        3.0
    """

    def score(self, pair: Pair) -> float:
        return max(side.distance.max().item() for side in neighbors(pair))


class DCD(CloudMetric):
    """The density-aware Chamfer distance, with the options of `DensityAwareChamferLoss`."""

    def __init__(self, alpha: float = 1000, n_lambda: float = 1) -> None:
        density_aware.check_options(alpha, n_lambda)
        self.alpha, self.n_lambda = alpha, n_lambda

    def score(self, pair: Pair) -> float:
        return density_aware.density_aware_distance(*neighbors(pair), self.alpha, self.n_lambda).item()
