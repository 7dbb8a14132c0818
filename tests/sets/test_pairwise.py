import io
import sys

import numpy as np
import pytest
import torch
from set_oracles import clouds_of, on, true_matrix

from flemme_pc import chamfer_distance, earth_movers_distance, ops, pairwise
from flemme_pc.distances import emd
from flemme_pc.metrics.sets import work

DISTANCES = [
    ("CD", {}),
    ("CD", {"metric": "l1", "direction": "y_to_x"}),
    ("CD-L1", {}),
    ("CD-L2", {}),
    ("FScore", {"threshold": 0.3}),
    ("Hausdorff", {}),
    ("DCD", {"alpha": 10}),
    ("EMD", {}),
]


def assert_matrix(matrix, expected, rtol=2e-6):
    np.testing.assert_allclose(matrix.cpu().numpy(), expected, rtol=rtol, atol=1e-12)


@pytest.mark.parametrize(("name", "options"), DISTANCES)
def test_clouds_of_different_sizes(backend, name, options):
    xs, ys = clouds_of([40, 1, 48], seed=1), clouds_of([40, 12], seed=2)
    matrix = pairwise(on(backend, xs), on(backend, ys), distance=name, **options)
    assert matrix.device.type == backend.type and matrix.dtype == torch.float32
    assert_matrix(matrix, true_matrix(name, xs, ys, **options))


@pytest.mark.parametrize(("name", "options"), DISTANCES)
def test_a_set_against_itself(device, name, options):
    xs = np.stack(clouds_of([150] * 5, seed=1))
    matrix = pairwise(torch.from_numpy(xs).to(device), distance=name, **options)
    assert_matrix(matrix, true_matrix(name, xs, xs, **options))


@pytest.mark.parametrize("dims", [1, 2, 5])
def test_float64_far_from_the_origin(backend, dims):
    xs = 1e6 + np.random.default_rng(dims).random((3, 70, dims))
    matrix = pairwise(on(backend, xs[:2]), xs, distance="cd-l2")
    assert matrix.dtype == torch.float64
    assert_matrix(matrix, true_matrix("CD-L2", xs[:2], xs), rtol=1e-12)


def test_half_precision_and_integers():
    xs = torch.tensor([[[0, 0]], [[300, 0]]])
    assert pairwise(xs, distance="CD-L2").tolist() == [[0, 180_000], [180_000, 0]]
    assert pairwise(xs.half(), distance="CD-L2").equal(pairwise(xs.float(), distance="CD-L2"))


@pytest.mark.parametrize("name", ["CD-L2", "EMD"])
def test_small_batches_give_the_same(device, name, monkeypatch):
    xs = on(device, clouds_of([30, 20, 32, 9, 30, 30, 16, 25, 30, 30, 31], seed=3))
    expected = pairwise(xs, xs[2:], distance=name)
    monkeypatch.setattr(work, "_MOST_POINTS", 600)
    monkeypatch.setattr(work, "_PAIRS_PER_PLAN", 40)
    assert pairwise(xs, xs[2:], distance=name).equal(expected)


def test_each_pair_is_searched_once_with_no_copies_and_little_padding(monkeypatch):
    calls, search = [], ops.nearest_of_selection
    monkeypatch.setattr(ops, "nearest_of_selection", lambda *given: calls.append(given) or search(*given))
    pairwise(clouds_of([10] * 9 + [1000], seed=0))
    batches = [(len(selection[0]), pairs.x.shape[:2], pairs.y.shape[:2]) for pairs, _, selection in calls]
    assert batches == [(45, (9, 10), (9, 10)), (9, (9, 10), (1, 1000)), (1, (1, 1000), (1, 1000))]


def test_a_loose_emd_lies_within_its_tolerance(device):
    xs = clouds_of([200] * 4, seed=0)
    matrix = pairwise(on(device, xs[:2]), on(device, xs[2:]), distance="EMD", rtol=0.1).cpu().numpy()
    excess = 1 - true_matrix("EMD", xs[:2], xs[2:]) / matrix
    assert excess.min() > -1e-6 and 1e-5 < excess.max() <= 0.1


