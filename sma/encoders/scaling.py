"""The columns of a table, brought to one scale and weighed by what they tell of the labels.

A label is "" where it is not known.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from sma.storage.state import Array

_EMBEDDING_WIDTH, _EVEN = 32, 10  # Its least width, and the factor within which its scales lie.
_SOFT_LIMIT = 3.0
_TEXT_WEIGHT = 20  # A text or an embedding counts for at least this many numeric columns.
# As how many numbers a part counts, if it tells nothing of the labels and if it tells all.
_GAINS = {"date": (0.0, 4.0), "value": (0.25, 2.0), "code": (0.25, 4.0)}
_BESIDE_TEXT = {"date": (0, 12), "value": (0.25, 12), "code": (0.5, 12), "category": (0.75, 12)}
_CYCLES = (365.25, 30.44, 7, 1)  # In days. A date has a place on a circle for each.
_SAMPLE, _NEIGHBOURS = 800, 5
_PRIOR, _PRIOR_ROWS = 0.3, 5  # The relevance without evidence, and as how many rows it counts.
_IF_CONSTANT = 0.1  # Such a column may well only name its file, as a month does.
_LEAST, _CHANCE = 0.1, 2.5  # A date's kappa must exceed the one, and the other over root n.


@dataclass(frozen=True)
class Scaling:
    """x becomes 3 asinh((x - centre) / 3 scale), and NaN is the centre.

    That is a z-score which grows only as a logarithm far out. So neither an outlier, nor a feature
    that hardly varied in the first data, can swamp the rest. A scale of 0 leaves x as it is.

    Features that have only been `empty` or `constant` have always become 0, so they can still be
    given any scale. `gains` and their first `total` are a `Weighing`'s, if it has any.
    """

    centres: list[float]
    scales: list[float]
    gains: list[float] = field(default_factory=list)
    total: float = 0.0
    empty: list[int] = field(default_factory=list)
    constant: list[int] = field(default_factory=list)

    @classmethod
    def of(cls, features: Array, *, embedding: bool = False) -> "Scaling":
        """From `features` [n, k]. What may be an `embedding`, and looks like one, is not scaled."""
        if not features.shape[1]:
            return cls([], [])
        sample = features[:: len(features) // 20_000 + 1].astype(np.float64)
        sample[:, np.isnan(sample).all(axis=0)] = 0
        low, centres, high = np.nanpercentile(sample, [1, 50, 99], axis=0, method="nearest")
        scales = np.nanstd(sample.clip(low, high), axis=0) * (low < high)
        if embedding and len(scales) >= _EMBEDDING_WIDTH:
            least, usual, most = np.percentile(scales, [25, 50, 100])
            if most <= _EVEN * usual and usual <= _EVEN * least:
                return cls(centres.tolist(), [0.0] * len(scales))
        for otherwise in (np.nanmax(np.abs(sample - centres), axis=0), np.abs(centres), 1):
            scales = np.where(scales > 0, scales, otherwise)
        return cls(centres.tolist(), scales.tolist())

    def completed(self, features: Array) -> "Scaling":
        """With a centre and a scale for each open feature that later `features` [n, k] show."""
        centres, scales, empty, constant = list(self.centres), list(self.scales), [], []
        for place in [*self.empty, *self.constant]:
            values = features[:, place][~np.isnan(features[:, place])]
            if place in self.empty:
                if not len(values):
                    empty.append(place)
                    continue
                centres[place] = Scaling.of(values[:, None]).centres[0]
            if (values == centres[place]).all():
                constant.append(place)
                scales[place] = abs(centres[place]) or 1.0
            else:
                scales[place] = Scaling.of(np.append(values, centres[place])[:, None]).scales[0]
        return replace(self, centres=centres, scales=scales, empty=empty, constant=sorted(constant))

    def __call__(self, features: Array, weight: float | Array = 1.0) -> Array:
        """[n, k] float32. Only the features that are scaled are multiplied by `weight`."""
        centres, scales = np.array(self.centres), np.array(self.scales)
        result = np.where(np.isnan(features), centres.astype(features.dtype), features)
        scaled, weights = scales > 0, np.broadcast_to(weight, len(scales))
        scores = (result[:, scaled] - centres[scaled]) / (_SOFT_LIMIT * scales[scaled])
        result[:, scaled] = weights[scaled] * _SOFT_LIMIT * np.arcsinh(scores)
        return np.asarray(result, dtype=np.float32)

    def inverse(self, scores: Array, weight: Array) -> Array:
        """A feature of no `weight` is at its centre."""
        scales, features = np.array(self.scales), scores.astype(np.float64)
        scaled, weight = scales > 0, np.where(weight > 0, weight, np.inf)
        plain = _SOFT_LIMIT * np.sinh(features[:, scaled] / (_SOFT_LIMIT * weight[scaled]))
        features[:, scaled] = np.array(self.centres)[scaled] + scales[scaled] * plain
        features[:, self.constant] = np.array(self.centres)[self.constant]
        features[:, self.empty] = np.nan
        return features


@dataclass(frozen=True)
class Weighing:
    """For features [n, width] made of `parts`, each a kind and its places, with `labels` [n].

    A part with the gain 0 has been 0 in every stored vector, so a later batch can give it one.
    """

    parts: list[tuple[str, slice]]
    width: int
    beside_text: bool

    def of_kind(self, *kinds: str) -> Array:
        """Which features [width] belong to parts of these kinds."""
        chosen = np.zeros(self.width, dtype=bool)
        for kind, places in self.parts:
            chosen[places] = kind in kinds
        return chosen

    def fitted(self, features: Array, labels: Array | None) -> Scaling:
        """From the first batch."""
        centres, scales = [0.0] * self.width, [1.0] * self.width
        for kind, places in self.parts:
            if kind in ("numbers", "value", "vector"):
                measured = Scaling.of(features[:, places], embedding=kind == "vector")
                centres[places], scales[places] = measured.centres, measured.scales
        lowest, highest = np.fmin.reduce(features), np.fmax.reduce(features)
        numeric = self.of_kind("numbers", "value")
        empty = np.flatnonzero(numeric & np.isnan(lowest)).tolist()
        constant = np.flatnonzero(numeric & (lowest == highest)).tolist()
        scaling = Scaling(centres, scales, empty=empty, constant=constant)
        weighed = self.of_kind(*self._gain_ranges(scaling))
        if not weighed.any():
            return scaling
        for kind, places in self.parts:
            block = features[:, places]
            if kind in ("category", "code") and weighed[places].all() and (block == block[0]).all():
                centres[places] = block[0].tolist()
        scaling = replace(scaling, centres=centres, gains=(~weighed).astype(float).tolist())
        scaling = self.with_gains(scaling, features, labels)
        return replace(scaling, total=float(self._shares(scaling).sum()) or 1.0)

    def with_gains(self, scaling: Scaling, features: Array, labels: Array | None) -> Scaling:
        """A part gets its gain once it varies, and a date's once it tells labels apart."""
        if all(scaling.gains):
            return scaling
        centres, scales, gains = list(scaling.centres), list(scaling.scales), list(scaling.gains)
        moved, undated = np.abs(self.with_zeros(features) - centres) > 0, ~self.of_kind("date")
        ranges = self._gain_ranges(scaling)
        for kind, places in self.parts:
            block, first = features[:, places], places.start
            if all(gains[places]) or not (kind == "date" or moved[:, places].any()):
                continue
            if kind != "date":
                relevance = np.full(block.shape[1], _relevance(block, labels))
            elif self.beside_text:
                relevance = _date_relevance(block, labels, None)
            else:
                others = scaling(features, np.sqrt(self._shares(replace(scaling, gains=[]))))
                relevance = _date_relevance(block, labels, others[:, undated])
                if not undated.any():  # There is nothing else to go by.
                    relevance = np.maximum(relevance, 0.1)
            if kind == "date" and not gains[first]:
                measured = Scaling.of(block[:, :1])
                centres[first], scales[first] = measured.centres[0], measured.scales[0]
            least, most = ranges[kind]
            earned = (least + (most - least) * relevance).round(3).tolist()
            gains[places] = [old or new for old, new in zip(gains[places], earned, strict=True)]
        if gains == scaling.gains and scaling.total:
            return scaling
        return replace(scaling, centres=centres, scales=scales, gains=gains)

    def joined(self, ours: Scaling, theirs: Scaling) -> Scaling:
        """Ours, completed as if it had learned the rows that `theirs` has scaled."""
        gains = np.array(theirs.gains or [1.0] * self.width)
        spreads = np.where(gains > 0, theirs.scales, 0)
        spreads[theirs.constant] = 0
        rows = np.array(theirs.centres) + np.outer([-1, 0, 1], spreads)
        rows[:, theirs.empty] = np.nan
        joined = self.with_gains(ours.completed(rows), rows, None)
        if not joined.gains:
            return joined
        adopted = self.of_kind("date") & (np.array(joined.gains) == 0)
        return replace(
            joined,
            centres=np.where(adopted, theirs.centres, joined.centres).tolist(),
            scales=np.where(adopted, theirs.scales, joined.scales).tolist(),
            gains=np.where(adopted, gains, joined.gains).tolist(),
        )

    def with_zeros(self, features: Array) -> Array:
        """An empty category is a value of its own, where an empty number is a typical one."""
        signs = self.of_kind("category", "code")
        return np.where(signs & np.isnan(features), 0, features) if signs.any() else features

    def weights(self, scaling: Scaling) -> Array:
        """[width], for a length of about 1, as an embedding has."""
        shares = self._shares(scaling)
        least = _TEXT_WEIGHT if self._gain_ranges(scaling) is _BESIDE_TEXT else 0
        return np.asarray(np.sqrt(shares / max(scaling.total or shares.sum(), least)))

    def _shares(self, scaling: Scaling) -> Array:
        """Before its gain, a category or a code counts as one number."""
        shares = (np.array(scaling.scales) > 0).astype(float)
        for kind, places in self.parts:
            if kind in ("category", "code"):
                shares[places] /= len(shares[places])
        return np.asarray(shares * (scaling.gains or 1))

    def _gain_ranges(self, scaling: Scaling) -> Mapping[str, tuple[float, float]]:
        has_embedding = not all(scaling.scales)
        return _BESIDE_TEXT if self.beside_text or has_embedding else _GAINS


