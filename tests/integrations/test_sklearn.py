import numpy as np
from sklearn.datasets import load_wine
from sklearn.feature_selection import SelectKBest
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from sma.integrations.sklearn import SMAClassifier
from tests.helpers import blobs


@parametrize_with_checks([SMAClassifier()])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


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
