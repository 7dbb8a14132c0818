"""What every metric shares: checked inputs, and costly results computed once per sample."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping
from contextlib import suppress
from typing import Any, ClassVar, TypeVar

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

Array = Tensor | ArrayLike
Result = TypeVar("Result")


def view_as_tensor(values: Array, name: str) -> Tensor:
    """`values` as a detached tensor of real numbers, sharing memory where torch can.

    Args:
        name: what an error calls the argument.
    """
    if isinstance(values, Tensor):
        if values.is_complex():
            raise TypeError(f"{name} must hold real numbers, got {values.dtype}")
        return values.detach() if values.requires_grad else values
    array = _open3d_points(values) if type(values).__module__.startswith("open3d.") else np.asarray(values)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, got {type(values).__name__} of {array.dtype}")
    # Torch cannot view read-only, byte-swapped, reversed or record-strided memory.
    with suppress(ValueError):
        if array.flags.writeable:
            return torch.from_numpy(array)
    return torch.from_numpy(array.astype(array.dtype.newbyteorder("="), order="C"))


def _open3d_points(values: Any) -> np.ndarray:
    """The coordinates of either kind of Open3D cloud, told by their attributes so as not to import it."""
    if hasattr(values, "point"):
        return values.point.positions.cpu().numpy()
    return np.asarray(getattr(values, "points", values))


def count_non_finite(tensor: Tensor) -> int:
    # A finite sum proves every term finite, in one pass and with no temporary.
    if not tensor.is_floating_point() or math.isfinite(tensor.sum().item()):
        return 0
    return tensor.numel() - int(tensor.isfinite().sum())


def as_tensor(values: Array, name: str) -> Tensor:
    """`view_as_tensor`, refusing NaN and inf."""
    tensor = view_as_tensor(values, name)
    if count := count_non_finite(tensor):
        raise ValueError(f"{name} must be finite, got NaN or inf in {count} of {tensor.numel()} values")
    return tensor


def check_same_shape(x: Tensor, y: Tensor) -> int:
    """Return the number of elements in each."""
    if not x.is_same_size(y):
        raise ValueError(f"x and y must have the same shape, got {tuple(x.shape)} and {tuple(y.shape)}")
    if not (count := x.numel()):
        raise ValueError(f"x and y must not be empty, got shape {tuple(x.shape)}")
    return count


class Pair:
    """One sample's prediction `x` and target `y`: finite tensors on one device.

    Metrics that score the same `Pair` share their costly steps.
    """

    def __init__(self, x: Array, y: Array, *, check_finite: bool = True) -> None:
        convert = as_tensor if check_finite else view_as_tensor
        self.x, self.y = convert(x, "x"), convert(y, "y")
        if self.x.device != self.y.device:
            if isinstance(x, Tensor) and isinstance(y, Tensor):
                raise ValueError(f"x and y must be on one device, got {x.device} and {y.device}")
            device = self.x.device if isinstance(x, Tensor) else self.y.device  # an array follows a tensor
            self.x, self.y = self.x.to(device), self.y.to(device)
        self._results: dict[Hashable, Any] = {}

    def shared(self, compute: Callable[..., Result], *options: Hashable) -> Result:
        """`compute(self, *options)`, evaluated once for each function and set of options.

        Example:
            >>> def difference(pair):
            ...     return pair.x - pair.y
            >>> pair = Pair([3.0], [1.0])
            >>> pair.shared(difference) is pair.shared(difference)
            True
        """
        key = (compute, options)
        if key not in self._results:
            self._results[key] = compute(self, *options)
        return self._results[key]


class Metric(ABC):
    """Base of the metrics: `metric(x, y)` scores one sample. A subclass implements `score`."""

    higher_is_better: ClassVar[bool]
    finds_non_finite: ClassVar[bool] = False  # `score` raises on NaN and inf, so a call need not look first

    def __call__(self, x: Array, y: Array) -> float:
        return self.score(Pair(x, y, check_finite=not self.finds_non_finite))

    @abstractmethod
    def score(self, pair: Pair) -> float:
        """The metric's value. Costly steps go through `pair.shared`, so that other metrics reuse them."""

    def __repr__(self) -> str:
        options = (f"{name}={value!r}" for name, value in vars(self).items() if not name.startswith("_"))
        return f"{type(self).__name__}({', '.join(options)})"


def score_all(metrics: Mapping[str, Metric], x: Array, y: Array) -> dict[str, float]:
    """Score one sample with several metrics, computing what they have in common once."""
    pair = Pair(x, y)
    return {name: metric.score(pair) for name, metric in metrics.items()}
