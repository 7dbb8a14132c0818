"""Time the image metrics and losses beside scikit-image, scikit-learn, SciPy, MONAI, StarDist and torch.

    python benchmarks/images.py [--data FOLDER] [--only large,varied,small,losses]

Every row checks that both sides give the same value before it times them.
"""

import argparse
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from monai.losses import DiceLoss as MonaiDice
from monai.losses import SSIMLoss as MonaiSSIM
from monai.metrics import compute_average_surface_distance, compute_hausdorff_distance
from scipy import ndimage
from skimage import io
from skimage import metrics as skimage
from sklearn import metrics as sklearn
from stardist.matching import matching
from timing import best_times
from torch import nn

from flemme_pc import losses, metrics
from flemme_pc.config import Evaluator

# StarDist counts an IoU equal to the threshold as a hit, and works in float32.
STARDIST_THRESHOLDS = np.arange(10, 20) / 20 + 1e-6


class Case(NamedTuple):
    name: str
    ours: Callable[[], float]
    peer_name: str
    peer: Callable[[], float]
    tolerance: float = 1e-5


def field(shape, sigma, seed):
    """Smooth noise of unit variance."""
    values = ndimage.gaussian_filter(np.random.default_rng(seed).standard_normal(shape, np.float32), sigma)
    return values / values.std()


def segmentations(shape, cuts, sigma=6, error=0.3):
    """A prediction and its truth: blobs, cut into classes at levels of one field."""
    truth = field(shape, sigma, 0)
    pair = truth + error * field(shape, sigma / 2, 1), truth
    return [values > cuts[0] if len(cuts) == 1 else np.digitize(values, cuts) for values in pair]


def photographs(shape, dtype=np.float32):
    truth = (0.5 + 0.2 * field(shape, 2, 0)).clip(0, 1)
    pair = (truth + 0.05 * field(shape, 0, 1)).clip(0, 1), truth
    return [(image * (255 if dtype == np.uint8 else 1)).astype(dtype) for image in pair]


def nuclei(data):
    """The image with the most nuclei in `data`, or as many discs; the prediction is shifted by two pixels."""
    truth = np.zeros((603, 1272), np.int32)
    if data:
        files = max((sorted(folder.glob("*.png")) for folder in data.glob("nuclei/*/masks")), key=len)
        masks = (io.imread(file) > 0 for file in files)
    else:
        rows, columns = np.ogrid[:603, :1272]
        centres = np.random.default_rng(0).random((375, 2)) * truth.shape
        masks = ((rows - row) ** 2 + (columns - column) ** 2 < 100 for row, column in centres)
    for label, mask in enumerate(masks, 1):
        truth[mask] = label
    return np.roll(truth, (-2, -2), (0, 1)), truth


def monai_distance(function, x, y, **options):
    x, y = torch.from_numpy(x)[None, None], torch.from_numpy(y)[None, None]
    return function(x, y, include_background=True, **options).item()


def scipy_seg_ari(x, y):
    x, y = (ndimage.label(~mask, np.ones((3,) * mask.ndim))[0].ravel() for mask in (x, y))
    return sklearn.adjusted_rand_score(y, x)


def stardist_ap(x, y):
    return np.mean([row.accuracy for row in matching(y, x, STARDIST_THRESHOLDS)])


def case(name, where, metric, peer_name, peer, x, y):
    return Case(f"{name}, {where}", partial(metric, x, y), peer_name, partial(peer, x, y))


def overlap_cases(where, x, y):
    average = "binary" if x.dtype == bool else "macro"
    for name, peer in [
        ("Dice", partial(sklearn.f1_score, average=average)),
        ("mIoU", partial(sklearn.jaccard_score, average=average)),
        ("ACC", sklearn.accuracy_score),
    ]:
        ours = partial(metrics.get_metric(name), x, y)
        yield Case(f"{name}, {where}", ours, "scikit-learn", partial(peer, y.ravel(), x.ravel()))


def hd95_case(where, x, y, spacing=None):
    peer = partial(monai_distance, compute_hausdorff_distance, percentile=95, spacing=spacing)
    return case("HD95", where, metrics.HD95(spacing=spacing), "MONAI", peer, x, y)


def shape_cases(where, x, y):
    yield case("HD", where, metrics.HD(), "scikit-image", skimage.hausdorff_distance, x, y)
    yield hd95_case(where, x, y)
    peer = partial(monai_distance, compute_average_surface_distance, symmetric=True)
    yield case("ASSD", where, metrics.ASSD(), "MONAI", peer, x, y)
    yield case("SegARI", where, metrics.SegARI(dim=x.ndim), "SciPy + scikit-learn", scipy_seg_ari, x, y)


def intensity_cases(where, x, y):
    peak = 255 if x.dtype == np.uint8 else 1
    ssim = partial(skimage.structural_similarity, data_range=peak, channel_axis=0 if x.ndim > 2 else None)
    yield case("SSIM", where, metrics.SSIM(peak), "scikit-image", ssim, x, y)
    paper = partial(ssim, gaussian_weights=True, use_sample_covariance=False)
    yield case("Gaussian SSIM", where, metrics.SSIM(peak, gaussian=True), "scikit-image", paper, x, y)
    yield case("PSNR", where, metrics.PSNR(), "scikit-image", skimage.peak_signal_noise_ratio, x, y)
    yield case("MSE", where, metrics.MSE(), "scikit-image", skimage.mean_squared_error, x, y)


