"""Slow references that are plainly right, and the checks that hold a result to them."""

import math
from importlib.util import find_spec

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import linear_sum_assignment, linprog
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

import flemme_pc

# The relative error allowed in a mean of some thousand distances.
ROUNDING = {torch.float32: 5e-6, torch.float64: 1e-12}
# POT and linprog may stop above the optimum by this share of the largest cost.
SOLVER_ERROR = 1e-10


def array(values):
    """As a NumPy array, with floats widened to float64."""
    values = torch.as_tensor(values).detach().cpu()
    return (values.double() if values.is_floating_point() else values).numpy()


def tensors(arrays, device, dtype=None):
    return [torch.tensor(values, device=device, dtype=dtype) for values in arrays]


def random_pair(n, m=None, *, batch=None, dims=3, device="cpu", dtype=torch.float32, seed=0, grid=None):
    """Uniform clouds. On a `grid` of up to 1024 steps, float32 compares distances without rounding."""
    rng = np.random.default_rng(seed)
    clouds = [rng.random((size, dims) if batch is None else (batch, size, dims)) for size in (n, m or n)]
    return tensors([cloud if grid is None else cloud * grid // 1 / grid for cloud in clouds], device, dtype)


def padded(clouds, lengths):
    """A copy with NaN beyond each cloud's length."""
    clouds = clouds.clone()
    for cloud, length in zip(clouds, lengths, strict=True):
        cloud[length:] = torch.nan
    return clouds


def is_emulated(request):
    """Whether a fixture put this test on the emulator, where the largest sizes take too long."""
    return "emulated" in request.fixturenames


def value_and_gradients(function, x, y, **options):
    """The gradients are those of a sum in which every value has a weight of its own."""
    x, y = x.detach().requires_grad_(), y.detach().requires_grad_()
    value = function(x, y, **options)
    weight = torch.linspace(1, 2, value.numel(), device=value.device, dtype=value.dtype)
    return value.detach(), *torch.autograd.grad(value, (x, y), weight.view(value.shape))


def assert_same(actual, expected, rounding=None):
    """Each tensor equals its counterpart, up to rounding at the scale of its largest element."""
    for found, wanted in zip(actual, expected, strict=True):
        assert found.shape == wanted.shape and found.dtype == wanted.dtype
        if found.is_floating_point():
            tolerance = ROUNDING[found.dtype] if rounding is None else rounding
            scale = np.abs(array(wanted)).max(initial=0)
            assert_allclose(array(found), array(wanted), rtol=0, atol=tolerance * scale, equal_nan=False)
        else:
            assert_array_equal(array(found), array(wanted))


def brute_force_indices(x, y, norm=2):
    """Both directions. `argmin` takes the first of equals."""
    costs = cdist(array(x), array(y), "sqeuclidean" if norm == 2 else "cityblock")
    return costs.argmin(1), costs.argmin(0)


def scipy_chamfer(x, y, squared=True, norm=2, direction="bi"):
    power = 2 if squared and norm == 2 else 1
    to_y, to_x = (
        np.mean(KDTree(array(target)).query(array(source), p=norm)[0] ** power)
        for source, target in ((x, y), (y, x))
    )
    return {"bi": (to_y + to_x) / 2, "x_to_y": to_y, "y_to_x": to_x}[direction]


def plain_chamfer(x, y, squared=True, norm=2, direction="bi"):
    """The definition in torch, for clouds that share no point."""
    difference = x[..., :, None, :] - y[..., None, :, :]
    costs = difference.abs().sum(-1) if norm == 1 else plain_cost(difference, squared)
    to_y, to_x = costs.min(-1).values.mean(-1), costs.min(-2).values.mean(-1)
    return {"bi": (to_y + to_x) / 2, "x_to_y": to_y, "y_to_x": to_x}[direction]


def plain_cost(difference, squared):
    costs = (difference**2).sum(-1)
    return costs if squared else costs.sqrt()


def plain_plan_cost(x, y, plan, squared=False):
    """The cost in torch of a fixed plan for (B, N, D) clouds that share no point."""
    sample = torch.arange(len(x), device=x.device)[:, None]
    difference = x[sample, plan.source.clamp(min=0)] - y[sample, plan.target.clamp(min=0)]
    return (plan.mass * plain_cost(difference, squared)).sum(1)


def exact_emd(x, y, squared=False):
    """By SciPy where that is quick or POT is missing. Skips large unequal sizes without POT."""
    costs = cdist(array(x), array(y), "sqeuclidean" if squared else "euclidean")
    n, m = costs.shape
    copies = math.lcm(n, m)
    has_pot = find_spec("ot") is not None
    if copies <= 600 or (copies <= 2048 and not has_pot):
        costs = costs.repeat(copies // n, axis=0).repeat(copies // m, axis=1)
        return costs[linear_sum_assignment(costs)].mean()
    unit = costs.mean() or 1  # both solvers have absolute tolerances
    if has_pot or n * m > 40_000:
        return unit * pytest.importorskip("ot").emd2([], [], costs / unit, numItermax=10**9)
    sums = [sparse.kron(sparse.eye(n), np.ones((1, m))), sparse.kron(np.ones((1, n)), sparse.eye(m))]
    flows = linprog(costs.ravel() / unit, A_eq=sparse.vstack(sums), b_eq=[m] * n + [n] * m).x
    return flows @ costs.ravel() / (n * m)


def extent(x, y):
    return np.linalg.norm(np.ptp(np.concatenate([array(x), array(y)]), axis=0))


def sample_of(matching, sample):
    *fields, plan = matching
    return flemme_pc.Matching(*(f[sample] for f in fields), flemme_pc.Plan(*(p[sample] for p in plan)))


def check_plan(matching, x, y, squared=False):
    """One sample's plan is feasible, and agrees with its index and its cost. x and y have no padding."""
    n, m, rounding = len(x), len(y), ROUNDING[matching.cost.dtype]
    index = array(matching.index)
    source, target, mass = map(array, matching.plan)
    used = source >= 0
    assert (index[n:] == -1).all()
    assert (source[~used] == -1).all() and (target[~used] == -1).all() and (mass[~used] == 0).all()
    source, target, mass = source[used], target[used], mass[used]
    assert (mass > 0).all()
    assert_allclose(np.bincount(source, mass, n), np.full(n, 1 / n), rtol=rounding)
    assert_allclose(np.bincount(target, mass, m), np.full(m, 1 / m), rtol=rounding)
    if n == m:
        assert_array_equal(np.sort(index[:n]), np.arange(n))
    shares = sparse.csr_array((mass, (source, target)), shape=(n, m))
    assert_allclose(shares[np.arange(n), index[:n]], shares.max(axis=1).toarray().ravel(), rtol=rounding)
    moves = np.linalg.norm(array(x)[source] - array(y)[target], axis=1)
    assert_allclose(matching.cost.item(), mass @ moves ** (2 if squared else 1), rtol=rounding)


def check_matching(matching, x, y, *, squared=False, rtol=1e-2, converged=True, exact=None):
    """One sample's plan, certificate and verdict. `converged=None` accepts either verdict, if true."""
    check_plan(matching, x, y, squared)
    exact = exact_emd(x, y, squared) if exact is None else exact
    cost, lower_bound = matching.cost.item(), matching.lower_bound.item()
    rounding = ROUNDING[matching.cost.dtype] * cost
    assert 0 <= lower_bound <= cost
    power = 2 if squared else 1
    dearest = extent(x, y) ** power
    assert lower_bound - rounding - 1e-15 * dearest <= exact <= cost + rounding + SOLVER_ERROR * dearest
    allowed_gap = max(rtol * cost, (1e-8 * extent(x, y)) ** power)
    if matching.converged:
        assert cost - lower_bound <= allowed_gap + rounding
    else:
        assert cost - lower_bound >= allowed_gap - rounding
    assert converged is None or matching.converged.item() == converged


def check_emd(x, y, *, converged=True, exact=None, **options):
    """Matches one pair of clouds, checks the result and returns it."""
    matching = flemme_pc.match(x, y, **options)
    goal = {name: options[name] for name in ("squared", "rtol") if name in options}
    check_matching(matching, x, y, converged=converged, exact=exact, **goal)
    return matching
