"""Runs as one data frame, of which the tables and figures are groupings, and what they share."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pandas import DataFrame, Series

from sma._utils.errors import look_up, plural, require
from sma.evaluation.statistics import corrected_p_values
from sma.reporting.results import PARTS, Results, Run, by, place
from sma.reporting.table import UNDEFINED, Table, mark_best, number, percent, size

Cells = dict[Any, str]


class Measure(NamedTuple):
    heading: str
    name: str
    meaning: str = ""
    best: Callable[..., Any] = max


MEASURES = {
    "overall_accuracy": Measure("Overall", "overall accuracy", "by example, after the last task"),
    "incremental_accuracy": Measure("Incremental", "incremental accuracy", "by example, over time"),
    "final_accuracy": Measure("Accuracy", "final accuracy", "the mean over tasks, after the last"),
    "online_accuracy": Measure("Online", "online accuracy", "the mean of all tests in the stream"),
    "anytime_accuracy": Measure("Anytime", "anytime accuracy"),
    "new": Measure("New", "accuracy on new labels", "on the labels with few examples"),
    "old": Measure("Old", "accuracy on old labels", "on the other labels"),
    "harmonic": Measure("Harmonic", "harmonic mean", "of the accuracies on new and old labels"),
    "forgetting": Measure("Forgetting", "forgetting", best=min),
    "backward_transfer": Measure("Backward", "backward transfer"),
    "learning_accuracy": Measure("Learning", "learning accuracy", "on each task as it ends"),
    "worst_decile": Measure("Worst decile", "worst decile", "on the worst tenth of the labels"),
    "calibration_error": Measure("Calibration", "calibration error", "its expected error", min),
    "auroc": Measure("AUROC", "AUROC"),
}
_NUMBERS = [*MEASURES, "known", "unknown", "state_bytes", "other_bytes", "kept_share"]
_SERIES = ["probes", "overall_curve", "online_curve", "accuracy_matrix"]
_OPTIONS = ["tasks", "stop_after", "split", "first_task", "shots", "names", "labelled"]
_OPTIONS += ["unlabelled", "abstain", "drift"]


def frame(runs: list[Run], skipped: Iterable[Run] = (), failed: Iterable[Run] = ()) -> DataFrame:
    """A row for each run. A measure that it lacks is NaN, and so are all if it did not finish.

    Beside the fields of its record and the options of its stream, a row has these columns:
        trouble: Why it did not finish, or "" if it did.
        kind: The method of which its `method` may be a variant.
        code: The version or digest of the source that made it.
        budget: Its bytes, which are infinite where it has no limit.
        counted: Whether its stream limits exemplars instead.
        conditions, protocol: Its stream in words, without and with the benchmark and tasks.
    """
    rows = [_row(run, "") for run in runs]
    rows += [_row(run, "does not fit") for run in skipped] + [_row(run, "failed") for run in failed]
    table = DataFrame(rows).astype(dict.fromkeys(_NUMBERS, float))
    # Runs of different code are never averaged together. The last in the file keeps the name.
    last = table.groupby(["place", "protocol", "budget"]).code.transform("last")
    table.loc[table.code != last, "method"] += " (code=" + table.code + ")"
    return table


def _row(run: Run, trouble: str) -> dict[str, Any]:
    config = run["config"]
    stream = config.get("stream", {})
    row: dict[str, Any] = dict.fromkeys([*_NUMBERS, *_SERIES])
    row |= {option: stream.get(option) for option in _OPTIONS}
    row |= run | run.get("few_shot", {}) | run.get("retention", {}) | run.get("abstention", {})
    # Where a record does not say whether tasks are equal, the two accuracies agree only if so.
    gap = (run.get("overall_accuracy") or 0) - (run.get("final_accuracy") or 0)
    tasks, conditions = plural(stream.get("tasks", 0), "task"), _conditions(stream)
    return row | {
        "trouble": trouble,
        "place": place(run),
        "kind": config.get("method", run["method"]),
        "code": str(config.get("code", config.get("version"))),
        "budget": config.get("budget") or math.inf,
        "budgeted": run.get("budgeted", bool(config.get("budget"))),
        "counted": bool(stream.get("exemplars") or stream.get("label_exemplars")),
        "equal_tasks": run.get("equal_tasks", abs(gap) < 1e-3),
        "seconds": run.get("train_seconds", math.nan) + run.get("eval_seconds", 0),
        "conditions": ", ".join(conditions),
        "protocol": f"{run['benchmark']}: {', '.join([tasks, *conditions])}",
    }


def _conditions(stream: Mapping[str, Any]) -> list[str]:
    """How the stream differs from its benchmark's plain one."""
    get = stream.get
    order, shots, first = get("label_order"), get("shots"), get("first_task")
    named = "labels in a given order" if isinstance(order, list) else f"label order {order}"
    described = [
        (first, f"{plural(first or 0, 'label')} in the first task"),
        (shots is not None, f"{shots}-shot {'sessions' if first else 'growth'}"),
        (order is not None, named),
        (get("scoring") == "task", "task-incremental"),
        (get("online"), f"one pass in batches of {get('online')}"),
        (get("blur"), f"{get('blur', 0):.0%} blurred"),
        (get("imbalance", 1) > 1, f"long tail 1:{get('imbalance', 1):g}"),
        (get("label_noise"), f"{get('label_noise', 0):.0%} wrong labels"),
        (get("drift"), f"{get('drift')} drift"),
        (get("names"), "with descriptions"),
        (get("labelled"), f"{get('labelled')} labelled of each label"),
        (get("labelled") and not get("unlabelled"), "no unlabelled rows"),
        (get("exemplars"), f"{plural(get('exemplars') or 0, 'exemplar')} in all"),
        (get("label_exemplars"), f"{plural(get('label_exemplars') or 0, 'exemplar')} a label"),
        (":" in (get("encoder") or ""), f"encoder {get('encoder')}"),
        (get("split") == "validation", "validation split"),
    ]
    return [text for present, text in described if present]


