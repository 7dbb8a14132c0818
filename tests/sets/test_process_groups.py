"""Two real processes give what one does."""

import multiprocessing
from datetime import timedelta
from unittest import mock

import pytest
import torch
from set_oracles import clouds_of, on
from torch import distributed

from flemme_pc import pairwise
from flemme_pc.distances import emd
from flemme_pc.metrics import generation_scores

PATIENCE = 120  # seconds before a rank counts as hung

pytestmark = pytest.mark.skipif(not distributed.is_available(), reason="torch lacks torch.distributed")


def results(device, group=None):
    """Matrices and scores, and how many auctions this process ran for them."""
    xs, ys = on(device, clouds_of([64] * 9 + [20, 50], seed=1)), on(device, clouds_of([64] * 8, seed=2))
    with mock.patch.object(emd, "certify", wraps=emd.certify) as solve:
        values = [
            (
                pairwise(xs, ys, distance=name, group=group).tolist(),
                pairwise(xs, distance=name, group=group).tolist(),
                pairwise(xs[:1], ys[:1], distance=name, group=group).tolist(),  # one rank stays idle
                generation_scores(xs, ys, name, group=group),
            )
            for name in ("CD-L2", "EMD")
        ]
    return values, sum(len(call.args[0].x) for call in solve.call_args_list)


@mock.patch("flemme_pc.metrics.sets.work._PAIRS_PER_PLAN", 25)
def run_rank(device, backend, rank, ranks, store):
    distributed.init_process_group(backend, store, timedelta(seconds=PATIENCE), world_size=ranks, rank=rank)
    try:
        group, cloud = distributed.group.WORLD, torch.zeros(1, 2, 3, device=device)
        if ranks > 1:
            with pytest.raises(ValueError, match="the ranks were given different clouds"):
                generation_scores(cloud + rank, cloud, group=group)
            with pytest.raises(ValueError, match="or distances"):
                pairwise(cloud, distance="FScore", threshold=1 + rank, group=group)
        with pytest.raises(ValueError, match="gradients do not cross"):
            pairwise(cloud.requires_grad_(), group=group)
        return results(device, group)
    except pytest.fail.Exception as failure:  # which a pool would not pass on
        raise AssertionError(failure) from None
    finally:
        distributed.destroy_process_group()


def run_ranks(run, device, backend, ranks, folder):
    arguments = [(device, backend, rank, ranks, (folder / "store").as_uri()) for rank in range(ranks)]
    with multiprocessing.get_context("spawn").Pool(ranks) as pool:
        return pool.starmap_async(run, arguments, chunksize=1).get(PATIENCE)


def test_two_ranks_share_the_work_and_equal_one_process(device, as_here, tmp_path):
    (first, first_share), (second, second_share) = run_ranks(as_here(run_rank), device, "gloo", 2, tmp_path)
    expected, auctions = results(device)
    assert first == second == expected
    assert first_share + second_share == auctions and second_share > 0.45 * auctions


@pytest.mark.cuda
def test_results_travel_by_nccl(cuda, tmp_path):
    """NCCL allows one rank to a card."""
    if not distributed.is_nccl_available():
        pytest.skip("torch lacks NCCL")
    assert run_ranks(run_rank, cuda, "nccl", 1, tmp_path) == [results(cuda)]
