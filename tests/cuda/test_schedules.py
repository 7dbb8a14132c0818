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
    [("near", 1100, 1e-2), ("cross", 200, 1e-7), ("duplicates", 300, 1e-2), ("near-line", 400, 1e-3)],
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


def blocks_of_last_stage(emulator):
    return len([launch for launch in emulator.launches if "run_auction<float" in launch.name][-1].blocks)


def working_launches(emulator):
    return sum("run_auction" in launch.name and len(launch.barriers) > 1 for launch in emulator.launches)


def test_a_cluster_gives_the_matching_of_one_block(emulated):
    """On chip the blocks share the renewals, and off chip every step."""
    x, y = clouds("near", 2100)
    cards = [{"multiprocessors": 1}, {"multiprocessors": 3}, {"shared_limit": 48 * 1024}]
    found, blocks = [], []
    for seed, card in enumerate(cards):
        with emulated(seed=seed, checks=seed > 0, **card) as emulator:
            found.append(flemme_pc.match(x, y))
        blocks.append(blocks_of_last_stage(emulator))
    assert blocks == [1, 3, 2]
    assert found[0].converged
    for other in found[1:]:
        assert torch.equal(other.index, found[0].index) and other.lower_bound == found[0].lower_bound


@pytest.mark.parametrize("rtol", [1e-2, 1e-7])
def test_pauses_do_not_change_a_matching(emulated, rtol):
    """Many pairs on one multiprocessor get little work a launch. All but the first need none."""
    x, y = (torch.nn.functional.pad(cloud, (0, 1)) for cloud in clouds("near", 140, torch.float64))
    with emulated() as emulator:
        expected = flemme_pc.match(x, y, rtol=rtol, eps=0)
    stages = working_launches(emulator)
    xs = y.repeat(400, 1, 1)
    xs[0] = x
    with emulated(multiprocessors=1, checks=False) as emulator:
        found = flemme_pc.match(xs, y.expand_as(xs), rtol=rtol, eps=0)
    assert working_launches(emulator) >= stages + 2
    assert found.converged.all()
    assert torch.equal(found.index[0], expected.index) and found.lower_bound[0] == expected.lower_bound


def test_an_auction_with_groups_of_leaves_and_little_shared_memory_is_certified(emulated):
    x, y = clouds("blob", 4200)
    reference = flemme_pc.match(x, y, rtol=1e-4)
    with emulated(shared_limit=48 * 1024):
        matching = flemme_pc.match(x, y)
    assert matching.converged
    assert matching.index.sort().values.tolist() == list(range(4200))
    assert matching.lower_bound <= reference.cost
    assert reference.lower_bound <= matching.cost
