"""Scoring samples before it is known whether their data set is binary."""

import math
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from flemme_pc.evaluation.predictions import Decision, instances, label_layers
from flemme_pc.metrics import InstanceAP, Metric, Pair
from flemme_pc.metrics.clouds.base import in_batches, scores_batches
from flemme_pc.metrics.images.label_maps import Labels
from flemme_pc.metrics.images.labels import ClassMetric, LabelMetric


class Reading(NamedTuple):
    """One sample's value if the data set has several classes, and its value if the data set is binary."""

    as_classes: float
    as_binary: float | None  # None if this sample shows that the data set is not binary


def settle(readings: Sequence[Reading]) -> list[float]:
    """One metric's value for each sample of a whole data set."""
    as_classes, as_binary = zip(*readings, strict=True)
    return list(as_classes if None in as_binary else as_binary)


class Scorer(NamedTuple):
    """Metrics by name, and how a prediction becomes labels for those that need them."""

    metrics: Mapping[str, Metric]
    decision: Decision

    def read(self, pair: Pair) -> dict[str, Reading]:
        return {name: self._read(metric, pair) for name, metric in self.metrics.items()}

    def read_all(self, samples: Iterable[Pair | None]) -> list[dict[str, Reading]]:
        """`read` of each pair, or NaN for None. Clouds are scored a batch at a time, in one native call."""
        batched = {name: metric for name, metric in self.metrics.items() if scores_batches(metric)}
        others = self._replace(metrics={name: m for name, m in self.metrics.items() if name not in batched})
        readings, clouds = [], {}
        for number, pair in enumerate(samples):
            readings.append(dict.fromkeys(self.metrics, Reading(math.nan, math.nan)))
            if pair is not None:
                readings[number] |= others.read(pair)
                if batched:
                    clouds[number] = pair
        for numbers, batch in in_batches(clouds):
            for name, metric in batched.items():
                for number, value in zip(numbers, metric.score_batch(batch), strict=True):
                    readings[number][name] = Reading(value, value)
        return readings

    def _read(self, metric: Metric, pair: Pair) -> Reading:
        if isinstance(metric, LabelMetric):
            layers = pair.shared(label_layers, self.decision)
            if len(layers) == 1:
                return _read_labels(metric, layers[0])
            value = _mean_over_masks(metric, layers)
        elif isinstance(metric, InstanceAP):
            value = metric.score(pair.shared(instances, self.decision, metric.channel_dim))
        else:
            value = metric.score(pair)
        return Reading(value, value)


def _read_labels(metric: LabelMetric, labels: Labels) -> Reading:
    pinned = metric.pinned_choice(labels)
    if pinned is not None:
        value = metric.score_labels(labels.foreground() if pinned else labels, pinned)
        return Reading(value, value)
    as_binary = metric.score_labels(labels.foreground(), True) if labels.are_masks else None
    return Reading(metric.score_labels(labels, False), as_binary)


def mean(values: list[float]) -> float:
    if all(map(math.isfinite, values)):
        return fmean(values) if values else math.nan
    return sum(values)


def _mean_over_masks(metric: LabelMetric, layers: list[Labels]) -> float:
    """Each layer is one class, and may overlap the others."""
    if not all(layer.are_masks for layer in layers):
        raise ValueError("y must hold a binary mask in each channel, since the classes may overlap")
    masks = [layer.foreground() for layer in layers]
    if not isinstance(metric, ClassMetric):
        return mean([metric.score_labels(mask, True) for mask in masks])
    first = 1 if metric.include_background is False else 0
    parts = [part for mask in masks[first:] for part in metric.score_classes(mask, False).values()]
    return mean(parts) if parts else metric.perfect
