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

    far_to_near = np.argsort(projected[:, 2])
    pixels = (projected[far_to_near, :2] - (frame[0, 0], frame[1, 1])) * (1, -1) * (columns / span[0])
    shown = ((pixels >= 0) & (pixels < (columns, rows))).all(axis=1)
    column, row = pixels[shown].astype(np.intp).T
    # Each pixel holds the depth rank of the nearest point, counted from 1, so that a maximum hides the rest.
    centres = np.zeros((rows + 2 * reach, columns + 2 * reach), np.int32)
    np.maximum.at(centres, (row + reach, column + reach), np.arange(1, len(row) + 1, dtype=np.int32))

    ranks, light = np.zeros((rows, columns), np.int32), np.ones((rows, columns), np.float32)
    for down, across in np.ndindex(2 * reach + 1, 2 * reach + 1):
        offset = (np.array([down, across]) - reach) / (radius * _OVERSAMPLING)
        if offset @ offset <= 1:
            shifted = centres[down : down + rows, across : across + columns]
            light[shifted > ranks] = 1 - relief * np.linalg.norm(offset - 0.35) ** 2 / 2.25
            np.maximum(ranks, shifted, out=ranks)
    palette = np.concatenate([np.ones((1, 3)), colours[far_to_near[shown]]], dtype=np.float32)
    image = palette[ranks] * light[..., None]
    return image.reshape(height, _OVERSAMPLING, width, _OVERSAMPLING, 3).mean(axis=(1, 3))
