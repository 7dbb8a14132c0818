"""Small inputs whose answers can be worked out by hand."""

import math

import numpy as np
import pytest
import torch
from point_oracles import assert_same, random_pair, tensors, value_and_gradients
from pytest import approx

from flemme_pc import chamfer_distance, earth_movers_distance, match, nearest
from flemme_pc.losses import ChamferLoss, EMDLoss
from flemme_pc.metrics import CD, EMD

A = [[1.0, 1, 1], [3, 1, 1]], [[1.0, 1, 1], [6, 5, 1], [3, 1, 4]]
B = [[0.0, 0, 0], [5, 0, 0]], [[0.0, 0, 0], [-3, 4, 0]]


def test_chamfer(backend):
    x, y = tensors(A, backend)
    assert [part.tolist() for part in nearest(y, x)] == [[0, 5, 3], [0, 1, 1]]
    assert ChamferLoss()(x, y).item() == approx(20 / 3)
    assert CD()(x, y) == approx(11 / 6)
    assert CD(metric="l1")(x, y) == approx(13 / 6)
    assert CD(direction="x_to_y")(x, y) == approx(1)
    assert CD(direction="y_to_x")(x, y) == approx(8 / 3)


def test_each_cost_has_a_matching_of_its_own(backend):
    x, y = tensors(B, backend)
    assert match(x, y).index.tolist() == [0, 1]
    assert EMDLoss()(x, y).item() == approx(math.sqrt(20))
    assert EMD()(x, y) == approx(math.sqrt(20))
    assert match(x, y, squared=True).index.tolist() == [1, 0]
    assert EMDLoss(squared=True)(x, y).item() == approx(25)


def test_one_point_splits_between_two(backend):
    x, y = tensors(([[0.0]], [[-1.0], [1.0]]), backend)
    assert [part.tolist() for part in value_and_gradients(earth_movers_distance, x, y)] == [
        1,
        [[0]],
        [[-0.5], [0.5]],
    ]


@pytest.mark.parametrize(
    "function",
    [ChamferLoss(squared=False), ChamferLoss(norm=1), EMDLoss(), lambda x, y: nearest(x, y).distance],
    ids=["chamfer", "manhattan", "emd", "nearest"],
)
@pytest.mark.parametrize("create_graph", [False, True])
def test_equal_clouds_give_zero_with_a_zero_gradient(backend, function, create_graph):
    x = random_pair(50, batch=2, device=backend)[0].requires_grad_()
    y = x.detach().clone().requires_grad_()
    value = function(x, y).sum()
    gradients = torch.autograd.grad(value, (x, y), create_graph=create_graph)
    if create_graph:
        gradients += torch.autograd.grad(sum(gradients).sum(), (x, y))
    assert value == 0 and all((gradient == 0).all() for gradient in gradients)


@pytest.mark.parametrize("loss", [ChamferLoss(), EMDLoss(squared=True)], ids=["chamfer", "emd"])
def test_a_distance_beyond_the_range_of_float16(backend, loss):
    x, y = torch.zeros(1, 3, device=backend).half(), torch.tensor([[300.0, 0, 0]], device=backend)
    value, gradient, _ = value_and_gradients(loss, x, y)
    assert (value.dtype, value.item()) == (torch.float32, 90_000)
    assert (gradient.dtype, gradient.tolist()) == (torch.float16, [[-600, 0, 0]])


def test_float64_points_a_hair_apart(backend):
    steps = np.arange(40.0)[:, None] * [1e-9, 0, 0]
    x, y = tensors((1 + steps, 1 + steps[::-1] + [0, 1e-10, 0]), backend)
    assert nearest(x, y).index.tolist() == match(x, y).index.tolist() == list(range(39, -1, -1))
    assert chamfer_distance(x, y, squared=False).item() == approx(1e-10, rel=1e-5, abs=0)
    assert earth_movers_distance(x, y).item() == approx(1e-10, rel=1e-5, abs=0)


def test_squared_chamfer_passes_gradcheck(backend):
    clouds = [cloud.requires_grad_() for cloud in random_pair(5, 4, device=backend, dtype=torch.float64)]
    assert torch.autograd.gradcheck(chamfer_distance, clouds, nondet_tol=1e-12)


def test_many_points_that_share_one_neighbour(backend):
    x, y = random_pair(4096, 3, device=backend)
    y[1:] += 100
    gradient = value_and_gradients(chamfer_distance, x, y, direction="x_to_y")[2]
    expected = torch.zeros_like(y)
    expected[0] = 2 * (y[0].double() - x.double()).mean(0)
    assert_same([gradient], [expected], rounding=2e-5)
