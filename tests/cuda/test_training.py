"""The demo's autoencoder trains through the CUDA kernels, with the losses that the CPU gives."""

import os
from pathlib import Path
from typing import NamedTuple

import pytest
import torch
from emulator import on_the_cpu

from flemme_pc import match
from flemme_pc.demo import data
from flemme_pc.demo.training import Autoencoder, train
from flemme_pc.losses import ChamferLoss, EMDLoss

DATA = os.getenv("FLEMME_PC_DATA")
POINTS, STEPS = 256, 8
ROUNDING = 1e-5
# Training magnifies any difference, even of rounding, so two whole runs agree less well than each step does.
DRIFT = 0.02


@pytest.fixture(scope="module")
def clouds():
    made = data.from_meshes(Path(DATA, "meshes"), POINTS, 0) if DATA else data.built_in(POINTS, 0)
    return torch.from_numpy(made.training)


class Step(NamedTuple):
    prediction: torch.Tensor
    target: torch.Tensor
    value: float
    gradient: torch.Tensor


def trained(loss, clouds):
    """What the loss got and gave at each step, on the CPU."""
    calls = []

    def keep(_, inputs, value):
        inputs[0].retain_grad()
        calls.append((*inputs, value.item()))

    torch.manual_seed(0)
    with loss.register_forward_hook(keep):
        train(Autoencoder(POINTS).to(clouds.device), loss, clouds, STEPS)
    return [Step(x.detach().cpu(), y.cpu(), value, x.grad.cpu()) for x, y, value in calls]


def check_chamfer(step):
    prediction = step.prediction.requires_grad_()
    value = ChamferLoss()(prediction, step.target)
    assert step.value == pytest.approx(value.item(), rel=ROUNDING)
    (gradient,) = torch.autograd.grad(value, prediction)
    assert (step.gradient - gradient).norm() <= ROUNDING * gradient.norm()


def check_emd(step):
    matching = match(step.prediction, step.target)
    assert matching.lower_bound.mean() <= step.value * (1 + ROUNDING)
    assert step.value * (1 - EMDLoss().rtol) <= matching.cost.mean()


@pytest.mark.parametrize(
    ("loss", "check"), [(ChamferLoss(), check_chamfer), (EMDLoss(), check_emd)], ids=["chamfer", "emd"]
)
def test_the_autoencoder_trains_as_on_the_cpu(gpu, clouds, loss, check):
    steps = trained(loss, clouds.to(gpu))
    with on_the_cpu():
        for step in steps:
            check(step)
        on_cpu = [step.value for step in trained(loss, clouds)]
    assert [step.value for step in steps] == pytest.approx(on_cpu, rel=DRIFT)
    assert steps[-1].value < 0.95 * steps[0].value
