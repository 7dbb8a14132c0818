"""Choosing the files of folders, and pairing them by name."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple


class FilePair(NamedTuple):
    """A prediction and its target; one is None where the other has no partner."""

    name: str
    x: Path | None
    y: Path | None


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


def pair_by_name(x_folder: Path, xs: Sequence[Path], y_folder: Path, ys: Sequence[Path]) -> list[FilePair]:
    """Pair files whose paths below their folders agree but for the extension.

    Where a folder has one name with several extensions, the extensions must agree too.
    """
    groups: dict[Path, tuple[dict[str, Path], dict[str, Path]]] = defaultdict(lambda: ({}, {}))
    for side, (folder, paths) in enumerate([(x_folder, xs), (y_folder, ys)]):
        for path in paths:
            relative = path.relative_to(folder)
            groups[relative.with_suffix("")][side][relative.as_posix()] = path
    pairs = []
    for predictions, targets in groups.values():
        if len(predictions) == len(targets) == 1:
            pairs.append(FilePair(*predictions.popitem(), *targets.values()))
        else:
            pairs += [
                FilePair(name, predictions.get(name), targets.get(name)) for name in predictions | targets
            ]
    return sorted(pairs, key=lambda pair: pair.name)
