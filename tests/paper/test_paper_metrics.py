import math
from unittest import mock

import numpy as np
import pytest
import torch
from scipy.spatial import KDTree, distance

from flemme_pc import ops, shapes
from flemme_pc.config import Evaluator
from flemme_pc.losses import DensityAwareChamferLoss, get_loss
from flemme_pc.metrics import CD, DCD, JSD, FScore, get_metric

A = [(1, 1, 1), (3, 1, 1)], [(1, 1, 1), (6, 5, 1), (3, 1, 4)]


def reference_dcd(x, y, alpha=1000, n_lambda=1):
    def term(source, other):
        distances, index = KDTree(other).query(source)
        sharing = np.bincount(index)[index]
        return np.mean(
            1 - len(source) / len(other) * np.exp(-alpha * distances**2) / (sharing**n_lambda + 1e-6)
        )

    return (term(x, y) + term(y, x)) / 2


def reference_scores(x, y):
    a, b = KDTree(y).query(x)[0], KDTree(x).query(y)[0]
    precision, recall = np.mean(a < 0.01), np.mean(b < 0.01)
    return {
        "CD": (a.mean() + b.mean()) / 2,
        "CD-L1": (a.mean() + b.mean()) / 2,
        "CD-L2": np.mean(a**2) + np.mean(b**2),
        "FScore": 2 * precision * recall / (precision + recall or 1),
        "Hausdorff": max(distance.directed_hausdorff(x, y)[0], distance.directed_hausdorff(y, x)[0]),
        "DCD": reference_dcd(x, y),
    }


def near_clouds(n, m):
    mesh = shapes.random_mesh("lamp")
    return mesh.sample(n, seed=1), mesh.sample(m, seed=2)


@pytest.mark.parametrize(
    ("entry", "value"),
    [
        ("CD-L1", 11 / 6),
        ("cd-l2", 40 / 3),
        ("Hausdorff", 5),
        ({"name": "FScore", "threshold": 2.5}, 1 / 2),
        ({"name": "FScore", "threshold": 2}, 2 / 5),  # a distance of exactly 2 is not below
        ("DCD", 2 / 3),
    ],
)
def test_by_hand(entry, value):
    metric = get_metric(entry)
    assert metric(*A) == pytest.approx(value, rel=1e-5)
    assert metric.higher_is_better == isinstance(metric, FScore)


@pytest.mark.parametrize("sizes", [(1, 1), (17, 700), (3000, 2048)])
def test_equal_to_scipy(sizes, device):
    x, y = near_clouds(*sizes)
    for name, value in reference_scores(x, y).items():
        assert get_metric(name)(torch.from_numpy(x).to(device), y) == pytest.approx(value, rel=1e-5), name


def test_an_evaluator_searches_once_for_all(monkeypatch):
    searches, search = [], ops.nearest
    monkeypatch.setattr(ops, "nearest", lambda *given: searches.append(given) or search(*given))
    x, y = near_clouds(900, 800)
    expected = reference_scores(x, y) | {"CD_2": KDTree(x).query(y)[0].mean()}
    evaluator = Evaluator([*list(expected)[:-1], {"name": "CD", "direction": "y_to_x"}], "pcd")
    evaluator.update([x], [y])
    assert evaluator.compute() == pytest.approx(expected, rel=1e-5)
    assert len(searches) == 1


@pytest.mark.parametrize("sizes", [[(60, 60)] * 5, [(60, 50), (50, 50), (45, 64)]], ids=["equal", "ragged"])
def test_an_evaluator_solves_a_whole_batch_at_once(sizes, device, monkeypatch):
    xs, ys = zip(*(near_clouds(*each) for each in sizes), strict=True)
    xs = [torch.from_numpy(x).to(device) + number / 100 for number, x in enumerate(xs)]
    names = ["CD", "CD-L2", "FScore", "Hausdorff", "DCD", "EMD"]
    expected = {name: [get_metric(name)(x, y) for x, y in zip(xs, ys, strict=True)] for name in names}
    for name in ("nearest", "auction"):
        monkeypatch.setattr(ops, name, mock.Mock(wraps=getattr(ops, name)))
    evaluator = Evaluator(names, "pcd")
    evaluator.update(xs, ys)
    assert evaluator.per_sample() == {name: pytest.approx(each, rel=1e-5) for name, each in expected.items()}
    assert ops.nearest.call_count == ops.auction.call_count == 1


def test_an_evaluator_keeps_the_order_of_unlike_and_diverged_clouds():
    class Doubled(CD):
        def score(self, pair):
            return 2 * super().score(pair)

    ys = [
        np.zeros((size, 1), dtype)
        for size, dtype in [(3, "f4"), (900, "f4"), (3, "f4"), (3, "i8"), (4, "f4")]
    ]
    evaluator = Evaluator({"doubled": Doubled(), "CD": CD()}, "pcd")
    evaluator.update([y + shift for y, shift in zip(ys, [1, 2, np.nan, 4, 5], strict=True)], ys)
    np.testing.assert_equal(
        evaluator.per_sample(), {"doubled": [2, 4, np.nan, 8, 10], "CD": [1, 2, np.nan, 4, 5]}
    )


