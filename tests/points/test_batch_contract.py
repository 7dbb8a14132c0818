"""Ragged batches, bad samples, and each sample's independence of the rest, on every back end."""

import pytest
import torch
import workloads
from point_oracles import (
    assert_same,
    check_matching,
    is_emulated,
    padded,
    random_pair,
    sample_of,
    tensors,
    value_and_gradients,
)

from flemme_pc import chamfer_distance, earth_movers_distance, match, nearest, ops
from flemme_pc.cli.devices import threads


def neighbour_distances(x, y, **options):
    return nearest(x, y, **options).distance.sum(-1)


def reverse_chamfer(x, y, **options):
    return chamfer_distance(x, y, squared=False, direction="y_to_x", **options)


def manhattan_chamfer(x, y, **options):
    return chamfer_distance(x, y, norm=1, **options)


FUNCTIONS = [chamfer_distance, reverse_chamfer, manhattan_chamfer, neighbour_distances, earth_movers_distance]
EVERY_FUNCTION = pytest.mark.parametrize("function", FUNCTIONS)
SEARCHES = pytest.mark.parametrize("search", [nearest, match])
DTYPES = pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=["float32", "float64"])


def ragged(x_lengths, y_lengths, device, **options):
    x, y = random_pair(max(x_lengths), max(y_lengths), batch=len(x_lengths), device=device, **options)
    lengths = dict(zip(("x_lengths", "y_lengths"), tensors((x_lengths, y_lengths), device), strict=True))
    return padded(x, x_lengths), padded(y, y_lengths), lengths


def summed_gradients(function, x, y, **options):
    """Each sample's value, and the gradients of their plain sum."""
    x, y = x.detach().requires_grad_(), y.detach().requires_grad_()
    value = function(x, y, **options)
    return value.detach(), *torch.autograd.grad(value.sum(), (x, y))


@EVERY_FUNCTION
@pytest.mark.parametrize(
    ("x_lengths", "y_lengths", "dims"),
    [([1, 3], [1, 3], 2), ([1, 3], [3, 1], 6), ([33, 140, 1, 16], [33, 70, 90, 16], 3)],
)
def test_a_ragged_batch_equals_separate_calls(backend, function, x_lengths, y_lengths, dims):
    x, y, lengths = ragged(x_lengths, y_lengths, backend, dims=dims)
    value, x_gradient, y_gradient = summed_gradients(function, x, y, **lengths)
    assert_same([function(x, y, **lengths)], [value])
    for sample, (n, m) in enumerate(zip(x_lengths, y_lengths, strict=True)):
        assert_same(
            [value[sample], x_gradient[sample, :n], y_gradient[sample, :m]],
            summed_gradients(function, x[sample, :n], y[sample, :m]),
        )
        assert (x_gradient[sample, n:] == 0).all() and (y_gradient[sample, m:] == 0).all()


@DTYPES
@pytest.mark.parametrize(
    ("x_lengths", "y_lengths"), [([600, 1, 257], [32, 520, 256]), ([4200, 5, 2049], [100, 4100, 2047])]
)
def test_ragged_neighbours(backend, dtype, x_lengths, y_lengths):
    x, y, lengths = ragged(x_lengths, y_lengths, backend, dtype=dtype, grid=32)
    distance, index = nearest(x, y, **lengths)
    for sample, (n, m) in enumerate(zip(x_lengths, y_lengths, strict=True)):
        assert_same([distance[sample, :n], index[sample, :n]], nearest(x[sample, :n], y[sample, :m]))
        assert (index[sample, n:] == -1).all() and (distance[sample, n:] == 0).all()


@pytest.mark.parametrize("squared", [False, True])
def test_ragged_plans_are_certified(backend, squared):
    x_lengths, y_lengths = [150, 1, 40, 130, 2], [100, 1, 160, 130, 1]
    x, y, lengths = ragged(x_lengths, y_lengths, backend)
    matching = match(x, y, squared=squared, **lengths)
    for sample, (n, m) in enumerate(zip(x_lengths, y_lengths, strict=True)):
        check_matching(sample_of(matching, sample), x[sample, :n], y[sample, :m], squared=squared)


@EVERY_FUNCTION
@pytest.mark.parametrize("side", ["x_lengths", "y_lengths"])
def test_one_cloud_alone_may_be_ragged(backend, function, side):
    x, y, lengths = ragged(
        *[[20, 7] if name == side else [20, 20] for name in ("x_lengths", "y_lengths")], backend
    )
    assert_same(
        value_and_gradients(function, x, y, **{side: lengths[side]}),
        value_and_gradients(function, x, y, **lengths),
    )


@EVERY_FUNCTION
def test_what_padding_holds_does_not_matter(backend, function):
    x, y, lengths = ragged([20, 7], [5, 20], backend)
    expected = value_and_gradients(function, x, y, **lengths)
    for filler in (0.5, 3e38, torch.inf):
        assert_same(
            value_and_gradients(function, x.nan_to_num(filler), y.nan_to_num(filler), **lengths), expected
        )


def check_only_the_middle_sample_is_nan(function, x, y, expected, **lengths):
    found = summed_gradients(function, x, y, **lengths)
    assert_same([part[::2] for part in found], [part[::2] for part in expected])
    assert all(part[1].isnan().any() for part in found)
    assert function(x, y, **lengths).isnan().tolist() == [False, True, False]


