"""Whether the files given to `compare` are clouds or images. Extensions tell, except NumPy's."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from flemme_pc.cli.arguments import CLOUD_METRICS, IMAGE_METRICS
from flemme_pc.cli.images import has_few_classes
from flemme_pc.cli.options import CompareOptions
from flemme_pc.io.arrays import ARRAY_SUFFIXES, load_array
from flemme_pc.io.images import IMAGE_SUFFIXES
from flemme_pc.io.points import POINT_SUFFIXES

_CLOUD_OPTIONS = ("threshold", "normalize", "samples", "vertices", "plot")
_IMAGE_OPTIONS = ("foreground_above", "channel_dim")
# x, y and z alone, or with an intensity, normals or colours.
_MOST_CLOUD_COLUMNS = 10


def are_clouds(
    xs: Sequence[Path], ys: Sequence[Path], by_metrics: bool | None, options: CompareOptions
) -> bool:
    """`by_metrics` is whether the chosen metrics take clouds, or None if there are none."""
    arrays, clouds, images = _by_kind(ys)
    if by_metrics is not None and (arrays or (clouds and images)):
        return by_metrics
    for path in arrays if len(arrays) > max(clouds, images) else ():
        try:
            array = load_array(path)
        except (ValueError, OSError):  # reported when its pair is scored
            continue
        if not _may_be_a_stack(array):
            return _looks_like_cloud(array)
        if _given(_IMAGE_OPTIONS, options) or 2 * _by_kind(xs)[2] > len(xs):
            return False
        if _given(_CLOUD_OPTIONS, options):
            return True
        raise ValueError(
            f"{path} has shape {array.shape}, which may be {math.prod(array.shape[:-2])} clouds "
            f"or one image: give --metrics, such as {CLOUD_METRICS} or {IMAGE_METRICS}"
        )
    return clouds >= images


def check_options(of_clouds: bool, options: CompareOptions) -> None:
    for option in _given(_IMAGE_OPTIONS if of_clouds else _CLOUD_OPTIONS, options):
        raise ValueError(f"--{option.replace('_', '-')} does not apply to {kind_name(of_clouds)}")


def kind_name(of_clouds: bool) -> str:
    return "point clouds" if of_clouds else "images"


def _given(names: Sequence[str], options: CompareOptions) -> list[str]:
    values = vars(options)
    return [name for name in names if values[name] is not None and values[name] is not False]


def _by_kind(paths: Sequence[Path]) -> tuple[list[Path], int, int]:
    """The NumPy files, and how many of the others are clouds and images."""
    arrays = [path for path in paths if path.suffix.lower() in ARRAY_SUFFIXES]
    clouds = sum(path.suffix.lower() in POINT_SUFFIXES for path in paths) - len(arrays)
    images = sum(path.suffix.lower() in IMAGE_SUFFIXES for path in paths) - len(arrays)
    return arrays, clouds, images


def _may_be_a_stack(array: np.ndarray) -> bool:
    """(K, N, 3) is also the shape of a colour image. Wider, flat and transposed clouds count too."""
    if math.prod(array.shape[:-2]) < 2 or array.dtype.kind not in "fi":
        return False
    has_short_axis = 2 <= array.shape[-1] <= _MOST_CLOUD_COLUMNS or array.shape[-2] == 3
    return has_short_axis and not has_few_classes(array)


def _looks_like_cloud(array: np.ndarray) -> bool:
    """Also true of flat and transposed clouds, so that they are refused instead of scored as images."""
    shape = array.shape[1:] if array.ndim == 3 and len(array) == 1 else array.shape
    if len(shape) != 2:
        return bool(array.dtype.names)
    return shape[1] == 3 or (array.dtype.kind == "f" and min(shape) <= _MOST_CLOUD_COLUMNS)
