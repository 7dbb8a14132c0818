"""The benchmark reports true answers, and survives its peers."""

import json
import os
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import torch
from clouds import emd_peers, tables
from clouds.contender import Answer, Contender, Job
from clouds.fixed_auction import fixed_auction_emd
from clouds.race import Race
from clouds.suites import EMD_LOSS, Case, Target
from clouds.worker import Workers
from scipy.optimize import linear_sum_assignment

SCRIPT = Path(__file__).resolve().parents[2] / "benchmarks/distances.py"


def missing(x, y):
    import no_such_peer  # noqa: F401


def crashing(x, y):
    os._exit(1)


def wrong(x, y):
    return Job(lambda: np.full(len(x), 9.0), Answer)


def hanging(x, y):
    return Job(lambda: time.sleep(60 * (x.shape[1] > 64)), Answer)  # once past its warm-up


@pytest.fixture
def race():
    with closing(Workers()) as workers:
        yield Race(workers, None)


def test_each_broken_peer_is_skipped_with_its_reason(race):
    broken = [Contender(prepare.__name__, prepare) for prepare in (missing, crashing, wrong, hanging)]
    case = Case(EMD_LOSS, "near", 2, 100, peers=[emd_peers.SCIPY, *broken], target=Target(speedup=1e9))
    row = race.measure("emd", case)
    assert row.peer == emd_peers.SCIPY.name and not row.is_fault
    assert -1e-6 < row.error < 1e-2 and row.cosine > 0.5
    assert "**missed**" in tables.line(tables.cells(row, [row]))
    reasons = {"missing": "no_such_peer", "crashing": "died", "wrong": "off by", "hanging": "stopped"}
    assert all(reason in row.others[peer] for peer, reason in reasons.items())


def test_a_wrong_answer_of_ours_gets_no_time(race):
    task = EMD_LOSS._replace(ways=[Contender("wrong", wrong)])
    row = race.measure("emd", Case(task, "near", 2, 100, peers=[emd_peers.SCIPY]))
    assert row.is_fault and row.seconds is None and "wrong by" in row.problem


def test_the_fixed_auction_is_exact_given_enough_rounds_and_too_low_otherwise():
    x, y = torch.rand(2, 3, 40, 3, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    exact = np.array([costs[linear_sum_assignment(costs)].mean() for costs in torch.cdist(x, y).numpy()])
    np.testing.assert_allclose(fixed_auction_emd(x, y, eps=1e-4, rounds=10**5), exact, atol=1e-4, rtol=0)
    assert (fixed_auction_emd(x, y, eps=1e-4, rounds=2).numpy() < exact).all()


def test_the_command_writes_json_and_a_page(tmp_path):
    saved, page = tmp_path / "results.json", tmp_path / "page.md"
    page.write_text("Before\n<!-- results -->\nstale\n<!-- end of results -->\nAfter\n")
    options = "tiny", "--match", "CD() near", "--json", saved, "--page", page
    subprocess.run([sys.executable, SCRIPT, *options], check=True, capture_output=True)
    (row,) = json.loads(saved.read_text(encoding="utf-8"))["rows"]
    text = page.read_text(encoding="utf-8")
    assert abs(row["error"]) < 1e-5 and row["peer_seconds"] > 0
    assert tables.duration(row["seconds"]) in text and "stale" not in text and "target" not in text
    assert text.startswith("Before\n") and text.endswith("\nAfter\n")
