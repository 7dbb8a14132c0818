"""Moving and scaling clouds into the unit ball."""

import numpy as np
from numpy.typing import ArrayLike


def to_unit_ball(points: ArrayLike, reference: ArrayLike | None = None) -> np.ndarray:
    """Move and scale `points` so that `reference`, centred on its bounding box, fills the unit ball.

    Args:
        points: (..., N, D) floating-point clouds.
        reference: (..., M, D) clouds that set the centre and the scale; `points` itself by default.

    Example:
        >>> to_unit_ball(np.array([[2.0, 1.0], [3.0, 1.0], [6.0, 1.0]])).tolist()
        [[-1.0, 0.0], [-0.5, 0.0], [1.0, 0.0]]
    """
    points = np.asarray(points)
    coordinates = _by_axis(points, "points")
    bounds = coordinates if reference is None else _by_axis(np.asarray(reference), "reference")
    centre = (bounds.min(axis=-1, keepdims=True) + bounds.max(axis=-1, keepdims=True)) / 2
    radius = np.sqrt(np.square(bounds - centre).sum(axis=-2, keepdims=True).max(axis=-1, keepdims=True))
    if not ((radius > 0) & np.isfinite(radius)).all():
        raise ValueError("cannot scale a cloud into the unit ball: its points coincide or are not finite")
    return ((coordinates - centre) / radius).swapaxes(-1, -2).astype(np.result_type(points, np.float32), "C")


def _by_axis(clouds: np.ndarray, name: str) -> np.ndarray:
    """As (..., D, N) in float64, since NumPy is slow along a short last axis."""
    if clouds.ndim < 2 or clouds.shape[-2] == 0:
        raise ValueError(f"{name} must have shape (..., N, D) with N above 0, got {clouds.shape}")
    return clouds.swapaxes(-1, -2).astype(np.float64, "C")
