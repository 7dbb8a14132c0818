"""The parts of gpu_model.py. They run on the tests' emulator."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[2] / "tests"))
