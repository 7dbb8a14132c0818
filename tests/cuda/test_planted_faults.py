"""The emulator can fail: it reports each fault in emulator/kernels/planted_faults.cu, and nothing else."""

import pytest
import torch

from flemme_pc import ops

RACE = "is a race"
FAULTS = {
    "write_past_shared": "a write of 4 bytes at 256 of shared memory is out of bounds",
    "write_past_global": "a write of 4 bytes .*is out of bounds",
    "read_before_global": "a read of 4 bytes .*is out of bounds",
    "read_past_local": "a read of 4 bytes .*is out of bounds",
    "read_misaligned": "a read of 4 bytes at 1 of global memory is misaligned",
    "write_misaligned_vector": "a write of 16 bytes at 8 of global memory is misaligned",
    "read_unwritten_shared": "at 0 of shared memory is of a value that nothing wrote",
    "race_in_a_warp": f"shared memory {RACE}",
    "race_in_a_warp_in_global": f"global memory {RACE}",
    "race_across_a_vote": f"shared memory {RACE}",
    "race_between_half_warps": f"shared memory {RACE}",
    "race_between_warps": f"shared memory {RACE}",
    "race_between_warps_in_global": f"global memory {RACE}",
    "race_of_a_write_after_reads": f"at 0 of shared memory {RACE}",
    "race_of_writes": f"a write of 4 bytes .* {RACE}",
    "race_of_halves": f"a write of 2 bytes .* {RACE}",
    "race_of_a_word_with_its_byte": RACE,
    "race_of_a_read_with_an_atomic": RACE,
    "deadlock": "a deadlock",
    "warps_in_different_barriers": "different barriers",
    "lane_missing_from_its_mask": "missing from its own mask",
    "masks_that_differ": "different masks",
    "shuffle_from_outside_the_mask": "reads a lane outside its mask",
    "trap": r"a trap \(planted_faults.cu:\d+, block 0, thread 37 of trap\)",
}
NUMBERS = torch.arange(64, dtype=torch.int32)
SOUND = {
    "reverse": NUMBERS.flip(0),
    "exchange_in_a_warp": (NUMBERS ^ 1) + 1,
    "exchange_in_half_warps": (NUMBERS ^ 1) + 1,
    "write_neighbouring_halves": torch.cat([NUMBERS.short().view(torch.int32), NUMBERS[32:]]),
    "write_neighbouring_bytes": torch.cat([NUMBERS.char().view(torch.int32), NUMBERS[16:]]),
    "barrier_after_some_have_returned": torch.cat([NUMBERS[:40].flip(0), NUMBERS[40:]]),
}
SEEDS = pytest.mark.parametrize("seed", range(4))
INVALID_VALUE, INVALID_CONFIGURATION, INVALID_CLUSTER_SIZE = 1, 9, 912


@pytest.fixture
def run(emulated):
    def run(kernels, numbers=NUMBERS, seed=0, checks=True, **launch):
        numbers = numbers.clone()
        with emulated(seed=seed, checks=checks) as emulator:
            assert emulator.launch(kernels, numbers, shared=numbers.nbytes, **launch) == 0
        return numbers

    return run


@SEEDS
@pytest.mark.parametrize("kernel", FAULTS)
def test_a_fault_is_reported(run, kernel, seed):
    with pytest.raises(RuntimeError, match=FAULTS[kernel]):
        run(kernel, seed=seed)


@SEEDS
@pytest.mark.parametrize("kernel", SOUND)
def test_a_sound_kernel_passes(run, kernel, seed):
    assert torch.equal(run(kernel, seed=seed), SOUND[kernel])


@SEEDS
def test_blocks_race_but_launches_do_not(run, seed):
    assert torch.equal(run("reverse reverse", seed=seed), NUMBERS)
    with pytest.raises(RuntimeError, match=f"global memory {RACE}"):
        run("reverse", seed=seed, blocks=2)


