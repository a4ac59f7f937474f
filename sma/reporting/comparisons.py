"""The tables that set methods side by side. Each is a grouping of the frame of runs."""

import math
from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
from pandas import DataFrame, concat

from sma.evaluation.statistics import pooled_ratio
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
from sma.reporting.table import UNDEFINED, Table, mark_best, mean, number, percent, size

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
# Final accuracy in %, by benchmark. A row that is no method of ours has only the published figure.
_FIVE, _BART = "five KLDAs", "BART, fine-tuned on all tasks"
_PUBLISHED: dict[str, dict[str, float]] = {
    "clinc150-bart": {"klda-published": 95.9, "slda": 93.7, _FIVE: 96.6, _BART: 95.3},
    "banking77-bart": {"klda-published": 92.2, "slda": 89.1, _FIVE: 93.0, _BART: 91.4},
    "split-mnist-online": {"RanDumb": 98.3, "CLS-ER, 500 stored": 92.05, "DER++, 500 stored": 91.0},
    "cifar100-vit": {"ranpac": 89.0, "ncm": 83.4, "RanPAC, adapted to the first task": 92.2},
}
_SOURCES = (
    "BART: Momeni et al. 2025. They test on splits of their own, of 750 and 1,000 texts, and we on "
    "the official 4,500 and 3,080. Both average the model's last layer over the tokens, but our "
    "vectors then get unit length. klda-published has their 5,000 features, and a kernel width and "
    "shrinkage that we tuned.",
    "Split MNIST: Prabhu et al. 2024, Arani et al. 2022 and Buzzega et al. 2020. All make one pass "
    "with nothing pretrained. RanDumb has no budget, and the other two train an MLP and store "
    "whole images. Our methods have 1 MiB, may train a conv net, and compress what they store.",
    "ViT-B/16: McDonnell et al. 2023. Encoding CIFAR-100 at 224 pixels needs a GPU.",
    "The figures for BART, RanDumb and ViT-B/16 are second-hand: we could not check them against "
    "the papers' own tables.",
)
# Final accuracy in %, by method, on these two benchmarks.
_CALIBRATED = ["split-mnist", "permuted-mnist-full"]
_CALIBRATION = {"finetune": (19.6, 40.7), "ewc": (20.5, 75.8), "joint": (95.6, 94.3)}
_CALIBRATION |= {"replay": (86.1, 80.6), "derpp": (91.0, 88.2), "cls-er": (92.05, np.nan)}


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
    legend = [f"{word}: {meanings[word]}." for word in table.header if meanings.get(word)]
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
    """For tables across benchmarks, which need one metric whether or not tasks are equal."""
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
    notes += ["SMA's lead: over the best rival, paired by seed. Seconds: CPU, to train and test."]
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


def published_table(name: str, runs: DataFrame, _: View) -> Table:
    runs, rows = finished(runs), {}
    for benchmark in dict.fromkeys([*runs.benchmark, *_PUBLISHED]):
        methods = groups(runs[runs.benchmark == benchmark], "method")
        figures = _PUBLISHED.get(benchmark, {})
        for method in dict.fromkeys([*methods, *figures]):
            row = {"Published": str(figures.get(method, "")), "Ours": "" if methods else "not run"}
            if method in methods:
                repeats = methods[method]
                gap = paired(repeats, methods.get("sma", runs[:0]), "overall_accuracy")
                row["Ours"] = percent(repeats.overall_accuracy)
                row["vs SMA"] = "" if method == "sma" else percent(gap, "+")
                row["State"] = size(repeats.state_bytes.max())
            rows[benchmark, method] = row
    note = (
        "Accuracy by example after the last task, in %. Ours: the mean and 95% interval "
        f"{over_seeds(runs)}. vs SMA: the difference, paired by seed."
    )
    title, words = "Beside published figures", ["Protocol", "Method"]
    return tabulate(name, title, words, columns_of(rows).T, note, *_SOURCES)


