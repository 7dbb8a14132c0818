"""What only the CUDA kernels can get wrong, but needs no real stream, and so runs on the emulator too."""

import pytest
import torch
from emulator import on_the_cpu
from point_calls import ASYNCHRONOUS, for_each
from point_oracles import assert_same, is_emulated, random_pair, value_and_gradients

from flemme_pc import chamfer_distance, earth_movers_distance, nearest, ops

SIZES = pytest.mark.parametrize("n", [300, 4200], ids=["brute force", "indexed"])
DTYPES = pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=["float32", "float64"])


@pytest.fixture
def full_chip(gpu, request):
    """More samples than there are multiprocessors: an H100's 132, or an emulated card's 2."""
    if is_emulated(request):
        with request.getfixturevalue("emulated")(multiprocessors=2, seed=1):
            yield 3
    else:
        yield 140


def clouds(request, n, device, dtype=torch.float32):
    """On the emulator, large clouds nearly coincide, which keeps their auction short."""
    x, y = random_pair(n, batch=3, device=device, dtype=dtype)
    return (x, x.flip(1) + y / n) if n > 1000 and is_emulated(request) else (x, y)


@SIZES
@DTYPES
@pytest.mark.parametrize("norm", [2, 1])
def test_neighbours_equal_the_cpus_on_a_full_chip(gpu, full_chip, n, norm, dtype):
    x, y = random_pair(n, n + 1, batch=full_chip, dtype=dtype, grid=256)
    found = nearest(x.to(gpu), y.to(gpu), norm=norm)
    with on_the_cpu():
        assert_same(found, nearest(x, y, norm=norm))


@for_each(ASYNCHRONOUS)
def test_values_repeat_on_a_full_chip(gpu, full_chip, request, call):
    x, y = random_pair(200 if is_emulated(request) else 2048, batch=full_chip, device=gpu)
    first = value_and_gradients(call, x, y)
    for _ in range(3):
        assert_same(value_and_gradients(call, x, y), first)


@for_each(ASYNCHRONOUS)
@SIZES
@DTYPES
def test_contiguous_inputs_need_not_be_aligned(gpu, without_race_checks, request, call, n, dtype):
    x, y = clouds(request, n, gpu, dtype)
    shifted = [cloud.new_empty(cloud.numel() + 1)[1:].view_as(cloud).copy_(cloud) for cloud in (x, y)]
    assert all(cloud.is_contiguous() and cloud.data_ptr() % 16 for cloud in shifted)
    assert_same(value_and_gradients(call, *shifted), value_and_gradients(call, x, y))


@pytest.mark.parametrize("function", [chamfer_distance, earth_movers_distance])
@SIZES
def test_invalid_lengths_on_the_device_give_nan(gpu, request, monkeypatch, function, n):
    # The emulator's tensors are on the CPU, where Python would refuse these lengths.
    monkeypatch.setattr(ops.clouds.Pairs, "check_values", lambda pairs: None)
    x, y = clouds(request, n, gpu)
    lengths = torch.tensor([0, n, n + 1], device=gpu)
    value, *gradients = value_and_gradients(function, x, y, x_lengths=lengths)
    assert value.isnan().tolist() == [True, False, True]
    assert all(gradient.isnan().flatten(1).any(1).tolist() == [True, False, True] for gradient in gradients)
    assert_same([value[1]], [function(x[1], y[1])])
