"""The tables of numbers, their peers and their report."""

import re
from pathlib import Path

import numpy as np
import pytest

from sma.benchmarks import StreamSettings, build_stream
from sma.data.dataset import concatenate
from sma.data.public import TABLES, load_table
from sma.evaluation.config import plan
from sma.evaluation.jobs import run_job
from sma.evaluation.reproduce import plan_tables
from sma.learners import METHODS
from sma.reporting.report import tables
from tests.helpers import needs_data

PROTOCOL = (Path(__file__).parents[2] / "docs/protocol.md").read_text()


def record(folder, method, benchmark="table-wine"):
    _, (job,) = plan({"benchmark": benchmark, "methods": [method], "split": "validation"})
    return run_job(job, folder)


@pytest.mark.parametrize(
    "name", [*[*TABLES][:7], *(pytest.param(n, marks=needs_data("pmlb")) for n in [*TABLES][7:])]
)
def test_a_table_is_as_the_protocol_says(name):
    pytest.importorskip("river")
    data = load_table(name)
    stated = re.search(rf"^\| `{name}` \| ([\d, |]+) \|", PROTOCOL, re.MULTILINE)[1]
    sizes = len(data.train), len(data.test), data.train.inputs.shape[1], TABLES[name].labels
    assert stated == " | ".join(f"{size:,}" for size in sizes)
    labels, counts = np.unique(data.train.labels, return_counts=True)
    assert len(labels) == TABLES[name].labels
    for split in (data.train[data.validation], data.train[~data.validation], data.test):
        assert set(split.labels) >= set(labels[counts > 1])  # One label of fars has a single row.


def test_both_orders_have_the_same_rows_whatever_the_seed():
    by_label, shuffled = (
        build_stream(StreamSettings(name), seed, "cpu").tasks
        for seed, name in enumerate(["table-wine", "table-wine-shuffled"])
    )
    assert [len(set(task.train.labels)) for task in by_label] == [1] * 3
    assert [len(set(task.train.labels)) for task in shuffled] == [3] * 5
    for split in ("train", "test"):
        both = (concatenate([getattr(t, split) for t in tasks]) for tasks in (by_label, shuffled))
        rows = (sorted(np.column_stack([own.inputs, own.labels]).tolist()) for own in both)
        assert next(rows) == next(rows)


def test_the_table_has_every_set_in_both_orders():
    _, jobs = plan_tables(["tables"], {"out": "absent", "seeds": [0]}, quick=False)["tables"]
    names = {f"table-{name}{order}" for name in TABLES for order in ("", "-shuffled")}
    assert {job.stream.benchmark for job in jobs if job.method == "sma"} == names


@pytest.mark.parametrize("method", ["knn-all", "logistic", "boosting"])
def test_a_peer_learns_unscaled_columns(tmp_path, method):
    run = record(tmp_path, method, "table-breast-cancer")
    assert run["overall_accuracy"] > 0.9 and run["calibration_error"] < 0.1


def test_a_record_weighs_rows_alike_and_follows_the_order_of_the_labels(tmp_path, monkeypatch):
    assert "calibration_error" not in record(tmp_path, "ncm")
    assert 0 <= record(tmp_path, "sma")["calibration_error"] <= 1
    ncm = METHODS["ncm"]
    monkeypatch.setattr(ncm, "predict", lambda _, x: np.full(len(x), 1))
    monkeypatch.setattr(
        ncm, "probabilities", lambda _, x: ([1, 0], np.tile([0.9, 0.1], (len(x), 1)))
    )
    run = record(tmp_path, "ncm")  # 12 of its 30 rows have the label 1.
    assert (run["final_accuracy"], run["overall_accuracy"]) == pytest.approx((1 / 3, 0.4))
    assert run["calibration_error"] == pytest.approx(0.5)


def test_the_report_takes_the_worse_order_and_the_best_peer():
    def run(method, name, accuracy, **more):
        names = {"method": method, "benchmark": f"table-{name}", "overall_accuracy": accuracy}
        return names | {"config": {"stream": {"split": "test"}}} | more

    runs = [
        run("sma", "a", 0.80, calibration_error=0.01),
        run("sma", "a-shuffled", 0.84, calibration_error=0.02),
        run("knn-all", "a-shuffled", 0.7),
        run("logistic", "a-shuffled", 0.81),
        run("boosting", "a-shuffled", 0.9),
        run("sma", "b", 0.6),
    ]
    assert tables("tables", {"runs": runs, "skipped": []})[0].rows == [
        ["a", "80.0", "84.0", "70.0", "81.0", "90.0", "-10.0", "2.0"],
        ["b", "60.0", *["n/a"] * 6],
        ["mean", "70.0", *["n/a"] * 6],
    ]


def test_main_shows_the_calibration_error_of_the_runs_that_have_it(tmp_path):
    old, new = (record(tmp_path, method) for method in ("ncm", "logistic"))
    assert "Calibration" not in tables("main", {"runs": [old], "skipped": []})[0].header
    table = tables("main", {"runs": [old, new], "skipped": []})[0]
    errors = [row[table.header.index("Calibration")] for row in table.rows]
    assert errors == ["n/a", f"{100 * new['calibration_error']:.1f}"]
