"""The largest, the sum and the percentiles of many pixels' distances, most of which are only counted."""

import math
from collections.abc import Callable
from functools import cached_property

from torch import Tensor


class Distances:
    """The distances from `size` pixels. Those that are neither near nor far are 0.

    Args:
        near: what a sweep settled, as (distance, how many pixels) in ascending order.
        far_count: how many are larger than those.
        search: gives the far ones. It runs only if a statistic needs them.
    """

    def __init__(
        self, size: int, near: list[tuple[float, int]], far_count: int, search: Callable[[], Tensor]
    ) -> None:
        self.size, self._near, self._far_count, self._search = size, near, far_count, search

    def largest(self) -> float:
        if self._far_count:
            return self._far.max().item()
        return self._near[-1][0] if self._near else 0.0

    def total(self) -> float:
        far = self._far.sum().item() if self._far_count else 0.0
        return far + math.fsum(distance * count for distance, count in self._near)

    def percentile(self, percent: int) -> float:
        """Interpolated linearly between ranks, as NumPy does by default."""
        rank, remainder = divmod((self.size - 1) * percent, 100)
        lower = self._nth_largest(self.size - rank)
        upper = self._nth_largest(self.size - rank - 1) if remainder else lower
        return lower + (upper - lower) * remainder / 100

    def _nth_largest(self, n: int) -> float:
        n -= self._far_count
        if n <= 0:
            return self._far.kthvalue(1 - n).values.item()
        for distance, count in reversed(self._near):
            n -= count
            if n <= 0:
                return distance
        return 0.0

    @cached_property
    def _far(self) -> Tensor:
        return self._search()
