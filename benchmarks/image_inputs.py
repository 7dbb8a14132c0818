"""Seeded images, masks and label maps for the image benchmarks."""

import numpy as np
import torch
from scipy import ndimage

from flemme_pc import nearest


def field(shape, sigma, seed):
    """Smooth noise of unit variance; white noise if `sigma` is 0."""
    values = ndimage.gaussian_filter(np.random.default_rng(seed).standard_normal(shape, np.float32), sigma)
    return values / values.std()


def photographs(shape, dtype=np.float32):
    truth = (0.5 + 0.2 * field(shape, 2, 0)).clip(0, 1)
    pair = (truth + 0.05 * field(shape, 0, 1)).clip(0, 1), truth
    peak = np.iinfo(dtype).max if np.issubdtype(dtype, np.integer) else 1
    return [(image * peak).astype(dtype) for image in pair]


def blobs(shape):
    """A fair prediction of a mask that fills about a sixth of the image."""
    truth = field(shape, 4, 0)
    return truth + 0.3 * field(shape, 2, 1) > 1, truth > 1


def noise(shape, classes=2):
    """Two unrelated maps without any structure."""
    x, y = np.random.default_rng(0).integers(classes, size=(2, *shape))
    return (x > 0, y > 0) if classes == 2 else (x, y)


def cells(shape, count):
    """Voronoi cells, numbered from 0. The prediction's centres are off by a fiftieth of a cell."""
    random = np.random.default_rng(0)
    pixels = torch.from_numpy(np.indices(shape, np.float32).reshape(len(shape), -1).T)
    centres = random.random((count, len(shape))) * shape
    moved = centres + random.normal(0, (len(pixels) / count) ** (1 / len(shape)) / 50, centres.shape)
    return [
        nearest(pixels, torch.tensor(each).float()).index.view(shape).numpy() for each in (moved, centres)
    ]


def logits(shape):
    """(B, C, ...) scores, class indices, and the same as one-hot targets."""
    generator = torch.Generator().manual_seed(0)
    indices = torch.randint(shape[1], (shape[0], *shape[2:]), generator=generator)
    return (
        torch.randn(shape, generator=generator),
        indices,
        torch.zeros(shape).scatter_(1, indices[:, None], 1),
    )
