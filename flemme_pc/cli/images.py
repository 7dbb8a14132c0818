"""From the files given to a command to the images and masks that its metrics take."""

from collections.abc import Collection
from pathlib import Path

import numpy as np

from flemme_pc.io import read_image
from flemme_pc.metrics import InstanceAP, Metric
from flemme_pc.metrics.images.labels import LabelMetric

# An image with more distinct values than this is taken for a picture, not for labels.
_MOST_CLASSES = 32


def takes_labels(metric: Metric) -> bool:
    return isinstance(metric, LabelMetric | InstanceAP)


def read_images(
    x: Path, y: Path, metrics: Collection[Metric], channel_dim: int | None, foreground_above: float | None
) -> tuple[np.ndarray, np.ndarray]:
    """Both images, channels first. For metrics of labels, integers are label maps and floats are scores."""
    labels = any(map(takes_labels, metrics))
    classes = any(isinstance(metric, LabelMetric) for metric in metrics)
    prediction = read_image(x, labels=labels, channel_dim=channel_dim)
    target = read_image(y, labels=labels)
    if channel_dim is not None and target.shape[1:] != prediction.shape[1:]:
        target = read_image(y, labels=labels, channel_dim=channel_dim)
    for path, image in ((x, prediction), (y, target)):
        if image.dtype.kind == "f" and not np.isfinite(image).all():
            raise ValueError(f"{path}: the image holds NaN or inf")
    if prediction.shape[1:] != target.shape[1:]:
        raise ValueError(f"{x} has size {prediction.shape[1:]}, but {y} has {target.shape[1:]}")
    if not labels:
        return prediction, target
    if foreground_above is not None:
        prediction = prediction > foreground_above
    prediction, target = _as_labels(prediction, x), _as_labels(target, y)
    if classes and prediction.dtype.kind in "iu" and _is_grey_against_mask(prediction, target):
        raise ValueError(f"{x} has shades of grey, but {y} is a mask: give --foreground-above LEVEL")
    return prediction, target


def looks_like_labels(path: Path) -> bool:
    image = read_image(path, labels=True)
    return len(image) == 1 and has_few_classes(image)


def has_few_classes(image: np.ndarray) -> bool:
    return _is_whole(image) and _shades(image) <= _MOST_CLASSES


def _as_labels(image: np.ndarray, path: Path) -> np.ndarray:
    if len(image) == 1:
        return image.astype(np.int64) if image.dtype.kind == "f" and _is_whole(image) else image
    if image.dtype.kind != "f" and image.max() > 1:
        raise ValueError(f"{path}: labels need one channel or a palette, got {len(image)} channels of colour")
    return image if image.dtype.kind == "f" else image.astype(np.float32)  # one-hot


def _is_grey_against_mask(prediction: np.ndarray, target: np.ndarray) -> bool:
    """Whether the prediction holds scores saved as 8-bit grey, each level of which would count as a class."""
    if prediction.max() <= 1 or _shades(target) > 2:
        return False
    shades = _shades(prediction)
    if target.max() == 255:
        return shades > 2 or prediction.max() != 255
    return shades > _MOST_CLASSES or (shades > 2 and prediction.max() > 127)


def _is_whole(image: np.ndarray) -> bool:
    return image.dtype.kind != "f" or np.array_equal(image, np.trunc(image))


def _shades(image: np.ndarray) -> int:
    """The number of distinct values. Masks come in long runs, and sorting one value of each is quick."""
    values = image.ravel(order="K")
    return len(np.unique(np.append(values[:1], values[1:][values[1:] != values[:-1]])))
