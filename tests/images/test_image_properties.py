"""Seeded random inputs of every dtype, layout and kind of label, against slow oracles.

IMAGE_CASES=5000 runs that many of each instead of a few dozen.
"""

import math
import os

import numpy as np
import pytest
import torch
from image_samples import any_layout
from pytest import approx
from scipy import ndimage
from scipy.spatial.distance import cdist
from skimage.metrics import structural_similarity
from sklearn.metrics import adjusted_rand_score

from flemme_pc import metrics
from flemme_pc.images import layout
from flemme_pc.metrics.images import voxel_distances

SEEDS = range(int(os.environ.get("IMAGE_CASES", 60)))
INTEGERS = ["uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64", "int64"]
FLOATS = ["float16", "float32", "float64"]


@pytest.fixture(params=SEEDS)
def random(request, monkeypatch):
    """A generator. For odd seeds, tiny images take the paths of large ones."""
    if request.param % 2:
        monkeypatch.setattr(layout, "BLOCK", 50)
        monkeypatch.setattr(metrics.images.label_maps, "BLOCK", 50)
        monkeypatch.setattr(metrics.images.intensity, "_TILE", 50)
        monkeypatch.setattr(metrics.images.components, "_RUNS_PER_STEP", 7)
        monkeypatch.setattr(metrics.images.contingency, "_FEW_KEYS", 4)
        monkeypatch.setattr(voxel_distances, "_SMALL", 4)
        monkeypatch.setattr(voxel_distances, "_POINTS_PER_SEARCH", 4)
    return np.random.default_rng(request.param)


def any_shape(random, axes):
    return tuple(random.integers(1, {1: 200, 2: 26, 3: 10}[axes], axes))


def any_ids(random, dtype):
    """0 and a few more labels, from near 0 or from the whole range that the dtype holds exactly."""
    if dtype in FLOATS:
        high = 2 ** (np.finfo(dtype).nmant + 1)
        low = -high
    else:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    count = random.choice([1, 2, 4, 20])
    if random.random() < 0.5:
        low, high = 0, min(high, random.choice([count, 255, 300]))
    ids = random.integers(low, high, count, "uint64" if dtype == "uint64" else "int64", endpoint=True)
    return np.array([0, *ids.tolist(), *[high] * random.integers(2)], dtype)


