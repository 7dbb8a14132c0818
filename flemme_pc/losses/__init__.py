"""Losses: `nn.Module`s that compute a value per sample, then reduce over the batch."""

from collections.abc import Callable

from flemme_pc.losses.base import Loss
from flemme_pc.registry import Entry, build, channel_axis

__all__ = [
    "LOSSES",
    "Loss",
    "get_loss",
]

LOSSES: dict[str, Callable[..., Loss]] = {}


def get_loss(entry: Entry, data_form: str = "img") -> Loss:
    """Build the loss that a configuration entry names; `entry` is left unchanged.

    Args:
        entry: a name from `LOSSES` in any case, or a mapping with "name" and the loss's options.
        data_form: "img" for channels on axis 1, "pcd" for channels last.
    """
    return build(entry, LOSSES, "loss", channel_dim=channel_axis(data_form))
