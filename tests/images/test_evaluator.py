"""The Evaluator: from network outputs to means over a data set, in one process and in two."""

import json
import math
import subprocess
import sys

import numpy as np
import pytest
import torch
from image_samples import field, label_maps, one_hot
from pytest import approx

from flemme_pc.config import Evaluator, load
from flemme_pc.metrics import ACC, HD95, PSNR, SSIM, Dice, Metric, connected_components, get_metric, mIoU


def evaluate(x, y, losses=(), metrics=("Dice",), **options):
    config = {"model": {"segmentation_losses": list(losses)}, "evaluation_metrics": {"seg": list(metrics)}}
    evaluator = load(config, **options).evaluator
    evaluator.update(x, y)
    return evaluator.compute()


def mean_of(metric, xs, ys):
    return approx(np.mean([metric(x, y) for x, y in zip(xs, ys, strict=True)]))


def test_the_mean_is_over_samples_not_batches():
    x, y = label_maps((5, 20, 20), 3)
    evaluator = Evaluator(["Dice", "ACC"])
    evaluator.update(x[:1] * 0, y[:1])
    evaluator.reset()
    evaluator.update(x[:4], y[:4])
    evaluator.update(list(x[4:]), list(y[4:]))
    assert evaluator.compute() == {"Dice": mean_of(Dice(), x, y), "ACC": mean_of(ACC(), x, y)}


@pytest.mark.parametrize(
    "losses", [["CE"], ["Dice", "CE"], [{"name": "Dice", "normalization": "softmax"}], []]
)
@pytest.mark.parametrize("data_form", ["img", "pcd"])
def test_exclusive_classes_are_reduced_by_argmax(data_form, losses):
    shape, axis = ((3, 20, 20), 1) if data_form == "img" else ((3, 200), -1)
    x, y = label_maps(shape, 4)
    for prediction in (one_hot(x, 4, axis) - 7, x, np.expand_dims(x, axis)):
        for target in (y, np.expand_dims(y, axis), one_hot(y, 4, axis)):
            assert evaluate(prediction, target, losses, data_form=data_form) == {
                "Dice": mean_of(Dice(num_classes=4), x, y)
            }


@pytest.mark.parametrize(
    ("losses", "options", "threshold"),
    [
        (["Dice"], {}, 0),
        (["BCEL"], {}, 0),
        (["BCE"], {}, 0.5),
        ([{"name": "Dice", "normalization": None}], {}, 0.5),
        ([], {}, 0.5),
        (["BCEL"], {"threshold": 0.7}, 0.7),
    ],
)
def test_one_channel_is_thresholded_as_the_losses_imply(losses, options, threshold):
    x = (0.4 + field((3, 1, 20, 20), 1, 0) / 2).clip(0, 1)
    y = field((3, 20, 20), 1, 0) > 0.3
    result = evaluate(x, y.astype(np.uint8) * 255, losses, ["Dice", "HD95"], **options)
    masks = x[:, 0] > threshold
    assert result == {"Dice": mean_of(Dice(), masks, y), "HD95": mean_of(HD95(), masks, y)}


def test_sigmoid_channels_are_masks_of_their_own():
    y = torch.tensor([[1, 1, 1, 0], [1, 1, 0, 0], [0, 0, 0, 0]]).view(1, 3, 2, 2)
    x = torch.tensor([[2.0, -1, -1, -1], [1, 1, -1, -1], [-1, -1, -1, -1]]).view(1, 3, 2, 2)
    assert evaluate(x, y, ["BCEL"], ["Dice", "ACC"]) == approx({"Dice": (0.5 + 1) / 2, "ACC": 10 / 12})
    assert evaluate(x, y, ["BCEL"], [{"name": "Dice", "num_classes": 3}]) == {"Dice": 0.75}
    assert evaluate(x, y, ["BCEL"], [{"name": "Dice", "include_background": False}]) == {"Dice": 1}
    with pytest.raises(ValueError, match="exactly one class"):
        evaluate(x, y, ["CE"])


def test_the_class_rule_is_chosen_once_for_the_data_set():
    x, y = np.array([[0, 0, 1, 1], [0, 1, 2, 2]]), np.array([[0, 1, 1, 1], [0, 1, 2, 2]])
    evaluator = Evaluator(["mIoU"])
    evaluator.update(x[:1], y[:1])
    assert evaluator.per_sample() == {"mIoU": [2 / 3]}
    evaluator.update(x[1:], y[1:])
    assert evaluator.per_sample() == {"mIoU": approx([(1 / 2 + 2 / 3) / 2, 1])}


def test_intensity_metrics_see_x_unchanged():
    y = torch.rand(2, 3, 12, 12, generator=torch.Generator().manual_seed(0))
    evaluator = Evaluator(["SSIM", "PSNR"])
    evaluator.update(y * 0.9, y)
    assert evaluator.compute() == {"SSIM": mean_of(SSIM(), y * 0.9, y), "PSNR": mean_of(PSNR(), y * 0.9, y)}


