"""Checks of options, which often come from a YAML file."""

import math
import sys
from numbers import Integral, Real
from typing import Any

from torch import Tensor


def is_number(value: Any) -> bool:
    """Whether `value` is one real number that a float can hold."""
    if isinstance(value, Tensor) and value.numel() == 1:
        value = value.item()
    if isinstance(value, Real) and not isinstance(value, Integral):
        value = float(value)
    return isinstance(value, Real) and abs(value) <= sys.float_info.max  # type: ignore[operator]


def check_positive(value: Any, argument: str) -> float:
    if not (is_number(value) and value > 0):
        raise ValueError(f"{argument} must be a positive number, got {value!r}")
    return float(value)


def check_not_negative(value: Any, argument: str) -> None:
    if not isinstance(value, (float, int, Real)) or isinstance(value, bool):
        raise TypeError(f"{argument} must be a number, got {value!r}")
    if value < 0 or not value < math.inf or (isinstance(value, int) and not is_number(value)):
        raise ValueError(f"{argument} must be finite and not negative, got {value!r}")


def check_flag(value: object, argument: str) -> bool:
    """Refuse what only looks like a switch: the quoted "false" of a YAML file would count as true."""
    if value not in (True, False):
        raise TypeError(f"{argument} must be True or False, got {value!r}")
    return bool(value)


def check_channel_dim(channel_dim: object) -> int:
    if not isinstance(channel_dim, Integral) or isinstance(channel_dim, bool):
        raise TypeError(f"channel_dim must be an integer, got {channel_dim!r}")
    return int(channel_dim)


def optional_channel_dim(channel_dim: object) -> int | None:
    return None if channel_dim is None else check_channel_dim(channel_dim)
