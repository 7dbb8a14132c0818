"""What setup.py does before it builds."""

import runpy
import sys
from pathlib import Path
from unittest.mock import patch

import pytest

# These are imported before the test changes the platform under them.
pytest.importorskip("pybind11")
pytest.importorskip("setuptools.command.build_ext")


def test_a_windows_build_stops_and_names_wsl():
    with patch.object(sys, "platform", "win32"), pytest.raises(SystemExit, match="inside WSL"):
        runpy.run_path(str(Path(__file__).parents[2] / "setup.py"))
