"""Finds an nvcc for the emulator. As a script, it fetches one from PyPI if there is none."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

# Torch pins its own versions of NVIDIA's packages, so these get a folder apart from the environment.
_FETCHED = Path(__file__).resolve().parents[2] / "build" / "nvcc"
_REQUIREMENT = "cuda-toolkit[nvcc,cccl]==13.0.*"


def _knows_both_cards(nvcc):
    listed = subprocess.run([nvcc, "--list-gpu-arch"], capture_output=True, text=True).stdout
    return {"compute_75", "compute_90"} <= set(listed.split())


def find():
    """The first that suits of CUDACXX, CUDA_HOME's, the PATH's and a fetched one; or None."""
    home = os.getenv("CUDA_HOME")
    candidates = os.getenv("CUDACXX"), home and f"{home}/bin/nvcc", "nvcc", _FETCHED / "nvidia/cu13/bin/nvcc"
    programs = filter(None, map(shutil.which, filter(None, candidates)))
    return next((Path(program) for program in programs if _knows_both_cards(program)), None)


if __name__ == "__main__" and sys.platform == "linux" and not find():
    # If this fails, the tests that need nvcc say so and are skipped.
    subprocess.run([sys.executable, "-m", "pip", "install", "--upgrade", "--target", _FETCHED, _REQUIREMENT])
