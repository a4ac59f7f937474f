"""The table and the plots of a sweep: what each value of the settings that vary is worth."""

import math
import textwrap
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from pandas import DataFrame

from sma._utils.errors import SMAError
from sma._utils.settings import parse_budget
from sma.evaluation.options import flattened, written
from sma.evaluation.statistics import estimate
from sma.reporting.figures import PANEL, axis_label, draw_line, finish, styles
from sma.reporting.results import PARTS, Results, methods_apart
from sma.reporting.runs import (
    EVERYTHING,
    MEASURES,
    View,
    columns_of,
    finished,
    frame,
    groups,
    leading,
    p_values,
    paired,
    shortened,
    tabulate,
)
from sma.reporting.table import Number, Table, mean, number, percent, plain

ON_TEST = "Scored on TEST data: settings chosen by this will look better than they are."
_LETTERS = 44  # That fit side by side along the axis.


class _Point(NamedTuple):
    """One method, with a value for each key that applies to it."""

    method: str
    values: dict[str, Any]
    runs: DataFrame  # Those that finished.
    trouble: list[str]  # Why others did not.

    def label(self, without: str = "") -> str:
        words = [self.method]
        for key, value in self.values.items():
            if key != without:
                words.append(f"{in_words(key.removeprefix(f'{self.method}.'))}={written(value)}")
        return ", ".join(words)


def _read(results: Results, chosen: str | None) -> tuple[list[_Point], str, str]:
    """The points in the order in which they were first run, the metric, and a title."""
    runs, points = frame(*(methods_apart(results[part]) for part in PARTS)), []
    for (method, _), repeats in groups(runs, ["method", "place"]).items():
        point = repeats.point.iloc[0]
        values = {key: point[key] for key in results["keys"] if key in point}
        trouble = list(filter(None, repeats.trouble.unique()))
        points.append(_Point(method, values, finished(repeats), trouble))
    split = "TEST" if results["fixed"].get("split") == "test" else "validation"
    title = f"{', '.join(runs.benchmark.unique())}, {split} split{shortened(runs)}"
    return points, chosen or results["metric"] or leading(runs), title


def _position(key: str, value: Any) -> float:
    """On a line of numbers. It is infinite for a value that has no place there."""
    with suppress(SMAError):
        value = parse_budget(value) if key.rpartition(".")[2] == "budget" else value
    return float(value) if type(value) in (int, float) else math.inf


def in_words(*keys: str) -> str:
    return " and ".join(keys).replace("rule_settings.", "").replace(".", " ").replace("_", " ")


def effect_table(name: str, results: Results, chosen: str | None = None) -> Table:
    """`chosen` goes before the metric that the sweep was given."""
    points, metric, title = _read(results, chosen)
    keys, measure = results["keys"], MEASURES[metric]
    references: dict[str, _Point] = {}
    for point in points:
        if len(point.runs) and (point.method not in references or point.runs.default.any()):
            references[point.method] = point

    # Numbers rise, and other values keep the order in which they came.
    methods = [point.method for point in points]
    came = [pair for point in points for pair in point.values.items()]

    def rank(point: _Point) -> tuple[Any, ...]:
        places = ((_position(*pair), came.index(pair)) for pair in point.values.items())
        return methods.index(point.method), *places

    means = [round(point.runs[metric].mean(), 9) for point in points if point.runs[metric].count()]
    rows, gaps = {}, {}
    for point in sorted(points, key=rank):
        runs, reference = point.runs, references.get(point.method, point)
        score, marks = percent(runs[metric]), point.trouble.copy()
        if isinstance(score, Number) and round(runs[metric].mean(), 9) == measure.best(means):
            score.bold, marks = True, ["best", *marks]
        if len(runs) and point.values and point is reference:
            marks.append("default" if runs.default.any() else "reference")
        row = point.method, *(written(point.values.get(key, "")) for key in keys), ", ".join(marks)
        rows[row] = {measure.heading: score, "Difference": "", "p": ""}
        rows[row]["Bytes"] = number(runs.state_bytes.max(), ",.0f")
        rows[row] |= {"Seconds": mean(runs.seconds, ".1f"), "Seeds": str(len(runs))}
        if len(runs) and point is not reference:
            gaps[row] = paired(runs, reference.runs, metric)
    tests, p_note = p_values(gaps)
    for row, gap in gaps.items():
        rows[row] |= {"Difference": percent(gap, "+"), "p": tests[row]}

    fixed = ", ".join(f"{k}={written(v)}" for k, v in flattened(results["fixed"]).items())
    notes = [
        ON_TEST if results["fixed"].get("split") == "test" else "",
        f"{measure.name.capitalize()} in %, with 95% intervals over seeds. Difference: from the "
        "same method's default or reference, paired by seed. Bytes: the largest state. "
        "Seconds: CPU time to train and test.",
        p_note,
        fixed and f"With {fixed}.",
        *dict.fromkeys(run["reason"] for run in results["skipped"]),
    ]
    title += f": the effect of {in_words(*keys)}"
    return tabulate(name, title, ["Method", *keys, "Note"], columns_of(rows).T, *notes)


