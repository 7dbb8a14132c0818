"""Keep the checkpoint with the best score."""

import math
import os
import pickle
import uuid
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from flemme_pc.common.options import check_flag
from flemme_pc.common.registry import find_name

FILE_NAME = "ckp_best_score.pth"


class _Inert(dict):
    """Stands in for every class and function that a checkpoint names, and drops what it is given."""

    def _ignore(self, *arguments: Any, **options: Any) -> None:
        pass

    __init__ = __call__ = __setstate__ = append = extend = add = _ignore
    __hash__ = object.__hash__  # type: ignore[assignment]


class _PlainValues(pickle.Unpickler):
    """Reads a checkpoint's plain values. It runs none of the file's code, and loads none of its tensors.

    `torch.load` would either run that code, or refuse a state that holds so much as a NumPy number.
    """

    def find_class(self, module: str, name: str) -> type:
        return _Inert

    def persistent_load(self, identifier: Any) -> None:
        return None


def saved_score(path: Path) -> float | None:
    """The score in a checkpoint, or None if there is no such file."""
    refusal = (
        f"{path} holds no 'best_score' to compare with, so it is kept: move it, or use another directory"
    )
    try:
        with zipfile.ZipFile(path) as archive:
            record = next(name for name in archive.namelist() if name.endswith("/data.pkl"))
            score = _PlainValues(archive.open(record)).load()["best_score"]
    except FileNotFoundError:
        return None
    except (zipfile.BadZipFile, pickle.UnpicklingError, StopIteration, KeyError, TypeError) as error:
        raise FileExistsError(refusal) from error
    if not isinstance(score, int | float):
        raise FileExistsError(refusal)
    return score


class BestCheckpoint:
    """Writes `ckp_best_score.pth` whenever one metric improves on the score in that file.

    Args:
        name: the metric's key among the scores.
    """

    def __init__(self, name: str, higher_is_better: bool) -> None:
        self.name = name
        self.higher_is_better = check_flag(higher_is_better, "higher_is_better")

    def update(
        self, scores: Mapping[str, float], state: Mapping[str, Any], directory: str | os.PathLike[str]
    ) -> bool:
        """Save `{**state, "best_score": score}` if the score is strictly better, and tell whether it was.

        NaN never wins. Under `torch.distributed`, call this on one rank.
        """
        score = float(scores[find_name(self.name, scores, "score")])
        path = Path(directory) / FILE_NAME
        best = saved_score(path)
        if math.isnan(score) or (
            best is not None and (score <= best if self.higher_is_better else score >= best)
        ):
            return False
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".{FILE_NAME}.{uuid.uuid4().hex}")
        try:
            with draft.open("wb") as file:
                torch.save({**state, "best_score": score}, file)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
        return True
