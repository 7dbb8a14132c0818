"""torch.compile without graph breaks, export, and the operators' registrations."""

import pytest
import torch
from point_calls import CALLS, for_each, small_batch
from point_oracles import assert_same, padded, random_pair, value_and_gradients

from flemme_pc import ConvergenceWarning, chamfer_distance, earth_movers_distance, match, nearest
from flemme_pc.losses import ChamferLoss, EMDLoss

LOSSES = pytest.mark.parametrize("loss", [ChamferLoss(), EMDLoss()], ids=["chamfer", "emd"])


@pytest.fixture(autouse=True)
def _forget_compiled_code():
    torch.compiler.reset()


def compiled(function, **options):
    return torch.compile(function, fullgraph=True, backend="aot_eager", **options)


@for_each(CALLS)
def test_value_and_gradients(device, call):
    x, y = small_batch(device)
    assert_same(value_and_gradients(compiled(call), x, y), value_and_gradients(call, x, y))


@pytest.mark.parametrize("search", [nearest, match])
def test_named_results_of_single_clouds(device, search):
    x, y = random_pair(20, device=device)
    found, expected = compiled(search)(x, y), search(x, y)
    assert type(found) is type(expected)
    assert_same(found[:4], expected[:4])


@LOSSES
@pytest.mark.parametrize("is_ragged", [False, True], ids=["full", "ragged"])
def test_dynamic_shapes_compile_once(device, loss, is_ragged):
    dynamic = compiled(loss, dynamic=True)
    for batch, n, stance in [(4, 20, "default"), (5, 33, "fail_on_recompile")]:
        x, y = random_pair(n, batch=batch, device=device)
        lengths = {"x_lengths": n - torch.arange(batch, device=device)} if is_ragged else {}
        with torch.compiler.set_stance(stance):
            found = value_and_gradients(dynamic, x, y, **lengths)
        assert_same(found, value_and_gradients(loss, x, y, **lengths))


@LOSSES
def test_sizes_that_change_and_become_unequal(device, loss):
    function = compiled(loss)
    for n, m in [(20, 20), (24, 24), (24, 17)]:
        x, y = random_pair(n, m, batch=2, device=device)
        assert_same([function(x, y)], [loss(x, y)])


@LOSSES
def test_lengths_as_a_list(device, loss):
    x, y = small_batch(device)
    function = compiled(loss)
    for lengths in ([20, 7, 9], [3, 20, 11]):
        assert_same([function(padded(x, lengths), y, x_lengths=lengths)], [loss(x, y, x_lengths=lengths)])


def test_options_that_change(device):
    x, y = small_batch(device)
    function = compiled(earth_movers_distance)
    for options in ({"rtol": 0.1, "iters": 300}, {"rtol": 1e-3, "iters": 400}, {"iters": None}):
        assert_same([function(x, y, **options)], [earth_movers_distance(x, y, **options)])


def test_inductor_with_weights_padding_and_a_bad_sample(device):
    chamfer, emd = ChamferLoss(None, squared=False), EMDLoss(None)
    weight, lengths = torch.tensor([1.0, 2, 3], device=device), torch.tensor([20, 7, 9], device=device)

    def loss(x, y):
        return chamfer(x.mT, y, weight, x_lengths=lengths) + emd(x.mT, y)

    x, y = small_batch(device)
    x, function = x.mT.contiguous(), torch.compile(loss, fullgraph=True)
    expected = value_and_gradients(loss, x, y)
    assert_same(value_and_gradients(function, x, y), expected)
    y[1, 0, 0] = torch.inf
    found = value_and_gradients(function, x, y)
    assert all(part[1].isnan().any() for part in found)
    assert_same([part[::2] for part in found], [part[::2] for part in expected])


def test_compiled_code_still_warns():
    with pytest.warns(ConvergenceWarning):
        compiled(EMDLoss(iters=1, rtol=1e-5))(*random_pair(100))


def test_compiled_code_still_checks_lengths():
    with pytest.raises(ValueError, match=r"x_lengths must be within 1\.\.20, got 21"):
        compiled(chamfer_distance)(*small_batch("cpu"), x_lengths=torch.tensor([1, 21, 3]))


@LOSSES
def test_export(device, loss):
    exported = torch.export.export(loss, tuple(small_batch(device))).module()
    x, y = small_batch(device, seed=1)
    assert_same([exported(x, y)], [loss(x, y)])


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("nearest", (False, True, True)),
        ("nearest", (True, False, True)),
        ("auction", (False, 1e-2, 1e-8, 1e-8, 500, False)),
    ],
    ids=["both ways", "one way", "auction"],
)
@pytest.mark.parametrize(("m", "is_ragged"), [(20, False), (13, False), (20, True)])
def test_opcheck(device, name, options, m, is_ragged):
    x, y = random_pair(20, m, batch=3, device=device)
    lengths = torch.tensor([20, 7, 9], device=device) if is_ragged else None
    results = torch.library.opcheck(
        getattr(torch.ops.flemme_pc, name).default, (x, y, lengths, None, *options)
    )
    assert set(results.values()) == {"SUCCESS"}
