"""How a release spends its privacy: on scales, each label's centre, and a covariance for all.

No choice here affects the guarantee, only the accuracy. The last three functions make better
estimates of noisy answers. They see no row, and cost nothing.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import expit, softmax

from sma.encoders.layout import Layout
from sma.encoders.scaling import Scaling
from sma.private.accountant import Accountant, clipped, lengths_of, snapped
from sma.storage.state import Array

# Shares of the whole. The labels' sums get what the others leave.
TOTAL = 0.005  # The number of rows, by which the rest is planned.
COLUMNS = 0.4  # The most for the columns' medians and scales.
MEAN = 0.02
COUNTS = 0.03
COVARIANCE = 0.1
QUANTILE = 0.001, 0.05  # The least and the most for one radius.
CHOICE = 0.002, 0.03  # Likewise for the metric, and again for the confidence.

# Rows for each unit of noise, with which a quantile is surely found, and with which it mostly is.
SURE, LIKELY = 40, 15
DISCERNING = 300  # Likewise, with which the better of two options is chosen.
WIDEST_TABLE = 128  # Wider rows are taken for embeddings, whose columns share one scale.

_LENGTHS = 2.0 ** np.arange(-30, 50, 1 / 8)  # A private scale or radius is one of these.
_FINE = 1024  # Candidates for a median, up to the usual size of a value.
_PHANTOMS = 9  # For each unit of noise: enough to outweigh all wrong candidates together.
_DEVIATION = 1.48  # Of a normal law, over its median absolute deviation.
_LEVELS = 0.25, 0.99  # The least and the most of the rows that clipping leaves as they are.
_NOISIEST = 4  # The largest eigenvalue of a covariance's noise, over the mean of its own.
_WIDEST_COVARIANCE = 1024
_FLOORS = np.array([1e3, 3, 1, 0.3, 0.1, 0.01, 0.001])  # Added to variances, over their mean.
_SHARPNESSES = 2.0 ** np.arange(-2.5, 0.6, 0.5)
_LINEAR_RANGE = 8.0  # Beyond so many nats, the readout takes a logarithm of LDA's log-likelihood.
_STEEPNESS = 2.0  # For each nat of margin. Of two options that are as right, the surer one wins.
_FARTHEST = 1e6  # Beyond it, a squared distance could overflow.
_CELLS = 2**20  # Rows times labels at once.
_ROUNDS = 30
_MOST_SIZES = 256
_SEEN = 4  # Standard deviations by which a sum that is surely no noise is longer than noise.
_UNEVEN = 0.5  # By this part, the labels' squared distances from the mean are taken to differ.


class Plan:
    """An `accountant`, the noisy number of `rows`, and the shares that suit so many."""

    def __init__(self, accountant: Accountant, rows: int) -> None:
        (noisy,) = accountant.counts(np.zeros(rows, dtype=int), 1, TOTAL)
        self.accountant, self.rows = accountant, max(noisy, accountant.deviation(TOTAL), 1)
        self.quantile_share = float(np.clip(self._share_for(SURE), *QUANTILE))
        self.choice_share = float(np.clip(self._share_for(DISCERNING), *CHOICE))

    def _share_for(self, rows_per_unit: float) -> float:
        """The share at which the noise in a count is this small a part of the rows."""
        return (rows_per_unit * self.accountant.deviation(1) / self.rows) ** 2

    def length(self, vectors: Array, level: float, candidates: Array) -> float:
        """A quantile of the lengths of `vectors` [n, d]."""
        return self.accountant.quantile(lengths_of(vectors), candidates, level, self.quantile_share)

    def centre_and_radius(self, vectors: Array, usual: float | None) -> tuple[Array, float]:
        """The mean [d] of `vectors`, which are `usual`ly so long, and their median gap to it."""
        bound = usual or self.length(vectors, 0.5, _LENGTHS)
        (total,) = self.accountant.sums(vectors / bound, np.zeros(len(vectors), int), 1, MEAN)
        # James and Stein's factor, so that a mean that is mostly noise moves nothing.
        noise = len(total) * self.accountant.deviation(MEAN) ** 2
        centre = total * bound / self.rows * max(1 - noise / max(total @ total, 1e-30), 0)
        least = 1 / 4 if usual else 1 / 256
        return centre, self.length(vectors - centre, 0.5, around(bound, least, 2))

    def column_scaling(self, columns: Array) -> Scaling | None:
        """Of `columns` [n, k], with three quantiles each, if there are rows enough."""
        count = 3 * columns.shape[1]
        if columns.shape[1] > WIDEST_TABLE or count * self._share_for(LIKELY) > COLUMNS:
            return None
        accountant, share = self.accountant, min(self._share_for(SURE), COLUMNS / count)

        def usual(sizes: Array, candidates: Array) -> float:
            # Where too few are above 0 to be measured, these win, and the column counts for little.
            phantoms = np.full(int(_PHANTOMS * accountant.deviation(share)), candidates[-1])
            padded = np.append(sizes[sizes > 0], phantoms)
            return accountant.quantile(padded, candidates, 0.5, share)

        medians, scales = [], []
        for column in columns.T:
            values = column[~np.isnan(column)]
            size = usual(np.abs(values), _LENGTHS)
            grid = size / _FINE * np.arange(-_FINE * 3 // 2, _FINE * 3 // 2 + 1)
            medians.append(accountant.quantile(values, grid, 0.5, share))
            gaps = np.abs(snapped(values, grid) - medians[-1])
            scales.append(_DEVIATION * usual(gaps, around(size, 1 / _FINE, 2)))
        return Scaling(medians, scales)

    def fitted(self, layout: Layout, features: Array, ranges: Array | None) -> tuple[Layout, bool]:
        """As `Layout.fitted`, privately. Also whether each column that needs a scale has one."""
        centres, scales, gains = (np.full(layout.width, value) for value in (0.0, 1.0, 1.0))
        wanted, measured = layout.of_kind("numbers", "value", "vector"), True
        for kind, places in layout.parts:
            if kind == "vector" and len(scales[places]) > WIDEST_TABLE:
                wanted[places], scales[places] = False, 0
            if kind == "date":  # It counts as one number, and only its count of days needs a scale.
                wanted[places.start], gains[places] = True, 1 / len(gains[places])
        if ranges is not None:
            shown = wanted & ~np.isnan(ranges).all(axis=0)
            public = Scaling.of(ranges[:, shown])
            centres[shown], scales[shown] = public.centres, public.scales
            wanted &= ~shown
        if wanted.any():
            if scaling := self.column_scaling(features[:, wanted]):
                centres[wanted], scales[wanted] = scaling.centres, scaling.scales
            else:
                length = self.length(np.nan_to_num(features[:, wanted]), 0.5, _LENGTHS)
                scales[wanted], measured = length / wanted.sum() ** 0.5, False
        scaling = Scaling(centres.tolist(), scales.tolist(), gains.tolist() if layout.dates else [])
        return replace(layout, scaling=scaling), measured


def around(length: float, least: float, most: float) -> Array:
    """Candidates from `least` to `most` times a length that is known."""
    return np.asarray(length * 2.0 ** np.arange(np.log2(least), np.log2(most) + 1 / 32, 1 / 16))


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
        leading = directions[len(directions) - rank :]
        return replace(self, variances=np.maximum(parts[cut:] - rest, 0), directions=leading)

    def options(self, variances: Array, directions: Array) -> Iterator["Gaussians"]:
        """From Euclidean distances to LDA's, each with the centres as they are and equally long."""
        for floor in _FLOORS * variances.mean():
            model = self.shaped(variances + floor, directions, len(self.variances))
            lengths = np.sqrt((model.weighted * model.centres).sum(axis=1)) + 1e-30
            gain = lengths.mean() / lengths
            yield model
            yield replace(model, centres=gain[:, None] * model.centres, pulls=gain * model.pulls)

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
        (usual, added), at_home = self._precisions, (np.arange(len(homes)), homes)
        squares = np.einsum("ij,ij->i", vectors, vectors)
        of_rows, of_centres = usual * squares + along @ added, (self.weighted * self.centres).sum(1)
        products = vectors @ self.weighted.T.astype(vectors.dtype)
        distances = of_rows[:, None] - 2 * products + of_centres
        gain = 1 + self.pulls[homes] / np.sqrt(np.maximum(squares, 1))
        distances[at_home] = gain**2 * of_rows - 2 * gain * products[at_home] + of_centres[homes]
        return np.asarray(distances / (2 + 2 / self.counts), dtype=np.float32)


