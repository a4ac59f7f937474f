"""What the core and the baseline `replay` both ask of a user's sampler."""

import math
from typing import Any

import numpy as np

from sma._utils.arrays import as_floats
from sma._utils.errors import SMAError, require
from sma._utils.plugins import Registry
from sma.storage.state import Array


def uniform(context: Any, rows: Array) -> Array:
    """The replay sampler for which every episode is as likely as any other."""
    return np.ones(len(rows))


SAMPLERS = Registry("sampler", {"uniform": uniform})


def checked_weights(given: Any, rows: Array) -> Array:
    """What a sampler has `given` for these `rows`, as an array."""
    weights = as_floats(given)
    valid = weights.shape == rows.shape and np.isfinite(weights).all() and (weights >= 0).all()
    require(valid, "The sampler must give each of the rows a finite weight of 0 or more.")
    return weights


def logged_number(name: str, value: Any) -> float | None:
    """A value as a float, or None if it is not finite, which JSON cannot hold."""
    try:
        number = float(as_floats(value).item())
    except (TypeError, ValueError) as error:
        raise SMAError(f"context.log takes one number for {name}.") from error
    return number if math.isfinite(number) else None
