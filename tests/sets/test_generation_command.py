import csv
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from set_oracles import true_scores

from flemme_pc import ops, shapes
from flemme_pc.cli import main
from flemme_pc.metrics import JSD

GENERATED, REFERENCE = shapes.sample_shapes(7, 48, seed=1) / 2, shapes.sample_shapes(7, 48, seed=2) / 2
SQUARE = "v 0 0 {0}\nv 1 0 {0}\nv 1 1 {0}\nv 0 1 {0}\nf 1 2 3 4\n"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("generated.npy", GENERATED)
    Path("reference/more").mkdir(parents=True)
    for number, cloud in enumerate(REFERENCE[:4]):
        np.savetxt(f"reference/{number}.XYZ", cloud)
    np.savez("reference/more/stack.npz", REFERENCE[4:])


def generation(capsys, *options, sets=("generated.npy", "reference")):
    assert main(["generation", *sets, *options]) == 0
    output = capsys.readouterr().out
    return json.loads(output) if "--json" in options else output


def assert_scores(scores, generated, reference):
    assert list(scores) == ["CD-L2", "EMD", "JSD"]
    for name in ("CD-L2", "EMD"):
        expected = dict(zip(("mmd", "cov", "nna"), true_scores(name, generated, reference), strict=True))
        assert scores[name] == pytest.approx(expected, rel=1e-6)


def test_a_stack_against_a_folder(capsys):
    output = generation(capsys, "--json")
    assert_scores(output["scores"], GENERATED, REFERENCE)
    assert output["scores"]["JSD"] == JSD()(GENERATED, REFERENCE)
    assert output["notes"] == ["7 generated and 7 reference clouds"]


def test_the_table_and_the_csv(capsys):
    expected = [*true_scores("CD", GENERATED, REFERENCE), JSD()(GENERATED, REFERENCE)]
    header, row = csv.reader(generation(capsys, "--distance", "cd", "--csv").splitlines())
    assert header == ["distance", "MMD", "COV", "1-NNA", "JSD"] and row[0] == "CD"
    assert list(map(float, row[1:])) == pytest.approx(expected)
    words = generation(capsys, "--distance", "cd").split()
    assert words[:5] == [*header[:4], "CD"] and words[8] == "JSD"
    assert list(map(float, words[5:8] + words[9:10])) == pytest.approx(expected, rel=1e-5)


def test_several_distances_share_one_search(capsys, monkeypatch):
    searches, search = [], ops.nearest_of_selection
    monkeypatch.setattr(ops, "nearest_of_selection", lambda *given: searches.append(given) or search(*given))
    scores = generation(capsys, "--distance", "CD-L1,Hausdorff,DCD:alpha=5", "--json")["scores"]
    assert len(searches) == 1
    assert list(scores["DCD"].values()) == pytest.approx(true_scores("DCD", GENERATED, REFERENCE, alpha=5))


def test_normalizing_makes_room_for_jsd(capsys):
    np.save("generated.npy", GENERATED * 10 + 3)
    output = generation(capsys, "--json")
    assert "JSD" not in output["scores"] and output["notes"][-1].startswith("no JSD")
    scores = generation(capsys, "--json", "--normalize")["scores"]
    assert_scores(scores, shapes.to_unit_ball(GENERATED), shapes.to_unit_ball(REFERENCE))


def test_meshes_and_placeholders_are_noted(capsys):
    Path("meshes").mkdir()
    for height in (0, 5):
        Path(f"meshes/{height}.obj").write_text(SQUARE.format(height))
    output = generation(capsys, "--json", "--samples", "200", sets=("meshes", "meshes"))
    assert "meshes are sampled by area, 200 points each" in output["notes"]
    assert 0 < output["scores"]["EMD"]["mmd"] < 0.2  # each is sampled afresh

    padded = np.pad(GENERATED[:2], ((0, 0), (0, 2), (0, 0)), constant_values=np.nan)
    np.save("generated.npy", padded)
    output = generation(capsys, "--json")
    assert_scores(output["scores"], GENERATED[:2], REFERENCE)
    assert "generated.npy[1]: dropped 2 of 50 points as NaN or infinite" in output["notes"]
    assert "the sets differ in size, which biases COV and 1-NNA" in output["notes"]


def test_every_bad_file_is_named_and_nothing_is_scored(capsys):
    Path("reference/empty.ply").touch()
    np.save("generated.npy", GENERATED.transpose(0, 2, 1))
    assert main(["generation", "generated.npy", "reference"]) == 1
    output, errors = capsys.readouterr()
    first, second = errors.splitlines()
    assert not output and "generated.npy: shape (3, 48)" in first and "empty.ply: the file is empty" in second


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["missing", "reference"], "missing: No such file"),
        (["reference/0.XYZ", "reference"], "holds one cloud"),
        (["generated.npy", "reference", "--distance", "CDL2"], "Did you mean 'CD-L2'"),
        (["generated.npy", "reference", "--distance", ","], "--distance must name"),
    ],
)
def test_errors_are_one_line(capsys, arguments, cause):
    assert main(["generation", *arguments]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line


@pytest.mark.skipif(not torch.distributed.is_available(), reason="torch lacks torch.distributed")
def test_under_torchrun(capsys, real_device):
    """The command starts its own processes, which the emulator cannot follow."""
    torchrun = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1"]
    torchrun += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
    options = ["--json", f"--device={real_device}"]
    command = [sys.executable, *torchrun, "-m", "flemme_pc", "generation", "generated.npy", "reference"]
    finished = subprocess.run([*command, *options], capture_output=True, text=True, timeout=120)
    assert finished.returncode == 0, finished.stderr
    assert json.loads(finished.stdout) == generation(capsys, *options)
