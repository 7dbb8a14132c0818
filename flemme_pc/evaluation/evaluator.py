"""Metrics over a data set, batch by batch and across processes."""

import math
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor, distributed

from flemme_pc.common.options import check_flag, is_number
from flemme_pc.common.registry import DATA_FORMS, Entry, find_name, keyed
from flemme_pc.evaluation.predictions import Decision
from flemme_pc.evaluation.scoring import Reading, Scorer, mean, settle
from flemme_pc.metrics import METRICS, Metric, Pair, get_metric
from flemme_pc.metrics.base import count_non_finite, view_as_tensor

Batch = Tensor | np.ndarray | Sequence[Any]


_Reading = Reading  # as a pickled evaluator of version 0.1.0 names it


class Summary(NamedTuple):
    """One metric over a data set."""

    mean: float  # inf or NaN as soon as one sample is
    finite_mean: float  # over the other samples; NaN if there are none
    samples: int
    non_finite: int


def _pair_unless_diverged(x: Any, y: Any) -> Pair | None:
    """A prediction with NaN or inf only makes its sample undefined, lest it end one rank of a long run."""
    try:
        return Pair(x, y)
    except ValueError:
        if count_non_finite(view_as_tensor(x, "x")):
            return None
        raise


class Evaluator:
    """The mean of each metric over all the samples that `update` has seen.

    A float x has a channel axis and an integer x is a label map. Label metrics reduce the channels as the
    last three arguments say; all other metrics see the samples unchanged.

    Args:
        metrics: by result key, or a list of configuration entries.
        data_form: "img" for channels on axis 1, "pcd" for channels last.
        logits: foreground is above 0. Otherwise it is above 0.5, and values outside [0, 1] raise.
        exclusive: several channels are reduced by argmax. Otherwise each is a mask of its own.
        threshold: foreground is above this, whatever `logits` says.

    Example:
        >>> evaluator = Evaluator(["Dice", "ACC"])
        >>> evaluator.update([[1, 1, 1, 0], [0, 1, 1, 0]], [[1, 0, 0, 0], [0, 1, 1, 0]])
        >>> evaluator.compute()
        {'Dice': 0.75, 'ACC': 0.75}
    """

    def __init__(
        self,
        metrics: Mapping[str, Metric] | Iterable[Entry],
        data_form: str = "img",
        *,
        logits: bool = False,
        exclusive: bool = True,
        threshold: float | None = None,
    ) -> None:
        if not isinstance(metrics, Mapping):
            entries = keyed([metrics] if isinstance(metrics, str) else metrics, METRICS, "metric")
            metrics = {key: get_metric(entry) for key, entry in entries.items()}
        if not metrics or not all(isinstance(metric, Metric) for metric in metrics.values()):
            raise ValueError(
                f"metrics must be a list of entries or a mapping of names to metrics, got {metrics!r}"
            )
        if threshold is not None and not is_number(threshold):
            raise ValueError(f"threshold must be a finite number or None, got {threshold!r}")
        self.metrics: dict[str, Metric] = dict(metrics)
        self._decision = Decision(
            find_name(data_form, DATA_FORMS, "data_form"),
            check_flag(logits, "logits"),
            check_flag(exclusive, "exclusive"),
            threshold,
        )
        self._samples: list[list[Reading]] = []

    @property
    def scorer(self) -> Scorer:
        return Scorer(self.metrics, self._decision)

    def reset(self) -> None:
        """Forget every sample."""
        self._samples = []

    def update(self, x: Batch, y: Batch) -> None:
        """Score a batch, or two lists of samples that differ in size. If it raises, none of them is kept."""
        if len(x) != len(y):
            raise ValueError(f"x and y must hold the same number of samples, got {len(x)} and {len(y)}")
        readings = self.scorer.read_all(map(_pair_unless_diverged, x, y))
        self._samples += [list(each.values()) for each in readings]

    def per_sample(self) -> dict[str, list[float]]:
        """Every sample's value, rank after rank. Under `torch.distributed`, every rank must call this."""
        samples = self._samples
        if distributed.is_available() and distributed.is_initialized():
            shares: list[Any] = [None] * distributed.get_world_size()
            distributed.all_gather_object(shares, samples)
            samples = [sample for share in shares for sample in share]
        if not samples:
            raise RuntimeError("there are no samples to score: call update first")
        return dict(zip(self.metrics, map(settle, zip(*samples, strict=True)), strict=True))

    def summary(self) -> dict[str, Summary]:
        """The means, with the count of infinite or undefined samples. Every rank must call this."""
        summaries = {}
        for name, values in self.per_sample().items():
            finite = list(filter(math.isfinite, values))
            summaries[name] = Summary(mean(values), mean(finite), len(values), len(values) - len(finite))
        return summaries

    def compute(self) -> dict[str, float]:
        """Each metric's mean over the samples of all ranks. Every rank must call this."""
        summaries = self.summary()
        for name, summary in summaries.items():
            if summary.non_finite:
                warnings.warn(
                    f"{name} is infinite or undefined for {summary.non_finite} of {summary.samples} samples; "
                    f"the mean of the others is {summary.finite_mean:.6g}",
                    RuntimeWarning,
                    stacklevel=2,
                )
        return {name: summary.mean for name, summary in summaries.items()}
