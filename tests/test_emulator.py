"""The emulator can fail, and the CUDA kernels depend on nothing that it varies."""

import pytest
import torch
import workloads

import flemme_pc
from flemme_pc.losses import ChamferLoss

DEVICES = [
    {"seed": 1},
    {"seed": 2, "shared_limit": 99 * 1024, "multiprocessors": 1},
    {"seed": 3, "shared_limit": 48 * 1024, "multiprocessors": 40},
]


def clouds(name, n, dtype=torch.float32):
    return [torch.from_numpy(cloud).to(dtype) for cloud in workloads.pair(name, n, seed=0)]


def test_a_sound_kernel_passes(emulated):
    numbers = torch.arange(64, dtype=torch.int32)
    with emulated() as emulator:
        assert emulator.run_planted(numbers, "-") == ""
    assert numbers.tolist() == list(range(63, -1, -1))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("fault", "reports"),
    [
        pytest.param("b", ["race", "uninitialised"], id="missing barrier"),
        pytest.param("w", ["race", "uninitialised"], id="a warp's barrier for a block's"),
        pytest.param("d", ["deadlock"], id="divergent barrier"),
        pytest.param("s", ["write of 4 bytes at 256 of shared memory is out of bounds"], id="past shared"),
        pytest.param("g", ["write of 4 bytes of global memory is out of bounds"], id="past global"),
        pytest.param("u", ["uninitialised"], id="unwritten shared memory"),
        pytest.param("2", ["race"], id="blocks that share memory"),
        pytest.param("l", ["limits"], id="too much shared memory"),
    ],
)
def test_a_planted_fault_is_caught(emulated, fault, reports, seed):
    with emulated(seed=seed) as emulator:
        report = emulator.run_planted(torch.arange(64, dtype=torch.int32), fault)
    assert any(expected in report for expected in reports), report


def test_freed_tensors_are_not_lent_to_the_next_launch(emulated):
    x, y = clouds("cube", 40)
    with emulated() as emulator:
        flemme_pc.match(x, y[:30])  # unequal sizes end on the CPU, with tensors of their own
        address = flemme_pc.ops.native.address(x)
        assert emulator._take_handed() == [(x.nbytes, address)]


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


@pytest.mark.parametrize(
    ("error", "advice"),
    [(1, "FLEMME_PC_CUDA_ARCHS"), (2, "FLEMME_PC_CUDA_ARCHS"), (3, "driver"), (4, "driver")],
)
@pytest.mark.parametrize("function", [flemme_pc.chamfer_distance, flemme_pc.earth_movers_distance])
def test_a_build_that_does_not_suit_the_machine_says_what_to_do(emulated, function, error, advice):
    with emulated(error=error), pytest.raises(RuntimeError, match=advice):
        function(*clouds("cube", 20))


def test_a_chamfer_step_takes_six_launches_of_ours(emulated):
    x, y = clouds("cube", 300)
    with emulated() as emulator:
        ChamferLoss()(x.requires_grad_(), y.requires_grad_()).backward()
        assert emulator.counters.launches == 6
