import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.linear_model import LogisticRegression

from sma.prediction.evidence import Points, Subspace
from sma.prediction.mix import Column, Mix, Questions


@pytest.mark.parametrize(("size", "width"), [(1, 5), (8, 20), (40, 20), (700, 6)])
def test_what_episodes_say_of_a_query_is_what_brute_force_gives(size, width):
    random = np.random.default_rng(0)
    episodes, queries = (random.normal(size=(n, width)).astype("f4") for n in (size, 9))
    points = Points(np.arange(size), episodes, np.zeros(size, "f4"), np.ones(size, "f4"))
    subspace = Subspace(points, np.zeros(width, "f4"), prior=3)
    nearest, explained = np.zeros((9, 30), "f4"), np.zeros(9, "f4")
    subspace.measure(queries, nearest, explained)

    lengths = np.square(queries).sum(1)
    gaps = np.pad(np.sort(cdist(queries, episodes, "sqeuclidean")), [(0, 0), (0, 30)], "edge")
    np.testing.assert_allclose(2 * nearest + lengths[:, None], gaps[:, :30], atol=1e-3)
    shape = np.eye(width) + episodes.T @ episodes / 3
    unexplained = (queries @ np.linalg.inv(shape) * queries).sum(1)
    np.testing.assert_allclose(lengths - explained, unexplained, atol=0.01)
    assert subspace.log_volume == pytest.approx(np.linalg.slogdet(shape)[1] / width, abs=1e-3)


def asked(evidence, answers):
    """Questions with two choices each."""
    askers, labels = np.divmod(np.arange(2 * len(answers)), 2)
    rows = evidence.reshape(len(askers), -1)
    return [Questions(rows, np.zeros(len(askers)), askers, labels == answers[askers], labels)]


def choices(truth, count=600):
    random = np.random.default_rng(0)
    evidence = random.normal(size=(count, 2, len(truth)))
    return evidence, (evidence @ truth + random.gumbel(size=(count, 2))).argmax(1)


def mix_of(*columns, loose=False):
    return Mix({str(place): Column("centre", *own) for place, own in enumerate(columns)}, 1, loose)


def test_a_mix_is_a_logistic_regression():
    evidence, answers = choices([1.5, -1, 0])
    mix = mix_of(*[(0, 2)] * 3)
    mix.learn(asked(evidence, answers))
    peer = LogisticRegression(C=4, fit_intercept=False)
    peer.fit(evidence[:, 1] - evidence[:, 0], answers)
    np.testing.assert_allclose(mix.weights, peer.coef_[0], atol=0.02)


def test_a_capped_weight_stays_at_zero_and_the_rest_fit_without_it():
    evidence, answers = choices([1.5, -1, 0])
    mix = mix_of((-1, 2, True), (0, 2, True), (0, 2))
    mix.learn(asked(evidence, answers))
    peer = LogisticRegression(C=4, fit_intercept=False)
    peer.fit((evidence[:, 1] - evidence[:, 0])[:, 1:], answers)
    np.testing.assert_allclose(mix.weights, [0, *peer.coef_[0]], atol=0.02)


def test_two_outliers_do_not_carry_loose_weights_away():
    evidence, answers = choices([3.0], count=60)
    peer = LogisticRegression(C=4, fit_intercept=False)
    peer.fit(evidence[2:, 1] - evidence[2:, 0], answers[2:])
    evidence[:2, :, 0], answers[:2] = [20, 0], 1
    mix = mix_of((2, 2), loose=True)
    mix.learn(asked(evidence, answers))
    assert mix.weights[0] == pytest.approx(peer.coef_[0, 0], rel=0.35)


def test_weights_that_do_worse_on_held_out_questions_do_not_replace_the_old():
    truth = np.array([3.0, *[0] * 29])
    mix = mix_of(*[(0, 30)] * 30)  # So many free weights learn 80 questions by heart.
    mix.weights[:] = truth
    mix.learn(asked(*choices(truth, count=80)))
    np.testing.assert_array_equal(mix.weights, truth)
