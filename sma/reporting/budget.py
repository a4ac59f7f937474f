"""Accuracy against bytes."""

from matplotlib.figure import Figure

from sma.evaluation.statistics import estimate
from sma.reporting.figures import draw_line, finish, styles
from sma.reporting.results import Run, by, grouped, seed_range
from sma.reporting.table import Table, percent, size


def _budget(run: Run) -> int:
    return int(run["config"]["budget"] or 0)


def budget_table(runs: list[Run], skipped: list[Run]) -> Table:
    budgets = sorted(set(map(_budget, runs + skipped)))
    cells = {(run["method"], _budget(run)): "does not fit" for run in skipped}
    groups = grouped(runs, lambda run: (run["method"], _budget(run)))
    for key, own in groups.items():
        cells[key] = percent(run["final_accuracy"] for run in own)
    return Table(
        "budget",
        f"{runs[0]['benchmark']}: final accuracy by budget",
        ["Method", *(size(budget or None) for budget in budgets)],
        [[m, *(cells.get((m, b), "") for b in budgets)] for m in by("method", runs + skipped)],
        [f"In %: the mean and 95% interval over {seed_range(groups.values())} seeds."],
    )


def budget_figure(runs: list[Run]) -> Figure:
    figure = Figure(figsize=(7, 3.8), layout="constrained")
    axes, methods = figure.subplots(), by("method", runs)
    for (method, own), style in zip(methods.items(), styles(methods), strict=True):
        points = {
            budget / 2**20: estimate(run["final_accuracy"] for run in repeats)
            for budget, repeats in sorted(grouped(own, _budget).items())
        }
        draw_line(axes, points, method, style)
    ticks = sorted({_budget(run) / 2**20 for run in runs})
    axes.set(xscale="log", xlabel="Budget (MiB)", ylabel="Final accuracy (%)")
    axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.minorticks_off()
    return finish(figure, axes, runs[0]["benchmark"])
