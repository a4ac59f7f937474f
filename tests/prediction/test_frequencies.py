import numpy as np
import pytest

from sma import SyntheticMemory
from sma.evaluation.config import plan
from sma.learners import METHODS, Setup
from tests.helpers import blobs


def rare_positives(count, share, seed=0, gap=1.5):
    """The positives come last, and lie `gap` standard deviations from the negatives."""
    labels = (np.arange(count) >= (1 - share) * count).astype(int)
    points = np.random.default_rng(seed).normal(size=(count, 4))
    points[:, 0] += gap * labels
    return points, labels


@pytest.mark.parametrize("count", [600, 3000])
@pytest.mark.parametrize("batches", [1, 30])
def test_a_rare_label_is_seldom_predicted(count, batches):
    points, labels = rare_positives(count, 0.01)
    rows = np.arange(count) if batches == 1 else np.random.default_rng(0).permutation(count)
    memory = SyntheticMemory()
    for batch in np.split(rows, batches):
        memory.observe(points[batch], labels[batch])
    assert memory.predict(rare_positives(2000, 0.01, seed=1)[0]).mean() < 0.02


@pytest.mark.parametrize("shots", [1, 4, 12])
def test_a_new_label_with_few_examples_is_found_as_if_it_were_as_common(shots):
    points, labels = blobs(6, 300, noise=1.2)
    asked = blobs(6, 200, noise=1.2, seed=1)[0][-200:]
    found = []
    for settings in ({}, {"readout": {"frequencies": "equal"}}):
        memory = SyntheticMemory(**settings)
        memory.observe(points[labels < 5], labels[labels < 5])
        memory.observe(points[-shots:], labels[-shots:])
        memory.observe(
            blobs(5, 80, noise=1.2, seed=2)[0]
        )  # Rows with no label take none of its time.
        found.append((memory.predict(asked) == 5).mean())
    assert found[0] > found[1] - 0.05 > 0.3


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"benchmark": "icd10"}, "equal"),
        ({"benchmark": "icd10", "frequencies": "observed"}, "observed"),
        ({"benchmark": "intents", "drift": "sudden"}, "observed"),
        ({"benchmark": "table-shuttle"}, "observed"),
        ({"benchmark": "cifar100", "imbalance": 10}, "equal"),
    ],
)
def test_a_benchmark_tells_every_method_how_it_weighs_labels(options, expected):
    ours, theirs = plan(options | {"methods": ["sma", "replay"]})[1]
    assert ours.settings["readout"]["frequencies"] == expected
    assert theirs.config["stream"]["frequencies"] == expected
    assert theirs.build_learner((4,), 2).setup.frequencies == expected


@pytest.mark.parametrize("method", ["retrain", "joint", "logistic", "knn-all"])
def test_where_labels_are_equal_a_baseline_divides_out_how_common_they_were(method):
    points, labels = rare_positives(500, 0.1)
    odds = []
    for frequencies in ("observed", "equal"):
        kind = METHODS[method]
        learner = kind(Setup((4,), 2, frequencies=frequencies), kind.Settings())
        learner.learn(points, labels)
        odds.append(learner.probabilities(points[::25])[1])
    np.testing.assert_allclose(
        odds[1][:, 1] * odds[0][:, 0], 9 * odds[0][:, 1] * odds[1][:, 0], 1e-3
    )
