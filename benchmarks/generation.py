"""Time `generation_scores`: Chamfer beside a loop over other libraries' trees, EMD beside our full matrix.

The peers and the full matrix are timed on a sample of the pairs, and scaled up. Scores are checked against
the exact matrix of the first clouds. `--full` times and checks against our whole matrices instead.
"""

import argparse
import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
import torch
import workloads
from timing import best_times, watch_memory
from torch import Tensor

from flemme_pc import pairwise, shapes
from flemme_pc.metrics import generation_scores

SETS = "varied", "chairs", "blobs"
CHECKED = 12  # clouds of each set
# From a cloud to its tree's search, which gives squared distances.
Index = Callable[[np.ndarray], Callable[[np.ndarray], np.ndarray]]


def make_sets(name: str, count: int, points: int, data: str | None) -> np.ndarray:
    """`count` generated clouds, then as many references."""
    if name == "chairs":
        return np.stack([shapes.random_mesh("chair", seed).sample(points, seed) for seed in range(2 * count)])
    if name == "blobs":
        return np.concatenate(workloads.batch("blob", count, points, seed=0, data=data))
    return workloads.batch("cross", 2 * count, points, seed=0, data=data)[0]


def peers() -> dict[str, Index]:
    """Each on one thread, for a pool across the pairs."""
    os.environ["OMP_NUM_THREADS"] = "1"  # pykdtree's only control, read at import
    import napf
    import pykdtree.kdtree
    import scipy.spatial

    def index(build: Callable[..., Any], power: int, **options: Any) -> Index:
        def search(tree: Any, queries: np.ndarray) -> np.ndarray:
            return tree.query(queries, **options)[0] ** power

        return lambda cloud: partial(search, build(cloud))

    return {
        "pykdtree": index(pykdtree.kdtree.KDTree, 1, sqr_dists=True),
        "napf": index(napf.KDT, 1),
        "SciPy": index(partial(scipy.spatial.KDTree, balanced_tree=False, compact_nodes=False), 2),
    }


def fastest_peer(clouds: np.ndarray) -> tuple[float, str]:
    """Seconds for a pair, with the trees built beforehand."""
    sample = [np.random.default_rng(seed).choice(len(clouds), 2, replace=False) for seed in range(300)]
    expected = [pairwise(clouds[[i]], clouds[[j]], distance="CD-L2").item() for i, j in sample]
    loops = {}
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        for name, index in peers().items():
            searches = [index(cloud) for cloud in clouds]

            def chamfer(pair: np.ndarray, searches: list[Any] = searches) -> float:
                return sum(searches[i](clouds[j]).mean() for i, j in (pair, pair[::-1]))

            loops[name] = lambda chamfer=chamfer: list(pool.map(chamfer, sample))
            np.testing.assert_allclose(loops[name](), expected, rtol=1e-5)
        seconds, name = min(zip(best_times(list(loops.values()), rounds=2), loops, strict=True))
    return seconds / len(sample), f"{name}, on {len(sample)} pairs"


def full_matrix(clouds: Tensor, full: bool) -> tuple[float, str]:
    """Seconds for a pair of the EMD matrix at rtol=1e-2."""
    size = len(clouds) if full else min(len(clouds), 128 if clouds.is_cuda else 36)
    sample = clouds[np.random.default_rng(0).permutation(len(clouds))[:size]]
    pairs = size * (size - 1) // 2
    seconds, _ = timed(lambda: pairwise(sample, distance="EMD", rtol=1e-2, progress=False).cpu())
    return seconds / pairs, f"our matrix at rtol=1e-2, on {pairs:,} pairs"


def check(scores: tuple[float, ...], clouds: Tensor, distance: str) -> None:
    matrix = pairwise(clouds.cpu().double(), distance=distance).fill_diagonal_(torch.inf).numpy()
    count = len(clouds) // 2
    across = matrix[:count, count:]
    is_own = matrix.argmin(1) // count == np.arange(2 * count) // count
    expected = across.min(0).mean(), len(set(across.argmin(1))) / count, is_own.mean()
    np.testing.assert_allclose(scores, expected, rtol=1e-6)


def timed(function: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = function()
    return time.perf_counter() - start, result


def race(name: str, clouds: Tensor, distance: str, full: bool) -> None:
    generated, reference = clouds.chunk(2)
    first = generated[:CHECKED], reference[:CHECKED]
    check(generation_scores(*first, distance), torch.cat(first), distance)
    memory = watch_memory(clouds.device.type)
    score = partial(generation_scores, generated, reference, distance, progress=False)
    seconds, scores = timed(score)
    if seconds < 3:
        seconds = min(seconds, timed(score)[0])
    line = f"{name:7}{distance:6}{seconds:7.2f} s {memory() or np.nan:5.0f} MB"
    if full:
        check(scores, clouds, distance)
    if distance == "EMD" or not clouds.is_cuda:
        per_pair, baseline = full_matrix(clouds, full) if distance == "EMD" else fastest_peer(clouds.numpy())
        theirs = per_pair * len(clouds) * (len(clouds) - 1) / 2
        line += f"   {theirs / seconds:5.1f}× against {theirs:.1f} s ({baseline})"
    print(line, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--sets", nargs="+", choices=SETS, default=SETS, help="all families, one, or an untrained generator")
    add("--distance", nargs="+", choices=("CD-L2", "EMD"), default=("CD-L2", "EMD"))
    add("--device", choices=("cpu", "cuda"), default="cuda" if torch.cuda.is_available() else "cpu")
    add("--clouds", type=int, help="in each set (default: 100, or 405 on a GPU)")
    add("--points", type=int, default=2048)
    add("--data", help="a folder with meshes/, in place of the built-in families")
    add("--full", action="store_true", help="takes minutes")
    arguments = parser.parse_args()
    count = arguments.clouds or (405 if arguments.device == "cuda" else 100)
    print(f"{count} + {count} clouds of {arguments.points} points on {arguments.device}")
    if arguments.device == "cuda":
        print("An H100 should score 405 + 405 clouds of 2048 within 1 s by Chamfer, and 20 s by EMD.")
    for name in arguments.sets:
        clouds = torch.from_numpy(make_sets(name, count, arguments.points, arguments.data))
        for distance in arguments.distance:
            race(name, clouds.to(arguments.device), distance, arguments.full)


if __name__ == "__main__":
    main()
