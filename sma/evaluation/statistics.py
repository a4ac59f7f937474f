"""Means with 95% intervals, and tests of paired differences."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

K = TypeVar("K")

AGES = (0, 7, 30, 90, 180)  # The days at which each band of a conversation's evidence starts.


class Estimate(NamedTuple):
    """`margin` is half of the interval, or None for a single value."""

    mean: float
    margin: float | None


def estimate(values: Iterable[float | None]) -> Estimate:
    """Student's t interval over the values that are defined. If none is, the mean is NaN."""
    numbers = np.array(list(values), dtype=float)
    defined = numbers[~np.isnan(numbers)]
    if len(defined) < 2:
        return Estimate(float(defined[0]) if len(defined) else np.nan, None)
    from scipy.special import stdtrit  # Slow to import, and a single value has no interval.

    error = defined.std(ddof=1) / np.sqrt(len(defined))
    return Estimate(float(defined.mean()), float(stdtrit(len(defined) - 1, 0.975) * error))


def corrected_p_values(differences: Mapping[K, Sequence[float]]) -> dict[K, float | None]:
    """Test whether each comparison's mean difference is 0, allowing for how many are tested.

    `differences` has each comparison's differences from the reference, one for each seed. Each gets
    the p-value of a two-sided paired t-test, with Holm's correction. That is None, and not counted,
    where there are fewer than two differences or all are the same, which shows no variation.
    """
    from scipy.stats import ttest_1samp  # Slow to import, and most commands test nothing.

    raw = {
        name: float(ttest_1samp(values, 0).pvalue)
        for name, values in differences.items()
        if len(values) > 1 and np.ptp(values) > 3e-6  # Less is the rounding of a result file.
    }
    corrected: dict[K, float | None] = dict.fromkeys(differences)
    highest = 0.0
    for rank, name in enumerate(sorted(raw, key=raw.__getitem__)):
        corrected[name] = highest = min(1.0, max(highest, (len(raw) - rank) * raw[name]))
    return corrected


def pooled_ratio(above: NDArray[Any], below: NDArray[Any]) -> tuple[float, float, float] | None:
    """sum(above) / sum(below), and its percentile interval when the pairs are resampled."""
    if not below.sum():
        return None
    tops, bottoms = resampled_sums(above), resampled_sums(below)
    return interval(np.divide(tops, bottoms, out=np.full(len(tops), np.inf), where=bottoms > 0))


def resampled_sums(values: NDArray[Any]) -> NDArray[Any]:
    """Their sum, and then that of each resample. Arrays of one length are resampled alike."""
    draws = np.random.default_rng(0).integers(len(values), size=(10_000, len(values)))
    return np.append(values.sum(), values[draws].sum(axis=1))


def interval(figures: NDArray[Any]) -> tuple[float, float, float]:
    """A figure computed from `resampled_sums`, and its percentile interval."""
    low, high = np.quantile(figures[1:], [0.025, 0.975], method="nearest")
    return float(figures[0]), float(low), float(high)


def failure_rate(sums: Mapping[str, Any]) -> Any:
    """Of a conversation memory: the mean of the missed and the stale shares."""
    return (sums["missed"] / sums["questions"] + sums["stale"] / np.maximum(sums["revised"], 1)) / 2
