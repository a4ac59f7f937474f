"""Episodes become concepts."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.spatial.distance import cdist

from sma._utils.settings import at_least, within
from sma.consolidation.context import Context
from sma.semantic.clusters import Cluster, split
from sma.semantic.graph import SemanticGraph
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
        bank, graph = context.bank, context.graph
        waiting = bank.in_force  # Those that were brought back are no longer pending.
        waiting[bank.pending] = bank["aside"][bank.pending] == 0
        rows = np.flatnonzero(waiting & (bank["concept"] == 0))
        if not len(rows):
            return
        points, labels = bank.embeddings(rows), bank["label"][rows]
        homes = np.zeros(len(rows), dtype=np.int64)
        for label in np.unique(labels):
            homes[labels == label] = self._find_homes(graph, label, points[labels == label])
        _absorb(context, points, homes)
        context.assign(rows, homes)
        fit_capacity(context)

    def _find_homes(self, graph: SemanticGraph, label: int, points: Array) -> Array:
        """The id of each point's concept. New concepts are left with a count of 0."""
        nodes = graph.nodes
        rows = graph.concept_rows[nodes["label"][graph.concept_rows] == label]
        centres, homes = nodes.vectors(rows), np.zeros(len(points), dtype=np.int64)
        for members in split(points, self.separation, self.smallest):
            cluster = Cluster.of(points[members])
            if len(rows):
                nearest = rows[np.square(centres - cluster.centre).sum(axis=1).argmin()]
                novel = cluster.apart(_cluster(graph, nearest), self.novelty)
                if not novel or len(members) < self.smallest:
                    closest = cdist(points[members], centres, "sqeuclidean").argmin(axis=1)
                    homes[members] = nodes["id"][rows[closest]]
                    continue
            homes[members] = nodes.add(cluster.centre[None], graph.bits, label=label)
        return homes


def _cluster(graph: SemanticGraph, row: int) -> Cluster:
    nodes = graph.nodes
    (centre,) = nodes.vectors(np.array([row]))
    return Cluster(centre, int(nodes["count"][row]), float(nodes["spread"][row]))


def _absorb(context: Context, points: Array, homes: Array) -> None:
    """Update the concepts' statistics, and the covariance, as if all examples had been kept."""
    graph = context.graph
    ids = np.unique(homes)
    rows = graph.nodes.rows(ids)
    grown, deviations, freedom = [], [], 0
    for concept, row in zip(ids, rows, strict=True):
        old, new = _cluster(graph, row), Cluster.of(points[homes == concept])
        grown.append(old.joined(new))
        if not graph.nodes["label"][row]:  # Its scatter is that between labels, not within one.
            continue
        freedom += new.size - (not old.size)
        between = (old.size * new.size / (old.size + new.size)) ** 0.5 * (new.centre - old.centre)
        deviations += [points[homes == concept] - new.centre] * (new.size > 1)
        deviations += [between[None]] * (old.size > 0)
    centres, sizes, spreads = (np.array(column) for column in zip(*grown, strict=True))
    context.move_concepts(ids, centres)
    graph.nodes.set(rows, count=sizes, spread=spreads)
    if deviations:
        stacked = torch.as_tensor(np.concatenate(deviations), device=context.model.device)
        graph.covariance = graph.covariance.updated(stacked, freedom)


def fit_capacity(context: Context) -> None:
    while len(context.graph.concept_rows) > context.graph.capacity and _merge_closest(context):
        pass


def join_alike(context: Context, last_id: int) -> None:
    """Fold each concept after this id into its label's nearest one up to it, unless they differ."""
    graph, nodes = context.graph, context.graph.nodes
    ids = nodes["id"][graph.concept_rows]
    for concept in ids[ids > last_id]:
        row, rows = int(nodes.rows(concept)), graph.concept_rows
        rows = rows[(nodes["id"][rows] <= last_id) & (nodes["label"][rows] == nodes["label"][row])]
        if len(rows):
            own = _cluster(graph, row)
            nearest = rows[np.square(nodes.vectors(rows) - own.centre).sum(axis=1).argmin()]
            if not own.apart(_cluster(graph, nearest), context.model.novelty):
                _join(context, nearest, row)


def _merge_closest(context: Context) -> bool:
    """Merge the two concepts of one label whose union adds least scatter (Ward), if any exist."""
    graph, nodes = context.graph, context.graph.nodes
    labels = nodes["label"][graph.concept_rows]
    pairs = []
    for label in np.flatnonzero(np.bincount(labels) > 1):
        rows = graph.concept_rows[labels == label]
        centres, doubt = torch.from_numpy(nodes.vectors(rows)), 1 / nodes["count"][rows]
        costs = torch.cdist(centres, centres).square().numpy() / (doubt[:, None] + doubt)
        np.fill_diagonal(costs, np.inf)
        pairs.append((costs.min(), *rows[list(np.unravel_index(costs.argmin(), costs.shape))]))
    if not pairs:
        return False
    _join(context, *min(pairs)[1:])
    return True


def _join(context: Context, first: int, second: int) -> None:
    graph, nodes = context.graph, context.graph.nodes
    union = _cluster(graph, first).joined(_cluster(graph, second))
    kept, gone = nodes["id"][[first]], nodes["id"][[second]]
    nodes.set(np.array([first]), count=union.size, spread=union.spread)
    context.move_concepts(kept, union.centre[None])
    context.assign(np.flatnonzero(context.bank["concept"] == gone), kept)
    context.model.residuals.discard(gone)
    graph.remove(gone)
