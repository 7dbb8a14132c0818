"""Listing the files of a folder."""

import os
from collections.abc import Iterator
from pathlib import Path


def list_files(folder: Path) -> list[Path]:
    """The files in a folder and below it, in order, without hidden ones such as `.DS_Store`."""
    return list(_walk(folder, frozenset()))


def _walk(folder: Path, ancestors: frozenset[Path]) -> Iterator[Path]:
    if (place := folder.resolve()) in ancestors:  # a link back up would list every file again and again
        return
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if not entry.name.startswith("."):
            path = folder / entry.name
            yield from _walk(path, ancestors | {place}) if entry.is_dir() else [path]
