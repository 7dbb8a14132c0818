"""Listing the files of a folder."""

import os
from pathlib import Path


def list_files(folder: Path) -> list[Path]:
    """The files in a folder and below it, in order, without hidden ones such as `.DS_Store`."""

    def fail(error: OSError) -> None:
        raise error

    paths: list[Path] = []
    for parent, folders, names in os.walk(folder, onerror=fail, followlinks=True):
        folders[:] = [name for name in folders if not name.startswith(".")]
        paths += [Path(parent, name) for name in names if not name.startswith(".")]
    return sorted(paths)
