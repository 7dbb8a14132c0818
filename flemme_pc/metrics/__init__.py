"""Metrics: callables that score one sample, `metric(x, y) -> float`, on the tensors' device."""

from collections.abc import Callable

from flemme_pc.metrics.base import Metric, Pair, score_all
from flemme_pc.registry import Entry, build

__all__ = [
    "METRICS",
    "Metric",
    "Pair",
    "get_metric",
    "score_all",
]

METRICS: dict[str, Callable[..., Metric]] = {}


def get_metric(entry: Entry) -> Metric:
    """Build the metric that a configuration entry names; `entry` is left unchanged.

    Args:
        entry: a name from `METRICS` in any case, or a mapping with "name" and the metric's options.
    """
    return build(entry, METRICS, "metric")
