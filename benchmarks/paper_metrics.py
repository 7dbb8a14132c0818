"""Time the five paper metrics together, and JSD, beside the same formulas on SciPy's and pykdtree's trees.

python benchmarks/paper_metrics.py [--data FOLDER]
"""

import argparse
from collections.abc import Callable
from functools import partial

import numpy as np
import pykdtree.kdtree
import scipy.spatial
import torch
import workloads
from timing import best_times

from flemme_pc import shapes
from flemme_pc.metrics import JSD, get_metric, score_all

Search = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]
PEERS: dict[str, Search] = {
    "SciPy": lambda x, y: scipy.spatial.KDTree(y).query(x, workers=torch.get_num_threads()),
    "pykdtree": lambda x, y: pykdtree.kdtree.KDTree(y).query(x),
}
METRICS = {name: get_metric(name) for name in ("CD-L1", "CD-L2", "FScore", "Hausdorff", "DCD")}


def our_scores(x: np.ndarray, y: np.ndarray) -> list[float]:
    return list(score_all(METRICS, x, y).values())


def peer_scores(search: Search, x: np.ndarray, y: np.ndarray) -> list[float]:
    (a, i), (b, j) = search(x, y), search(y, x)
    precision, recall = np.mean(a < 0.01), np.mean(b < 0.01)
    credits = [np.sum(np.exp(-1000 * d**2) / (np.bincount(k)[k] + 1e-6)) for d, k in ((a, i), (b, j))]
    return [
        (a.mean() + b.mean()) / 2,
        np.mean(a**2) + np.mean(b**2),
        2 * precision * recall / (precision + recall or 1),
        max(a.max(), b.max()),
        1 - (credits[0] / len(y) + credits[1] / len(x)) / 2,
    ]


def peer_jsd(search: Search, *sets: np.ndarray) -> float:
    nodes = np.linspace(-0.5, 0.5, 28, dtype=np.float32)[np.indices((28,) * 3).reshape(3, -1).T]
    nodes = nodes[np.linalg.norm(nodes, axis=1) <= 0.5]
    counts = [np.bincount(search(clouds.reshape(-1, 3), nodes)[1], minlength=len(nodes)) for clouds in sets]
    return scipy.spatial.distance.jensenshannon(*counts, base=2) ** 2


def race(label: str, ours: Callable, peer: Callable, x: np.ndarray, y: np.ndarray) -> None:
    calls = {"flemme_pc": partial(ours, x, y)} | {name: partial(peer, s, x, y) for name, s in PEERS.items()}
    for name in PEERS:  # the trees break ties between duplicate points in their own ways
        np.testing.assert_allclose(calls[name](), calls["flemme_pc"](), rtol=2e-3)
    times = zip(calls, best_times(list(calls.values())), strict=True)
    print(f"{label:28}", *(f"{name} {1e3 * time:8.2f} ms" for name, time in times), sep="   ", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="a folder with meshes/ and scans/")
    data = parser.parse_args().data
    for name, n in (("near", 2048), ("near", 16_384), ("scan", None), ("near", 1_000_000)):
        x, y = workloads.pair(name, n, seed=1, data=data)
        race(f"{workloads.label(name, data)}, {len(x):,} points", our_scores, peer_scores, x, y)
    race("JSD, 405 + 405 clouds of 2048", JSD(), peer_jsd, *np.split(shapes.sample_shapes(810, 2048) / 2, 2))


if __name__ == "__main__":
    main()
