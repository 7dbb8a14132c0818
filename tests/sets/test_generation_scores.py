from collections import Counter

import numpy as np
import pytest
from set_oracles import clouds_of, on, scores_of, true_matrix, true_scores

from flemme_pc import pairwise, shapes
from flemme_pc.distances import emd
from flemme_pc.metrics import generation_scores
from flemme_pc.metrics.sets.clouds import CloudSet
from flemme_pc.metrics.sets.slices import emd_lower_bounds


def awkward_sets(seed):
    """Small sets with near ties, exact copies, and sizes, dimensions and scales of all kinds."""
    rng = np.random.default_rng(seed)
    dims, scale = rng.choice([1, 2, 3, 5]), 10.0 ** rng.integers(-6, 7)
    clouds = []
    for _ in range(rng.integers(2, 16)):
        if clouds and rng.random() < 0.5:
            model = clouds[rng.integers(len(clouds))]
            clouds.append(model + rng.choice([0, 1e-7, 1e-3, 0.1]) * rng.normal(size=model.shape))
        else:
            clouds.append(rng.random((rng.choice([1, 6, 20, 30]) if seed % 2 else 24, dims)))
    split = rng.integers(1, len(clouds))
    clouds = [scale * (cloud + 1000 * (seed % 3 == 0)) for cloud in clouds]
    return clouds[:split], clouds[split:]


@pytest.mark.parametrize(("distance", "mmd"), [("CD", 11 / 3), ("CD-L2", 46), ("EMD", 11 / 3)])
def test_by_hand(distance, mmd):
    """The reference at 2 is as near to the generated 1 as to the reference 3, and takes the first."""
    generated, reference = [[[0]], [[1]]], [[[2]], [[3]], [[9]]]
    scores = generation_scores(generated, reference, distance)
    assert scores._asdict() == pytest.approx({"mmd": mmd, "cov": 1 / 3, "nna": 4 / 5})


@pytest.mark.parametrize("distance", ["CD-L2", "EMD"])
def test_on_every_back_end(backend, distance):
    generated, reference = clouds_of([24, 24, 24, 18], seed=1), clouds_of([24] * 3, seed=2)
    scores = generation_scores(on(backend, generated), on(backend, reference), distance)
    assert scores == pytest.approx(true_scores(distance, generated, reference), rel=1e-6)


@pytest.mark.parametrize("distance", ["CD", "CD-L2", "Hausdorff", "DCD", "EMD"])
def test_equal_to_scipy(device, distance):
    generated, reference = clouds_of([96] * 14, seed=1), clouds_of([96] * 11, seed=2)
    scores = generation_scores(on(device, generated), on(device, reference), distance)
    assert scores == pytest.approx(true_scores(distance, generated, reference), rel=1e-6)


def test_the_nearest_by_f_score_is_the_highest():
    generated, reference = clouds_of([64] * 7, seed=1), clouds_of([64] * 6, seed=2)
    matrix = true_matrix("FScore", generated + reference, generated + reference, threshold=0.2)
    mmd, cov, nna = scores_of(-matrix.astype(np.float32), 7)
    assert generation_scores(generated, reference, "FScore", threshold=0.2) == pytest.approx((-mmd, cov, nna))


@pytest.mark.parametrize("distance", ["CD-L2", "EMD"])
def test_copies_of_the_references_and_copies_of_one(device, distance):
    reference = on(device, clouds_of([50] * 8, seed=0))
    assert generation_scores(reference[::-1], reference, distance) == (0, 1, 0)
    assert generation_scores(reference[:1] * 8, reference, distance).cov == 1 / 8


@pytest.mark.parametrize("seed", range(40))
def test_skipping_pairs_changes_no_score(device, seed):
    generated, reference = (on(device, clouds) for clouds in awkward_sets(seed))
    expected = scores_of(pairwise(generated + reference, distance="EMD").tolist(), len(generated))
    assert generation_scores(generated, reference, "EMD") == pytest.approx(expected, rel=1e-12, abs=0)


@pytest.mark.parametrize("seed", range(12))
def test_the_lower_bounds_hold(device, seed):
    clouds = [cloud for clouds in awkward_sets(seed) for cloud in clouds]
    bounds = emd_lower_bounds(CloudSet({"xs": on(device, clouds)}, finite=True))
    assert bounds.equal(bounds.T) and (bounds.numpy() <= true_matrix("EMD", clouds, clouds)).all()


def test_the_lower_bound_of_a_translation_is_its_length():
    (cloud,) = clouds_of([37], seed=0)
    bounds = emd_lower_bounds(CloudSet({"xs": [cloud, cloud + np.array([2, -3, 6])]}, finite=True))
    assert bounds[0, 1].item() == pytest.approx(7)


def count_auctions(monkeypatch):
    """How many pairs are solved from now on, by tolerance."""
    solved, certify = Counter(), emd.certify
    monkeypatch.setattr(
        emd, "certify", lambda pairs, rtol: solved.update({rtol: len(pairs.x)}) or certify(pairs, rtol)
    )
    return solved


def test_most_pairs_never_reach_an_auction(monkeypatch):
    solved = count_auctions(monkeypatch)
    generation_scores(shapes.sample_shapes(30, 512, seed=1), shapes.sample_shapes(30, 512, seed=2), "EMD")
    assert 30 <= solved.total() < 60 * 59 / 2 / 4


def test_a_collapsed_generator_is_solved_once(monkeypatch):
    solved = count_auctions(monkeypatch)
    generation_scores(clouds_of([50], seed=1) * 20, clouds_of([50] * 6, seed=2), "EMD")
    assert 6 <= solved[1e-6] <= 7 * 8 / 2


def test_clouds_that_need_gradients_are_scored_too():
    generated, reference = on("cpu", clouds_of([9] * 3, seed=1)), clouds_of([9] * 3, seed=2)
    expected = generation_scores(generated, reference, "EMD")
    assert generation_scores([cloud.requires_grad_() for cloud in generated], reference, "EMD") == expected


def test_refusals():
    good = np.zeros((2, 4, 3))
    with pytest.raises(ValueError, match=r"reference\[1\] must be finite"):
        generation_scores(good, [good[0], good[1] * np.nan])
    with pytest.raises(ValueError, match="the same both ways"):
        generation_scores(good, good, "CD", direction="x_to_y")


def test_an_untrained_generator_is_scored_mostly_without_exact_auctions(monkeypatch):
    generated = np.random.default_rng(0).normal(0, 0.05, (40, 128, 3))
    reference = shapes.sample_shapes(6, 128)
    expected = scores_of(pairwise([*generated, *reference], distance="EMD").tolist(), 40)
    solved = count_auctions(monkeypatch)
    assert generation_scores(generated, reference, "EMD") == pytest.approx(expected, rel=1e-12)
    assert 6 <= solved[1e-6] < solved.total() / 2
