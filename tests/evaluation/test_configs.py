"""The YAML that ships with SMA."""

import shutil
from pathlib import Path

import pytest

from sma import SMAError
from sma.evaluation.config import plan, tuned_settings
from sma.evaluation.options import read_options
from sma.evaluation.reproduce import plan_tables, table_jobs, table_specs
from sma.evaluation.sweep import finished
from sma.evaluation.tuning import TUNING_SEED

BENCHMARKS = ["icd10", "intents", "cifar100", "omniglot", "permuted-mnist"]


@pytest.mark.parametrize("benchmark", BENCHMARKS)
def test_every_rival_in_the_main_table_is_tuned_on_a_seed_of_its_own(benchmark):
    _, jobs = table_jobs("main", {"benchmark": benchmark, "out": "absent"}, quick=False)
    tuned = tuned_settings(benchmark)["validation_accuracy"]
    assert {job.name for job in jobs} == {"sma", *tuned}
    assert TUNING_SEED not in {job.seed for job in jobs}


@pytest.mark.parametrize("coded", [False, True])
def test_a_baselines_published_runs_stand_only_for_entropy_coded_images(tmp_path, coded):
    shutil.copy(Path(__file__).parents[2] / "results/main.json", tmp_path)
    options = {"benchmark": "omniglot", "out": str(tmp_path), "device": "cpu"}
    config, jobs = table_jobs("main", options | {"retrain": {"entropy_coded": coded}}, quick=False)
    own = [job for job in jobs if (job.method, job.stream.title) == ("retrain", "omniglot")]
    done = {bool(finished(job, config.folder)) for job in own}
    assert done == {coded}


@pytest.mark.slow
def test_themes_need_no_run_of_their_own():
    keys = {t: {job.key for job in table_jobs(t, {}, False)[1]} for t in table_specs()}
    assert keys["themes"] < keys["main"]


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
    _, jobs = table_jobs("ablations", {"benchmark": "intents", "out": "absent"}, quick=False)
    assert len({job.name for job in jobs}) == len({str(job.settings) for job in jobs})


def test_a_method_may_be_a_row_of_only_one_of_the_tables():
    options = {"methods": ["fresh"], "out": "absent", "seeds": [0]}
    plans = plan_tables(["themes", "transfer"], options, quick=False)
    assert [[job.name for job in jobs] for _, jobs in plans.values()] == [[], ["fresh"]]
    with pytest.raises(SMAError, match="fresh"):
        plan_tables(["themes"], options, quick=False)
