"""PNG, JPEG and BMP through Pillow, and TIFF through tifffile."""

import logging
import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, UnidentifiedImageError

from flemme_pc.common.extras import require
from flemme_pc.io.errors import MOST_DEFLATE_RATIO, FileError, check_room, decoding

_PNG_BIT_DEPTH_AT = 24
# The most that TIFF's codecs can compress, by their codes: none, LZW, deflate (two codes) and PackBits.
_MOST_TIFF_RATIOS = {1: 1, 5: 2731, 8: MOST_DEFLATE_RATIO, 32946: MOST_DEFLATE_RATIO, 32773: 64}


def read_picture(path: Path, labels: bool) -> np.ndarray:
    """(H, W) or (H, W, C). With `labels`, a palette gives its indices."""
    data = path.read_bytes()
    with decoding("image data"):
        picture = _open_picture(data)
        _check_picture_size(picture, data)
        if labels and picture.format in ("JPEG", "MPO"):
            raise FileError("JPEG changes the values of labels: save them as PNG")
        if picture.mode.startswith("RGB") and ";16" in str(picture.tile):
            raise FileError("16-bit colour would be read as 8-bit: save it as TIFF or NPY")
        is_coded = picture.mode == "CMYK" or (picture.mode == "P" and not labels)
        return np.array(picture.convert("RGB") if is_coded else picture)


def _open_picture(data: bytes) -> Any:
    """Pillow's limit of pixels belongs to the whole process, so only the program may lift it."""
    try:
        return Image.open(BytesIO(data))
    except UnidentifiedImageError as error:
        raise FileError("the file is empty or cut short, or is not an image that Pillow reads") from error
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        # The warning arrives here only where warnings are errors. It starts at half the size of the error.
        limit = (Image.MAX_IMAGE_PIXELS or 0) * (1 if isinstance(error, Warning) else 2)
        raise FileError(
            f"the header declares more than Pillow's limit of {limit:,} pixels. If that is true, save the "
            "image as TIFF or NPY, or set PIL.Image.MAX_IMAGE_PIXELS = None"
        ) from error


def _check_picture_size(picture: Any, data: bytes) -> None:
    """Refuses an image that its file cannot hold, whatever Pillow's limit is."""
    if picture.format in ("PNG", "JPEG", "MPO", "BMP"):
        # Deflate's ratio also bounds JPEG, at best a bit for 64 pixels, and BMP, at best two bytes for 255.
        bits = data[_PNG_BIT_DEPTH_AT] * len(picture.getbands()) if picture.format == "PNG" else 8
        check_room(8 * len(data) * MOST_DEFLATE_RATIO // bits, math.prod(picture.size), "pixels")


def read_tiff(path: Path) -> np.ndarray:
    tifffile = require("tifffile", "files", "reading a TIFF file")
    with path.open("rb") as source, decoding("TIFF"), _failing_on_logged_errors("tifffile"):
        file = tifffile.TiffFile(source)
        if not file.series:
            raise FileError("the file holds no image")
        # Slices that were appended one by one are a series each. A smaller series is a thumbnail.
        first = file.series[0]
        stack = [each for each in file.series if (each.shape, each.dtype) == (first.shape, first.dtype)]
        _check_tiff_size(stack, path.stat().st_size)
        arrays = [each.asarray() for each in stack]
    return arrays[0] if len(arrays) == 1 else np.stack(arrays)


def _check_tiff_size(stack: list[Any], size: int) -> None:
    for series in stack:
        page = series.keyframe
        if ratio := _MOST_TIFF_RATIOS.get(page.compression):
            bits = np.min(page.bitspersample).item()
            check_room(8 * size * ratio // bits, series.size * len(stack), "values")
        if series.dataoffset is not None:  # one uncompressed run, as in ImageJ's stacks
            continue
        for each in series.pages:  # tifffile would fill what is missing with zeros
            if each is None:
                raise FileError("the file is cut short, or some of its pages are in other files")
            check_room(len(each.dataoffsets), math.prod(page.chunked), "strips or tiles")
            ends = map(sum, zip(each.dataoffsets, each.databytecounts, strict=True))
            check_room(size, max(ends), "bytes")


@contextmanager
def _failing_on_logged_errors(library: str) -> Iterator[None]:
    """tifffile only logs a broken chain of pages, and returns those before the break."""
    messages, thread = [], threading.get_ident()

    def keep(record: logging.LogRecord) -> bool:
        is_damage = record.levelno >= logging.ERROR and record.thread == thread
        if is_damage and "Tag" not in record.getMessage():  # a bad tag alone is skipped, and does no harm
            messages.append(record.getMessage())
        return True

    logging.getLogger(library).addFilter(keep)
    try:
        yield
    finally:
        logging.getLogger(library).removeFilter(keep)
    if messages:
        raise ValueError(messages[0])
