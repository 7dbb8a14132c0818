"""Time the image metrics, the image losses and the configuration beside other libraries, at three sizes.

    python benchmarks/images.py [--only intensities,labels,distances,losses,configuration] [--match TEXT]

Every cell checks that both sides give the same value before it times them.
"""

import argparse
import itertools
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import cc3d
import image_peers as peers
import numpy as np
import torch
import yaml
from image_inputs import blobs, cells, logits, noise, photographs
from monai.losses import DiceLoss as MonaiDice
from monai.losses import SSIMLoss as MonaiSSIM
from skimage import metrics as skimage
from sklearn.metrics import jaccard_score
from timing import best_times, watch_memory
from torch.nn import functional as F

from flemme_pc import config, losses, metrics

# Small, usual, and ten times the usual.
IMAGES = (61, 67), (509, 521), (1601, 1667)
COLOUR = tuple((3, *shape) for shape in IMAGES)
VOLUMES = (17, 19, 23), (67, 101, 113), (151, 211, 239)
BATCHES = (2, 5, 31, 33), (8, 5, 211, 197), (8, 5, 661, 631)
POINT_BATCHES = (2, 13, 500), (16, 13, 4001), (16, 13, 40_009)


class Row(NamedTuple):
    name: str
    sizes: Sequence[Any]
    inputs: Callable[[Any], Sequence[Any]]  # of one size, for both sides
    ours: Callable[..., Any]
    peer_name: str
    peer: Callable[..., Any]
    tolerance: float = 1e-5


def intensities() -> Iterator[Row]:
    def colours_last(shape):
        return [np.moveaxis(np.moveaxis(image, 0, -1).copy(), -1, 0) for image in photographs(shape)]

    def row(name, sizes, inputs, ours, peer):
        return Row(name, sizes, inputs, ours, "scikit-image", peer)

    as_uint8, as_uint16 = (partial(photographs, dtype=dtype) for dtype in (np.uint8, np.uint16))
    ssim = partial(skimage.structural_similarity, data_range=1)
    paper = partial(ssim, gaussian_weights=True, use_sample_covariance=False)
    yield row("MSE, 2D", IMAGES, photographs, metrics.MSE(), skimage.mean_squared_error)
    yield row("MSE, 2D, uint16", IMAGES, as_uint16, metrics.MSE(), skimage.mean_squared_error)
    yield row("PSNR, colours last", COLOUR, colours_last, metrics.PSNR(), skimage.peak_signal_noise_ratio)
    yield row("SSIM, colour", COLOUR, photographs, metrics.SSIM(), partial(ssim, channel_axis=0))
    yield row("SSIM, 2D, Gaussian", IMAGES, photographs, metrics.SSIM(gaussian=True), paper)
    yield row(
        "SSIM, 3D, uint8", VOLUMES, as_uint8, metrics.SSIM(channel_dim=None), partial(ssim, data_range=255)
    )


