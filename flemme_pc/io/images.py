"""Images, masks and volumes from PNG, TIFF and NumPy files."""

from os import PathLike
from pathlib import Path

import numpy as np

from flemme_pc.io.arrays import ARRAY_SUFFIXES, load_array
from flemme_pc.io.errors import naming
from flemme_pc.io.pictures import read_picture, read_tiff

IMAGE_SUFFIXES = frozenset((".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", *ARRAY_SUFFIXES))
_MOST_COLOUR_CHANNELS = 4


def read_image(path: str | PathLike, *, labels: bool = False, channel_dim: int | None = None) -> np.ndarray:
    """An image or a volume as (C, H, W) or (C, D, H, W), in the file's dtype.

    An alpha channel that is wholly opaque is dropped.

    Args:
        labels: read a palette's indices, not its colours, and a grey colour image as one channel.
        channel_dim: the channel axis of a TIFF or NumPy array. By default the last or else the first of
            three or more axes, if it is no longer than 4.
    """
    path = Path(path)
    with naming(path):
        suffix = path.suffix.lower()
        if suffix in ARRAY_SUFFIXES:
            image = _channels_first(load_array(path), channel_dim)
        elif suffix in (".tif", ".tiff"):
            image = _without_opaque_alpha(_channels_first(read_tiff(path), channel_dim))
        else:
            image = _without_opaque_alpha(np.moveaxis(np.atleast_3d(read_picture(path, labels)), -1, 0))
        if image.dtype.kind not in "biuf" or image.size == 0:
            raise ValueError(f"expected an image of real numbers, got {image.dtype} of shape {image.shape}")
        is_grey = len(image) == 3 and image.dtype.kind != "f" and (image == image[0]).all()
        return image[:1] if labels and is_grey else image


def _channels_first(array: np.ndarray, channel_dim: int | None) -> np.ndarray:
    if channel_dim is not None and not -array.ndim <= channel_dim < array.ndim:
        raise ValueError(f"channel_dim must be an axis of shape {array.shape}, got {channel_dim}")
    if channel_dim is None and array.ndim >= 3:
        channel_dim = next((axis for axis in (-1, 0) if array.shape[axis] <= _MOST_COLOUR_CHANNELS), None)
    return array[None] if channel_dim is None else np.moveaxis(array, channel_dim, 0)


def _without_opaque_alpha(image: np.ndarray) -> np.ndarray:
    has_alpha = len(image) in (2, 4) and image.dtype.kind == "u"
    return image[:-1] if has_alpha and (image[-1] == np.iinfo(image.dtype).max).all() else image
