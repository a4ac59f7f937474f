"""Tests of whether a label's latest examples still come from where its earlier ones did."""

import numpy as np
from scipy.special import chdtri, xlogy

from sma._utils.arrays import group_means, group_sums
from sma._utils.tensors import squared_distances
from sma.semantic.concepts import Concepts
from sma.semantic.graph import SemanticGraph
from sma.semantic.witnesses import Witnesses
from sma.storage.codec import distortion
from sma.storage.state import Array

_FREEDOM = 32  # Embeddings vary in about so many directions, however wide they are.
_SUSPICION = 0.02
_ASTRAY = 0.25  # Of a label's arrivals.
_CLEARLY, _ABOUT = 1.15, 1.1  # Ratios of squared distances.


def moved(graph: SemanticGraph, recent: Witnesses, pending: Array) -> Array:
    """The labels whose `recent` mean is not their concepts' mean: a cheap chi-squared test.

    `pending` [n] marks the episodes that no concept has absorbed yet.
    """
    concepts, names = Concepts.of(graph), np.unique(recent.labels)
    own = np.flatnonzero(np.isin(concepts.labels, names))
    homes, which = names.searchsorted(concepts.labels[own]), names.searchsorted(recent.labels)
    counts, centres = concepts.counts[own], concepts.vectors[own]
    lengths = np.einsum("ij,ij->i", centres, centres)
    spreads = graph.nodes["spread"][graph.nodes.rows(concepts.ids[own])]

    absorbed = np.maximum(np.bincount(homes, counts, len(names)), 1)
    sums = group_sums(centres * counts[:, None].astype(np.float32), homes, len(names))
    squares = np.bincount(homes, counts * (spreads + lengths), len(names)) / absorbed
    spread = squares - np.square(sums / absorbed[:, None]).sum(1)
    sizes, totals = np.bincount(which), absorbed + np.bincount(which, pending)
    means = (sums + group_sums(recent.points[pending], which[pending], len(names))) / totals[
        :, None
    ]
    gaps = np.square(group_sums(recent.points, which) / sizes[:, None] - means).sum(1)
    freedom = min(graph.width, _FREEDOM)
    chance = spread * (1 / sizes - 1 / totals) * chdtri(freedom, _SUSPICION) / freedom
    rounding = distortion(np.array(graph.bits)) * squares
    return np.asarray(names[gaps > chance + rounding])


def strayed(graph: SemanticGraph, arrivals: Witnesses, settled: Array) -> Array:
    """The labels of which many `arrivals` fit another's `settled` concept, and none of their own.

    To fit a concept, an arrival must lie about as near to it as to the rest of its label's arrivals
    or to a newer concept. So inputs of a new kind fit none.
    """
    concepts = Concepts.of(graph)
    if not len(arrivals.rows):
        return arrivals.labels
    distances = squared_distances(*map(concepts.tensor, (arrivals.points, concepts.vectors)))
    table, old = distances.cpu().numpy(), np.isin(concepts.ids, settled)
    own = arrivals.labels[:, None] == concepts.labels
    foreign, former, newer = (
        table.min(1, where=mask, initial=np.inf) for mask in (old & ~own, old & own, ~old & own)
    )
    names, which, sizes = np.unique(arrivals.labels, return_inverse=True, return_counts=True)
    deviations = arrivals.points - group_means(arrivals.points, which)[which]
    # From the mean of the others.
    fellows = np.einsum("ij,ij->i", deviations, deviations) * (sizes / (sizes - 0.999))[which] ** 2
    astray = (former > _CLEARLY * foreign) & (foreign < _ABOUT * np.minimum(fellows, newer))
    return np.asarray(names[np.bincount(which, astray) >= np.maximum(_ASTRAY * sizes, 3)])


def rise(before: Array, since: Array) -> Array:
    """Whether a label's examples go wrong more often from some point on: a likelihood-ratio test.

    `before` [m] and `since` [n] are errors from 0 to 1, the latter in order of arrival. Gives the
    log-likelihood ratio for a change just before each of those n, or 0 where the rate falls.
    """
    errors, sizes = np.cumsum(since[::-1])[::-1], np.arange(len(since), 0, -1)
    total, size = before.sum() + since.sum(), len(before) + len(since)
    gain = _fit(errors, sizes) + _fit(total - errors, size - sizes) - _fit(total, size)
    return np.where(errors / sizes > total / size, gain, 0)


def _fit(errors: Array, size: Array | int) -> Array:
    """The log-likelihood of so many errors, at the rate that explains them best."""
    rate = np.clip(errors / np.maximum(size, 1), 0, 1)
    return np.asarray(size * (xlogy(rate, rate) + xlogy(1 - rate, 1 - rate)))
