"""Episodes become concepts, concepts get edges, and episodes learn how surprising they are."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from sma._utils.arrays import rank_in_group, smallest, squared_distances
from sma._utils.settings import at_least, within
from sma.consolidation.context import Context
from sma.consolidation.upkeep import count_terms, fit_capacity, write_concepts
from sma.prediction.evidence import FLOOR
from sma.semantic.concepts import Clusters, Concepts
from sma.semantic.graph import CONFUSED, CONFUSIONS, SIMILAR, SemanticGraph
from sma.storage.state import Array

STRAY = 225  # The surprise, out of 255, of an episode whose label is probably wrong.

_NOISY, _LATELY = 0.04, 1024  # Labels are noisy if this share of so many latest episodes stray.
_GROWTH = 0.25  # All concepts are linked afresh whenever the stream has grown by this part.
_HEAVIEST = 2048  # An edge's weight has 16 bits.
_SHARPNESS = 6  # It is lower than the readout's, to tell easy episodes from very easy ones.


@dataclass
class Abstract:
    """Fold new episodes into their label's concepts, founding one where they lie apart.

    Attributes:
        separation: The squared distance between centres, in spreads, that splits a cluster in two.
        novelty: The same, between new episodes and a concept that exists. Prediction before a
            consolidation follows it too, and so does a merge.
        smallest: The fewest episodes that found a label's second concept.
    """

    separation: float = 0.9
    novelty: float = 0.45
    smallest: int = 12

    def __post_init__(self) -> None:
        within(self, separation=at_least(0), novelty=at_least(0), smallest=at_least(1))

    def __call__(self, context: Context) -> None:
        bank, pending = context.bank, context.bank.pending
        rows = np.union1d(bank.loose, pending[bank["label"][pending] == 0])
        count_terms(context, rows)
        if not len(rows):
            return
        points = bank.embeddings(rows)
        homes = self._homes(context, points, bank["label"][rows])
        _absorb(context, points, homes)
        context.assign(rows, homes)
        fit_capacity(context)

    def _homes(self, context: Context, points: Array, labels: Array) -> Array:
        """The id of each point's concept. New concepts are left with a count of 0."""
        graph = context.graph
        names, groups, sizes = np.unique(labels, return_inverse=True, return_counts=True)
        for group in np.flatnonzero(sizes >= 2 * self.smallest):
            members = np.flatnonzero(groups == group)
            for cluster in self._split(points[members])[1:]:
                groups[members[cluster]], names = len(names), np.append(names, names[group])

        rows = graph.concept_rows
        known = Concepts.of(graph, rows[np.isin(graph.nodes["label"][rows], names)])
        clusters = Clusters.of(points, groups)
        novel = known.homes(clusters, names, self.novelty) < 0
        novel &= (clusters.counts >= self.smallest) | ~np.isin(names, known.labels)
        founded = np.zeros(len(names), int)
        founded[novel] = graph.nodes.add(clusters.centres[novel], graph.bits, label=names[novel])
        homes, joining = founded[groups], ~novel[groups]
        homes[joining] = known.ids[known.nearest(points[joining], labels[joining])]
        return homes

    def _split(self, points: Array) -> list[Array]:
        """The rows of each cluster in `points` [n, d], by halving while the halves lie apart."""
        rows = np.arange(len(points))
        if len(rows) < 2 * self.smallest:
            return [rows]
        sides = _two_means(points)
        if not self.smallest <= sides.sum() <= len(rows) - self.smallest:
            return [rows]
        halves = Clusters.of(points, sides.astype(int))
        if not halves.apart(halves.at(np.array([1, 0])), self.separation)[0]:
            return [rows]
        left, right = rows[sides], rows[~sides]
        return [half[part] for half in (left, right) for part in self._split(points[half])]


def _two_means(points: Array) -> Array:
    """Which side [n] each point is on. Starts across the principal direction, as PDDP does."""
    points = points - points.mean(axis=0)
    points /= np.abs(points).max() + 1e-30
    direction = points[np.vecdot(points, points).argmax()]
    for _ in range(3):
        direction = points.T @ (points @ direction)
        direction /= np.abs(direction).max() + 1e-30
    sides: Array = points @ direction > 0
    for _ in range(3):
        count = int(sides.sum())
        if not 0 < count < len(sides):
            break
        left = sides @ points / count
        right = -left * count / (len(sides) - count)  # All the points sum to 0.
        sides = points @ (left - right) > (left @ left - right @ right) / 2
    return sides


