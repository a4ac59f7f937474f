"""Whether an input fits any label, judged against the memory's own held-out episodes."""

from typing import NamedTuple

import numpy as np

from sma._utils.arrays import group_order, smallest, squared_distances
from sma._utils.errors import require
from sma.consolidation.quiz import askable, folds
from sma.prediction.groups import FLOOR
from sma.prediction.mix import EPISODES
from sma.prediction.view import View
from sma.storage.state import Array

TOO_FEW = "To tell what fits no label, the memory must hold two or more episodes of some label."

_QUESTIONS, _RIVALS, _CHUNK = 1024, 4, 1024
_TELLING = [[*EPISODES].index(name) for name in ("nearest 3", "unexplained")]


class Norms(NamedTuple):
    """The `strangeness` [q] of held-out episodes, ascending, and the `shares` [q] up to each.

    `advantage` is by how much less strange the episodes make them than their centre alone would.
    """

    strangeness: Array
    shares: Array
    advantage: float


def strangers(view: View, embeddings: Array, share: float) -> Array:
    """Which inputs [n] are stranger than all but this `share` of those that fit a label."""
    norms = _norms(view)
    require(len(norms.shares), TOO_FEW)
    limit = norms.strangeness.take(norms.shares.searchsorted(1 - share), mode="clip")
    return np.asarray(strangeness(view, embeddings) > limit)


def strangeness(view: View, embeddings: Array) -> Array:
    """[n]: the log squared distance, in spreads, to the label that fits an input best."""
    scarce, found = view.groups.practice[view.groups.of_concept] < 1, []
    for queries in np.split(embeddings, range(_CHUNK, len(embeddings), _CHUNK)):
        found.append(_by_episodes(view, queries)[0])
        if scarce.any():  # They have too few episodes to tell.
            by_centres = view.centres.distances(queries)[scarce].min(axis=0)
            found[-1] = np.minimum(found[-1], by_centres - _norms(view).advantage)
    return np.concatenate(found)


def _by_episodes(view: View, queries: Array) -> tuple[Array, Array]:
    """The strangeness [m] by the nearest episodes and their subspace, and by the centres alone."""
    groups = view.groups
    whitened = (groups.metric.whiten(own) for own in (groups.centred(queries), groups.offsets))
    by_centres = np.log(squared_distances(*whitened) + FLOOR) - groups.doubts
    rivals = smallest(-groups.gate(groups.centred(queries), view.model.gate.weights)[0].T, _RIVALS)
    order = group_order(rivals.ravel())
    found = view.episodes.evidence(queries, order // rivals.shape[1], rivals.ravel()[order])
    by_episodes = found[order.argsort()][:, _TELLING].mean(axis=1).reshape(rivals.shape)
    return by_episodes.min(axis=1), by_centres.min(axis=1)


def _norms(view: View) -> Norms:
    """As in conformal prediction, a new input is taken to be one more of the questions."""

    def measure() -> Norms:
        rows, parts = np.random.default_rng(0).permutation(askable(view))[:_QUESTIONS], []
        for without, questions, answers, rates in folds(view, rows):
            weights = (without.groups.counts / rates)[answers]
            parts.append(np.vstack([*_by_episodes(without, questions), weights]))
        if not parts:
            return Norms(rows, rows, 0.0)
        found = np.hstack(parts)
        by_episodes, by_centres, weights = found[:, np.argsort(found[0], kind="stable")]
        shares = weights.cumsum() / (weights.sum() + weights.mean())
        return Norms(by_episodes, shares, float(np.median(by_centres - by_episodes)))

    depends_on = view.bank.version, view.groups, view.model.gate.weights.tobytes()
    return view.model.cached("norms", depends_on, measure)