class Estimates(NamedTuple):
    """The `model` of the labels at the places `present`, which are those that seem to have rows.

    `errors` are what the noise adds to each centre's squared distance from the true one, and
    `signal` is the part of the labels' sums, squared, that is surely not noise.
    """

    model: Gaussians
    present: Array
    errors: Array
    signal: float


def estimate(
    plan: Plan, vectors: Array, radius: float, labels: Array, size: int, rank: int
) -> Estimates:
    """From centred `vectors` [n, d] of a median length near `radius`, and `labels` below `size`."""
    accountant, width = plan.accountant, vectors.shape[1]
    # Clipping one more row is worth it for as long as the noise is longer than all that is cut off.
    level = float(np.clip(1 - size * accountant.deviation(1) * width**0.5 / plan.rows, *_LEVELS))
    bound = plan.length(vectors, level, around(radius, 1 / 2, 4))
    vectors, radius = vectors / bound, radius / bound

    blur = accountant.deviation(COVARIANCE) * (2 * width) ** 0.5
    shaped = rank > 0 and width <= _WIDEST_COVARIANCE and blur <= _NOISIEST * plan.rows / width
    noisy_counts = accountant.counts(labels, size, COUNTS)
    later = plan.quantile_share + plan.choice_share * (1 + shaped) + COVARIANCE * shaped
    share = accountant.left - later
    sums, noise = accountant.sums(vectors, labels, size, share), accountant.deviation(share)

    counts = denoised_counts(noisy_counts, accountant.deviation(COUNTS), sums, noise)
    present = np.flatnonzero(counts)
    pulls, errors, signal = gains(counts[present], sums[present], noise, radius**2)
    centres = pulls[:, None] * sums[present]

    known = np.isin(labels, present)
    vectors, homes = vectors[known], np.searchsorted(present, labels[known])
    # From the centre as it would be without the row, which is how a new example will meet it.
    deviations = vectors - centres[homes] + pulls[homes, None] * clipped(vectors)
    reach = plan.length(deviations, 0.5, around(radius, 1 / 16, 2))
    model = Gaussians(counts[present], centres, pulls, reach**2, np.zeros(0), np.zeros((0, width)))
    options = [model.shaped(np.ones(width), np.eye(rank, width), rank)]
    if shaped:
        scatter = accountant.scatter(deviations / reach, COVARIANCE)
        spectrum = denoised_spectrum(scatter, accountant.deviation(COVARIANCE))
        options = list(options[0].options(*spectrum))
    best = _chosen(plan, options, vectors, homes)
    unclipped = replace(best, centres=bound * best.centres, spread=bound**2 * best.spread)
    return Estimates(unclipped, present, bound**2 * errors, signal)