@pytest.mark.parametrize(("threshold", "score"), [(0.01, 1), (0.1, 0), (0.5, 0)])
def test_the_threshold_is_not_rounded_to_float32(threshold, score):
    assert (float(np.float32(threshold)) < threshold) == score
    assert FScore(threshold)(torch.zeros(1, 1), torch.full((1, 1), threshold)) == score


@pytest.mark.parametrize(
    "entry",
    [
        {"name": "FScore", "threshold": 0},
        {"name": "FScore", "threshold": "1%"},
        {"name": "DCD", "alpha": -1},
        {"name": "DCD", "n_lambda": math.nan},
    ],
)
def test_bad_options_are_named(entry):
    with pytest.raises(ValueError, match=f"{list(entry)[1]} must be"):
        get_metric(entry)


def test_open3d_clouds_are_accepted():
    open3d = pytest.importorskip("open3d", exc_type=ImportError)
    x, y = near_clouds(50, 60)
    clouds = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(x)), open3d.t.geometry.PointCloud(y)
    for name in ("CD", "EMD", "Hausdorff"):
        assert get_metric(name)(*clouds) == pytest.approx(get_metric(name)(x, y))


@pytest.mark.parametrize("options", [{}, {"alpha": 40, "n_lambda": 0.5}, {"n_lambda": 0}])
def test_the_density_aware_loss_on_a_ragged_batch(options, device):
    clouds = [near_clouds(300, 120), near_clouds(7, 200)]
    x, y = (
        torch.nn.utils.rnn.pad_sequence(list(map(torch.from_numpy, side)), True, math.nan).to(device)
        for side in zip(*clouds, strict=True)
    )
    loss = get_loss({"name": "DCD", "reduction": None, **options}, "pcd")
    values = loss(x.requires_grad_(), y, x_lengths=[300, 7], y_lengths=[120, 200])
    expected = [reference_dcd(*pair, **options) for pair in clouds]
    assert values[:, 0].tolist() == pytest.approx(expected, rel=1e-5)
    assert DCD(**options)(*clouds[0]) == pytest.approx(expected[0], rel=1e-5)
    values.sum().backward()
    assert x.grad.isfinite().all() and x.grad[0].any() and not x.grad[1, 7:].any()


def test_the_density_aware_gradient():
    x, y = torch.rand(2, 3, 9, 3, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    loss = DensityAwareChamferLoss("sum", alpha=5)
    assert torch.autograd.gradcheck(loss, (x.requires_grad_(), y.requires_grad_()))
    (expected,) = torch.autograd.grad(loss(x, y), x)
    torch.testing.assert_close(torch.vmap(torch.func.grad(loss))(x, y), expected)
    compiled = torch.compile(loss, fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(torch.autograd.grad(compiled(x, y), x)[0], expected)
    assert not torch.autograd.grad(loss(x, x.detach()), x)[0].any()


def test_one_bad_sample_spoils_only_its_own_density_aware_loss():
    x, y = torch.from_numpy(shapes.sample_shapes(4, 30)).chunk(2)
    x = x.clone()
    x[0, 3, 1] = math.inf
    values = DensityAwareChamferLoss(None, alpha=10)(x.requires_grad_(), y)
    values.sum().backward()
    assert values[0].isnan() and x.grad[0].isnan().all() and x.grad[1].isfinite().all()
    assert values[1].item() == pytest.approx(reference_dcd(x[1].detach().numpy(), y[1].numpy(), 10))


@pytest.mark.parametrize("scale", [0.3, 0.5, 0.85])
def test_jsd_equals_scipy(scale, device):
    axis = np.linspace(-0.5, 0.5, 28)
    nodes = np.stack(np.meshgrid(axis, axis, axis), axis=-1).reshape(-1, 3)
    tree = KDTree(nodes[np.linalg.norm(nodes, axis=1) <= 0.5])
    generated, reference = scale * shapes.sample_shapes(7, 500, 1), [scale * c for c in near_clouds(900, 50)]
    counts = (np.bincount(tree.query(np.vstack(s))[1], minlength=tree.n) for s in (generated, reference))
    expected = distance.jensenshannon(*counts, base=2) ** 2
    assert JSD()(torch.from_numpy(generated).to(device), reference) == pytest.approx(expected, rel=1e-9)
    assert JSD()(generated, generated) == 0


@pytest.mark.parametrize(
    ("generated", "cause"),
    [
        (shapes.sample_shapes(2, 99), "within radius 0.9"),
        (np.zeros((5, 3)), r"set of \(N, 3\) clouds"),
        (np.full((1, 5, 3), np.nan), "finite"),
        ([], "at least one"),
    ],
)
def test_jsd_refuses(generated, cause):
    with pytest.raises(ValueError, match=f"generated.* must.* {cause}"):
        JSD()(generated, np.zeros((1, 5, 3)))
