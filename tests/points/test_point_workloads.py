"""Default settings are right on every ordinary workload and every hard case."""

import os
from functools import cache

import numpy as np
import pytest
import workloads
from numpy.testing import assert_allclose, assert_array_equal
from point_oracles import ROUNDING, array, check_emd, exact_emd, is_emulated, scipy_chamfer, tensors

from flemme_pc import chamfer_distance, match
from flemme_pc.distances import emd
from flemme_pc.metrics import EMD

DATA = os.environ.get("FLEMME_PC_DATA")
needs_data = pytest.mark.skipif(DATA is None, reason="FLEMME_PC_DATA is not set")

NAMES = workloads.ORDINARY + workloads.HARD
CASES = pytest.mark.parametrize(
    ("name", "data"),
    [pytest.param(name, None, id=name) for name in NAMES]
    + [
        pytest.param(name, DATA, id=f"real {name}", marks=needs_data)
        for name in ("near", "cross", "blob", "scan")
    ],
)


@cache
def solved(name, n, m, data, squared=False):
    clouds = workloads.pair(name, n, m, seed=0, data=data)
    return clouds, exact_emd(*clouds, squared)


@CASES
def test_chamfer_equals_scipy(backend, request, name, data):
    n = 600 if is_emulated(request) else 2048
    x, y = tensors(workloads.pair(name, n, seed=0, data=data), backend)
    assert_allclose(chamfer_distance(x, y).item(), scipy_chamfer(x, y), rtol=ROUNDING[x.dtype])


@pytest.mark.parametrize("name", NAMES)
def test_chamfer_equals_scipy_where_a_gpu_uses_an_index(backend, name):
    x, y = tensors(workloads.pair(name, 4200, 4100, seed=1), backend)
    assert_allclose(chamfer_distance(x, y).item(), scipy_chamfer(x, y), rtol=ROUNDING[x.dtype])


@needs_data
@pytest.mark.parametrize("seed", [0, 1], ids=["lidar", "room"])
def test_chamfer_of_whole_scans(device, seed):
    x, y = tensors(workloads.pair("scan", None, seed=seed, data=DATA), device)
    assert_allclose(chamfer_distance(x, y).item(), scipy_chamfer(x, y), rtol=ROUNDING[x.dtype])


@CASES
def test_emd_converges_around_the_exact_value(backend, request, name, data):
    n = 200 if is_emulated(request) else 2048
    clouds, exact = solved(name, n, n, data)
    check_emd(*tensors(clouds, backend), exact=exact)


@pytest.mark.parametrize("name", NAMES)
def test_squared_emd_converges_around_the_exact_value(backend, request, name):
    n = 150 if is_emulated(request) else 1000
    clouds, exact = solved(name, n, n, None, squared=True)
    check_emd(*tensors(clouds, backend), squared=True, exact=exact)


@needs_data
def test_squared_emd_of_a_scan_with_many_copies_of_one_point(device, without_race_checks):
    check_emd(*tensors(workloads.pair("scan", 2048, seed=2, data=DATA), device), squared=True)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(("n", "m"), [(1000, 733), (400, 600)])
def test_emd_of_unequal_sizes_converges_around_the_exact_value(device, name, n, m):
    clouds, exact = solved(name, n, m, None)
    check_emd(*tensors(clouds, device), exact=exact)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(("n", "m"), [(2048, 2048), (1000, 733)])
def test_the_emd_metric_is_exact(device, request, name, n, m):
    n, m = (200, 200) if is_emulated(request) and n == m else (n, m)
    clouds, exact = solved(name, n, m, None)
    assert_allclose(EMD()(*tensors(clouds, device)), exact, rtol=1e-6, atol=1e-12 * np.ptp(clouds[1]))


def test_the_emd_metric_of_a_shuffle_that_lost_one_point(monkeypatch):
    """The metric has no budget. With one, a run that would never end fails instead."""
    monkeypatch.setattr(emd, "EXACT", emd.EXACT._replace(iters=500))
    x, y = tensors(workloads.pair("shuffle", 2000, 1999, seed=0), "cpu")
    matching = match(x, y)
    assert matching.lower_bound <= EMD()(x, y) <= matching.cost


@pytest.mark.parametrize("name", NAMES)
def test_a_workload_follows_its_sizes_and_seed(name):
    x, y = workloads.batch(name, 2, 30, 50, seed=3)
    assert (x.shape, y.shape) == ((2, 30, 3), (2, 50, 3))
    assert not np.array_equal(y[0], y[1])
    assert_array_equal(y[1], workloads.pair(name, 30, 50, seed=4)[1])


@needs_data
def test_staged_clouds_stand_for_the_files(tmp_path):
    workloads.stage(DATA, tmp_path, points=5000)
    for name in ("cross", "scan"):
        staged, original = (workloads.pair(name, 2000, seed=1, data=data)[1] for data in (tmp_path, DATA))
        assert scipy_chamfer(array(staged), array(original), squared=False) < 0.03
    with pytest.raises(ValueError, match="holds 5,000 points, but 6,000 are needed"):
        workloads.pair("near", 3000, seed=0, data=tmp_path)
