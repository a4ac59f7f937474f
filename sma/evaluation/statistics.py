"""Means with 95% intervals."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit


class Estimate(NamedTuple):
    """`margin` is half of the interval, or None for a single value."""

    mean: float
    margin: float | None


def estimate(values: Iterable[float | None]) -> Estimate | None:
    """Student's t interval over the values that are defined; None if none is."""
    defined = np.array([value for value in values if value is not None], dtype=float)
    if len(defined) < 2:
        return Estimate(float(defined[0]), None) if len(defined) else None
    error = defined.std(ddof=1) / np.sqrt(len(defined))
    return Estimate(float(defined.mean()), float(stdtrit(len(defined) - 1, 0.975) * error))


def pooled_ratio(above: NDArray[Any], below: NDArray[Any]) -> tuple[float, float, float] | None:
    """sum(above) / sum(below), and its percentile interval when the pairs are resampled."""
    if not below.sum():
        return None
    draws = np.random.default_rng(0).integers(len(below), size=(10_000, len(below)))
    tops, bottoms = above[draws].sum(axis=1), below[draws].sum(axis=1)
    ratios = np.divide(tops, bottoms, out=np.full(len(draws), np.inf), where=bottoms > 0)
    low, high = np.quantile(ratios, [0.025, 0.975], method="nearest")
    return float(above.sum() / below.sum()), float(low), float(high)
