"""Inputs past the size limits, or past the memory at hand, in a process that may take only 1 GB more."""

import multiprocessing
import re
import sys
from functools import partial
from pathlib import Path

import pytest
import torch

import flemme_pc
from flemme_pc import losses, metrics

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")

FUNCTIONS = [flemme_pc.nearest, flemme_pc.chamfer_distance, flemme_pc.earth_movers_distance, flemme_pc.match]
LOSSES = [losses.ChamferLoss(), losses.EMDLoss(), losses.DensityAwareChamferLoss()]
METRICS = [metrics.CD(), metrics.EMD(), metrics.FScore()]
SET_FUNCTIONS = [flemme_pc.pairwise, metrics.generation_scores]


def cap_memory():
    import resource

    torch.set_num_threads(1)
    in_use = 1024 * int(re.findall(r"VmSize:\s*(\d+)", Path("/proc/self/status").read_text())[0])
    resource.setrlimit(resource.RLIMIT_AS, (in_use + 2**30, resource.RLIM_INFINITY))


@pytest.fixture(scope="module")
def capped():
    """Runs a function in the capped process."""
    with multiprocessing.get_context("spawn").Pool(1, cap_memory) as pool:
        yield lambda function, *arguments: pool.apply_async(function, arguments).get(120)


def on_repeated_zero(function, shape, dtype):
    clouds = torch.zeros((), dtype=dtype).expand(shape)
    function(clouds, clouds)


@pytest.mark.parametrize("size", [(2**29 + 1, 1), (1, 2**24 + 1)], ids=["points", "coordinates"])
@pytest.mark.parametrize(
    ("function", "batch", "dtype"),
    [(function, (8,), torch.float16) for function in FUNCTIONS + LOSSES]
    + [(metric, (), torch.int64) for metric in METRICS]
    + [(function, (8,), torch.float32) for function in SET_FUNCTIONS],
)
def test_a_cloud_past_a_limit_is_refused_before_any_copy(capped, function, batch, dtype, size):
    with pytest.raises(ValueError, match=f"at most {max(size) - 1:,}"):
        capped(on_repeated_zero, function, batch + size, dtype)


def on_random_clouds(function, n, m):
    x = torch.rand(n, 3)
    return function(x, x[:m] + 0.5).item()


@pytest.mark.parametrize(
    ("function", "n", "m"),
    [
        (partial(flemme_pc.chamfer_distance, direction="y_to_x"), 50_000_000, 1000),
        (flemme_pc.earth_movers_distance, 20_000_000, 20_000_000),
    ],
    ids=["search", "auction"],
)
def test_native_code_survives_running_out_of_memory(capped, function, n, m):
    with pytest.raises(MemoryError):
        capped(on_random_clouds, function, n, m)
    assert capped(on_random_clouds, function, 1, 1) > 0
