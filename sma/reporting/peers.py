"""SMA beside the usual classifiers for tables, and how well its probabilities hold."""

from statistics import fmean

from sma.reporting.results import Run, grouped, seed_range
from sma.reporting.table import Table, percent

_COLUMNS = {
    "SMA sorted": ("sma", ""),
    "SMA shuffled": ("sma", "-shuffled"),
    "kNN": ("knn-all", "-shuffled"),
    "Logistic": ("logistic", "-shuffled"),
    "Boosting": ("boosting", "-shuffled"),
}


def peers_table(runs: list[Run]) -> Table:
    groups = grouped(runs, lambda run: (run["method"], run["benchmark"]))
    figures = {}
    for name in dict.fromkeys(run["benchmark"].removesuffix("-shuffled") for run in runs):
        cells = [groups.get((method, name + order), []) for method, order in _COLUMNS.values()]
        scores = [_mean(own, "overall_accuracy") for own in cells]
        ours, theirs, errors = (
            [value for value in values if value is not None]
            for values in (scores[:2], scores[2:], (_mean(own) for own in cells[:2]))
        )
        lead = min(ours) - max(theirs) if ours and len(theirs) == 3 else None
        figures[name.removeprefix("table-")] = [*scores, lead, max(errors, default=None)]
    # A mean over only some of the sets could not be compared with its neighbours.
    columns = [[v for v in own if v is not None] for own in zip(*figures.values(), strict=True)]
    figures["mean"] = [fmean(own) if len(own) == len(figures) else None for own in columns]
    rows = [
        [name, *(percent([v]) for v in scores), percent([lead], "+"), percent([error])]
        for name, (*scores, lead, error) in figures.items()
    ]
    notes = [
        f"The share of test rows that are right, in %: means over {seed_range(groups.values())} "
        "seeds. The peers get all rows at once, and no budget. Lead: SMA in its worse order, less "
        "the best of the three peers. Calibration: the expected calibration error of "
        "the top label over 15 bins, in points, for SMA in the order where it is larger."
    ]
    validation = runs[0]["config"]["stream"]["split"] == "validation"
    title = "Tables of numbers" + ", validation split" * validation
    table = Table("tables", title, ["Set", *_COLUMNS, "Lead", "Calibration"], rows, notes)
    return table.mark_best_across(range(1, 1 + len(_COLUMNS)))


def _mean(runs: list[Run], field: str = "calibration_error") -> float | None:
    values = [run[field] for run in runs if run.get(field) is not None]
    return fmean(values) if values else None
