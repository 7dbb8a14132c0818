"""Dtypes, layouts, modes and devices."""

import warnings

import pytest
import torch
from point_calls import CALLS, for_each, small_batch
from point_oracles import assert_same, random_pair, value_and_gradients

import flemme_pc
from flemme_pc import ops

HALVES = pytest.mark.parametrize("half", [torch.float16, torch.bfloat16], ids=["float16", "bfloat16"])

LAYOUTS = {
    "transposed": lambda cloud: cloud.mT.contiguous().mT,
    "batch last": lambda cloud: cloud.movedim(0, 2).contiguous().movedim(2, 0),
    "columns of a table": lambda cloud: torch.cat([-cloud, cloud], dim=2)[..., 3:],
    "every other point": lambda cloud: cloud.repeat_interleave(2, dim=1)[:, 1::2],
    "expanded": lambda cloud: cloud[:1].expand_as(cloud),
    "negated view": lambda cloud: torch.complex(cloud, -cloud).conj().imag,
}


@pytest.fixture
def deterministic():
    torch.use_deterministic_algorithms(True)
    yield
    torch.use_deterministic_algorithms(False)


@for_each(CALLS)
@HALVES
def test_half_precision_is_computed_in_float32(device, call, half):
    x, y = small_batch(device, half)
    value, x_gradient, y_gradient = value_and_gradients(call, x, y)
    expected = value_and_gradients(call, x.float(), y.float())
    assert_same([value], expected[:1])
    assert_same([x_gradient, y_gradient], [part.to(half) for part in expected[1:]], torch.finfo(half).eps)


@for_each(CALLS)
@HALVES
def test_autocast_changes_nothing(device, call, half):
    x, y = small_batch(device)
    expected = *value_and_gradients(call, x, y), call(x.to(half).float(), y)
    with torch.autocast(device.type, dtype=half):
        assert_same([*value_and_gradients(call, x, y), call(x.to(half), y)], expected)


@for_each(CALLS)
def test_float32_against_float64_is_computed_in_float64(device, call):
    x, y = small_batch(device, torch.float64)
    assert_same([call(x.float(), y)], [call(x.float().double(), y)])


@for_each(CALLS)
def test_a_gradient_scaler_sees_a_bad_sample(device, call):
    x, y = small_batch(device)
    x[1, 3, 0] = torch.inf
    shift = torch.zeros(3, device=device, requires_grad=True)
    scaler, optimizer = torch.amp.GradScaler(device.type, init_scale=8.0), torch.optim.SGD([shift], lr=1)
    scaler.scale(call(x + shift, y).mean()).backward()
    scaler.step(optimizer)
    scaler.update()
    assert (shift == 0).all() and scaler.get_scale() == 4


@for_each(CALLS)
@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS.keys())
def test_any_strides(device, call, layout):
    x, y = map(layout, small_batch(device))
    assert not x.is_contiguous()
    assert_same(value_and_gradients(call, x, y), value_and_gradients(call, x.contiguous(), y.contiguous()))


@pytest.mark.parametrize("function", [flemme_pc.chamfer_distance, flemme_pc.earth_movers_distance])
def test_lengths_in_any_form(device, function):
    x, y = small_batch(device)
    lengths = torch.tensor([20, 7, 9], device=device)
    expected = value_and_gradients(function, x, y, x_lengths=lengths)
    strided = lengths.repeat_interleave(2)[::2]
    for form in ([20, 7, 9], (20, 7, 9), lengths.cpu(), lengths.cpu().numpy(), lengths.byte(), strided):
        assert_same(value_and_gradients(function, x, y, x_lengths=form), expected)
    assert_same([function(x[1], y[1], x_lengths=7)], [expected[0][1]])


@for_each(CALLS)
def test_inputs_are_left_unchanged(device, call):
    x, y = small_batch(device)
    value_and_gradients(call, x, y)
    assert_same([x, y], small_batch(device), rounding=0)


@for_each(CALLS)
def test_inference_mode_and_no_grad(device, call):
    x, y = small_batch(device)
    expected = call(x.requires_grad_(), y)
    with torch.no_grad():
        without_grad = call(x, y)
    with torch.inference_mode():
        inferred = call(x.clone(), y.clone())
    assert expected.requires_grad and not without_grad.requires_grad
    assert_same([without_grad, inferred], [expected] * 2)


@for_each(CALLS)
def test_the_default_dtype_and_device_do_not_matter(device, call):
    x, y = small_batch(device)
    expected = value_and_gradients(call, x, y)
    torch.set_default_dtype(torch.float64)
    try:
        with torch.device("meta"):
            found = value_and_gradients(call, x, y)
    finally:
        torch.set_default_dtype(torch.float32)
    assert_same(found, expected)


@for_each(CALLS)
def test_meta_tensors_give_shapes(call):
    x, y = small_batch("meta")
    assert [part.shape for part in value_and_gradients(call, x, y)] == [(3,), x.shape, y.shape]


@for_each(CALLS)
def test_deterministic_mode_gives_the_same_gradients(device, call, request):
    x, y = small_batch(device)
    expected = value_and_gradients(call, x, y)
    request.getfixturevalue("deterministic")
    assert_same(value_and_gradients(call, x, y), expected)


@pytest.mark.parametrize("function", [flemme_pc.chamfer_distance, flemme_pc.earth_movers_distance])
def test_gradients_repeat_bit_for_bit_when_4096_points_share_a_partner(real_device, deterministic, function):
    """Only a real CUDA tensor makes the gradient avoid atomics."""
    x, y = random_pair(4096, 2, device=real_device)
    y[1] += 100
    first = value_and_gradients(function, x, y)
    for _ in range(19):
        assert_same(value_and_gradients(function, x, y), first, rounding=0)


@pytest.fixture(params=["lazy", "mps", pytest.param("cuda", marks=pytest.mark.cuda)])
def device_without_back_end(request, monkeypatch):
    """Every build of torch has the lazy device, which stands in for MPS and the like."""
    if request.param == "lazy":
        return request.getfixturevalue("lazy_device")
    if not getattr(torch, request.param).is_available():
        pytest.skip(f"no {request.param.upper()} device")
    monkeypatch.delitem(ops.native.BACKENDS, "cuda", raising=False)
    return torch.device(request.param)


@pytest.fixture(scope="session")
def lazy_device():
    pytest.importorskip("torch._lazy.ts_backend").init()
    return torch.device("lazy")


def test_other_devices_are_searched_on_the_cpu_with_one_warning(device_without_back_end):
    on_cpu = small_batch("cpu")
    x, y = (cloud.to(device_without_back_end) for cloud in on_cpu)
    calls = [CALLS[name] for name in ("chamfer", "emd", "unequal emd")]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        results = [value_and_gradients(call, x, y) for call in calls]
    (message,) = (str(warning.message) for warning in caught if "flemme_pc" in str(warning.message))
    assert f"no {x.device.type} back end" in message and "CPU" in message
    for call, result in zip(calls, results, strict=True):
        assert all(part.device == x.device for part in result)
        assert_same(result, value_and_gradients(call, *on_cpu))


def test_backends_names_the_instruction_set_in_use(instruction_set, request):
    assert flemme_pc.backends()["cpu"] == request.node.callspec.id
