"""HD, HD95 and ASSD against scikit-image, MONAI and SciPy's distance transform."""

import math

import numpy as np
import pytest
import torch
from image_samples import field, label_maps
from pytest import approx
from scipy import ndimage
from skimage.metrics import hausdorff_distance

from flemme_pc.metrics import ASSD, HD, HD95, score_all
from flemme_pc.metrics.images import voxel_distances


def by_distance_transform(x, y, spacing):
    def both_ways(x, y):
        return [ndimage.distance_transform_edt(~b, sampling=spacing)[a] for a, b in ((x, y), (y, x))]

    solid = both_ways(x, y)
    edges = both_ways(x & ~ndimage.binary_erosion(x), y & ~ndimage.binary_erosion(y))
    return {
        "HD": max(map(np.max, solid)),
        "modified": max(map(np.mean, solid)),
        "HD95": max(np.percentile(distances, 95) for distances in edges),
        "ASSD": np.concatenate(edges).mean(),
    }


def ours(x, y, spacing=None):
    metrics = {name.__name__: name(spacing=spacing) for name in (HD, HD95, ASSD)}
    return score_all({**metrics, "modified": HD(method="modified", spacing=spacing)}, x, y)


def mask_pairs(shape):
    truth = field(shape, 4, 0)
    yield truth + 0.3 * field(shape, 2, 1) > 0.7, truth > 0.7
    yield field(shape, 5, 2) > 1.2, truth > 1.2
    yield field(shape, 0, 3) > 2.5, truth > 0
    # Opposite faces, which are neighbours in flat memory.
    for axis in range(len(shape)):
        position = np.indices(shape)[axis]
        yield (position < 3) & (field(shape, 0, 4) > 0), position >= shape[axis] - 3
    yield np.ones(shape, bool), truth > 1
    yield truth > 0, truth > 0


# The two larger shapes are swept before they are searched.
@pytest.mark.parametrize("shape", [(60,), (31, 45), (12, 13, 14), (260, 270), (38, 42, 45)])
@pytest.mark.parametrize("spacing", [None, 0.7, (2.5, 0.7, 0.9)])
def test_distances_equal_those_of_an_exact_transform(shape, spacing):
    spacing = spacing[: len(shape)] if isinstance(spacing, tuple) else spacing
    for x, y in mask_pairs(shape):
        if x.any() and y.any():
            assert ours(x, y, spacing) == approx(by_distance_transform(x, y, spacing), rel=1e-9)


@pytest.mark.parametrize("shape", [(31, 45), (12, 13, 14)])
def test_values_agree_with_scikit_image_and_monai(shape):
    monai = pytest.importorskip("monai.metrics")
    x, y = (labels > 0 for labels in label_maps(shape, 2))
    pair = [torch.from_numpy(mask)[None, None] for mask in (x, y)]
    expected = {
        "HD": hausdorff_distance(x, y),
        "modified": hausdorff_distance(x, y, method="modified"),
        "HD95": monai.compute_hausdorff_distance(*pair, include_background=True, percentile=95).item(),
        "ASSD": monai.compute_average_surface_distance(*pair, include_background=True, symmetric=True).item(),
    }
    assert ours(x, y) == approx(expected, rel=1e-5)


def test_the_farthest_pixel_may_lie_deep_inside():
    disc = np.ones((21, 21), bool)
    ring = disc & ~ndimage.binary_erosion(disc)
    assert ours(disc, ring)["HD"] == 10
    assert ours(disc, ring)["HD95"] == 0


def test_memory_layout_does_not_matter():
    x, y = (torch.from_numpy(labels) for labels in label_maps((12, 13, 14), 2))
    assert ours(x.permute(2, 0, 1), y.permute(2, 0, 1)) == approx(ours(x, y))


def test_classes_are_averaged_without_the_background():
    x, y = label_maps((31, 45), 4)
    parts = {label: hausdorff_distance(x == label, y == label) for label in range(4)}
    assert HD(include_background=True).per_class(x, y) == approx(parts)
    assert HD()(x, y) == approx((parts[1] + parts[2] + parts[3]) / 3)


def test_empty_masks():
    empty, dot = np.zeros((4, 4), int), np.diag([1, 0, 0, 0])
    assert set(ours(empty, empty).values()) == set(ours(dot, dot).values()) == {0}
    assert set(ours(dot, empty).values()) == set(ours(empty, dot).values()) == {math.inf}


@pytest.mark.parametrize(
    ("options", "shape", "message"),
    [
        ({"method": "modifed"}, (3, 3), "Did you mean 'modified'"),
        ({"spacing": (1, 0)}, (3, 3), "spacing must be a positive number"),
        ({"spacing": (1, 2, 3)}, (3, 3), "one value per axis"),
        ({}, (2, 1, 3, 3), "pass one sample"),
    ],
)
def test_bad_input_names_its_cause(options, shape, message):
    with pytest.raises(ValueError, match=message):
        HD(**options)(np.ones(shape), np.ones(shape))


@pytest.mark.parametrize("classes", [1, 4])
def test_the_limit_counts_boundary_pixels(classes, monkeypatch):
    x = np.arange(1, classes + 1).repeat(20)[:, None] * np.ones(20, int)
    boundary = classes * (20**2 - 18**2)
    monkeypatch.setattr(voxel_distances, "MAX_POINTS", boundary)
    assert HD()(x, x) == 0
    monkeypatch.setattr(voxel_distances, "MAX_POINTS", boundary - 1)
    with pytest.raises(ValueError, match=f"at most {boundary - 1} boundary pixels, got {boundary}"):
        HD()(x, x)
