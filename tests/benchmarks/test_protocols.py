"""The field's protocols: who comes when, what a learner gets, and how it is scored."""

import numpy as np
import pytest

from sma import SMAError, SyntheticMemory
from sma.benchmarks import BENCHMARKS, Benchmark, Dataset, Examples, build_stream, hold_out
from sma.benchmarks.scenarios import ordered_labels
from sma.evaluation.config import plan
from sma.evaluation.jobs import run_job
from sma.evaluation.options import shipped
from sma.evaluation.runner import History, run_stream
from sma.learners import METHODS
from tests.helpers import blobs

STORING = ["sma", "replay", "derpp", "cls-er", "er-ace", "icarl", "remind", "retrain", "knn"]


def load():
    train, test = (Examples(*blobs(12, each, noise=2.5, seed=each)) for each in (40, 25))
    return Dataset(train, test, hold_out(train.labels, 0.2))


@pytest.fixture(autouse=True)
def twelve_labels(monkeypatch):
    monkeypatch.setitem(BENCHMARKS, "twelve", Benchmark("", load, tasks=4))


def job(method="ncm", **options):
    return plan({"benchmark": "twelve", "methods": [method], "device": "cpu", **options})[1][0]


def stream(seed=0, **options):
    return build_stream(job(**options).stream, seed, "cpu")


def hands(**options):
    return [sorted(set(task.train.labels.tolist())) for task in stream(**options).tasks]


def taught(method, **options):
    own, dealt = job(method, **options), stream(**options)
    learner, history = own.build_learner(dealt.shape, 12), History()
    list(run_stream(learner, dealt, history))
    return learner, history, dealt


def test_the_seed_1993_gives_the_order_that_icarl_and_pycil_print():
    order = ordered_labels([f"class {number:03}" for number in range(100)], 1993)
    assert order[:12].tolist() == [68, 56, 78, 8, 23, 84, 90, 65, 74, 76, 40, 89]


def test_class_indices_count_numerically_and_a_list_may_give_names_or_indices():
    assert ordered_labels(["1", "10", "2"], "sorted").tolist() == [0, 2, 1]
    assert ordered_labels(["1", "10", "2"], [10, 2, 1]).tolist() == [1, 2, 0]
    assert ordered_labels(["a", "b", "c"], ["c", "a", "b"]).tolist() == [2, 0, 1]
    assert ordered_labels(["a", "b", "c"], [2, 0, 1]).tolist() == [2, 0, 1]


def test_the_first_task_counts_among_the_tasks_and_the_order_is_the_same_for_every_seed():
    options = {"first_task": 6, "tasks": 3, "label_order": list(range(12))[::-1]}
    expected = [[6, 7, 8, 9, 10, 11], [3, 4, 5], [0, 1, 2]]
    assert hands(**options) == hands(seed=1, **options) == expected
    first, second = (stream(seed, **options).tasks[0].train.inputs for seed in (0, 1))
    assert len(first) == 240 and not np.array_equal(first, second)
    assert hands(first_task=6, tasks=3) != hands(seed=1, first_task=6, tasks=3)


def test_few_shot_sessions_thin_every_task_but_the_first():
    dealt = stream(first_task=6, tasks=4, shots=5)
    assert [len(task.train) for task in dealt.tasks] == [240, 10, 10, 10]
    assert [len(task.test) for task in dealt.tasks] == [150, 50, 50, 50]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"first_task": 11}, "counts the first task"),
        ({"first_task": 5, "tasks": 1}, "counts the first task"),
        ({"label_order": [0, 1]}, "each of the 12 labels once"),
        ({"label_order": [*range(11), 3]}, "each of the 12 labels once"),
        ({"label_order": "random"}, "a seed such as 1993"),
        ({"benchmark": "table-wine-shuffled", "first_task": 1}, "each task brings new labels"),
        ({"eval_inside": 2}, "needs online"),
        ({"exemplars": 20, "budget": "1MiB"}, "not both"),
        ({"protocol": "cifar100-b0-inc10"}, "is of cifar100"),
        ({"scoring": "domain"}, "scoring"),
    ],
)
def test_a_protocol_that_cannot_be_followed_is_refused(options, cause):
    with pytest.raises(SMAError, match=cause):
        stream(**options)


@pytest.mark.parametrize("name", shipped("protocols"))
def test_every_shipped_protocol_can_be_planned_and_changed(name):
    config, jobs = plan({"protocol": name, "stop_after": 1})
    assert (config.title, jobs[0].stream.stop_after) == (name, 1)


