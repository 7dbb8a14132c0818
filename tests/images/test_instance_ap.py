"""InstanceAP against its definition, and on the 2018 Data Science Bowl's nuclei."""

import os
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from pytest import approx
from scipy.optimize import linear_sum_assignment
from skimage.io import imread

from flemme_pc.metrics import InstanceAP


def counts_by_definition(xs, ys, threshold):
    xs, ys = ([mask for mask in masks if mask.any()] for masks in (xs, ys))
    hits = [[Fraction(int((x & y).sum()), int((x | y).sum())) > threshold for y in ys] for x in xs]
    hits = np.reshape(hits, (len(xs), len(ys)))
    tp = hits[linear_sum_assignment(hits, maximize=True)].sum()
    return tp, len(xs) - tp, len(ys) - tp


def boxes(random, count, side):
    masks = np.zeros((count, side, side), bool)
    for mask in masks:
        top, left, height, width = random.integers(
            [0, 0, side // 3, side // 3], [side // 3] * 2 + [side // 2] * 2
        )
        mask[top : top + height, left : left + width] = True
    return masks


def paint(masks, ids):
    labels = np.zeros(masks.shape[1:], np.int64)
    for mask, label in zip(masks, ids, strict=False):
        labels[mask] = label
    return labels


@pytest.mark.parametrize("seed", range(12))
def test_stacks_and_label_maps_follow_the_definition(seed):
    random = np.random.default_rng(seed)
    side = 130 if seed % 3 == 0 else 12
    xs, ys = (boxes(random, random.integers(14), side) for _ in "xy")
    thresholds = [Fraction(step, 10) for step in range(10)]
    table = InstanceAP(np.arange(0, 1, 0.1), channel_dim=0).table(xs.astype(np.uint8) * 255, ys.astype(float))
    assert [row[1:4] for row in table] == [counts_by_definition(xs, ys, t) for t in thresholds]

    ids = random.integers(-(2**62), 2**62, 14)
    x, y = paint(xs, ids), paint(ys, ids[::-1])
    disjoint = [[labels == label for label in ids] for labels in (x, y)]
    table = InstanceAP(np.arange(0, 1, 0.1)).table(x, y)
    assert [row[1:4] for row in table] == [counts_by_definition(*disjoint, t) for t in thresholds]


def test_one_hit_one_miss_and_one_spurious_object():
    x, y = [4, 4, 0, 0, 9], [1, 1, 2, 0, 0]
    assert InstanceAP()(x, y) == approx(1 / 3)
    assert InstanceAP().matches(x, y) == {4: 1}


@pytest.mark.parametrize("shared", range(10, 20))
def test_an_iou_equal_to_a_threshold_is_no_hit(shared):
    table = InstanceAP().table(np.arange(20) < shared, np.ones(20))
    assert [row.tp for row in table] == [1] * (shared - 10) + [0] * (20 - shared)


def test_overlapping_masks_get_as_many_matches_as_possible():
    """The best pair, taken first, would leave the other two masks unmatched."""
    position = np.arange(16)
    xs = np.stack([(position >= start) & (position < start + 10) for start in (3, 0)], -1)
    ys = np.stack([(position >= start) & (position < start + 10) for start in (3, 6)], -1)
    assert InstanceAP(channel_dim=-1).matches(xs, ys) == {0: 1, 1: 0}


def test_nothing_on_either_side_scores_one():
    none, blank, full = np.zeros((0, 4, 4)), np.zeros((2, 4, 4)), np.ones((1, 4, 4))
    assert InstanceAP()(blank, blank) == InstanceAP(channel_dim=0)(none, blank) == 1
    assert InstanceAP(channel_dim=0)(none, full) == InstanceAP(channel_dim=0)(full, none) == 0


def test_bad_input_names_its_cause():
    with pytest.raises(ValueError, match=r"in \[0, 1\), got 50"):
        InstanceAP([50])
    with pytest.raises(ValueError, match="masks of one shape"):
        InstanceAP(channel_dim=0)(np.ones((2, 4, 4)), np.ones((2, 4, 5)))
    with pytest.raises(ValueError, match="threshold scores first"):
        InstanceAP(channel_dim=0)(np.full((2, 4, 4), 0.9), np.ones((2, 4, 4)))


@pytest.mark.skipif("FLEMME_PC_DATA" not in os.environ, reason="FLEMME_PC_DATA is not set")
def test_the_worked_example_on_real_nuclei():
    files = sorted(Path(os.environ["FLEMME_PC_DATA"]).glob("nuclei/0a7d30b2*/masks/*.png"))
    truth = np.stack([imread(file) > 0 for file in files])
    predicted = np.pad(np.delete(truth, 19, 0)[:, 2:, 2:], [(0, 0), (0, 2), (0, 2)])
    maps = [paint(masks, range(1, 99)) for masks in (predicted, truth)]
    for table in (InstanceAP(channel_dim=0).table(predicted, truth), InstanceAP().table(*maps)):
        assert [row.tp for row in table] == [25, 24, 22, 18, 13, 4, 0, 0, 0, 0]
        assert table.score == approx(0.3351039136, abs=1e-10)
