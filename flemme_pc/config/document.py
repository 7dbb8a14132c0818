"""The YAML document: reading it, and finding our blocks among the keys of other programs."""

import difflib
import os
import reprlib
import warnings
from collections.abc import Mapping, ValuesView
from itertools import islice
from typing import Any

import yaml

# Aliases let a short file hold a value of any size, or one that holds itself.
_MOST_VALUES = 10_000
_MOST_LEVELS = 10


def read_yaml(path: str | os.PathLike[str]) -> Any:
    name = os.fspath(path)
    with open(name, "rb") as file:
        try:
            content = yaml.safe_load(file)
        except RecursionError:
            raise ValueError(f"{name} is nested too deeply") from None
        except (ValueError, LookupError, AttributeError) as error:  # PyYAML's, for `2020-13-45` or `!!int x`
            raise ValueError(f"{name} holds a value that does not fit its YAML type: {error}") from error
    if content is None:
        raise ValueError(f"{name} is empty")
    return content


def read_block(block: Any, what: str, ours: list[str]) -> Mapping[str, Any]:
    """A mapping whose other keys are ignored, with a warning for those that look like a slip of ours."""
    if block is None:
        return {}
    if not isinstance(block, Mapping):
        raise ValueError(f"{what} must be a mapping with keys such as {ours[0]!r}, got {reprlib.repr(block)}")
    missing = [key for key in ours if key not in block]
    for key in block.keys() - ours:
        typed = str(key).lower()
        meant = difflib.get_close_matches(typed, missing, n=1, cutoff=0.85)
        meant += [task for task in ("seg", "recon") if task in missing and typed.startswith(task)]
        if meant:
            warnings.warn(f"{key!r} in {what} is ignored. Did you mean {meant[0]!r}?", stacklevel=3)
    return block


def read_value(block: Mapping[str, Any], key: str, default: Any = None) -> Any:
    """`block.get`, refusing a value too large to walk or to print."""
    value = block.get(key, default)
    level, room = [value], _MOST_VALUES
    for _ in range(_MOST_LEVELS):
        parts = (item.values() if isinstance(item, Mapping) else item for item in level)
        inner = (item for part in parts if isinstance(part, list | tuple | ValuesView) for item in part)
        level = list(islice(inner, room + 1))
        room -= len(level)
        if not level:
            return value
        if room < 0:
            break
    raise ValueError(
        f"{key} holds more than {_MOST_VALUES:,} values, or more than {_MOST_LEVELS} levels of them"
    )
