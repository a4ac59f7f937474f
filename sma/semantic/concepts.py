"""Clusters of examples, and the graph's concepts as such, each known by its position."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from sma._utils.arrays import group_sums, squared_distances
from sma.semantic.covariance import Covariance, Metric
from sma.semantic.graph import SemanticGraph
from sma.storage.state import Array


class Clusters(NamedTuple):
    """`counts` [n] examples, with means `centres` [n, d] and mean squared distances `spreads`."""

    centres: Array
    counts: Array
    spreads: Array

    @classmethod
    def of(cls, points: Array, groups: Array, weights: Array | None = None) -> "Clusters":
        """Of `points` [m, d] in `groups` [m], which are numbered from 0 and are not empty."""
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
        """Those in these `rows` of the nodes, or else all that have a label."""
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
        """With more concepts, which are not in the graph."""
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
        """Likewise for clusters, with -1 also for one that lies `novelty` spreads apart from it."""
        homes = self.nearest(clusters.centres, labels)
        known = np.flatnonzero(homes >= 0)
        homes[known[clusters.at(known).apart(self.clusters.at(homes[known]), novelty)]] = -1
        return homes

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
        """Of examples about their label's centre, rather than their concept's."""
        names, groups = np.unique(self.labels, return_inverse=True)
        between = self.vectors - self.pooled(groups).centres[groups]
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
