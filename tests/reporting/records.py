"""Records made by hand, as runs would leave them."""

import json

from sma.reporting.report import tables
from sma.reporting.runs import View

PLAIN = {"tasks": 2, "stop_after": None, "split": "test", "shots": None}


def run(method, seed, final, budget=2**20, stream=None, code="a1", **more):
    config = {"method": method, "budget": budget, "stream": PLAIN | (stream or {}), "code": code}
    return {
        "benchmark": "toy",
        "method": method,
        "seed": seed,
        "config": config,
        "labels": 10,
        "final_accuracy": final,
        "accuracy_curve": [0.95, final],
        "forgetting": 1 - final,
        "learning_accuracy": 0.9,
        "state_bytes": 2048,
        "kept_share": None,
        "train_seconds": 1,
        "eval_seconds": 0,
        **more,
    }


def by_example(method, seed, final, overall, **more):
    fields = {"overall_accuracy": overall, "overall_curve": [0.95, overall], "equal_tasks": False}
    return run(method, seed, final, incremental_accuracy=(0.95 + overall) / 2, **fields | more)


def results(runs, skipped=()):
    return {"format": 1, "runs": runs, "skipped": list(skipped), "failed": []}


def save(folder, name, runs):
    (folder / f"{name}.json").write_text(json.dumps(results(runs)))


def column(table, heading):
    return [row[table.header.index(heading)] for row in table.rows]


def bold(table, heading):
    """The methods that are bold in this column."""
    cells = zip(column(table, "Method"), column(table, heading), strict=True)
    return [method for method, cell in cells if getattr(cell, "bold", False)]


def table(runs, name="main", skipped=(), **view):
    return tables(name, results(runs, skipped), View(**view))[0]
