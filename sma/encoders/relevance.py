"""How much a column tells of the labels, from 0 to 1. A label is "" where it is not known."""

import numpy as np

from sma.storage.state import Array

_CYCLES = (365.25, 30.44, 7, 1)  # In days. A date has a place on a circle for each.
_SAMPLE = 800
_PRIOR, _PRIOR_ROWS = 0.3, 5  # What is assumed without evidence, and as how many rows it counts.
_IF_CONSTANT = 0.1  # Such a column may well only name its file, as a month does.
_NEIGHBOURS = 5
_LEAST, _CHANCE = 0.1, 2.5  # A date's kappa must exceed the one, and the other over root n.


def relevance(features: Array, labels: Array | None) -> float:
    """Of one column's `features` [n, k], for `labels` [n]."""
    rows, numbers = _labelled(labels)
    points = np.nan_to_num(features[rows])
    if not len(rows):
        return _PRIOR
    if (points == points[0]).all():
        return _IF_CONSTANT
    filled = int((~np.isnan(features[rows]).all(axis=1)).sum())
    kappa = _kappa(_distances(points), numbers, neighbours=1)
    return (filled * kappa + _PRIOR_ROWS * _PRIOR) / (filled + _PRIOR_ROWS)


def date_relevance(dates: Array, labels: Array | None, others: Array | None) -> Array:
    """[9], for the features of `dates` [n, 9]. It is 0 for any that chance could explain.

    New labels arrive at new times, so a time would always seem to tell them apart. Hence a cycle
    must hold from one turn to another. And rows that are in the order of time may only be in that
    of their labels, so then it must tell far more than the `others` [n, k], which must be known.
    """
    found, days = np.zeros(dates.shape[1]), dates[:, 0]
    dated = ~np.isnan(days)
    rows, numbers = _labelled(None if labels is None else np.where(dated, labels, ""))
    if not len(rows):
        return found
    apart = np.abs(days[rows, None] - days[rows])
    found[0] = _kappa(apart, numbers, _NEIGHBOURS)
    steps = np.diff(days[dated])
    if (steps >= 0).all() or (steps <= 0).all():
        rival = 1.0 if others is None else _kappa(_distances(others[rows]), numbers, 1)
        found[0] *= found[0] > 2 * rival
    for number, length in enumerate(_CYCLES):
        circle = slice(1 + 2 * number, 3 + 2 * number)
        points = dates[rows, circle]
        if np.ptp(points, axis=0).any():
            distances = np.where(apart > length / 2, _distances(points), np.inf)
            distances[distances > 1] = np.inf  # A sixth of a turn is no longer near.
            found[circle] = _kappa(distances, numbers, _NEIGHBOURS)
    telling_rows = 2 * (len(rows) - np.bincount(numbers).max())
    return np.where(found > max(_LEAST, _CHANCE / telling_rows**0.5), found, 0)


def _labelled(labels: Array | None) -> tuple[Array, Array]:
    """Some rows [m] and their labels' numbers [m]. There are none unless they can show anything."""
    known = np.zeros(0, dtype=str) if labels is None else labels.astype(str)
    rows = np.random.default_rng(0).permutation(np.flatnonzero(known != ""))[:_SAMPLE]
    names, numbers = np.unique(known[rows], return_inverse=True)
    return (rows, numbers) if 1 < len(names) < len(rows) else (rows[:0], numbers[:0])


def _kappa(distances: Array, labels: Array, neighbours: int) -> float:
    """Cohen's, between rows' labels and their neighbours'. Ties count, and infinities do not."""
    count = len(labels)
    distances = np.where(np.eye(count, dtype=bool), np.inf, distances)
    last = min(neighbours, count - 1) - 1
    near = distances <= np.partition(distances, last, axis=1)[:, [last]] + 1e-9
    near &= np.isfinite(distances)
    agreeing = (near & (labels[:, None] == labels)).sum(axis=1)
    chances = (np.bincount(labels)[labels] - 1) / (count - 1)
    judged = near.any(axis=1)
    gains = agreeing[judged] / near.sum(axis=1)[judged] - chances[judged]
    return max(float(gains.sum() / (1 - chances).sum()), 0.0)


def _distances(points: Array) -> Array:
    from scipy.spatial.distance import cdist  # Slow to import, and plain numbers never need it.

    return np.asarray(cdist(points, points))
