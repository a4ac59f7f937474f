"""The only way from the rows to a release: noisy answers, which OpenDP draws and accounts for.

Each method takes at most one value or vector for each row, and itself bounds what a row can add. So
a caller need only compute each row's value from that row and from earlier answers. Sums are of
integers, so that no rounding can widen a sensitivity. OpenDP's generator takes no seed.
"""

import math
from importlib import import_module
from numbers import Real
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from sma._utils.errors import SMAError, require
from sma.storage.state import Array

_STEPS = 2**13  # In a vector of length 1. Sums of their products stay exact in float64.
_EPSILONS = 0.001, 1000  # Beyond these, the noise or its accounting could overflow.
_SLACK = 1 + 1e-9  # So that rounding never spends more than a share.


class Accountant:
    """Spends shares of one (epsilon, delta), as zero-concentrated DP, in which costs add up.

    `rho` is the whole, and `spent` is what OpenDP says that the answers so far have cost. A share
    may depend on earlier answers, since the total may not pass `rho` (a privacy filter).
    """

    def __init__(self, epsilon: float, delta: float) -> None:
        low, high = _EPSILONS
        valid = _is_number(epsilon) and low <= epsilon <= high
        require(valid, f"Epsilon must be from {low} to {high}, not {epsilon!r}.")
        valid = _is_number(delta) and 0 < delta < 1
        require(valid, f"Delta must be above 0 and below 1, such as 1e-6, not {delta!r}.")
        try:
            dp = self._dp = import_module("opendp.prelude")
        except ImportError as error:
            raise SMAError('A private release needs OpenDP: pip install ".[private]".') from error
        dp.enable_features("contrib")

        def suffices(scale: float) -> bool:
            profile = dp.c.make_zCDP_to_approxDP(self._gaussian(scale)).map(1.0)
            return bool(profile.epsilon(float(delta)) <= epsilon)

        scale = dp.binary_search(suffices, bounds=(0.01, 1e6))
        self.rho: float = self._gaussian(scale).map(1.0)
        self.spent = 0.0

    @property
    def left(self) -> float:
        """The share that is not spent yet."""
        return 1 - self.spent / self.rho

    def deviation(self, share: float) -> float:
        """The standard deviation of the noise in a count, or in a sum of vectors of length 1."""
        return _SLACK / math.sqrt(2 * share * self.rho)

    def counts(self, groups: Array, size: int, share: float) -> Array:
        """How many rows each group has [size]."""
        return self._noisy(np.bincount(groups, minlength=size), 1, share)

    def sums(self, vectors: Array, groups: Array, size: int, share: float) -> Array:
        """Each group's sum [size, d] of the `vectors` [n, d], clipped to a length of 1."""
        rows = len(groups)
        members = csr_array((np.ones(rows), (groups, range(rows))), (size, rows))
        return self._noisy(members @ _in_steps(vectors), _STEPS, share) / _STEPS

    def scatter(self, vectors: Array, share: float) -> Array:
        """The sum [d, d] of the outer products of the `vectors`, clipped to a length of 1."""
        steps, upper = _in_steps(vectors), np.triu_indices(vectors.shape[1])
        # A cell off the diagonal stands for two, so it may weigh up to the root of 2 times as much.
        weights, total = np.where(upper[0] == upper[1], 5, 7), steps.T @ steps
        noisy = self._noisy(total[upper].astype(np.int64) * weights, 5 * _STEPS**2, share)
        total[upper] = total[upper[::-1]] = noisy / weights / _STEPS**2
        return np.asarray(total)

    def quantile(self, values: Array, candidates: Array, level: float, share: float) -> float:
        """One of the ascending `candidates` that has about the part `level` of `values` below."""
        dp = self._dp
        space = dp.vector_domain(dp.atom_domain(T="f64", nan=False)), dp.symmetric_distance()
        measure, level = dp.zero_concentrated_divergence(), round(level, 2)
        scale = self.deviation(share) * max(level, 1 - level)
        measurement = dp.m.make_private_quantile(*space, measure, candidates.tolist(), level, scale)
        # A value that many rows share can only be found if it is a candidate.
        return float(self._answer(measurement, 1, snapped(values, candidates)))

    def best(self, merits: Array, share: float) -> int:
        """The place of an option with about the greatest sum of `merits` [n, options], 0 to 1."""
        dp = self._dp
        totals = (np.nan_to_num(merits).clip(0, 1) * _STEPS).astype(np.int64).sum(axis=0)
        space = dp.vector_domain(dp.atom_domain(T="i64")), dp.linf_distance("i64", monotonic=True)
        scale = _STEPS * self.deviation(share) / 2
        measurement = dp.m.make_noisy_max(*space, dp.zero_concentrated_divergence(), scale)
        return int(self._answer(measurement, _STEPS, totals))

    def _gaussian(self, scale: float) -> Any:
        dp = self._dp
        space = dp.vector_domain(dp.atom_domain(T="i64")), dp.l2_distance(T="f64")
        return dp.m.make_gaussian(*space, scale)

    def _noisy(self, totals: Array, sensitivity: int, share: float) -> Array:
        measurement = self._gaussian(sensitivity * self.deviation(share))
        noisy = self._answer(measurement, float(sensitivity), totals.astype(np.int64).ravel())
        return np.array(noisy, dtype=np.float64).reshape(totals.shape)

    def _answer(self, measurement: Any, sensitivity: float, exact: Array) -> Any:
        self.spent = math.nextafter(self.spent + measurement.map(sensitivity), math.inf)
        if self.spent > self.rho:
            raise RuntimeError("A release tried to spend more privacy than it was given.")
        return measurement(exact)


def clipped(vectors: Array) -> Array:
    """With no row longer than 1."""
    return np.asarray(vectors / np.maximum(lengths_of(vectors), 1)[:, None])


def lengths_of(vectors: Array) -> Array:
    return np.asarray(np.sqrt(np.einsum("ij,ij->i", vectors, vectors)))


def snapped(values: Array, candidates: Array) -> Array:
    """Each value's nearest candidate."""
    return candidates[np.searchsorted((candidates[1:] + candidates[:-1]) / 2, values)]


def _in_steps(vectors: Array) -> Array:
    """Whole numbers, rounded towards zero so that no row gets longer than `_STEPS`."""
    steps = clipped(np.asarray(vectors, dtype=np.float64)) * (_STEPS / _SLACK)
    steps[np.isnan(steps)] = 0
    return np.asarray(np.trunc(steps, out=steps))


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)
