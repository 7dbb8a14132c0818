"""What may import what, and that objects which version 0.1.0 pickled still open."""

import os
import subprocess
import sys
from pathlib import Path

import flemme_pc

# Every loss and metric, an evaluator that has seen a sample, and the kinds of result, as 0.1.0 pickled them.
OLD_PICKLE = Path(__file__).with_name("version_0_1_0.pickle")


def run_alone(program):
    """In a new process, where nothing has been imported yet."""
    environment = os.environ | {"PYTHONPATH": str(Path(flemme_pc.__file__).parents[1])}
    result = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout.split()


def test_metrics_import_no_loss():
    modules = run_alone("import sys, flemme_pc.metrics; print(*sys.modules)")
    assert "flemme_pc.metrics" in modules and "flemme_pc.losses" not in modules


def test_old_pickles_open_and_work():
    printed = run_alone(
        f"""
import pathlib, pickle, torch
old = pickle.loads(pathlib.Path({str(OLD_PICKLE)!r}).read_bytes())
x, y = torch.tensor([[0.0], [4.0]]), torch.tensor([[5.0], [2.0]])
old["evaluator"].update([[1, 1]], [[1, 1]])
print(old["losses"]["EMD"](x, y).item(), old["metrics"]["EMD"](x, y), old["evaluator"].compute()["Dice"])
print(*(type(each).__name__ for each in old["results"]))
"""
    )
    assert printed[:3] == ["1.5", "1.5", "0.75"]
    assert printed[3:] == [
        "Neighbors",
        "Matching",
        "Mesh",
        "ThresholdTable",
        "Summary",
        "BestCheckpoint",
        "JSD",
    ]
