"""torch.func, forward mode and higher derivatives agree with ordinary backward passes."""

from functools import partial

import pytest
import torch
from point_calls import CALLS, for_each, small_batch
from point_oracles import assert_same, padded, plain_chamfer, random_pair, value_and_gradients
from torch.autograd import forward_ad
from torch.utils.checkpoint import checkpoint

from flemme_pc import chamfer_distance, earth_movers_distance, match, nearest

EVERY_CALL = for_each(CALLS)


@pytest.fixture
def clouds(device):
    return small_batch(device, torch.float64)


def jacobian(call, x, y):
    """By x, from one ordinary backward pass for each sample."""
    return torch.autograd.functional.jacobian(lambda x: call(x, y), x)


@EVERY_CALL
def test_func_grad(clouds, call):
    weight = torch.linspace(1, 2, 3).to(clouds[0])
    gradients = torch.func.grad(lambda x, y: (call(x, y) * weight).sum(), argnums=(0, 1))(*clouds)
    assert_same(gradients, value_and_gradients(call, *clouds)[1:])


@EVERY_CALL
def test_jvp_and_forward_mode(device, clouds, call):
    tangents = small_batch(device, torch.float64, seed=1)
    jacobians = torch.autograd.functional.jacobian(call, tuple(clouds))
    by_x, by_y = ((j * t).sum((1, 2, 3)) for j, t in zip(jacobians, tangents, strict=True))
    assert_same(torch.func.jvp(call, tuple(clouds), tuple(tangents)), [call(*clouds), by_x + by_y])
    with forward_ad.dual_level():
        value = call(clouds[0], forward_ad.make_dual(clouds[1], tangents[1]))
        assert_same([forward_ad.unpack_dual(value).tangent], [by_y])


@EVERY_CALL
@pytest.mark.parametrize("in_dims", [(0, 0), (2, None), (None, 1)], ids=str)
def test_vmap(device, call, in_dims):
    xs, ys = zip(*(small_batch(device, seed=seed) for seed in range(2)), strict=True)
    xs, ys = ([side[0]] * 2 if axis is None else side for side, axis in zip((xs, ys), in_dims, strict=True))
    mapped = [
        side[0] if a is None else torch.stack(side, a) for side, a in zip((xs, ys), in_dims, strict=True)
    ]
    expected = torch.stack([call(x, y) for x, y in zip(xs, ys, strict=True)])
    assert_same([torch.func.vmap(call, in_dims)(*mapped)], [expected])


@pytest.mark.parametrize("search", [nearest, match])
def test_vmap_over_single_clouds_gives_the_batchs_results(clouds, search):
    assert_same(torch.func.vmap(search)(*clouds)[:4], search(*clouds)[:4])


@pytest.mark.parametrize("function", [chamfer_distance, earth_movers_distance])
def test_per_sample_gradients_of_a_ragged_batch(device, clouds, function):
    lengths = torch.tensor([20, 7, 9], device=device)
    x, y = padded(clouds[0], [20, 7, 9]), clouds[1]
    gradient = torch.func.grad(lambda x, y, length: function(x, y, x_lengths=length))
    (expected,) = torch.autograd.grad(function(x.requires_grad_(), y, x_lengths=lengths).sum(), x)
    assert_same([torch.func.vmap(gradient)(x.detach(), y, lengths)], [expected])


@pytest.mark.parametrize("function", [chamfer_distance, earth_movers_distance])
def test_vmap_over_lengths_alone(device, clouds, function):
    x, y = clouds
    lengths = torch.tensor([[20, 7, 9], [1, 20, 4]], device=device)
    expected = torch.stack([function(x, y, y_lengths=row) for row in lengths])
    assert_same([torch.func.vmap(lambda row: function(x, y, y_lengths=row))(lengths)], [expected])


@EVERY_CALL
def test_batched_upstream_gradients(clouds, call):
    x, y = clouds
    expected = jacobian(call, x, y)
    assert_same([torch.func.jacrev(call)(x, y)], [expected])
    x.requires_grad_()
    assert_same(torch.autograd.grad(call(x, y), x, torch.eye(3).to(x), is_grads_batched=True), [expected])


@EVERY_CALL
def test_double_backward(device, call):
    clouds = [c.requires_grad_() for c in random_pair(6, batch=3, device=device, dtype=torch.float64)]
    assert torch.autograd.gradgradcheck(call, clouds, fast_mode=True, nondet_tol=1e-12)


@pytest.mark.parametrize("squared", [True, False])
def test_the_hessian_of_chamfer_equals_that_of_the_definition(device, squared):
    x, y = random_pair(6, 5, device=device, dtype=torch.float64)
    ours, plain = (partial(function, y=y, squared=squared) for function in (chamfer_distance, plain_chamfer))
    found = torch.func.hessian(ours)(x), torch.autograd.functional.hessian(ours, x)
    assert_same(found, [torch.func.hessian(plain)(x)] * 2)


@EVERY_CALL
@pytest.mark.parametrize("create_graph", [False, True])
def test_a_target_computed_from_the_prediction(clouds, call, create_graph):
    x = clouds[0].requires_grad_()
    _, by_x, by_y = value_and_gradients(call, x, 1 - x)
    found = torch.autograd.grad(call(x, 1 - x), x, torch.linspace(1, 2, 3).to(x), create_graph=create_graph)
    assert_same(found, [by_x - by_y])


@EVERY_CALL
@pytest.mark.parametrize("use_reentrant", [False, True])
def test_activation_checkpointing(clouds, call, use_reentrant):
    x, y = clouds
    (expected,) = torch.autograd.grad(call(x.requires_grad_(), y).sum(), x)
    checkpoint(call, x, y, use_reentrant=use_reentrant).sum().backward()
    assert_same([x.grad], [expected])


@EVERY_CALL
def test_backward_twice_and_after_editing_the_value(clouds, call):
    x, y = clouds
    expected = 2 * jacobian(call, x, y).sum(0)
    value = call(x.requires_grad_(), y).mul_(2).sum()
    for _ in range(2):
        assert_same(torch.autograd.grad(value, x, retain_graph=True), [expected])


@pytest.mark.parametrize("function", [chamfer_distance, earth_movers_distance])
def test_a_cloud_edited_before_backward_is_refused(clouds, function):
    x, y = clouds
    value = function(x.requires_grad_(), y).sum()
    y += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        value.backward()
