"""Nearest neighbours and the Chamfer distance on every back end, against brute force and SciPy."""

import numpy as np
import pytest
import torch
import workloads
from numpy.testing import assert_allclose, assert_array_equal
from point_oracles import (
    ROUNDING,
    array,
    assert_same,
    brute_force_indices,
    plain_chamfer,
    random_pair,
    scipy_chamfer,
    tensors,
    value_and_gradients,
)
from scipy.spatial import KDTree

from flemme_pc import chamfer_distance, nearest
from flemme_pc.distances.chamfer import nearest_both_ways

DTYPES = pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=["float32", "float64"])
NORMS = pytest.mark.parametrize("norm", [2, 1])
COSTS = pytest.mark.parametrize(("squared", "norm"), [(True, 2), (False, 2), (True, 1), (False, 1)])
DIRECTIONS = pytest.mark.parametrize("direction", ["bi", "x_to_y", "y_to_x"])

# CPU tiles, warps, groups and blocks, the largest block, and sorted runs.
EDGES = [16, 32, 256, 1024, 2048]
SIZES = [
    *[(1, 1), (1, 300), (300, 1), (2, 3), (20, 2100), (700, 130)],
    *[(edge + a, edge + b) for edge in EDGES for a, b in [(-1, 1), (0, 0), (1, -1)]],
]


def check_search(x, y, norm=2):
    """For clouds on a grid, whose distances are exact: one direction alone, then both at once."""
    to_y, to_x = brute_force_indices(x, y, norm)
    searches = (nearest(x, y, norm=norm), *nearest_both_ways(x, y, norm=norm))
    for found, (source, target, index) in zip(searches, [(x, y, to_y)] * 2 + [(y, x, to_x)], strict=True):
        assert found.index.dtype == torch.int64 and found.distance.dtype == x.dtype
        assert found.index.device == found.distance.device == x.device
        assert_array_equal(array(found.index), index)
        distance = np.linalg.norm(array(source) - array(target)[index], ord=norm, axis=1)
        assert_allclose(array(found.distance), distance, rtol=ROUNDING[x.dtype])


@DTYPES
@pytest.mark.parametrize(("n", "m"), SIZES)
def test_sizes_on_both_sides_of_every_edge(backend, dtype, n, m):
    check_search(*random_pair(n, m, device=backend, dtype=dtype, grid=1024))


@pytest.mark.parametrize(
    ("n", "m", "dims", "norm", "grid"),
    [
        (4096, 4096, 3, 2, 1024),
        (4096, 4097, 3, 2, 1024),
        (4097, 4100, 3, 1, 8),
        (6145, 2800, 2, 2, 64),
        (500, 33_600, 1, 2, 1024),
    ],
)
def test_both_sides_of_the_switch_to_an_index(backend, n, m, dims, norm, grid):
    check_search(*random_pair(n, m, dims=dims, device=backend, grid=grid), norm)


@DTYPES
@NORMS
@pytest.mark.parametrize("dims", [1, 2, 3, 4, 6, 17])
def test_any_dimension(backend, dtype, norm, dims):
    for n, m in [(33, 47), (600, 520)]:
        check_search(*random_pair(n, m, dims=dims, device=backend, dtype=dtype, grid=512), norm)


@DTYPES
@NORMS
@pytest.mark.parametrize("grid", [1, 3, 8], ids=["one point", "heaps", "lattice"])
def test_ties_go_to_the_lowest_index(backend, dtype, norm, grid):
    for n, m in [(50, 70), (600, 1100)]:
        x, y = ((cloud * grid).floor() for cloud in random_pair(n, m, device=backend, dtype=dtype))
        check_search(x + 0.5, y, norm)


@DTYPES
@NORMS
@pytest.mark.parametrize("dims", [2, 3, 6])
def test_every_instruction_set(instruction_set, dtype, norm, dims):
    for n, m, grid in [(1, 7, 1024), (17, 15, 4), (257, 255, 1024), (1100, 900, 8), (900, 1100, 1024)]:
        x, y = random_pair(n, m, dims=dims, dtype=dtype, grid=grid)
        check_search(x, y, norm)
        assert_allclose(chamfer_distance(x, y, norm=norm), scipy_chamfer(x, y, norm=norm), ROUNDING[dtype])