def _chosen(plan: Plan, options: list[Gaussians], vectors: Array, homes: Array) -> Gaussians:
    """The option that gets most rows right, with the sharpness that has the best Brier score."""
    best, vectors = options[0], vectors.clip(-_FARTHEST, _FARTHEST).astype(np.float32)
    along = np.square(vectors @ best.directions.T.astype(np.float32))
    pieces = len(homes) * len(best.counts) // _CELLS + 1
    chunks = [*zip(*(np.array_split(a, pieces) for a in (vectors, along, homes)), strict=True)]
    # So that the option suits the rare labels too, a row of a large label counts for less.
    weights = np.minimum(np.quantile(best.counts, 0.25, method="lower") / best.counts[homes], 1)

    def merits(model: Gaussians, score: Callable[[Array, Array], Array]) -> Array:
        scores = [score(model.misfits(*chunk), chunk[2]) for chunk in chunks]
        return np.asarray(weights[:, None] * np.concatenate(scores))

    if len(options) > 1:
        wins = np.hstack([merits(option, _wins) for option in options])
        best = options[plan.accountant.best(wins, plan.choice_share)]
    place = plan.accountant.best(merits(best, _briers), plan.choice_share)
    return replace(best, sharpness=_SHARPNESSES[place])


def _wins(misfits: Array, homes: Array) -> Array:
    """[n, 1]: 1 where the right label is clearly the best, and 0 where another is."""
    right = misfits[np.arange(len(homes)), homes]
    misfits[np.arange(len(homes)), homes] = np.inf
    return np.asarray(expit(_STEEPNESS * (misfits.min(axis=1) - right)))[:, None]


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


