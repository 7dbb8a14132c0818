"""What only a real GPU can show: streams, graphs and stalls."""

import subprocess
import sys
import warnings
from contextlib import contextmanager
from pathlib import Path

import pytest
import torch
from point_calls import ASYNCHRONOUS, CALLS, for_each
from point_oracles import assert_same, random_pair, value_and_gradients

import flemme_pc
from flemme_pc import ConvergenceWarning, chamfer_distance, earth_movers_distance
from flemme_pc.losses import ChamferLoss, EMDLoss

pytestmark = pytest.mark.cuda

SIZES = pytest.mark.parametrize("n", [300, 4200], ids=["brute force", "indexed"])
BUSY_CYCLES = 50_000_000  # some 25 ms, far longer than the host takes to queue a call


def clouds(n, device, seed=0):
    return random_pair(n, batch=3, device=device, seed=seed)


@contextmanager
def refusing_to_synchronise():
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")


def captured(function):
    """A graph of `function()`, and the outputs that each replay overwrites."""
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        function()
    torch.cuda.synchronize()
    with torch.cuda.graph(graph, stream=stream):
        return graph, function()


@for_each(CALLS)
@SIZES
def test_a_side_stream(cuda, call, n):
    """The inputs arrive late on that stream, so a kernel launched on any other would read NaN."""
    x, y = clouds(n, cuda)
    expected = value_and_gradients(call, x, y)
    late, stream = torch.full_like(x, torch.nan), torch.cuda.Stream()
    with torch.cuda.stream(stream):
        # The allocator may wait for the device the first time that a stream asks it for memory.
        torch.cuda.synchronize()
        value_and_gradients(call, y, x)
        torch.cuda._sleep(BUSY_CYCLES)
        found = value_and_gradients(call, late.copy_(x), y)
    stream.synchronize()
    assert_same(found, expected)


@pytest.mark.parametrize("name", ["chamfer", "emd"])
@SIZES
def test_two_streams_at_once(cuda, name, n):
    batches, streams = [clouds(n, cuda, seed) for seed in range(2)], [torch.cuda.Stream() for _ in range(2)]
    expected = [value_and_gradients(CALLS[name], *batch) for batch in batches]
    torch.cuda.synchronize()
    results = []
    for turn in range(6):
        with torch.cuda.stream(streams[turn % 2]):
            results.append(value_and_gradients(CALLS[name], *batches[turn % 2]))
    torch.cuda.synchronize()
    for turn, result in enumerate(results):
        assert_same(result, expected[turn % 2])


@for_each(ASYNCHRONOUS)
@SIZES
def test_a_graph_replays_with_changed_inputs(cuda, call, n):
    x, y = clouds(n, cuda)
    graph, outputs = captured(lambda: value_and_gradients(call, x, y))
    x[1, 0, 0] = torch.nan
    graph.replay()
    assert outputs[0].isnan().tolist() == [False, True, False]
    for seed in (1, 2):
        for cloud, fresh in zip((x, y), clouds(n, cuda, seed), strict=True):
            cloud.copy_(fresh * seed)
        graph.replay()
        assert_same(outputs, value_and_gradients(call, x, y))


def test_a_graph_replays_with_changed_lengths(cuda):
    x, y = clouds(300, cuda)
    lengths = torch.tensor([300, 7, 90], device=cuda)
    graph, value = captured(lambda: chamfer_distance(x, y, x_lengths=lengths))
    lengths.copy_(lengths.flip(0))
    graph.replay()
    assert_same([value], [chamfer_distance(x, y, x_lengths=[90, 7, 300])])


@pytest.mark.parametrize("loss", [ChamferLoss(), EMDLoss()], ids=["chamfer", "emd"])
def test_compiled_into_cuda_graphs(cuda, loss):
    torch.compiler.reset()
    function = torch.compile(loss, fullgraph=True, mode="reduce-overhead")
    for seed in range(4):  # warm up, record, replay
        x, y = clouds(300, cuda, seed)
        torch.compiler.cudagraph_mark_step_begin()
        assert_same(value_and_gradients(function, x, y), value_and_gradients(loss, x, y))
    torch.compiler.reset()


@for_each(ASYNCHRONOUS)
@SIZES
def test_no_synchronisation(cuda, call, n):
    x, y = clouds(n, cuda)
    expected = value_and_gradients(call, x, y)
    with refusing_to_synchronise():
        found = value_and_gradients(call, x, y)
    assert_same(found, expected)


def test_no_synchronisation_for_lengths_on_the_host(cuda):
    x, y = clouds(300, cuda)
    lengths = torch.tensor([300, 7, 90]).pin_memory()
    expected = chamfer_distance(x, y, x_lengths=lengths.to(cuda))
    torch.cuda._sleep(BUSY_CYCLES)
    with refusing_to_synchronise():
        found = [chamfer_distance(x, y, x_lengths=given) for given in (lengths.tolist(), lengths)]
    lengths.fill_(1)
    assert_same(found, [expected] * 2)


def test_an_unfinished_auction_warns_at_a_later_call(cuda):
    x, y = clouds(300, cuda)
    with warnings.catch_warnings(), refusing_to_synchronise():
        warnings.simplefilter("error", ConvergenceWarning)
        earth_movers_distance(x, y, iters=1, rtol=1e-4)
    torch.cuda.synchronize()
    with pytest.warns(ConvergenceWarning, match="iters=1 "), refusing_to_synchronise():
        earth_movers_distance(x, y)


@for_each(CALLS)
def test_a_second_gpu(cuda, call):
    if torch.cuda.device_count() < 2:
        pytest.skip("only one CUDA device")
    x, y = clouds(300, "cuda:1")
    found = value_and_gradients(call, x, y)
    assert torch.cuda.current_device() == 0 and all(part.device == x.device for part in found)
    assert_same(found, value_and_gradients(call, x.to("cuda:0"), y.to("cuda:0")))
    with pytest.raises(ValueError, match="one device, got cuda:1 and cuda:0"):
        call(x, y.to("cuda:0"))


def test_work_on_the_cpu_leaves_the_gpu_untouched(cuda):
    script = (
        "import torch, flemme_pc; x = torch.rand(9, 3); flemme_pc.backends();"
        "flemme_pc.chamfer_distance(x, x); flemme_pc.earth_movers_distance(x, x);"
        "print(torch.cuda.is_initialized(), torch._C._cuda_hasPrimaryContext(0))"
    )
    folder = Path(flemme_pc.__file__).parents[1]
    output = subprocess.check_output([sys.executable, "-c", script], cwd=folder, text=True)
    assert output.split() == ["False", "False"]
