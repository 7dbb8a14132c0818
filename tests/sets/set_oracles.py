"""Distances and generation scores by their definitions, on dense matrices."""

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from flemme_pc import shapes


def clouds_of(sizes, seed):
    return [
        cloud[:n] for cloud, n in zip(shapes.sample_shapes(len(sizes), max(sizes), seed), sizes, strict=True)
    ]


def on(device, clouds):
    return [torch.as_tensor(cloud).to(device) for cloud in clouds]


def true_emd(x, y):
    """Each point is repeated until the clouds are of one size."""
    size = np.lcm(len(x), len(y))
    costs = cdist(x.repeat(size // len(x), 0), y.repeat(size // len(y), 0))
    return costs[linear_sum_assignment(costs)].mean()


def true_distance(name, x, y, metric="l2", direction="bi", threshold=0.01, alpha=1000):
    if name == "EMD":
        return true_emd(x, y)
    costs = cdist(x, y, {"l1": "cityblock", "l2": "euclidean"}[metric])
    a, b = costs.min(1), costs.min(0)
    precision, recall = np.mean(a < threshold), np.mean(b < threshold)
    credits = [
        np.sum(np.exp(-alpha * d**2) / (np.bincount(k)[k] + 1e-6)) / size
        for d, k, size in ((a, costs.argmin(1), len(y)), (b, costs.argmin(0), len(x)))
    ]
    return {
        "CD": {"bi": (a.mean() + b.mean()) / 2, "x_to_y": a.mean(), "y_to_x": b.mean()}[direction],
        "CD-L1": (a.mean() + b.mean()) / 2,
        "CD-L2": np.mean(a**2) + np.mean(b**2),
        "FScore": 2 * precision * recall / (precision + recall or 1),
        "Hausdorff": max(a.max(), b.max()),
        "DCD": 1 - np.mean(credits),
    }[name]


def true_matrix(name, xs, ys, **options):
    return np.array([[true_distance(name, x, y, **options) for y in ys] for x in xs])


def scores_of(matrix, generated):
    """From the matrix among the generated clouds and then the references. `min` takes the first of a tie."""
    first, second = range(generated), range(generated, len(matrix))

    def nearest(cloud, among):
        return min((other for other in among if other != cloud), key=lambda other: matrix[cloud][other])

    return (
        np.mean([matrix[cloud][nearest(cloud, first)] for cloud in second]),
        len({nearest(cloud, second) for cloud in first}) / len(second),
        np.mean([(nearest(c, range(len(matrix))) in first) == (c in first) for c in range(len(matrix))]),
    )


def true_scores(name, generated, reference, **options):
    clouds = [*generated, *reference]
    return scores_of(true_matrix(name, clouds, clouds, **options), len(generated))
