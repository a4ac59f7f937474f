"""Figures, drawn without pyplot so that they need no display and touch no global state."""

import io
import math
import textwrap
from collections.abc import Iterable, Mapping
from itertools import zip_longest
from pathlib import Path
from statistics import fmean
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator
from pandas import DataFrame
from PIL import Image

from sma._utils.files import write_atomically
from sma.evaluation.statistics import Estimate, estimate
from sma.reporting.comparisons import final_metric, timed_budget
from sma.reporting.runs import MEASURES, View, exempt, groups, leading, setting, shortened
from sma.reporting.table import plain, size

Style = dict[str, Any]

PANEL = 3.4, 2.5  # Inches: one column of a paper, so that the fonts are printed at their size.
_POINTS, _LETTERS = 8, 15  # The size of the font, and how many of its letters fit an inch.
_MOST_LINES = 7
_BASELINES = ["finetune", "finetune-cosine", "ewc"]
# The field that follows each metric along the stream.
_CURVES = dict.fromkeys(["overall_accuracy", "incremental_accuracy"], "overall_curve")
_CURVES |= dict.fromkeys(["final_accuracy", "anytime_accuracy"], "accuracy_curve")
_CURVES |= {"online_accuracy": "online_curve"}
# All are dark enough to print in grey, where markers and dashes alone tell the lines apart.
_COLOURS = ["#0072B2", "#D55E00", "#117733", "#AA4499", "#C99700", "#56B4E9"]
_COLOURS += ["#882255", "#777777", "#EE6677", "#2A9D8F", "#332288", "#8C510A"]
_MARKERS = "s^DPX<>*hdpvo"
_DASHES = ("--", "-.", ":", (0, (7, 1.5)), (0, (4, 1, 1, 1, 1, 1)))
_SMA = {"color": "black", "linewidth": 1.8, "marker": "o", "markersize": 4.5, "zorder": 3}


def styles(methods: Iterable[str]) -> list[Style]:
    """SMA is black and heavy. Up to 26 others differ by their markers alone."""
    looks: list[Style] = []
    for method in methods:
        n = len(looks) - looks.count(_SMA)
        colour = _COLOURS[n % len(_COLOURS)]
        look: Style = {"color": colour, "linestyle": _DASHES[n % len(_DASHES)], "linewidth": 1}
        look |= {"marker": _MARKERS[n % len(_MARKERS)], "markersize": 4, "markeredgewidth": 0.8}
        look["markerfacecolor"] = "white" if n % 2 else colour
        looks.append(_SMA if method == "sma" else look)
    return looks


def draw_line(axes: Axes, points: Mapping[Any, Any], label: str, style: Style) -> None:
    """`points` maps each x to an `Estimate` of a fraction. Intervals are a band, or a few bars."""
    xs, (means, margins) = list(points), 100 * np.array(list(points.values()), dtype=float).T
    step = len(xs) // 6 if len(xs) > 12 else 1
    marked = slice(3 * len(axes.lines) % step, None, step)  # Staggered, so as not to hide others'.
    axes.plot(xs, means, label=plain(label), markevery=marked, **style)
    low, high = means - margins, np.minimum(means + margins, 100)
    if len(xs) > 5 and style.get("linestyle") != "":
        axes.fill_between(xs, low, high, color=style["color"], alpha=0.12, linewidth=0)
    else:
        axes.vlines(xs, low, high, style["color"], linewidth=0.8, alpha=0.7)


def axis_label(metric: str) -> str:
    name = MEASURES[metric].name
    return f"{name[0].upper()}{name[1:]} (%)"


