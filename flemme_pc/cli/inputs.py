"""From the files given to a command to the arrays that its metrics take."""

import warnings
from argparse import Namespace
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

import numpy as np

from flemme_pc.io import Mesh, read_image
from flemme_pc.io.contents import Contents
from flemme_pc.io.mesh import Seed, triangulate
from flemme_pc.io.points import drop_non_finite, naming, read_contents
from flemme_pc.metrics import InstanceAP, Metric
from flemme_pc.metrics.labels import LabelMetric
from flemme_pc.shapes import to_unit_ball

# An image with more distinct values than this is taken for a picture, not for labels.
_MOST_CLASSES = 32
# Exact EMD grows much faster than the number of points, so whole scans get a warning.
_MOST_POINTS_FOR_QUICK_EMD = 30_000


def takes_labels(metric: Metric) -> bool:
    return isinstance(metric, LabelMetric | InstanceAP)


def keep_suffixes(
    folders: Sequence[tuple[Path, list[Path]]], suffixes: frozenset[str], notes: list[str]
) -> list[list[Path]]:
    """Of each folder's files, those of the wanted kind. The others are counted in a note."""
    if others := [path for _, paths in folders for path in paths if path.suffix.lower() not in suffixes]:
        notes.append(f"files of other kinds are left out: {len(others)}, such as {others[0]}")
    kept = [[path for path in paths if path.suffix.lower() in suffixes] for _, paths in folders]
    for (folder, _), paths in zip(folders, kept, strict=True):
        if not paths:
            raise ValueError(f"{folder} holds no file that ends in {' '.join(sorted(suffixes))}")
    return kept


def warn_if_slow_for_emd(clouds: Iterable[np.ndarray]) -> None:
    if max(map(len, clouds)) > _MOST_POINTS_FOR_QUICK_EMD:
        warnings.warn("exact EMD of clouds this large can take minutes; --samples N thins them", stacklevel=1)


def read_clouds(
    x: Path, y: Path, arguments: Namespace, mesh_samples: int, notes: list[str]
) -> tuple[np.ndarray, np.ndarray]:
    """Both clouds, in float64. What was sampled, thinned or dropped is added to `notes`."""

    def read(path: Path) -> np.ndarray:
        with naming(path):
            cloud = as_cloud(read_contents(path), str(path), arguments, mesh_samples, arguments.seed, notes)
        return cloud.astype(np.float64)

    prediction, target = read(x), read(y)
    if not arguments.normalize:
        return prediction, target
    notes.append("normalized: lengths are in radii of the target")
    with naming(y):
        return to_unit_ball(prediction, target), to_unit_ball(target)


def as_cloud(
    contents: Contents, name: str, arguments: Namespace, mesh_samples: int, seed: Seed, notes: list[str]
) -> np.ndarray:
    """A mesh's surface samples, or the finite points, thinned if `--samples` asks."""
    stored, polygons = contents
    triangles = triangulate(stored, () if arguments.vertices else polygons())
    points = drop_non_finite(stored)
    if len(points) < len(stored):
        notes.append(
            f"{name}: dropped {len(stored) - len(points)} of {len(stored)} points as NaN or infinite"
        )
    if len(triangles):
        notes.append(f"meshes are sampled by area, {mesh_samples} points each")
        return Mesh(stored, triangles).sample(mesh_samples, seed)
    if arguments.samples and len(points) > arguments.samples:
        notes.append(f"larger clouds are thinned at random to {arguments.samples} points")
        return np.random.default_rng(seed).choice(points, arguments.samples, replace=False)
    return points


def read_images(
    x: Path, y: Path, arguments: Namespace, metrics: Collection[Metric]
) -> tuple[np.ndarray, np.ndarray]:
    """Both images, channels first. For metrics of labels, integers are label maps and floats are scores."""
    labels = any(map(takes_labels, metrics))
    classes = any(isinstance(metric, LabelMetric) for metric in metrics)
    prediction = read_image(x, labels=labels, channel_dim=arguments.channel_dim)
    target = read_image(y, labels=labels)
    if arguments.channel_dim is not None and target.shape[1:] != prediction.shape[1:]:
        target = read_image(y, labels=labels, channel_dim=arguments.channel_dim)
    for path, image in ((x, prediction), (y, target)):
        if not np.isfinite(image).all():
            raise ValueError(f"{path}: the image holds NaN or inf")
    if prediction.shape[1:] != target.shape[1:]:
        raise ValueError(f"{x} has size {prediction.shape[1:]}, but {y} has {target.shape[1:]}")
    if not labels:
        return prediction, target
    if arguments.foreground_above is not None:
        prediction = prediction > arguments.foreground_above
    prediction, target = _as_labels(prediction, x), _as_labels(target, y)
    if classes and prediction.dtype.kind in "iu" and _is_grey_against_mask(prediction, target):
        raise ValueError(f"{x} has shades of grey, but {y} is a mask: give --foreground-above LEVEL")
    return prediction, target


def looks_like_labels(path: Path) -> bool:
    image = read_image(path, labels=True)
    return len(image) == 1 and _is_whole(image) and _shades(image) <= _MOST_CLASSES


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
    return len(np.unique(image))
