"""The tables that set methods side by side: on one stream, on several, and at several budgets."""

import math
from itertools import product
from typing import Any

from pandas import DataFrame

from sma.reporting.runs import (
    MEASURES,
    Cells,
    View,
    columns_of,
    common_budget,
    differences,
    exempt,
    finished,
    groups,
    leading,
    over_seeds,
    p_values,
    paired,
    scores,
    setting,
    tabulate,
)
from sma.reporting.table import Table, mark_best, mean, number, percent, size

_USUAL = ["incremental_accuracy", "final_accuracy", "online_accuracy", "new", "old", "harmonic"]
_USUAL += ["forgetting", "learning_accuracy", "worst_decile", "calibration_error"]
_COSTS = {
    "KiB": "the largest state",
    "Other state": "what is kept beside the stored examples",
    "Kept": "the share of the stream still held",
    "Seconds": "CPU time to train and test",
}
_BASELINES = {"finetune": "Fine-tuning", "finetune-cosine": "Cosine fine-tuning"}
_BASELINES |= {"ewc": "EWC", "joint": "Joint"}


def comparison(name: str, runs: DataFrame, view: View) -> Table:
    """Every measure of the methods on one protocol."""
    done, lead, reference = finished(runs), leading(runs, view.metric), view.reference_among(runs)
    methods, gaps = groups(done, "method"), differences(runs, reference, lead)
    metrics = [m for m in dict.fromkeys([lead, leading(runs), *_USUAL]) if runs[m].count()]
    headings = {metric: MEASURES[metric].heading for metric in metrics}
    if "overall_accuracy" in headings:
        headings["final_accuracy"] = "By task"
    versus = f"vs {'SMA' if reference == 'sma' else reference}"

    columns = {headings[lead]: scores(runs, lead)}
    if metrics[:2] == ["overall_accuracy", "incremental_accuracy"]:
        columns["Incremental"] = scores(done, "incremental_accuracy")
    other_bytes = done.groupby("method").other_bytes.max().dropna()
    columns["Other state"] = {method: size(nbytes) for method, nbytes in other_bytes.items()}
    columns[versus] = {method: percent(gap, "+") for method, gap in gaps.items()}
    columns["p"], p_note = p_values(gaps)
    columns |= {headings[m]: scores(done, m) for m in metrics if headings[m] not in columns}
    columns["KiB"] = {m: number(r.state_bytes.max() / 1024, ",.0f") for m, r in methods.items()}
    columns["Kept"] = {m: mean(100 * r.kept_share, ".0f") for m, r in methods.items()}
    columns["Seconds"] = {m: mean(r.seconds, ".1f") for m, r in methods.items()}
    for cost in ("KiB", "Seconds"):
        mark_best(columns[cost], min, exempt(runs))

    seeds = done.seed.nunique()
    behind = f"mean and 95% interval over {seeds} seeds" if seeds > 1 else "1 seed"
    table = tabulate(name, f"{setting(runs)}, {behind}", ["Method"], columns_of(columns))
    meanings = {heading: MEASURES[metric].meaning for metric, heading in headings.items()} | _COSTS
    meanings[versus] = f"the difference in {MEASURES[lead].name}, paired by seed"
    legend = [
        f"{heading}: {meanings[heading]}." for heading in table.header if meanings.get(heading)
    ]
    fewer = [f"{m} {len(repeats)}" for m, repeats in methods.items() if len(repeats) < seeds]
    unpaired = [f"{m} {len(gap)}" for m, gap in gaps.items() if len(gap) < methods[m][lead].count()]
    notes = [" ".join(["In %.", *legend]), p_note, *budget_notes(runs)]
    notes += _listed("With fewer seeds", fewer)
    notes += _listed(f"Seeds in common with {reference}", unpaired)
    if (done.labels == done.tasks).all() and {"finetune", "ewc"} & methods.keys():
        notes.append("With one label a task, finetune and ewc have nothing to tell apart.")
    table.notes = list(filter(None, notes))
    return table


def budget_notes(runs: DataFrame) -> list[str]:
    apart = runs[~runs.budget.isin([math.inf, common_budget(runs)])].drop_duplicates("method")
    given = [f"{run.method} {size(run.budget)}" for run in apart.itertuples()]
    never_bold = _listed("Not held to the budget, so never bold", exempt(runs))
    return never_bold + _listed("With a budget of its own", given)


def _listed(words: str, names: list[str]) -> list[str]:
    return [f"{words}: {', '.join(names)}."] if names else []


def _best_rival(runs: DataFrame, metric: str) -> DataFrame:
    """The runs of the best method that is held to the budget and is no variant of SMA, if any."""
    rivals = runs[(runs.kind != "sma") & ~runs.method.isin(exempt(runs))]
    means = rivals.groupby("method", sort=False)[metric].mean().dropna()
    return rivals[rivals.method == MEASURES[metric].best(means.index, key=means.get, default="")]


def final_metric(runs: DataFrame, view: View) -> str:
    return view.metric if view.metric and runs[view.metric].count() else "final_accuracy"