def labels() -> Iterator[Row]:
    def as_nifti(shape):
        return [np.asfortranarray(each, np.float64) for each in cells(shape, 19)]

    def objects(shape):
        return cells(shape, shape[0] * shape[1] // 700)

    def jaccard(x, y):
        return jaccard_score(y.ravel(), x.ravel())

    few, many = partial(cells, count=19), partial(noise, classes=1000)
    yield Row("mIoU, 3D mask", VOLUMES, blobs, metrics.mIoU(), "scikit-learn", jaccard)
    for name, sizes, inputs in [
        ("2D, 19 classes", IMAGES, few),
        ("3D, 19 classes, Fortran float64", VOLUMES, as_nifti),
        ("2D noise, 1000 classes", IMAGES, many),
    ]:
        yield Row(f"Dice, {name}", sizes, inputs, metrics.Dice(), "NumPy", peers.numpy_dice)
    yield Row("ACC, 2D, 19 classes", IMAGES, few, metrics.ACC(), "NumPy", lambda x, y: np.mean(x == y))
    for name, inputs in [("an object per 700 pixels", objects), ("noise", partial(noise, classes=19))]:
        yield Row(
            f"InstanceAP, 2D, {name}", IMAGES, inputs, metrics.InstanceAP(), "StarDist", peers.stardist_ap
        )
    for name, inputs in [("mask", blobs), ("noise", noise)]:
        seg_ari = metrics.SegARI(dim=3)
        yield Row(f"SegARI, 3D {name}", VOLUMES, inputs, seg_ari, "SciPy, scikit-learn", peers.scipy_seg_ari)
    components = metrics.connected_components, "cc3d", cc3d.connected_components
    yield Row("connected_components, 3D mask", VOLUMES, lambda shape: blobs(shape)[:1], *components)


def distances() -> Iterator[Row]:
    spacing = (3.0, 0.7, 0.7)
    spaced = metrics.HD95(spacing=spacing), "MONAI", partial(peers.monai_hd95, spacing=spacing)
    hd95 = metrics.HD95(), "MONAI", peers.monai_hd95
    yield Row("HD, 3D mask", VOLUMES, blobs, metrics.HD(), "scikit-image", skimage.hausdorff_distance)
    yield Row("ASSD, 2D mask", IMAGES, blobs, metrics.ASSD(), "MONAI", peers.monai_assd)
    yield Row("HD95, 3D mask", VOLUMES, blobs, *hd95)
    yield Row("HD95, 3D mask, unequal spacing", VOLUMES, blobs, *spaced, 1e-4)  # MONAI ranks in float32
    yield Row("HD95, 3D noise", VOLUMES, noise, *hd95)
    yield Row("HD95, 3D, 100 classes", VOLUMES, partial(cells, count=100), *hd95)


def training() -> Iterator[Row]:
    def step(loss, x, *others):
        value = loss(x.detach().requires_grad_(), *others)
        value.backward()
        return value.item()

    def row(name, inputs, ours, peer_name, peer, sizes=BATCHES, tolerance=1e-4):
        return Row(name, sizes, inputs, partial(step, ours), peer_name, partial(step, peer), tolerance)

    def dense(shape):
        return logits(shape)[::2]

    def indexed(shape):
        return logits(shape)[:2]

    def probabilities(shape):
        x, y = dense(shape)
        return x.sigmoid(), y

    def with_mask(shape):
        x, y = dense(shape)
        return x, y, None, (x[:1, :1] > -1).repeat(len(x), 1, 1, 1)

    def per_point(shape):
        x, y = indexed(shape)
        return x.mT.contiguous(), y

    def masked_mse(x, y, _, mask):
        return (F.mse_loss(x, y, reduction="none") * mask).sum() / (mask.sum() * x.shape[1])

    def flat_ce(x, y):
        return F.cross_entropy(x.flatten(0, 1), y.flatten())

    def textbook_kl(mean, logvar):
        return (mean.square() + logvar.exp() - logvar - 1).mean() / 2

    get, kl = losses.get_loss, losses.KLLoss()
    softmax_dice = losses.DiceLoss(normalization="softmax"), "MONAI"
    monai_softmax = MonaiDice(softmax=True, to_onehot_y=True)
    yield row("MSE", dense, get("MSE"), "torch", F.mse_loss)
    yield row("MSE, masked", with_mask, get("MSE"), "torch", masked_mse)
    yield row("L1", dense, get("L1"), "torch", F.l1_loss)
    yield row("BCE", probabilities, get("BCE"), "torch", F.binary_cross_entropy)
    yield row("BCEL", dense, get("BCEL"), "torch", F.binary_cross_entropy_with_logits)
    yield row("CE", indexed, get("CE"), "torch", F.cross_entropy)
    yield row("CE, per point", per_point, get("CE", "pcd"), "torch", flat_ce, POINT_BATCHES)
    yield row("Dice", dense, get("Dice"), "MONAI", MonaiDice(sigmoid=True))
    yield row("Dice, softmax, indices", indexed, *softmax_dice, lambda x, y: monai_softmax(x, y[:, None]))
    yield row("KL", dense, lambda *gaussian: kl(gaussian), "torch", textbook_kl)
    monai_ssim = MonaiSSIM(2, kernel_type="uniform", win_size=7)  # which uses the population covariance
    yield row("SSIM", probabilities, get("SSIM"), "MONAI", monai_ssim, tolerance=1e-3)


def configuration() -> Iterator[Row]:
    def evaluate(x, y):
        evaluator = config.Evaluator(["Dice", "mIoU", "ACC"])
        evaluator.update(x, y)
        return evaluator.compute()["Dice"]

    def training_file(entries):
        path = Path(folder, "train.yaml")
        path.write_text(yaml.safe_dump({"evaluation_metrics": {"seg": ["HD"] * entries}}))
        return [path]

    def built(path):
        return len(config.load(path).evaluator.metrics)

    def parsed(path):
        return len(yaml.safe_load(path.read_bytes())["evaluation_metrics"]["seg"])

    def weights(count):
        return [{"model": {layer: torch.randn(100_000) for layer in range(count)}}]

    def keep_best(state):
        return best.update({"Dice": next(scores)}, state, folder)

    def save(state):
        return torch.save(state, Path(folder, "plain.pth")) is None

    best, scores = config.BestCheckpoint("Dice", True), itertools.count()
    with tempfile.TemporaryDirectory() as folder:
        yield Row(
            "Evaluator, from logits", BATCHES, lambda s: logits(s)[:2], evaluate, "MONAI", peers.monai_dice
        )
        yield Row(
            "load, of 1, 10 and 100 entries", (1, 10, 100), training_file, built, "parsing alone", parsed
        )
        yield Row(
            "best.update, of 0.4, 40 and 400 MB", (1, 100, 1000), weights, keep_best, "torch.save", save
        )


def measure(row: Row) -> list[str]:
    """The time and the speed-up at each size, then both sides' peak memory at the largest."""
    cells = []
    for size in row.sizes:
        inputs = row.inputs(size)
        sides = [partial(side, *inputs) for side in (row.ours, row.peer)]
        values, peaks, start = [], [], time.perf_counter()
        for side in sides:
            peak = watch_memory("cpu")
            values.append(side())
            peaks.append(peak())
        np.testing.assert_allclose(*values, rtol=row.tolerance, err_msg=row.name)
        is_slow = time.perf_counter() - start > 2
        ours, peer = best_times(sides, seconds=0.6, rounds=1 if is_slow else 3)
        cells.append(f"{ours * 1e3:.3g} ({peer / ours:.{1 if peer < 10 * ours else 0}f}×)")
    return [*cells, " / ".join("?" if peak is None else f"{peak:.0f}" for peak in peaks)]


def main():
    groups = {"intensities": intensities, "labels": labels, "distances": distances}
    groups |= {"losses": training, "configuration": configuration}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", default=",".join(groups), help="groups to run")
    parser.add_argument("--match", default="", help="run only the rows whose name holds this text")
    parser.add_argument("--threads", type=int, default=1, help="torch's; most of the peers can use only one")
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    warnings.simplefilter("ignore", FutureWarning)
    print(f"torch {torch.__version__}, {torch.get_num_threads()} threads")
    for group in arguments.only.split(","):
        print(f"\n| {group} | peer | small | usual | large | MB, ours / peer |\n|---|---|---|---|---|---|")
        for row in groups[group]():
            if arguments.match in row.name:
                print(f"| {' | '.join([row.name, row.peer_name, *measure(row)])} |", flush=True)


if __name__ == "__main__":
    main()
