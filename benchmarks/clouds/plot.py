"""The plot of EMD's error against time."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .race import Row

_EXACT = 1e-7  # where smaller errors are drawn
# By the start of a method's name: its label, colour and marker.
_STYLES = {
    "EMDLoss": ("flemme_pc EMDLoss, by rtol", "#0072b2", "o"),
    "geomloss": ("geomloss Sinkhorn, by blur", "#e69f00", "s"),
    "fixed": ("fixed-ε auction (our torch baseline), by ε", "#d55e00", "X"),
    "POT": ("POT", "#009e73", "D"),
    "SciPy": ("SciPy assignment", "#555555", "^"),
    "torch-linear": ("torch-linear-assignment", "#cc79a7", "v"),
}


def error_against_time(rows: Sequence[Row], path: Path) -> None:
    """A panel for each workload of the accuracy suites."""
    panels: dict[tuple[str, ...], list[Row]] = {}
    for row in rows:
        if row.suite.endswith("accuracy") and not row.problem:
            panels.setdefault((row.workload, row.size, "GPU" if "gpu" in row.suite else "CPU"), []).append(
                row
            )
    if not panels:
        raise ValueError("the plot needs results of the suite accuracy or gpu-accuracy")
    height = -(-len(panels) // 3)
    figure = Figure(figsize=(11, 0.6 + 3.6 * height), layout="constrained")
    grid = figure.subplots(height, min(len(panels), 3), sharex="row", sharey=True, squeeze=False)
    for axes, (title, chosen) in zip(grid.flat, panels.items(), strict=False):
        axes.set(title=", ".join(title), xscale="log", yscale="log", ylim=(_EXACT / 3, 3))
        axes.set_xlabel("milliseconds for the batch")
        axes.set_yticks([_EXACT, 1e-5, 1e-4, 1e-3, 1e-2, 0.1, 1])
        axes.set_yticklabels(["≤ 0.00001%", "0.001%", "0.01%", "0.1%", "1%", "10%", "100%"])
        axes.margins(x=0.18)
        axes.minorticks_off()
        axes.grid(color="0.92")
        for start, style in _STYLES.items():
            _draw(axes, [row for row in chosen if row.call.startswith(start)], *style)
    for axes in grid[:, 0]:
        axes.set_ylabel("error of the worst pair, either way")
    legend = {line.get_label(): line for axes in grid.flat for line in axes.lines}
    figure.legend(
        legend.values(), legend, loc="outside lower center", ncols=len(legend), frameon=False, fontsize=9
    )
    figure.savefig(path, dpi=110)


def _draw(axes: Axes, rows: Sequence[Row], label: str, colour: str, marker: str) -> None:
    points = [(1e3 * (row.seconds or 0), max(abs(row.error or 0), _EXACT)) for row in rows]
    if points:
        axes.plot(*zip(*points, strict=True), label=label, color=colour, marker=marker, linewidth=1)
    for row, point in zip(rows, points, strict=True):
        setting = row.call.partition("=")[2].rstrip(")").partition(",")[0]
        offset, side = ((0, 7), "center") if row.call.startswith("fixed") else ((7, -3), "left")
        axes.annotate(setting, point, offset, textcoords="offset points", ha=side, color=colour, fontsize=8)
