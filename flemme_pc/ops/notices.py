"""Warnings that are given once, and that never wait for a GPU."""

import warnings
from collections import deque
from threading import Lock

import torch
from torch import Tensor

from flemme_pc.ops.native import Verdict


class ConvergenceWarning(RuntimeWarning):
    """The auction ended before it could certify its tolerance."""


_given: set[str] = set()
_verdicts_in_flight: deque[tuple[torch.cuda.Event, Tensor, str]] = deque()
_in_flight_lock = Lock()


def warn_once(message: str, category: type[Warning] = RuntimeWarning) -> None:
    if message not in _given:
        warnings.warn(message, category, stacklevel=2)
        _given.add(message)  # Not reached if a filter makes it an error, so that every such call raises.


def warn_if_unfinished(verdict: Tensor, rtol: float, eps: float, iters: int | None) -> None:
    """On a GPU the verdict is copied out in the background, and read by a later call."""
    message = (
        f"EMD could not be certified to rtol={rtol:g} with iters={iters} and eps={eps:g}. The value is that "
        "of a feasible plan, but may be too high: raise iters or lower eps. match() shows the gap."
    )
    if not verdict.is_cuda:
        _read(verdict, message)
        return
    if torch.cuda.is_current_stream_capturing():
        return
    with _in_flight_lock:
        while _verdicts_in_flight and _verdicts_in_flight[0][0].query():
            _read(*_verdicts_in_flight.popleft()[1:])
        if message not in _given:
            copy = verdict.to("cpu", non_blocking=True)
            _verdicts_in_flight.append(
                (torch.cuda.current_stream(verdict.device).record_event(), copy, message)
            )


def _read(verdict: Tensor, message: str) -> None:
    if Verdict.UNFINISHED in verdict.tolist():
        warn_once(message, ConvergenceWarning)