def denoised_counts(counts: Array, count_noise: float, sums: Array, sum_noise: float) -> Array:
    """Each label's expected number of rows [l], or 0 if they cannot be told from none.

    The prior over sizes is learned from all labels (empirical Bayes, by EM). A long sum is evidence
    of many rows too, and in many dimensions better evidence than the count.
    """
    sizes = np.unique(np.append(counts.clip(1), 0))
    sizes = sizes[np.unique(np.linspace(0, len(sizes) - 1, _MOST_SIZES).astype(int))]
    noise = sums.shape[1] * sum_noise**2
    signals, blur = np.square(sums).sum(axis=1) - noise, (2 * noise) ** 0.5 * sum_noise
    seen = signals > _SEEN * blur
    squares = max(np.square(counts).sum() - len(counts) * count_noise**2, counts.sum(), 1)
    expected = sizes**2 * np.clip(signals.sum() / squares, 0, 1)
    # A label may lie far further out than the others, but no row adds a length of more than 1.
    possible = np.maximum(expected, np.minimum(signals[:, None], sizes**2) * seen[:, None])
    variances = blur**2 + 4 * expected * sum_noise**2 + (_UNEVEN * possible) ** 2
    misfits = np.square((counts[:, None] - sizes) / count_noise)
    misfits += np.square(signals[:, None] - expected) / variances + np.log(variances)
    prior = np.ones(len(sizes))
    for _ in range(_ROUNDS):
        chances = softmax(np.log(prior) - misfits / 2, axis=1)
        prior = chances.sum(axis=0) + 1 / len(sizes)
    means = np.maximum(chances @ sizes, 1)
    few = min(count_noise, means @ means / means.sum() / 4)
    present = (chances @ (sizes > few) > 0.5) | seen
    return np.where(present | ~present.any(), means.round(), 0)


def gains(
    counts: Array, sums: Array, sum_noise: float, spread: float
) -> tuple[Array, Array, float]:
    """Factors [l] from `sums` to centres, the centres' squared errors, and the surely real part.

    A centre is the posterior mean under a normal prior about zero. A memory expects the mean of n
    examples to be off by `spread` / n and makes up for that, so that much noise is left in.
    """
    lengths, noise = np.square(sums).sum(axis=1), sums.shape[1] * sum_noise**2
    doubt = noise * (2 * len(counts) / sums.shape[1]) ** 0.5
    signal = max(lengths.sum() - len(counts) * noise - _SEEN * doubt, 0)
    # The prior's variance, by Fay and Herriot's weights: a label counts once if it is clearly seen.
    prior = 1.0
    for _ in range(_ROUNDS):
        weights = np.square(counts / (counts**2 * prior + noise))
        prior = max(weights @ (lengths - noise) / (weights @ counts**2), doubt / (counts @ counts))
    expected = counts**2 * prior
    kept = np.hypot(expected / (expected + noise), np.sqrt(spread * counts / (lengths + 1e-30)))
    errors = prior * noise / (expected + noise)
    return np.minimum(kept, 1) / counts, errors, float(signal / (signal + len(counts) * noise))


def denoised_spectrum(scatter: Array, noise: float) -> tuple[Array, Array]:
    """The variances [d] along a noisy scatter's directions [d, d], as rows, the greatest last.

    Symmetric noise pushes eigenvalues apart, and the Hilbert transform of the spectrum undoes that.
    """
    values, vectors = np.linalg.eigh(scatter)
    gaps = values[:, None] - values
    values -= noise**2 * (gaps / (gaps**2 + 2 * noise**2)).sum(axis=1)
    values = np.maximum(values, noise)
    order = np.argsort(values)
    return values[order], vectors.T[order]
