"""The auction's plan and certificate on every back end, against exact solvers."""

import numpy as np
import pytest
import torch
import workloads
from numpy.testing import assert_allclose
from point_oracles import (
    array,
    assert_same,
    check_emd,
    check_matching,
    check_plan,
    exact_emd,
    is_emulated,
    plain_plan_cost,
    random_pair,
    sample_of,
    tensors,
    value_and_gradients,
)

from flemme_pc import earth_movers_distance, match

DTYPES = pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=["float32", "float64"])
SQUARED = pytest.mark.parametrize("squared", [False, True], ids=["euclidean", "squared"])
EQUAL_OR_NOT = pytest.mark.parametrize(("n", "m"), [(150, 150), (150, 100)], ids=["equal", "unequal"])


def workload(name, n, m, device, dtype=None):
    return tensors(workloads.pair(name, n, m, seed=0), device, dtype)


@SQUARED
@pytest.mark.parametrize("n", [1, 2, 3, 15, 16, 17, 20, 31, 32, 33, 127, 128, 129, 255, 256, 257, 512, 513])
def test_sizes_on_both_sides_of_every_edge(backend, squared, n):
    check_emd(*random_pair(n, device=backend, seed=n), squared=squared)


@pytest.mark.parametrize("n", [1023, 1024, 1025, 2049])
def test_sizes_about_a_whole_block(backend, n):
    check_emd(*random_pair(n, device=backend, seed=n))


@DTYPES
@SQUARED
@pytest.mark.parametrize("dims", [1, 2, 3, 4, 6, 17])
def test_any_dimension(backend, dtype, squared, dims):
    x, y = random_pair(140, dims=dims, device=backend, dtype=dtype)
    matching = check_emd(x, y, squared=squared)
    assert matching.cost.dtype == matching.lower_bound.dtype == matching.plan.mass.dtype == dtype
    assert matching.index.dtype == torch.int64 and matching.converged.dtype == torch.bool
    assert all(field.device == x.device for field in (*matching[:4], *matching.plan))


@SQUARED
@pytest.mark.parametrize(
    ("n", "m"),
    [(1, 2), (2, 1), (1, 300), (300, 1), (2, 3), (17, 15), (16, 48), (64, 65), (129, 127), (520, 130)],
)
def test_unequal_sizes_split_mass(backend, squared, n, m):
    check_emd(*random_pair(n, m, device=backend), squared=squared)


@DTYPES
@pytest.mark.parametrize("dims", [1, 2, 6])
def test_unequal_sizes_in_any_dimension(backend, dtype, dims):
    check_emd(*random_pair(60, 150, dims=dims, device=backend, dtype=dtype))


def test_the_plan_of_coprime_sizes_is_linear_in_size(device):
    x, y = workload("cross", 3001, 2000, device)
    matching = match(x, y)
    check_plan(matching, x, y)
    assert matching.converged and len(matching.plan.mass) <= 4 * (3001 + 2000)


@DTYPES
@SQUARED
@pytest.mark.parametrize("dims", [2, 3, 6])
def test_every_instruction_set(instruction_set, dtype, squared, dims):
    for n, m in [(1, 1), (17, 17), (300, 300), (33, 20), (150, 200)]:
        check_emd(*random_pair(n, m, dims=dims, dtype=dtype), squared=squared)


@DTYPES
@SQUARED
@EQUAL_OR_NOT
@pytest.mark.parametrize("rtol", [0.3, 1e-3, 1e-5])
def test_the_gap_follows_rtol(backend, dtype, squared, n, m, rtol):
    check_emd(*workload("cross", n, m, backend, dtype), squared=squared, rtol=rtol)


@SQUARED
@EQUAL_OR_NOT
@pytest.mark.parametrize("name", ["near", "lattice"])
def test_no_tolerance_and_no_budget_ends_at_the_optimum(backend, squared, n, m, name):
    x, y = workload(name, n, m, backend, torch.float64)
    matching = check_emd(x, y, squared=squared, rtol=0, eps=0, iters=None, converged=None)
    assert_allclose([matching.lower_bound.item(), matching.cost.item()], exact_emd(x, y, squared), rtol=1e-6)


@SQUARED
@EQUAL_OR_NOT
def test_one_bid_a_point_still_gives_a_plan_and_a_true_bound(backend, squared, n, m):
    check_emd(*workload("cross", n, m, backend), squared=squared, rtol=1e-4, iters=1, converged=False)


@EQUAL_OR_NOT
@pytest.mark.parametrize("iters", [2, 3, 5, 8, 13, 30, 10**30])
def test_any_budget_gives_a_plan_and_a_true_verdict(backend, n, m, iters):
    check_emd(*workload("blob", n, m, backend), iters=iters, converged=True if iters > 500 else None)


@SQUARED
@pytest.mark.parametrize("eps", [0.2, 50])
def test_a_coarse_eps_ends_the_auction_early(backend, squared, eps):
    check_emd(*workload("near", 150, 150, backend), squared=squared, rtol=1e-4, eps=eps, converged=False)


@SQUARED
@EQUAL_OR_NOT
@pytest.mark.parametrize("scale", [2.0**-20, 2.0**20])
def test_the_plan_does_not_depend_on_the_units(backend, squared, n, m, scale):
    x, y = workload("near", n, m, backend)
    scaled, original = match(x * scale, y * scale, squared=squared), match(x, y, squared=squared)
    assert torch.equal(scaled.index, original.index) and scaled.converged
    factor = scale**2 if squared else scale
    assert_same([scaled.cost, scaled.lower_bound], [original.cost * factor, original.lower_bound * factor])


