"""Fixtures that run one test on every back end."""

import os
from contextlib import nullcontext

import emulator
import pytest
import torch

import flemme_pc
from flemme_pc import _native, _warnings, ops


def skip_without_cuda():
    if not torch.cuda.is_available():
        pytest.skip("no CUDA device")
    if "cuda" not in flemme_pc.backends():
        pytest.skip("flemme_pc was built without CUDA")


@pytest.fixture
def cuda():
    skip_without_cuda()
    return torch.device("cuda")


def _device_for(request):
    with request.getfixturevalue("emulated")() if request.param == "emulated" else nullcontext():
        yield request.getfixturevalue("cuda") if request.param == "cuda" else torch.device("cpu")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def device(request):
    """Each real device."""
    return request.getfixturevalue("cuda") if request.param == "cuda" else torch.device("cpu")


@pytest.fixture(params=["cpu", "emulated", pytest.param("cuda", marks=pytest.mark.cuda)])
def backend(request):
    """The device to put tensors on. Under "emulated", CPU tensors go to the interpreted CUDA kernels."""
    yield from _device_for(request)


@pytest.fixture(params=["emulated", pytest.param("cuda", marks=pytest.mark.cuda)])
def gpu(request):
    """The same without the CPU back end."""
    yield from _device_for(request)


@pytest.fixture
def emulated():
    """The context manager that runs CPU tensors on an emulated card. Its first use builds the emulator."""
    if reason := emulator.why_unavailable():
        (pytest.fail if os.getenv("CI") == "true" else pytest.skip)(reason)
    return emulator.emulated


@pytest.fixture(params=_native.cpu_backends, ids=lambda backend: backend.name)
def instruction_set(request, monkeypatch):
    """Each vector instruction set that this processor has."""
    monkeypatch.setitem(ops.native.BACKENDS, "cpu", request.param)


@pytest.fixture(autouse=True)
def _forget_warnings():
    _warnings._given.clear()
