"""The CUDA kernels depend on nothing that the emulator varies: the order of threads, or the card."""

import pytest
import torch
import workloads
from emulator import T4

import flemme_pc

DEVICES = [
    {"seed": 1},
    {"seed": 2, "shared_limit": 99 * 1024, "multiprocessors": 1},
    {"seed": 4, **T4},
    {"seed": 3, "shared_limit": 48 * 1024, "multiprocessors": 40},
]


def clouds(name, n, dtype=torch.float32):
    return [torch.from_numpy(cloud).to(dtype) for cloud in workloads.pair(name, n, seed=0)]


@pytest.mark.parametrize(
    ("name", "n", "dtype"),
    [("lattice", 700, torch.float32), ("scan", 2100, torch.float64), ("duplicates", 4200, torch.float32)],
)
def test_neighbours_are_the_same_under_every_schedule(emulated, name, n, dtype):
    x, y = clouds(name, n, dtype)
    expected = flemme_pc.nearest(x, y)
    found = []
    for settings in DEVICES:
        with emulated(**settings):
            found.append(flemme_pc.nearest(x, y))
    assert all(torch.equal(other.index, found[0].index) for other in found)
    torch.testing.assert_close(found[0].distance, expected.distance)


@pytest.mark.parametrize(
    ("name", "n", "rtol"),
    [("near", 1100, 1e-2), ("cross", 200, 1e-7), ("duplicates", 300, 1e-2), ("line", 130, 1e-3)],
)
def test_matchings_are_the_same_under_every_schedule(emulated, name, n, rtol):
    x, y = clouds(name, n, torch.float64)
    found = []
    for settings in DEVICES:
        with emulated(**settings):
            found.append(flemme_pc.match(x, y, rtol=rtol))
    for other in found:
        assert other.converged
        assert torch.equal(other.index, found[0].index)
        assert other.lower_bound == found[0].lower_bound


def test_an_auction_with_groups_of_leaves_and_little_shared_memory_is_certified(emulated):
    x, y = clouds("blob", 4200)
    reference = flemme_pc.match(x, y, rtol=1e-4)
    with emulated(shared_limit=48 * 1024):
        matching = flemme_pc.match(x, y)
    assert matching.converged
    assert matching.index.sort().values.tolist() == list(range(4200))
    assert matching.lower_bound <= reference.cost
    assert reference.lower_bound <= matching.cost
