"""Other libraries' Chamfer distance. The torch ones run forward and backward, the rest give only a value."""

import os
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor

from .contender import CORES, Answer, Contender, Job, as_loss, both_ways, partners, spread

# From queries and points to the squared distance from each query to its nearest point.
Search = Callable[[np.ndarray, np.ndarray], np.ndarray]


def _pykdtree(threads: int) -> Search:
    os.environ["OMP_NUM_THREADS"] = str(threads)  # its only control, read at import
    from pykdtree.kdtree import KDTree

    return lambda queries, points: KDTree(points).query(queries, sqr_dists=True)[0]


def _napf(threads: int) -> Search:
    from napf import KDT

    return lambda queries, points: KDT(points, nthread=threads).query(queries)[0]


def _scipy(threads: int) -> Search:
    from scipy.spatial import KDTree

    # Up to a third faster than the defaults where the clouds lie apart, and about equal elsewhere.
    build = partial(KDTree, balanced_tree=False, compact_nodes=False)
    return lambda queries, points: build(points).query(queries, workers=threads)[0] ** 2


def _open3d(threads: int) -> Search:
    import open3d

    open3d.utility.set_max_threads(threads)

    def search(queries: np.ndarray, points: np.ndarray) -> np.ndarray:
        index = open3d.core.nns.NearestNeighborSearch(open3d.core.Tensor.from_numpy(points))
        index.knn_index()
        return index.knn_search(open3d.core.Tensor.from_numpy(queries), 1)[1].numpy()

    return search


def _point_cloud_utils(threads: int) -> Search:
    from point_cloud_utils import k_nearest_neighbors

    search = partial(k_nearest_neighbors, k=1, squared_distances=True, num_threads=threads * (threads > 1))
    return lambda queries, points: search(queries, points)[0]


def _trees(library: Callable[[int], Search], squared: bool, x: Tensor, y: Tensor, *, pooled: bool) -> Job:
    search = library(1 if pooled else CORES)

    def one_way(queries: np.ndarray, points: np.ndarray) -> float:
        return _mean(search(queries, points), squared)

    xs, ys = list(x.numpy()), list(y.numpy())
    run = spread(one_way, xs + ys, ys + xs, pooled)
    return Job(run, lambda means: Answer(np.reshape(means, (2, -1)).mean(0)))


def _scipy_matrix(squared: bool, x: Tensor, y: Tensor, *, pooled: bool) -> Job:
    from scipy.spatial.distance import cdist

    def chamfer(a: np.ndarray, b: np.ndarray) -> float:
        matrix = cdist(a, b, "sqeuclidean")
        return (_mean(matrix.min(0), squared) + _mean(matrix.min(1), squared)) / 2

    run = spread(chamfer, list(x.numpy()), list(y.numpy()), pooled)
    return Job(run, lambda values: Answer(np.array(values)))


def _mean(squared_distances: np.ndarray, squared: bool) -> float:
    return (squared_distances if squared else np.sqrt(squared_distances)).mean()


def chamfer_along(x: Tensor, y: Tensor, to_y: Tensor, to_x: Tensor) -> Tensor:
    """The (B,) squared Chamfer distance, given each point's nearest."""
    a, b = (x - partners(y, to_y)).square().sum(2), (y - partners(x, to_x)).square().sum(2)
    return (a.mean(1) + b.mean(1)) / 2


def _cdist_loss(x: Tensor, y: Tensor) -> Tensor:
    matrix = torch.cdist(x.detach(), y)  # backward through the matrix itself is several times slower
    return chamfer_along(x, y, matrix.min(2).indices, matrix.min(1).indices)


def _scipy_loss(x: Tensor, y: Tensor) -> Tensor:
    from scipy.spatial.distance import cdist

    matrices = np.stack(
        [cdist(a, b, "sqeuclidean") for a, b in zip(x.detach().numpy(), y.numpy(), strict=True)]
    )
    return chamfer_along(x, y, *(torch.from_numpy(matrices.argmin(axis)) for axis in (2, 1)))


def _broadcast_loss(x: Tensor, y: Tensor) -> Tensor:
    """The compiler can fuse these differences into the minima, which it cannot do with torch.cdist."""
    matrix = sum((x.detach()[:, :, None, axis] - y[:, None, :, axis]) ** 2 for axis in range(x.shape[2]))
    return chamfer_along(x, y, matrix.argmin(2), matrix.argmin(1))


def _compiled(loss: Callable[[Tensor, Tensor], Tensor], x: Tensor, y: Tensor) -> Job:
    return as_loss(torch.compile(loss, dynamic=False), x, y)


def _cdist_metric(x: Tensor, y: Tensor) -> Job:
    def run() -> list[float]:
        matrix = torch.cdist(x, y)
        return ((matrix.amin(2).mean(1) + matrix.amin(1).mean(1)) / 2).tolist()

    return Job(run, lambda values: Answer(np.array(values)))


def _chamferdist(x: Tensor, y: Tensor) -> Job:
    from chamferdist import ChamferDistance

    both = partial(ChamferDistance(), bidirectional=True, batch_reduction=None, point_reduction="mean")
    return as_loss(lambda x, y: both(x, y) / 2, x, y)


def _torchbvh(x: Tensor, y: Tensor) -> Job:
    from torchbvh import BVH

    def nearest(queries: Tensor, points: Tensor) -> Tensor:
        with BVH(points) as tree:
            return tree.knn(queries, k=4)[0][..., 0]  # the least k that it takes, nearest first

    return as_loss(lambda x, y: chamfer_along(x, y, nearest(x.detach(), y), nearest(y, x.detach())), x, y)


def scipy_and_cdist(*, is_loss: bool) -> list[Contender]:
    """The loss is squared, and the metric is not."""
    cdist = partial(as_loss, _cdist_loss) if is_loss else _cdist_metric
    return [
        *both_ways("SciPy KDTree", partial(_trees, _scipy, is_loss)),
        *both_ways("SciPy cdist", partial(_scipy_matrix, is_loss), max_matrix=2**26),
        Contender("torch.cdist", cdist, max_matrix=2**26),
    ]


ON_CPU = [
    *both_ways("pykdtree", partial(_trees, _pykdtree, True)),
    *both_ways("napf", partial(_trees, _napf, True)),
    *both_ways("Open3D", partial(_trees, _open3d, True)),
    *both_ways("point-cloud-utils", partial(_trees, _point_cloud_utils, True)),
    *scipy_and_cdist(is_loss=True),
]
WITH_GRADIENTS = [
    Contender("SciPy cdist, torch's backward", partial(as_loss, _scipy_loss)),
    Contender("torch.cdist", partial(as_loss, _cdist_loss)),
]
ON_GPU = [
    Contender("torchbvh", _torchbvh),
    Contender("chamferdist", _chamferdist),
    Contender("compiled torch.cdist", partial(_compiled, _cdist_loss), max_matrix=2**31),
    Contender("compiled differences", partial(_compiled, _broadcast_loss), max_matrix=2**33),
]
