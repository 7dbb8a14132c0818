"""Scoring the pairs of files that `compare` was given."""

from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import numpy as np
import torch

from flemme_pc.cli.arguments import MESH_SAMPLES, MESH_SAMPLES_FOR_EMD
from flemme_pc.cli.clouds import Source, numbered, read_sources, warn_if_slow_for_emd
from flemme_pc.cli.devices import choose_device, threads
from flemme_pc.cli.folders import FilePair
from flemme_pc.cli.images import read_images
from flemme_pc.cli.results import Row
from flemme_pc.cli.text import describe
from flemme_pc.config import Evaluator
from flemme_pc.geometry.normalizing import to_unit_ball
from flemme_pc.io.errors import naming
from flemme_pc.metrics import EMD
from flemme_pc.metrics.base import view_as_tensor

_Arrays = tuple[np.ndarray, np.ndarray]

# Up to this many values, a pass over an image is over before a second thread has woken.
_SMALL_IMAGE = 1 << 20


class Scorer:
    """Feeds pairs of files to evaluators. Scores come last, as the whole set settles the class rule."""

    def __init__(self, evaluators: list[Evaluator], are_clouds: bool, arguments: Namespace) -> None:
        self.are_clouds, self.arguments = are_clouds, arguments
        self.device = choose_device(arguments.device)
        self.rows: dict[Evaluator, list[Row]] = {evaluator: [] for evaluator in evaluators}
        self.has_emd = any(isinstance(m, EMD) for each in evaluators for m in each.metrics.values())
        self.mesh_samples = arguments.samples or (MESH_SAMPLES_FOR_EMD if self.has_emd else MESH_SAMPLES)
        self.latest: tuple[torch.Tensor, torch.Tensor]

    def add(self, pair: FilePair) -> Iterator[Row]:
        """A row for the pair, or one for each cloud of two stacks. A bad one costs no other row."""
        name, x, y = pair
        if x is None or y is None:
            yield Row(name, error=f"{x or y} has no partner in {self.arguments.y if x else self.arguments.x}")
        elif self.are_clouds:
            yield from self._add_clouds(name, x, y)
        else:
            yield self._score(Row(name), f"{x} against {y}", partial(self._images, x, y))

    def fill_in_scores(self) -> None:
        for evaluator, rows in self.rows.items():
            for name, values in evaluator.per_sample().items() if rows else ():
                for row, value in zip(rows, values, strict=True):
                    if row.error is None:
                        row.scores[name] = value

    def _add_clouds(self, name: str, x: Path, y: Path) -> Iterator[Row]:
        try:
            xs, ys = read_sources(x), read_sources(y)
            if len(xs) != len(ys):
                raise ValueError(f"stacks pair up cloud by cloud, but {x} holds {len(xs)} and {y} {len(ys)}")
            if self.arguments.plot and len(xs) > 1:
                raise ValueError(f"--plot draws one pair, but {x} holds {len(xs)} clouds")
        except Exception as error:
            yield Row(name, error=describe(error))
            return
        for number, (prediction, target) in enumerate(zip(xs, ys, strict=True)):
            row = Row(numbered(name, number, len(xs)))
            read = partial(self._clouds, prediction, target, row.notes)
            yield self._score(row, f"{prediction.name} against {target.name}", read)

    def _score(self, row: Row, subject: str, read: Callable[[Evaluator], _Arrays]) -> Row:
        try:
            for evaluator, rows in self.rows.items():
                x, y = read(evaluator)
                self.latest = view_as_tensor(x, "x").to(self.device), view_as_tensor(y, "y").to(self.device)
                is_small = not self.are_clouds and x.size <= _SMALL_IMAGE
                with naming(subject), threads(1) if is_small else nullcontext():
                    evaluator.update(self.latest[:1], self.latest[1:])
                rows.append(row)
        except Exception as error:
            row.error = describe(error)
            if "data_range must be given" in row.error:
                row.error += " (as in --metrics MSE,PSNR:data_range=255,SSIM:data_range=255)"
        return row

    def _images(self, x: Path, y: Path, evaluator: Evaluator) -> _Arrays:
        return read_images(x, y, self.arguments, evaluator.metrics.values())

    def _clouds(self, x: Source, y: Source, notes: list[str], _: Evaluator) -> _Arrays:
        prediction, target = (
            source.cloud(self.arguments, self.mesh_samples, self.arguments.seed, notes).astype(np.float64)
            for source in (x, y)
        )
        if self.has_emd:
            warn_if_slow_for_emd([prediction, target])
        if not self.arguments.normalize:
            return prediction, target
        notes.append("normalized: lengths are in radii of the target")
        with naming(y.name):
            return to_unit_ball(prediction, target), to_unit_ball(target)
