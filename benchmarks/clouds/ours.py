"""flemme_pc, through the interfaces that users call."""

import warnings
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

import flemme_pc
from flemme_pc import losses, metrics, ops
from flemme_pc.ops.clouds import Pairs

from .chamfer_peers import chamfer_along
from .contender import Answer, Contender, Job, as_loss, both_ways, spread, to_numpy

# Enough that launching the graph and waiting for it vanish beside a search of tens of microseconds.
_SEARCHES_PER_GRAPH = 20


def loss(name: str, **options: float) -> list[Contender]:
    """`name` is "Chamfer" or "EMD"."""
    settings = ", ".join(f"{key}={value:g}" for key, value in options.items())
    return [Contender(f"{name}Loss({settings})", partial(_loss, name, options))]


def metric(name: str) -> list[Contender]:
    return both_ways(f"{name}()", partial(_metric, name))


def _loss(name: str, options: dict[str, Any], x: Tensor, y: Tensor) -> Job:
    warnings.simplefilter("error", flemme_pc.ConvergenceWarning)
    job = as_loss(losses.get_loss({"name": name, **options}), x, y, per_sample=False)
    if len(x) == 1:  # spares a second solution of the largest clouds
        return job._replace(read=lambda result: Answer(to_numpy(result[0])[None], to_numpy(result[1])))
    # The timed loss has the default reduction, which hides each pair's value.
    unreduced = losses.get_loss({"name": name, "reduction": None, **options})
    return job._replace(read=lambda result: Answer(to_numpy(unreduced(x, y))[:, 0], to_numpy(result[1])))


def _metric(name: str, x: Tensor, y: Tensor, *, pooled: bool) -> Job:
    if pooled:
        torch.set_num_threads(1)
    run = spread(metrics.get_metric(name), list(x.numpy()), list(y.numpy()), pooled)
    return Job(run, lambda values: Answer(np.array(values)))


def _graphed_search(x: Tensor, y: Tensor) -> Job:
    search = partial(ops.nearest, Pairs(x, y), ops.SearchOptions(manhattan=False, x_to_y=True, y_to_x=True))
    search()  # loads the kernels, which is better done outside a capture
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(_SEARCHES_PER_GRAPH):
            indices = search()
    return Job(graph.replay, lambda _: Answer(to_numpy(chamfer_along(x, y, *indices))), _SEARCHES_PER_GRAPH)


GRAPHED_SEARCH = [Contender("Chamfer search", _graphed_search)]