@DTYPES
def test_a_batch_holds_each_samples_own_neighbours(backend, dtype):
    x, y = random_pair(300, 270, batch=5, device=backend, dtype=dtype, grid=64)
    found = nearest_both_ways(x, y)
    for sample in range(5):
        for neighbors, index in zip(found, brute_force_indices(x[sample], y[sample]), strict=True):
            assert_array_equal(array(neighbors.index[sample]), index)


@DTYPES
@COSTS
@DIRECTIONS
def test_chamfer_equals_scipy(backend, dtype, squared, norm, direction):
    x, y = random_pair(300, 257, batch=2, device=backend, dtype=dtype)
    value = chamfer_distance(x, y, squared=squared, norm=norm, direction=direction)
    assert value.shape == (2,) and value.dtype == dtype and value.device == x.device
    expected = [scipy_chamfer(*pair, squared, norm, direction) for pair in zip(x, y, strict=True)]
    assert_allclose(array(value), expected, rtol=ROUNDING[dtype])


@pytest.mark.parametrize(("dims", "dtype"), [(3, torch.float32), (2, torch.float64), (6, torch.float32)])
@COSTS
@DIRECTIONS
def test_chamfer_gradients_equal_autograd_of_the_definition(backend, dims, dtype, squared, norm, direction):
    x, y = random_pair(70, 270, batch=2, dims=dims, device=backend, dtype=dtype)
    options = {"squared": squared, "norm": norm, "direction": direction}
    assert_same(
        value_and_gradients(chamfer_distance, x, y, **options),
        value_and_gradients(plain_chamfer, x, y, **options),
    )


@pytest.mark.parametrize("side", [0, 1])
def test_either_cloud_alone_may_want_a_gradient(backend, side):
    clouds = random_pair(40, 50, device=backend)
    expected = value_and_gradients(plain_chamfer, *clouds)[1 + side]
    clouds[side].requires_grad_()
    chamfer_distance(*clouds).backward()
    assert_same([clouds[side].grad], [expected])
    assert clouds[1 - side].grad is None


@NORMS
def test_neighbour_distances_have_gradients(backend, norm):
    x, y = random_pair(40, 50, batch=2, device=backend, dtype=torch.float64)
    assert_same(
        value_and_gradients(lambda x, y: nearest(x, y, norm=norm).distance, x, y),
        value_and_gradients(lambda x, y: torch.cdist(x, y, p=norm).min(-1).values, x, y),
        rounding=1e-10,
    )


@pytest.mark.parametrize("scale", [2.0**-20, 2.0**20])
def test_neighbours_do_not_depend_on_the_units(backend, scale):
    x, y = random_pair(600, 500, device=backend)
    scaled, original = nearest(x * scale, y * scale), nearest(x, y)
    assert torch.equal(scaled.index, original.index)
    assert torch.equal(scaled.distance, original.distance * scale)


def test_close_points_far_from_the_origin(backend):
    """Expanding the square as |x|² + |y|² − 2x·y would lose every digit here."""
    x, y = random_pair(600, 500, device=backend, grid=1024)
    check_search(x + 4096, y + 4096)


def test_distances_that_overflow_still_name_a_point(backend):
    x, y = random_pair(300, 400, device=backend)
    index = nearest((x + 1) * 1e38, (y + 1) * -1e38).index
    assert ((index >= 0) & (index < 400)).all()


@pytest.mark.parametrize("name", ["near", "scan", "outlier"])
def test_large_clouds(device, name):
    x, y = tensors(workloads.pair(name, 70_001, 66_000, seed=0), device)
    for found, source, target in zip(nearest_both_ways(x, y), (x, y), (y, x), strict=True):
        expected = KDTree(np.unique(array(target), axis=0)).query(array(source))[0]
        assert_allclose(array(found.distance), expected, rtol=ROUNDING[x.dtype])
