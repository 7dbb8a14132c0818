"""Damaged configurations either work or get one of our own errors.

IMAGE_CASES=100000 tries that many instead of a few hundred.
"""

import datetime
import inspect
import math
import os
import random
import traceback
import warnings

import pytest
import torch
import yaml

from flemme_pc.config import load
from flemme_pc.losses import LOSSES
from flemme_pc.metrics import METRICS

CASES = int(os.environ.get("IMAGE_CASES", 600))
VALUES = [
    *(None, True, False, 0, 1, -1, 2, 3, 0.5, 2.0, -0.0, 1e300, 1e-300, 10**400, math.inf, math.nan),
    *(
        "",
        " ",
        "1",
        "1e-8",
        "1e30",
        "0,5",
        "nan",
        "inf",
        "none",
        "None",
        "false",
        "mean",
        "softmax",
        "Dice",
        "größe",
    ),
    *(
        [],
        [1, 2],
        [0.5],
        [None],
        ["a"],
        [[1]],
        {},
        {"name": "Dice"},
        {1: 2},
        {"name": None},
        {"name": ["HD"]},
    ),
    *(b"Dice", {1}, datetime.date(2020, 1, 1)),
]
IMAGE = torch.rand(2, 1, 12, 12, generator=torch.Generator().manual_seed(0))
CLOUD = IMAGE.view(2, -1, 3)


def any_entry(rng, factories):
    name = rng.choice(list(factories))
    options = [*inspect.signature(factories[name]).parameters, "weight", 1, None]
    return {"name": name, **{rng.choice(options): rng.choice(VALUES) for _ in range(rng.randrange(3))}}


def any_configuration(rng):
    def damaged(value):
        return rng.choice(VALUES) if rng.random() < 0.06 else value

    loss, metric = any_entry(rng, LOSSES), any_entry(rng, METRICS)
    model = {"segmentation_losses": damaged([damaged(loss)]), "loss_reduction": damaged("mean")}
    blocks = {
        "model": model,
        "evaluation_metrics": {"seg": damaged([damaged(metric)])},
        "score_metric": {"name": damaged(metric["name"]), "higher_is_better": damaged(True)},
    }
    return {key: damaged(block) for key, block in blocks.items() if rng.random() < 0.6}


def works(content, call, *arguments):
    """The result, or None after an error that a `raise` of ours, or PyYAML's, explains."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return call(*arguments)
    except yaml.YAMLError:
        return None
    except (ValueError, TypeError) as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        assert "flemme_pc" in frame.filename and frame.line.startswith("raise"), (content, error)
    except Exception as error:
        pytest.fail(f"{content!r} gave {error!r}")


def test_any_value_anywhere():
    loaded = 0
    for seed in range(CASES):
        content = any_configuration(random.Random(seed))
        if (config := works(content, load, content)) is None:
            continue
        loaded += 1
        for step in filter(None, [config.loss, config.evaluator and config.evaluator.update]):
            for batch in (IMAGE, CLOUD):
                works(content, step, batch, batch.flip(0).round())
    assert CASES / 10 < loaded < CASES


def test_any_bytes_in_a_file(tmp_path):
    path, rng = tmp_path / "train.yaml", random.Random(0)
    clean = yaml.safe_dump(
        {
            "model": {"segmentation_losses": [{"name": "Dice", "weight": 2}], "loss_reduction": "sum"},
            "evaluation_metrics": {"seg": [{"name": "HD", "spacing": [1, 2]}]},
            "score_metric": "HD",
        }
    ).encode()
    pieces = [
        *(bytes([byte]) for byte in b"\0\t\n\xff -:[]{}#'?|0"),
        b"&a ",
        b"*a ",
        b"<<: ",
        b"2020-13-45",
        b"0x_",
    ]
    pieces += [
        b"!!%s " % tag for tag in (b"int", b"float", b"bool", b"set", b"binary", b"timestamp", b"pairs")
    ]
    loaded = 0
    for _ in range(CASES // 2):
        text = clean
        for _ in range(rng.randrange(1, 4)):
            at = rng.randrange(len(text))
            text = text[:at] + rng.choice(pieces) + text[at + rng.randrange(4) :]
        path.write_bytes(text)
        loaded += works(text, load, path) is not None
    assert 0 < loaded < CASES // 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("evaluation_metrics: {seg: &a [*a]}", "more than 10,000 values"),
        ("score_metric: &a {name: *a}", "more than 10,000 values"),
        (
            "a0: &a0 [1, 1]\n"
            + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(60))
            + "model: {segmentation_losses: [{name: Dice, weight: *a60}]}",
            "more than 10,000 values",
        ),
        ("model: " + "[" * 600 + "]" * 600, "nested too deeply"),
        ("model: {}\nstarted: 2020-13-45", "train.yaml.*month"),
    ],
    ids=["endless list", "endless mapping", "doubling aliases", "deep", "date"],
)
def test_files_that_would_never_end_are_refused(tmp_path, text, message):
    (tmp_path / "train.yaml").write_text(text)
    with pytest.raises(ValueError, match=message):
        load(tmp_path / "train.yaml")
