"""Dice, mIoU and ACC against scikit-learn, and the rules for labels and classes."""

import numpy as np
import pytest
import torch
from image_samples import label_maps, one_hot
from pytest import approx

from flemme_pc.metrics import ACC, HD, MSE, SSIM, Dice, InstanceAP, SegARI, get_metric, mIoU

sklearn = pytest.importorskip("sklearn.metrics")


def expected(x, y, **options):
    x, y = x.ravel(), y.ravel()
    scores = sklearn.f1_score(y, x, **options), sklearn.jaccard_score(y, x, **options)
    return approx([*scores, sklearn.accuracy_score(y, x)])


def scores(x, y, **options):
    return [metric(**options)(x, y) for metric in (Dice, mIoU, ACC)]


@pytest.mark.parametrize("shape", [(500,), (300, 310), (9, 10, 11)])
@pytest.mark.parametrize("classes", [2, 3, 16, 17, 256, 300])
def test_label_maps_agree_with_scikit_learn(shape, classes):
    x, y = label_maps(shape, classes)
    assert scores(x, y) == expected(x, y, average="binary" if classes == 2 else "macro")


@pytest.mark.parametrize("ids", [[0, 7, 255], [-5, 0, 2**62], [3, 65535, 2**40]])
def test_ids_are_arbitrary(ids):
    x, y = label_maps((30, 41), 3)
    assert scores(np.take(ids, x), np.take(ids, y)) == approx(scores(x, y))
    assert Dice().per_class(np.take(ids, x), np.take(ids, y)) == dict(
        zip(ids, Dice().per_class(x, y).values(), strict=True)
    )


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", ">u2", "i4", "u4", "u8", "f2", "f4", ">f8"])
def test_any_dtype_and_memory_layout(dtype):
    x, y = label_maps((30, 41), 4)
    frozen = y.astype(dtype)
    frozen.flags.writeable = False
    assert scores(x.astype(dtype)[::-1].T, frozen[::-1].T) == scores(torch.tensor(x), y)


def test_each_mask_may_be_bool_or_ones_or_255s():
    x, y = label_maps((30, 41), 2)
    for first in (x, x > 0, x * 255, x * 255.0):
        for second in (y, y > 0, (y * 255).astype(np.uint8)):
            assert scores(first, second) == expected(x, y, average="binary")


@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("classes", [2, 5, 260])
def test_channels_are_reduced_by_argmax(classes, axis):
    _, y = label_maps((12, 13), classes)
    target = one_hot(y, classes, axis)
    logits = target + np.random.default_rng(0).integers(3, size=target.shape)  # with many ties
    assert scores(logits, target > 0, channel_dim=axis) == scores(logits.argmax(axis), y)


def test_a_single_channel_is_a_mask():
    x, y = label_maps((12, 13), 2)
    assert scores(x[None], y[None], channel_dim=0) == scores(x, y)


def test_empty_masks_and_absent_classes():
    empty, dot = np.zeros((4, 4), int), np.diag([1, 0, 0, 0])
    assert scores(empty, empty) == [1, 1, 1]
    assert scores(dot, empty) == [0, 0, 15 / 16]
    assert mIoU()(dot * 2, dot * 2) == mIoU(num_classes=3)(dot, dot) == 1


def test_options_pin_the_class_rule():
    x, y = np.array([0, 0, 1, 1]), np.array([0, 1, 1, 1])
    assert mIoU().per_class(x, y) == mIoU(num_classes=2).per_class(x, y) == {1: 2 / 3}
    both = {0: 1 / 2, 1: 2 / 3}
    assert mIoU(num_classes=9).per_class(x, y) == mIoU(include_background=True).per_class(x, y) == both
    assert mIoU(channel_dim=0).per_class(one_hot(x, 3), one_hot(y, 3)) == both
    assert mIoU(include_background=False)(2 * x, 2 * y) == 2 / 3


@pytest.mark.parametrize("name", ["Dice", "ACC", "HD", "SegARI", "InstanceAP", "MSE", "SSIM"])
def test_booleans_stored_as_255_are_true(name):
    """Pillow reads one-bit images this way."""
    x, y = label_maps((12, 13), 2)
    assert get_metric(name)((x * 255).astype(np.uint8).view(bool), y > 0) == get_metric(name)(x > 0, y > 0)


def test_counts_pass_what_float32_holds():
    x = torch.ones(2**24 + 3, dtype=torch.bool)
    y = x.clone()
    y[0] = False
    assert mIoU()(x, y) == (2**24 + 2) / (2**24 + 3)


@pytest.mark.parametrize("metric", [Dice(), ACC(), HD(), SegARI(), InstanceAP(), MSE(), SSIM(1)], ids=repr)
def test_every_metric_refuses_bad_arrays(metric):
    good = np.zeros((8, 8), np.float32)
    for bad in (np.nan, np.inf):
        with pytest.raises(ValueError, match="x must be finite, got NaN or inf in 8 of 64"):
            metric(np.diag(np.full(8, bad, np.float32)), good)
        with pytest.raises(ValueError, match="y must be finite"):
            metric(good, torch.full((8, 8), bad))
    with pytest.raises(ValueError, match=r"same shape, got \(8, 8\) and \(1, 8\)"):
        metric(good, good[:1])
    with pytest.raises(ValueError, match="empty"):
        metric(good[:0], good[:0])
    with pytest.raises(TypeError, match="x must hold real numbers, got str"):
        metric("mask.png", good)


@pytest.mark.parametrize(
    ("entry", "x", "message"),
    [
        ("Dice", [0.0, 0.75], "fraction 0.75: threshold"),
        ({"name": "Dice", "channel_dim": 0}, [[0.0, 0.75]], "threshold"),
        ({"name": "Dice", "channel_dim": 2}, [0, 1], "channel_dim=2 is not an axis of x"),
        ({"name": "mIoU", "num_classes": 3}, [0, 3], "labels from 0 to 2, for 3 classes"),
        ({"name": "mIoU", "num_classes": 0}, [0], "num_classes must be a positive integer"),
        ({"name": "mIoU", "include_background": "false"}, [0], "must be True or False, got 'false'"),
    ],
)
def test_bad_labels_and_options_name_their_cause(entry, x, message):
    with pytest.raises((ValueError, TypeError), match=message):
        get_metric(entry)(x, x)
