"""`flemme-pc compare`: score two files, or two folders paired by name."""

from argparse import Namespace
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from flemme_pc._extras import require
from flemme_pc.cli.arguments import MESH_SAMPLES, MESH_SAMPLES_FOR_EMD
from flemme_pc.cli.devices import choose_device
from flemme_pc.cli.inputs import keep_suffixes, read_clouds, read_images, warn_if_slow_for_emd
from flemme_pc.cli.pairing import FilePair, pair_by_name
from flemme_pc.cli.results import Results, Row, print_csv, print_json, print_table
from flemme_pc.cli.selection import select
from flemme_pc.cli.text import describe, printable, report
from flemme_pc.config import Evaluator
from flemme_pc.io.folders import list_files
from flemme_pc.io.images import IMAGE_SUFFIXES
from flemme_pc.io.points import POINT_SUFFIXES, naming
from flemme_pc.metrics import EMD, FScore, Pair
from flemme_pc.metrics.base import view_as_tensor
from flemme_pc.metrics.point_cloud import neighbors


def run(arguments: Namespace) -> int:
    x, y = arguments.x, arguments.y
    for path in (x, y):
        path.stat()  # raises for a missing file
    if x.is_dir() != y.is_dir():
        raise ValueError(f"X and Y must be two files or two folders, got {x} and {y}")
    if arguments.plot:
        if x.is_dir():
            raise ValueError("--plot draws one pair: give two files, not folders")
        require("matplotlib", "plot", "--plot")

    notes: list[str] = []
    xs, ys = (list_files(x), list_files(y)) if x.is_dir() else ([x], [y])
    evaluators, are_clouds = select(arguments, ys, notes)
    scorer = _Scorer(evaluators, are_clouds, arguments)
    if x.is_dir():
        xs, ys = keep_suffixes([(x, xs), (y, ys)], POINT_SUFFIXES if are_clouds else IMAGE_SUFFIXES, notes)
        pairs = pair_by_name(x, xs, y, ys)
    else:
        pairs = [FilePair(x.name, x, y)]
    rows = [scorer.add(pair) for pair in tqdm(pairs, unit="pair", delay=1, leave=False, disable=None)]
    scorer.fill_in_scores()

    metrics = {name: metric for each in evaluators for name, metric in each.metrics.items()}
    notes += [
        f"{name} counts distances below {m.threshold:g}"
        for name, m in metrics.items()
        if isinstance(m, FScore)
    ]
    results = Results(list(metrics), rows, notes, of_folders=x.is_dir())
    if results.scored or results.of_folders:
        (print_json if arguments.json else print_csv if arguments.csv else print_table)(results)
    errors = [row.error for row in rows if row.error]
    for error in errors:
        report("error", error)
    if arguments.plot and not errors:
        labels = {name: f"FScore@{m.threshold:g}" for name, m in metrics.items() if isinstance(m, FScore)}
        caption = "      ".join(
            f"{labels.get(name, name)} = {value:.4g}" for name, value in rows[0].scores.items()
        )
        _plot(*scorer.latest, caption, arguments)
    return 1 if errors else 0


class _Scorer:
    """Feeds pairs of files to evaluators. Scores come last, as the whole set settles the class rule."""

    def __init__(self, evaluators: list[Evaluator], are_clouds: bool, arguments: Namespace) -> None:
        self.are_clouds, self.arguments = are_clouds, arguments
        self.device = choose_device(arguments.device)
        self.rows: dict[Evaluator, list[Row]] = {evaluator: [] for evaluator in evaluators}
        self.has_emd = any(isinstance(m, EMD) for each in evaluators for m in each.metrics.values())
        self.mesh_samples = arguments.samples or (MESH_SAMPLES_FOR_EMD if self.has_emd else MESH_SAMPLES)
        self.latest: tuple[torch.Tensor, torch.Tensor]

    def add(self, pair: FilePair) -> Row:
        row = Row(pair.name)
        if pair.x is None or pair.y is None:
            row.error = (
                f"{pair.x or pair.y} has no partner in {self.arguments.y if pair.x else self.arguments.x}"
            )
            return row
        try:
            for evaluator, rows in self.rows.items():
                x, y = self._read(pair.x, pair.y, evaluator, row.notes)
                self.latest = view_as_tensor(x, "x").to(self.device), view_as_tensor(y, "y").to(self.device)
                with naming(f"{pair.x} against {pair.y}"):
                    evaluator.update(self.latest[:1], self.latest[1:])
                rows.append(row)
        except Exception as error:  # one bad file must not cost the other rows
            row.error = describe(error)
        return row

    def fill_in_scores(self) -> None:
        for evaluator, rows in self.rows.items():
            for name, values in evaluator.per_sample().items() if rows else ():
                for row, value in zip(rows, values, strict=True):
                    if row.error is None:
                        row.scores[name] = value

    def _read(
        self, x: Path, y: Path, evaluator: Evaluator, notes: list[str]
    ) -> tuple[np.ndarray, np.ndarray]:
        if not self.are_clouds:
            return read_images(x, y, self.arguments, evaluator.metrics.values())
        clouds = read_clouds(x, y, self.arguments, self.mesh_samples, notes)
        if self.has_emd:
            warn_if_slow_for_emd(clouds)
        return clouds


def _plot(x: torch.Tensor, y: torch.Tensor, caption: str, arguments: Namespace) -> None:
    from flemme_pc.plot.errors import Panel, default_view, save_error_figure

    to_y, to_x = neighbors(Pair(x, y))
    panels = [
        Panel(f"{role}: {printable(path.name)}", cloud.cpu().numpy(), nearest.distance.cpu().numpy())
        for role, path, cloud, nearest in (
            ("prediction", arguments.x, x, to_y),
            ("target", arguments.y, y, to_x),
        )
    ]
    view = default_view(panels[1].points)
    view = view._replace(up=arguments.up or view.up)
    if arguments.view:
        view = view._replace(azimuth=arguments.view[0], elevation=arguments.view[1])
    unit = "radii of the target" if arguments.normalize else "units of the files"
    save_error_figure(arguments.plot, panels, view, caption, unit)
