"""Random cases against the oracles and the certificate. FLEMME_PC_CASES sets how many."""

import os

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from point_oracles import array, check_matching, is_emulated, sample_of, scipy_chamfer, value_and_gradients
from random_cases import random_auction_options, random_case
from scipy.spatial.distance import cdist

from flemme_pc import _native, chamfer_distance, match, nearest, ops

CASES = int(os.getenv("FLEMME_PC_CASES", "400"))
GROUPS = 8


def check_neighbours(case, norm):
    distances, indices = map(array, nearest(case.x, case.y, norm=norm, **case.lengths))
    for sample, distance, index in zip(case.samples, distances, indices, strict=True):
        if sample is None:
            assert (index == -1).all() and np.isnan(distance[0])
            continue
        costs = cdist(*map(array, sample), "minkowski", p=norm)
        n = len(costs)
        assert (index[:n] >= 0).all() and (index[n:] == -1).all() and (distance[n:] == 0).all()
        for found in (costs[np.arange(n), index[:n]], distance[:n]):
            assert_allclose(found, costs.min(1), rtol=1e-6)


def check_chamfer(case, norm):
    values, *gradients = value_and_gradients(chamfer_distance, case.x, case.y, norm=norm, **case.lengths)
    for k, sample in enumerate(case.samples):
        if sample is None:
            assert values[k].isnan() and all(gradient[k, 0].isnan().all() for gradient in gradients)
            continue
        assert_allclose(values[k].item(), scipy_chamfer(*sample, norm=norm), rtol=1e-5)
        for gradient, cloud in zip(gradients, sample, strict=True):
            assert not gradient[k].isnan().any() and (gradient[k, len(cloud) :] == 0).all()


def check_auction(case, options, must_converge):
    matchings = match(case.x, case.y, **options, **case.lengths)
    goal = {"squared": options["squared"], "rtol": options.get("rtol", 1e-2)}
    for k, sample in enumerate(case.samples):
        matching = sample_of(matchings, k)
        if sample is None:
            assert matching.cost.isnan() and (matching.index == -1).all() and not matching.converged
        else:
            check_matching(matching, *sample, converged=must_converge or None, **goal)


@pytest.mark.parametrize("group", range(GROUPS))
def test_random_cases(request, monkeypatch, backend, group):
    is_slow = is_emulated(request)
    for seed in range(group, CASES // 5 if is_slow else CASES, GROUPS):
        rng = np.random.default_rng(seed)
        if not is_slow and backend == torch.device("cpu"):
            monkeypatch.setitem(
                ops.native.BACKENDS, "cpu", _native.cpu_backends[seed % len(_native.cpu_backends)]
            )
        case = random_case(rng, backend, 200 if is_slow else 600)
        print(f"seed {seed}")  # shown on failure, or on a crash under -s
        check_neighbours(case, norm=int(rng.integers(1, 3)))
        check_chamfer(case, norm=int(rng.integers(1, 3)))
        check_auction(case, *random_auction_options(rng))