def calibration_table(name: str, runs: DataFrame, _: View) -> Table:
    published, rows = DataFrame(_CALIBRATION, _CALIBRATED).stack(), {}
    for key, repeats in groups(finished(runs), ["benchmark", "method"]).items():
        theirs, ours = published.get(key, np.nan), repeats.final_accuracy
        rows[key] = {"Published": number(theirs), "Ours": percent(ours)}
        rows[key]["Difference"] = number(100 * ours.mean() - theirs, "+z.1f")
    note = (
        "Final accuracy in %, with 500 stored examples where any are. Published: Buzzega et al. "
        "2020, and Arani et al. 2022 for CLS-ER. Ours: the mean and 95% interval "
        f"{over_seeds(runs)}."
    )
    title = "Our baselines beside the published ones"
    return tabulate(name, title, ["Benchmark", "Method"], columns_of(rows).T, note)


def _scoreboard(means: DataFrame, lead: Any) -> dict[Any, Cells]:
    """Rows in which the methods are columns, with the best in bold, and then SMA's `lead`."""
    rows = {}
    for key, values in means.iterrows():
        rows[key] = {method: percent([value]) for method, value in values.items()}
        mark_best(rows[key])
        rows[key]["Lead"] = percent([lead[key]], "+")
    return rows


def drift_table(name: str, runs: DataFrame, _: View) -> Table:
    runs = finished(runs)
    means = runs.pivot_table("learning_accuracy", ["benchmark", "drift"], "method", sort=False)
    rivals = means[runs.method[runs.kind != "sma"].unique()]
    rows = _scoreboard(means, means.get("sma", np.nan) - rivals.max(axis=1))
    note = (
        "The share of rows that were predicted right before they were learned, in %: means "
        f"{over_seeds(runs)}. Lead: SMA less the best of the other methods."
    )
    return tabulate(name, "Drifting streams", ["Stream", "Drift"], columns_of(rows).T, note)


def peers_table(name: str, runs: DataFrame, _: View) -> Table:
    """SMA beside the usual classifiers for tables, and how well its probabilities hold."""
    runs = finished(runs).copy()
    ours, orders = runs.method == "sma", ["SMA sorted", "SMA shuffled"]
    order = np.where(runs.benchmark.str.endswith("-shuffled"), orders[1], orders[0])
    runs["set"] = runs.benchmark.str.removeprefix("table-").str.removesuffix("-shuffled")
    runs["column"] = runs.method.mask(ours, order)
    means = runs.pivot_table("overall_accuracy", "set", "column", sort=False)
    means = means.reindex(columns=[*orders, *runs.method[~ours].unique()])
    best_peer = means[runs.method[runs.kind != "sma"].unique()].max(axis=1, skipna=False)
    errors = runs[ours].groupby(["set", "column"]).calibration_error.mean().groupby("set").max()
    means = means.assign(lead=means[orders].min(axis=1) - best_peer, error=errors)
    means.loc["mean"] = means.mean(skipna=False)  # One over only some sets would mislead.
    rows = _scoreboard(means.drop(columns=["lead", "error"]), means.lead)
    for key, error in means.error.items():
        rows[key]["Calibration"] = percent([error])
    note = (
        f"The share of test rows that are right, in %: means {over_seeds(runs)}. The peers get all "
        "rows at once, and no budget. Lead: SMA in its worse order, less the best of the peers. "
        "Calibration: the expected calibration error of the top label over 15 bins, in points, for "
        "SMA in the order where it is larger."
    )
    title = "Tables of numbers" + ", validation split" * (runs.split.iloc[0] == "validation")
    return tabulate(name, title, ["Set"], columns_of(rows).T, note)


def _best_readout(runs: DataFrame, shots: str) -> Any:
    """The error on each probe, in order of seed, of the readout whose mean error is lower."""
    errors = concat(DataFrame(probes[shots]) for probes in runs.sort_values("seed").probes)
    return errors[errors.mean().idxmin()]


def _error_ratio(reference: DataFrame, runs: DataFrame, shots: str) -> str:
    """The reference's error over that of `runs`, with its interval, on the seeds that both have."""
    sides = reference[reference.seed.isin(runs.seed)], runs[runs.seed.isin(reference.seed)]
    if not len(sides[0]):
        return UNDEFINED
    ratio = pooled_ratio(*(_best_readout(side, shots).to_numpy() for side in sides))
    return number(ratio[0], suffix=f"× ({ratio[1]:.1f} to {ratio[2]:.1f})") if ratio else UNDEFINED


