"""Runs an operation on the emulator, checks its answer against the CPU's, and models its time."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch
import workloads
from emulator import H100, emulated
from emulator.launches import Launch
from emulator.timing import Seconds, seconds
from torch import Tensor

import flemme_pc
from flemme_pc import ops
from flemme_pc.distances.emd import certify
from flemme_pc.losses import EMDLoss
from flemme_pc.metrics import EMD
from flemme_pc.ops.clouds import as_pairs


class WrongAnswer(Exception):
    pass


class Operation(NamedTuple):
    """`check(found, expected)` says whether the kernels' result agrees with the CPU's."""

    run: Callable[[Tensor, Tensor], Any]
    check: Callable[[Any, Any], bool]


class Certificate(NamedTuple):
    cost: Tensor
    lower_bound: Tensor
    converged: Tensor


def _emd_loss(x: Tensor, y: Tensor) -> Certificate:
    loss = EMDLoss()
    found = flemme_pc.match(x, y, squared=loss.squared, rtol=loss.rtol, eps=loss.eps, iters=loss.iters)
    is_permutation = (found.index.sort().values == torch.arange(x.shape[1])).all(1)
    return Certificate(found.cost, found.lower_bound, found.converged & is_permutation)


def _emd_metric(x: Tensor, y: Tensor) -> Certificate:
    cost, lower_bound, verdict = certify(as_pairs(x, y), EMD().rtol)
    return Certificate(cost, lower_bound, verdict != ops.Verdict.UNFINISHED)


def _certificates_overlap(found: Certificate, expected: Certificate) -> bool:
    highest_bound = torch.maximum(found.lower_bound, expected.lower_bound)
    rounding = 1 + 1e-5
    return bool(
        (found.converged & (highest_bound <= rounding * torch.minimum(found.cost, expected.cost))).all()
    )


def _search(x: Tensor, y: Tensor) -> Tensor:
    """The distances of both directions. Torch computes them from the indices, so only the search is timed."""
    to_y, to_x = ops.nearest(as_pairs(x, y), ops.SearchOptions(manhattan=False, x_to_y=True, y_to_x=True))
    partners = torch.cat([y.take_along_dim(to_y[..., None], 1), x.take_along_dim(to_x[..., None], 1)], 1)
    return (torch.cat([x, y], 1) - partners).norm(dim=2)


EMD_LOSS = Operation(_emd_loss, _certificates_overlap)
EMD_METRIC = Operation(_emd_metric, _certificates_overlap)
SEARCH = Operation(_search, partial(torch.allclose, rtol=1e-5, atol=0))


@dataclass
class Run:
    """`pairs` were interpreted, on their share of the multiprocessors."""

    pairs: int
    multiprocessors: int
    launches: list[tuple[Launch, Seconds]]

    @property
    def time(self) -> Seconds:
        return total([time for _, time in self.launches])

    @property
    def longest_launch(self) -> float:
        return max(time.upper for _, time in self.launches)


def total(times: list[Seconds]) -> Seconds:
    return Seconds(sum(time.lower for time in times), sum(time.upper for time in times))


def model(
    operation: Operation, workload: str, batch: int, points: int, *, most_pairs: int, data: Path | None = None
) -> Run:
    """A batch of more than `most_pairs` is modelled as that many pairs on as much smaller a card."""
    pairs = min(batch, most_pairs)
    multiprocessors = H100["multiprocessors"] * pairs // batch
    x, y = map(torch.from_numpy, workloads.batch(workload, pairs, points, seed=0, data=data))
    expected = operation.run(x, y)
    with emulated(checks=False, multiprocessors=multiprocessors) as emulator:
        found = operation.run(x, y)
    if not operation.check(found, expected):
        raise WrongAnswer(
            f"the kernels' answer on {pairs} × {points:,} {workload} is uncertified or not the CPU's"
        )
    timed = [(launch, seconds(launch, multiprocessors)) for launch in emulator.launches]
    return Run(pairs, multiprocessors, timed)
