"""`flemme-pc compare`: score two files, two stacks of clouds, or two folders paired by name."""

from pathlib import Path

from tqdm import tqdm

from flemme_pc.cli.devices import choose_device
from flemme_pc.cli.folders import FilePair, keep_suffixes, pair_by_name
from flemme_pc.cli.options import CompareOptions
from flemme_pc.cli.results import Results, print_csv, print_json, print_table
from flemme_pc.cli.samples import Comparison
from flemme_pc.cli.selection import select
from flemme_pc.cli.text import printable, report
from flemme_pc.common.extras import require
from flemme_pc.io.folders import list_files
from flemme_pc.io.images import IMAGE_SUFFIXES
from flemme_pc.io.points import POINT_SUFFIXES
from flemme_pc.metrics import FScore, Pair
from flemme_pc.metrics.clouds.base import CloudBatch


def run(options: CompareOptions) -> int:
    x, y = options.x, options.y
    for path in (x, y):
        path.stat()  # raises for a missing file
    if x.is_dir() != y.is_dir():
        raise ValueError(f"X and Y must be two files or two folders, got {x} and {y}")
    if options.plot:
        if x.is_dir():
            raise ValueError("--plot draws one pair: give two files, not folders")
        require("matplotlib", "plot", "--plot")

    notes: list[str] = []
    xs, ys = (list_files(x), list_files(y)) if x.is_dir() else ([x], [y])
    scorers, are_clouds = select(options, xs, ys, notes)
    comparison = Comparison(scorers, are_clouds, choose_device(options.device), options)

    pairs = [FilePair(x.name, x, y)]
    if x.is_dir():
        xs, ys = keep_suffixes([(x, xs), (y, ys)], POINT_SUFFIXES if are_clouds else IMAGE_SUFFIXES, notes)
        pairs = pair_by_name(x, xs, y, ys)

    scored = (row for pair in pairs for row in comparison.rows(pair))
    total = len(pairs) if x.is_dir() else None  # a stack's length is known only once it is read
    rows = list(tqdm(scored, total=total, unit="pair", delay=1, leave=False, disable=None))

    metrics = {name: metric for scorer in scorers for name, metric in scorer.metrics.items()}
    thresholds = {name: metric.threshold for name, metric in metrics.items() if isinstance(metric, FScore)}
    notes += [f"{name} counts distances below {threshold:g}" for name, threshold in thresholds.items()]
    results = Results(list(metrics), rows, notes, of_sets=x.is_dir() or len(rows) > 1)
    if results.scores or results.of_sets:
        (print_json if options.json else print_csv if options.csv else print_table)(results)
    errors = [row.error for row in rows if row.error]
    for error in errors:
        report("error", error)
    if options.plot and rows[0].pair:
        labels = {name: f"FScore@{threshold:g}" for name, threshold in thresholds.items()}
        parts = [f"{labels.get(name, name)} = {value:.4g}" for name, value in results.means.items()]
        _plot(options.plot, rows[0].pair, "      ".join(parts), options)
    return 1 if errors else 0


def _plot(path: Path, pair: Pair, caption: str, options: CompareOptions) -> None:
    from flemme_pc.plot.errors import Panel, default_view, save_error_figure

    titles = f"prediction: {options.x.name}", f"target: {options.y.name}"
    panels = [
        Panel(printable(title), cloud.cpu().numpy(), nearest.distance[0].cpu().numpy())
        for title, cloud, nearest in zip(
            titles, (pair.x, pair.y), pair.shared(CloudBatch).neighbors(2), strict=True
        )
    ]
    view = default_view(panels[1].points)
    view = view._replace(up=options.up or view.up)
    if options.view:
        view = view._replace(azimuth=options.view[0], elevation=options.view[1])
    unit = "radii of the target" if options.normalize else "units of the files"
    save_error_figure(path, panels, view, caption, unit)
