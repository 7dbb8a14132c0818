"""Each row of docs/switching.md, evaluated: the other library's side on a dense restatement of it."""

import re
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from clouds.fixed_auction import fixed_auction_emd
from emd_bias import soft_matching_cost
from scipy.optimize import linear_sum_assignment
from torch.testing import assert_close

from flemme_pc import earth_movers_distance

PAGE = (Path(__file__).parents[2] / "docs" / "switching.md").read_text(encoding="utf-8")
SECTIONS = dict(section.split("\n", 1) for section in PAGE.split("\n## ")[1:])


def costs(x, y, norm=2):
    """Squared Euclidean distances, or Manhattan ones."""
    return (x[..., :, None, :] - y[..., None, :, :]).abs().pow(norm).sum(-1)


def knn_points(x, y, x_lengths=None, y_lengths=None, norm=2, K=1):
    dists, idx = x.new_zeros(*x.shape[:2], K), torch.zeros(*x.shape[:2], K, dtype=torch.int64)
    for i in range(len(x)):
        n, m = (None if lengths is None else lengths[i] for lengths in (x_lengths, y_lengths))
        dists[i, :n], idx[i, :n] = costs(x[i, :n], y[i, :m], norm).topk(K, largest=False)
    return SimpleNamespace(dists=dists, idx=idx)


def chamfer_distance(
    x,
    y,
    x_lengths=None,
    y_lengths=None,
    weights=None,
    batch_reduction="mean",
    point_reduction="mean",
    norm=2,
    single_directional=False,
):
    def one_way(a, b, n, m):
        total = knn_points(a, b, n, m, norm).dists.sum((1, 2))
        return total if point_reduction == "sum" else total / (a.shape[1] if n is None else n)

    weights = x.new_ones(len(x)) if weights is None else weights
    back = 0 if single_directional else one_way(y, x, y_lengths, x_lengths)
    each = weights * (one_way(x, y, x_lengths, y_lengths) + back)
    return {None: each, "sum": each.sum(), "mean": each.sum() / weights.sum()}[batch_reduction], None


def fscore(dist1, dist2, threshold):
    precision, recall = ((dist < threshold).float().mean(1) for dist in (dist1, dist2))
    return 2 / (1 / precision + 1 / recall), precision, recall


def optimal_targets(matrices):
    return torch.stack([torch.from_numpy(linear_sum_assignment(c.detach())[1]) for c in matrices])


def earth_mover_distance(x, y, transpose=True):
    squares = costs(x.mT, y.mT) if transpose else costs(x, y)
    return squares.gather(2, optimal_targets(squares)[..., None]).sum((1, 2))


def chamfer_distance_pytorch(x, y):
    (dist1, idx1), (dist2, idx2) = costs(x, y).min(2), costs(x, y).min(1)
    return {"dist1": dist1, "dist2": dist2, "idx1": idx1.int(), "idx2": idx2.int(), "fscore": fscore}


def msn(x, y):
    targets = optimal_targets(costs(x, y).sqrt())
    return {"dist": costs(x, y).gather(2, targets[..., None])[..., 0], "assignment": targets.int()}


# The names that each section's left column uses.
PEERS = {
    "pytorch3d": lambda x, y: {"chamfer_distance": chamfer_distance, "knn_points": knn_points},
    "ChamferDistancePytorch": chamfer_distance_pytorch,
    "MSN": msn,
    "PyTorchEMD": lambda x, y: {"earth_mover_distance": earth_mover_distance},
}
ROWS = [(peer, *row) for peer in PEERS for row in re.findall(r"(?m)^\| `(.+)` \| `(.+)` \|$", SECTIONS[peer])]


@pytest.fixture
def page():
    """The names that the page's example defines."""
    torch.manual_seed(0)
    names = {}
    exec(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1], names)
    return names


def test_no_row_is_missed():
    assert len(ROWS) == PAGE.count("\n| `") > len(PEERS)


@pytest.mark.parametrize(("peer", "theirs", "ours"), ROWS, ids=[f"{row[0]}: {row[1]}" for row in ROWS])
def test_both_sides_of_a_row_are_equal(page, peer, theirs, ours):
    x = page["x"].requires_grad_()
    if peer not in ("MSN", "PyTorchEMD"):  # or a mean over the wrong cloud would pass
        page["y"] = torch.cat([page["y"], torch.rand(len(x), 44, 3)], 1)
    expected, value = eval(theirs, page | PEERS[peer](x, page["y"])), eval(ours, page)
    is_approximate = "earth_movers_distance" in ours or "EMDLoss" in ours
    assert_close(value, expected, rtol=1e-2 if is_approximate else 1e-5, atol=0)
    if not isinstance(value, tuple):
        assert expected.any()
        if expected.requires_grad and not is_approximate:
            assert_close(*(torch.autograd.grad(side.sum(), x) for side in (value, expected)))


def test_msns_auction_falls_short_until_it_finishes(page):
    x, y = page["x"][:1, :64] / 4, page["y"][:1, :64]
    exact = earth_movers_distance(x, y, rtol=1e-6)
    assert fixed_auction_emd(x, y, eps=0.005, rounds=10) < 0.9 * exact
    assert_close(fixed_auction_emd(x, y, eps=0.002, rounds=10_000), exact, rtol=0, atol=0.002)


def test_pytorchemds_matching_lies_above_the_optimum_unless_partners_are_obvious(page):
    x, y, n = page["x"], page["y"], page["N"]
    assert (soft_matching_cost(x, y) > 1.1 * n * earth_movers_distance(x, y, squared=True)).all()
    grid = torch.cartesian_prod(*[torch.arange(4.0)] * 3)[None]
    moved = grid.flip(1) + 0.01
    assert_close(soft_matching_cost(grid, moved), 64 * earth_movers_distance(grid, moved, squared=True))
