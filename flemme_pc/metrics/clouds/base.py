"""What the metrics of clouds share: pairs joined into batches, each of which is searched once."""

import math
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import TypeGuard

from torch import Tensor

from flemme_pc.distances import chamfer
from flemme_pc.distances.chamfer import Neighbors
from flemme_pc.metrics.base import Metric, Pair
from flemme_pc.ops import Partners
from flemme_pc.ops.clouds import Pairs, Stack, as_pairs, check_size

Size = Tensor | int

# An auction takes about 200 bytes for a point of three coordinates, so a batch needs about 1 GB.
_COORDINATES_PER_BATCH = 2**24


def _checked(pair: Pair) -> Pairs:
    """As a batch of one. Integer coordinates become float64."""
    clouds = []
    for name, cloud in (("x", pair.x), ("y", pair.y)):
        if cloud.ndim != 2:
            raise ValueError(f"{name} must be one cloud of shape (N, D), got {tuple(cloud.shape)}")
        check_size(name, cloud.shape)  # before a copy is made
        clouds.append(cloud if cloud.is_floating_point() else cloud.double())
    return as_pairs(clouds[0], clouds[1])


class CloudBatch:
    """Pairs of clouds of one kind. Metrics that score the same batch share its neighbour search."""

    def __init__(self, *pairs: Pair) -> None:
        checked = [_checked(pair) for pair in pairs]
        self.pairs = checked[0]
        if len(checked) > 1:
            self.pairs = Stack.of([p.x[0] for p in checked]).against(Stack.of([p.y[0] for p in checked]))
        self._partners: dict[int, Partners] = {}
        self._neighbors: dict[int, list[Neighbors]] = {}

    def partners(self, norm: int, direction: str = "bi") -> Partners:
        """A search in both directions is kept, and then serves a single direction too."""
        if norm not in self._partners:
            if direction != "bi":
                return chamfer.search(self.pairs, norm, direction)
            self._partners[norm] = chamfer.search(self.pairs, norm, direction)
        to_y, to_x = self._partners[norm]
        return Partners(None if direction == "y_to_x" else to_y, None if direction == "x_to_y" else to_x)

    def neighbors(self, norm: int) -> list[Neighbors]:
        """From x to y, and from y to x."""
        if norm not in self._neighbors:
            self._neighbors[norm] = chamfer.neighbors(self.pairs, self.partners(norm), norm)
        return self._neighbors[norm]


def in_batches(pairs: Mapping[int, Pair]) -> Iterator[tuple[list[int], CloudBatch]]:
    """Batches of numbered pairs, with their numbers. Padding at most doubles a cloud's size."""
    kinds = defaultdict(list)
    for number, pair in pairs.items():
        x, y = pair.x, pair.y
        room = tuple(1 << (cloud.numel() - 1).bit_length() for cloud in (x, y))
        kinds[room, x.dtype, y.dtype, x.device, x.shape[1:]].append(number)
    for (room, *_), numbers in kinds.items():
        step = max(_COORDINATES_PER_BATCH // sum(room), 1)
        for start in range(0, len(numbers), step):
            chosen = numbers[start : start + step]
            yield chosen, CloudBatch(*(pairs[number] for number in chosen))


class CloudMetric(Metric):
    """Base of the metrics that compare two clouds, which may differ in size."""

    higher_is_better = False
    is_symmetric = True

    @abstractmethod
    def measure(self, batch: CloudBatch) -> Tensor:
        """The (B,) values."""

    def score_batch(self, batch: CloudBatch) -> list[float]:
        values = self.measure(batch).tolist()
        if not all(map(math.isfinite, values)):
            raise OverflowError("the clouds are so far apart that their distances overflow: use larger units")
        return values

    def score(self, pair: Pair) -> float:
        return self.score_batch(pair.shared(CloudBatch))[0]


def scores_batches(metric: Metric) -> TypeGuard[CloudMetric]:
    """A subclass with a `score` of its own must get its pairs one by one."""
    return type(metric).score is CloudMetric.score


class NeighborMetric(CloudMetric):
    """Base of the metrics that are read from each point's nearest neighbour in the other cloud."""

    norm = 2

    @abstractmethod
    def formula(self, to_y: Neighbors, to_x: Neighbors, n: Size, m: Size) -> Tensor:
        """Reduces the last axis. x has n points and y has m; any padding has distance 0 and index -1."""

    def measure(self, batch: CloudBatch) -> Tensor:
        to_y, to_x = batch.neighbors(self.norm)
        return self.formula(to_y, to_x, *batch.pairs.sizes())
