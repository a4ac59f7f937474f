"""Means with 95% intervals."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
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
