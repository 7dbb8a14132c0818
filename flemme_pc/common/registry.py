"""Build a loss or a metric from a configuration entry such as `{"name": "Dice", "squared": True}`."""

import difflib
import inspect
from collections import Counter
from collections.abc import Callable, Container, Iterable, Mapping
from typing import Any, TypeVar

Built = TypeVar("Built")
Entry = Mapping[str, Any] | str
DATA_FORMS = ("img", "pcd")
_TOO_LARGE = 2**63  # for torch to take as an integer


def find_name(name: object, known: Iterable[str], what: str) -> str:
    """The known name that equals `name` but for case. Otherwise raise, and suggest the nearest."""
    by_lower = {candidate.lower(): candidate for candidate in known}
    wanted = str(name).strip().lower()
    if wanted in by_lower:
        return by_lower[wanted]
    nearest = difflib.get_close_matches(wanted, by_lower, n=1, cutoff=0.5)
    hint = f" Did you mean {by_lower[nearest[0]]!r}?" if nearest else ""
    raise ValueError(f"unknown {what} {name!r}.{hint} Known: {', '.join(by_lower.values()) or 'none'}")


def split_entry(entry: Entry, what: str) -> tuple[Any, dict[str, Any]]:
    """An entry's name, and a copy of its other keys. A bare name is an entry without options."""
    if isinstance(entry, str):
        return entry, {}
    if not isinstance(entry, Mapping) or "name" not in entry:
        raise ValueError(f"a {what} must be a name or a mapping with the key 'name', got {entry!r}")
    options = dict(entry)
    return options.pop("name"), options


def keyed(
    entries: Iterable[Entry], known: Iterable[str], what: str, taken: Container[str] = ()
) -> dict[str, Entry]:
    """The entries by result key: the name as it is known, then "HD_2", "HD_3" … for repeats."""
    by_key: dict[str, Entry] = {}
    repeats: Counter[str] = Counter()
    for entry in entries:
        key = name = find_name(split_entry(entry, what)[0], known, what)
        while key in by_key or key in taken:
            repeats[name] += 1
            key = f"{name}_{repeats[name] + 1}"
        by_key[key] = entry
    return by_key


def number_if_numeric(value: Any) -> Any:
    """Turn text such as "1e-8", which YAML 1.1 does not take for a number, into one; in lists too."""
    if isinstance(value, list):
        return [number_if_numeric(item) for item in value]
    if not (isinstance(value, str) or (isinstance(value, int) and abs(value) >= _TOO_LARGE)):
        return value
    try:
        number = float(str(value))
    except ValueError:
        return value
    return int(number) if number.is_integer() and abs(number) < _TOO_LARGE else number


def build(entry: Entry, factories: Mapping[str, Callable[..., Built]], what: str, **defaults: Any) -> Built:
    """Call the factory that `entry` names with its options, and with those `defaults` that it accepts."""
    name, given = split_entry(entry, what)
    name = find_name(name, factories, what)
    accepted = inspect.signature(factories[name]).parameters
    options = {option: value for option, value in defaults.items() if option in accepted}
    for option, value in given.items():
        options[find_name(option, accepted, f"{name} option")] = number_if_numeric(value)
    return factories[name](**options)


def channel_axis(data_form: str) -> int:
    """Where a batch of images ("img") or of point clouds ("pcd") keeps its channels."""
    return 1 if find_name(data_form, DATA_FORMS, "data_form") == "img" else -1