def finish(figure: Figure, title: str, note: str = "") -> Figure:
    """Add the title, and one legend headed by `note`. The figure grows by the room they take."""
    letters, lines = int(_LETTERS * figure.get_figwidth()), dict[str, Any]()
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25, linewidth=0.5)
        axes.tick_params(labelsize=_POINTS - 1)
        for text in (axes.xaxis.label, axes.yaxis.label, axes.title):
            text.set_fontsize(_POINTS)
        for line in axes.lines:
            if not str(line.get_label()).startswith(("_child", "_nolegend_")):  # It has no label.
                lines.setdefault(textwrap.fill(str(line.get_label()), letters - 8), line)
    heading = textwrap.wrap(title, letters - 4, break_on_hyphens=False)
    figure.suptitle(plain("\n".join(heading)), fontsize=_POINTS + 0.5)
    remark = textwrap.wrap(note, int(1.1 * letters), break_on_hyphens=False)
    columns = max(1, int(1.2 * letters) // (max(map(len, lines), default=0) + 8))
    rows = math.ceil(len(lines) / columns)
    if lines:
        look: Style = {"frameon": False, "fontsize": _POINTS - 1, "title_fontsize": _POINTS - 1.5}
        look |= {"handlelength": 3, "columnspacing": 1, "title": plain("\n".join(remark))}
        columns = math.ceil(len(lines) / rows)
        figure.legend(lines.values(), lines, loc="outside lower center", ncols=columns, **look)
    figure.set_figheight(figure.get_figheight() + 0.14 * (len(heading) + rows + len(remark)))
    return figure


def _fit(axes: Axes, means: Any, view: View) -> None:
    """Fit the vertical axis to these fractions, which wide intervals would otherwise squeeze."""
    low, high = 100 * np.nanmin(means), 100 * np.nanmax(means)
    room = max(0.08 * (high - low), 0.5)
    low, high = view.range or (low - room, high + room)
    ticks = MaxNLocator(7, steps=[1, 2, 5, 10]).tick_values(low, high)
    axes.set(yticks=[tick for tick in ticks if tick < 100.001], ylim=(low, high))


def _shown(runs: DataFrame, view: View) -> list[str]:
    """Those asked for, or else SMA, the reference, joint, the best rivals and the baselines."""
    methods, metric = list(runs.method.unique()), leading(runs, view.metric)
    if view.methods or len(methods) <= _MOST_LINES + 1:
        return methods
    first = [method for method in methods if method in ("sma", view.reference, "joint")]
    means = runs[~runs.method.isin(first + _BASELINES)].groupby("method", sort=False)[metric].mean()
    # Of methods that came out the same, one line would hide the others.
    ranked = means.drop_duplicates().sort_values(ascending=MEASURES[metric].best is min).index
    leaders = [*first, *sorted(ranked, key=exempt(runs).__contains__)][:_MOST_LINES]
    return [method for method in dict.fromkeys(leaders + _BASELINES) if method in methods]


def curves(runs: DataFrame, view: View) -> Figure:
    """Accuracy along the stream, or else the chosen metric: the mean and its 95% interval.

    Methods with one value are dots beside the curves. Fine-tuning and EWC would squeeze the rest
    together, so they have a panel of their own, with SMA for scale.
    """
    metric, methods = leading(runs, view.metric), groups(runs, "method")
    field = _CURVES.get(metric)
    if field and metric != view.metric and runs.online_curve.count():
        field = "online_curve"
    elif field == "overall_curve" and runs.overall_curve.isna().any():
        field = "accuracy_curve"
    shown = _shown(runs, view) if field else [m for m in methods if methods[m][metric].count()]
    points = {method: _curve(methods[method], field, metric) for method in shown}
    looks = dict(zip(shown, styles(shown), strict=True))

    lines = [method for method in shown if len(points[method]) > 1]
    apart = [method for method in lines if method in _BASELINES]
    apart = apart if len(lines) - len(apart) > 1 else []
    panels = {"lines": [method for method in lines if method not in apart]}
    panels["dots"] = [method for method in shown if method not in lines]
    panels["apart"] = [method for method in lines if apart and method in ("sma", *apart)]
    widths = {"lines": PANEL[0], "dots": 0.25 * max(len(panels["dots"]), 4), "apart": 2.6}
    widths = {name: width for name, width in widths.items() if panels[name]}
    figure = Figure((max(sum(widths.values()), PANEL[0]), PANEL[1] + 0.3), layout="constrained")
    grid = figure.subplot_mosaic([list(widths)], width_ratios=list(widths.values()))

    tested = "Mean accuracy of tasks" if field == "accuracy_curve" else "Overall accuracy"
    tested = "Accuracy on the next batch" if runs.drift.any() else tested
    for name, axes in grid.items():
        axes.set_ylabel(f"{tested} (%)" if field else axis_label(metric))
        for position, method in enumerate(panels[name]):
            if name == "dots":
                (point,) = points[method].values()
                draw_line(axes, {position: point}, "_nolegend_", looks[method] | {"linestyle": ""})
            else:
                draw_line(axes, points[method], method, looks[method])
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
        axes.set_xlabel("Examples learned" if field == "online_curve" else "Tasks learned")
    means = [p.mean for method in shown if method not in apart for p in points[method].values()]
    for name in grid.keys() - {"apart"}:
        _fit(grid[name], means, view)
    if apart:
        grid["apart"].set(title="Fine-tuning and EWC", ylim=(-3, 103))
    if panels["dots"]:
        names, axes = list(map(plain, panels["dots"])), grid["dots"]
        axes.set_xticks(range(len(names)), names, rotation=45, ha="right", rotation_mode="anchor")
        axes.set(xlim=(-0.6, len(names) - 0.4), xlabel="", title="At the end")
        if lines:
            axes.set(ylabel="", yticklabels=[])
    left_out = ", ".join(method for method in methods if method not in shown)
    return finish(figure, setting(runs) + shortened(runs), left_out and f"Not drawn: {left_out}.")


def _curve(runs: DataFrame, field: str | None, metric: str) -> dict[float, Estimate]:
    """One method's estimate after each number of tasks or examples at which it was tested."""
    if field is None:
        return {0: estimate(runs[metric])}
    if runs[field].isna().any():  # A method that gets the whole stream has no online curve.
        return {0: estimate(runs.overall_accuracy)}
    lines = runs[field] if field == "online_curve" else (enumerate(c, 1) for c in runs[field])
    points = {}
    for step in zip_longest(*lines):
        xs, ys = zip(*filter(None, step), strict=True)
        if any(y is not None for y in ys):
            points[fmean(xs)] = estimate(ys)
    return points


def heat_maps(runs: DataFrame, view: View) -> Figure | None:
    """The accuracy matrix of the first run of each method that has a curve, if it was kept."""
    whole = runs.accuracy_curve.map(lambda curve: len(curve) > 1 and None not in curve)
    firsts = runs[whole & runs.accuracy_matrix.notna() & runs.method.isin(_shown(runs, view))]
    firsts = firsts.drop_duplicates("method")
    if not len(firsts):
        return None
    columns, rows = min(len(firsts), 4), math.ceil(len(firsts) / 4)
    figure = Figure((1.5 * columns + 1.2, 1.7 * rows), layout="constrained")
    for n, run in enumerate(firsts.itertuples()):
        axes, tasks = figure.add_subplot(rows, columns, n + 1), len(run.accuracy_matrix)
        square = np.array([row + [None] * (tasks - len(row)) for row in run.accuracy_matrix], float)
        edges = 0.5, tasks + 0.5, tasks + 0.5, 0.5
        image = axes.imshow(100 * square, vmin=0, vmax=100, extent=edges, interpolation="none")
        axes.set(title=plain(run.method), xticks=[1, tasks], yticks=[1, tasks])
        axes.set(xlabel="Task tested", ylabel="" if n % columns else "Tasks learned")
    figure.colorbar(image, ax=figure.axes, label="Accuracy (%)", shrink=0.8)
    return finish(figure, setting(runs) + shortened(runs))


def budget_figure(runs: DataFrame, view: View) -> Figure:
    """For each benchmark, accuracy against bytes, and under that against CPU time."""
    metric, timed = final_metric(runs, view), timed_budget(runs)
    runs = runs[runs[metric].notna()]
    benchmarks, budgets = groups(runs, "benchmark"), sorted(set(runs.budget) - {math.inf})
    looks = dict(zip(runs.method.unique(), styles(runs.method.unique()), strict=True))
    figure = Figure((0.7 + 2.7 * len(benchmarks), 2 * PANEL[1]), layout="constrained")
    grid = figure.subplots(2, len(benchmarks), sharey="col", squeeze=False)
    for (benchmark, streams), (top, bottom) in zip(benchmarks.items(), grid.T, strict=True):
        # The axis reaches SMA, and whatever is within thrice the best's lead over the median.
        means = streams.groupby(["method", "budget"])[metric].mean()
        floor = min(means.max() - 3 * (means.max() - means.median()), means.max() - 0.05)
        floor = min([floor, *means.get("sma", [])]) if MEASURES[metric].best is max else -math.inf
        _fit(top, means[means >= floor], view)
        for n, (method, repeats) in enumerate(groups(streams, "method").items()):
            look, cells = looks[method], sorted(groups(repeats, "budget").items())
            # A method with no limit is level across the budgets.
            points = {budget: estimate(cell[metric]) for budget, cell in cells}
            points = dict.fromkeys(budgets, points[math.inf]) if math.inf in points else points
            _draw_within(top, points, method, look, 1.08 ** (n - len(looks) / 2))
            for budget, cell in cells:
                if budget in (timed, math.inf):
                    dot = {cell.seconds.mean(): estimate(cell[metric])}
                    _draw_within(bottom, dot, method, look | {"markersize": 6}, 1)
        top.set(title=plain(benchmark), xscale="log", xlabel="Budget")
        top.set_xticks(budgets, list(map(size, budgets)))
        bottom.set(xscale="log", xlabel=f"CPU seconds to train and test, at {size(timed)}")
        bottom.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        bottom.xaxis.set_major_formatter("{x:g}")
        top.minorticks_off()
        bottom.minorticks_off()
    for axes in grid[:, 0]:
        axes.set_ylabel(axis_label(metric))
    note = "Bars are 95% intervals. A triangle on the axis marks a value below it."
    return finish(figure, f"Accuracy against memory and time{shortened(runs)}", note)


def _draw_within(
    axes: Axes, points: dict[float, Estimate], label: str, style: Style, shift: float
) -> None:
    """A line, with a triangle for each point below the axis, at its x times `shift`."""
    draw_line(axes, points, label, style)
    floor = axes.get_ylim()[0]
    below = [x * shift for x, point in points.items() if 100 * point.mean < floor]
    heights = [floor] * len(below)
    axes.scatter(below, heights, 22, style["color"], marker="v", clip_on=False, zorder=4)


def render(figure: Figure, kind: str, dpi: int = 200) -> bytes:
    """`png`, `webp` or `pdf`: small, and the same bytes for the same figure."""
    drawn = io.BytesIO()
    if kind == "pdf":
        with matplotlib.rc_context({"pdf.fonttype": 42}):  # Fonts that publishers accept.
            figure.savefig(drawn, format="pdf", metadata={"CreationDate": None})
        return drawn.getvalue()
    figure.savefig(drawn, format="tiff", dpi=dpi)
    picture, packed = Image.open(drawn).convert("RGB"), io.BytesIO()
    # Coverage keeps the colours of small markers, and k-means then corrects those of the bands.
    picture.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=3000).save(packed, kind, lossless=True)
    return packed.getvalue()


def save_figure(figure: Figure, path: Path) -> None:
    dpi = max(180, int(1100 / figure.get_figwidth()))
    write_atomically(path, render(figure, path.suffix[1:], dpi))
