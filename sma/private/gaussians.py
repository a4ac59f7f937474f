"""What a release holds, and the private choice of how it measures distances."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import expit, softmax

from sma.private.plan import Plan
from sma.storage.state import Array

_FLOORS = (1e3, 3, 1, 0.3, 0.1, 0.01, 0.001)  # Added to each variance, over the mean variance.
_SHARPNESSES = 2.0 ** np.arange(-2.5, 0.6, 0.5)
_LINEAR_RANGE = 8.0  # Beyond so many nats, the readout takes a logarithm of LDA's log-likelihood.
_STEEPNESS = 2.0  # For each nat of margin. Of two options that are as right, the surer one wins.
_FARTHEST = 1e6  # Beyond it, a squared distance could overflow.
_CELLS = 2**20  # Rows times labels at once.


@dataclass(frozen=True)
class Gaussians:
    """A normal law for each of c labels, which have `counts` [c] and `centres` [c, d].

    Examples lie at the mean squared distance `spread` from their centre. The parts `variances` [r]
    of that lie along the `directions` [r, d], and all directions share the rest. `sharpness` turns
    log-likelihoods into logits. Each centre moves by `pulls` [c] times any one of its rows.
    """

    counts: Array
    centres: Array
    pulls: Array
    spread: float
    variances: Array
    directions: Array
    sharpness: float = 1.0

    def shaped(self, variances: Array, directions: Array, rank: int) -> "Gaussians":
        """With the `rank` last and greatest of these `variances` [d], and the others' mean."""
        parts, cut = variances / variances.sum(), len(variances) - rank
        rest = parts[:cut].mean() if cut else 0
        own = np.maximum(parts[cut:] - rest, 0), directions[len(directions) - rank :]
        return replace(self, variances=own[0], directions=own[1])

    def options(self, variances: Array, directions: Array) -> Iterator["Gaussians"]:
        """From Euclidean distances to LDA's, each with the centres as they are and equally long."""
        for floor in _FLOORS:
            own = self.shaped(variances + floor * variances.mean(), directions, len(self.variances))
            lengths = np.sqrt((own.weighted * own.centres).sum(axis=1)) + 1e-30
            gains = lengths.mean() / lengths
            yield own
            yield replace(own, centres=gains[:, None] * own.centres, pulls=gains * own.pulls)

    @cached_property
    def _precisions(self) -> tuple[float, Array]:
        """The inverse covariance: what it is in every direction, and what each of r adds."""
        rank, width = self.directions.shape
        rest = (1 - self.variances.sum()) / width * (rank < width)
        usual = 1 / rest if rank < width else 0
        return usual / self.spread, (1 / (rest + self.variances) - usual) / self.spread

    @cached_property
    def weighted(self) -> Array:
        """The centres [c, d] times the inverse covariance."""
        usual, added = self._precisions
        along = self.centres @ self.directions.T * added
        return np.asarray(usual * self.centres + along @ self.directions)

    def misfits(self, vectors: Array, along: Array, homes: Array) -> Array:
        """Negative log-likelihoods [n, c] of rows whose squares `along` the directions are given.

        A row meets its own centre as it would be without the row, as a new example would.
        """
        (usual, added), everyone = self._precisions, np.arange(len(homes))
        squares = np.einsum("ij,ij->i", vectors, vectors)
        own, theirs = usual * squares + along @ added, (self.weighted * self.centres).sum(axis=1)
        products = vectors @ self.weighted.T.astype(vectors.dtype)
        distances = own[:, None] - 2 * products + theirs
        gain = 1 + self.pulls[homes] / np.sqrt(np.maximum(squares, 1))
        distances[everyone, homes] = (
            gain**2 * own - 2 * gain * products[everyone, homes] + theirs[homes]
        )
        return np.asarray(distances / (2 + 2 / self.counts), dtype=np.float32)


def chosen(plan: Plan, options: list[Gaussians], vectors: Array, homes: Array) -> Gaussians:
    """The option that gets most rows right, with the sharpness that has the best Brier score."""
    best, vectors = options[0], vectors.clip(-_FARTHEST, _FARTHEST).astype(np.float32)
    along = np.square(vectors @ best.directions.T.astype(np.float32))
    pieces = len(homes) * len(best.counts) // _CELLS + 1
    chunks = [*zip(*(np.array_split(own, pieces) for own in (vectors, along, homes)), strict=True)]
    # So that the option suits the rare labels too, a row of a large label counts for less.
    weights = np.minimum(np.quantile(best.counts, 0.25, method="lower") / best.counts, 1)[
        homes, None
    ]
    if len(options) > 1:
        right = [
            np.stack([_wins(option.misfits(*chunk), chunk[2]) for option in options], 1)
            for chunk in chunks
        ]
        best = options[plan.accountant.best(weights * np.concatenate(right), plan.choice_share)]
    merits = np.concatenate([_briers(best.misfits(*chunk), chunk[2]) for chunk in chunks])
    return replace(
        best, sharpness=_SHARPNESSES[plan.accountant.best(weights * merits, plan.choice_share)]
    )


def _wins(misfits: Array, homes: Array) -> Array:
    """[n]: 1 where the right label is clearly the best, and 0 where another is."""
    own = misfits[np.arange(len(homes)), homes]
    misfits[np.arange(len(homes)), homes] = np.inf
    return np.asarray(expit(_STEEPNESS * (misfits.min(axis=1) - own)))


def _briers(misfits: Array, homes: Array) -> Array:
    """[n, sharpnesses]: 1 for certainty of the right label, and 0 for that of a wrong one."""
    logits = -_LINEAR_RANGE * np.log1p((misfits - misfits.min(1, keepdims=True)) / _LINEAR_RANGE)
    merits = np.zeros((len(homes), len(_SHARPNESSES)))
    for place, sharpness in enumerate(_SHARPNESSES.tolist()):
        # The floor keeps clear of denormal numbers, which are slow.
        errors = softmax(np.maximum(sharpness * logits, -30), axis=1)
        errors[np.arange(len(homes)), homes] -= 1
        merits[:, place] = 1 - np.square(errors).sum(axis=1) / 2
    return merits
