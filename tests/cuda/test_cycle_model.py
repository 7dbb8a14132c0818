"""The cycle model on cases worked by hand, and the command that prints it."""

import subprocess
import sys

import pytest
import torch
from emulator import build, timing
from emulator.launches import BlockTime


@pytest.fixture
def block_time(emulated):
    def block_time(statements, threads=32, **launch):
        registers = "\t.reg .f32 %f<9>;\n\t.reg .b64 %rd<9>;\n\t.reg .pred %p<2>;"
        with emulated() as emulator:
            header = ".entry timed(\n\t.param .u64 numbers\n)"
            emulator.controls.load(90, f"{header}\n{{\n{registers}\n{statements}\n}}\n")
            assert emulator.launch("timed", torch.zeros(64), threads=threads, **launch) == 0
            return BlockTime(*emulator.launches[0].blocks[0])

    return block_time


# Every kernel ends with a return, which issues for a cycle, and with what a barrier costs.
END = 1 + 30


def test_dependent_instructions_wait_for_one_another(block_time):
    time = block_time("add.f32 %f1, %f1, %f1;" * 11)
    assert time == pytest.approx((10 * 4.5 + END, 10 * 4.5 + END, 11 + 1, 0))


def test_the_warps_of_a_scheduler_share_its_issue_time(block_time):
    time = block_time("add.f32 %f1, %f2, %f2;" * 10, threads=1024)
    assert (time.lower, time.upper) == pytest.approx((8 * 11 + 30, 8 * 11 + 10 + END))


def test_a_second_load_of_a_line_finds_it_in_l1(block_time):
    load = "ld.global.u64 %rd2, [%rd1]; add.s64 %rd1, %rd1, %rd2;"
    once, twice = (block_time("ld.param.u64 %rd1, [numbers];" + load * count) for count in (1, 2))
    assert once.latency == pytest.approx(270 + END)
    assert twice.latency - once.latency == pytest.approx(8 + 35)


def test_a_barrier_waits_for_the_slowest_warp(block_time):
    only_first_warp = "setp.ge.u32 %p1, %tid.x, 32; @%p1 bra meet;"
    slow = "sqrt.rn.f32 %f1, %f1; add.f32 %f1, %f1, %f1;"
    time = block_time(f"{only_first_warp} {slow} meet: bar.sync 0;", threads=64)
    assert time.latency == pytest.approx(6 + 5 + 55 + 1 + 30 + END)


def test_a_clusters_barrier_waits_for_the_slowest_block_and_empties_l1(block_time):
    load = "ld.param.u64 %rd1, [numbers]; ld.global.u64 %rd2, [%rd1]; add.s64 %rd1, %rd1, %rd2;"
    only_second_block = "setp.eq.u32 %p1, %cluster_ctarank, 0; @%p1 bra meet;"
    statements = f"{only_second_block} {load} meet: barrier.cluster.arrive; barrier.cluster.wait; {load}"
    time = block_time(statements, blocks=2, cluster=2)
    assert time.latency == pytest.approx(6 + 5 + 270 + 1 + 30 + 200 + 270 + END, abs=1)


@pytest.mark.parametrize(
    ("threads", "shared", "registers", "resident"),
    [(32, 0, 16, 32), (256, 0, 32, 8), (256, 0, 33, 6), (128, 100 * 1024, 32, 2), (1024, 227 * 1024, 64, 1)],
)
def test_occupancy(threads, shared, registers, resident):
    assert timing.resident_blocks(threads, shared, registers) == resident


def test_a_block_that_needs_too_many_registers_is_refused():
    with pytest.raises(ValueError, match="do not fit"):
        timing.resident_blocks(1024, 0, 65)


@pytest.mark.parametrize(
    ("count", "resident", "cycles"),
    [
        pytest.param(2, 4, (100, 140), id="a multiprocessor each"),
        pytest.param(4, 4, (100, 180), id="latencies overlap"),
        pytest.param(8, 4, (160, 260), id="issue times add up"),
        pytest.param(4, 1, (200, 280), id="one after the other"),
    ],
)
def test_blocks_share_two_multiprocessors(count, resident, cycles):
    blocks = [BlockTime(lower=100, latency=100, issue=40, memory_issue=10)] * count
    assert timing.grid_cycles(blocks, 128, resident, multiprocessors=2) == cycles


def test_other_blocks_hide_all_but_the_last_latency():
    blocks = [BlockTime(lower=100, latency=100, issue=40, memory_issue=10)] * 100
    assert timing.grid_cycles(blocks, 128, 4, multiprocessors=1) == (4000, 4100)


def test_a_launch_is_never_faster_than_its_slowest_block():
    blocks = [BlockTime(30, 30, 1, 0)] * 500 + [BlockTime(9000, 8000, 5000, 0)]
    lower, upper = timing.grid_cycles(blocks, 32, 32, multiprocessors=132)
    assert lower >= 9000 and upper >= 13000


@pytest.mark.parametrize(("floor", "status"), [(1.0, 0), (1e-6, 1)])
def test_the_command_fails_above_a_floor(emulated, floor, status):
    script = (
        "import sys, gpu_model; targets = gpu_model.TARGETS;"
        f"targets['search-2048'] = targets['search-2048']._replace(floor={floor}); sys.exit(gpu_model.main())"
    )
    options = "--rows", "search-2048", "--workloads", "cube", "--pairs", "1"
    result = subprocess.run(
        [sys.executable, "-c", script, *options],
        cwd=build.ROOT / "benchmarks",
        capture_output=True,
        text=True,
    )
    assert result.returncode == status, result.stderr
    assert ("**missed**" in result.stdout) == bool(status)
    assert "modelled" in result.stdout and "1 on 4 multiprocessors" in result.stdout
