"""From a network's output for one sample to the labels that a metric compares."""

from typing import NamedTuple

import torch
from torch import Tensor

from flemme_pc.metrics.base import Pair
from flemme_pc.metrics.images.components import connected_components
from flemme_pc.metrics.images.label_maps import Labels, best_channel, computable


class Decision(NamedTuple):
    """How scores become labels. The fields are the arguments of `Evaluator`."""

    data_form: str = "img"
    logits: bool = False
    exclusive: bool = True
    threshold: float | None = None

    def foreground(self, scores: Tensor) -> Tensor:
        if self.threshold is not None:
            return scores > self.threshold
        if self.logits:
            return scores > 0
        low, high = scores.aminmax()
        if low < 0 or high > 1:
            raise ValueError(
                f"x must hold probabilities, got values from {low:g} to {high:g}: "
                "for logits, configure a loss that takes them, or pass threshold=0"
            )
        return scores > 0.5

    def channels_first(self, pair: Pair) -> tuple[Tensor, Tensor]:
        """x and y as (C, ...), C being 1 for a label map."""
        x, y = pair.x, pair.y
        axis, least_axes = (0, 3) if self.data_form == "img" else (-1, 2)
        if x.is_floating_point() and x.ndim < least_axes:
            layout = "(B, C, H, W) or (B, C, D, H, W)" if self.data_form == "img" else "(B, N, C)"
            raise ValueError(
                f"a float x must have shape {layout} with data_form={self.data_form!r}, got samples of shape "
                f"{tuple(x.shape)}: pass label maps as integers"
            )
        has_channels = x.is_floating_point() or (x.ndim >= least_axes and x.shape[axis] == 1)
        x = x.movedim(axis, 0) if has_channels else x[None]
        y = y.movedim(axis, 0) if y.ndim == x.ndim else y[None]
        if x.shape[1:] != y.shape[1:] or (x.is_floating_point() and len(y) not in (1, len(x))):
            raise ValueError(
                "y must have the shape of x, or be a label map without its channel axis, got samples "
                f"of shape {tuple(pair.x.shape)} and {tuple(pair.y.shape)}"
            )
        return x, y


def label_layers(pair: Pair, decision: Decision) -> list[Labels]:
    """One pair of label maps; or one pair of masks per channel, where classes can overlap."""
    x, y = decision.channels_first(pair)
    if not x.is_floating_point():
        return [Labels(x[0], _target_map(y), len(y) if len(y) > 1 else None)]
    if len(x) > 1 and (decision.exclusive or len(y) == 1):
        return [Labels(best_channel(x), _target_map(y), len(x))]
    return [Labels(mask, target, 2) for mask, target in zip(decision.foreground(x), y, strict=True)]


def _target_map(y: Tensor) -> Tensor:
    if len(y) == 1:
        return y[0]
    y = computable(y)
    claims = (y > 0.5).view(torch.uint8).sum(0, dtype=torch.uint8 if len(y) < 256 else torch.int32)
    if claims.max() > 1 or y.amax(0).min() <= 0:
        raise ValueError(
            "y must give each element exactly one class, got none or several: for classes that may overlap, "
            "pass float scores as x and configure a sigmoid loss, or pass exclusive=False"
        )
    return best_channel(y)


def instances(pair: Pair, decision: Decision, channel_dim: int | None) -> Pair:
    """What `InstanceAP` compares. One channel of scores predicts the components of its foreground."""
    if channel_dim is not None:
        return Pair(decision.foreground(pair.x), pair.y) if pair.x.is_floating_point() else pair
    x, y = decision.channels_first(pair)
    if len(x) > 1 or len(y) > 1:
        raise ValueError(
            f"InstanceAP needs one channel, or channel_dim=0 for stacks of masks, got {len(x)} and {len(y)}"
        )
    if not x.is_floating_point():
        return Pair(x[0], y[0])
    labels = Labels(decision.foreground(x[0]), y[0])
    return Pair(
        connected_components(labels.x), connected_components(labels.y) if labels.are_masks else labels.y
    )