def headline_table(name: str, runs: DataFrame, view: View) -> Table:
    metric, rows = final_metric(runs, view), {}
    for streams in groups(finished(runs), "protocol").values():
        sma, rival = streams[streams.method == "sma"], _best_rival(streams, metric)
        row = {"SMA": percent(sma[metric]), "SMA's forgetting": percent(sma.forgetting)}
        row["Best rival"] = percent(rival[metric], suffix=f" ({rival.method.max()})")
        for method, heading in _BASELINES.items():
            row[heading] = percent(streams[streams.method == method][metric])
        rows[_words(streams.benchmark.iloc[0], streams.conditions.iloc[0])] = row
    title = f"{MEASURES[metric].name.capitalize()} at {size(common_budget(runs))}"
    note = (
        f"In %: the mean and 95% interval {over_seeds(runs)}. Best rival: the best other method "
        "that is held to the budget. Those to its right are not. Joint gets all tasks at once."
    )
    return tabulate(name, title, ["Benchmark"], columns_of(rows).T, note)


def timed_budget(runs: DataFrame) -> float:
    """The budget at which times are compared: the nearest to 1 MiB."""
    return float(min(finished(runs).budget, key=lambda budget: abs(math.log(budget / 2**20))))


def budget_table(name: str, runs: DataFrame, view: View) -> Table:
    metric, timed = final_metric(runs, view), timed_budget(runs)
    runs = runs.assign(block=runs.benchmark, column=runs.budget.map(size))
    rows, notes = _grid(runs, metric, view, last_rows=("best rival", "SMA's lead"))
    heading, seconds = MEASURES[metric].heading, f"Seconds at {size(timed)}"
    for (benchmark, budget), cell in groups(finished(runs), ["benchmark", "budget"]).items():
        sma, rival = cell[cell.method == "sma"], _best_rival(cell, metric)
        if len(sma) and len(rival):
            lead = percent(paired(sma, rival, metric), "+")
            rows[benchmark, heading, "best rival"][size(budget)] = rival.method.iloc[0]
            rows[benchmark, heading, "SMA's lead"][size(budget)] = lead
        if budget in (timed, math.inf):
            for method, repeats in groups(cell, "method").items():
                rows[benchmark, heading, method][seconds] = mean(repeats.seconds, ".1f")
    cells = columns_of(rows).T[[*runs.sort_values("budget").column.unique(), seconds]]
    notes.append(
        "SMA's lead: over the best rival, paired by seed. Seconds: CPU, to train and test."
    )
    return _grid_table(name, f"{MEASURES[metric].name.capitalize()} by budget", cells, notes)


def robustness_table(name: str, runs: DataFrame, view: View) -> Table:
    runs = runs.assign(block="", column=runs.conditions.replace("", "plain"))
    rows, notes = _grid(runs, leading(runs, view.metric), view)
    title = f"{runs.benchmark.iloc[0]}: harder streams, {size(common_budget(runs))}"
    return _grid_table(name, title, columns_of(rows).T, notes)


def ablation_table(name: str, runs: DataFrame, view: View) -> Table:
    usual = runs.budget.iloc[0]
    budgets = runs.budget.map(size).where(runs.budget != usual, "")
    runs = runs.assign(block="", column=list(map(_words, runs.benchmark, budgets, runs.conditions)))
    rows, notes = _grid(runs, leading(runs, view.metric), view, ablated=True)
    return _grid_table(name, f"What each part is worth, {size(usual)}", columns_of(rows).T, notes)


def _words(*parts: str) -> str:
    return ", ".join(filter(None, parts))


def _grid(
    runs: DataFrame, metric: str, view: View, ablated: bool = False, last_rows: tuple[str, ...] = ()
) -> tuple[dict[Any, Cells], list[str]]:
    """Rows by the runs' `block`, the measure and the method, with a cell for each `column`.

    Differences and p-values follow the means if a reference was named. Where the methods are
    `ablated`, the differences take the place of the means. Also gives the notes.
    """
    reference, heading = view.reference_among(runs), MEASURES[metric].heading
    versus = heading if ablated else f"vs {reference}"
    methods = [*[reference] * ablated, *runs.method.unique(), *last_rows]
    keys = product(runs.block.unique(), [heading, versus, "p"], methods)
    rows: dict[Any, Cells] = {key: {} for key in keys}
    gaps, never_bold = {}, []
    for (block, column), cell in groups(runs, ["block", "column"]).items():
        never_bold += exempt(cell)
        shown = cell[cell.method == reference] if ablated else cell
        for method, score in scores(shown, metric).items():
            rows[block, heading, method][column] = score
        if ablated or reference == view.reference:
            for method, gap in differences(cell, reference, metric).items():
                gaps[block, method, column] = gap
                rows[block, versus, method][column] = percent(gap, "+")
    tests, p_note = p_values(gaps)
    for block, method, column in tests if p_note else ():
        rows[block, "p", method][column] = tests[block, method, column]
    measured = MEASURES[metric].name.capitalize()
    notes = [f"{measured} in %: the mean and 95% interval {over_seeds(runs)}."]
    if gaps:
        notes.append(f"Signed figures are differences from {reference}, paired by seed. {p_note}")
    return rows, notes + _listed("Not held to the budget", list(dict.fromkeys(never_bold)))


def _grid_table(name: str, title: str, cells: DataFrame, notes: list[str]) -> Table:
    cells = cells.dropna(how="all").rename_axis(["Benchmark", "Measure", "Method"])
    if len(cells.index.unique("Measure")) == 1:
        cells = cells.droplevel("Measure")
    if not any(cells.index.unique("Benchmark")):
        cells = cells.droplevel("Benchmark")
    return tabulate(name, title, list(cells.index.names), cells, *notes)