@SQUARED
@pytest.mark.parametrize("outliers", [[2e3], [2e3, -2e3, 1e5]], ids=["one", "three"])
def test_outliers_do_not_loosen_the_rest(backend, request, squared, outliers):
    n, count = 200 if is_emulated(request) else 1000, len(outliers)
    x, y = workload("near", n, n, backend)
    x[:count, 0] = torch.tensor(outliers, device=backend)
    matching = check_emd(x, y, squared=squared)
    rest, partners = array(x[count:]), array(y[matching.index[count:]])
    cost = np.mean(np.linalg.norm(rest - partners, axis=1) ** (2 if squared else 1))
    assert cost <= 1.02 * exact_emd(rest, partners, squared)


@DTYPES
@SQUARED
@pytest.mark.parametrize("grid", [None, 4, 1], ids=["distinct", "duplicates", "one point"])
@pytest.mark.parametrize("n", [2, 33, 600])
def test_a_shuffle_gives_exactly_zero(backend, dtype, squared, grid, n):
    x, _ = random_pair(n, device=backend, dtype=dtype, grid=grid)
    y = x[np.random.default_rng(0).permutation(n).tolist()]
    matching = check_emd(x, y, squared=squared, exact=0)
    assert matching.cost == 0 and torch.equal(y[matching.index], x)


def test_a_shuffle_of_points_one_rounding_step_apart_gives_exactly_zero(backend):
    x, _ = random_pair(100, device=backend, dtype=torch.float64)
    x = torch.cat([x, x.nextafter(x + 1), x + 1e-10])
    assert earth_movers_distance(x, x.flip(0)) == 0


@SQUARED
@pytest.mark.parametrize("noise", [3e-8, 1e-7, 1e-6])
@pytest.mark.parametrize("n", [3, 5, 13, 40])
def test_a_copy_just_above_the_rounding_floor_converges(backend, squared, noise, n):
    x, y = random_pair(n, device=backend, dtype=torch.float64)
    check_emd(x, (x + noise * y).flip(0), squared=squared)


@pytest.mark.parametrize("noise", [3e-8, 1e-7, 1e-6])
@pytest.mark.parametrize(("n", "m"), [(40, 40), (140, 140), (140, 210)])
def test_noisy_copies_of_repeated_points_converge(backend, noise, n, m):
    rng = np.random.default_rng(0)
    spots = rng.random((5, 3))
    x, y = (spots[np.arange(size) % 5] + rng.normal(0, noise, (size, 3)) for size in (n, m))
    check_emd(*tensors([x, y], backend), squared=True, rtol=1e-6, eps=0.0, iters=None)


def test_a_cloud_and_its_double_are_one_distribution(backend):
    x, _ = random_pair(100, device=backend)
    check_emd(x, x.repeat(2, 1).flip(0), exact=0)


def test_a_large_batch(backend, request):
    batch = 33 if is_emulated(request) else 513
    x, y = random_pair(6, batch=batch, device=backend)
    matching = match(x, y)
    assert matching.index.shape == (batch, 6) and matching.converged.all()
    exact = np.array([exact_emd(*pair) for pair in zip(array(x), array(y), strict=True)])
    assert (array(matching.lower_bound) <= exact * (1 + 1e-6)).all()
    assert_allclose(array(matching.cost), exact, rtol=1.01e-2)
    check_matching(sample_of(matching, -1), x[-1], y[-1])


@DTYPES
@SQUARED
@pytest.mark.parametrize("m", [60, 45], ids=["equal", "unequal"])
def test_gradients_are_those_of_the_plans_cost(backend, dtype, squared, m):
    x, y = random_pair(60, m, batch=2, device=backend, dtype=dtype)
    plan = match(x, y, squared=squared).plan
    expected = value_and_gradients(plain_plan_cost, x, y, plan=plan, squared=squared)
    assert_same(value_and_gradients(earth_movers_distance, x, y, squared=squared), expected)
    assert_same(value_and_gradients(lambda x, y: match(x, y, squared=squared).cost, x, y), expected)


@pytest.mark.parametrize("m", [7, 5], ids=["equal", "unequal"])
def test_gradients_agree_with_finite_differences(backend, m):
    clouds = [cloud.requires_grad_() for cloud in random_pair(7, m, device=backend, dtype=torch.float64)]
    assert torch.autograd.gradcheck(
        lambda x, y: earth_movers_distance(x, y, rtol=1e-6), clouds, fast_mode=True, nondet_tol=1e-12
    )


@pytest.mark.parametrize("name", ["near", "cross"])
def test_large_clouds_on_a_line_against_sorting(device, name):
    """In one dimension the sorted order is optimal, which gives an exact value at any size."""
    x, y = (cloud[:, :1] for cloud in workload(name, 16_385, 16_385, device))
    exact = np.abs(np.sort(array(x), axis=0) - np.sort(array(y), axis=0)).mean()
    check_emd(x, y, exact=exact)


@pytest.mark.parametrize("n", [4097, 16_385])
def test_large_clouds_against_a_known_translation(device, n):
    """No plan moves a cloud onto a translated copy more cheaply than the translation does."""
    x, y = workload("shuffle", n, n, device)
    check_emd(x, y + torch.tensor([0.03, 0, -0.04], device=device), exact=0.05)
