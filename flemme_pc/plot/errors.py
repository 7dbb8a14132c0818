"""A figure of two clouds, each point coloured by its distance to the other cloud."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import Figure

from flemme_pc.plot.render import View, render

_PANEL_PIXELS = 1000
_PANEL_INCHES = 5.0
# Strong at both ends, so that neither exact points nor the worst ones fade into the white page.
_COLOURS = ListedColormap(colormaps["turbo"](np.linspace(0.06, 0.95, 256)))
# The colour scale ends at this percentile, so that a few outliers do not flatten it.
_SCALE_PERCENTILE = 95
_FRAME_PERCENTILES = (1.5, 98.5)


class Panel(NamedTuple):
    title: str
    points: np.ndarray
    errors: np.ndarray


def default_view(points: np.ndarray) -> View:
    """Scans are flat and have z up; models, by convention, have y up."""
    low, high = np.percentile(points, _FRAME_PERCENTILES, axis=0)
    x, y, z = high - low
    return View("z", 90 if x > y else 0, 55) if z < min(x, y) / 2 else View()


def save_error_figure(path: Path, panels: Sequence[Panel], view: View, caption: str, unit: str) -> None:
    """Write the panels with one view and one colour scale, in the format of the path's extension."""
    origin = np.median(panels[-1].points, axis=0).astype(np.float64)
    projected = [view.project(panel.points - origin) for panel in panels]
    frame = _frame(np.concatenate(projected)[:, :2])
    errors = np.concatenate([panel.errors for panel in panels])
    scale = Normalize(0, np.percentile(errors, _SCALE_PERCENTILE) or errors.max() or 1)

    width, height = frame[1] - frame[0]
    inches = (_PANEL_INCHES * len(panels), _PANEL_INCHES * height / width + 1.4)
    figure = Figure(inches, dpi=_PANEL_PIXELS / _PANEL_INCHES, layout="constrained")
    axes = figure.subplots(1, len(panels))
    for panel, points, ax in zip(panels, projected, axes, strict=True):
        radius = np.clip(0.45 * _PANEL_PIXELS / np.sqrt(len(points)), 1.2, 8)
        ax.imshow(render(points, _COLOURS(scale(panel.errors))[:, :3], frame, _PANEL_PIXELS, radius))
        ax.set_title(f"{panel.title}, {len(points):,} points", size=10, parse_math=False)
        ax.set_axis_off()
        if hidden := ((points[:, :2] < frame[0]) | (points[:, :2] > frame[1])).any(axis=1).sum():
            remark = f"{hidden:,} distant points are out of view"
            ax.text(0.5, -0.01, remark, transform=ax.transAxes, ha="center", va="top", size=6, color="0.4")
    bar = figure.colorbar(
        ScalarMappable(scale, _COLOURS), ax=axes, location="bottom", shrink=0.45, aspect=40, extend="max"
    )
    bar.set_label(f"distance to the nearest point of the other cloud ({unit})", size=9)
    bar.ax.tick_params(labelsize=8)
    figure.suptitle(caption, size=11, parse_math=False, wrap=True)
    figure.savefig(path)


def _frame(points: np.ndarray) -> np.ndarray:
    """The corners of a box around all but distant strays, between half and 1.2 times as high as wide."""
    low, high = np.percentile(points, _FRAME_PERCENTILES, axis=0)
    slack = 0.15 * (high - low)
    least, most = points.min(axis=0), points.max(axis=0)
    # Cut only a side where that gains much, so that a model keeps its thin extremities.
    low = np.where(least < low - 2.5 * slack, low - slack, least)
    high = np.where(most > high + 2.5 * slack, high + slack, most)
    width, height = high - low if (high > low).any() else (1, 1)
    half = 0.52 * np.array([max(width, height / 1.2), max(height, width / 2)])
    return (low + high) / 2 + np.array([-half, half])
