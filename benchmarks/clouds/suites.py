"""What is measured, against whom, and the figure that it must reach."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from workloads import HARD, ORDINARY

from . import chamfer_peers, emd_peers, ours
from .contender import Contender


class Target(NamedTuple):
    """At least `speedup` over the fastest peer; at most the rest. `slowdown` is over the slowest workload."""

    speedup: float | None = None
    seconds: float | None = None
    megabytes: float | None = None
    slowdown: float | None = None


class Task(NamedTuple):
    """One distance through one interface.

    Attributes:
        ways: how to call it; the fastest counts.
        distance: "squared Chamfer", "Chamfer" or "EMD".
        tolerance: the relative error that it may have. None for a method that promises nothing.
    """

    ways: Sequence[Contender]
    distance: str
    tolerance: float | None


class Case(NamedTuple):
    """`n` is None for whole scans. With `interrupt`, the time is that from Ctrl-C to KeyboardInterrupt."""

    task: Task
    workload: str
    batch: int
    n: int | None
    m: int | None = None
    peers: Sequence[Contender] = ()
    target: Target = Target()
    seed: int = 0
    float64: bool = False
    device: str = "cpu"
    interrupt: bool = False


CHAMFER_LOSS = Task(ours.loss("Chamfer"), "squared Chamfer", 1e-5)
CHAMFER_SEARCH = Task(ours.GRAPHED_SEARCH, "squared Chamfer", 1e-5)
CD_METRIC = Task(ours.metric("CD"), "Chamfer", 1e-5)
EMD_LOSS = Task(ours.loss("EMD"), "EMD", 1e-2)
EMD_METRIC = Task(ours.metric("EMD"), "EMD", 1e-6)

_SHAPES = ("near", "cross", "blob")
_SYNTHETIC = (*_SHAPES, "cube")
_TREES = chamfer_peers.ON_CPU
_EXACT = (emd_peers.POT, emd_peers.SCIPY)
_SINKHORN = emd_peers.geomloss(0.01, 0.5)


def _cases(task: Task, workloads: Iterable[str], batch: int, n: int | None, **rest: Any) -> list[Case]:
    target = Target(**{field: rest.pop(field, None) for field in Target._fields})
    return [Case(task, workload, batch, n, target=target, **rest) for workload in workloads]


def chamfer() -> Iterator[Case]:
    """Chamfer on batches and whole scans"""
    yield from _cases(CHAMFER_LOSS, ORDINARY, 32, 2048, peers=_TREES, speedup=4)
    yield from _cases(CHAMFER_LOSS, ORDINARY, 32, 16384, peers=_TREES, speedup=4)
    for seed in range(2):
        yield from _cases(CHAMFER_LOSS, ["scan"], 1, None, seed=seed, peers=_TREES, speedup=4)


def chamfer_large() -> Iterator[Case]:
    """Chamfer on one large pair"""
    yield from _cases(CHAMFER_LOSS, _SYNTHETIC, 1, 10**6, peers=_TREES, speedup=6)
    yield from _cases(CHAMFER_LOSS, ["near"], 1, 10**7)


def emd() -> Iterator[Case]:
    """EMD as a loss"""
    yield from _cases(EMD_LOSS, ORDINARY, 32, 2048, peers=(*_EXACT, _SINKHORN), speedup=40)


def emd_8192() -> Iterator[Case]:
    """EMD as a loss, on 8192 points"""
    yield from _cases(EMD_LOSS, _SYNTHETIC, 2, 8192, peers=_EXACT, speedup=80)


def emd_metric() -> Iterator[Case]:
    """EMD as a metric"""
    yield from _cases(EMD_METRIC, ORDINARY, 8, 2048, peers=_EXACT, speedup=15)
    yield from _cases(EMD_METRIC, ORDINARY, 8, 2048, m=1500, peers=[emd_peers.POT], speedup=5)


def emd_large() -> Iterator[Case]:
    """EMD on one large pair"""
    yield from _cases(EMD_LOSS, _SHAPES, 1, 100_000, seconds=30, megabytes=200)
    for n, m in [(8192, 6000), (30_000, 22_001), (100_000, 75_001)]:
        yield from _cases(EMD_LOSS, ["near", "cross"], 1, n, m=m)
    yield from _cases(EMD_LOSS, ["scan"], 1, 60_000, m=59_001)


def variants() -> Iterator[Case]:
    """Odd sizes, single pairs and float64"""
    for task, batch, peers, speedup in [(CHAMFER_LOSS, 32, _TREES, 4), (EMD_LOSS, 4, _EXACT, 40)]:
        cases = partial(_cases, task, ["near", "cross"], peers=peers, speedup=speedup)
        yield from cases(batch, 2500)
        yield from cases(1, 2048)
        yield from cases(batch, 2048, float64=True)
    yield from _cases(CHAMFER_LOSS, ["near", "cross"], 7, 1000, m=3001, peers=_TREES, speedup=4)
    yield from _cases(EMD_METRIC, ["near", "cross"], 1, 2048, peers=_EXACT, speedup=15)


def tiny() -> Iterator[Case]:
    """Clouds of 64 points"""
    for task, batch, peers in [
        (CHAMFER_LOSS, 32, chamfer_peers.scipy_and_cdist(is_loss=True)),
        (EMD_LOSS, 32, (emd_peers.SCIPY_IN_TURN, emd_peers.SCIPY, emd_peers.POT_IN_TURN)),
        # On one pair, starting torch's backward pass takes about as long as SciPy's whole value.
        (CHAMFER_LOSS, 1, chamfer_peers.WITH_GRADIENTS),
        (EMD_LOSS, 1, [emd_peers.SCIPY_WITH_GRADIENTS]),
    ]:
        yield from _cases(task, _SHAPES, batch, 64, peers=peers, speedup=1)
    # A metric's checks of its arguments take about as long as SciPy's whole value, so these have no target.
    yield from _cases(CD_METRIC, _SHAPES, 1, 64, peers=chamfer_peers.scipy_and_cdist(is_loss=False))
    yield from _cases(EMD_METRIC, _SHAPES, 1, 64, peers=(emd_peers.SCIPY_IN_TURN, emd_peers.POT_IN_TURN))


def _hard(task: Task, batch: int, n: int, device: str = "cpu") -> Iterator[Case]:
    yield from _cases(task, ORDINARY, batch, n, device=device)
    yield from _cases(task, HARD, batch, n, device=device, slowdown=3)


def hard() -> Iterator[Case]:
    """Hard cases"""
    yield from _hard(CHAMFER_LOSS, 32, 2048)
    yield from _hard(CHAMFER_LOSS, 2, 50_000)
    yield from _hard(EMD_LOSS, 8, 2048)
    yield from _hard(EMD_METRIC._replace(ways=EMD_METRIC.ways[:1]), 2, 2048)


def interrupt() -> Iterator[Case]:
    """Time from Ctrl-C to KeyboardInterrupt"""
    for task, workload, batch, n, m in [
        (CHAMFER_LOSS, "cube", 1, 10**7, None),
        (EMD_LOSS, "blob", 1, 100_000, None),
        (EMD_LOSS, "blob", 512, 2048, None),
        (EMD_METRIC._replace(ways=EMD_METRIC.ways[:1]), "cross", 1, 30_000, 20_001),
    ]:
        yield from _cases(task, [workload], batch, n, m=m, interrupt=True, seconds=1)


def _accuracy(batch: int, exact: Sequence[Contender], device: str) -> Iterator[Case]:
    tasks = [Task(ours.loss("EMD", rtol=rtol), "EMD", rtol) for rtol in (0.2, 0.05, 1e-2, 1e-3, 1e-4)]
    others = [
        emd_peers.geomloss(0.05, 0.5),
        _SINKHORN,
        emd_peers.geomloss(0.002, 0.7),
        emd_peers.fixed_auction(0.005, 50),
        emd_peers.fixed_auction(1e-8, 500),
        *exact,
    ]
    for task in tasks + [Task([other], "EMD", None) for other in others]:
        yield from _cases(task, _SHAPES, batch, 2048, device=device)


def accuracy() -> Iterator[Case]:
    """Error against time"""
    return _accuracy(2, _EXACT, "cpu")


def gpu_search() -> Iterator[Case]:
    """The GPU's bare search, replayed from a CUDA graph"""
    cases = partial(_cases, CHAMFER_SEARCH, device="cuda")
    yield from cases(ORDINARY, 32, 2048, seconds=60e-6)
    yield from cases(ORDINARY, 32, 16384, seconds=1e-3)
    yield from cases(_SYNTHETIC, 1, 10**6, seconds=5e-3)


