"""Seeded images for the tests."""

import numpy as np
from scipy import ndimage


def field(shape, sigma, seed):
    """Smooth noise of unit variance; white noise if `sigma` is 0."""
    values = ndimage.gaussian_filter(np.random.default_rng(seed).standard_normal(shape), sigma)
    return values / values.std()


def label_maps(shape, classes, seed=0):
    """A prediction and its truth, with labels from 0 to `classes` − 1."""
    truth = field(shape, 2, seed)
    cuts = np.linspace(-1.5, 1.5, classes + 1)[1:-1]
    return np.digitize(truth + 0.5 * field(shape, 1, seed + 100), cuts), np.digitize(truth, cuts)


def one_hot(labels, classes, axis=0):
    return np.ascontiguousarray(np.moveaxis(np.eye(classes, dtype=np.float32)[labels], -1, axis))
