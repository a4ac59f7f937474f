import numpy as np
import pytest
from sklearn.datasets import load_wine
from sklearn.feature_selection import SelectKBest
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from sma import SMAError
from sma.integrations.sklearn import SMAClassifier
from tests.helpers import blobs

# It wants 7 digits of a float32 sum in another order. The next test asks for 4.
ROUNDED = {"check_methods_subset_invariance": "float32"}


@parametrize_with_checks([SMAClassifier()], expected_failed_checks=lambda _: ROUNDED)
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def test_a_prediction_does_not_depend_on_its_batch():
    points, labels = blobs(noise=2)
    model = SMAClassifier().fit(points, labels)
    alone = np.concatenate([model.predict_proba(point[None]) for point in points[::8]])
    np.testing.assert_allclose(alone, model.predict_proba(points[::8]), atol=1e-4)


@pytest.mark.parametrize(
    ("class_weight", "threshold"), [(None, 1 + np.log(49) / 2), ("balanced", 1)]
)
def test_rare_classes_are_flagged_as_bayes_rule_says(class_weight, threshold):
    flagged = expected = 0
    for random in map(np.random.default_rng, range(12)):  # One set has only 18 such rows.
        labels = (random.random(10_000) < 0.02) * 1
        points = random.normal(size=(10_000, 4)) + np.outer(labels, [2, 0, 0, 0])
        model = SMAClassifier(class_weight=class_weight).fit(points[:6000], labels[:6000])
        expected += (points[6000:, 0] > threshold).sum()
        flagged += model.predict(points[6000:]).sum()
    assert flagged == pytest.approx(expected, rel=0.35)


@pytest.mark.parametrize("scale", [1e-60, 1e60])
def test_numbers_beyond_float32_are_learned(scale):
    points, labels = blobs()
    points = scale * points.astype(float)
    assert SMAClassifier().fit(points, labels).score(points, labels) == 1


def test_it_learns_unscaled_features_in_a_pipeline():
    pipeline = make_pipeline(SelectKBest(k=10), SMAClassifier())
    assert cross_val_score(pipeline, *load_wine(return_X_y=True)).mean() > 0.94


def test_classes_may_arrive_in_any_order_announced_or_not():
    (points, labels), names = blobs(4), np.array(["d", "b", "c", "a"])
    model = SMAClassifier().partial_fit(points[:40], names[labels[:40]], classes=["d", "z"])
    for start in (40, 80, 120):
        model.partial_fit(points[start : start + 40], names[labels[start : start + 40]])
    points, labels = blobs(4, seed=1)
    assert model.classes_.tolist() == ["a", "b", "c", "d", "z"]
    assert model.score(points, names[labels]) == 1
    assert not model.predict_proba(points)[:, -1].any()


POINTS, NUMBERS = blobs(3)
NAMES = np.array(["fraud", "ok", "refund"])[NUMBERS]


@pytest.mark.parametrize(
    ("weights", "labels"), [({"frod": 10}, NAMES), ({"1": 10}, NUMBERS), ({7: 10}, NUMBERS)]
)
def test_a_weight_for_no_class_is_refused(weights, labels):
    model = SMAClassifier(class_weight=weights)
    with pytest.raises(SMAError, match=f"class_weight has the key {next(iter(weights))!r}"):
        model.fit(POINTS, labels)
    with pytest.raises(SMAError, match="class_weight"):
        model.partial_fit(POINTS, labels, classes=np.unique(labels))
    assert not hasattr(model, "memory_")


@pytest.mark.parametrize("key", ["Fraud", "fruad", 0])
def test_partial_fit_refuses_a_key_that_is_nearly_a_class(key):
    with pytest.raises(SMAError, match="class_weight"):
        SMAClassifier(class_weight={key: 10}).partial_fit(POINTS, NAMES)


def test_a_weight_waits_for_a_class_that_comes_later():
    models = [SMAClassifier(class_weight=weights) for weights in ({"refund": 10}, None)]
    for model in models:
        model.partial_fit(POINTS[NAMES != "refund"], NAMES[NAMES != "refund"])
        model.partial_fit(POINTS[NAMES == "refund"], NAMES[NAMES == "refund"])
    weighted, plain = (model.predict_proba(POINTS.mean(0, keepdims=True))[0] for model in models)
    assert weighted[2] / weighted[0] == pytest.approx(10 * plain[2] / plain[0])
