"""`flemme-pc compare`: score two files, two stacks of clouds, or two folders paired by name."""

from argparse import Namespace

import torch
from tqdm import tqdm

from flemme_pc.cli.folders import FilePair, keep_suffixes, pair_by_name
from flemme_pc.cli.results import Results, print_csv, print_json, print_table
from flemme_pc.cli.scorer import Scorer
from flemme_pc.cli.selection import select
from flemme_pc.cli.text import printable, report
from flemme_pc.common.extras import require
from flemme_pc.io.folders import list_files
from flemme_pc.io.images import IMAGE_SUFFIXES
from flemme_pc.io.points import POINT_SUFFIXES
from flemme_pc.metrics import FScore, Pair
from flemme_pc.metrics.clouds.base import neighbors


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
    evaluators, are_clouds = select(arguments, xs, ys, notes)
    scorer = Scorer(evaluators, are_clouds, arguments)
    if x.is_dir():
        xs, ys = keep_suffixes([(x, xs), (y, ys)], POINT_SUFFIXES if are_clouds else IMAGE_SUFFIXES, notes)
        pairs = pair_by_name(x, xs, y, ys)
    else:
        pairs = [FilePair(x.name, x, y)]
    scored = (row for pair in pairs for row in scorer.add(pair))
    total = len(pairs) if x.is_dir() else None  # a stack's length is known only once it is read
    rows = list(tqdm(scored, total=total, unit="pair", delay=1, leave=False, disable=None))
    scorer.fill_in_scores()

    metrics = {name: metric for each in evaluators for name, metric in each.metrics.items()}
    thresholds = {name: metric.threshold for name, metric in metrics.items() if isinstance(metric, FScore)}
    notes += [f"{name} counts distances below {threshold:g}" for name, threshold in thresholds.items()]
    results = Results(list(metrics), rows, notes, of_sets=x.is_dir() or len(rows) > 1)
    if results.scored or results.of_sets:
        (print_json if arguments.json else print_csv if arguments.csv else print_table)(results)
    errors = [row.error for row in rows if row.error]
    for error in errors:
        report("error", error)
    if arguments.plot and not errors:
        labels = {name: f"FScore@{threshold:g}" for name, threshold in thresholds.items()}
        parts = [f"{labels.get(name, name)} = {value:.4g}" for name, value in rows[0].scores.items()]
        _plot(*scorer.latest, "      ".join(parts), arguments)
    return 1 if errors else 0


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
