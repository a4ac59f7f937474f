import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from sma import SMAError
from sma.benchmarks import StreamSettings, build_stream
from sma.evaluation import tuning
from sma.evaluation.config import plan
from sma.evaluation.jobs import run_job
from sma.evaluation.runner import History, run_stream
from sma.evaluation.sweep import finished, sweep
from sma.learners import METHODS, Learner, Setup

pytestmark = pytest.mark.usefixtures("blobs_benchmark")


@pytest.fixture
def planned(tmp_path):
    usual = {"benchmark": "blobs", "budget": "16kB", "sma": {"period": 100}, "out": str(tmp_path)}
    return lambda **options: plan(usual | options)


def run(planned, for_table=False, **options):
    config, jobs = planned(**options)
    return sweep(jobs, config, for_table=for_table)


class Killed(BaseException):
    pass


def kill_after_two(done):
    if done == 2:
        raise Killed


class Spy(Learner):
    """Always predicts the first label that it was taught."""

    def __init__(self, feeding, budget=None):
        super().__init__(Setup((16,), 11, budget), None)
        self.feeding, self.lessons = feeding, []

    def learn(self, inputs, labels):
        self.lessons.append(labels)

    def predict(self, inputs):
        return np.full(len(inputs), self.lessons[0][0])

    def state(self):
        return {"labels": np.concatenate([[], *self.lessons])}

    def restore(self, state):
        raise NotImplementedError


@pytest.mark.parametrize(("feeding", "largest"), [("batches", 32), ("tasks", 180), ("stream", 660)])
def test_a_learner_gets_each_example_once_and_the_matrix_is_right(feeding, largest):
    stream, spy, history = build_stream(StreamSettings("blobs"), 0, "cpu"), Spy(feeding), History()
    assert list(run_stream(spy, stream, history)) == [1, 2, 3, 4, 5]
    given = np.concatenate([task.train.labels for task in stream.tasks])
    np.testing.assert_array_equal(np.concatenate(spy.lessons), given)
    assert max(map(len, spy.lessons)) == largest
    row = [1 / len(set(stream.tasks[0].test.labels)), 0, 0, 0, 0]
    earlier = [[None] * n if feeding == "stream" else row[:n] for n in range(1, 5)]
    assert history.matrix == [*earlier, row]
    assert history.state_bytes == 660 * 8


def test_a_learner_over_its_budget_is_stopped_at_that_call():
    spy = Spy("batches", budget=600)
    with pytest.raises(SMAError, match="768 bytes, over its budget of 600"):
        list(run_stream(spy, build_stream(StreamSettings("blobs"), 0, "cpu"), History()))


def test_the_matrix_depends_on_neither_evaluation_nor_company(planned):
    methods = ["sma", "ewc", "replay"]
    together = run(planned, methods=methods, budget="40kB").runs
    for method, first in reversed(list(zip(methods, together, strict=True))):
        (sparse,) = run(planned, methods=[method], eval_every=3, budget="40kB").runs
        full = first["accuracy_matrix"]
        expected = [
            row if len(row) in (3, 5) else [None] * (len(row) - 1) + row[-1:] for row in full
        ]
        assert sparse["accuracy_matrix"] == expected
    (other,) = run(planned, methods=["sma"], seeds=[1], budget="40kB").runs
    assert other["accuracy_matrix"] != together[0]["accuracy_matrix"]


@pytest.mark.parametrize("method", ["sma", "ewc", "klda"])
def test_a_killed_run_resumes_to_the_same_matrix(planned, tmp_path, method):
    _, (job,) = planned(methods=[method])
    with pytest.raises(Killed):
        run_job(job, tmp_path, kill_after_two)
    tasks = []
    resumed = run_job(job, tmp_path, tasks.append)
    assert tasks == [3, 4, 5]
    assert resumed["accuracy_matrix"] == run_job(job, tmp_path / "fresh")["accuracy_matrix"]
    assert not list((tmp_path / "checkpoints").iterdir())

    events = EventAccumulator(str(next(tmp_path.glob("tensorboard/*/*")))).Reload()
    logged = [event.value for event in events.Scalars("accuracy")]
    assert logged == pytest.approx(resumed["accuracy_curve"])
    assert events.Scalars("forgetting")[-1].value == pytest.approx(resumed["forgetting"])
    sizes = {f"memory/{name}" for name in ("episodes", "nodes", "edges", "evictions")}
    assert method != "sma" or sizes <= set(events.Tags()["scalars"])


def test_a_checkpoint_of_another_config_is_not_taken_up(planned, tmp_path):
    (job,), (other,) = (planned(methods=["slda"], slda={"shrinkage": s})[1] for s in (0.1, 0.2))
    with pytest.raises(Killed):
        run_job(job, tmp_path, kill_after_two)
    tasks = []
    run_job(other, tmp_path, tasks.append)
    assert tasks == [1, 2, 3, 4, 5]