def test_point_clouds_may_differ_in_size():
    x, y = torch.rand(3, 50, 3, generator=torch.Generator().manual_seed(0)).split([20, 30], 1)
    evaluator = load({"evaluation_metrics": {"recon": ["CD", "EMD"]}}, "pcd").evaluator
    evaluator.update(x, y)
    assert evaluator.compute() == {name: mean_of(get_metric(name), x, y) for name in ("CD", "EMD")}


def test_instances_come_from_label_maps_or_from_the_components_of_a_channel():
    x, y = field((2, 1, 30, 30), 1, 0) - 0.9, field((2, 30, 30), 1, 0) > 1
    objects = [torch.stack([connected_components(mask) for mask in masks]) for masks in (x[:, 0] > 0, y)]
    expected = {"InstanceAP": mean_of(get_metric("InstanceAP"), *objects)}
    for pair in [(x, y), (x, objects[1]), objects]:
        assert evaluate(*pair, ["BCEL"], ["InstanceAP"]) == expected


def test_metrics_share_a_costly_step():
    calls = []

    def step(pair):
        calls.append(pair)
        return 1.0

    class Shared(Metric):
        def score(self, pair):
            return pair.shared(step)

    Evaluator({"a": Shared(), "b": Shared()}).update(np.ones((3, 2)), np.ones((3, 2)))
    assert len(calls) == 3


def test_an_infinite_sample_shows_in_the_mean_and_is_counted():
    dot = np.diag([1, 0, 0])
    evaluator = Evaluator(["Dice", "HD"])
    evaluator.update([dot, dot], [0 * dot, dot[::-1]])
    with pytest.warns(RuntimeWarning, match="HD is infinite or undefined for 1 of 2 samples.* others is 2"):
        assert evaluator.compute() == {"Dice": 0, "HD": math.inf}
    assert evaluator.summary()["HD"] == (math.inf, 2, 2, 1)


def test_a_nan_prediction_is_undefined_but_a_nan_target_raises():
    good = torch.ones(2, 1, 3, 3)
    bad = good.index_fill(0, torch.tensor(1), math.nan)
    evaluator = Evaluator({"mIoU": mIoU()})
    with pytest.raises(ValueError, match="y must be finite"):
        evaluator.update(good, bad)
    evaluator.update(bad, good)
    with pytest.warns(RuntimeWarning, match="1 of 2 samples"):
        assert math.isnan(evaluator.compute()["mIoU"])


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (np.full((2, 1, 3, 3), -2.0), np.ones((2, 3, 3)), "x must hold probabilities, got values from -2"),
        (np.ones((2, 3, 3)), np.ones((2, 3, 3)), r"a float x must have shape \(B, C, H, W\)"),
        (np.ones((2, 1, 3, 3)), np.ones((3, 3, 3)), "same number of samples, got 2 and 3"),
        (np.ones((2, 3, 4, 4)), np.ones((2, 2, 4, 4)), "y must have the shape of x"),
        (np.ones((2, 3, 4, 4)), np.full((2, 4, 4), 3), "labels from 0 to 2"),
    ],
)
def test_bad_batches_name_their_cause(x, y, message):
    with pytest.raises(ValueError, match=message):
        evaluate(x, y)


def test_there_is_no_mean_of_nothing():
    with pytest.raises(RuntimeError, match="no samples"):
        Evaluator(["Dice"]).compute()


RANK = """
import json, sys
import numpy as np
from torch import distributed
from flemme_pc.config import Evaluator

rank, store, data = int(sys.argv[1]), sys.argv[2], np.load(sys.argv[3])
distributed.init_process_group("gloo", init_method=store, rank=rank, world_size=2)
evaluator, results = Evaluator(["Dice", "ACC"]), []
for cut in (1, 5):
    share = slice(cut, None) if rank else slice(cut)
    evaluator.reset()
    evaluator.update(data["x"][share], data["y"][share])
    results += [evaluator.compute(), evaluator.compute()]
print(json.dumps(results))
distributed.destroy_process_group()
"""


@pytest.mark.skipif(not torch.distributed.is_available(), reason="torch.distributed is not built")
def test_two_processes_with_unequal_shares_get_the_mean_of_all(tmp_path):
    x, y = label_maps((5, 20, 20), 3)
    x[0], y[0] = x[0] > 0, y[0] > 0  # on its own, rank 0 would take the task for a binary one
    np.savez(tmp_path / "data.npz", x=x, y=y)
    arguments = [(tmp_path / "store").as_uri(), tmp_path / "data.npz"]
    ranks = [
        subprocess.Popen([sys.executable, "-c", RANK, rank, *arguments], stdout=subprocess.PIPE)
        for rank in "01"
    ]
    try:
        results = [json.loads(rank.communicate(timeout=120)[0].splitlines()[-1]) for rank in ranks]
    finally:
        for rank in ranks:
            rank.kill()
    expected = {"Dice": mean_of(Dice(num_classes=3), x, y), "ACC": mean_of(ACC(), x, y)}
    assert results == [[expected] * 4] * 2
