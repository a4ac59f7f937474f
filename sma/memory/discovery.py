"""Inputs that fit no label, judged against held-out episodes, and the clusters that they form."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import bdtrc

from sma._utils.arrays import group_order, smallest, squared_distances
from sma._utils.errors import require
from sma.consolidation.quiz import askable, folds
from sma.memory.backend import Kind
from sma.memory.recall import Episode, episodes_at
from sma.prediction.mix import EPISODES
from sma.prediction.reading import Reading
from sma.prediction.view import Texts, View
from sma.storage.state import Array

_TOO_FEW = "To tell what fits no label, the memory must hold two or more episodes of some label."
_QUESTIONS, _RIVALS, _CHUNK = 1024, 4, 1024
_MESSAGE = 0.25  # How far a text's mean message counts against its log distance.
_TELLING = [[*EPISODES].index(name) for name in ("nearest 3", "unexplained")]
_LOOKED_AT, _CLUSTERED = 32768, 4096  # The latest unlabelled episodes, and strangers among them.
_REACH = 2.5  # Squared distance in spreads. Two examples of one concept are 2 apart on average.
_SLACK = 8  # Over the width, since in few dimensions such distances vary more.
_SHARE = 0.1  # Of the inputs that do fit a label, how many pass for strangers in a discovery.
_LEVEL = 0.02  # Of the test that a cluster is only the fringe of a concept.


def strangers(view: View, embeddings: Array, texts: Texts, share: float) -> Array:
    """Which inputs [n] are stranger than all but this `share` of those that fit a label."""
    norms = _norms(view)
    require(len(norms.shares), _TOO_FEW)
    limit = norms.strangeness.take(norms.shares.searchsorted(1 - share), mode="clip")
    return np.asarray(strangeness(view, embeddings, texts) > limit)


def strangeness(view: View, embeddings: Array, texts: Texts) -> Array:
    """[n]: the log squared distance, in spreads, to the label that fits an input best.

    For a text, a part of the mean message that its terms send to that label is taken off. So it is
    the stranger for each term that the graph has never met there.
    """
    scarce, scores = view.groups.practice[view.groups.of_concept] < 1, []
    for start in range(0, len(embeddings), _CHUNK):
        chunk = slice(start, start + _CHUNK)
        distances, _, messages = _measured(view, embeddings[chunk], texts and texts[chunk])
        if scarce.any():  # They have too few episodes to tell.
            by_centres = view.centres.distances(embeddings[chunk])[scarce].min(axis=0)
            distances = np.minimum(distances, by_centres - _norms(view).advantage)
        scores.append(distances - messages)
    return np.concatenate(scores)


def _measured(view: View, queries: Array, texts: Texts) -> tuple[Array, Array, Array]:
    """The strangeness [m] by the episodes, and by the centres alone; and what terms take off it."""
    groups = view.groups
    by_centres = groups.log_distances(queries) - groups.doubts
    rivals = smallest(-groups.gate(groups.centred(queries), view.model.gate.weights)[0].T, _RIVALS)
    order = group_order(rivals.ravel())
    askers, chosen = order // rivals.shape[1], rivals.ravel()[order]
    distances = view.episodes.evidence(queries, askers, chosen)[:, _TELLING].mean(axis=1)
    messages = np.zeros_like(distances)
    if texts is not None and view.has_terms:
        reading = Reading(view, texts, view.held_labels)
        lit = reading.lit(askers, groups.labels[chosen])
        sums = np.bincount(lit.targets, lit.features[:, 0], len(askers))
        messages[:] = _MESSAGE * sums / (reading.lengths[askers] + 1)
    by_query = order.argsort().reshape(rivals.shape)
    nearest = distances[by_query].min(axis=1)
    return nearest, by_centres.min(axis=1), nearest - (distances - messages)[by_query].min(axis=1)


class _Norms(NamedTuple):
    strangeness: Array  # [q], of held-out episodes, ascending.
    shares: Array  # [q], of the episodes up to each.
    advantage: float  # By how much less strange episodes make them than their centre alone would.


def _norms(view: View) -> _Norms:
    """As in conformal prediction, a new input is taken to be one more of the questions."""

    def measure() -> _Norms:
        rows, parts = np.random.default_rng(0).permutation(askable(view))[:_QUESTIONS], []
        for without, questions, answers, rates, texts in folds(view, rows):
            weights = (without.groups.counts / rates)[answers]
            parts.append(np.vstack([*_measured(without, questions, texts), weights]))
        if not parts:
            return _Norms(rows, rows, 0.0)
        by_episodes, by_centres, messages, weights = np.hstack(parts)
        scores = by_episodes - messages
        order = np.argsort(scores, kind="stable")
        shares = weights[order].cumsum() / (weights.sum() + weights.mean())
        return _Norms(scores[order], shares, float(np.median(by_centres - by_episodes)))

    depends_on = view.bank.version, view.groups, view.graph.terms, view.model.gate.weights.tobytes()
    return view.model.cached("norms", depends_on, measure)


@dataclass(frozen=True)
class Discovery:
    """A cluster of unlabelled episodes that fits no label.

    Attributes:
        ids: All of its episodes, the most typical first.
        examples: The first few of those. Their distances are from the cluster's centre.
    """

    ids: list[int]
    examples: list[Episode]


def discoveries(kinds: list[Kind], k: int, fewest: int) -> Iterator[Discovery]:
    """Kinds that cannot tell what fits no label are skipped, unless none can."""
    asked = [kind for kind in kinds if (kind.engine.bank["label"] == 0).sum() >= fewest]
    able = [kind for kind in asked if len(askable(kind.engine.view))]
    require(able or not asked, _TOO_FEW)
    for kind in able:
        view, bank = kind.engine.view, kind.engine.bank
        rows = np.flatnonzero(bank["label"] == 0)[-_LOOKED_AT:]
        points, errors = bank.unbiased(rows)
        texts = bank.texts(rows) if bank.total("text_bytes") else None
        strange = np.flatnonzero(strangers(view, points, texts, _SHARE))[-_CLUSTERED:]
        for members in _clusters(view, points, errors, strange, fewest) if len(strange) > 1 else ():
            cluster = bank.searched_as(points[members])
            distances = np.square(cluster - cluster.mean(axis=0)).sum(1)
            order = np.argsort(distances, kind="stable")
            examples = episodes_at(kind, rows[members[order[:k]]], distances[order[:k]])
            yield Discovery(kind.ids[rows[members[order]]].tolist(), examples)


def _clusters(view: View, points: Array, errors: Array, strange: Array, fewest: int) -> list[Array]:
    """Strangers are joined, by average linkage, while they are as close as one label's examples.

    A cluster counts if it lies as far from every concept as `abstract` asks of a new one, and is
    too large to be the fringe of the nearest. What codes add to a distance is taken off.
    """
    from scipy.cluster.hierarchy import fcluster, linkage

    metric, origin, novel = view.concepts.metric, view.groups.origin, []
    whitened, centres = (metric.whiten(x - origin) for x in (points, view.concepts.vectors))
    homes = squared_distances(whitened, centres).argmin(axis=1)
    noise = errors[strange] / metric.spread
    gaps = squared_distances(whitened[strange], whitened[strange]) - noise - noise[:, None]
    tree = linkage(gaps[np.triu_indices(len(gaps), 1)].clip(0), "average")
    clusters = fcluster(tree, _REACH + _SLACK / points.shape[1], "distance")
    for cluster in np.flatnonzero(np.bincount(clusters) >= fewest):
        members = strange[clusters == cluster]
        centre = whitened[members].mean(axis=0)
        chance = np.square(whitened[members] - centre).sum() / len(members) ** 2
        (apart,) = squared_distances(centre[None], centres)
        around = len(np.union1d(members, np.flatnonzero(homes == apart.argmin())))
        fringe = bdtrc(len(members) - 1, around, _SHARE) > _LEVEL
        if apart.min() - chance > view.model.novelty and not fringe:
            novel.append(members)
    return novel
