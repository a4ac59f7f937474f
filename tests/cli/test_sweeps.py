import csv
import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import ttest_rel

from sma.evaluation.jobs import run_job
from sma.evaluation.sweep import plan_grid
from sma.reporting.effects import effect_figures, effect_table
from sma.reporting.report import write_report
from sma.reporting.runs import View

MANUAL = (Path(__file__).parents[2] / "docs/reproducing.md").read_text()
PAGE = MANUAL.partition("\n## Sweeps\n")[2].partition("\n## ")[0]
MINE = """
from dataclasses import dataclass
from sma.learners.moments import NCM, NCMSettings

@dataclass
class Settings(NCMSettings):
    risk: int = 0

class Mine(NCM):
    Settings = Settings

    def fit(self, inputs, targets):
        assert self.settings.risk < 2, "too risky"
        super().fit(inputs, targets)
"""


@pytest.fixture
def made(monkeypatch):
    """The jobs that were run."""
    jobs = []
    monkeypatch.setattr(
        "sma.evaluation.jobs.run_job", lambda job, *rest: jobs.append(job) or run_job(job, *rest)
    )
    return jobs


@pytest.fixture
def undrawn(monkeypatch):
    monkeypatch.setattr("sma.reporting.report.save_figure", lambda *_: None)


def table():
    (path,) = Path("o/tables").glob("sweep-*.csv")
    return list(csv.DictReader(path.read_text().splitlines()))


def test_a_sweep_has_the_numbers_of_its_runs_and_the_report_shows_it_again(sma, made):
    status, output = sma(
        "sweep benchmark=blobs label_noise=0.3 knn.sharpness=1 vary.knn.neighbours=[1,15] out=o"
    )
    assert (status, len(made), {job.stream.split for job in made}) == (0, 6, {"validation"})
    (path,) = Path("o").glob("sweep-*.json")
    runs = json.loads(path.read_text())["runs"]
    first, second = (
        np.array(
            [
                run["overall_accuracy"]
                for run in runs
                if run["config"]["settings"]["neighbours"] == k
            ]
        )
        for k in (1, 15)
    )
    rows = table()
    assert [float(row["Overall"]) for row in rows] == pytest.approx(
        [100 * first.mean(), 100 * second.mean()], abs=0.051
    )
    assert rows[1]["Note"].startswith("best") and "best" not in rows[0]["Note"]
    assert float(rows[1]["p"]) == pytest.approx(ttest_rel(first, second).pvalue, abs=1e-3)
    assert rows[1]["Overall"] in output and "TEST" not in output + sma.notes
    assert Path(f"o/figures/{path.stem}.pdf").read_bytes().startswith(b"%PDF")
    assert sma("report o")[0] == 0
    page = Path("o/index.html").read_text()
    assert "Forgetting in %" in write_report(Path("o"), View(metric="forgetting")).read_text()
    assert f"{rows[1]['Overall']} ±" in page and page.count("<img") == 1


def test_finished_runs_are_not_made_again_and_values_accumulate(sma, made, undrawn):
    command = "sweep benchmark=blobs out=o"
    sma(f"{command} seeds=[0] vary.slda.shrinkage=[1,10]")
    sma(f"{command} seeds=[0,1] vary.slda.shrinkage=[0.1,1.0]")
    assert len(made) == 5 and "4 runs on the validation split, 1 already made" in sma.notes
    rows = [(row["slda.shrinkage"], row["Seeds"], "default" in row["Note"]) for row in table()]
    assert rows == [("0.1", "2", True), ("1", "2", False), ("10", "1", False)]
    sma(f"{command} seeds=[0] vary.slda.shrinkage=[1] split=test")
    assert "WARNING" in sma.notes
    assert sorted("TEST" in own.read_text() for own in Path("o/tables").glob("*.md")) == [0, 1]


def test_unfit_and_failed_points_of_a_plug_in_are_shown(sma, undrawn):
    Path("risky.py").write_text(MINE)
    varied = "vary.Mine.risk=[0,2] vary.budget=[100,1kB]"
    status, _ = sma(f"sweep benchmark=blobs methods=[risky.py:Mine] {varied} seeds=[0] out=o")
    assert "Mine.risk=2, budget=1kB" in status and "too risky" in status
    notes = [row["Note"] for row in table()]
    assert notes == ["does not fit", "best, reference", "does not fit", "failed"]


