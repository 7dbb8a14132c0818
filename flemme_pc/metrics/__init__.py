"""Metrics: callables that score one sample, `metric(x, y) -> float`, on the tensors' device."""

from collections.abc import Callable

from flemme_pc.common.registry import Entry, build
from flemme_pc.metrics.base import Metric, Pair, score_all
from flemme_pc.metrics.clouds.paper import CD, CDL1, CDL2, CLOUD_METRICS, DCD, EMD, FScore, Hausdorff
from flemme_pc.metrics.images.components import connected_components
from flemme_pc.metrics.images.instances import InstanceAP
from flemme_pc.metrics.images.intensity import MSE, PSNR, SSIM
from flemme_pc.metrics.images.overlap import ACC, Dice, mIoU
from flemme_pc.metrics.images.rand_index import SegARI
from flemme_pc.metrics.images.surface import ASSD, HD, HD95
from flemme_pc.metrics.sets.generation import GenerationScores, generation_scores
from flemme_pc.metrics.sets.occupancy import JSD

__all__ = [
    "ACC",
    "ASSD",
    "CD",
    "CDL1",
    "CDL2",
    "DCD",
    "EMD",
    "HD",
    "HD95",
    "JSD",
    "METRICS",
    "MSE",
    "PSNR",
    "SSIM",
    "Dice",
    "FScore",
    "GenerationScores",
    "Hausdorff",
    "InstanceAP",
    "Metric",
    "Pair",
    "SegARI",
    "connected_components",
    "generation_scores",
    "get_metric",
    "mIoU",
    "score_all",
]

METRICS: dict[str, Callable[..., Metric]] = {
    **CLOUD_METRICS,
    "Dice": Dice,
    "mIoU": mIoU,
    "ACC": ACC,
    "HD": HD,
    "HD95": HD95,
    "ASSD": ASSD,
    "SegARI": SegARI,
    "InstanceAP": InstanceAP,
    "MSE": MSE,
    "PSNR": PSNR,
    "SSIM": SSIM,
}


def get_metric(entry: Entry) -> Metric:
    """Build the metric that a configuration entry names; `entry` is left unchanged.

    Args:
        entry: a name from `METRICS` in any case, or a mapping with "name" and the metric's options.
    """
    return build(entry, METRICS, "metric")
