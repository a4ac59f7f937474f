"""The graph's nodes as arrays: clusters, concepts, and labels' descriptions and parents."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from sma._utils.arrays import group_sums, rank_in_group, squared_distances
from sma.semantic.covariance import Covariance, Metric
from sma.semantic.graph import LABEL, PARENT, SemanticGraph
from sma.storage.state import Array


class Clusters(NamedTuple):
    """`counts` [n] examples, with means `centres` [n, d] and mean squared distances `spreads`."""

    centres: Array
    counts: Array
    spreads: Array

    @classmethod
    def of(cls, points: Array, groups: Array, weights: Array | None = None) -> "Clusters":
        """Sum up `points` [m, d] in `groups` [m], which are numbered from 0 and are not empty."""
        weights = np.ones(len(points), np.int64) if weights is None else weights
        counts = np.bincount(groups, weights)
        shares = (weights / counts[groups]).astype(np.float32)
        centres = group_sums(points * shares[:, None], groups)
        deviations = points - centres[groups]
        spreads = np.bincount(groups, shares * np.vecdot(deviations, deviations))
        return cls(centres, counts.astype(np.int64), spreads)

    def at(self, places: Array) -> "Clusters":
        return Clusters(self.centres[places], self.counts[places], self.spreads[places])

    def gaps(self, others: "Clusters") -> Array:
        """The squared distance [n] between each centre and the one beside it in `others`."""
        steps = others.centres - self.centres
        return np.asarray(np.vecdot(steps, steps))

    def joined(self, others: "Clusters") -> "Clusters":
        counts = self.counts + others.counts
        shares = others.counts / counts
        centres = self.centres + shares[:, None].astype("f4") * (others.centres - self.centres)
        spreads = (1 - shares) * (self.spreads + shares * self.gaps(others))
        return Clusters(centres, counts, spreads + shares * others.spreads)

    def apart(self, others: "Clusters", separation: float) -> Array:
        """Whether the centres are over `separation` spreads apart, beyond what chance gives."""
        scatters = self.counts * self.spreads + others.counts * others.spreads
        spreads = scatters / np.maximum(self.counts + others.counts - 2, 1)
        chance = 1 / self.counts + 1 / others.counts
        return np.asarray(self.gaps(others) > spreads * (separation + chance))


@dataclass(frozen=True, eq=False)
class Concepts:
    """`ids` (ascending), `labels`, `counts` and `spreads` [n], and centres as `vectors` [n, d]."""

    ids: Array
    labels: Array
    counts: Array
    spreads: Array
    vectors: Array
    covariance: Covariance
    whitening: float

    @classmethod
    def of(cls, graph: SemanticGraph, rows: Array | None = None) -> "Concepts":
        """The concepts in these `rows` of the nodes, or else all that have a label."""
        nodes, rows = graph.nodes, graph.labelled_rows if rows is None else rows
        ids, labels, counts, spreads = (nodes[k][rows] for k in ("id", "label", "count", "spread"))
        shared = graph.covariance, graph.settings.whitening
        return cls(ids, labels, counts, spreads, nodes.vectors(rows), *shared)

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def clusters(self) -> Clusters:
        return Clusters(self.vectors, self.counts, self.spreads)

    def extended(self, first_id: int, labels: Array, clusters: Clusters) -> "Concepts":
        """A copy with more concepts, which are not in the graph."""
        return replace(
            self,
            ids=np.append(self.ids, first_id + np.arange(len(labels))),
            labels=np.append(self.labels, labels),
            counts=np.append(self.counts, clusters.counts),
            spreads=np.append(self.spreads, clusters.spreads),
            vectors=np.vstack([self.vectors, clusters.centres]),
        )

    def nearest(self, points: Array, labels: Array) -> Array:
        """The position [m] of the nearest concept that has each point's label, or -1 for none."""
        asked = np.bincount(labels, minlength=self.labels.max(initial=0) + 1)
        (candidates,) = asked[self.labels].nonzero()
        if not len(candidates):
            return np.full(len(points), -1)
        alike = labels[:, None] == self.labels[candidates]
        distances = np.where(alike, squared_distances(points, self.vectors[candidates]), np.inf)
        return np.where(alike.any(axis=1), candidates[distances.argmin(axis=1)], -1)

    def homes(self, clusters: Clusters, labels: Array, novelty: float) -> Array:
        """The `nearest` concept of each cluster, or -1 if they lie `novelty` spreads apart."""
        homes = self.nearest(clusters.centres, labels)
        known = np.flatnonzero(homes >= 0)
        homes[known[clusters.at(known).apart(self.clusters.at(homes[known]), novelty)]] = -1
        return homes

    def by_label(self) -> tuple[Array, Clusters]:
        """The labels, ascending, and the union of each one's concepts."""
        labels, groups = np.unique(self.labels, return_inverse=True)
        return labels, self.pooled(groups)

    def pooled(self, groups: Array) -> Clusters:
        """The union of the concepts in each of the `groups` [n], which are numbered from 0."""
        if np.array_equal(groups, np.arange(len(self))):
            return self.clusters
        weights = self.counts.clip(1)  # A label that is only described has a centre too.
        centres, sizes, between = Clusters.of(self.vectors, groups, weights)
        within = np.bincount(groups, weights * self.spreads) / sizes
        return Clusters(centres, np.bincount(groups, self.counts).astype(int), between + within)

    @cached_property
    def label_covariance(self) -> Covariance:
        """The covariance of examples about their label's centre, rather than their concept's."""
        names, pooled = self.by_label()
        between = self.vectors - pooled.centres[names.searchsorted(self.labels)]
        between *= np.sqrt(self.counts, dtype=np.float32)[:, None]
        return self.covariance.updated(between, len(self) - len(names))

    @cached_property
    def metric(self) -> Metric:
        return Metric(self.covariance, self.whitening)

    def project(self, embeddings: Array) -> Any:
        """Embeddings [m, d] as a tensor, in the space where the graph measures distances."""
        import torch

        return torch.from_numpy(self.metric.whiten(embeddings - self.vectors.mean(axis=0)))

    @cached_property
    def centres(self) -> Any:
        """The `vectors` in that space."""
        return self.project(self.vectors)


