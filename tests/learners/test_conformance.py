"""What every learner must do."""

import numpy as np
import pytest
import torch

from sma import SMAError
from sma._utils.errors import DoesNotFit
from sma._utils.settings import fill
from sma.learners import METHODS, Setup
from sma.storage.snapshot import load_snapshot, save_snapshot
from sma.storage.state import state_bytes
from tests.helpers import assert_same_state, blobs

BUDGET = 24_000
VARIANTS = {name: (name, {}) for name in METHODS} | {
    "sma": ("sma", {"period": 32}),
    "sma-mlp": ("sma", {"period": 32, "network": "mlp:32"}),
}
CONV = {"network": "conv:4-8", "distortion": 0.1}
CONV_SMA = {
    "network": "conv:4-8",
    "period": 16,
    "rule_settings": {"represent": {"distortion": 0.1}},
}


@pytest.fixture(params=VARIANTS)
def new(request):
    method, settings = VARIANTS[request.param]

    def build(budget=BUDGET, seed=0):
        return make(method, settings, Setup((16,), 8, budget, seed))

    return build


def make(method, settings, setup):
    return METHODS[method](setup, fill(METHODS[method].Settings, settings))


def test_predicts_before_training_and_after_one_example(new):
    learner, (points, _) = new(), blobs()
    assert learner.predict(points[:3]).tolist() == [None] * 3
    learner.learn(points[:1], ["only"])
    assert learner.predict(points[:3]).tolist() == ["only"] * 3
    assert learner.predict(points[:0]).shape == (0,)


@pytest.mark.parametrize(
    "names", [["007", "7", 7, "", "None", "é\0"], [-5, 0, 10**30, 3, 2**40, 1]]
)
def test_labels_come_back_unchanged(new, names):
    learner, (points, labels) = new(), blobs(each=100)
    order = np.random.default_rng(0).permutation(len(labels))
    learner.learn(points[order], [names[label] for label in labels[order]])
    predicted = learner.predict(points.reshape(6, 100, 16).mean(1)).tolist()
    assert [(name, type(name)) for name in predicted] == [(name, type(name)) for name in names]


def test_a_label_may_recur(new):
    learner, (points, labels) = new(), blobs(3, 500, noise=0.2)
    for task in ([0, 1], [1, 2], [2, 0]):
        rows = np.random.default_rng(0).permutation(np.flatnonzero(np.isin(labels, task)))
        learner.learn(points[rows], labels[rows])
    assert (learner.predict(points[rows]) == labels[rows]).mean() > 0.95


def check_resumes_exactly(new, points, labels, path, first=None):
    learner, loaded = new(), new()
    learner.learn(points[:first:2], labels[:first:2])
    save_snapshot(path, "learner", {}, learner.state())
    loaded.restore(load_snapshot(path, "learner")[1])
    np.testing.assert_array_equal(loaded.predict(points), learner.predict(points))
    for each in (learner, loaded):
        each.learn(points[1::2], labels[1::2])
    assert_same_state(loaded.state(), learner.state())


@pytest.mark.parametrize("first", [10, None])
def test_saving_and_loading_changes_neither_predictions_nor_later_learning(new, tmp_path, first):
    check_resumes_exactly(new, *blobs(noise=2), tmp_path / "learner", first)


@pytest.mark.parametrize("method", ["sma", "ewc", "derpp", "cls-er"])
def test_the_same_holds_for_images_and_a_conv_net(method, tmp_path):
    def new():
        return make(method, CONV_SMA if method == "sma" else CONV, Setup((1, 8, 8), 3, BUDGET))

    points, labels = blobs(3, 22, width=64)
    check_resumes_exactly(new, points.reshape(-1, 1, 8, 8), labels, tmp_path / "learner")


def test_evaluation_changes_no_state_and_nothing_of_the_callers_is_touched(new):
    watched, unwatched, (points, labels) = new(), new(), blobs(noise=2)
    originals, generator = (points.copy(), labels.copy()), torch.get_rng_state()
    for rows in np.array_split(np.arange(len(labels)), 3):
        part = slice(rows[0], rows[-1] + 1)
        watched.learn(points[part], labels[part])
        watched.predict(points)
        unwatched.learn(points[part], labels[part])
    assert_same_state(watched.state(), unwatched.state())
    assert torch.equal(generator, torch.get_rng_state())
    np.testing.assert_array_equal(points, originals[0])
    np.testing.assert_array_equal(labels, originals[1])
    predictions = watched.predict(originals[0])
    points[:] = 0
    np.testing.assert_array_equal(watched.predict(originals[0]), predictions)


@pytest.mark.parametrize(
    ("inputs", "labels"),
    [(np.full((1, 16), np.nan), ["new"]), (np.ones((1, 3)), ["new"]), (np.ones((2, 16)), ["new"])],
)
def test_bad_input_changes_nothing(new, inputs, labels):
    learner = new()
    learner.learn(*blobs(2, 5))
    before = learner.state()
    with pytest.raises(SMAError):
        learner.learn(inputs, labels)
    assert_same_state(learner.state(), before)


@pytest.mark.parametrize("method", [name for name, type_ in METHODS.items() if type_.budgeted])
def test_the_budget_is_kept_and_used(method):
    small = {"network": "mlp:8", "epochs": 1, "batch_size": 256}
    settings = small if hasattr(METHODS[method].Settings, "epochs") else {}
    settings |= {"centres": 300} if method.startswith("gaussian") else {}
    learner, (points, labels) = make(method, settings, Setup((16,), 8, 9000)), blobs(8, 300)
    for label in range(8):
        learner.learn(points[labels == label], [f"label {label}"] * 300)
        assert learner.nbytes == state_bytes(learner.state()) <= 9000
    if method not in ("ncm", "slda", "teen", "fecam"):  # Those have nothing to spend more on.
        assert learner.nbytes > 0.9 * 9000
    with pytest.raises(DoesNotFit, match="too small"):
        make(method, {}, Setup((16,), 8, 80))


DIVERGING = {
    "period": 100,
    "network": "mlp:8",
    "rule_settings": {"represent": {"learning_rate": 1e30}},
}


@pytest.mark.parametrize(
    ("method", "settings"),
    [
        *(
            (name, {"optimiser": "sgd", "learning_rate": 1e30})
            for name in ("finetune", "ewc", "replay")
        ),
        ("finetune", {"optimiser": "sgd", "learning_rate": 1e30, "epochs": 1, "batch_size": 999}),
        ("sma", DIVERGING),
    ],
)
def test_divergence_is_an_error(method, settings):
    with pytest.raises(SMAError, match="diverged"):
        make(method, settings, Setup((16,), 8)).learn(*blobs(noise=2))
