"""Each launch costs microseconds, so a training step must make few."""

import re

import pytest
import torch
import workloads
from torch.profiler import ProfilerActivity, profile

from flemme_pc import match
from flemme_pc.losses import ChamferLoss

MOST_LAUNCHES = 20
# Of the torch operators in a step, those that launch nothing themselves.
NO_LAUNCH = re.compile(r"aten::(.*empty.*|as_strided|expand|view|select|unsqueeze|detach|to|result_type)")


def is_torch_operator(event):
    return event is not None and event.name.startswith("aten::")


@pytest.mark.parametrize(("n", "ours"), [(2048, 6), (16_384, 12), (200_000, 15)])
def test_a_chamfer_step_makes_few_launches(emulated, n, ours):
    x, y = (torch.from_numpy(cloud).requires_grad_() for cloud in workloads.batch("near", 1, n, seed=0))
    with emulated(checks=False) as emulator, profile(activities=[ProfilerActivity.CPU]) as trace:
        ChamferLoss()(x, y).backward()
    outermost = [e for e in trace.events() if is_torch_operator(e) and not is_torch_operator(e.cpu_parent)]
    assert len(emulator.launches) == ours
    assert ours + sum(not NO_LAUNCH.fullmatch(event.name) for event in outermost) <= MOST_LAUNCHES


def test_unequal_sizes_in_a_ragged_batch_are_not_sorted(emulated):
    x, y = (torch.from_numpy(cloud) for cloud in workloads.batch("cube", 2, 100, seed=0))
    with emulated() as emulator:
        match(x, y, x_lengths=[100, 90], y_lengths=[100, 100])
    (sort,) = (launch for launch in emulator.launches if launch.name.startswith("sort_runs"))
    equal, unequal = sort.blocks[:, 0].reshape(2, 2)
    assert unequal.max() < equal.min() / 5
