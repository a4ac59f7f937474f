"""The tables that set methods side by side on one benchmark."""

from statistics import mode

from sma.reporting.results import Run, accuracy, by, paired, seconds
from sma.reporting.table import Table, mean, percent, size

_HEADER = ["Method", "Accuracy", "vs SMA", "Forgetting", "Learning", "KiB", "Kept", "Seconds"]
_LEGEND = (
    "Final accuracy, its difference from SMA's paired by seed, forgetting and learning accuracy "
    "in %. KiB: the largest state. Kept: the share of the stream still held. "
    "Seconds: CPU time to train and test."
)


def comparison(runs: list[Run], skipped: list[Run], name: str = "comparison") -> Table:
    """`runs`, and the `skipped` ones that did not fit the budget, are all of one benchmark."""
    methods = by("method", runs)
    rows = [
        [
            method,
            percent(run["final_accuracy"] for run in own),
            "" if method == "sma" else percent(paired(own, methods.get("sma", []), accuracy), "+"),
            *(percent(run[m] for run in own) for m in ("forgetting", "learning_accuracy")),
            f"{max(run['state_bytes'] for run in own) / 1024:,.0f}",
            mean((run["kept_share"] for run in own), ".0%"),
            mean(map(seconds, own), ".1f"),
        ]
        for method, own in methods.items()
    ]
    rows += [[method, "does not fit", *[""] * 6] for method in by("method", skipped)]

    configs = [run["config"] for run in runs + skipped]
    stream, budget = configs[0]["stream"], max(config["budget"] or 0 for config in configs) or None
    seeds = len({run["seed"] for run in runs})
    title = f"{(runs + skipped)[0]['benchmark']}: {stream['tasks']} tasks, {size(budget)}"
    title += f", mean and 95% interval over {seeds} seeds" if seeds > 1 else ", 1 seed"
    title += ", validation split" * (stream["split"] == "validation")
    notes = [_LEGEND]
    if short := [f"{method} {len(own)}" for method, own in methods.items() if len(own) < seeds]:
        notes.append(f"With fewer seeds: {', '.join(short)}.")
    exempt = [method for method, own in methods.items() if own[0]["config"]["budget"] is None]
    if budget and exempt:
        notes.append(f"Not held to the budget: {', '.join(exempt)}.")
    if runs and runs[0]["labels"] == stream["tasks"] and {"finetune", "ewc"} & methods.keys():
        notes.append("With one label a task, finetune and ewc have nothing to tell apart.")
    return Table(name, title, _HEADER, rows, notes)


def retention_table(runs: list[Run], name: str) -> Table:
    rows = [
        [
            method,
            mode(run["retention"]["label"] for run in own),
            *(
                percent(run["retention"][part] for run in own)
                for part in ("worst_label", "worst_decile", "lost")
            ),
        ]
        for method, own in by("method", runs).items()
    ]
    return Table(
        name,
        f"{runs[0]['benchmark']}: the labels that are kept worst",
        ["Method", "Most often worst", "Worst label", "Worst decile", "Lost"],
        rows,
        [
            "Final accuracy in % on each seed's worst label, and on its worst tenth of the labels. "
            "Lost: the points by which that tenth fell since it was learned. Ties go by name."
        ],
        text_columns=2,
    )
