"""Pairs at the edge of what is solved exactly: small ones, points on a line, and shared points."""

import pytest
import torch
import workloads
from point_oracles import check_emd, tensors
from scipy.optimize import linear_sum_assignment
from scipy.stats import wasserstein_distance

import flemme_pc


def uniform(*shape, seed):
    return torch.rand(*shape, dtype=torch.float64, generator=torch.Generator().manual_seed(seed))


def optimum(x, y):
    costs = (x[:, None] - y).norm(dim=2).numpy()
    return costs[linear_sum_assignment(costs)].mean()


@pytest.mark.parametrize(("n", "m"), [(3000, 3000), (3000, 2001), (7, 3100)])
def test_numbers_on_a_line_get_their_exact_distance(device, n, m):
    x, y = uniform(n, 1, seed=0), uniform(m, 1, seed=1) ** 2
    matching = flemme_pc.match(x.to(device), y.to(device))
    expected = pytest.approx(wasserstein_distance(x[:, 0], y[:, 0]), rel=1e-10)
    assert (matching.lower_bound.item(), matching.cost.item()) == (expected, expected)


@pytest.mark.parametrize("squared", [False, True], ids=["euclidean", "squared"])
@pytest.mark.parametrize(
    "direction", [(2, 1), (1, -2), (0, 0, 1), (1, 2, 3), (1, -2, 3), (3, 2, -1), (-1, 3, 2)]
)
def test_a_line_in_any_direction_needs_no_bids(device, direction, squared):
    x, y = uniform(500, 1, seed=0), uniform(500, 1, seed=1) ** 2
    direction = torch.tensor(direction, dtype=torch.float64)
    moves = direction.norm() * (x.sort(0).values - y.sort(0).values).abs()
    exact = (moves ** (2 if squared else 1)).mean().item()
    clouds = [(5 + cloud * direction).to(device) for cloud in (x, y)]
    check_emd(*clouds, squared=squared, rtol=1e-9, iters=1, exact=exact)


@pytest.mark.parametrize("seed", range(4))
def test_nearly_collinear_clouds_converge(device, without_race_checks, seed):
    check_emd(*tensors(workloads.pair("near-line", 1024, seed=seed), device))


@pytest.mark.parametrize("squared", [False, True], ids=["euclidean", "squared"])
@pytest.mark.parametrize("dims", [1, 3])
def test_points_that_both_clouds_have(backend, dims, squared):
    """Leaving them in place is optimal for the plain distance only. Zeros of either sign are one point."""
    x, y = uniform(200, dims, seed=0), uniform(200, dims, seed=1)
    x[:40], y[150:] = 0, 0
    x[:40:3], y[150::2] = -0.0, -0.0
    x[100:170] = y[:70]
    check_emd(x.to(backend), y.to(backend), squared=squared)


def test_a_copy_with_one_point_moved(backend):
    x = uniform(300, 3, seed=0)
    y = x.flip(0)
    y[7, 1] += 0.25
    check_emd(x.to(backend), y.to(backend), exact=0.25 / 300)


@pytest.mark.parametrize("thickness", [1e-9, 1e-7, 1e-6, 1e-5, 1e-3])
def test_a_thin_rod_is_certified(device, thickness):
    scale = torch.tensor([1, thickness, thickness])
    x, y = uniform(300, 3, seed=0) * scale, uniform(300, 3, seed=1) * scale
    matching = flemme_pc.match(x.to(device), y.to(device), rtol=1e-6, eps=0, iters=None)
    assert matching.converged
    assert matching.lower_bound - 1e-14 <= optimum(x, y) <= matching.cost + 1e-14


def test_a_far_outlier_does_not_make_the_rest_pass_for_a_line(device):
    x, y = uniform(300, 3, seed=0), uniform(300, 3, seed=1)
    x[0, 0], y[0, 0] = 2e6, 2e6
    matching = flemme_pc.match(x.to(device), y.to(device), eps=0)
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
