"""Seeded random cases, on coarse grids so that ties and duplicates abound."""

import numpy as np
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_array_equal
from point_oracles import array, brute_force_indices, check_emd, tensors

from flemme_pc import chamfer_distance, match
from flemme_pc.distances.chamfer import nearest_both_ways

quick = settings(
    max_examples=40,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
dtypes = st.sampled_from([torch.float32, torch.float64])


@st.composite
def pairs(draw):
    dims, n = draw(st.integers(1, 4)), draw(st.integers(1, 40))
    m = draw(st.just(n) | st.integers(1, 40))
    coordinates = st.integers(0, draw(st.sampled_from([1, 4, 1000])))
    scale = 2.0 ** draw(st.integers(-20, 20))
    return [draw(arrays(np.int64, (size, dims), elements=coordinates)) * scale for size in (n, m)]


@quick
@given(clouds=pairs(), dtype=dtypes, norm=st.sampled_from([1, 2]))
def test_neighbours_equal_brute_force(backend, clouds, dtype, norm):
    found = nearest_both_ways(*tensors(clouds, backend, dtype), norm=norm)
    for neighbors, index in zip(found, brute_force_indices(*clouds, norm), strict=True):
        assert_array_equal(array(neighbors.index), index)


@quick
@given(clouds=pairs(), dtype=dtypes, squared=st.booleans())
def test_the_defaults_converge(backend, clouds, dtype, squared):
    check_emd(*tensors(clouds, backend, dtype), squared=squared)


@quick
@given(
    clouds=pairs(),
    dtype=dtypes,
    squared=st.booleans(),
    rtol=st.sampled_from([0, 1e-6, 0.1, 2]),
    eps=st.sampled_from([0, 1e-4, 0.3]),
    iters=st.none() | st.integers(1, 20),
)
def test_any_options_give_a_plan_and_a_true_certificate(backend, clouds, dtype, squared, rtol, eps, iters):
    x, y = tensors(clouds, backend, dtype)
    check_emd(x, y, squared=squared, rtol=rtol, eps=eps, iters=iters, converged=None)


@quick
@given(clouds=pairs())
def test_emd_is_symmetric_and_at_least_chamfer(backend, clouds):
    x, y = tensors(clouds, backend)
    there, back = match(x, y), match(y, x)
    least_cost = min(there.cost, back.cost) * (1 + 1e-12)
    assert max(there.lower_bound, back.lower_bound, chamfer_distance(x, y, squared=False)) <= least_cost
