import json
import os
from pathlib import Path

import numpy as np
import pytest

from flemme_pc.cli import main

Image = pytest.importorskip("PIL.Image")

TRUTH = np.zeros((20, 24), np.uint8)
TRUTH[4:12, 4:12] = 1
SHIFTED = np.roll(TRUTH, 2, axis=1)  # 48 of 64 pixels overlap


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def compare(capsys, files, *options, status=0):
    for name, array in files.items():
        os.makedirs(Path(name).parent, exist_ok=True)
        np.save(name, array) if name.endswith(".npy") else Image.fromarray(array).save(name)
    x, y = dict.fromkeys(Path(name).parts[0] for name in files)
    assert main(["compare", x, y, "--json", *options]) == status
    out, err = capsys.readouterr()
    return err if status else json.loads(out)


@pytest.mark.parametrize(
    ("name", "prediction", "options"),
    [
        ("x.png", SHIFTED * 255, ""),
        ("x.tif", SHIFTED.astype(np.uint16), ""),
        ("x.png", np.dstack([SHIFTED * 255] * 3), ""),
        ("x.npy", SHIFTED * 0.6 + 0.2, ""),
        ("x.npy", np.stack([1.0 - SHIFTED, SHIFTED]) * 7 - 3.5, ""),
        ("x.png", SHIFTED * 150 + np.arange(24, dtype=np.uint8), "--foreground-above 127"),
    ],
)
def test_masks_however_they_were_saved(name, prediction, options, capsys):
    scores = compare(capsys, {name: prediction, "y.png": TRUTH * 255}, *options.split())["scores"]
    assert scores == pytest.approx({"Dice": 0.75, "mIoU": 0.6, "ACC": 1 - 32 / 480, "HD95": 2})


def test_pictures_equal_scikit_image(capsys):
    metrics = pytest.importorskip("skimage.metrics")
    y = np.random.default_rng(0).integers(0, 256, (20, 24, 3), np.uint8)
    x = y // 2 + 9
    expected = {
        "MSE": metrics.mean_squared_error(y, x),
        "PSNR": metrics.peak_signal_noise_ratio(y, x),
        "SSIM": metrics.structural_similarity(y, x, channel_axis=-1),
    }
    assert compare(capsys, {"x.npy": x, "y.png": y})["scores"] == pytest.approx(expected, rel=1e-5)
    assert compare(capsys, {"x.png": y, "y.png": y})["scores"]["PSNR"] == "inf"


def test_arrays_are_told_from_clouds_by_their_shape(capsys):
    assert "Dice" in compare(capsys, {"x.npy": SHIFTED[:9, :9], "y.npy": TRUTH[:9, :9]})["scores"]
    cloud = np.random.default_rng(0).random((50, 6))
    assert "CD" in compare(capsys, {"x.npy": cloud, "y.npy": cloud})["scores"]
    assert "a point in each column" in compare(capsys, {"x.npy": cloud.T[:3], "y.npy": cloud.T[:3]}, status=1)


def test_faint_scores_are_not_taken_for_classes_but_instances_may_be_many(capsys):
    assert "--foreground-above" in compare(capsys, {"x.png": SHIFTED * 9, "y.png": TRUTH * 255}, status=1)
    files = {"x.png": np.maximum(TRUTH * 200, np.roll(TRUTH, 10, axis=1) * 3), "y.png": TRUTH}
    assert compare(capsys, files, "--metrics", "InstanceAP")["scores"] == {"InstanceAP": 0.5}


def test_options_that_would_do_nothing_or_are_missing_are_named(capsys):
    files = dict.fromkeys(("x.npy", "y.npy"), np.linspace(0, 9, 480).reshape(20, 24))
    assert "PSNR:data_range=255" in compare(capsys, files, status=1)
    assert "is for metrics of masks" in compare(capsys, files, "--foreground-above", "3", status=1)


def test_a_volume_with_spacing(capsys):
    x, y = np.zeros((2, 12, 12, 12))
    x[2, 5, 5] = y[5, 5, 5] = 1
    output = compare(capsys, {"x.npy": x, "y.npy": y}, "--metrics", "HD:spacing=[2.5,1,1],MSE")
    assert output["scores"] == pytest.approx({"HD": 7.5, "MSE": 2 / 12**3})


def test_a_folder_settles_the_class_rule_once_and_reports_infinities(capsys):
    Path("c.yaml").write_text("evaluation_metrics: {seg: [Dice, HD]}")
    files = {"x/a.png": SHIFTED, "y/a.png": TRUTH, "x/b.png": 0 * TRUTH, "y/b.png": 2 * TRUTH}
    output = compare(capsys, files, "--config", "c.yaml")
    assert output["files"]["a.png"]["Dice"] == pytest.approx((0.75 + 400 / 416) / 2)  # with the background
    assert output["scores"]["HD"] == "inf"
    assert output["notes"] == ["HD is infinite or undefined for 1 of 2 pairs"]


@pytest.mark.parametrize(
    ("name", "prediction", "cause"),
    [
        ("x.png", SHIFTED * 150 + np.arange(24, dtype=np.uint8), "--foreground-above"),
        ("x.png", np.dstack([SHIFTED * 255, 0 * SHIFTED, SHIFTED]), "channels of colour"),
        ("x.jpg", SHIFTED * 255, "JPEG changes the values of labels"),
        ("x.png", SHIFTED[1:], "x.png has size (19, 24), but y.png has (20, 24)"),
        ("x.npy", SHIFTED * np.nan, "x.npy: the image holds NaN"),
    ],
)
def test_what_cannot_be_scored_as_a_mask_is_refused(name, prediction, cause, capsys):
    assert cause in compare(capsys, {name: prediction, "y.png": TRUTH}, status=1)


@pytest.mark.parametrize("options", ["--metrics MSE", "--channel-dim 2"])
def test_an_option_says_that_floats_of_three_columns_are_an_image(options, capsys):
    y = np.random.default_rng(0).random((20, 24, 3))
    scores = compare(capsys, {"x.npy": y / 2, "y.npy": y}, *options.split())["scores"]
    assert scores["MSE"] == pytest.approx(np.mean(y**2) / 4)
