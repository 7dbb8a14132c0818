"""What every metric shares: checked inputs, and costly results computed once per sample."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping
from typing import Any, ClassVar, TypeVar

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

Array = Tensor | ArrayLike
Result = TypeVar("Result")


def as_tensor(values: Array, name: str) -> Tensor:
    """`values` as a detached tensor of finite real numbers, sharing memory where torch can.

    Args:
        name: what an error calls the argument.
    """
    if isinstance(values, Tensor):
        tensor = values.detach() if values.requires_grad else values
    else:
        array = np.asarray(values)
        if array.dtype.kind not in "biuf":
            raise TypeError(f"{name} must hold real numbers, got {type(values).__name__} of {array.dtype}")
        # torch cannot view read-only, byte-swapped, reversed or record-strided memory.
        odd_strides = any(stride < 0 or stride % array.itemsize for stride in array.strides)
        if odd_strides or not (array.flags.writeable and array.dtype.isnative):
            array = array.astype(array.dtype.newbyteorder("="), order="C")
        tensor = torch.from_numpy(array)
    if tensor.is_complex():
        raise TypeError(f"{name} must hold real numbers, got {tensor.dtype}")
    # A finite sum proves every term finite, in one pass and with no temporary.
    if tensor.is_floating_point() and not math.isfinite(tensor.sum().item()):
        count = tensor.numel() - int(tensor.isfinite().sum())
        if count:
            raise ValueError(f"{name} must be finite, got NaN or inf in {count} of {tensor.numel()} values")
    return tensor


class Pair:
    """One sample's prediction `x` and target `y`: finite tensors on one device.

    An array follows a tensor to its device. Metrics that score the same `Pair` share their costly steps.
    """

    def __init__(self, x: Array, y: Array) -> None:
        self.x, self.y = as_tensor(x, "x"), as_tensor(y, "y")
        if self.x.device != self.y.device:
            if isinstance(x, Tensor) and isinstance(y, Tensor):
                raise ValueError(f"x and y must be on one device, got {x.device} and {y.device}")
            device = self.x.device if isinstance(x, Tensor) else self.y.device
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

    def __call__(self, x: Array, y: Array) -> float:
        return self.score(Pair(x, y))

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