def large(data) -> Iterator[Case]:
    yield from intensity_cases("3 × 1024²", *photographs((3, 1024, 1024)))
    masks = segmentations((160,) * 3, [1])
    yield from shape_cases("160³", *masks)
    yield from overlap_cases("160³", *masks)
    yield from overlap_cases("160³, 5 classes", *segmentations((160,) * 3, [-1, 0, 1, 2]))
    yield case("InstanceAP", "375 nuclei", metrics.InstanceAP(), "StarDist", stardist_ap, *nuclei(data))


def varied(data) -> Iterator[Case]:
    """Inputs on which the shortcuts help least."""
    shape = (96, 128, 128)
    yield from shape_cases("96 × 128², unrelated blobs", field(shape, 6, 0) > 1, field(shape, 6, 1) > 1)
    yield from shape_cases("96 × 128², noise", field(shape, 0, 0) > 1, field(shape, 0, 1) > 1)
    radius = np.linalg.norm(np.indices(shape) - 48, axis=0)
    yield from shape_cases("96 × 128², two balls", np.roll(radius < 30, 12, 2), radius < 32)
    yield hd95_case("96 × 128², spacing 3 × 0.7 × 0.7", *segmentations(shape, [1]), spacing=(3.0, 0.7, 0.7))
    yield from shape_cases("512²", *segmentations((512, 512), [1], sigma=20))
    yield from intensity_cases("96 × 128², uint8", *photographs((1, *shape), np.uint8))
    x, y = segmentations((32, 256, 256), [-1, 0, 1])
    logits = nn.functional.one_hot(torch.from_numpy(x)).movedim(-1, 1).float().contiguous()

    def evaluate():
        evaluator = Evaluator(["Dice", "mIoU", "ACC"])
        evaluator.update(logits, y)
        return sum(evaluator.compute().values())

    def loop():
        pairs = zip(logits.numpy().argmax(1), y, strict=True)
        return sum(row.peer() for pair in pairs for row in overlap_cases("", *pair)) / len(y)

    yield Case("Evaluator of Dice, mIoU and ACC, 32 × 4 × 256²", evaluate, "scikit-learn", loop)


def small(data) -> Iterator[Case]:
    yield from intensity_cases("64²", *photographs((64, 64)))
    yield from intensity_cases("64², uint8", *photographs((64, 64), np.uint8))
    masks = segmentations((64, 64), [0.5], sigma=4)
    yield from shape_cases("64²", *masks)
    yield from overlap_cases("64²", *masks)
    objects = [ndimage.label(mask)[0] for mask in masks]
    yield case("InstanceAP", "64²", metrics.InstanceAP(), "StarDist", stardist_ap, *objects)


def training(data) -> Iterator[Case]:
    """Forward and backward, then forward alone."""
    torch.manual_seed(0)
    logits, indices = torch.randn(16, 4, 256, 256), torch.randint(4, (16, 256, 256))
    one_hot = nn.functional.one_hot(indices).movedim(-1, 1).float().contiguous()
    scores = logits.sigmoid()

    def step(loss, x, y, backward):
        value = loss(x.detach().requires_grad_(backward), y)
        if backward:
            value.backward()
        return value.item()

    for backward in (True, False):
        for name, peer_name, peer, x, y in [
            ("MSE", "torch", nn.MSELoss(), logits, one_hot),
            ("L1", "torch", nn.L1Loss(), logits, one_hot),
            ("BCE", "torch", nn.BCELoss(), scores, one_hot),
            ("BCEL", "torch", nn.BCEWithLogitsLoss(), logits, one_hot),
            ("CE", "torch", nn.CrossEntropyLoss(), logits, indices),
            ("CE, one-hot", "torch", nn.CrossEntropyLoss(), logits, one_hot),
            ("Dice", "MONAI", MonaiDice(sigmoid=True), logits, one_hot),
            ("SSIM", "MONAI", MonaiSSIM(2, kernel_type="uniform", win_size=7), scores, one_hot),
        ]:
            ours = losses.get_loss(name.partition(",")[0])
            yield Case(
                f"{name} loss, 16 × 4 × 256², {'with backward' if backward else 'forward'}",
                partial(step, ours, x, y, backward),
                peer_name,
                partial(step, peer, x, y, backward),
                1e-3 if name == "SSIM" else 1e-5,  # MONAI uses the population covariance
            )


def main():
    groups = {"large": large, "varied": varied, "small": small, "losses": training}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, help="a folder with nuclei/*/masks/*.png")
    parser.add_argument("--only", default=",".join(groups), help="groups to run")
    parser.add_argument("--match", default="", help="run only the rows whose name holds this text")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", FutureWarning)
    print(f"torch {torch.__version__}, {torch.get_num_threads()} threads\n")
    print("| case | flemme_pc, ms | peer | peer, ms | speed-up |\n|---|---|---|---|---|")
    for group in arguments.only.split(","):
        for row in groups[group](arguments.data):
            if arguments.match in row.name:
                np.testing.assert_allclose(row.ours(), row.peer(), rtol=row.tolerance, err_msg=row.name)
                # The losses are close to their peers, and need many turns to rise above the noise.
                rounds = 20 if group == "losses" else 3
                ours, peer = best_times([row.ours, row.peer], seconds=1.0, rounds=rounds)
                times = f"{ours * 1e3:.3g} | {row.peer_name} | {peer * 1e3:.4g} | {peer / ours:.2f}×"
                print(f"| {row.name} | {times} |", flush=True)


if __name__ == "__main__":
    main()
