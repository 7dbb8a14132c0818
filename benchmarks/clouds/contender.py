"""What takes part in a benchmark: one library, called in one way."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

CORES = torch.get_num_threads()


class Answer(NamedTuple):
    """(B,) distances and, if it was computed, each one's gradient for x, up to a positive factor."""

    values: np.ndarray
    gradients: np.ndarray | None = None


class Job(NamedTuple):
    """`run` is timed, and does the work `repeats` times. `read` makes an answer of its result, untimed."""

    run: Callable[[], Any]
    read: Callable[[Any], Answer]
    repeats: int = 1


class Contender(NamedTuple):
    """`prepare(x, y)` takes (B, N, D) and (B, M, D) tensors, and imports the library only then.

    Attributes:
        max_matrix: the most entries, B · N · M, that it is asked to handle.
        is_exact: whether its answer can stand for the true one.
    """

    name: str
    prepare: Callable[[Tensor, Tensor], Job]
    max_matrix: float = math.inf
    is_exact: bool = False


def as_loss(
    loss: Callable[[Tensor, Tensor], Tensor], x: Tensor, y: Tensor, *, per_sample: bool = True
) -> Job:
    """Forward and backward. `loss` gives (B,) values, or their mean unless `per_sample`."""

    def run() -> tuple[Tensor, Tensor]:
        prediction = x.detach().requires_grad_()
        values = loss(prediction, y)
        (values.mean() if per_sample else values).backward()
        return values, prediction.grad

    return Job(run, lambda result: Answer(*(to_numpy(tensor) for tensor in result)))


def to_numpy(tensor: Tensor) -> np.ndarray:
    return tensor.detach().cpu().double().numpy()


def partners(cloud: Tensor, index: Tensor) -> Tensor:
    return cloud.gather(1, index.long()[..., None].expand(-1, -1, cloud.shape[2]))


def spread(
    function: Callable[..., Any], xs: list[Any], ys: list[Any], pooled: bool
) -> Callable[[], list[Any]]:
    """A call of `function` on every pair, in turn or on a thread per core."""
    each = ThreadPoolExecutor(CORES).map if pooled else map
    return lambda: list(each(function, xs, ys))


def both_ways(name: str, prepare: Callable[..., Job], **limits: Any) -> list[Contender]:
    """The library on one pair after another with its own threads, and in a pool across the pairs."""
    return [
        Contender(name, partial(prepare, pooled=False), **limits),
        Contender(f"{name}, pooled", partial(prepare, pooled=True), **limits),
    ]