def _relevance(features: Array, labels: Array | None) -> float:
    """How much one column's `features` [n, k] tell of the `labels` [n], from 0 to 1."""
    rows, classes = _labelled(labels)
    if not len(rows):
        return _PRIOR
    points = np.nan_to_num(features[rows])
    if (points == points[0]).all():
        return _IF_CONSTANT
    filled = int((~np.isnan(features[rows]).all(axis=1)).sum())
    kappa = _kappa(_distances(points), classes, neighbours=1)
    return (filled * kappa + _PRIOR_ROWS * _PRIOR) / (filled + _PRIOR_ROWS)


def _date_relevance(dates: Array, labels: Array | None, others: Array | None) -> Array:
    """[9], for the features of `dates` [n, 9]. It is 0 for any that chance could explain.

    New labels arrive at new times, so a time would always seem to tell them apart. Hence a cycle
    must hold from one turn to another. And rows that are in the order of time may only be in that
    of their labels, so then it must tell far more than the `others` [n, k], which must be known.
    """
    kappas, days = np.zeros(dates.shape[1]), dates[:, 0]
    dated = ~np.isnan(days)
    rows, classes = _labelled(None if labels is None else np.where(dated, labels, ""))
    if not len(rows):
        return kappas
    apart = np.abs(days[rows, None] - days[rows])
    kappas[0] = _kappa(apart, classes, _NEIGHBOURS)
    steps = np.diff(days[dated])
    if (steps >= 0).all() or (steps <= 0).all():
        rival = 1.0 if others is None else _kappa(_distances(others[rows]), classes, 1)
        kappas[0] *= kappas[0] > 2 * rival
    for number, length in enumerate(_CYCLES):
        circle = slice(1 + 2 * number, 3 + 2 * number)
        points = dates[rows, circle]
        if np.ptp(points, axis=0).any():
            distances = np.where(apart > length / 2, _distances(points), np.inf)
            distances[distances > 1] = np.inf  # A sixth of a turn is no longer near.
            kappas[circle] = _kappa(distances, classes, _NEIGHBOURS)
    telling_rows = 2 * (len(rows) - np.bincount(classes).max())
    return np.where(kappas > max(_LEAST, _CHANCE / telling_rows**0.5), kappas, 0)


