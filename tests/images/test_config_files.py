"""Flemme's YAML files, and the best checkpoint."""

import argparse
import copy
import math
from collections import OrderedDict

import numpy as np
import pytest
import torch
import yaml
from torch.testing import assert_close

from flemme_pc.config import BestCheckpoint, load
from flemme_pc.losses import get_loss

FILE = """\
mode: train  # größe
model:
  name: SeM
  encoder: {name: UNet, image_size: [256, 256]}
  segmentation_losses:
    - name: dice
      weight: 2
    - {name: BCEL, weight: 1e-1}
optimizer: {name: Adam, lr: 3e-4}
evaluation_metrics:
  seg: [{name: Dice}, {name: MIOU}, {name: HD}, {name: HD, method: modified, spacing: [1e-1, 2]}]
  cls: [{name: TopKACC}]
score_metric: {name: miou}
"""
X = torch.randn(3, 1, 8, 8, generator=torch.Generator().manual_seed(0))
Y = (X > 0.3).float()


def with_losses(*entries, **model):
    return {"model": {"segmentation_losses": list(entries), **model}}


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]
)
@pytest.mark.filterwarnings("error")
def test_a_training_file_gives_its_loss_metrics_and_score(tmp_path, encoding, newline):
    path = tmp_path / "train.yaml"
    path.write_text(FILE, encoding=encoding, newline=newline)
    config = load(path)
    terms = {"Dice": 2 * get_loss("Dice")(X, Y), "BCEL": 0.1 * get_loss("BCEL")(X, Y)}
    assert_close(config.loss.terms(X, Y), terms)
    assert_close(config.loss(X, Y), sum(terms.values()))
    assert list(config.evaluator.metrics) == ["Dice", "mIoU", "HD", "HD_2"]
    assert config.evaluator.metrics["HD_2"].spacing == (0.1, 2)
    assert (config.best.name, config.best.higher_is_better) == ("mIoU", True)


def test_a_mapping_is_left_unchanged():
    content = yaml.safe_load(FILE)
    before = copy.deepcopy(content)
    load(content)
    assert content == before


def test_absent_blocks_are_none():
    config = load({"mode": "test", "model": {"name": "AE"}, "evaluation_metrics": None})
    assert (config.loss, config.evaluator, config.best) == (None, None, None)


def test_reduction_weights_and_masks_reach_every_term():
    weight, mask = torch.tensor([1.0, 2.0, 0.0]), X > -1
    each = sum(
        get_loss({"name": name, "reduction": None})(X, Y, weight, mask) for name in ("Dice", "L1", "L1")
    )
    for reduction, expected in [(None, each), ("sum", each.sum()), ("mean", each.mean())]:
        loss = load(with_losses("Dice", "L1", "L1", loss_reduction=reduction)).loss
        assert_close(loss(X, Y, weight, mask=mask), expected)


def test_both_tasks_in_one_file():
    model = {"segmentation_losses": {"name": "BCEL"}, "reconstruction_losses": [{"name": "MSE"}]}
    config = load({"model": model, "evaluation_metrics": {"seg": ["MSE"], "recon": {"name": "MSE"}}})
    assert_close(config.losses["recon"](X, Y), torch.nn.functional.mse_loss(X, Y))
    assert [list(evaluator.metrics) for evaluator in config.evaluators.values()] == [["MSE"], ["MSE_2"]]
    for attribute in ("loss", "evaluator"):
        with pytest.raises(ValueError, match=r"\['seg'\]"):
            getattr(config, attribute)