def any_maps(random, shape, ids):
    """A prediction and its truth, noisy or in patches; either may lack classes."""
    patch = random.choice([1, 2, 5])
    coarse = random.integers(len(ids), size=shape)[np.ix_(*(np.arange(side) // patch for side in shape))]
    wrong = random.random(shape) < random.choice([0, 0.05, 0.9])
    return ids[np.where(wrong, random.integers(len(ids), size=shape), np.roll(coarse, patch // 2))], ids[
        coarse
    ]


def any_pair(random, axes):
    dtype = random.choice(INTEGERS + FLOATS)
    x, y = any_maps(random, any_shape(random, axes), any_ids(random, dtype))
    if dtype != "uint64" and random.random() < 0.3:
        y = y.astype(np.int64)
    return x, y


def class_masks(x, y, background):
    """The documented class rule."""
    x_ids, y_ids = ({int(label) for label in np.unique(labels)} for labels in (x, y))
    if all(ids <= {0, 1} or ids <= {0, 255} for ids in (x_ids, y_ids)):
        return {1: (x != 0, y != 0)} if x.any() or y.any() else {}
    return {label: (x == label, y == label) for label in x_ids | y_ids if label or background}


def test_overlaps(random):
    x, y = any_pair(random, random.integers(1, 4))
    masks = class_masks(x, y, background=True)
    dice = {label: 2 * (a & b).sum() / (a.sum() + b.sum()) for label, (a, b) in masks.items()}
    iou = [(a & b).sum() / (a | b).sum() for a, b in masks.values()]
    pair = any_layout(random, x, y)
    assert metrics.Dice().per_class(*pair) == approx(dice)
    assert metrics.mIoU()(*pair) == approx(np.mean(iou or 1))
    assert metrics.ACC()(*pair) == approx(np.mean([np.all([a == b for a, b in masks.values()], 0)]))


def test_distances(random):
    x, y = any_pair(random, random.integers(1, 4))
    spacing = random.choice([0.1, 1, 7], x.ndim) if random.random() < 0.5 else np.full(x.ndim, 0.7)
    options = {"spacing": spacing, "include_background": bool(random.integers(2))}
    masks = class_masks(x, y, options["include_background"])
    if set(masks) <= {1} and options["include_background"]:
        options["include_background"] = None

    def both_ways(a, b):
        lengths = cdist(np.argwhere(a) * spacing, np.argwhere(b) * spacing)
        return lengths.min(1), lengths.min(0)

    def by_definition(a, b):
        if not (a.any() and b.any()):
            return [math.inf] * 4
        solid, edges = both_ways(a, b), both_ways(*(m & ~ndimage.binary_erosion(m) for m in (a, b)))
        percentile = max(np.percentile(lengths, 95) for lengths in edges)
        return max(map(np.max, solid)), max(map(np.mean, solid)), percentile, np.concatenate(edges).mean()

    expected = {label: by_definition(*both) for label, both in masks.items()}
    pair = any_layout(random, x, y)
    kinds = [
        (metrics.HD, "standard"),
        (metrics.HD, "modified"),
        (metrics.HD95, "standard"),
        (metrics.ASSD, "standard"),
    ]
    for index, (kind, method) in enumerate(kinds):
        parts = kind(method=method, **options).per_class(*pair)
        assert parts == approx({label: values[index] for label, values in expected.items()}, rel=1e-9)


def test_instances(random):
    x, y = any_pair(random, random.integers(1, 4))
    ids = [[int(label) for label in np.unique(labels) if label] for labels in (x, y)]
    xs, ys = (
        np.array([m == i for i in each], bool).reshape(-1, *m.shape)
        for m, each in zip((x, y), ids, strict=True)
    )
    hits = {
        i: j
        for i, a in zip(ids[0], xs, strict=True)
        for j, b in zip(ids[1], ys, strict=True)
        if 2 * (a & b).sum() > (a | b).sum()
    }
    assert metrics.InstanceAP().matches(*any_layout(random, x, y)) == hits
    stacks = [any_layout(random, stack.astype(x.dtype))[0] for stack in (xs, ys)]
    thresholds = [0, 0.2, 0.5, 0.8]
    assert metrics.InstanceAP(thresholds, 0).table(*stacks) == metrics.InstanceAP(thresholds).table(x, y)


def test_components(random):
    axes, dtype = int(random.integers(2, 4)), random.choice(["bool", *INTEGERS, *FLOATS])
    x, y = any_maps(random, any_shape(random, axes), np.array([0] * random.integers(1, 6) + [1], dtype))
    labels = [ndimage.label(mask != 0, np.ones((3,) * axes))[0] for mask in (x, y)]
    pair = any_layout(random, x, y)
    assert np.array_equal(metrics.connected_components(pair[0]), labels[0])
    expected = adjusted_rand_score(*(each.ravel() for each in labels))
    assert metrics.SegARI(False, axes)(*pair) == approx(expected, abs=1e-12)


def test_intensities(random):
    axes, dtype = random.integers(2, 4), random.choice(INTEGERS + FLOATS)
    shape = (random.integers(1, 4), *random.permutation([random.integers(11, 120), 12, 11][:axes]))
    low, high = (-50, 3000) if dtype in FLOATS else (np.iinfo(dtype).min, min(np.iinfo(dtype).max, 2**63))
    truth = random.uniform(0.1, 0.8, shape)
    x, y = ((low + (high - low) * unit).astype(dtype) for unit in (truth + 0.1 * random.random(shape), truth))
    pair, peak, gaussian = any_layout(random, x, y), high - low, bool(random.integers(2))
    x, y = x.astype(float), y.astype(float)
    error = np.mean((x - y) ** 2)
    assert metrics.MSE()(*pair) == approx(error, rel=1e-6)
    assert metrics.PSNR(peak)(*pair) == approx(10 * math.log10(peak**2 / error), rel=1e-6)
    options = {"gaussian_weights": gaussian, "use_sample_covariance": not gaussian}
    expected = structural_similarity(x, y, data_range=float(peak), channel_axis=0, **options)
    assert metrics.SSIM(peak, gaussian=gaussian)(*pair) == approx(expected, abs=2e-5)


def test_one_value_that_is_not_finite_is_refused(random):
    images = list(random.integers(2, size=(2, 9, 11)).astype(random.choice(FLOATS)))
    side = random.integers(2)
    images[side].flat[random.integers(99)] = random.choice([math.nan, math.inf, -math.inf])
    for name in ("Dice", "ACC", "HD95", "SegARI", "InstanceAP", "MSE", "PSNR", "SSIM"):
        with pytest.raises(ValueError, match=f"{'xy'[side]} must be finite"):
            metrics.get_metric(name)(*any_layout(random, *images))


def test_pixels_beyond_float32s_whole_numbers_find_their_nearest():
    x, y = torch.zeros(2, 2**24 + 40, dtype=torch.bool)
    x[[0, -7]], y[[0, -9, -6]] = True, True
    assert metrics.ASSD()(x, y) == approx((1 + 2 + 1) / 5)


def test_inputs_past_the_limits_are_refused():
    with pytest.raises(ValueError, match="labels that fit 64 bits"):
        metrics.Dice()([1e30, 2e30], [0.0, 1.0])
    stack = torch.zeros(()).expand(20_000, 5)
    with pytest.raises(ValueError, match="got 20,000 × 20,000 on channel_dim=0"):
        metrics.InstanceAP(channel_dim=0)(stack, stack)
