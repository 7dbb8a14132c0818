"""The answers that a contender's are checked against."""

from importlib.util import find_spec

import numpy as np
import torch
from scipy.spatial import KDTree

from flemme_pc.distances.chamfer import nearest
from flemme_pc.distances.emd import match

from . import emd_peers
from .contender import Answer, to_numpy

PAIRS = 2  # how many of a batch are solved for the check alone
MAX_EXACT_EMD_POINTS = 2500
# Under a name of its own it has a process of its own, and leaves a peer's job in place.
EXACT_EMD = (emd_peers.POT if find_spec("ot") else emd_peers.SCIPY)._replace(name="the exact solver")
_MAX_QUERIES = 2**12


def chamfer(x: np.ndarray, y: np.ndarray, squared: bool) -> Answer:
    power = 2 if squared else 1
    pairs = zip(x[:PAIRS].astype(np.float64), y[:PAIRS].astype(np.float64), strict=True)
    means = [[np.mean(_nearest(a, b) ** power), np.mean(_nearest(b, a) ** power)] for a, b in pairs]
    return Answer(np.mean(means, axis=1))


def _nearest(queries: np.ndarray, points: np.ndarray) -> np.ndarray:
    """SciPy's distances. For large clouds, those of our float64 CPU search, once SciPy confirms a sample."""
    stride = -(-len(queries) // _MAX_QUERIES)
    sample = KDTree(points, balanced_tree=False).query(queries[::stride], workers=-1)[0]
    if stride == 1:
        return sample
    distances = nearest(torch.from_numpy(queries), torch.from_numpy(points)).distance.numpy()
    np.testing.assert_allclose(distances[::stride], sample, rtol=1e-12)
    return distances


def emd_lower_bound(x: np.ndarray, y: np.ndarray, device: str) -> Answer:
    """The auction's own certificate, where an exact solver would take hours."""
    clouds = (torch.from_numpy(cloud).to(device) for cloud in (x, y))
    return Answer(to_numpy(match(*clouds).lower_bound))


def relative_error(answer: Answer, truth: Answer) -> float:
    """The signed error of the worst of the pairs that both hold."""
    values, true = (side.values[: min(len(answer.values), len(truth.values))] for side in (answer, truth))
    errors = (values - true) / np.maximum(true, np.finfo(float).tiny)
    return float(errors[np.argmax(np.abs(errors))])


def gradient_cosine(answer: Answer, truth: Answer) -> float | None:
    """The mean over those pairs. None where there is no gradient, or it is 0."""
    if answer.gradients is None or truth.gradients is None:
        return None
    pairs = list(zip(answer.gradients, truth.gradients, strict=False))
    norms = [np.linalg.norm(a) * np.linalg.norm(b) for a, b in pairs]
    return float(np.mean(np.divide([np.vdot(a, b) for a, b in pairs], norms))) if all(norms) else None
