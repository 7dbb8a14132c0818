"""Seeded images for the tests."""

import numpy as np
import torch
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


def any_layout(random, *images):
    """The same values as arrays or tensors: transposed in memory, strided, reversed or byte-swapped."""
    order, results = random.permutation(images[0].ndim), []
    for image in images:
        if random.random() < 0.3:
            order = random.permutation(image.ndim)
        image = image.transpose(order).copy().transpose(np.argsort(order))
        form = random.choice(["array", "tensor", "strided", "reversed", "swapped"])
        if form == "strided":
            image = image.repeat(2, -1)[..., ::2]
        elif form == "reversed":
            image = image[::-1].copy()[::-1]
        elif form == "swapped":
            image = image.astype(image.dtype.newbyteorder())
        results.append(torch.from_numpy(image) if form == "tensor" else image)
    return results
