"""The covariance that all concepts share, and the ways of measuring a distance that it gives."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sma.storage.state import Array, State

PLAIN, PARTIAL, SHRUNK, EXACT = range(4)

_SHRINKAGE = 0.1  # The variance that whitening adds in every direction, as a part of the whole.
_SPARE = 16  # Directions beyond its own that an update of the factor looks in.


@dataclass(frozen=True, eq=False)
class Covariance:
    """Sigma = spread (F'F + rest I), of trace `spread`, for `factor` F [rank, d].

    The rows of F are the leading principal directions of the deviations of episodes from their
    concepts, the least first. `rest` shares what they leave over all d directions. `freedom` counts
    the deviations. F is rounded to 16 bits at each update.
    """

    factor: Array
    spread: float = 0.0
    freedom: float = 0.0

    @cached_property
    def variances(self) -> Array:
        return np.asarray(np.vecdot(self.factor, self.factor))

    @cached_property
    def rest(self) -> float:
        rank, width = self.factor.shape
        return max(1 - float(self.variances.sum()), 0) / width if rank < width else 0.0

    @cached_property
    def diagonal(self) -> Array:
        """Each coordinate's part [d] of the spread."""
        return np.asarray(np.square(self.factor).sum(axis=0) + self.rest)

    def emptied(self) -> "Covariance":
        return Covariance(np.zeros_like(self.factor))

    def leading(self, rank: int) -> "Covariance":
        spare = len(self.factor) - rank
        return replace(self, factor=self.factor[spare:]) if spare > 0 else self

    def updated(self, deviations: Array, freedom: float) -> "Covariance":
        """The covariance after more `deviations` [n, d], with so many degrees of `freedom`."""
        scatter = np.vecdot(deviations, deviations).sum(dtype=float)
        return self._with(deviations, float(scatter), freedom)

    def joined(self, other: "Covariance") -> "Covariance":
        scatter, rows = other.spread * other.freedom, other.factor
        if len(self.factor) == rows.shape[1] > len(rows):  # At full rank, there is no rest.
            rows = np.vstack([rows, other.rest**0.5 * np.eye(rows.shape[1], dtype=np.float32)])
        return self._with(rows * scatter**0.5, scatter, other.freedom)

    def _with(self, deviations: Array, their_scatter: float, freedom: float) -> "Covariance":
        earlier, (rank, width) = self.spread * self.freedom, self.factor.shape
        scatter = earlier + their_scatter
        if freedom <= 0 or scatter < 1e-25:
            return self
        rows = np.vstack([self.factor * (earlier / scatter) ** 0.5, deviations / scatter**0.5])
        if self.freedom > freedom and rank + _SPARE < min(len(rows), width):
            # The leading directions move little, so one step of subspace iteration follows them.
            rows = np.linalg.qr(rows @ rows[: rank + _SPARE].T).Q.T @ rows
        if len(rows) <= width:
            leading = np.linalg.eigh(rows @ rows.T).eigenvectors[:, len(rows) - rank :].T @ rows
        else:
            variances, directions = np.linalg.eigh(rows.T @ rows)
            leading = (directions * np.sqrt(variances.clip(0))).T[width - rank :]
        total = self.freedom + freedom
        rounded = np.ascontiguousarray(leading, np.float16).astype(np.float32)
        return Covariance(rounded, scatter / total, total)

    def sample(self, count: int, random: np.random.Generator) -> Array:
        """Deviations [count, d] with this covariance. Uniform noise is the quickest to draw."""
        rank, width = self.factor.shape
        noise = np.frombuffer(random.bytes(count * (rank + width)), np.int8).reshape(count, -1)
        unit = np.float32(self.spread**0.5 / 74)  # A random byte has that deviation.
        deviations: Array = noise[:, rank:] * (unit * np.float32(self.rest**0.5))
        deviations += (noise[:, :rank] * unit) @ self.factor
        return deviations

    @property
    def nbytes(self) -> int:
        return 2 * self.factor.size + 16

    def state(self) -> State:
        totals = np.array([self.spread, self.freedom], dtype=np.float64)
        return {"factor": self.factor.astype(np.float16), "totals": totals}

    @classmethod
    def restored(cls, state: State) -> "Covariance":
        return cls(state["factor"].astype(np.float32), *state["totals"].tolist())


class Metric:
    """Four squared distances z' Sigma^-p z, each scaled so that the spread is 1 on average.

    They are the Euclidean one (`PLAIN`), the one with p = `whitening` (`PARTIAL`), LDA's with
    shrinkage (`SHRUNK`), and LDA's with only as much as the number of examples calls for (`EXACT`).
    All differ only along Sigma's leading directions, so they share most of their cost.
    """

    def __init__(self, covariance: Covariance, whitening: float) -> None:
        factor, variances = covariance.factor[::-1], covariance.variances[::-1]
        rest, (rank, width) = covariance.rest, factor.shape
        if rank == width:  # The factor is rounded, and LDA would magnify any overlap of its rows.
            self.directions = np.linalg.qr(factor.T).Q
        else:
            self.directions = factor.T / np.sqrt(variances).clip(1e-20)
        # Few deviations show the directions badly, so d imagined ones point every way.
        doubt = width / max(covariance.freedom, 1)
        floors = np.array([_SHRINKAGE + doubt] * 3 + [1e-5 + min(doubt, 10) ** 4])[:, None]
        powers = np.array([0, whitening, 1, 1])[:, None]
        gains = (1 + variances / (rest + floors / width)) ** -powers
        lengths = gains @ (variances + rest) + rest * (width - rank)
        scales = 1 / (covariance.spread * lengths) if covariance.freedom else np.ones(4)
        # At full rank, subtracting nearly all of a Euclidean distance would leave only noise.
        self._isotropic = rank < width
        self._gains = (gains - self._isotropic).astype(np.float32)
        self._scales = scales.astype(np.float32)
        self._shrink = (self.directions * (np.sqrt(gains[PARTIAL]) - 1)).T.astype(np.float32)
        self.spread = covariance.spread or 1.0

    def whiten(self, vectors: Array) -> Array:
        """Map `vectors` [n, d] into the space whose Euclidean distance is the `PARTIAL` one."""
        whitened: Array = vectors @ self.directions @ self._shrink
        whitened += vectors
        whitened *= np.sqrt(self._scales[PARTIAL])
        return whitened

    def lengths(self, along: Array, plain: Array) -> Array:
        """Squared lengths [n, 4], from coordinates `along` [n, rank] and the `plain` ones [n]."""
        lengths = np.square(along) @ self._gains.T + self._isotropic * plain[:, None]
        return np.asarray(np.maximum(lengths, 0) * self._scales)

    def products(self, vectors: Array, along: Array, weights: Array) -> Array:
        """Rows [n, d] whose product with x is the sum of `weights` [n, 4] times v' Sigma^-p x."""
        weights = weights * self._scales
        rows = (weights @ self._gains * along) @ self.directions.T
        return np.asarray(rows + self._isotropic * weights.sum(axis=1, keepdims=True) * vectors)
