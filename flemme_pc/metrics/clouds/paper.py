"""The metrics that papers report. a is the distance from each x to its nearest y, and b the reverse."""

from collections.abc import Callable

import torch
from torch import Tensor

from flemme_pc.common.options import check_not_negative, check_positive
from flemme_pc.distances import chamfer, costs, density_aware, emd
from flemme_pc.distances.chamfer import Neighbors
from flemme_pc.metrics.clouds.base import CloudBatch, CloudMetric, NeighborMetric, Size

_NORMS = {"l2": 2, "l1": 1}


class EMD(CloudMetric):
    """The true earth mover's distance, certified to `rtol` of its value or 1e-12 of the pair's extent.

    Example:
        >>> EMD()([[0]], [[-1], [1]])
        1.0
    """

    def __init__(self, rtol: float = emd.EXACT.rtol) -> None:
        check_not_negative(rtol, "rtol")
        self.rtol = float(rtol)

    def measure(self, batch: CloudBatch) -> Tensor:
        return emd.certify(batch.pairs, self.rtol).checked().cost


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
    def norm(self) -> int:  # type: ignore[override]
        return _NORMS[self.metric]

    @property
    def is_symmetric(self) -> bool:  # type: ignore[override]
        return self.direction == "bi"

    def measure(self, batch: CloudBatch) -> Tensor:
        """The mean in one native pass, without the distances that `formula` reads."""
        partners = batch.partners(self.norm, self.direction)
        return costs.mean_cost(batch.pairs, partners, chamfer.cost_for(self.norm, squared=False))

    def formula(self, to_y: Neighbors, to_x: Neighbors, n: Size, m: Size) -> Tensor:
        a, b = to_y.distance.sum(-1) / n, to_x.distance.sum(-1) / m
        return (a + b) / 2 if self.direction == "bi" else a if self.direction == "x_to_y" else b


class CDL1(CD):
    """CD-L1: (mean a + mean b) / 2. Despite the name, the distances are Euclidean."""

    def __init__(self) -> None:
        super().__init__()


class CDL2(NeighborMetric):
    """CD-L2: mean a² + mean b², not halved.

    Example:
        >>> CDL2()([[0, 0]], [[0, 1], [0, 3]])
        6.0
    """

    def formula(self, to_y: Neighbors, to_x: Neighbors, n: Size, m: Size) -> Tensor:
        return to_y.distance.square().sum(-1) / n + to_x.distance.square().sum(-1) / m


class FScore(NeighborMetric):
    """The harmonic mean of precision and recall: the shares of a and of b strictly below a threshold.

    Args:
        threshold: a plain length in the clouds' units, neither squared nor a share of their size.

    Example:
        >>> FScore(2.5)([[0], [2]], [[0], [5], [7]])
        0.5
    """

    higher_is_better = True

    def __init__(self, threshold: float = 0.01) -> None:
        self.threshold = check_positive(threshold, "threshold")

    def formula(self, to_y: Neighbors, to_x: Neighbors, n: Size, m: Size) -> Tensor:
        precision, recall = self._share_below(to_y.distance, n), self._share_below(to_x.distance, m)
        return (2 * precision * recall / (precision + recall)).nan_to_num(0.0)

    def _share_below(self, distance: Tensor, size: Size) -> Tensor:
        # torch rounds the threshold to the distances' dtype; if that lowers it, equality is below too.
        is_lowered = distance.new_tensor(self.threshold, device="cpu").item() < self.threshold
        beyond = distance > self.threshold if is_lowered else distance >= self.threshold
        return (size - beyond.sum(-1)).to(distance.dtype) / size


class Hausdorff(NeighborMetric):
    """max(max a, max b).

    Example:
        >>> Hausdorff()([[0, 0]], [[0, 1], [0, 3]])
        3.0
    """

    def formula(self, to_y: Neighbors, to_x: Neighbors, n: Size, m: Size) -> Tensor:
        return torch.maximum(to_y.distance.amax(-1), to_x.distance.amax(-1))


class DCD(NeighborMetric):
    """The density-aware Chamfer distance, with the options of `DensityAwareChamferLoss`."""

    def __init__(self, alpha: float = 1000, n_lambda: float = 1) -> None:
        density_aware.check_options(alpha, n_lambda)
        self.alpha, self.n_lambda = alpha, n_lambda

    def formula(self, to_y: Neighbors, to_x: Neighbors, n: Size, m: Size) -> Tensor:
        return density_aware.density_aware_distance(to_y, to_x, self.alpha, self.n_lambda)


CLOUD_METRICS: dict[str, Callable[..., CloudMetric]] = {
    "CD": CD,
    "Chamfer": CD,
    "EMD": EMD,
    "CD-L1": CDL1,
    "CD-L2": CDL2,
    "FScore": FScore,
    "Hausdorff": Hausdorff,
    "DCD": DCD,
}
