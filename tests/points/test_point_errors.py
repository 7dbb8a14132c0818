"""Errors name the argument and what arrived; warnings come once."""

import re
import warnings

import numpy as np
import pytest
import torch
from point_oracles import random_pair

from flemme_pc import ConvergenceWarning, chamfer_distance, earth_movers_distance, match, nearest
from flemme_pc.losses import ChamferLoss, EMDLoss

EVERY_FUNCTION = pytest.mark.parametrize(
    "function",
    [nearest, chamfer_distance, earth_movers_distance, match, ChamferLoss(), EMDLoss()],
    ids=["nearest", "chamfer_distance", "earth_movers_distance", "match", "ChamferLoss", "EMDLoss"],
)


def raises(error, argument, arrived):
    return pytest.raises(error, match=rf"^{argument} must .*got .*{re.escape(arrived)}")


@EVERY_FUNCTION
def test_bad_shapes(device, function):
    for x_shape, y_shape, argument in [
        ((3,), (5, 3), "x"),
        ((2, 2, 5, 3), (2, 2, 5, 3), "x"),
        ((5, 3), (), "y"),
        ((2, 5, 3), (2, 3, 5), "y"),
        ((2, 5, 3), (1, 5, 3), "y"),
        ((2, 5, 3), (5, 3), "y"),
        ((5, 3), (1, 5, 3), "y"),
        ((2, 0, 3), (2, 5, 3), "x"),
        ((5, 3), (0, 3), "y"),
        ((5, 0), (5, 0), "x"),
    ]:
        with raises(ValueError, argument, str(x_shape if argument == "x" else y_shape)):
            function(torch.zeros(x_shape, device=device), torch.zeros(y_shape, device=device))


@EVERY_FUNCTION
def test_bad_types(device, function):
    good = torch.zeros(5, 3, device=device)
    for bad, arrived in [
        (np.zeros((5, 3)), "ndarray"),
        ([[0.0, 0.0, 0.0]], "list"),
        (None, "NoneType"),
        (good.long(), "int64"),
        (good.bool(), "bool"),
        (good.cfloat(), "complex64"),
        (good.to_sparse(), "sparse"),
        (torch.nested.as_nested_tensor([good, good[:2]], layout=torch.jagged), "nested"),
    ]:
        with raises(TypeError, "x", arrived):
            function(bad, good)
        with raises(TypeError, "y", arrived):
            function(good, bad)


@EVERY_FUNCTION
def test_mixed_devices(device, function):
    other = "cpu" if device.type == "cuda" else "meta"
    x, y = random_pair(5, batch=2, device=device)
    with raises(ValueError, "x and y", f"{x.device} and {other}"):
        function(x, y.to(other))
    with raises(ValueError, "x_lengths", "meta"):
        function(x, y, x_lengths=torch.tensor([1, 2], device="meta"))


@EVERY_FUNCTION
def test_too_many_points_are_refused_at_once(device, function):
    point = torch.zeros(1, 3, device=device)
    with pytest.raises(ValueError, match=r"y may have at most .* got shape \(2147483648, 3\)"):
        function(point, point.expand(2**31, 3))


@EVERY_FUNCTION
@pytest.mark.parametrize("argument", ["x_lengths", "y_lengths"])
def test_bad_lengths(device, function, argument):
    x, y = random_pair(5, batch=2, device=device)
    for lengths, error, arrived in [
        ([5, 0], ValueError, "0 for sample 1"),
        ([-1, 5], ValueError, "-1 for sample 0"),
        (torch.tensor([5, 6]), ValueError, "6 for sample 1"),
        ([5], ValueError, "(1,)"),
        (5, ValueError, "()"),
        ([[5], [5]], ValueError, "(2, 1)"),
        ([5.0, 4.0], TypeError, "float"),
        ([True, True], TypeError, "bool"),
        ([5, None], TypeError, "[5, None]"),
        ("55", TypeError, "'55'"),
    ]:
        with raises(error, argument, arrived):
            function(x, y, **{argument: lengths})


@pytest.mark.parametrize(
    ("argument", "value", "error"),
    [
        ("squared", "false", TypeError),
        ("squared", 2, TypeError),
        ("norm", 3, ValueError),
        ("norm", "l2", ValueError),
        ("norm", True, ValueError),
        ("direction", "both", ValueError),
    ],
)
def test_bad_chamfer_options(argument, value, error):
    with raises(error, argument, repr(value)):
        chamfer_distance(*random_pair(5), **{argument: value})
    with raises(error, argument, repr(value)):
        ChamferLoss(**{argument: value})
    if argument == "norm":
        with raises(error, argument, repr(value)):
            nearest(*random_pair(5), norm=value)


@pytest.mark.parametrize(
    ("argument", "value", "error"),
    [
        ("squared", None, TypeError),
        ("rtol", "0.01", TypeError),
        ("rtol", -0.01, ValueError),
        ("rtol", float("nan"), ValueError),
        ("eps", "1e-8", TypeError),
        ("eps", True, TypeError),
        ("eps", float("inf"), ValueError),
        ("iters", 0, ValueError),
        ("iters", 2.5, ValueError),
        ("iters", True, ValueError),
    ],
)
def test_bad_emd_options(argument, value, error):
    for function in (earth_movers_distance, match):
        with raises(error, argument, repr(value)):
            function(*random_pair(5), **{argument: value})
    with raises(error, argument, repr(value)):
        EMDLoss(**{argument: value})


def test_options_may_be_numpy_numbers():
    x, y = random_pair(30)
    found = earth_movers_distance(x, y, rtol=np.float32(0.125), eps=np.float64(0), iters=np.int64(400))
    assert found == earth_movers_distance(x, y, rtol=0.125, eps=0, iters=400)


def convergence_warnings(function, *clouds, **options):
    """Those of three calls, with Python's own filter of repeats turned off."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(3):
            function(*clouds, **options).cpu()
    return [str(warning.message) for warning in caught if warning.category is ConvergenceWarning]


@pytest.mark.parametrize("m", [400, 270], ids=["equal", "unequal"])
@pytest.mark.parametrize("options", [{"iters": 1}, {"eps": 0.5}], ids=str)
def test_an_unfinished_auction_warns_once(device, m, options):
    x, y = random_pair(400, m, batch=2, device=device)
    (message,) = convergence_warnings(earth_movers_distance, x, y, rtol=1e-4, **options)
    assert all(f"{name}={value}" in message for name, value in options.items())
    assert not convergence_warnings(EMDLoss(rtol=1e-4, **options), x, y)


def test_nothing_else_warns(device):
    x, y = random_pair(100, batch=2, device=device)
    assert not convergence_warnings(lambda: match(x, y, iters=1, rtol=1e-4).cost)
    assert not convergence_warnings(EMDLoss(), x, y)
    x[0, 0, 0] = torch.nan
    assert not convergence_warnings(EMDLoss(), x, y)
