"""CUDA graphs on a real GPU: a first call inside a capture, and the calls that must stay out of one."""

import subprocess
import sys
from unittest import mock

import pytest
import torch
from point_calls import CALLS
from point_oracles import assert_same, random_pair, value_and_gradients

from flemme_pc import chamfer_distance, ops
from flemme_pc.losses import ChamferLoss, EMDLoss

pytestmark = pytest.mark.cuda

LOSSES = pytest.mark.parametrize("loss", [ChamferLoss(), EMDLoss()], ids=["chamfer", "emd"])
STEPS = 4  # torch warms up, records, and then replays


@pytest.fixture(autouse=True)
def _forget_compiled_code():
    torch.compiler.reset()
    yield
    torch.compiler.reset()


def capture_the_first_call(name, n):
    x, y = random_pair(n, batch=3, device="cuda")
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):  # Torch is warmed up, as it asks to be, but nothing of ours is.
        value_and_gradients(lambda x, y: (x * y).sum((1, 2)), x, y)
    torch.cuda.synchronize()
    with torch.cuda.graph(graph, stream=stream):
        outputs = value_and_gradients(CALLS[name], x, y)
    for _ in range(2):
        x.mul_(1.5)
        graph.replay()
        assert_same(outputs, value_and_gradients(CALLS[name], x, y))


@pytest.mark.parametrize(("name", "n"), [("chamfer", 300), ("chamfer", 4200), ("emd", 2048)])
def test_the_first_call_of_a_process_inside_a_capture(cuda, name, n):
    """That call starts our runtime, checks the card, loads kernels and raises their shared memory."""
    result = subprocess.run([sys.executable, __file__, name, str(n)], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def train(loss, device, m=300, lengths=lambda step: None):
    """Checks compiled steps against eager ones. Gives whether the last one still called native code."""
    function = torch.compile(loss, fullgraph=True, mode="reduce-overhead")
    for step in range(STEPS):
        x, y = random_pair(300, m, batch=3, device=device, seed=step)
        torch.compiler.cudagraph_mark_step_begin()
        with mock.patch.object(ops.native, "call", wraps=ops.native.call) as call:
            found = value_and_gradients(function, x, y, x_lengths=lengths(step))
        assert_same(found, value_and_gradients(loss, x, y, x_lengths=lengths(step)))
    return call.called


@LOSSES
def test_equal_sizes_are_replayed(cuda, loss):
    assert not train(loss, cuda)


def test_emd_of_unequal_sizes_is_left_out(cuda):
    assert train(EMDLoss(), cuda, m=200)


@pytest.mark.parametrize("home", ["cpu", "cuda"])
def test_ragged_emd_is_left_out(cuda, home):
    assert train(EMDLoss(), cuda, lengths=lambda step: torch.tensor([300, 7 + step, 90], device=home))


@pytest.mark.parametrize("form", [list, torch.tensor], ids=["list", "tensor"])
def test_lengths_on_the_host_are_read_at_every_step(cuda, form):
    train(ChamferLoss(), cuda, lengths=lambda step: form([300, 7 + 50 * step, 90]))


def test_compiled_code_checks_lengths_on_the_host(cuda):
    function = torch.compile(chamfer_distance, fullgraph=True, backend="aot_eager")
    with pytest.raises(ValueError, match=r"x_lengths must be within 1\.\.20, got 21"):
        function(*random_pair(20, batch=2, device=cuda), x_lengths=torch.tensor([1, 21]))


@LOSSES
def test_the_way_through_the_cpu_is_left_out(cuda, loss, monkeypatch):
    monkeypatch.delitem(ops.native.BACKENDS, "cuda")
    with pytest.warns(RuntimeWarning, match="computes on the CPU"):
        assert train(loss, cuda)


@pytest.mark.parametrize(
    ("name", "cause"), [("unequal emd", "unequal sizes"), ("chamfer", "no cuda back end")]
)
def test_capturing_a_call_that_waits_raises_with_the_cause(cuda, monkeypatch, name, cause):
    if name == "chamfer":
        monkeypatch.delitem(ops.native.BACKENDS, "cuda")
    x, y = random_pair(20, batch=3, device=cuda)
    with (
        pytest.raises(RuntimeError, match=f"cannot be captured.*{cause}"),
        torch.cuda.graph(torch.cuda.CUDAGraph()),
    ):
        CALLS[name](2 * x, y)


if __name__ == "__main__":
    capture_the_first_call(sys.argv[1], int(sys.argv[2]))