def test_task_scoring_chooses_among_a_tasks_own_labels():
    settings = {"ncm": {"metric": "euclidean", "normalise": False}, "budget": "none"}
    _, history, dealt = taught("ncm", scoring="task", **settings)
    for task, accuracy in zip(dealt.tasks, history.matrix[-1], strict=True):
        labels = np.unique(task.train.labels)
        means = np.stack([task.train.inputs[task.train.labels == own].mean(0) for own in labels])
        nearest = np.square(task.test.inputs[:, None] - means).sum(2).argmin(1)
        assert accuracy == np.mean(labels[nearest] == task.test.labels)


@pytest.mark.parametrize("method", ["sma", "knn", "replay", "icarl"])
def test_knowing_the_task_never_turns_a_right_answer_wrong(method):
    aware, blind = (taught(method, scoring=own)[1].matrix[-1] for own in ("task", "class"))
    assert np.all(np.array(aware) >= blind) and sum(aware) > sum(blind)


def test_an_online_learner_gets_each_example_once_in_small_batches(monkeypatch):
    given, learn = [], METHODS["finetune"].learn
    monkeypatch.setattr(
        METHODS["finetune"], "learn", lambda self, x, y: (given.append(x), learn(self, x, y))
    )
    _, history, dealt = taught("finetune", online=10, eval_inside=2)
    assert {len(batch) for batch in given} == {10}
    whole = np.concatenate([task.train.inputs for task in dealt.tasks])
    np.testing.assert_array_equal(np.concatenate(given), whole)
    assert [examples for examples, _ in history.inside] == [40, 80, 160, 200, 280, 320, 400, 440]
    assert history.matrix == taught("finetune", online=10)[1].matrix


def test_a_record_weighs_examples_alike_where_tasks_are_unequal(tmp_path):
    run = run_job(job(first_task=9, tasks=2, online=40, eval_inside=1), tmp_path)
    (first,), (old, new) = run["accuracy_matrix"]
    assert run["final_accuracy"] == pytest.approx((old + new) / 2)
    assert run["overall_accuracy"] == pytest.approx(0.75 * old + 0.25 * new)
    assert run["incremental_accuracy"] == pytest.approx((first + run["overall_accuracy"]) / 2)
    assert [examples for examples, _ in run["online_curve"]] == [160, 360, 400, 480]
    assert not run["equal_tasks"] and run_job(job(), tmp_path)["equal_tasks"]


@pytest.mark.parametrize("method", STORING)
@pytest.mark.parametrize("limit", [{"exemplars": 60}, {"label_exemplars": 5}])
def test_a_budget_of_exemplars_is_kept_and_used(method, limit):
    learner, history, _ = taught(method, **limit)
    assert 50 <= history.sizes[-1]["episodes"] <= 60 and learner.setup.budget is None
    if "label_exemplars" in limit:
        assert all(own["episodes"] <= 15 * done for done, own in enumerate(history.sizes, 1))


@pytest.mark.parametrize("method", ["derpp", "icarl", "knn"])
def test_exemplars_are_stored_bit_for_bit(method):
    stored, labels = taught(method, label_exemplars=5)[0].buffer.read()
    rows = {row.tobytes() for row in load().train.inputs}
    assert labels.bincount().tolist() == [5] * 12
    assert all(row.tobytes() in rows for row in stored.numpy())


def test_a_learner_that_holds_too_many_exemplars_is_stopped(monkeypatch):
    monkeypatch.setattr(METHODS["ncm"], "sizes", lambda _: {"episodes": 16})
    with pytest.raises(SMAError, match="holds 16 exemplars, and may hold 15"):
        taught("ncm", label_exemplars=5)


def test_beside_exemplars_a_record_has_the_bytes_that_were_free(tmp_path, monkeypatch):
    assert "other_bytes" not in run_job(job(), tmp_path)
    final = taught("ncm", exemplars=60)[0].nbytes
    assert run_job(job(exemplars=60), tmp_path)["other_bytes"] == final
    monkeypatch.setattr(METHODS["ncm"], "sizes", lambda _: {"episode_bytes": 100})
    assert run_job(job(label_exemplars=5), tmp_path)["other_bytes"] == final - 100


def test_a_memory_keeps_its_exemplars_exactly_and_saves_them(tmp_path):
    points, labels = blobs(3, 50)
    memory = SyntheticMemory(
        None, label_exemplars=4, standardise=False, forgetting={"gists": False}
    )
    memory.observe(points, labels)
    memory.save(tmp_path / "memory")
    bank = SyntheticMemory.load(tmp_path / "memory")._engine.bank
    assert np.bincount(bank["label"])[1:].tolist() == [4] * 3
    np.testing.assert_array_equal(bank.vectors(), points[bank["id"] - 1])
    with pytest.raises(SMAError, match="budget=None"):
        SyntheticMemory(exemplars=4).observe(points, labels)
