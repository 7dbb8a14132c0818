"""From one pair of the files that `compare` was given to its rows of results."""

from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from flemme_pc.cli.arguments import MESH_SAMPLES, MESH_SAMPLES_FOR_EMD
from flemme_pc.cli.clouds import Source, numbered, read_sources, warn_if_slow_for_emd
from flemme_pc.cli.devices import threads
from flemme_pc.cli.folders import FilePair
from flemme_pc.cli.images import read_images
from flemme_pc.cli.options import CompareOptions
from flemme_pc.cli.results import Row
from flemme_pc.cli.text import describe
from flemme_pc.evaluation.scoring import Scorer
from flemme_pc.geometry.normalizing import to_unit_ball
from flemme_pc.io.errors import naming
from flemme_pc.metrics import EMD, Pair
from flemme_pc.metrics.base import view_as_tensor
from flemme_pc.metrics.images.intensity import UnknownRangeError

# Up to this many values, a pass over an image ends before a second thread has woken.
_SMALL_IMAGE = 1 << 20


class Comparison(NamedTuple):
    scorers: list[Scorer]
    are_clouds: bool
    device: torch.device
    options: CompareOptions

    def rows(self, files: FilePair) -> Iterator[Row]:
        """One row for the pair, or one for each cloud of two stacks. An error costs no other row."""
        name, x, y = files
        try:
            if x is None or y is None:
                raise ValueError(f"{x or y} has no partner in {self.options.y if x else self.options.x}")
            yield from self._stack_rows(name, x, y) if self.are_clouds else [self._image_row(name, x, y)]
        except Exception as error:
            yield Row(name, error=describe(error))

    def _stack_rows(self, name: str, x: Path, y: Path) -> Iterator[Row]:
        xs, ys = read_sources(x), read_sources(y)
        if len(xs) != len(ys):
            raise ValueError(f"stacks pair up cloud by cloud, but {x} holds {len(xs)} and {y} {len(ys)}")
        if self.options.plot and len(xs) > 1:
            raise ValueError(f"--plot draws one pair, but {x} holds {len(xs)} clouds")
        for number, sources in enumerate(zip(xs, ys, strict=True)):
            try:
                yield self._cloud_row(numbered(name, number, len(xs)), *sources)
            except Exception as error:
                yield Row(numbered(name, number, len(xs)), error=describe(error))

    def _cloud_row(self, name: str, x: Source, y: Source) -> Row:
        options, notes = self.options, list[str]()
        has_emd = any(isinstance(metric, EMD) for each in self.scorers for metric in each.metrics.values())
        samples = options.samples or (MESH_SAMPLES_FOR_EMD if has_emd else MESH_SAMPLES)
        prediction, target = (
            each.cloud(options, samples, options.seed, notes).astype(np.float64) for each in (x, y)
        )
        if has_emd:
            warn_if_slow_for_emd([prediction, target])
        if options.normalize:
            notes.append("normalized: lengths are in radii of the target")
            with naming(y.name):
                prediction, target = to_unit_ball(prediction, target), to_unit_ball(target)
        with naming(f"{x.name} against {y.name}"):
            pair = self._on_device(prediction, target)
            readings = {key: value for each in self.scorers for key, value in each.read(pair).items()}
        return Row(name, readings, notes, pair=pair if options.plot else None)

    def _image_row(self, name: str, x: Path, y: Path) -> Row:
        options, readings = self.options, {}
        for scorer in self.scorers:  # each may read the files in its own way
            images = read_images(x, y, scorer.metrics.values(), options.channel_dim, options.foreground_above)
            with naming(f"{x} against {y}"), threads(1) if images[0].size <= _SMALL_IMAGE else nullcontext():
                try:
                    readings.update(scorer.read(self._on_device(*images)))
                except UnknownRangeError as error:
                    example = "--metrics MSE,PSNR:data_range=255,SSIM:data_range=255"
                    raise ValueError(f"{error} (as in {example})") from error
        return Row(name, readings)

    def _on_device(self, x: np.ndarray, y: np.ndarray) -> Pair:
        return Pair(view_as_tensor(x, "x").to(self.device), view_as_tensor(y, "y").to(self.device))
