"""The tables of single questions: published figures, peers, drift, transfer and few labels."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from pandas import DataFrame, concat

from sma.evaluation.statistics import pooled_ratio
from sma.reporting.comparisons import budget_notes
from sma.reporting.results import Run
from sma.reporting.runs import (
    MEASURES,
    Cells,
    View,
    columns_of,
    finished,
    frame,
    groups,
    leading,
    over_seeds,
    paired,
    scores,
    tabulate,
)
from sma.reporting.table import UNDEFINED, Table, mark_best, number, percent, size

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


def drift_table(records: list[Run], name: str = "drift") -> Table:
    runs = frame(records)
    means = runs.pivot_table("learning_accuracy", ["benchmark", "drift"], "method", sort=False)
    rivals = means[runs.method[runs.kind != "sma"].unique()]
    rows = _scoreboard(means, means.get("sma", np.nan) - rivals.max(axis=1))
    note = (
        "The share of rows that were predicted right before they were learned, in %: means "
        f"{over_seeds(runs)}. Lead: SMA less the best of the other methods."
    )
    return tabulate(name, "Drifting streams", ["Stream", "Drift"], columns_of(rows).T, note)


def peers_table(records: list[Run]) -> Table:
    """SMA beside the usual classifiers for tables, and how well its probabilities hold."""
    runs = frame(records)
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
    return tabulate("tables", title, ["Set"], columns_of(rows).T, note)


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
    title = (
        f"{runs.benchmark.iloc[0]}: transfer to unseen labels, over {len(errors)} ten-way probes"
    )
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
                cells[column] = {
                    m: percent(repeats[column], sign) for m, repeats in methods.items()
                }
        blocks[benchmark, f"{value:g}"] = columns_of(cells)
    note, words = f"In %, with 95% intervals {over_seeds(runs)}. {note}", ["Benchmark", option]
    return tabulate(name, title, [*words, "Method"], concat(blocks), note, *budget_notes(runs))