def _labelled(labels: Array | None) -> tuple[Array, Array]:
    """Some rows [m] and their labels' numbers [m]. There are none unless they can show anything."""
    known = np.zeros(0, dtype=str) if labels is None else labels.astype(str)
    rows = np.random.default_rng(0).permutation(np.flatnonzero(known != ""))[:_SAMPLE]
    names, classes = np.unique(known[rows], return_inverse=True)
    return (rows, classes) if 1 < len(names) < len(rows) else (rows[:0], classes[:0])


def _kappa(distances: Array, classes: Array, neighbours: int) -> float:
    """Cohen's, between rows' classes and their neighbours'. Ties count, and infinities do not."""
    count = len(classes)
    distances = np.where(np.eye(count, dtype=bool), np.inf, distances)
    last = min(neighbours, count - 1) - 1
    near = distances <= np.partition(distances, last, axis=1)[:, [last]] + 1e-9
    near &= np.isfinite(distances)
    agreeing = (near & (classes[:, None] == classes)).sum(axis=1)
    chances = (np.bincount(classes)[classes] - 1) / (count - 1)
    judged = near.any(axis=1)
    gains = agreeing[judged] / near.sum(axis=1)[judged] - chances[judged]
    return max(float(gains.sum() / (1 - chances).sum()), 0.0)


def _distances(points: Array) -> Array:
    from scipy.spatial.distance import cdist  # Slow to import, and plain numbers never need it.

    return np.asarray(cdist(points, points))
