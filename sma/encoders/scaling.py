"""The columns of a table, brought to one scale, and how much each tells of the labels.

A label is "" where it is not known.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from sma.storage.state import Array

_EMBEDDING_WIDTH, _EVEN = 32, 10  # Its least width, and the factor within which its scales lie.
_SOFT_LIMIT = 3.0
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
    given any scale. `gains` and their first `total` weigh a layout's parts, if it has any.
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


def relevance_of(features: Array, labels: Array | None) -> float:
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


def date_relevance(dates: Array, labels: Array | None, others: Array | None) -> Array:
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
