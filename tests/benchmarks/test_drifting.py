from itertools import pairwise

import numpy as np
import pytest

from sma import SMAError
from sma.benchmarks.scenarios import drifting
from sma.data.dataset import Examples, concatenate
from sma.evaluation.config import plan
from sma.evaluation.jobs import run_job
from tests.reporting.records import table


def meanings(drift):
    def generate(meaning, size, seed):
        return Examples(np.arange(size)[:, None], np.full(size, meaning))

    tasks = drifting(None, generate, drift, 23, 0).tasks
    assert all(first.test is second.train for first, second in pairwise(tasks))
    whole = concatenate([tasks[0].train, *(task.test for task in tasks)])
    np.testing.assert_array_equal(whole.inputs[:, 0], np.arange(1200))
    return whole.labels


def test_each_kind_of_drift_has_its_schedule():
    np.testing.assert_array_equal(meanings("sudden"), np.repeat([0, 1, 2, 3], 300))
    np.testing.assert_array_equal(meanings("recurring"), np.repeat([0, 1] * 3, 200))
    assert not meanings("own").any()
    gradual = meanings("gradual")
    assert not gradual[:225].any() and (gradual[375:525] == 1).all()
    assert 0.1 < gradual[225:300].mean() < 0.4 and 0.6 < gradual[300:375].mean() < 0.9


def test_a_quarter_of_a_data_sets_labels_change_places_each_time():
    truth = np.arange(2400) % 12
    rows = Examples(truth[:, None], truth)
    whole = concatenate([task.train for task in drifting(rows, None, "sudden", 47, 0).tasks])
    tables = [
        dict(np.unique(np.c_[own.inputs, own.labels], axis=0).tolist())
        for own in (whole[start : start + 600] for start in range(0, 2400, 600))
    ]
    assert all(sorted(table.values()) == [*range(12)] for table in tables)
    assert [len(a.items() - b.items()) for a, b in pairwise(tables)] == [3, 3, 3]
    with pytest.raises(SMAError, match="lower tasks"):
        drifting(rows, None, "sudden", 48, 0)


def test_a_run_scores_as_rivers_own_loop_does(tmp_path):
    pytest.importorskip("river")
    from river import neighbors, preprocessing

    from sma.benchmarks.build import build_stream

    options = {"benchmark": "sine", "drift": "sudden", "tasks": 11, "methods": ["sma", "river-knn"]}
    jobs = plan(options)[1]
    runs = [run_job(job, tmp_path) for job in jobs]
    model = preprocessing.StandardScaler() | neighbors.KNNClassifier(5, neighbors.LazySearch(1000))
    right = []
    for task in build_stream(jobs[0].stream, 0, "cpu").tasks:
        for row, label in zip(task.train.inputs.tolist(), task.train.labels, strict=True):
            model.learn_one(dict(enumerate(row)), label)
        said = [model.predict_one(dict(enumerate(row))) for row in task.test.inputs.tolist()]
        right += [*(said == task.test.labels)]
    ours, theirs = (run["final_accuracy"] for run in runs)
    assert theirs == pytest.approx(np.mean(right))
    assert table(runs, "drift").rows[0][-1] == f"{100 * (ours - theirs):+.1f}"


def test_the_option_is_checked_and_recorded():
    assert (
        plan({"benchmark": "sine", "drift": "sudden"})[1][0].config["stream"]["drift"] == "sudden"
    )
    with pytest.raises(SMAError, match="sudden"):
        plan({"benchmark": "sine", "drift": "suden"})