@SEEDS
def test_a_clusters_barrier_orders_its_own_blocks_alone(run, seed):
    assert torch.equal(run("exchange_in_a_cluster", seed=seed, blocks=2, cluster=2), 2 * (NUMBERS + 1))
    with pytest.raises(RuntimeError, match=f"global memory {RACE}"):
        run("race_in_a_cluster", seed=seed, blocks=2, cluster=2)
    with pytest.raises(RuntimeError, match=f"global memory {RACE}"):
        run("exchange_in_a_cluster", seed=seed, blocks=4, cluster=2)
    with pytest.raises(RuntimeError, match="blocks of a cluster meet in different barriers"):
        run("blocks_in_different_barriers", seed=seed, blocks=2, cluster=2)


def test_shared_memory_does_not_outlast_its_block(run):
    with pytest.raises(RuntimeError, match="shared memory is of a value that nothing wrote"):
        run("read_what_another_block_left_in_shared", blocks=2)


def test_a_read_of_unwritten_workspace_is_reported(run):
    with pytest.raises(RuntimeError, match="at 0 of global memory is of a value that nothing wrote"):
        run("write_all_but_the_first reverse", is_workspace=True)


def test_without_checks_races_pass_but_bounds_hold(run):
    assert torch.equal(run("reverse", blocks=2, checks=False), NUMBERS)
    with pytest.raises(RuntimeError, match="out of bounds"):
        run("write_past_global", checks=False)


@pytest.mark.parametrize(
    ("kernel", "launch", "error"),
    [
        ("reverse", {"shared": 48 * 1024 + 1}, INVALID_VALUE),
        ("bounded", {}, INVALID_VALUE),
        ("reverse", {"threads": 1025}, INVALID_CONFIGURATION),
        ("reverse", {"blocks": 0}, INVALID_CONFIGURATION),
        ("reverse", {"blocks": 2**31}, INVALID_CONFIGURATION),
        ("reverse", {"blocks": 3, "cluster": 2}, INVALID_CLUSTER_SIZE),
        ("reverse", {"blocks": 9, "cluster": 9}, INVALID_CLUSTER_SIZE),
    ],
)
def test_a_launch_beyond_the_limits_fails(emulated, kernel, launch, error):
    with emulated() as emulator:
        assert emulator.launch(kernel, NUMBERS.clone(), **launch) == error


@pytest.mark.parametrize(
    ("kernel", "blocks"),
    [
        ("order_of_blocks", 2),
        ("order_of_warps", 1),
        ("order_of_divergent_lanes", 1),
        ("order_in_an_atomic", 1),
    ],
)
def test_the_seed_decides_the_order(run, kernel, blocks):
    def orders():
        zeros = torch.zeros_like(NUMBERS)
        return [tuple(run(kernel, zeros, seed, blocks=blocks)[1:3].tolist()) for seed in range(24)]

    assert set(orders()) == {(0, 1), (1, 0)}
    assert orders() == orders()


@pytest.mark.parametrize(
    "statement",
    [
        "vabsdiff.s32.s32.s32 %r1, %r1, %r1",
        "add.sat.s32 %r1, %r1, %r1",
        "bar.sync 1, 32",
        "barrier.cluster.wait",
        "setp.eq.s32 %p1|%p2, %r1, 0",
        "mov.u32 %r1, %clock",
        "mov.u32 %r1, %r1+4",
    ],
)
def test_an_unknown_instruction_is_an_error(emulated, statement):
    body = f"\t.reg .b32 %r<2>;\n\t.reg .pred %p<3>;\n\tret;\n\t{statement};"
    with emulated() as emulator, pytest.raises(RuntimeError, match=r"unknown (instruction|operand)"):
        emulator.controls.load(90, f".entry unknown()\n{{\n{body}\n}}\n")
        emulator.launch("unknown")


def test_freed_tensors_are_not_lent_to_the_next_launch(emulated):
    with emulated() as emulator:
        emulator.take_handed()
        ops.native.address(NUMBERS.clone())
        address = ops.native.address(NUMBERS)
        assert emulator.take_handed() == [(address, NUMBERS.nbytes)]
