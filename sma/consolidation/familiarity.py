"""Whether an input fits any label, judged against the memory's own held-out episodes."""

from typing import NamedTuple

import numpy as np

from sma._utils.arrays import group_order, smallest, squared_distances
from sma._utils.errors import require
from sma.consolidation.quiz import askable, folds
from sma.prediction.groups import FLOOR
from sma.prediction.mix import EPISODES
from sma.prediction.reading import Reading
from sma.prediction.view import Texts, View
from sma.storage.state import Array

TOO_FEW = "To tell what fits no label, the memory must hold two or more episodes of some label."

_QUESTIONS, _RIVALS, _CHUNK = 1024, 4, 1024
_MESSAGE = 0.25
_TELLING = [[*EPISODES].index(name) for name in ("nearest 3", "unexplained")]


class Norms(NamedTuple):
    """The `strangeness` [q] of held-out episodes, ascending, and the `shares` [q] up to each.

    `advantage` is by how much less strange the episodes make them than their centre alone would.
    """

    strangeness: Array
    shares: Array
    advantage: float


def strangers(view: View, embeddings: Array, texts: Texts, share: float) -> Array:
    """Which inputs [n] are stranger than all but this `share` of those that fit a label."""
    norms = _norms(view)
    require(len(norms.shares), TOO_FEW)
    limit = norms.strangeness.take(norms.shares.searchsorted(1 - share), mode="clip")
    return np.asarray(strangeness(view, embeddings, texts) > limit)


def strangeness(view: View, embeddings: Array, texts: Texts = None) -> Array:
    """[n]: the log squared distance, in spreads, to the label that fits an input best.

    For a text, a part of the mean message that its terms send to that label is taken off. So it is
    the stranger for each term that the graph has never met there.
    """
    scarce, found = view.groups.practice[view.groups.of_concept] < 1, []
    for start in range(0, len(embeddings), _CHUNK):
        chunk = slice(start, start + _CHUNK)
        distances, _, messages = _measured(view, embeddings[chunk], texts and texts[chunk])
        if scarce.any():  # They have too few episodes to tell.
            by_centres = view.centres.distances(embeddings[chunk])[scarce].min(axis=0)
            distances = np.minimum(distances, by_centres - _norms(view).advantage)
        found.append(distances - messages)
    return np.concatenate(found)


def _measured(view: View, queries: Array, texts: Texts) -> tuple[Array, Array, Array]:
    """The strangeness [m] by the episodes, and by the centres alone; and what terms take off it."""
    groups = view.groups
    whitened = (groups.metric.whiten(own) for own in (groups.centred(queries), groups.offsets))
    by_centres = np.log(squared_distances(*whitened) + FLOOR) - groups.doubts
    rivals = smallest(-groups.gate(groups.centred(queries), view.model.gate.weights)[0].T, _RIVALS)
    order = group_order(rivals.ravel())
    askers, chosen = order // rivals.shape[1], rivals.ravel()[order]
    found = view.episodes.evidence(queries, askers, chosen)[:, _TELLING].mean(axis=1)
    messages = np.zeros_like(found)
    if texts is not None and view.has_terms:
        reading = Reading(view, texts, view.held_labels)
        lit = reading.lit(askers, groups.labels[chosen])
        sums = np.bincount(lit.targets, lit.features[:, 0], len(askers))
        messages[:] = _MESSAGE * sums / (reading.lengths[askers] + 1)
    found, messages = (own[order.argsort()].reshape(rivals.shape) for own in (found, messages))
    nearest = found.min(axis=1)
    return nearest, by_centres.min(axis=1), nearest - (found - messages).min(axis=1)


def _norms(view: View) -> Norms:
    """As in conformal prediction, a new input is taken to be one more of the questions."""

    def measure() -> Norms:
        rows, parts = np.random.default_rng(0).permutation(askable(view))[:_QUESTIONS], []
        for without, questions, answers, rates, texts in folds(view, rows):
            weights = (without.groups.counts / rates)[answers]
            parts.append(np.vstack([*_measured(without, questions, texts), weights]))
        if not parts:
            return Norms(rows, rows, 0.0)
        by_episodes, by_centres, messages, weights = np.hstack(parts)
        order = np.argsort(scores := by_episodes - messages, kind="stable")
        shares = weights[order].cumsum() / (weights.sum() + weights.mean())
        return Norms(scores[order], shares, float(np.median(by_centres - by_episodes)))

    depends_on = view.bank.version, view.groups, view.graph.terms, view.model.gate.weights.tobytes()
    return view.model.cached("norms", depends_on, measure)