def _transfer_table(runs: DataFrame) -> Table:
    blocks = {}
    for shots in runs.probes.iloc[0]:
        rows = {}
        for method, repeats in groups(runs, "method").items():
            errors = _best_readout(repeats, shots)
            rows[method, errors.name] = {
                "Error": percent([errors.mean()]),
                "Efficiency": _error_ratio(runs[runs.method == "fresh"], repeats, shots),
                "Against EWC": _error_ratio(runs[runs.method == "ewc"], repeats, shots),
            }
        blocks[shots] = columns_of(rows).T
        for heading, cells in blocks[shots].items():
            mark_best(cells, min if heading == "Error" else max)
    benchmark = runs.benchmark.iloc[0]
    title = f"{benchmark}: transfer to unseen labels, over {len(errors)} ten-way probes"
    note = (
        "Error in %, with the better readout. Efficiency: a fresh network's error divided by the "
        "method's. In brackets, the 95% bootstrap interval over probes."
    )
    return tabulate("transfer", title, ["Shots", "Method", "Readout"], concat(blocks), note)


def option_tables(runs: DataFrame, view: View) -> Iterator[Table]:
    """One for each of probes, shots, descriptions, unlabelled rows and abstention that was run."""
    runs = finished(runs)
    if runs.probes.count():
        yield _transfer_table(runs[runs.probes.notna()])

    few = runs[runs.harmonic.notna()]
    late = "labels after the first task" if few.first_task.any() else "last quarter of the labels"
    for described, chosen in groups(few, few.names.eq(True)).items():
        name, title = "few-shot-growth", f"The {late} arrive with few examples"
        note = "New: the labels with few examples. Old: the others. Harmonic: their harmonic mean."
        if described:
            name, title = "names", f"With descriptions and parents: the {late} have few examples"
            note += " A method with no use of its own for a description gets it as an example."
        chosen = chosen.assign(Shots=chosen.shots)
        yield _by_option(name, title, chosen, ["Shots", "new", "old", "harmonic"], note)

    scarce = runs[runs.labelled.notna()]
    given, metric = scarce.unlabelled.eq(True), leading(scarce, view.metric)
    if given.any():
        keys = ["benchmark", "labelled", "method", "seed"]
        base = scarce[~given].groupby(keys)[metric].mean().rename("base")
        chosen = scarce[given].join(base, keys)
        chosen = chosen.assign(Labelled=chosen.labelled, Gain=chosen[metric] - chosen.base)
        title = "Few labelled examples, and the rest unlabelled"
        note = "Labelled: examples of each label. Gain: over the same without the unlabelled rows."
        yield _by_option("unlabelled", title, chosen, ["Labelled", metric, "Gain"], note)

    if runs.auroc.count():
        chosen = runs[runs.auroc.notna()]
        shown = {"Asked to refuse": 100 * chosen.abstain, "auroc": chosen.auroc}
        shown |= {"Known refused": chosen.known, "Unknown refused": chosen.unknown}
        title = "Telling inputs that fit no label from those that do"
        note = "Only SMA sets a threshold of its own."
        yield _by_option("abstention", title, chosen.assign(**shown), list(shown), note)


def _by_option(name: str, title: str, runs: DataFrame, columns: list[str], note: str) -> Table:
    """Each method's means of `columns`, for each benchmark and each value of the first of them."""
    option, *shown = columns
    blocks = {}
    for (benchmark, value), block in groups(runs, ["benchmark", option]).items():
        methods, cells = groups(block, "method"), {}
        for column in shown:
            if column in MEASURES:
                cells[MEASURES[column].heading] = scores(block, column)
            else:
                sign = "+" if column == "Gain" else ""
                cells[column] = {m: percent(methods[m][column], sign) for m in methods}
        blocks[benchmark, f"{value:g}"] = columns_of(cells)
    note, words = f"In %, with 95% intervals {over_seeds(runs)}. {note}", ["Benchmark", option]
    return tabulate(name, title, [*words, "Method"], concat(blocks), note, *budget_notes(runs))
