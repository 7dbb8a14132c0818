import re
import subprocess
import sys

import numpy as np
import pytest
import torch

import flemme_pc
from flemme_pc import io, shapes
from flemme_pc.cli import info, main
from flemme_pc.demo import data


def write_meshes(folder, count):
    folder.mkdir()
    for i in range(count):
        vertices, triangles = shapes.random_mesh(shapes.FAMILIES[i % 3], i)
        with (folder / f"{i}.obj").open("w") as file:
            np.savetxt(file, 100 * vertices + 7, "v %f %f %f")
            np.savetxt(file, triangles + 1, "f %d %d %d")
    return folder


@pytest.mark.parametrize("source", ["shapes", "meshes"])
def test_the_demo_learns_with_each_loss_and_draws_it(source, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    folder = [str(write_meshes(tmp_path / "meshes", 3))] if source == "meshes" else []
    with monkeypatch.context() as patch:
        if source == "shapes":  # as after a plain install
            patch.setitem(sys.modules, "matplotlib", None)
        assert main(["demo", *folder, "--steps", "80", "--points", "128"]) == 0
    out, err = capsys.readouterr()
    before, *after = np.array(re.findall(r"(?m)^(?:before|after) \w+ +(\S+) +(\S+)", out), float)
    assert len(after) == 2 and (after < 0.6 * before).all()
    assert err.count("80/80") >= 2
    red, _, blue = io.read_image("flemme_pc_demo.png").astype(int)
    inputs, chamfer, emd = np.split(red - blue, 3)
    assert abs(inputs).max() < 60 and (chamfer > 60).mean() > 0.01 and (emd < -60).mean() > 0.01


def test_a_large_folder_holds_out_whole_meshes(tmp_path):
    folder = write_meshes(tmp_path / "meshes", 100)
    (folder / "broken.stl").touch()
    with pytest.warns(UserWarning, match=r"skipped .*broken\.stl: the file is empty"):
        clouds = data.from_meshes(folder, 16, seed=0)
    assert "100 of the 101 meshes" in clouds.description and "10 of them held out" in clouds.description
    np.testing.assert_allclose(np.linalg.norm(clouds.held_out, axis=-1).max(axis=-1), 1, rtol=1e-5)


def test_the_demo_refuses_before_it_trains(tmp_path, capsys):
    assert main(["demo", str(tmp_path)]) == 1
    assert "holds no readable mesh" in capsys.readouterr().err
    with pytest.raises(SystemExit, match="2"):
        main(["demo", "--output", str(tmp_path / "nowhere" / "a.png")])
    assert "there is no folder" in capsys.readouterr().err


def test_info(capsys):
    assert main(["info"]) == 0
    out = capsys.readouterr().out
    assert torch.__version__ in out and flemme_pc.backends()["cpu"] in out


def test_the_device_check_notices_wrong_neighbours(device, monkeypatch):
    assert info.find_fault(device) is None
    norms = iter([2, 1])
    search = info.nearest_both_ways
    monkeypatch.setattr(info, "nearest_both_ways", lambda x, y: search(x, y, norm=next(norms)))
    assert "neighbours of 1000 points differ" in info.find_fault(device)


@pytest.mark.parametrize("command", ["", "compare", "demo", "info"])
def test_help_imports_no_torch(command):
    line = [sys.executable, "-X", "importtime", "-m", "flemme_pc", *command.split(), "--help"]
    result = subprocess.run(line, capture_output=True, text=True, check=True)
    assert result.stdout.startswith("usage: flemme-pc")
    assert "argparse" in result.stderr and not re.search(r"\| +(torch|numpy)\b", result.stderr)
