"""Measures one case: checks every answer, finds the fastest peer, and times it in turn with us."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import workloads

from . import truth
from .contender import CORES, Answer, Contender
from .suites import Case, Target
from .worker import Failure, Session, Trial, Workers

Clouds = tuple[np.ndarray, np.ndarray]
Entry = tuple[Contender, Trial]

# A heat picks the peers worth running on the whole case. These sizes keep the slowest to a few seconds.
_HEAT_POINTS = {"EMD": 2048, "Chamfer": 2**15, "squared Chamfer": 2**15}
_QUALIFYING_MARGIN = 1.25
_MARGIN_ON_FEWER_POINTS = 1.5  # the order of the peers shifts with size
_PEER_TOLERANCE = 1e-3  # torch.cdist, which multiplies matrices, is no more exact than this
_LONG_SECONDS = 1.0  # a longer run is timed once
_TURN_SECONDS = 0.08
_LIMIT_SECONDS = {"cpu": 300, "cuda": 60}


@dataclass
class Row:
    """A case's result.

    Attributes:
        error: signed and relative, of the worst pair checked; an upper limit if `error_is_bound`.
        problem: why there is no time, or why it does not count. `is_fault` if the blame is ours.
        others: for each peer that did not win, its time relative to the winner, or why it has none.
    """

    suite: str
    call: str
    workload: str
    size: str
    target: Target
    seconds: float | None = None
    megabytes: float | None = None
    error: float | None = None
    error_is_bound: bool = False
    cosine: float | None = None
    peer: str | None = None
    peer_seconds: float | None = None
    peer_megabytes: float | None = None
    problem: str | None = None
    is_fault: bool = False
    others: dict[str, str] = field(default_factory=dict)


class Race:
    def __init__(self, workers: Workers, data: Path | None) -> None:
        self.workers, self.data = workers, data
        self._exact_emd: dict[tuple[object, ...], Answer] = {}

    def measure(self, suite: str, case: Case) -> Row:
        row = Row(
            suite, case.task.ways[0].name, workloads.label(case.workload, self.data), _size(case), case.target
        )
        try:
            if case.interrupt:
                row.seconds = self._interrupt(case)
            else:
                self._compare(case, row)
        except Failure as failure:
            row.problem, row.is_fault = str(failure), case.task.tolerance is not None
        self.workers.unload()
        return row

    def _compare(self, case: Case, row: Row) -> None:
        peers = self._qualify(case, row)  # first, since a process holds only the job that it loaded last
        clouds = self._clouds(case)
        ways = case.task.ways[: None if case.batch > 1 else 1]
        own = min(((way, self._trial(way, clouds, case)) for way in ways), key=_seconds)
        finalists = self._contest(peers, clouds, case, own[1].answer, row)

        exact = [trial.answer for peer, trial in finalists if peer.is_exact]
        true, row.error_is_bound = (exact[0], False) if exact else self._truth(case, clouds)
        row.error = truth.relative_error(own[1].answer, true)
        row.cosine = truth.gradient_cosine(own[1].answer, true)
        if (tolerance := case.task.tolerance) is not None and not abs(row.error) <= tolerance / (
            1 - tolerance
        ):
            raise Failure(f"wrong by {row.error:+.2e}")

        entries = [own, *finalists]
        row.seconds, *times = self._best_times(entries, case)
        row.megabytes = own[1].megabytes
        if finalists:
            peer, trial = finalists[np.argmin(times)]
            row.peer, row.peer_seconds, row.peer_megabytes = peer.name, min(times), trial.megabytes
            row.others |= {
                other.name: f"{t / min(times):.2f}×" for (other, _), t in zip(finalists, times, strict=True)
            }
            del row.others[peer.name]

    def _qualify(self, case: Case, row: Row) -> list[Contender]:
        """The peers that come close to the best on a pair for each core, fastest first."""
        size = _HEAT_POINTS[case.task.distance]
        if len(case.peers) < 2 or case.device == "cuda" or (case.n or size) <= 256:
            return list(case.peers)
        heat, margin = case._replace(batch=min(case.batch, CORES)), _QUALIFYING_MARGIN
        if case.n is None or case.n > size:
            heat, margin = heat._replace(n=size, m=None), _MARGIN_ON_FEWER_POINTS
        clouds = self._clouds(heat)
        entries = self._contest(
            case.peers, clouds, heat, self._trial(case.task.ways[0], clouds, heat).answer, row
        )
        times = self._best_times(entries, heat, rounds=1)
        ranked = sorted(zip(times, (peer for peer, _ in entries), strict=True), key=lambda entry: entry[0])
        row.others |= {peer.name: f"{seconds / ranked[0][0]:.2f}× in the heat" for seconds, peer in ranked}
        return [peer for seconds, peer in ranked if seconds <= margin * ranked[0][0]][:3]

    def _contest(
        self, peers: Sequence[Contender], clouds: Clouds, case: Case, ours: Answer, row: Row
    ) -> list[Entry]:
        """One run of each peer, kept if it agrees with us. On the CPU, one that falls behind is stopped."""
        entries: list[Entry] = []
        tolerance = max(case.task.tolerance or 0, _PEER_TOLERANCE)
        for peer in peers:
            lead = min(map(_seconds, entries), default=math.inf) if case.device == "cpu" else math.inf
            try:
                trial = self._trial(peer, clouds, case, lead + 0.5)
                error = truth.relative_error(trial.answer, ours)
                if not (peer.is_exact or abs(error) <= tolerance):
                    raise Failure(f"off by {100 * error:+.2g}%")
                entries.append((peer, trial))
            except Failure as failure:
                row.others[peer.name] = f"skipped: {failure}"
        return entries

    def _trial(self, contender: Contender, clouds: Clouds, case: Case, limit: float = math.inf) -> Trial:
        x, y = clouds
        if len(x) * x.shape[1] * y.shape[1] > contender.max_matrix:
            raise Failure("its matrix would be too large")
        most = _LIMIT_SECONDS[case.device]
        self.workers.call(contender, Session.load, contender, x, y, case.device, limit=most)
        return self.workers.call(contender, Session.trial, limit=min(limit, most))

    def _best_times(self, entries: Sequence[Entry], case: Case, rounds: int = 3) -> list[float]:
        best = [trial.seconds for _, trial in entries]
        for turn in range(rounds):
            for index, (contender, _) in enumerate(entries):
                if best[index] * (turn + 1) < _LONG_SECONDS:
                    limit = _LIMIT_SECONDS[case.device]
                    seconds = self.workers.call(contender, Session.best_time, _TURN_SECONDS, limit=limit)
                    best[index] = min(best[index], seconds)
        return best

    def _truth(self, case: Case, clouds: Clouds) -> tuple[Answer, bool]:
        """The true answer, or else a lower bound and True."""
        x, y = clouds
        if case.task.distance != "EMD":
            return truth.chamfer(x, y, squared=case.task.distance != "Chamfer"), False
        if x.shape[1] > truth.MAX_EXACT_EMD_POINTS:
            return truth.emd_lower_bound(x, y, case.device), True
        first = x[: truth.PAIRS], y[: truth.PAIRS]
        key = case.workload, x.dtype, first[0].shape, first[1].shape
        if key not in self._exact_emd:
            self._exact_emd[key] = self._trial(truth.EXACT_EMD, first, case._replace(device="cpu")).answer
        return self._exact_emd[key], False

    def _interrupt(self, case: Case) -> float:
        """The worst of three moments, which fall in different stages of the call."""
        way, limit = case.task.ways[0], _LIMIT_SECONDS[case.device]
        self.workers.call(way, Session.load, way, *self._clouds(case), case.device, limit=limit)
        return max(
            self.workers.call(way, Session.interrupt, delay, limit=limit) for delay in (0.05, 0.5, 1.5)
        )

    def _clouds(self, case: Case) -> Clouds:
        if case.n is None:
            x, y = (
                cloud[None] for cloud in workloads.pair(case.workload, None, seed=case.seed, data=self.data)
            )
        else:
            x, y = workloads.batch(case.workload, case.batch, case.n, case.m, seed=case.seed, data=self.data)
        return (x.astype(np.float64), y.astype(np.float64)) if case.float64 else (x, y)


def _seconds(entry: Entry) -> float:
    return entry[1].seconds


def _size(case: Case) -> str:
    if case.n is None:
        return f"whole, pair {case.seed + 1}"
    return f"{case.batch} × {case.n:,}" + (f" to {case.m:,}" if case.m else "") + ", float64" * case.float64