def test_tables_skip_what_is_done_until_the_config_or_the_code_changes(planned, monkeypatch):
    def seconds(**options):
        return run(planned, True, methods=["slda"], **options).runs[0]["task_seconds"]

    first = seconds()
    assert seconds() == first
    assert seconds(slda={"shrinkage": 0.5}) != first
    monkeypatch.setattr("sma.evaluation.config.fingerprint", lambda *_: "edited")
    assert seconds() != first


def test_a_run_by_a_worker_with_other_code_is_shown_but_not_used_again(planned, monkeypatch):
    def edited(job, *rest):
        return run_job(job, *rest) | {"config": job.config | {"code": "edited"}}

    monkeypatch.setattr("sma.evaluation.jobs.run_job", edited)
    config, (job,) = planned(methods=["ncm"])
    assert sweep([job], config, for_table=True).runs[0]["config"]["code"] == "edited"
    assert not finished(job, config.folder)


def test_a_failed_run_loses_no_other_and_an_unfit_one_is_noted(planned):
    wild = {"optimiser": "sgd", "learning_rate": 1e30}
    result = run(planned, True, methods=["finetune", "replay", "ncm"], finetune=wild, budget="2kB")
    assert [[r["method"] for r in runs] for runs in vars(result).values()] == [
        ["ncm"],
        ["replay"],
        ["finetune"],
    ]
    assert "diverged" in result.failed[0]["reason"]


def test_few_shot_growth_splits_accuracy_by_label(planned):
    (record,) = run(planned, methods=["ncm"], shots=1, tasks=11).runs
    last = record["accuracy_matrix"][-1]
    expected = {"new": np.mean(last[9:]), "old": np.mean(last[:9])}
    assert {part: record["few_shot"][part] for part in expected} == pytest.approx(expected)


def test_tuning_picks_the_best_trial_and_never_sees_test_data(monkeypatch, tmp_path):
    knn = {"starts": [{"neighbours": 500, "sharpness": 0}], "axes": {"neighbours": [9, 500, 520]}}
    spaces = {"slda": {"starts": [{}], "trials": 3}, "knn": knn | {"trials": 3}}
    stream = {"benchmark": "blobs", "split": "validation"}
    monkeypatch.setattr(tuning, "grid", lambda _: (stream, spaces))
    tuned = tuning.tune("blobs", ["knn"], {"out": str(tmp_path)})
    assert tuned["knn"]["neighbours"] == 9
    assert list(tuned["validation_accuracy"]) == ["knn"]
    with pytest.raises(SMAError, match="test data"):
        tuning.tune("blobs", [], {"out": str(tmp_path), "split": "test"})


@pytest.mark.parametrize(("themes", "agreement"), [(lambda n: n % 2, 1), (lambda n: n, 0)])
def test_themes_are_scored_against_the_true_groups(planned, monkeypatch, themes, agreement):
    # Label n is truly in the group n % 2.
    found = [[n for n in range(11) if themes(n) == theme] for theme in range(11)]
    monkeypatch.setattr(METHODS["ncm"], "themes", lambda _: found)
    scored, plain = run(planned, methods=["ncm", "slda"]).runs
    assert scored["themes"]["agreement"] == pytest.approx(agreement, abs=1e-9)
    assert "themes" not in plain


def test_with_one_label_a_task_retention_is_read_off_the_matrix(planned):
    (record,) = run(planned, methods=["finetune-cosine"], tasks=11).runs
    matrix, labels = record["accuracy_matrix"], record["label_accuracy"]
    order = [
        str(t.test.labels[0])
        for t in build_stream(StreamSettings("blobs", tasks=11), 0, "cpu").tasks
    ]
    assert [labels[label] for label in order] == matrix[-1]
    worst = [order.index(label) for label in sorted(labels, key=labels.get)[:2]]
    lost = np.mean([matrix[task][task] - matrix[-1][task] for task in worst])
    assert record["retention"]["lost"] == pytest.approx(lost)
    assert lost > 0


def test_a_run_resumes_from_a_checkpoint_that_is_some_tasks_old(planned, tmp_path, monkeypatch):
    monkeypatch.setattr("sma.evaluation.jobs._CHECKPOINT_SECONDS", 3600)
    (job,), tasks = planned(methods=["ewc"])[1], []
    with pytest.raises(Killed):
        run_job(job, tmp_path, kill_after_two)
    resumed = run_job(job, tmp_path, tasks.append)
    assert tasks == [2, 3, 4, 5]
    assert resumed["accuracy_matrix"] == run_job(job, tmp_path / "fresh")["accuracy_matrix"]


@pytest.mark.parametrize(("honest_until", "tasks_passed"), [(0, 2), (2000, 4)])
def test_a_learner_that_understates_its_size_is_stopped(honest_until, tasks_passed):
    class Modest(Spy):
        nbytes = property(lambda self: min(self.state()["labels"].nbytes, honest_until))

    stream, history = build_stream(StreamSettings("blobs"), 0, "cpu"), History()
    with pytest.raises(SMAError, match="over its budget of 2,800"):
        list(run_stream(Modest("tasks", budget=2800), stream, history))
    assert len(history.sizes) == tasks_passed
