"""Episodes become concepts."""

from dataclasses import dataclass

import numpy as np

from sma._utils.settings import at_least, within
from sma.consolidation.context import Context
from sma.consolidation.upkeep import count_terms, fit_capacity, write_concepts
from sma.semantic.concepts import Clusters, Concepts
from sma.storage.state import Array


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
        return [
            half[part] for half in (rows[sides], rows[~sides]) for part in self._split(points[half])
        ]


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
        if not 0 < (count := int(sides.sum())) < len(sides):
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