def test_a_grid_reaches_rules_lists_and_only_the_method_named():
    rules = [["abstract"], ["abstract", "replay"]]
    vary = {"sma.rule_settings.replay.steps": [3, 5], "sma": {"rules": rules}, "tasks": [2, 3]}
    jobs = plan_grid({"vary": vary, "methods": ["sma", "ncm"], "seeds": [7]}).jobs
    assert [job.stream.tasks for job in jobs if job.method == "ncm"] == [2, 3]
    assert [
        (job.settings["rule_settings"]["replay"]["steps"], job.settings["rules"], job.stream.tasks)
        for job in jobs
        if job.method == "sma"
    ] == [(steps, own, tasks) for steps in (3, 5) for own in rules for tasks in (2, 3)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("slda.shrinkage=[1,2]", "Say what varies"),
        ("vary.slda.shrinkag=[1]", "did you mean 'slda.shrinkage'"),
        ("vary.slda.shrinkage=[1,-1]", "shrinkage=-1: .* at least"),
        ("vary.slda.shrinkage=1", "a list of values"),
        ("vary.slda.shrinkage=[]", "a list of values"),
        ("vary.slda.shrinkage=[1] methods=[ncm]", "add it to methods="),
        ("vary.slda.shrinkage=[1] metric=forgeting", "did you mean 'forgetting'"),
        ("vary.sma.rule_settings.replay.step=[1]", "replay.steps"),
        ("vary.sma.rules=[abstract,link]", "as a list"),
        ("vary.budgt=[1MiB]", "did you mean 'budget'"),
        ("vary.seeds=[[0],[1]]", "cannot vary"),
        ("vary.tasks=[2,12] methods=[ncm]", "cannot fill 12 tasks"),
    ],
)
def test_a_bad_sweep_stops_before_any_run(sma, options, message):
    assert re.fullmatch(f"Error: .*{message}.*", sma(f"sweep benchmark=blobs {options}")[0])
    assert not Path("runs").exists()


def invented(points, key="x", code="a"):
    """At each point, seed s has the accuracy (50 + number of the point + s) %."""
    config = {"method": "m", "settings": {}, "code": code, "device": "cpu", "threads": 1}
    runs = [
        {"benchmark": "b", "method": "m", "seed": seed, "config": config | {"budget": None}}
        | {"point": point if isinstance(point, dict) else {key: point}, "default": False}
        | dict.fromkeys(("final_accuracy", "forgetting"), (50 + number + seed) / 100)
        | dict.fromkeys(("state_bytes", "train_seconds", "eval_seconds"), 1)
        for number, point in enumerate(points)
        for seed in (0, 2)
    ]
    about = {"keys": list(runs[0]["point"]), "fixed": {}, "metric": None}
    return about | {"runs": runs, "skipped": [], "failed": []}


@pytest.mark.parametrize(
    ("key", "values", "scale", "places"),
    [
        ("x", [1, 2, 3, 4], "linear", [1, 2, 3, 4]),
        ("x", [0, 0.5, 1], "linear", [0, 0.5, 1]),
        ("x", [-1, 1, 100], "linear", [-1, 1, 100]),
        ("x", [0.1, 0.3, 1, 3], "log", [0.1, 0.3, 1, 3]),
        ("x", [0, 1, 4, 16], "symlog", [0, 1, 4, 16]),
        ("budget", ["1kB", "10kB", "0.1MB"], "log", [1e3, 1e4, 1e5]),
        ("budget", ["1kB", "10kB", "none"], "linear", [0, 1, 2]),
        ("x", [["a"], True, "$b"], "linear", [0, 1, 2]),
    ],
)
def test_the_axis_suits_the_values(key, values, scale, places):
    ((_, figure),) = effect_figures("s", invented(values, key))
    (line,) = figure.axes[0].lines
    assert (figure.axes[0].get_xscale(), list(line.get_xdata())) == (scale, places)
    assert list(line.get_ydata()) == pytest.approx([51, 52, 53, 54][: len(values)])


def test_a_second_setting_makes_lines_and_numbers_rise():
    ((_, figure),) = effect_figures(
        "s", invented([{"x": x, "m.y": y} for x in (2, 1) for y in "ab"])
    )
    lines = {line.get_label(): list(line.get_ydata().round()) for line in figure.axes[0].lines}
    assert lines == {"m, y=a": [53, 51], "m, y=b": [54, 52]}


def test_the_best_suits_the_metric_and_other_code_is_not_averaged_in():
    results = invented([1, 2])
    assert [row[2] for row in effect_table("s", results).rows] == ["reference", "best"]
    assert effect_table("s", results, "forgetting").rows[0][2] == "best, reference"
    results["runs"] += invented([1], code="b")["runs"]
    assert [row[-1] for row in effect_table("s", results).rows] == ["2"] * 3


@pytest.mark.slow
def test_the_manuals_commands_run(sma, undrawn):
    Path("grid.yaml").write_text(re.search(r"```yaml\n(.*?)```", PAGE, re.DOTALL)[1])
    together = re.search(r'`(".*")`', PAGE)[1]
    more = ["sweep grid.yaml seeds=[0]", f"sweep benchmark=table-wine seeds=[0] {together}"]
    for command in [*more, *re.findall(r"^sma (.*)", PAGE, re.MULTILINE)]:
        status, output = sma("", *shlex.split(command))
        assert status == 0, command
    assert "slda (shrinkage=0.1)" in output
