"""The classes around the point-cloud functions."""

import copy
import pickle

import numpy as np
import pytest
import torch
import workloads
from point_calls import small_batch
from point_oracles import assert_same, exact_emd, random_pair, scipy_chamfer, tensors, value_and_gradients
from pytest import approx

from flemme_pc import chamfer_distance, earth_movers_distance
from flemme_pc.losses import ChamferLoss, EMDLoss, get_loss
from flemme_pc.metrics import CD, EMD, get_metric

LOSSES = pytest.mark.parametrize(
    ("loss", "function", "options"),
    [
        (ChamferLoss, chamfer_distance, {}),
        (ChamferLoss, chamfer_distance, {"squared": False, "direction": "x_to_y"}),
        (ChamferLoss, chamfer_distance, {"norm": 1}),
        (EMDLoss, earth_movers_distance, {}),
        (EMDLoss, earth_movers_distance, {"squared": True, "rtol": 0.5, "eps": 1e-4, "iters": None}),
    ],
)
METRICS = pytest.mark.parametrize("metric", [CD(), EMD()], ids=repr)


@LOSSES
def test_a_loss_weights_and_reduces_its_function(device, loss, function, options):
    x, y = small_batch(device)
    weight = torch.tensor([2.0, 0, 0.5], device=device)
    lengths = {"x_lengths": [20, 7, 9], "y_lengths": [4, 7, 20]}
    per_sample = function(x, y, **options, **lengths) * weight
    column = per_sample[:, None]
    for reduction, expected in {
        "mean": column.mean(),
        "sum": column.sum(),
        "none": column,
        None: column,
    }.items():
        assert_same([loss(reduction, **options)(x, y, weight, **lengths)], [expected])
    assert_same(
        value_and_gradients(loss(**options), x, y),
        value_and_gradients(lambda x, y: function(x, y, **options).mean(), x, y),
    )


@LOSSES
def test_a_loss_survives_copying_and_pickling(loss, function, options):
    x, y = random_pair(20)
    for twin in (copy.deepcopy(loss(**options)), pickle.loads(pickle.dumps(loss(**options)))):
        assert twin(x, y) == function(x, y, **options)


def test_flemmes_names_and_argument_order():
    loss = EMDLoss("sum", 1e-5, 70)
    assert (loss.reduction, loss.eps, loss.iters) == ("sum", 1e-5, 70)
    for name, classes in {
        "CD": (ChamferLoss, CD),
        "Chamfer": (ChamferLoss, CD),
        "EMD": (EMDLoss, EMD),
    }.items():
        assert (type(get_loss({"name": name}, data_form="pcd")), type(get_metric({"name": name}))) == classes


@pytest.mark.parametrize("loss", [ChamferLoss(), EMDLoss(squared=True)], ids=["chamfer", "emd"])
def test_gradient_descent_fits_a_cloud(device, loss):
    x, y = tensors(workloads.pair("blob", 150, seed=0), device)
    before = loss(x, y)
    optimizer = torch.optim.SGD([x.requires_grad_()], lr=20)
    for _ in range(30):
        optimizer.zero_grad()
        loss(x, y).backward()
        optimizer.step()
    assert loss(x, y) < before / 2


@pytest.mark.parametrize(("name", "norm"), [("l2", 2), ("l1", 1)])
@pytest.mark.parametrize("direction", ["bi", "x_to_y", "y_to_x"])
def test_the_chamfer_metric_equals_scipy(device, name, norm, direction):
    x, y = random_pair(300, 200, device=device)
    assert CD(name, direction)(x, y) == approx(scipy_chamfer(x, y, False, norm, direction), rel=5e-6)


@pytest.mark.parametrize(("n", "m"), [(1, 1), (200, 200), (150, 100), (31, 97)])
@pytest.mark.parametrize("dims", [1, 3, 6])
def test_the_emd_metric_is_exact(backend, n, m, dims):
    x, y = random_pair(n, m, dims=dims, device=backend)
    assert EMD()(x, y) == approx(exact_emd(x, y), rel=1e-6)


def test_the_emd_metric_agrees_with_pot_on_large_unequal_clouds(device):
    ot = pytest.importorskip("ot")
    x, y = (cloud.astype(np.float64) for cloud in workloads.pair("cross", 2048, 1500, seed=2))
    expected = ot.emd2([], [], ot.dist(x, y, metric="euclidean"), numItermax=10**9)
    assert EMD()(*tensors((x, y), device)) == approx(expected, rel=1e-6)


@METRICS
def test_a_metric_takes_arrays_lists_and_tensors(device, metric):
    x, y = np.random.default_rng(0).integers(0, 200, (2, 30, 3))
    expected = metric(x.astype(np.float64), y.astype(np.float64))
    assert type(expected) is float and metric.higher_is_better is False
    on_device = torch.tensor(x, dtype=torch.float32, device=device)
    for given in (x.astype(np.uint8), x.tolist(), x[::-1], on_device.half(), on_device.requires_grad_()):
        assert metric(given, y.astype(np.uint8)) == approx(expected, rel=2e-6)


@METRICS
def test_a_metric_refuses_bad_clouds(device, metric):
    x, y = random_pair(5, device=device)
    for bad, message in [
        (y * torch.nan, "y must be finite"),
        (y + torch.inf, "y must be finite"),
        (y[None], r"y must be one cloud of shape \(N, D\), got \(1, 5, 3\)"),
        (y[:, :2], r"y must have shape \(M, 3\) .* got \(5, 2\)"),
        (y[:0], "y must not be an empty cloud"),
    ]:
        with pytest.raises(ValueError, match=message):
            metric(x, bad)


def test_the_chamfer_metric_refuses_bad_options():
    with pytest.raises(ValueError, match=r"metric must be .* got 'l3'"):
        CD(metric="l3")
    with pytest.raises(ValueError, match=r"direction must be .* got 'both'"):
        CD(direction="both")


@pytest.mark.parametrize("name", ["CD", "CD-L2", "Hausdorff", "EMD"])
def test_a_metric_refuses_distances_that_overflow(name):
    with pytest.raises(OverflowError, match="larger units"):
        get_metric({"name": name})(np.zeros((2, 3)), np.full((2, 3), 1e200))
