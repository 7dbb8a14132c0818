"""Labelled rows of clouds side by side."""

from collections.abc import Mapping
from itertools import cycle
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from flemme_pc.plot.render import View, render

_PANEL_PIXELS = 260
_LABEL_PIXELS = 50
_FRAME = np.array([(-1.05, -1.05), (1.05, 1.05)])
_ROW_COLOURS = np.array([(0.42, 0.46, 0.52), (0.95, 0.5, 0.1), (0.1, 0.5, 0.9)])


def save_gallery(path: Path, rows: Mapping[str, np.ndarray]) -> None:
    """Write a PNG with one row for each (clouds, N, 3) array of clouds in the unit ball."""
    strips = [
        np.hstack([_label(name), *(_panel(cloud, colour) for cloud in clouds)])
        for (name, clouds), colour in zip(rows.items(), cycle(_ROW_COLOURS))
    ]
    Image.fromarray(np.rint(np.vstack(strips) * 255).astype(np.uint8)).save(path)


def _panel(cloud: np.ndarray, colour: np.ndarray) -> np.ndarray:
    projected = View().project(cloud)
    haze = np.clip(0.25 - 0.45 * projected[:, 2:], 0, 0.7)  # far points fade, which shows depth
    return render(projected, colour + (1 - colour) * haze, _FRAME, _PANEL_PIXELS, radius=3.2, relief=0.6)


def _label(text: str) -> np.ndarray:
    """The text, reading upwards, in a strip as high as a panel."""
    strip = Image.new("RGB", (_PANEL_PIXELS, _LABEL_PIXELS), "white")
    ImageDraw.Draw(strip).text((_PANEL_PIXELS / 2, 30), text, "black", anchor="mm", font_size=22)
    return np.rot90(np.asarray(strip)) / 255
