"""Read the losses, the metrics and the checkpoint rule from a Flemme training or test file."""

import difflib
import os
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from torch import nn

from flemme_pc.common.options import is_number
from flemme_pc.common.registry import DATA_FORMS, Entry, find_name, keyed, number_if_numeric, split_entry
from flemme_pc.config.document import read_block, read_value, read_yaml
from flemme_pc.config.weighted_loss import WeightedLoss
from flemme_pc.evaluation.checkpoint import BestCheckpoint
from flemme_pc.evaluation.evaluator import Evaluator
from flemme_pc.losses import LOSSES, DiceLoss, Loss, TorchLoss, get_loss
from flemme_pc.losses.base import check_reduction
from flemme_pc.metrics import METRICS, Metric, get_metric

Part = TypeVar("Part")
_LOSS_LISTS = {"seg": "segmentation_losses", "recon": "reconstruction_losses"}


@dataclass(frozen=True)
class Config:
    """What `load` found. `losses` and `evaluators` have the keys "seg" and "recon", where the file does."""

    losses: dict[str, WeightedLoss]
    evaluators: dict[str, Evaluator]
    best: BestCheckpoint | None

    @property
    def loss(self) -> WeightedLoss | None:
        return _only(self.losses, "losses")

    @property
    def evaluator(self) -> Evaluator | None:
        return _only(self.evaluators, "evaluators")


def _only(parts: dict[str, Part], attribute: str) -> Part | None:
    if len(parts) > 1:
        raise ValueError(
            f"the configuration has two {attribute}: use .{attribute}['seg'] and .{attribute}['recon']"
        )
    return next(iter(parts.values()), None)


def load(
    path_or_dict: str | os.PathLike[str] | Mapping[str, Any],
    data_form: str = "img",
    *,
    threshold: float | None = None,
) -> Config:
    """Build what a Flemme configuration describes, ignoring its other keys.

    Args:
        path_or_dict: a YAML file, or its content as a mapping.
        data_form: "img" for channels on axis 1, "pcd" for channels last.
        threshold: the value of x above which a channel is foreground. By default 0 where the
            segmentation losses take logits, and otherwise 0.5.

    Example:
        >>> config = load({"evaluation_metrics": {"seg": ["dice", "HD", "HD"]}, "score_metric": "HD"})
        >>> list(config.evaluator.metrics), config.best.higher_is_better, config.loss
        (['Dice', 'HD', 'HD_2'], False, None)
    """
    data_form = find_name(data_form, DATA_FORMS, "data_form")
    content = path_or_dict if isinstance(path_or_dict, Mapping) else read_yaml(path_or_dict)
    top = read_block(content, "the configuration", ["model", "evaluation_metrics", "score_metric"])
    model = read_block(top.get("model"), "model", [*_LOSS_LISTS.values(), "loss_reduction"])
    groups = read_block(top.get("evaluation_metrics"), "evaluation_metrics", list(_LOSS_LISTS))

    reduction = check_reduction(read_value(model, "loss_reduction", "mean"), "loss_reduction")
    losses = {
        task: _weighted_loss(_entries(model, key), reduction, data_form)
        for task, key in _LOSS_LISTS.items()
        if model.get(key)
    }
    kinds = {task: _kind_of_output(loss) for task, loss in losses.items()}
    metrics: dict[str, Metric] = {}
    evaluators = {}
    for task in filter(groups.get, _LOSS_LISTS):
        entries = keyed(_entries(groups, task), METRICS, "metric", taken=metrics)
        group = {key: get_metric(entry) for key, entry in entries.items()}
        logits, exclusive = kinds.get(task) or next(iter(kinds.values()), (False, True))
        evaluators[task] = Evaluator(
            group, data_form, logits=logits, exclusive=exclusive, threshold=threshold
        )
        metrics |= group
    score = read_value(top, "score_metric")
    return Config(losses, evaluators, _best_checkpoint(score, metrics) if score else None)


def _entries(block: Mapping[str, Any], key: str) -> list[Entry]:
    value = read_value(block, key)
    return list(value) if isinstance(value, list | tuple) else [value]


def _weighted_loss(entries: list[Entry], reduction: str | None, data_form: str) -> WeightedLoss:
    losses: dict[str, Loss] = {}
    weights: dict[str, float] = {}
    for key, entry in keyed(entries, LOSSES, "loss").items():
        name, options = split_entry(entry, "loss")
        weight = 1.0
        for option in list(options):
            if difflib.get_close_matches(str(option).lower(), ["weight"], cutoff=0.8):
                find_name(option, ["weight"], f"{key} option")
                weight = number_if_numeric(options.pop(option))
        if not is_number(weight):
            raise ValueError(f"the weight of {key} must be a finite number, got {weight!r}")
        losses[key] = get_loss({"name": name, "reduction": reduction, **options}, data_form)
        weights[key] = float(weight)
    return WeightedLoss(losses, weights)


def _kind_of_output(loss: WeightedLoss) -> tuple[bool, bool]:
    """Whether the losses take logits, and whether they treat channels as exclusive classes."""
    kinds: set[Any] = set()
    for term in loss.losses.values():
        if isinstance(term, DiceLoss):
            kinds.add(term.normalization)
        elif isinstance(term, TorchLoss):
            kinds.add(type(term.torch_loss))
    softmax, sigmoid = kinds & {"softmax", nn.CrossEntropyLoss}, kinds & {"sigmoid", nn.BCEWithLogitsLoss}
    if nn.BCELoss not in kinds:
        return bool(softmax or sigmoid), bool(softmax or not sigmoid)
    if softmax or sigmoid:
        warnings.warn(
            "BCE takes probabilities, but another loss in its list takes logits: "
            "use BCEL for logits, or give Dice 'normalization: null' for probabilities",
            stacklevel=3,
        )
    return False, bool(softmax)


def _best_checkpoint(entry: Entry, metrics: dict[str, Metric]) -> BestCheckpoint:
    name, options = split_entry(entry, "score_metric")
    key = find_name(name, metrics or METRICS, "score_metric")
    direction = (metrics[key] if metrics else get_metric(key)).higher_is_better
    for option, value in options.items():
        find_name(option, ["higher_is_better"], "score_metric option")
        if value == (not direction):
            warnings.warn(
                f"higher_is_better: {value} keeps the checkpoint with the worst {key}", stacklevel=3
            )
        direction = value
    return BestCheckpoint(key, direction)
