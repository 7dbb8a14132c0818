"""Connected components against SciPy, and SegARI against SciPy with scikit-learn."""

import numpy as np
import pytest
from image_samples import field, label_maps
from scipy import ndimage

from flemme_pc.metrics import SegARI, connected_components


def scipy_components(mask):
    return ndimage.label(mask, np.ones((3,) * mask.ndim))[0]


def spiral(side):
    mask = np.zeros((side, side), bool)
    position, step = np.array([0, 0]), np.array([0, 1])
    for length in [side - 1, *np.repeat(np.arange(side - 1, 0, -2), 2)]:
        for _ in range(length):
            mask[tuple(position)] = True
            position += step
        step = np.array([step[1], -step[0]])
    return mask


HARD = {
    "spiral": spiral(201),
    "gaps of a spiral": ~spiral(201),
    "checkerboard": np.indices((33, 34)).sum(0) % 2 == 0,
    "3D checkerboard": np.indices((7, 8, 9)).sum(0) % 2 == 0,
    "dots": (np.indices((7, 8, 9)) % 2 == 0).all(0),
    "empty": np.zeros((5, 6), bool),
    "full": np.ones((4, 5, 6), bool),
}


@pytest.mark.parametrize("name", HARD)
def test_hard_masks_get_scipys_labels(name):
    np.testing.assert_array_equal(connected_components(HARD[name]), scipy_components(HARD[name]))


@pytest.mark.parametrize(
    "shape", [(1, 1), (1, 40), (40, 1), (90, 101), (1, 9, 9), (9, 1, 9), (9, 9, 1), (20, 21, 22)]
)
def test_noise_of_any_density_gets_scipys_labels(shape):
    random = np.random.default_rng(0)
    for density in (0.03, 0.1, 0.2, 0.4, 0.6, 0.9):  # 0.1 percolates in 3D, 0.4 in 2D
        mask = np.moveaxis(random.random(shape) < density, -1, 0)
        np.testing.assert_array_equal(connected_components(mask), scipy_components(mask))


@pytest.mark.parametrize("boundary", [True, False])
@pytest.mark.parametrize("shape", [(40, 50), (14, 15, 16), (400, 400)])
def test_seg_ari_agrees_with_scikit_learn(shape, boundary):
    sklearn = pytest.importorskip("sklearn.metrics")
    empty = np.zeros(shape, bool)
    x, y = (labels > 0 for labels in label_maps(shape, 2))
    for pair in [(x, y), (field(shape, 0, 1) > 1, y), (x, x), (empty, y), (empty, empty), (empty, ~empty)]:
        expected = sklearn.adjusted_rand_score(*(scipy_components(mask ^ boundary).ravel() for mask in pair))
        assert SegARI(boundary, len(shape))(pair[0] * 255, pair[1]) == pytest.approx(expected, abs=1e-12)


def test_bad_input_names_its_cause():
    with pytest.raises(ValueError, match="set dim=3 for a volume"):
        SegARI()(np.ones((3, 3, 3)), np.ones((3, 3, 3)))
    with pytest.raises(ValueError, match="must be binary masks in SegARI, got labels from 0 to 2"):
        SegARI()(np.eye(3) * 2, np.eye(3))
    with pytest.raises(ValueError, match="threshold"):
        connected_components(np.eye(3) / 2)
