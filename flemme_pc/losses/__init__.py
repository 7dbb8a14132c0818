"""Losses: `nn.Module`s that compute a value per sample, then reduce over the batch."""

from collections.abc import Callable
from functools import partial

from torch import nn

from flemme_pc.common.registry import Entry, build, channel_axis
from flemme_pc.losses.base import Loss
from flemme_pc.losses.clouds.chamfer import ChamferLoss, DensityAwareChamferLoss
from flemme_pc.losses.clouds.emd import EMDLoss
from flemme_pc.losses.images.dice import DiceLoss
from flemme_pc.losses.images.elementwise import TorchLoss
from flemme_pc.losses.images.kl import KLLoss
from flemme_pc.losses.images.structural import SSIMLoss

__all__ = [
    "LOSSES",
    "ChamferLoss",
    "DensityAwareChamferLoss",
    "DiceLoss",
    "EMDLoss",
    "KLLoss",
    "Loss",
    "SSIMLoss",
    "TorchLoss",
    "get_loss",
]

LOSSES: dict[str, Callable[..., Loss]] = {
    "CD": ChamferLoss,
    "Chamfer": ChamferLoss,
    "EMD": EMDLoss,
    "DCD": DensityAwareChamferLoss,
    "MSE": partial(TorchLoss, nn.MSELoss),
    "L1": partial(TorchLoss, nn.L1Loss),
    "BCE": partial(TorchLoss, nn.BCELoss),
    "BCEL": partial(TorchLoss, nn.BCEWithLogitsLoss),
    "CE": partial(TorchLoss, nn.CrossEntropyLoss),
    "Dice": DiceLoss,
    "KL": KLLoss,
    "SSIM": SSIMLoss,
}


def get_loss(entry: Entry, data_form: str = "img") -> Loss:
    """Build the loss that a configuration entry names; `entry` is left unchanged.

    Args:
        entry: a name from `LOSSES` in any case, or a mapping with "name" and the loss's options.
        data_form: "img" for channels on axis 1, "pcd" for channels last.
    """
    return build(entry, LOSSES, "loss", channel_dim=channel_axis(data_form))
