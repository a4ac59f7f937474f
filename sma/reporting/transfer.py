"""The table of transfer efficiency."""

import numpy as np

from sma.evaluation.statistics import pooled_ratio
from sma.reporting.results import Array, Run, by
from sma.reporting.table import UNDEFINED, Table, percent


def best_readout(runs: list[Run], shots: str) -> tuple[str, Array]:
    """The readout with the lower pooled error, and its error on each probe, in order of seed."""
    probes = [run["probes"][shots] for run in sorted(runs, key=lambda run: int(run["seed"]))]
    errors = {name: np.concatenate([own[name] for own in probes]) for name in probes[0]}
    return min(errors.items(), key=lambda item: float(item[1].mean()))


def error_ratio(reference: list[Run], runs: list[Run], shots: str) -> tuple[float, ...] | None:
    """The reference's error over that of `runs`, with its interval, on the seeds that both have."""
    seeds = {run["seed"] for run in reference} & {run["seed"] for run in runs}
    if not seeds:
        return None
    paired = ([run for run in own if run["seed"] in seeds] for own in (reference, runs))
    return pooled_ratio(*(best_readout(own, shots)[1] for own in paired))


def times(ratio: tuple[float, ...] | None) -> str:
    return UNDEFINED if ratio is None else "{:.1f}× ({:.1f} to {:.1f})".format(*ratio)


def transfer_table(runs: list[Run]) -> Table:
    methods, rows = by("method", runs), []
    for shots in runs[0]["probes"]:
        for method, own in methods.items():
            readout, errors = best_readout(own, shots)
            ratios = (error_ratio(methods.get(name, []), own, shots) for name in ("fresh", "ewc"))
            rows.append([shots, method, readout, percent([errors.mean()]), *map(times, ratios)])
    probes = len(best_readout(next(iter(methods.values())), next(iter(runs[0]["probes"])))[1])
    table = Table(
        "transfer",
        f"{runs[0]['benchmark']}: transfer to unseen labels, over {probes} ten-way probes",
        ["Shots", "Method", "Readout", "Error", "Efficiency", "Against EWC"],
        rows,
        [
            "Error in %, with the better readout. Efficiency: a fresh network's error divided by "
            "the method's. In brackets, the 95% bootstrap interval over probes."
        ],
        text_columns=3,
    )
    for shots in runs[0]["probes"]:
        table.mark_best({"Error": min, "Efficiency": max, "Against EWC": max}, within=[shots])
    return table
