"""Other libraries' image metrics, each as `peer(x, y) -> float` with flemme_pc's conventions."""

import numpy as np
import torch
from monai.metrics import DiceMetric, compute_average_surface_distance, compute_hausdorff_distance
from scipy import ndimage
from sklearn.metrics import adjusted_rand_score
from stardist.matching import matching

# StarDist counts an IoU equal to the threshold as a hit, and works in float32.
STARDIST_THRESHOLDS = np.arange(10, 20) / 20 + 1e-6


def _mean_over_classes(function, x, y, **options):
    x, y = torch.from_numpy(x)[None, None], torch.from_numpy(y)[None, None]
    if x.dtype == torch.bool:
        return function(x, y, include_background=True, **options).item()
    masks = ((x == label, y == label) for label in np.union1d(x, y) if label)
    return np.mean([function(*pair, include_background=True, **options).item() for pair in masks])


def monai_hd95(x, y, spacing=None):
    return _mean_over_classes(compute_hausdorff_distance, x, y, percentile=95, spacing=spacing)


def monai_assd(x, y):
    return _mean_over_classes(compute_average_surface_distance, x, y, symmetric=True)


def monai_dice(scores, indices):
    metric = DiceMetric(num_classes=scores.shape[1], ignore_empty=False)
    metric(scores.argmax(1, keepdim=True), indices[:, None])
    return metric.aggregate().item()


def numpy_dice(x, y):
    """By one histogram of label pairs, which is several times faster than scikit-learn's f1_score."""
    size = int(max(x.max(), y.max())) + 1
    cells = (x.astype(np.int64, copy=False) * size + y.astype(np.int64, copy=False)).ravel("K")
    table = np.bincount(cells, minlength=size * size).reshape(size, size)
    totals = table.sum(0) + table.sum(1)
    return np.mean(2 * table.diagonal()[totals > 0] / totals[totals > 0])


def scipy_components(mask):
    return ndimage.label(mask, np.ones((3,) * mask.ndim))[0]


def scipy_seg_ari(x, y):
    return adjusted_rand_score(scipy_components(~y).ravel(), scipy_components(~x).ravel())


def stardist_ap(x, y):
    return np.mean([row.accuracy for row in matching(y, x, STARDIST_THRESHOLDS)])
