"""Which metrics `compare` computes."""

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import Any

import yaml

from flemme_pc import config
from flemme_pc.cli import kinds
from flemme_pc.cli.arguments import CLOUD_METRICS, IMAGE_METRICS, MASK_METRICS
from flemme_pc.cli.images import looks_like_labels, takes_labels
from flemme_pc.cli.options import CompareOptions
from flemme_pc.common.registry import keyed
from flemme_pc.evaluation.predictions import Decision
from flemme_pc.evaluation.scoring import Scorer
from flemme_pc.io.errors import naming
from flemme_pc.metrics import METRICS, get_metric
from flemme_pc.metrics.clouds.base import CloudMetric


def select(
    options: CompareOptions, xs: Sequence[Path], ys: Sequence[Path], notes: list[str]
) -> tuple[list[Scorer], bool]:
    """The scorers, and whether the files are to be read as clouds."""
    chosen = _from_list(options.metrics or "", options.threshold)
    if options.config:
        chosen = _from_config(options.config, options.threshold)
    are_clouds = kinds.are_clouds(xs, ys, any(map(_has_cloud_metric, chosen)) if chosen else None, options)
    kinds.check_options(are_clouds, options)
    kind = kinds.kind_name(are_clouds)
    if not chosen:
        chosen = _from_list(CLOUD_METRICS if are_clouds else _image_defaults(ys), options.threshold)

    of_labels = any(takes_labels(metric) for each in chosen for metric in each.metrics.values())
    if options.foreground_above is not None and not of_labels:
        raise ValueError("--foreground-above is for metrics of masks: add one, such as Dice, to --metrics")

    suited = [each for each in chosen if _has_cloud_metric(each) == are_clouds]
    unsuited = ", ".join(name for each in chosen if each not in suited for name in each.metrics)
    if unsuited and not (options.config and suited):
        raise ValueError(f"cannot score {kind} with {unsuited}: see 'flemme-pc compare --help'")
    if unsuited:
        notes.append(f"left out, as they do not score {kind}: {unsuited}")
    return suited, are_clouds


def parse_metrics(text: str) -> list[dict[str, Any]]:
    """Configuration entries from the text of `--metrics`.

    Example:
        >>> parse_metrics("CD, HD:spacing=[2,1]:method=modified")
        [{'name': 'CD'}, {'name': 'HD', 'spacing': [2, 1], 'method': 'modified'}]
    """
    entries = []
    for item in filter(str.strip, re.split(r",(?![^\[]*\])", text)):
        name, *options = item.split(":")
        if not all("=" in option for option in options):
            raise ValueError(f"a metric's options are written NAME:option=value, got {item!r}")
        pairs = (option.split("=", 1) for option in options)
        try:
            entries.append({"name": name.strip()} | {key.strip(): yaml.safe_load(v) for key, v in pairs})
        except yaml.YAMLError:
            raise ValueError(
                f"an option's value must be a number, a word or a [list], got {item!r}"
            ) from None
    return entries


def _from_list(text: str, threshold: float | None) -> list[Scorer]:
    """A scorer for each run of metrics that read their files alike."""
    entries = parse_metrics(text)
    if threshold is not None and entries:
        f_scores = [e for e in entries if e["name"].lower() == "fscore" and "threshold" not in e]
        if not f_scores:
            raise ValueError("--threshold is for FScore: add that to --metrics, with no threshold of its own")
        for entry in f_scores:
            entry["threshold"] = threshold
    metrics = {key: get_metric(entry) for key, entry in keyed(entries, METRICS, "metric").items()}
    runs = groupby(metrics.items(), lambda item: (isinstance(item[1], CloudMetric), takes_labels(item[1])))
    return [Scorer(dict(run), Decision()) for _, run in runs]


def _from_config(path: Path, threshold: float | None) -> list[Scorer]:
    if threshold is not None:
        raise ValueError("--threshold does not change --config: set FScore's threshold in that file")
    with naming(path):
        scorers = [evaluator.scorer for evaluator in config.load(path).evaluators.values()]
        if not scorers:
            raise ValueError("there are no evaluation_metrics")
    return scorers


def _has_cloud_metric(scorer: Scorer) -> bool:
    return any(isinstance(metric, CloudMetric) for metric in scorer.metrics.values())


def _image_defaults(targets: Sequence[Path]) -> str:
    for path in targets:
        with suppress(ValueError, OSError):
            return MASK_METRICS if looks_like_labels(path) else IMAGE_METRICS
    return IMAGE_METRICS
