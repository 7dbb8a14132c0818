"""A small orthographic renderer that draws each point as a disc, nearest on top."""

from typing import NamedTuple

import numpy as np

# Images are drawn this many times too large, then averaged down, which smooths the discs' edges.
_OVERSAMPLING = 2


class View(NamedTuple):
    """The axis that points up, and the camera's direction in degrees."""

    up: str = "y"
    azimuth: float = 35.0
    elevation: float = 22.0

    def project(self, points: np.ndarray) -> np.ndarray:
        """(N, 3) points as (right, up, towards the camera)."""
        turn, tilt = np.radians([self.azimuth, self.elevation])
        right = np.array([np.cos(turn), 0, -np.sin(turn)])
        towards = np.array([np.sin(turn) * np.cos(tilt), np.sin(tilt), np.cos(turn) * np.cos(tilt)])
        camera = np.stack([right, np.cross(towards, right), towards], axis=1)
        return points @ np.roll(camera, "xyz".index(self.up) - 1, axis=0)


def render(
    projected: np.ndarray,
    colours: np.ndarray,
    frame: np.ndarray,
    width: int,
    radius: float,
    relief: float = 0,
) -> np.ndarray:
    """An (H, width, 3) image of points on white, with values from 0 to 1.

    Args:
        projected: (N, 3) from `View.project`.
        colours: (N, 3) from 0 to 1.
        frame: the lower left and the upper right corner of what is shown.
        radius: of a disc, in pixels.
        relief: from 0 for flat discs to 1 for strongly shaded balls.
    """
    span = frame[1] - frame[0]
    height = max(round(width * span[1] / span[0]), 1)
    reach = int(radius * _OVERSAMPLING)
    rows, columns = height * _OVERSAMPLING, width * _OVERSAMPLING

    pixels = (projected[:, :2] - (frame[0, 0], frame[1, 1])) * (1, -1) * (columns / span[0])
    across, down = pixels.T
    shown = np.flatnonzero((across >= 0) & (across < columns) & (down >= 0) & (down < rows))
    far_to_near = shown[np.argsort(projected[shown, 2])]
    # Pixels are numbered along the rows of a canvas that has room for the discs at its edge.
    stride = columns + 2 * reach
    column, row = pixels[far_to_near].astype(np.intp).T + reach
    disc = np.argwhere(np.ones((2 * reach + 1,) * 2)) - reach
    disc = disc[np.hypot(*disc.T) <= radius * _OVERSAMPLING]
    canvas = _stamp((rows + 2 * reach) * stride, row * stride + column, disc @ (stride, 1))
    codes = canvas.reshape(-1, stride)[reach : reach + rows, reach : reach + columns]

    palette = np.concatenate([np.ones((1, 3)), colours[far_to_near]], dtype=np.float32)
    from_highlight = disc / (radius * _OVERSAMPLING) + 0.35
    light = 1 - relief * np.square(from_highlight, dtype=np.float32).sum(axis=1) / 2.25
    image = np.zeros((height, width, 3), np.float32)
    for i, j in np.ndindex(_OVERSAMPLING, _OVERSAMPLING):
        rank, place = np.divmod(codes[i::_OVERSAMPLING, j::_OVERSAMPLING], len(disc))
        image += palette.take(rank, axis=0) * np.where(rank > 0, light.take(place), 1)[..., None]
    return image / _OVERSAMPLING**2


def _stamp(size: int, centres: np.ndarray, disc: np.ndarray) -> np.ndarray:
    """For each pixel, `rank * len(disc) + place in the disc` of the last disc on it. Ranks count from 1."""
    canvas = np.zeros(size, np.int64)
    np.maximum.at(canvas, centres, np.arange(1, len(centres) + 1) * len(disc))
    centres = np.flatnonzero(canvas)  # each once and in order, however many points there are
    codes = canvas[centres]
    for place, offset in enumerate(disc):
        canvas[centres + offset] = np.maximum(canvas[centres + offset], codes + place)
    return canvas
