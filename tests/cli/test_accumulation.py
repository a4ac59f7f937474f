import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from sma.reporting.results import accumulate

RELEASED = Path(__file__).parents[1] / "formats/1-run.results.json"
RUN = "run benchmark=blobs out=o"


@pytest.fixture(autouse=True)
def undrawn(monkeypatch):
    for module in ("sma.reporting.report", "sma.reporting.figures"):
        monkeypatch.setattr(f"{module}.save_figure", lambda *_: None)
    monkeypatch.setattr("sma.reporting.report.render", lambda *_, **__: b"")


def kept():
    return json.loads(Path("o/results.json").read_text())["runs"]


def reported(sma):
    """The first cell of each row, in each table."""
    assert sma("report o")[0] == 0
    paths = Path("o/tables").glob("*.csv")
    return sorted([row.split(",")[0] for row in p.read_text().splitlines()[1:]] for p in paths)


def test_a_run_replaces_only_itself(sma):
    for options in ("methods=[ncm]", "methods=[slda,ncm]", "methods=[ncm] seeds=[1]"):
        status, output = sma(f"{RUN} {options}")
    assert [(run["method"], run["seed"]) for run in kept()] == [("ncm", 0), ("slda", 0), ("ncm", 1)]
    assert status == 0 and "slda" in output and "2 seeds" in output


def test_other_settings_streams_and_budgets_are_kept_apart(sma):
    for options in ("", "slda.shrinkage=5", "tasks=2", "budget=4KiB methods=[ncm]", "drift=sudden"):
        assert sma(f"{RUN} methods=[slda] {options}")[0] == 0
    assert "4 runs on other streams" in sma(f"{RUN} methods=[slda] drift=sudden")[1]
    drifting, *others = reported(sma)
    assert drifting[0].startswith(("blobs (", '"blobs ('))
    assert others == [["ncm"], ["slda"], ["slda (shrinkage=0.1)", "slda (shrinkage=5)"]]
    assert {run["method"] for run in kept()} == {"slda", "ncm"}


def test_the_first_releases_results_stay_whole(sma):
    Path("o").mkdir()
    shutil.copy(RELEASED, "o/results.json")
    before = kept()
    benchmark = f"benchmark={RELEASED.with_name('released_parts.py')}:Corners"
    assert sma(f"run {benchmark} methods=[ncm] budget=10kB out=o")[0] == 0
    assert kept()[:-1] == before
    assert reported(sma) == [["ncm"], list(dict.fromkeys(run["method"] for run in before))]


@pytest.mark.parametrize(
    "content",
    ["", '{"format": 1, "ru', "[1]", '{"format": 2, "runs": []}', '{"format": 1, "runs": [{}]}'],
)
def test_a_damaged_or_foreign_file_stops_the_run(sma, content):
    Path("o").mkdir()
    Path("o/results.json").write_text(content)
    assert "left as it is" in sma(f"{RUN} methods=[ncm]")[0]
    assert Path("o/results.json").read_text() == content
    assert not Path("o/records").exists()


def add(path, seed, part="runs"):
    run = {"benchmark": "b", "method": "m", "seed": seed, "config": {"part": part}}
    return accumulate(path, {"runs": [], "skipped": [], "failed": [], part: [run]})


def test_writers_at_once_lose_nothing(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add, [tmp_path / "results.json"] * 12, range(12)))
    assert sorted(run["seed"] for run in add(tmp_path / "results.json", 0)["runs"]) == [*range(12)]


def test_a_failure_stands_until_the_next_try_and_removes_no_result(tmp_path):
    path = tmp_path / "results.json"
    add(path, 0), add(path, 0, "failed"), add(path, 1, "failed")
    results = add(path, 1)
    assert [[run["seed"] for run in results[part]] for part in ("runs", "failed")] == [[0, 1], [0]]
