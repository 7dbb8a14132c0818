import csv
import json
import os
import shutil
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment
from scipy.spatial import KDTree, distance

from flemme_pc import io, ops, shapes
from flemme_pc.cli import main

X, Y = shapes.sample_shapes(2, 200).astype(np.float64)
SQUARE = "v 0 0 {0}\nv 1 0 {0}\nv 1 1 {0}\nv 0 1 {0}\nf 1 2 3 4\n"


def by_scipy(x, y, threshold=0.01):
    a, b = KDTree(y).query(x)[0], KDTree(x).query(y)[0]
    precision, recall = np.mean(a < threshold), np.mean(b < threshold)
    return {
        "CD": (a.mean() + b.mean()) / 2,
        "CD-L2": np.mean(a**2) + np.mean(b**2),
        "FScore": 2 * precision * recall / (precision + recall or 1),
        "Hausdorff": max(a.max(), b.max()),
    }


def compare(capsys, *arguments):
    assert main(["compare", *map(str, arguments), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", X)
    np.savetxt("y.xyz", Y)


@pytest.fixture
def folders():
    for folder in ("x/sub", "y/sub"):
        os.makedirs(folder)
    for name, shift in [("a", 0), ("sub/a", 1), ("=1+1", 2)]:
        np.save(f"x/{name}.npy", X + shift)
        np.savetxt(f"y/{name}.xyz", Y)
    Path("x/.DS_Store").touch()
    return {f"{name}.npy": by_scipy(X + shift, Y) for name, shift in [("a", 0), ("sub/a", 1), ("=1+1", 2)]}


def test_two_files(capsys):
    scores = compare(capsys, "x.npy", "y.xyz", "--threshold", 0.1)["scores"]
    assert scores == pytest.approx(by_scipy(X, Y, 0.1))
    assert main(["compare", "x.npy", "y.xyz"]) == 0
    name, value = capsys.readouterr().out.splitlines()[0].split()
    assert (name, float(value)) == ("CD", pytest.approx(scores["CD"], rel=1e-5))


@pytest.mark.skipif("FLEMME_PC_DATA" not in os.environ, reason="FLEMME_PC_DATA is not set")
@pytest.mark.parametrize(
    "names", [("room_scan1.pcd", "room_scan2.pcd"), ("lidar_source.ply", "lidar_target.ply")]
)
def test_real_scans_equal_scipy(names, capsys):
    paths = [Path(os.environ["FLEMME_PC_DATA"], "scans", name) for name in names]
    expected = by_scipy(*map(io.read_points, paths))
    assert compare(capsys, *paths)["scores"] == pytest.approx(expected, rel=1e-7)


def test_metrics_with_options_and_from_a_config(capsys):
    costs = distance.cdist(X, Y)
    expected = {
        "EMD": costs[linear_sum_assignment(costs)].mean(),
        "FScore": by_scipy(X, Y, 0.1)["FScore"],
        "FScore_2": by_scipy(X, Y, 0.2)["FScore"],
    }
    listed = "emd, FScore:threshold=1e-1,FScore"
    scores = compare(capsys, "x.npy", "y.xyz", "--metrics", listed, "--threshold", 0.2)["scores"]
    assert scores == pytest.approx(expected)
    Path("c.yaml").write_text(
        "evaluation_metrics:\n  seg: [Dice]\n"
        "  recon: [EMD, {name: FScore, threshold: 0.1}, {name: FScore, threshold: 0.2}]"
    )
    output = compare(capsys, "x.npy", "y.xyz", "--config", "c.yaml")
    assert output["scores"] == pytest.approx(expected)
    assert "left out, as they do not score point clouds: Dice" in output["notes"]


def test_survey_coordinates_with_and_without_normalizing(capsys):
    for name, cloud in (("x.csv", X), ("y.csv", Y)):
        np.savetxt(name, 3 * cloud + (665187, 5648349, 241), delimiter=",")
    assert compare(capsys, "x.csv", "y.csv")["scores"] == pytest.approx(by_scipy(3 * X, 3 * Y))
    radius = np.linalg.norm(Y - (Y.min(0) + Y.max(0)) / 2, axis=1).max()
    scores = compare(capsys, "x.csv", "y.csv", "--normalize")["scores"]
    assert scores == pytest.approx(by_scipy(X / radius, Y / radius))


def test_placeholders_are_dropped_and_counted(capsys):
    np.save("x.npy", np.vstack([X, np.full((7, 3), np.nan)]))
    output = compare(capsys, "x.npy", "y.xyz")
    assert output["scores"] == pytest.approx(by_scipy(X, Y))
    assert "x.npy: dropped 7 of 207 points as NaN or infinite" in output["notes"]


def test_meshes_are_sampled_by_area_and_clouds_thinned_on_request(capsys):
    Path("square.obj").write_text(SQUARE.format(0))
    np.savetxt("centre.xyz", [(0.5, 0.5, 0)])
    output = compare(capsys, "square.obj", "centre.xyz")
    assert output["scores"]["CD-L2"] == pytest.approx(1 / 6, rel=0.01)  # twice the variance of a uniform
    assert "meshes are sampled by area, 100000 points each" in output["notes"]
    assert compare(capsys, "square.obj", "centre.xyz", "--vertices")["scores"]["CD-L2"] == pytest.approx(1)
    assert compare(capsys, "square.obj", "square.obj", "--metrics", "EMD")["scores"] == {"EMD": 0}
    thinned = compare(capsys, "x.npy", "centre.xyz", "--samples", 1)["scores"]
    assert thinned["CD"] == pytest.approx(thinned["Hausdorff"])


def test_the_plot_is_written_for_a_single_point_and_in_other_formats(capsys):
    pytest.importorskip("matplotlib")
    np.save("x.npy", X[:1])
    compare(capsys, "x.npy", "x.npy", "--plot", "errors.PDF")
    assert Path("errors.PDF").read_bytes().startswith(b"%PDF")


def test_the_plot_takes_the_neighbours_that_were_scored(capsys):
    pytest.importorskip("matplotlib")
    with mock.patch.object(ops, "nearest", wraps=ops.nearest) as search:
        compare(capsys, "x.npy", "y.xyz", "--plot", "errors.svg")
    assert search.call_count == 1 and Path("errors.svg").exists()


def test_folders_give_a_row_per_file_and_the_mean(folders, capsys):
    output = compare(capsys, "x", "y")
    assert output["files"] == {name: pytest.approx(scores) for name, scores in folders.items()}
    assert output["scores"]["CD"] == pytest.approx(np.mean([scores["CD"] for scores in folders.values()]))


def test_bad_files_fail_the_status_but_cost_no_other_row(folders, capsys):
    shutil.copy("x.npy", "x/alone.npy")
    shutil.copy("x.npy", "x/b;=2.npy")
    Path("y/b;=2.ply").touch()
    assert main(["compare", "x", "y", "--csv", "--metrics", "CD"]) == 1
    out, err = capsys.readouterr()
    rows = {row["file"]: row["CD"] for row in csv.DictReader(out.splitlines())}
    assert list(rows) == ["'=1+1.npy", "a.npy", "alone.npy", "b;=2.npy", "sub/a.npy", "mean of 3 scored"]
    assert float(rows["sub/a.npy"]) == pytest.approx(folders["sub/a.npy"]["CD"])
    assert rows["alone.npy"] == "" and '"b;=2.npy"' in out
    assert err.splitlines() == [
        "flemme-pc: error: x/alone.npy has no partner in y",
        "flemme-pc: error: y/b;=2.ply: the file is empty",
    ]


def test_one_name_with_two_extensions_pairs_by_extension(folders, capsys):
    np.savetxt("x/a.xyz", Y)
    assert main(["compare", "x", "y", "--json"]) == 1
    output = json.loads(capsys.readouterr().out)
    assert output["files"]["a.xyz"]["CD"] == 0 and list(output["errors"]) == ["a.npy"]


def test_the_plot_shows_where_the_error_is(capsys):
    image = pytest.importorskip("matplotlib.image")
    line = np.linspace((0, 0, 0), (1, 0, 0), 100)
    np.save("$x^$.npy", line)
    np.save("y.npy", line[:50])
    compare(capsys, "$x^$.npy", "y.npy", "--plot", "errors.png", "--up", "y", "--view", 0, 0)
    pixels = image.imread("errors.png")
    panels = pixels[: int(0.7 * len(pixels))]
    is_red, is_blue = (
        np.array_split((panels[..., i] - panels[..., 2 - i] > 0.3).any(axis=0), 8) for i in (0, 2)
    )
    assert is_blue[0].any() and is_red[3].any() and is_blue[4].any()
    assert not (is_red[0].any() or is_blue[3].any() or np.concatenate(is_red[4:]).any())


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("x.npy nowhere.ply", "nowhere.ply: No such file"),
        ("x.npy .", "two files or two folders"),
        ("x.npy y.xyz --metrics Hausdorf", "Did you mean 'Hausdorff'"),
        ("x.npy y.xyz --metrics CD,Dice", "cannot score point clouds with Dice"),
        ("x.npy y.xyz --metrics FScore:0.1", "NAME:option=value"),
        ("x.npy y.xyz --metrics CD --threshold 1", "--threshold is for FScore"),
        ("x.npy y.xyz --threshold -1", "threshold must be"),
        ("x.npy y.xyz --config y.xyz", "y.xyz: the configuration must be a mapping"),
        ("x.npy y.xyz --device tpu9", "--device"),
        ("x.npy y.xyz --channel-dim 0", "does not apply to point clouds"),
        ("x.npy y.xyz --plot a.png", "flemme_pc[plot]"),
        (". . --plot a.png", "two files, not folders"),
    ],
)
def test_an_error_is_one_line(arguments, cause, capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert main(["compare", *arguments.split()]) == 1
    out, err = capsys.readouterr()
    assert out == "" and err.count("\n") == 1 and cause in err


@pytest.mark.parametrize(
    "stack",
    [
        shapes.sample_shapes(8, 64),
        np.tile(shapes.sample_shapes(8, 64), 2),
        shapes.sample_shapes(8, 64).swapaxes(1, 2),
        np.rint(100 * shapes.sample_shapes(8, 64)).astype(int),
        shapes.sample_shapes(8, 64).reshape(2, 4, 64, 3),
    ],
    ids=["plain", "normals", "transposed", "voxels", "batches"],
)
def test_a_stack_of_clouds_is_never_taken_for_an_image(stack, capsys):
    np.save("x.npy", stack)
    assert main(["compare", "x.npy", "x.npy"]) == 1
    assert "may be 8 clouds or one image: give --metrics" in capsys.readouterr().err


def test_stacks_pair_up_cloud_by_cloud(capsys):
    np.save("x.npy", [X, X + 1, X * np.nan])
    np.savez("y.npz", points=[Y, 2 * Y, Y])
    assert main(["compare", "x.npy", "y.npz", "--threshold", "0.01", "--json"]) == 1
    output = json.loads(capsys.readouterr().out)
    expected = {"x.npy[0]": by_scipy(X, Y), "x.npy[1]": by_scipy(X + 1, 2 * Y)}
    assert output["files"] == {name: pytest.approx(scores) for name, scores in expected.items()}
    assert output["errors"] == {"x.npy[2]": "x.npy[2]: every point is NaN or infinite"}
    assert main(["compare", "x.npy", "y.xyz", "--metrics", "CD"]) == 1
    assert "x.npy holds 3 and y.xyz 1" in capsys.readouterr().err
