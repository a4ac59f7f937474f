import numpy as np
import pytest
from scipy.spatial.distance import cdist

from sma.semantic.covariance import EXACT, PLAIN, Covariance, Metric


@pytest.fixture
def deviations():
    return (np.random.default_rng(0).normal(size=(4000, 6)) * [5, 3, 1, 1, 1, 1]).astype("f4")


def sketch(deviations, rank, splits):
    covariance = Covariance(np.zeros((rank, 6), "f4"))
    for rows in np.array_split(deviations, splits):
        covariance = covariance.updated(rows, len(rows))
    return covariance


@pytest.mark.parametrize("splits", [1, 100])
def test_at_full_rank_the_sketch_is_the_covariance(deviations, splits):
    covariance = sketch(deviations, 6, splits)
    whole = covariance.spread * covariance.factor.T @ covariance.factor
    np.testing.assert_allclose(whole, deviations.T @ deviations / 4000, rtol=0.01, atol=0.02)


def test_samples_have_the_spread_and_the_leading_directions(deviations):
    samples = sketch(deviations, 2, range(3700, 4000, 3)).sample(20_000, np.random.default_rng(1))
    assert samples.var(0).sum() == pytest.approx(38, rel=0.05)
    np.testing.assert_allclose(samples.var(0), np.array([25, 9, 0, 0, 0, 0]) + 4 / 6, rtol=0.1)


def test_rounding_over_a_thousand_updates_moves_the_variances_little(deviations):
    covariance = sketch(deviations, 2, 1333)
    leading = covariance.spread * covariance.variances[::-1]
    np.testing.assert_allclose(leading, deviations.var(0)[:2], rtol=0.03)


@pytest.mark.parametrize("power", [0, 0.3, 1])
def test_whitened_deviations_have_a_mean_square_of_one(deviations, power):
    whitened = Metric(sketch(deviations, 6, 8), power).whiten(deviations)
    assert np.square(whitened).sum(1).mean() == pytest.approx(1, rel=0.01)
    floor = 0.1 * 38 / 6
    expected = 5 * ((25 + floor) / (1 + floor)) ** (-power / 2)
    assert whitened[:, 0].std() / whitened[:, 5].std() == pytest.approx(expected, rel=0.05)


def test_the_metric_spans_euclid_and_mahalanobis():
    random = np.random.default_rng(0)
    turn = np.linalg.qr(random.normal(size=(6, 6))).Q
    deviations = (random.normal(size=(5000, 6)) * np.geomspace(1, 0.03, 6) @ turn).astype("f4")
    metric, points, origin = Metric(sketch(deviations, 6, 1), 0.3), deviations[:7], np.zeros((1, 6))
    found = metric.lengths(points @ metric.directions, np.square(points).sum(1))
    plain = cdist(origin, points, "sqeuclidean")[0] / np.square(deviations).sum(1).mean()
    np.testing.assert_allclose(found[:, PLAIN], plain, rtol=1e-3)
    inverse = np.linalg.inv(deviations.T @ deviations / 5000)
    exact = cdist(origin, points, "mahalanobis", VI=inverse)[0] ** 2 / 6
    np.testing.assert_allclose(found[:, EXACT], exact, rtol=0.05)
