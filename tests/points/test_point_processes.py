"""Threads, forks, DataLoader workers, DDP and Ctrl-C."""

import multiprocessing
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from unittest import mock

import pytest
import torch
import torch.distributed as distributed
import workloads
from point_calls import CALLS, for_each, small_batch
from point_oracles import assert_same, is_emulated, random_pair, tensors, value_and_gradients
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, Dataset

from flemme_pc import chamfer_distance, earth_movers_distance, match, nearest, ops
from flemme_pc.cli.devices import threads
from flemme_pc.losses import ChamferLoss, EMDLoss

PATIENCE = 120  # seconds before a child process counts as hung
SECONDS_TO_STOP = 1.5  # of a thread's own time; left alone, each long call takes many times that

pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded, use of fork:DeprecationWarning")


class Distances(Dataset):
    """Large enough for our kernels to use threads, and too small for torch's, which hang after a fork."""

    def __len__(self):
        return 2

    def __getitem__(self, seed):
        x, y = random_pair(600, batch=4, seed=seed)
        return chamfer_distance(x, y).tolist() + earth_movers_distance(x, y).tolist()


def run_in_processes(method, function, *arguments):
    """The results of `function(*each)`, with a process for each. A hung one is killed."""
    with multiprocessing.get_context(method).Pool(len(arguments)) as pool:
        return pool.starmap_async(function, arguments, chunksize=1).get(PATIENCE)


@for_each(CALLS)
def test_eight_threads_at_once(device, request, call):
    n, count = (40, 8) if is_emulated(request) else (600, 24)
    batches = [random_pair(n, batch=3, device=device, seed=seed) for seed in range(count)]
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda batch: value_and_gradients(call, *batch), batches))
    for batch, result in zip(batches, results, strict=True):
        assert_same(result, value_and_gradients(call, *batch))


def test_a_plain_fork_after_threaded_use():
    with threads(2):
        expected = Distances()[0]
        assert run_in_processes("fork", Distances().__getitem__, (0,)) == [expected]


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_dataloader_workers(method):
    with threads(2):
        expected = [Distances()[seed] for seed in range(2)]
        loader = DataLoader(
            Distances(), None, num_workers=1, multiprocessing_context=method, timeout=PATIENCE
        )
        assert list(loader) == expected


def weight_gradient(device, seeds, wrap=lambda model: model):
    """Of the mean loss over some batches, after two passes: DDP notices an unused parameter on the second."""
    model = torch.nn.Linear(3, 3, device=device)
    torch.nn.init.eye_(model.weight)
    torch.nn.init.zeros_(model.bias)
    wrapped = wrap(model)
    x, y = map(torch.cat, zip(*(small_batch(device, seed=seed) for seed in seeds), strict=True))
    for _ in range(2):
        prediction = wrapped(x)
        (ChamferLoss()(prediction, y) + EMDLoss()(prediction, y)).backward()
    return model.weight.grad.tolist()


def weight_gradient_of_rank(device, rank, store):
    distributed.init_process_group("gloo", store, timedelta(seconds=PATIENCE), world_size=2, rank=rank)
    try:
        return weight_gradient(device, [rank], DistributedDataParallel)
    finally:
        distributed.destroy_process_group()


@pytest.mark.skipif(not distributed.is_available(), reason="torch was built without torch.distributed")
def test_two_ranks_of_ddp_equal_one_large_batch(device, as_here, tmp_path):
    store = (tmp_path / "store").as_uri()
    gradients = run_in_processes(
        "spawn", as_here(weight_gradient_of_rank), (device, 0, store), (device, 1, store)
    )
    expected = torch.tensor(weight_gradient(device, [0, 1]))
    assert_same(torch.tensor(gradients), [expected] * 2, rounding=1e-4)


def long_search():
    """No index helps in 64 dimensions, so this compares 1e10 pairs of points."""
    x = torch.rand(100_000, 64, generator=torch.Generator().manual_seed(0))
    y = 1 - x
    return lambda: nearest(x, y)


def long_auction(m):
    x, y = tensors(workloads.pair("blob", 300_000, m, seed=0), "cpu")
    return lambda: match(x, y, rtol=0, eps=0, iters=None)


@pytest.mark.parametrize("count", [1, 2], ids=["one thread", "two threads"])
@pytest.mark.parametrize(
    "prepare",
    [long_search, lambda: long_auction(300_000), lambda: long_auction(200_001)],
    ids=["nearest", "auction", "unequal auction"],
)
def test_ctrl_c_stops_a_long_call(count, prepare):
    """Python raises the interrupt after any call returns, so only the time shows that this one was cut."""
    call, expected = prepare(), Distances()[0]
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    started, native_call = [], ops.native.call

    def interrupted_call(*arguments, **tensors):
        started.append(time.process_time())
        ctrl_c.start()
        native_call(*arguments, **tensors)

    ctrl_c = threading.Timer(0.3, signal.raise_signal, [signal.SIGINT])
    try:
        with (
            threads(count),
            mock.patch.object(ops.native, "call", interrupted_call),
            pytest.raises(KeyboardInterrupt),
        ):
            call()
    finally:
        ctrl_c.cancel()
        signal.signal(signal.SIGINT, handler)
    assert time.process_time() - started[0] < SECONDS_TO_STOP * count
    assert Distances()[0] == expected
