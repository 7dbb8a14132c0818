"""The image examples, run as a user runs them."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from skimage.io import imread, imsave

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def run(monkeypatch, tmp_path, capsys):
    def run_script(name, *arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setenv("MPLBACKEND", "agg")
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return capsys.readouterr().out

    return run_script


def test_the_segmenter_learns_and_keeps_its_best_epoch(run, tmp_path):
    scores = [float(line.split()[3]) for line in run("train_segmenter.py").splitlines()]
    checkpoint = torch.load(tmp_path / "checkpoints" / "ckp_best_score.pth")
    assert checkpoint["best_score"] == pytest.approx(max(scores), abs=1e-4)
    assert scores[checkpoint["epoch"] - 1] == max(scores) > 0.9


def test_built_in_nuclei_are_scored_and_drawn(run, tmp_path):
    assert len(run("score_nuclei.py").splitlines()) == 12
    hit_colour = np.abs(imread(tmp_path / "nuclei.png")[..., :3] - np.array([0, 158, 114])).max(-1) <= 1
    assert hit_colour.mean() > 0.005


def test_folders_of_masks_are_scored(run, tmp_path):
    for folder, rows in [("truth", (0, 1)), ("predicted", (0, 2))]:
        (tmp_path / folder).mkdir()
        for row in rows:
            mask = np.zeros((4, 4), np.uint8)
            mask[row] = 255
            imsave(tmp_path / folder / f"{row}.png", mask, check_contrast=False)
    assert "InstanceAP 0.3333" in run("score_nuclei.py", "truth", "predicted")