def gpu_emd() -> Iterator[Case]:
    """EMD as a loss, on the GPU"""
    yield from _cases(EMD_LOSS, _SYNTHETIC, 32, 16384, seconds=0.1, device="cuda")
    peers = (emd_peers.LINEAR_ASSIGNMENT, _SINKHORN)
    yield from _cases(EMD_LOSS, ORDINARY, 32, 2048, peers=peers, seconds=5e-3, device="cuda")


def gpu_chamfer() -> Iterator[Case]:
    """Chamfer as a loss, on the GPU"""
    cases = partial(_cases, CHAMFER_LOSS, peers=chamfer_peers.ON_GPU, speedup=2, device="cuda")
    yield from cases(ORDINARY, 32, 2048)
    yield from cases(ORDINARY, 32, 16384)
    yield from cases(_SYNTHETIC, 1, 10**6)


def gpu_hard() -> Iterator[Case]:
    """Hard cases on the GPU"""
    yield from _hard(CHAMFER_LOSS, 8, 16384, "cuda")
    yield from _hard(EMD_LOSS, 32, 2048, "cuda")


def gpu_accuracy() -> Iterator[Case]:
    """Error against time on the GPU"""
    return _accuracy(32, [emd_peers.LINEAR_ASSIGNMENT], "cuda")


_ON_CPU = (
    chamfer,
    chamfer_large,
    emd,
    emd_8192,
    emd_metric,
    emd_large,
    variants,
    tiny,
    hard,
    interrupt,
    accuracy,
)
_ON_GPU = gpu_search, gpu_emd, gpu_chamfer, gpu_hard, gpu_accuracy
SUITES: dict[str, Callable[[], Iterator[Case]]] = {
    suite.__name__.replace("_", "-"): suite for suite in (*_ON_CPU, *_ON_GPU)
}