def test_point_cloud_losses_read_exponents_as_numbers():
    text = "model: {reconstruction_losses: [{name: EMD, eps: 1e-8, iters: 5e2}, {name: Chamfer, weight: 3}]}"
    terms = load(yaml.safe_load(text), "pcd").loss.terms(torch.zeros(1, 2, 3), torch.ones(1, 2, 3))
    assert_close(terms, {"EMD": torch.tensor(3.0).sqrt(), "Chamfer": torch.tensor(9.0)})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (with_losses("Dize"), "unknown loss 'Dize'. Did you mean 'Dice'"),
        (with_losses({"name": "Dice", "normalisation": None}), "Did you mean 'normalization'"),
        (with_losses({"name": "Dice", "wieght": 2}), "Did you mean 'weight'"),
        (with_losses({"name": "Dice", "weight": "0,5"}), "weight of Dice must be a finite number, got '0,5'"),
        (with_losses({"weight": 2}), "with the key 'name'"),
        (with_losses("Dice", loss_reduction="avg"), "loss_reduction must be"),
        (with_losses("Dice", {"name": "L1", "reduction": None}), "either all losses are reduced"),
        ({"evaluation_metrics": {"seg": ["IoU"]}}, "Did you mean 'mIoU'"),
        ({"evaluation_metrics": ["Dice"]}, "evaluation_metrics must be a mapping with keys such as 'seg'"),
        ({"evaluation_metrics": {"seg": ["ACC"]}, "score_metric": "Dice"}, "unknown score_metric 'Dice'"),
        ({"score_metric": {"name": "HD", "higher_is_better": "false"}}, "must be True or False"),
    ],
)
def test_mistakes_name_their_cause(content, message):
    with pytest.raises((ValueError, TypeError), match=message):
        load(content)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"model": {"segmentation_loss": "Dice"}}, "Did you mean 'segmentation_losses'"),
        ({"evaluation_metrics": {"segmentation": ["Dice"]}}, "Did you mean 'seg'"),
        (with_losses("Dice", "BCE"), "BCE takes probabilities"),
        ({"score_metric": {"name": "HD", "higher_is_better": True}}, "the worst HD"),
    ],
)
def test_likely_slips_are_pointed_out(content, message):
    with pytest.warns(UserWarning, match=message):
        load(content)


def test_yaml_cannot_build_python_objects(tmp_path):
    path = tmp_path / "train.yaml"
    path.write_text("model: !!python/object/apply:builtins.dict []")
    with pytest.raises(yaml.YAMLError):
        load(path)


@pytest.mark.parametrize("sign", [1, -1])
def test_only_a_better_score_is_saved_even_after_a_restart(tmp_path, sign):
    directory = tmp_path / "run"
    scores = [math.nan, 0.5, 0.4, 0.5, math.nan, 0.7, 0.6]
    saved = [
        BestCheckpoint("Dice", sign > 0).update(
            {"Dice": np.float64(sign * score)}, {"epoch": epoch}, directory
        )
        for epoch, score in enumerate(scores)
    ]
    assert saved == [False, True, False, False, False, True, False]
    assert torch.load(directory / "ckp_best_score.pth") == {"epoch": 5, "best_score": sign * 0.7}


def test_the_score_is_found_beside_any_state(tmp_path):
    model = torch.nn.Linear(2, 2)
    state = {
        "model": model,
        "weights": model.state_dict(),
        "optimizer": torch.optim.Adam(model.parameters()).state_dict(),
        "arguments": argparse.Namespace(path=tmp_path, seen={torch.float32}, order=OrderedDict(a=[1])),
        "numpy": [np.float32(1), np.arange(3), np.random.default_rng(0)],
    }
    best = BestCheckpoint("Dice", True)
    assert [best.update({"Dice": score}, state, tmp_path) for score in (0.5, 0.4, 0.6)] == [True, False, True]


@pytest.mark.parametrize("content", [{"epoch": 3}, torch.ones(2), [1], b"not a checkpoint"], ids=repr)
def test_a_file_without_a_score_is_kept(tmp_path, content):
    path = tmp_path / "ckp_best_score.pth"
    path.write_bytes(content) if isinstance(content, bytes) else torch.save(content, path)
    before = path.read_bytes()
    with pytest.raises(FileExistsError, match="holds no 'best_score'"):
        BestCheckpoint("Dice", True).update({"Dice": 1.0}, {}, tmp_path)
    assert path.read_bytes() == before


def test_a_failed_save_leaves_the_last_checkpoint(tmp_path):
    best = BestCheckpoint("Dice", True)
    best.update({"Dice": 0.5}, {}, tmp_path)
    with pytest.raises(TypeError, match="pickle"):
        best.update({"Dice": 0.9}, {"generator": (step for step in range(3))}, tmp_path)
    assert [torch.load(path) for path in tmp_path.iterdir()] == [{"best_score": 0.5}]
