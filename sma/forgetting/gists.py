"""Merging a concept's episodes into gists, where that loses least."""

import numpy as np

from sma._utils.arrays import group_order
from sma.episodic.bank import EpisodicBank
from sma.forgetting.settings import ForgettingSettings
from sma.storage.state import Array

_LARGEST = 1024  # Rows that are compared with each other at once.


def merge(
    bank: EpisodicBank, rows: Array, count: int, importance: Array, settings: ForgettingSettings
) -> int:
    """Merge `rows` until at least `count` of them have gone, or one is left in each concept.

    An episode's mass is its weight times one plus its importance. The concepts that shed rows are
    those that have most for their mass to the power `gist_share`. Returns how many rows went.
    """
    masses = (1 + bank["merged"][rows]) * (1 + importance[rows])
    _, homes, sizes = np.unique(bank["concept"][rows], return_inverse=True, return_counts=True)
    targets = _targets(
        sizes, np.bincount(homes, masses) ** settings.gist_share, count, settings.shed
    )
    gone = [rows[:0]]
    groups = np.split(group_order(homes), np.cumsum(sizes)[:-1])
    for home in np.flatnonzero(targets < sizes):
        pieces = -(-sizes[home] // _LARGEST)
        for members in np.array_split(groups[home], pieces):
            gone.append(
                _merge(bank, rows[members], masses[members], max(targets[home] // pieces, 1))
            )
    bank.remove(merged := np.concatenate(gone))
    return len(merged)


def _targets(sizes: Array, claims: Array, count: int, shed: float) -> Array:
    """How many rows each concept keeps: those over some level for their claims fall below it."""
    low, high = 0.0, float((sizes / claims).max())
    targets = np.ones_like(sizes)
    for _ in range(20):
        level = (low + high) / 2
        lowered = np.maximum((1 - shed) * level * claims, 1).astype(int)
        tried = np.where(sizes > level * claims, lowered, sizes)
        if (sizes - tried).sum() >= count:
            low, targets = level, tried
        else:
            high = level
    return targets


def _merge(bank: EpisodicBank, rows: Array, masses: Array, keep: int) -> Array:
    """Write the gists over their oldest members, and return the other members' rows."""
    centre = bank.anchor_vectors(rows[:1])
    # A code gives back a shorter vector. At its true length, it weighs as a finer one does.
    points = (bank.vectors(rows) - centre) / np.sqrt(bank.shrinkage(rows))
    groups = ward(points, masses, keep)
    weights = np.zeros((len(rows), len(rows)), np.float32)
    weights[groups, np.arange(len(rows))] = 1 + bank["merged"][rows]
    gists = np.flatnonzero(np.bincount(groups) > 1)
    weights, members = weights[gists], weights[gists] > 0
    totals = weights.sum(axis=1)
    bits, uses = ((members * bank[name][rows]).max(axis=1, initial=0) for name in ("bits", "uses"))
    bank.write(rows[gists], centre + weights @ points / totals[:, None], bits)
    bank.set(rows[gists], merged=totals - 1, uses=uses)
    bank.set_texts(rows[gists], [""] * len(gists))
    return np.asarray(rows[groups != np.arange(len(rows))])


def ward(points: Array, masses: Array, keep: int) -> Array:
    """Ward's clustering into `keep` groups. Gives each point the number of its group's first.

    Merging two groups costs m1 m2 / (m1 + m2) times their squared distance. In each round, the
    cheapest of the pairs that are each other's best are merged.
    """
    points = points - points.mean(axis=0)
    gram, masses = points @ points.T, masses.astype(np.float32)
    groups, live = np.arange(len(points)), np.arange(len(points))
    while len(live) > keep:
        lengths, own = gram.diagonal(), np.arange(len(live))
        costs = (lengths[:, None] + lengths - (gram + gram.T)) / (1 / masses[:, None] + 1 / masses)
        np.fill_diagonal(costs, np.inf)
        best = costs.argmin(axis=1)
        first = np.flatnonzero((best[best] == own) & (best > own))
        most = min(len(live) - keep, max(len(live) // 4, 1))
        first = first[np.argsort(costs[first, best[first]], kind="stable")[:most]]
        second = best[first]
        shares = masses[second] / (masses[first] + masses[second])
        gram[first] += shares[:, None] * (gram[second] - gram[first])
        gram[:, first] += shares * (gram[:, second] - gram[:, first])
        masses[first] += masses[second]
        heirs = np.arange(len(points))
        heirs[live[second]] = live[first]
        left = np.delete(own, second)
        groups, live, masses, gram = heirs[groups], live[left], masses[left], gram[left][:, left]
    return groups