def test_an_uncertified_emd_is_refused(monkeypatch):
    monkeypatch.setattr(emd, "EXACT", emd.EXACT._replace(iters=1))
    with pytest.raises(ArithmeticError, match="could only be placed within"):
        pairwise(clouds_of([200] * 2, seed=0), distance="EMD")


@pytest.mark.parametrize("name", ["CD", "FScore", "DCD", "EMD"])
def test_a_bad_cloud_spoils_only_its_own_entries(backend, name):
    xs = clouds_of([8] * 3, seed=0)
    expected = true_matrix(name, xs, xs)
    xs[1][5, 0], expected[1], expected[:, 1] = np.inf, np.nan, np.nan
    assert_matrix(pairwise(on(backend, xs), distance=name), expected)


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("CD-L2", lambda x, y: 2 * chamfer_distance(x, y)),
        ("EMD", lambda x, y: earth_movers_distance(x, y, rtol=1e-6)),
    ],
)
@pytest.mark.parametrize("sizes", [(9, 9, 9), (9, 12, 3)])
def test_gradients_are_those_of_single_pairs(device, name, function, sizes):
    xs = [cloud.double().requires_grad_() for cloud in on(device, clouds_of(sizes, seed=0))]
    weights = torch.arange(9.0, device=device).view(3, 3)
    looped = torch.stack([function(x, y) for x in xs for y in xs]).view(3, 3)
    gradients = [torch.autograd.grad((weights * m).sum(), xs) for m in (pairwise(xs, distance=name), looped)]
    torch.testing.assert_close(*gradients)


def test_a_stacked_tensor_has_gradients_and_may_go_without():
    xs = torch.rand(3, 5, 2, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    assert torch.autograd.gradcheck(pairwise, (xs[:1].requires_grad_(), xs[1:].requires_grad_()))
    (expected,) = torch.autograd.grad(pairwise(leaf := xs.clone().requires_grad_()).sum(), leaf)
    torch.testing.assert_close(torch.func.grad(lambda xs: pairwise(xs).sum())(xs), expected)
    with torch.no_grad():
        assert pairwise(xs.clone().requires_grad_()).equal(pairwise(xs))


@pytest.mark.parametrize("progress", [True, False])
def test_the_progress_bar_counts_pairs_on_a_terminal(progress, monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    bar = work.tqdm
    monkeypatch.setattr(work, "tqdm", lambda **options: bar(**options | {"delay": 0, "mininterval": 0}))
    monkeypatch.setattr(sys, "stderr", Terminal())
    pairwise(torch.zeros(4, 2, 3), progress=progress)
    assert ("10/10" in sys.stderr.getvalue()) == progress


@pytest.mark.parametrize(
    ("xs", "options", "cause"),
    [
        (torch.zeros(5, 3), {}, r"xs must be a set of \(N, D\) clouds, but xs\[0\] has shape \(3,\)"),
        ([], {}, "xs must hold at least one cloud"),
        ([torch.zeros(2, 3), torch.zeros(0, 3)], {}, r"xs\[1\] must not be an empty"),
        (torch.zeros(1, 2, 3), {"ys": torch.zeros(1, 3, 2)}, r"ys must be a set of \(N, 3\) clouds"),
        ("clouds.npy", {}, "xs must be a .* got str"),
        (torch.tensor(1.0), {}, "xs must be a .* got"),
        (torch.zeros(1, 2, 3), {"distance": "Dice"}, "unknown distance 'Dice'"),
        (torch.zeros(1, 2, 3), {"distance": "FScore", "treshold": 1}, "Did you mean 'threshold'"),
        (torch.zeros(1, 2, 3), {"distance": "EMD", "rtol": -1}, "rtol must be"),
        (torch.zeros(1, 2, 3), {"group": True}, "group must be a process group"),
    ],
)
def test_errors_name_the_cause(xs, options, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        pairwise(xs, **options)