def groups(runs: DataFrame, keys: Any) -> dict[Any, DataFrame]:
    """By the values of one column or several, in the order in which they first come."""
    return dict(list(runs.groupby(keys, sort=False)))


def finished(runs: DataFrame) -> DataFrame:
    return runs[runs.trouble == ""]


def leading(runs: DataFrame, chosen: str | None = None) -> str:
    """The chosen metric if it was measured, or else the final accuracy that suits the tasks."""
    if chosen and runs[chosen].count():
        return chosen
    runs = finished(runs)
    by_example = runs.overall_accuracy.notna().all() and not runs.equal_tasks.all()
    return "overall_accuracy" if by_example else "final_accuracy"


def common_budget(runs: DataFrame) -> float:
    """The bytes that most methods were given."""
    budgets = runs[runs.budgeted & ~runs.counted].drop_duplicates("method").budget
    return float(min(budgets.mode(), default=math.inf))


def exempt(runs: DataFrame) -> list[str]:
    """The methods that were allowed more than the rest: more bytes, or all tasks at once."""
    more = ~runs.budgeted if runs.counted.any() else runs.budget > common_budget(runs)
    return list(runs.method[more | (runs.kind == "joint")].unique())


def setting(runs: DataFrame) -> str:
    """The protocol and the budget, in words."""
    protocol = str(runs.protocol.iloc[0])
    return protocol if runs.counted.any() else f"{protocol}, {size(common_budget(runs))}"


def shortened(runs: DataFrame) -> str:
    """What to add to a title, if a stream was stopped early."""
    tasks = runs.stop_after.dropna()
    return f" (only the first {plural(int(tasks.max()), 'task')})" if len(tasks) else ""


def scores(runs: DataFrame, metric: str) -> Cells:
    """Each method's mean and 95% interval, with the best in bold."""
    cells = {}
    for method, repeats in groups(runs, "method").items():
        cells[method] = repeats.trouble.iloc[0] or percent(repeats[metric])
    mark_best(cells, MEASURES[metric].best, exempt(runs))
    return cells


def paired(runs: DataFrame, reference: DataFrame, metric: str) -> Series:
    """Each run's measure less that of the reference with the same seed, where both have it."""
    ours, theirs = (side.groupby("seed")[metric].mean() for side in (runs, reference))
    return (ours - theirs).dropna()


def differences(runs: DataFrame, reference: str, metric: str) -> dict[str, Series]:
    """Those of each other method from the `reference` method."""
    others, base = finished(runs[runs.method != reference]), runs[runs.method == reference]
    return {name: paired(other, base, metric) for name, other in groups(others, "method").items()}


