"""Replay samplers. A sampler says how often each episode is replayed, relative to the others."""

from typing import Any

import numpy as np

from sma._utils.arrays import as_floats
from sma._utils.errors import require
from sma._utils.plugins import Registry
from sma.storage.state import Array


def uniform(context: Any, rows: Array) -> Array:
    """Every episode is as likely as any other."""
    return np.ones(len(rows))


SAMPLERS = Registry("sampler", {"uniform": uniform})


def checked_weights(given: Any, rows: Array) -> Array:
    """What a sampler has `given` for these `rows`, as an array."""
    weights = as_floats(given)
    valid = weights.shape == rows.shape and np.isfinite(weights).all() and (weights >= 0).all()
    require(valid, "The sampler must give each of the rows a finite weight of 0 or more.")
    return weights


def choose(random: np.random.Generator, rows: Array, weights: Array, count: int) -> Array:
    """`count` of the `rows`, with replacement and in proportion to their `weights`."""
    return random.choice(rows, count, p=weights / weights.sum() if np.ptp(weights) else None)