@dataclass(frozen=True, eq=False)
class Knowledge:
    """The `labels` [n] that have a node of their own, ascending, and those nodes' `rows`.

    `vectors` [n + 1, d] are their descriptions, where they are `described` [n + 1]. `parents` are
    positions among the labels. The last position, -1, stands for any label that has no node.
    """

    labels: Array
    rows: Array
    described: Array
    vectors: Array
    parents: Array

    @classmethod
    def of(cls, graph: SemanticGraph) -> "Knowledge":
        nodes, rows = graph.nodes, np.flatnonzero(graph.nodes["kind"] == LABEL)
        rows = rows[np.argsort(nodes["label"][rows])]
        labels, parents = nodes["label"][rows], np.full(len(rows) + 1, -1)
        parent, child = labels.searchsorted(_ends(graph, graph.links(PARENT)))
        parents[child] = parent
        vectors = np.vstack([nodes.vectors(rows), np.zeros(graph.width, np.float32)])
        return cls(labels, rows, np.append(nodes["bits"][rows] > 0, False), vectors, parents)

    def positions(self, labels: Array) -> Array:
        places = self.labels.searchsorted(labels)
        return np.where(np.append(self.labels, 0)[places] == labels, places, -1)

    def without_examples(self, taught: Array) -> Array:
        """The positions of the labels to predict by description alone. A parent only groups."""
        lone = self.described.copy()
        lone[self.parents] = lone[self.positions(taught)] = False
        return np.flatnonzero(lone)

    @cached_property
    def lineage(self) -> Array:
        """[n + 1, parents]: 1 where a parent is the label itself or one of its ancestors."""
        parents = np.unique(self.parents[self.parents >= 0])
        lineage, reached = np.arange(len(self.parents))[:, None] == parents, self.parents
        while ((reached[:, None] == parents) & ~lineage).any():
            lineage, reached = lineage | (reached[:, None] == parents), self.parents[reached]
        return np.asarray(lineage, np.float32)


def tidy(graph: SemanticGraph, preferred: Array | None = None) -> None:
    """Leave each label at most one node and one parent, and leave no cycle.

    The latest edge wins, and so does the latest description, unless a node has a `preferred` id.
    """
    nodes, edges = graph.nodes, graph.edges
    rows = np.flatnonzero(nodes["kind"] == LABEL)[::-1]
    if not len(rows):
        return
    others = ~np.isin(nodes["id"][rows], [] if preferred is None else preferred)
    rows = rows[np.lexsort((others, nodes["bits"][rows] == 0))]
    kept = rank_in_group(nodes["label"][rows]) == 0
    heirs = np.zeros(nodes["label"].max() + 1, int)
    heirs[nodes["label"][rows[kept]]] = nodes["id"][rows[kept]]
    links = graph.links(PARENT)[::-1]
    parents, children = heirs[_ends(graph, links)]
    edges.set(links, source=parents, target=children)
    above: dict[int, int] = {}
    sound = np.zeros(len(links), dtype=bool)
    for place, (parent, child) in enumerate(zip(parents.tolist(), children.tolist(), strict=True)):
        root = parent
        while root in above:
            root = above[root]
        if child not in above and root != child:
            above[child], sound[place] = parent, True
    edges.remove(links[~sound])
    idle = (nodes["bits"][rows] == 0) & ~np.isin(nodes["id"][rows], [*above, *above.values()])
    graph.remove(nodes["id"][rows[~kept | idle]])


def _ends(graph: SemanticGraph, links: Array) -> Array:
    """The labels [2, e] of these edges' sources and targets."""
    ids = np.stack([graph.edges["source"][links], graph.edges["target"][links]])
    return np.asarray(graph.nodes["label"][graph.nodes.rows(ids)])