def _absorb(context: Context, points: Array, homes: Array) -> None:
    """Update the concepts' statistics, and the covariance, as if all examples had been kept."""
    graph, (ids, groups) = context.graph, np.unique(homes, return_inverse=True)
    old, new = Concepts.of(graph, graph.nodes.rows(ids)), Clusters.of(points, groups)
    write_concepts(context, ids, old.clusters.joined(new))

    labelled = old.labels > 0  # Another's scatter is that between labels, not within one.
    within_new = (points - new.centres[groups])[(labelled & (new.counts > 1))[groups]]
    weights = np.sqrt(old.counts * new.counts / (old.counts + new.counts), dtype=np.float32)
    between = (weights[:, None] * (new.centres - old.vectors))[labelled & (old.counts > 0)]
    freedom = int((new.counts - (old.counts == 0))[labelled].sum())
    graph.covariance = graph.covariance.updated(np.vstack([within_new, between]), freedom)


@dataclass
class Link:
    """Join new concepts and their neighbours to their nearest, and all as the stream grows."""

    def __call__(self, context: Context) -> None:
        graph, linked = context.graph, context.graph.edges["target"][context.graph.links(SIMILAR)]
        new = np.union1d(np.setdiff1d(context.changed, linked), context.revisit)
        if context.requested or context.has_grown(_GROWTH):
            _link(graph, Concepts.of(graph), graph.nodes["id"][graph.labelled_rows])
        elif len(new):
            concepts = Concepts.of(graph)
            _link(graph, concepts, new)
            _link(graph, concepts, graph.neighbours(new, SIMILAR))


def _link(graph: SemanticGraph, concepts: Concepts, ids: Array) -> None:
    """Renew the *similar* edges into the concepts with these ids."""
    graph.edges.remove(graph.links(SIMILAR, ids))
    for start in range(0, len(ids), 256):
        places = concepts.ids.searchsorted(ids[start : start + 256])
        gaps = _distances(concepts, concepts.vectors[places])
        gaps[np.arange(len(places)), places] = np.inf
        nearest = smallest(gaps, min(graph.settings.neighbours, len(concepts) - 1))
        lengths = np.minimum(np.take_along_axis(gaps, nearest, axis=1).ravel(), _HEAVIEST)
        targets = concepts.ids[places].repeat(nearest.shape[1])
        graph.connect(SIMILAR, concepts.ids[nearest.ravel()], targets, lengths)


@dataclass
class Appraise:
    """Score the surprise of new episodes, and join their concepts to those they are mistaken for.

    With r the squared distance to the nearest concept of its own label over that to the nearest of
    another, an episode's surprise is r^6 / (1 + r^6). So above a half, it is taken for the other.
    Beyond r = 1.4 it is a stray, but only if strays have been common lately: in a stream whose
    labels are sound, it is just a hard example.
    """

    def __call__(self, context: Context) -> None:
        bank, graph, rows = context.bank, context.graph, context.bank.pending
        rows = rows[(bank["concept"][rows] > 0) & (bank["label"][rows] > 0)]
        if not len(rows):
            return
        concepts = Concepts.of(graph)
        distances = _distances(concepts, bank.embeddings(rows))
        wrong = bank["label"][rows, None] != concepts.labels
        home, rival = (np.where(side, distances, np.inf).min(axis=1) for side in (~wrong, wrong))
        odds = _SHARPNESS * (np.log(home + FLOOR) - np.log(rival + FLOOR))
        surprises, (share,) = np.rint(255 * expit(odds)), context.state.get("strays", [0])
        share += (np.mean(surprises >= STRAY) - share) * len(rows) / (len(rows) + _LATELY)
        context.state["strays"] = np.array([share], np.float32)
        bank.set(rows, surprise=surprises if share > _NOISY else surprises.clip(max=STRAY - 1))

        taken_for = distances.argmin(axis=1)
        errors = wrong[np.arange(len(rows)), taken_for]
        homes, span = bank["concept"][rows[errors]], graph.nodes.last_id + 1
        old, edges = graph.links(CONFUSED, homes), graph.edges
        pairs = edges["target"][old] * span + edges["source"][old]
        pairs = np.append(pairs, homes * span + concepts.ids[taken_for[errors]])
        pairs, which = np.unique(pairs, return_inverse=True)
        times = np.bincount(which, np.append(edges["weight"][old], np.ones(len(homes))))
        order = np.argsort(-times, kind="stable")
        kept = order[rank_in_group(pairs[order] // span) < CONFUSIONS]
        edges.remove(old)
        targets, sources = np.divmod(pairs[kept], span)
        graph.connect(CONFUSED, sources, targets, times[kept].clip(0, _HEAVIEST))


def _distances(concepts: Concepts, points: Array) -> Array:
    """Squared and Euclidean [m, concepts], in spreads."""
    distances = squared_distances(points - points[0], concepts.vectors - points[0])
    distances /= np.float32(concepts.covariance.spread or 1)
    return distances
