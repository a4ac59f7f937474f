"""The YAML that ships with SMA."""

import json
import shutil
from dataclasses import replace

import pytest

from sma import SMAError
from sma.evaluation import reproduce
from sma.evaluation.config import plan, tuned_settings
from sma.evaluation.options import read_options
from sma.evaluation.reproduce import compact, expected_seconds, plan_tables
from sma.evaluation.sweep import Sweep, finished, sweep
from sma.evaluation.tuning import TUNING_SEED
from tests.reporting import records

BENCHMARKS = ["icd10", "intents", "cifar100", "omniglot", "permuted-mnist"]


def table_jobs(name, options):
    return plan_tables([name], options, quick=False)[name]


@pytest.mark.parametrize("benchmark", BENCHMARKS)
def test_every_rival_in_the_main_table_is_tuned_on_a_seed_of_its_own(benchmark):
    _, jobs = table_jobs("main", {"benchmark": benchmark, "out": "absent"})
    tuned = tuned_settings(benchmark)["validation_accuracy"]
    names = {job.name.replace("exemplar-means", "icarl") for job in jobs}
    assert names <= {"sma", *tuned}
    # Those that are left out were tuned into a plainer row, and must not have beaten it.
    best = {name: max(filter(None, scores)) for name, scores in tuned.items()}
    plainer = {"derpp": "replay", "cls-er": "replay", "lwf": "finetune", "ewc-cosine": "finetune"}
    for name in tuned.keys() - names:
        assert best[name] < max(best[plainer[name]], best[f"{plainer[name]}-cosine"]) + 0.005
    assert TUNING_SEED not in {job.seed for job in jobs}


@pytest.fixture
def cloned(tmp_path, monkeypatch, blobs_benchmark):
    """Publishes a table of two seeds and deletes its records. Gives the runs as they were made."""
    spec = {"experiments": [{"benchmark": "blobs", "methods": ["slda"], "seeds": [0, 1]}]}
    monkeypatch.setattr(reproduce, "table_specs", lambda: {"main": spec, "budget": spec})

    def publish(table):
        config, jobs = table_jobs(table, {"out": str(tmp_path)})
        result = sweep(jobs, config, for_table=True)
        compact(result, table == "main").save(tmp_path / f"{table}.json")
        shutil.rmtree(tmp_path / "records")
        return result.runs

    return publish


@pytest.mark.parametrize("table", ["main", "budget"])
def test_published_runs_stand_only_for_the_same_settings_and_code(
    cloned, tmp_path, monkeypatch, table
):
    def done(**options):
        config, jobs = table_jobs(table, {"out": str(tmp_path), **options})
        return {bool(finished(job, config.folder)) for job in jobs}

    made, file = cloned(table), tmp_path / f"{table}.json"
    published = file.read_bytes()
    assert published.count(b'"settings"') == published.count(b'"versions"') == 1
    assert [run["config"] for run in cloned(table)] == [run["config"] for run in made]
    assert json.loads(file.read_bytes()) == json.loads(published)
    assert (done(), done(slda={"shrinkage": 7})) == ({True}, {False})
    monkeypatch.setattr("sma.evaluation.config.fingerprint", lambda *_: "edited")
    assert done() == {False}


def test_main_draws_curves_so_it_takes_up_no_run_that_was_published_without(cloned):
    cloned("budget")
    assert not any("accuracy_curve" in run for run in cloned("budget"))
    assert all("accuracy_curve" in run for run in cloned("main"))
    assert all("accuracy_curve" in run for run in cloned("budget"))


def test_rounding_changes_no_p_value_and_invents_none():
    right = {"sma": [4201, 4208], "steady": [4189, 4196], "unsteady": [4100, 4108]}
    runs = [
        records.run(method, seed, count / 4500, stream={"protocol": None})
        for method, counts in right.items()
        for seed, count in enumerate(counts)
    ]
    for run in runs:
        run["config"]["settings"] = {}
    for kept in (runs, compact(Sweep(runs), matrices=False).runs):
        assert records.column(records.table(kept), "p") == ["", "n/a", "0.003"]


def test_the_estimate_of_time_follows_the_committed_results(tmp_path):
    quick, slow = plan({"benchmark": "intents", "methods": ["ncm", "replay"]})[1]
    assert expected_seconds([quick], tmp_path)[1] < expected_seconds([slow], tmp_path)[1] / 2
    assert expected_seconds([quick, replace(quick, name="again")], tmp_path)[0] == 1


def test_later_options_win_over_files_and_files_over_tuned_settings(tmp_path):
    (tmp_path / "run.yaml").write_text("seeds: [3]\nmethods: [slda, mine]\nslda: {shrinkage: 7}\n")
    arguments = [
        str(tmp_path / "run.yaml"),
        "seeds=[4]",
        "mine.method=knn",
        "mine.bits=5",
        "out=007",
    ]
    config, (slda, mine) = plan(read_options(arguments))
    assert (config.out, slda.seed, slda.settings) == ("007", 4, {"shrinkage": 7})
    assert mine.settings.items() >= (tuned_settings("icd10")["knn"] | {"bits": 5}).items()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_config_is_read_however_it_was_saved(tmp_path, encoding):
    (tmp_path / "run.yaml").write_text("# café\r\nout: été\r\n", encoding, newline="")
    assert read_options([str(tmp_path / "run.yaml")]) == {"out": "été"}


@pytest.mark.slow
def test_every_ablation_differs_from_sma_and_from_the_others():
    _, jobs = table_jobs("ablations", {"benchmark": "intents", "out": "absent"})
    assert len({job.name for job in jobs}) == len({str(job.settings) for job in jobs})


def test_a_method_may_be_a_row_of_only_one_of_the_tables():
    options = {"methods": ["fresh"], "out": "absent", "seeds": [0]}
    plans = plan_tables(["calibration", "transfer"], options, quick=False)
    assert [[job.name for job in jobs] for _, jobs in plans.values()] == [[], ["fresh"]]
    with pytest.raises(SMAError, match="fresh"):
        plan_tables(["calibration"], options, quick=False)
