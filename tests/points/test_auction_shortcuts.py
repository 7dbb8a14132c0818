"""Pairs at the edge of what is solved exactly: small ones, and points on a line."""

import pytest
import torch
from scipy.optimize import linear_sum_assignment
from scipy.stats import wasserstein_distance

import flemme_pc


def uniform(*shape, seed):
    return torch.rand(*shape, dtype=torch.float64, generator=torch.Generator().manual_seed(seed))


def optimum(x, y):
    costs = (x[:, None] - y).norm(dim=2).numpy()
    return costs[linear_sum_assignment(costs)].mean()


@pytest.mark.parametrize(("n", "m"), [(3000, 3000), (3000, 2001), (7, 3100)])
def test_numbers_on_a_line_get_their_exact_distance(n, m):
    x, y = uniform(n, 1, seed=0), uniform(m, 1, seed=1) ** 2
    matching = flemme_pc.match(x, y)
    expected = pytest.approx(wasserstein_distance(x[:, 0], y[:, 0]), rel=1e-10)
    assert (matching.lower_bound.item(), matching.cost.item()) == (expected, expected)


@pytest.mark.parametrize("thickness", [1e-9, 1e-7, 1e-6, 1e-5, 1e-3])
def test_a_thin_rod_is_certified(thickness):
    scale = torch.tensor([1, thickness, thickness])
    x, y = uniform(300, 3, seed=0) * scale, uniform(300, 3, seed=1) * scale
    matching = flemme_pc.match(x, y, rtol=1e-6, eps=0, iters=None)
    assert matching.converged
    assert matching.lower_bound - 1e-14 <= optimum(x, y) <= matching.cost + 1e-14


def test_a_far_outlier_does_not_make_the_rest_pass_for_a_line():
    x, y = uniform(300, 3, seed=0), uniform(300, 3, seed=1)
    x[0, 0], y[0, 0] = 2e6, 2e6
    matching = flemme_pc.match(x, y, eps=0)
    assert matching.cost - matching.lower_bound <= 1e-8 * 2.001e6
    assert matching.lower_bound <= optimum(x, y) <= matching.cost + 1e-9


@pytest.mark.parametrize("n", [2, 15, 16, 17, 127, 128])
def test_small_clouds_get_their_exact_distance(instruction_set, n):
    x, y = uniform(n, 3, seed=n) / 4, uniform(n, 3, seed=0)
    matching = flemme_pc.match(x, y)
    expected = pytest.approx(optimum(x, y), rel=1e-12)
    assert (matching.lower_bound.item(), matching.cost.item()) == (expected, expected)


@pytest.mark.parametrize("n", [3, 8, 9])
def test_an_outlier_among_a_few_points_does_not_loosen_them(backend, n):
    x, y = uniform(n, 3, seed=0), uniform(n, 3, seed=1)
    x[0, 0] = 2000
    matching = flemme_pc.match(x.to(backend), y.to(backend))
    best = optimum(x, y)
    assert matching.cost.item() - best <= 2e-2 * (best - (2000 - y[:, 0].min().item()) / n) + 1e-4
