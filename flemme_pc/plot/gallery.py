"""Rows of clouds side by side. It needs only NumPy; with matplotlib the rows get labels."""

import struct
import zlib
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from flemme_pc.plot.render import View, render

_PANEL_PIXELS = 260
_LABEL_PIXELS = 50
_DPI = 100
_FRAME = np.array([(-1.05, -1.05), (1.05, 1.05)])
_ROW_COLOURS = np.array([(0.42, 0.46, 0.52), (0.95, 0.5, 0.1), (0.1, 0.5, 0.9)])


def save_gallery(path: Path, rows: Mapping[str, np.ndarray]) -> None:
    """Write a PNG with one row for each (clouds, N, 3) array of clouds in the unit ball."""
    strips = [
        np.hstack([_panel(cloud, _ROW_COLOURS[i % len(_ROW_COLOURS)]) for cloud in clouds])
        for i, clouds in enumerate(rows.values())
    ]
    image = np.rint(np.vstack(strips) * 255).astype(np.uint8)
    if find_spec("matplotlib"):
        image = np.hstack([_labels(list(rows)), image])
    path.write_bytes(_png(image))


def _panel(cloud: np.ndarray, colour: np.ndarray) -> np.ndarray:
    projected = View().project(cloud)
    haze = np.clip(0.25 - 0.45 * projected[:, 2:], 0, 0.7)  # far points fade, which shows depth
    return render(projected, colour + (1 - colour) * haze, _FRAME, _PANEL_PIXELS, radius=3.2, relief=0.6)


def _labels(labels: list[str]) -> np.ndarray:
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    height = _PANEL_PIXELS * len(labels)
    figure = Figure(((_LABEL_PIXELS + 1) / _DPI, (height + 1) / _DPI), _DPI, facecolor="white")
    for i, label in enumerate(labels):
        figure.text(0.6, 1 - (i + 0.5) / len(labels), label, rotation=90, ha="center", va="center", size=16)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.asarray(canvas.buffer_rgba())[:height, :_LABEL_PIXELS, :3]


def _png(image: np.ndarray) -> bytes:
    """An (H, W, 3) uint8 image as a PNG file: three chunks, and rows that each start with filter 0."""
    height, width, _ = image.shape
    chunks = [
        b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0),
        b"IDAT" + zlib.compress(np.pad(image.reshape(height, -1), ((0, 0), (1, 0))).tobytes()),
        b"IEND",
    ]
    framed = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)