def effect_figures(
    name: str, results: Results, view: View = EVERYTHING
) -> Iterator[tuple[str, Figure]]:
    """Each method is drawn against the first key that applies to it, or else as a level."""
    points, metric, title = _read(results, view.metric)
    firsts = [next(iter(point.values), None) for point in points]
    for count, key in enumerate((key for key in results["keys"] if key in firsts), 1):
        drawn = [point for point, first in zip(points, firsts, strict=True) if first in (key, None)]
        if any(point.runs[metric].count() for point in drawn):
            figure = Figure(PANEL, layout="constrained")
            axes = figure.subplots()
            _draw(axes, key, drawn, metric)
            axes.set(
                xlabel=plain(in_words(key)), ylabel=axis_label(metric), ylim=view.range or None
            )
            note = "Some runs are missing: see the table." * any(point.trouble for point in drawn)
            yield f"{name}-{count}" if count > 1 else name, finish(figure, title, note)


def _draw(axes: Axes, key: str, points: list[_Point], metric: str) -> None:
    """A line for each value of the other keys. Values that are not numbers get separate dots."""
    places = {written(p.values[key]): _position(key, p.values[key]) for p in points if p.values}
    ticks = {text: places[text] for text in sorted(places, key=places.__getitem__)}
    numeric = math.inf not in ticks.values()
    if numeric:
        _choose_scale(axes, np.unique(list(ticks.values())))
    else:
        ticks = {text: place for place, text in enumerate(ticks)}
        axes.set_xlim(-0.5, len(ticks) - 0.5)
    lines: dict[str, dict[str | None, Any]] = defaultdict(dict)
    for point in points:
        if point.runs[metric].count():
            tick = written(point.values[key]) if point.values else None
            lines[point.label(key)][tick] = point.runs[metric]
    for n, ((label, scores), style) in enumerate(zip(lines.items(), styles(lines), strict=True)):
        if None in scores:
            axes.axhline(100 * scores[None].mean(), label=plain(label), **style).set_marker("")
            continue
        aside = 0 if numeric else 0.5 * ((n + 0.5) / len(lines) - 0.5)
        line = {x + aside: estimate(scores.get(text, [])) for text, x in ticks.items()}
        draw_line(axes, line, label, style if numeric else style | {"linestyle": ""})
    crowded = max(map(len, ticks)) * len(ticks) > _LETTERS
    slant: dict[str, Any] = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"}
    labels = [plain(textwrap.fill(text, 28)) for text in ticks]
    axes.set_xticks(list(ticks.values()), labels, **slant if crowded else {})
    axes.minorticks_off()


def _choose_scale(axes: Axes, values: Any) -> None:
    """Logarithmic where that spaces the values more evenly, with any 0 one step before them."""
    if len(values) < 3 or values[0] < 0:
        return
    steps, gaps = np.diff(np.log10(values[values > 0])), np.diff(values)
    if steps.std() / steps.mean() >= gaps.std() / gaps.mean() - 1e-9:
        return
    if values[0]:
        axes.set_xscale("log")
    else:
        axes.set_xscale("symlog", linthresh=values[1], linscale=0.9 * steps.mean())