def p_values(gaps: Mapping[Any, Series]) -> tuple[Cells, str]:
    """The cell of each set of paired differences, and a note on them."""
    testable = {key: list(gap) for key, gap in gaps.items() if len(gap) > 1}
    tested = corrected_p_values(testable) if testable else {}  # It is slow to start.
    defined = {key: p for key, p in tested.items() if p is not None}
    cells = {key: number(p, ".3f" if p >= 0.001 else ".0e") for key, p in defined.items()}
    note = f"p: a two-sided paired t-test, with Holm's correction for {plural(len(cells), 'test')}."
    if len(cells) < len(gaps):
        note += " It needs two seeds in common, and differences that vary."
    return dict.fromkeys(gaps, UNDEFINED) | cells, note if cells else ""


def over_seeds(runs: DataFrame) -> str:
    """How many runs stand behind a cell: `over 5 seeds`, or `over 3 to 5 seeds`."""
    counts = finished(runs).groupby(["protocol", "budget", "method"]).size()
    fewest = f"{counts.min()} to " if counts.nunique() > 1 else ""
    return f"over {fewest}{plural(int(counts.max()), 'seed')}"


def columns_of(columns: Mapping[Any, Mapping[Any, str]]) -> DataFrame:
    """A frame of cells. As objects, they keep the numbers behind their text."""
    return DataFrame(columns, dtype=object)


def tabulate(name: str, title: str, words: list[str], cells: DataFrame, *notes: str) -> Table:
    """`words` head the levels of the index. Empty rows, and columns with no figure, are dropped."""
    cells = cells.dropna(how="all").fillna("")
    cells = cells.loc[:, ~cells.isin(["", UNDEFINED]).all()]
    keys = cells.index.to_frame().to_numpy()
    rows = [[*map(str, key), *row] for key, row in zip(keys, cells.to_numpy(), strict=True)]
    return Table(name, title, [*words, *cells], rows, list(filter(None, notes)), len(words))


@dataclass(frozen=True)
class View:
    """What a reader chooses to see of the results."""

    methods: list[str] = field(default_factory=list)  # In this order; all, unless given.
    benchmark: str | None = None  # Or a protocol.
    reference: str | None = None  # Of paired differences; sma, or else the first row.
    metric: str | None = None  # What tables lead with and figures show.
    range: list[float] = field(default_factory=list)  # Of the figures' axis, in %.
    out: str | None = None  # The folder of the results, unless given.

    def __post_init__(self) -> None:
        if self.metric is not None:
            look_up("metric", self.metric, MEASURES)
        rises = len(self.range) == 2 and -math.inf < self.range[0] < self.range[1] < math.inf
        wanted = "range takes a lower and a higher percentage, such as [60,100]"
        require(rises or not self.range, f"{wanted}, not {self.range}.")

    def reference_among(self, runs: DataFrame) -> str:
        methods = list(finished(runs).method)
        return next(str(name) for name in (self.reference, "sma", *methods) if name in methods)

    def select(self, files: dict[str, Results]) -> dict[str, Results]:
        """The chosen runs of each result file that has any. A name that fits no run is refused."""
        runs = [run for results in files.values() for run in results["runs"] + results["skipped"]]
        if self.benchmark:
            look_up("benchmark", self.benchmark, {n: n for run in runs for n in _benchmarks(run)})
            runs = [run for run in runs if self.benchmark in _benchmarks(run)]
        for name in filter(None, [*self.methods, self.reference]):
            look_up("method", name, by("method", runs))
        if self.metric:
            rows = (_row(run, "") for run in self._chosen(runs) if "config" in run)
            measured = any(row[self.metric] is not None for row in rows)
            require(measured, f"None of these runs has {self.metric}: choose another metric.")
        if not (self.methods or self.benchmark):
            return files
        chosen = {}
        for name, results in files.items():
            if self._chosen(results["runs"]):
                chosen[name] = results | {part: self._chosen(results[part]) for part in PARTS}
        require(chosen, "None of the chosen methods has a finished run here.")
        return chosen

    def _chosen(self, runs: Sequence[Run]) -> list[Run]:
        runs = [run for run in runs if not self.benchmark or self.benchmark in _benchmarks(run)]
        if not self.methods:
            return runs
        names = dict.fromkeys([*self.methods, self.reference])
        return [run for name in names for run in runs if run["method"] == name]


EVERYTHING = View()


def _benchmarks(run: Run) -> list[str]:
    """A protocol's runs go by its name, and by that of its data."""
    stream = run["config"]["stream"]
    return [run["benchmark"], stream["benchmark"]] if stream.get("protocol") else [run["benchmark"]]
