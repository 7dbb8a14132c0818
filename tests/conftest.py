"""Fixtures that run one test on every back end."""

import os
from contextlib import nullcontext
from functools import partial

import emulator
import pytest
import torch

import flemme_pc
from flemme_pc import _native, ops


def skip_without_cuda():
    if not torch.cuda.is_available():
        pytest.skip("no CUDA device")
    if "cuda" not in flemme_pc.backends():
        pytest.skip("flemme_pc was built without CUDA")


@pytest.fixture
def cuda():
    skip_without_cuda()
    return torch.device("cuda")


_CUDA = pytest.param("cuda", marks=pytest.mark.cuda)
# With all its multiprocessors, a lone pair would get 16 blocks, each of which takes as long to interpret.
_EMULATED_CARDS = {"emulated": emulator.H100 | {"multiprocessors": 2}, "emulated sm_75": emulator.T4}


def _device_for(request):
    card = _EMULATED_CARDS.get(request.param)
    with request.getfixturevalue("emulated")(**card) if card else nullcontext():
        yield request.getfixturevalue("cuda") if request.param == "cuda" else torch.device("cpu")


@pytest.fixture(params=["cpu", "emulated", _CUDA])
def device(request):
    """The device to put tensors on. Under "emulated", CPU tensors go to the interpreted CUDA kernels."""
    yield from _device_for(request)


@pytest.fixture(params=["cpu", *_EMULATED_CARDS, _CUDA])
def backend(request):
    """`device`, and an old card too: for the kernels' contracts."""
    yield from _device_for(request)


@pytest.fixture(params=["emulated", _CUDA])
def gpu(request):
    """`device` without the CPU back end."""
    yield from _device_for(request)


@pytest.fixture(params=["cpu", _CUDA])
def real_device(request):
    """`device` without the emulator."""
    yield from _device_for(request)


@pytest.fixture
def without_race_checks(request):
    """Speeds up a test on the emulator, which still checks bounds and alignment. Name it after the device."""
    with request.getfixturevalue("emulated")(checks=False) if emulator.is_active() else nullcontext():
        yield


@pytest.fixture
def emulated():
    """The context manager that runs CPU tensors on an emulated card. Its first use builds the emulator."""
    if reason := emulator.why_unavailable():
        (pytest.fail if os.getenv("CI") == "true" else pytest.skip)(reason)
    return emulator.emulated


@pytest.fixture
def as_here():
    """Wraps a function for another process, so that it uses the emulator there if this test does."""
    return lambda function: partial(emulator.run_emulated, function) if emulator.is_active() else function


@pytest.fixture(params=_native.cpu_backends, ids=lambda backend: backend.name)
def instruction_set(request, monkeypatch):
    """Each vector instruction set that this processor has."""
    monkeypatch.setitem(ops.native.BACKENDS, "cpu", request.param)


@pytest.fixture(autouse=True)
def _forget_warnings():
    ops.notices._given.clear()
