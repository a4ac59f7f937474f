import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import adjusted_mutual_info_score

from sma.evaluation import metrics
from sma.evaluation.metrics import METRICS, calibration_error, harmonic_mean, retention
from sma.evaluation.statistics import estimate, pooled_ratio


# Final, learning and anytime accuracy, forgetting, backward transfer.
@pytest.mark.parametrize(
    ("matrix", "expected"),
    [
        ([[0.9]], [0.9, 0.9, 0.9, None, None]),
        ([[0.9], [0.5, 0.7]], [0.6, 0.8, 0.75, 0.4, -0.4]),
        # The first task is best after the second, so forgetting is not minus backward transfer.
        ([[0.6], [0.8, 1.0], [0.5, 0.4, 0.9]], [0.6, 2.5 / 3, 0.7, 0.45, -0.35]),
        ([[0.5], [0.7, 0.9]], [0.8, 0.7, 0.65, -0.2, 0.2]),
        ([[None], [None, None], [0.5, 0.4, 0.9]], [0.6, None, None, None, None]),
        # A row with only its diagonal is no measure of accuracy over all tasks.
        ([[0.6], [None, 1.0], [0.5, 0.4, 0.9]], [0.6, 2.5 / 3, 0.6, 0.35, -0.35]),
        ([[0.0], [0.0, 0.0]], [0, 0, 0, 0, 0]),
    ],
)
def test_metrics_worked_by_hand(matrix, expected):
    assert [metric(matrix) for metric in METRICS] == pytest.approx(expected)


def test_harmonic_mean():
    assert [harmonic_mean(0.3, 0.6), harmonic_mean(0, 0)] == pytest.approx([0.4, 0])
    assert harmonic_mean(None, 0.5) is None


def test_intervals_are_students():
    values = [0.91, 0.93, 0.92, 0.95, 0.9]
    low, high = stats.ttest_1samp(values, 0).confidence_interval()
    assert estimate([*values, None]) == pytest.approx(((low + high) / 2, (high - low) / 2))
    assert estimate([0.5]) == (0.5, None)
    assert np.isnan(estimate([None]).mean)


def test_the_pooled_ratio_agrees_with_scipys_paired_bootstrap():
    random = np.random.default_rng(0)
    below = random.uniform(size=80)
    above = 3 * below + random.uniform(size=80)
    peer = stats.bootstrap(
        (above, below), lambda a, b: a.sum() / b.sum(), paired=True, method="percentile", rng=random
    )
    expected = above.sum() / below.sum(), *peer.confidence_interval
    assert pooled_ratio(above, below) == pytest.approx(expected, rel=0.01)
    assert pooled_ratio(above, 0 * below) is None


def test_retention_worked_by_hand():
    kept = dict.fromkeys("abcdefghi", 0.9) | {"hard": 0.4, "forgotten": 0.2}
    learned = dict.fromkeys(kept, 1.0) | {"hard": 0.4}
    expected = {"label": "forgotten", "worst_label": 0.2, "worst_decile": 0.3, "lost": 0.4}
    assert retention(kept, learned) == pytest.approx(expected)
    assert retention(kept, {})["lost"] is None


def test_calibration_error_weighs_each_bins_gap_by_its_size():
    # 0.95 and 1 share a bin, half right: 0.475 too sure. 0.5 is right: 0.5 too unsure.
    # The two at 0.7 are half right: 0.2 too sure.
    error = calibration_error([0.95, 1.0, 0.5, 0.7, 0.7], [True, False, True, True, False])
    assert error == pytest.approx((2 * 0.475 + 0.5 + 2 * 0.2) / 5)
    assert calibration_error([0.75] * 4, [True, True, True, False]) == 0
    assert calibration_error([], []) is None


@pytest.mark.parametrize("groups", [(1, 1), (1, 4), (3, 3), (10, 25), (2, 60)])
def test_adjusted_mutual_information_is_that_of_scikit_learn(groups):
    random = np.random.default_rng(0)
    true = random.integers(groups[0], size=60)
    found = np.where(random.random(60) < 0.5, true, random.integers(60, size=60)) % groups[1]
    ours = metrics.adjusted_mutual_information(true.tolist(), found.tolist())
    assert ours == pytest.approx(adjusted_mutual_info_score(true, found), abs=1e-9)
