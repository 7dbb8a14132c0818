"""What torch.compile may record in a CUDA graph. Here the CPU and the meta device stand in for a GPU."""

from functools import partial

import pytest
import torch
from point_calls import ASYNCHRONOUS, CALLS, for_each, small_batch
from point_oracles import assert_same, random_pair, value_and_gradients
from torch._inductor import scheduler, utils

from flemme_pc import chamfer_distance, earth_movers_distance, match, nearest_both_ways
from flemme_pc.losses import EMDLoss
from flemme_pc.ops import operators

SYNCHRONISING = {name: call for name, call in CALLS.items() if name not in ASYNCHRONOUS}
OURS = torch.ops.flemme_pc


@pytest.fixture(autouse=True)
def _record_graphs_anywhere(monkeypatch):
    monkeypatch.setattr(operators, "_GRAPH_DEVICES", ("cuda", "cpu", "meta"))
    torch.compiler.reset()


def is_capturable(graph):
    """For each of our operators in the graph, by name."""
    return {
        node.target.name().removeprefix("flemme_pc::"): torch.Tag.cudagraph_unsafe not in node.target.tags
        for node in graph.nodes
        if getattr(node.target, "namespace", None) == "flemme_pc"
    }


def traced(function, *arguments, **options):
    found = {}

    def backend(module, inputs):
        found.update(is_capturable(module.graph))
        return module

    torch.compile(function, backend=backend, fullgraph=True)(*arguments, **options)
    return found


@for_each(ASYNCHRONOUS)
def test_calls_that_never_wait_can_be_captured(device, call):
    assert traced(call, *small_batch(device)) in ({"nearest": True}, {"auction": True})


@for_each(SYNCHRONISING)
def test_an_emd_that_waits_cannot_be_captured(device, call):
    assert traced(call, *small_batch(device)) == {"auction_synchronising": False}


@pytest.mark.parametrize("strict", [False, True])
def test_export_chooses_as_compile_does(strict):
    x, y = random_pair(20, 13, batch=3)
    program = torch.export.export(EMDLoss(), (x, y), strict=strict)
    assert is_capturable(program.graph) == {"auction_synchronising": False}
    assert_same([program.module()(x, y)], [EMDLoss()(x, y)])


@pytest.mark.parametrize(
    ("function", "name"), [(chamfer_distance, "nearest"), (earth_movers_distance, "auction")]
)
def test_a_device_without_a_back_end_cannot_be_captured(function, name):
    assert traced(function, *small_batch("meta")) == {f"{name}_synchronising": False}


@pytest.mark.parametrize("lengths", [[20, 7, 9], torch.tensor([20, 7, 9])], ids=["list", "tensor"])
def test_lengths_on_the_host_cannot_be_captured(lengths):
    assert traced(chamfer_distance, *small_batch("meta"), y_lengths=lengths)["upload_lengths"] is False


def test_lengths_on_the_host_under_vmap():
    x, y = (cloud.expand(5, -1, -1, -1) for cloud in small_batch("meta"))
    lengths = torch.tensor([20, 7, 9])
    for given, axis in [(lengths, None), (lengths[:, None].expand(-1, 5), 1)]:
        function = torch.vmap(lambda x, y, n: chamfer_distance(x, y, x_lengths=n), in_dims=(0, 0, axis))
        assert torch.compile(function, backend="aot_eager", fullgraph=True)(x, y, given).shape == (5, 3)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=["float32", "float64"])
@pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])
def test_the_synchronising_auction_gives_every_output_exactly(device, dtype, dynamic):
    x, y = random_pair(20, 13, batch=3, device=device, dtype=dtype)
    x[1, 0, 0] = torch.nan
    found = torch.compile(match, backend="aot_eager", fullgraph=True, dynamic=dynamic)(x, y)
    torch.testing.assert_close(found, match(x, y), rtol=0, atol=0, equal_nan=True)


def test_the_synchronising_search_gives_every_output(monkeypatch):
    monkeypatch.setattr(operators, "has_backend", lambda tensor: False)
    x, y = random_pair(20, 13, batch=3)
    for search in (nearest_both_ways, partial(chamfer_distance, direction="y_to_x")):
        assert traced(search, x, y) == {"nearest_synchronising": False}
        torch.testing.assert_close(torch.compile(search, backend="aot_eager")(x, y), search(x, y))


def test_the_synchronising_auction_under_vmap():
    x, y = random_pair(20, 13, batch=3)
    function = torch.compile(torch.vmap(earth_movers_distance), backend="aot_eager", fullgraph=True)
    assert_same([function(x, y)], [earth_movers_distance(x, y)])


def test_the_synchronising_auction_passes_opcheck(device):
    arguments = (
        *random_pair(20, 13, batch=3, device=device),
        None,
        None,
        False,
        1e-2,
        1e-8,
        1e-8,
        500,
        False,
    )
    assert set(torch.library.opcheck(OURS.auction_synchronising.default, arguments).values()) == {"SUCCESS"}


@pytest.mark.parametrize(("m", "graphs"), [(20, 1), (13, 2)], ids=["equal", "unequal"])
def test_inductor_cuts_its_graph_at_an_emd_that_waits(monkeypatch, m, graphs):
    """Inductor plans its CUDA graphs as it would on a GPU, and hands each to us instead of recording it."""
    inputs_by_graph = []

    def instead_of_recording(graph, metadata):
        def run(inputs):
            inputs_by_graph.append(set(map(type, inputs)))
            return graph(inputs)

        return run

    def loss(x, y):
        return earth_movers_distance(2 * x, y)

    monkeypatch.setattr(scheduler.BaseSchedulerNode, "is_gpu", lambda node: True)
    monkeypatch.setattr(utils._unstable_customized_partition_wrapper, "wrapper", instead_of_recording)
    x, y = random_pair(20, m, batch=3)
    function = torch.compile(loss, fullgraph=True, options={"fx_graph_cache": False})
    assert_same([function(x, y)], [loss(x, y)])
    assert inputs_by_graph == [{torch.Tensor}] * graphs


def test_the_operators_that_saved_programs_name_keep_their_schemas():
    clouds = "Tensor x, Tensor y, Tensor? x_lengths, Tensor? y_lengths"
    assert str(OURS.nearest.default._schema) == (
        f"flemme_pc::nearest({clouds}, bool manhattan, bool x_to_y, bool y_to_x) -> (Tensor, Tensor)"
    )
    assert str(OURS.auction.default._schema) == (
        f"flemme_pc::auction({clouds}, bool squared, float rtol, float floor, float eps, int? iters,"
        " bool warn) -> (Tensor, Tensor, Tensor, Tensor, Tensor, Tensor)"
    )


@for_each(SYNCHRONISING)
def test_gradients_pass_the_synchronising_auction(device, call):
    x, y = small_batch(device)
    function = torch.compile(call, backend="aot_eager", fullgraph=True)
    assert_same(value_and_gradients(function, x, y), value_and_gradients(call, x, y))