@EVERY_FUNCTION
@pytest.mark.parametrize("m", [40, 30], ids=["equal", "unequal"])
@pytest.mark.parametrize(("side", "value"), [(0, torch.nan), (1, torch.nan), (0, -torch.inf), (1, torch.inf)])
def test_a_non_finite_sample_is_nan_and_spares_the_others(backend, function, m, side, value):
    clouds = random_pair(40, m, batch=3, device=backend)
    expected = summed_gradients(function, *clouds)
    clouds[side][1, -1, -1] = value
    check_only_the_middle_sample_is_nan(function, *clouds, expected)


@EVERY_FUNCTION
def test_a_non_finite_sample_in_a_ragged_batch(backend, function):
    x, y, lengths = ragged([20, 7, 9], [5, 7, 20], backend)
    expected = summed_gradients(function, x, y, **lengths)
    y[1, 6, 0] = torch.inf
    check_only_the_middle_sample_is_nan(function, x, y, expected, **lengths)


@DTYPES
@pytest.mark.parametrize("n", [1, 300, 4100])
def test_a_non_finite_sample_has_no_neighbours(backend, dtype, n):
    x, y = random_pair(n, batch=3, device=backend, dtype=dtype)
    expected = nearest(x[1], y[1])
    x[0], y[2, n // 2, 1] = torch.nan, torch.inf
    distance, index = nearest(x, y)
    assert (index[::2] == -1).all() and distance[::2].isnan().all()
    assert_same([distance[1], index[1]], expected)


@pytest.mark.parametrize(("n", "m"), [(1, 1), (140, 140), (140, 70)])
def test_a_non_finite_sample_has_no_plan(backend, n, m):
    x, y = random_pair(n, m, batch=3, device=backend)
    x[0], y[2, m // 2, 1] = torch.nan, torch.inf
    matching = match(x, y)
    check_matching(sample_of(matching, 1), x[1], y[1])
    index, cost, lower_bound, converged, plan = sample_of(matching, slice(None, None, 2))
    assert cost.isnan().all() and lower_bound.isnan().all() and not converged.any()
    assert (index == -1).all() and (plan.source == -1).all() and (plan.target == -1).all()


@EVERY_FUNCTION
@pytest.mark.parametrize("name", ["x_lengths", "y_lengths"])
@pytest.mark.parametrize("length", [0, -1, 21, 2**32 + 5])
def test_an_invalid_length_that_nobody_read_gives_nan(backend, monkeypatch, function, name, length):
    """Lengths on a GPU are never read by the host. Here those on the CPU are not either."""
    monkeypatch.setattr(ops.clouds, "check_length_values", lambda *arguments: None)
    x, y = random_pair(20, batch=3, device=backend)
    lengths = torch.tensor([20, 20, 9], device=backend)
    expected = summed_gradients(function, x, y, **{name: lengths})
    lengths[1] = length
    check_only_the_middle_sample_is_nan(function, x, y, expected, **{name: lengths})


@SEARCHES
@pytest.mark.parametrize("name", ["near", "lattice", "duplicates"])
def test_indices_do_not_depend_on_the_place_in_the_batch(backend, request, search, name):
    n = 140 if is_emulated(request) else 700
    x, y = tensors(workloads.batch(name, 3, n, seed=0), backend)
    together = search(x, y).index
    assert torch.equal(search(x.roll(1, 0), y.roll(1, 0)).index, together.roll(1, 0))
    assert torch.equal(search(x[2], y[2]).index, together[2])
    overlong = torch.full((1, 300, 3), torch.nan, device=backend)
    x, y = (torch.cat([cloud[:1], overlong], dim=1) for cloud in (x, y))
    assert torch.equal(search(x, y, x_lengths=[n], y_lengths=[n]).index[0, :n], together[0])


@pytest.mark.parametrize(
    ("search", "batch", "n", "m"),
    [
        (nearest, 1, 50_000, 40_000),
        (nearest, 5, 700, 900),
        (match, 1, 5000, 5000),
        (match, 5, 300, 300),
        (match, 1, 1100, 700),
    ],
)
@pytest.mark.parametrize("name", ["near", "lattice"])
def test_results_do_not_depend_on_the_thread_count(search, batch, n, m, name):
    x, y = tensors(workloads.batch(name, batch, n, m, seed=0), "cpu")
    results = []
    for count in (1, 2, 5):
        with threads(count):
            results.append(search(x, y)[:3])
    assert_same(results[1], results[0], rounding=0)
    assert_same(results[2], results[0], rounding=0)


@EVERY_FUNCTION
def test_an_empty_batch(backend, function):
    x, y = random_pair(5, batch=0, device=backend)
    assert [part.shape for part in summed_gradients(function, x, y)] == [(0,), (0, 5, 3), (0, 5, 3)]


@DTYPES
@SEARCHES
def test_more_samples_than_a_grid_axis_holds(device, request, dtype, search):
    batch = 140 if is_emulated(request) else 66_000
    x, _ = random_pair(3, batch=batch, device=device, dtype=dtype)
    assert (search(x, x.roll(1, 1) + 1e-6).index == torch.tensor([1, 2, 0], device=device)).all()
    expected = torch.full((batch,), 3e-8, device=device, dtype=dtype)
    assert_same([chamfer_distance(x, x + 1e-4)], [expected], rounding=1e-2)
