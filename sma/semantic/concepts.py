"""The graph's labelled concepts as tensors, in the space where distances are measured."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from sma._utils.arrays import group_sums
from sma._utils.tensors import squared_distances
from sma.semantic.covariance import Covariance
from sma.semantic.graph import SIMILAR, GraphSettings, SemanticGraph
from sma.storage.state import Array

_VIEWS: WeakKeyDictionary[SemanticGraph, tuple[int, "Concepts"]] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Concepts:
    """`ids` (ascending), `labels` and `counts` [n], and the centres as embeddings, [n, d]."""

    ids: Array
    labels: Array
    counts: Array
    vectors: Array
    covariance: Covariance
    settings: GraphSettings
    origin: Array | None = None  # Of the space of `centres`; by default, the mean of `vectors`.

    @classmethod
    def of(cls, graph: SemanticGraph) -> "Concepts":
        """Rules share one view, and what it has computed, until the graph's nodes change."""
        version, view = _VIEWS.get(graph, (None, None))
        if (
            view is None
            or version != graph.nodes.version
            or view.covariance is not graph.covariance
        ):
            view = cls._at(graph, graph.labelled_rows, None)
            _VIEWS[graph] = graph.nodes.version, view
        return view

    @classmethod
    def among(cls, graph: SemanticGraph, ids: Array) -> "Concepts":
        """Only these concepts (ascending). A sample of the rest stands in for the mean of all."""
        everyone = graph.labelled_rows
        sample = everyone[:: -(-len(everyone) // graph.settings.entries)]
        return cls._at(graph, graph.nodes.rows(ids), graph.nodes.vectors(sample).mean(axis=0))

    @classmethod
    def _at(cls, graph: SemanticGraph, rows: Array, origin: Array | None) -> "Concepts":
        ids, labels, counts = (graph.nodes[name][rows] for name in ("id", "label", "count"))
        vectors = graph.nodes.vectors(rows)
        return cls(ids, labels, counts, vectors, graph.covariance, graph.settings, origin)

    def __len__(self) -> int:
        return len(self.ids)

    def positions(self, ids: Array) -> Array:
        return np.searchsorted(self.ids, ids)

    def tensor(self, array: Array) -> Tensor:
        return torch.as_tensor(array, device=self.covariance.factor.device)

    def label_means(self, labels: Array) -> tuple[Array, Array]:
        """The counts [l] and the centres [l, d] of `labels` [n], which are numbered from 0."""
        weights = self.counts.clip(1)  # A label that is only described has a centre too.
        shares = (weights / np.bincount(labels, weights)[labels]).astype(np.float32)[:, None]
        return np.bincount(labels, self.counts), group_sums(self.vectors * shares, labels)

    @cached_property
    def label_covariance(self) -> Covariance:
        """Of examples about their label's centre, rather than their concept's."""
        names, labels, sizes = np.unique(self.labels, return_inverse=True, return_counts=True)
        shared = np.flatnonzero(sizes[labels] > 1)
        between = self.vectors[shared] - self.label_means(labels)[1][labels[shared]]
        between *= np.sqrt(self.counts[shared], dtype=np.float32)[:, None]
        return self.covariance.updated(self.tensor(between), len(self) - len(names))

    def whiten(self, deviations: Array | Tensor) -> Tensor:
        """Differences between embeddings [m, d], in the space of `centres`."""
        tensor = deviations if isinstance(deviations, Tensor) else self.tensor(deviations)
        return self._whitener(tensor)

    @cached_property
    def _whitener(self) -> Callable[[Tensor], Tensor]:
        return self.covariance.whitener(self.settings.whitening, self.settings.shrinkage)

    def project(self, embeddings: Array) -> Tensor:
        """Embeddings [m, d], in the space of `centres`."""
        return self.whiten(embeddings - self._origin)

    @cached_property
    def _origin(self) -> Array:
        origin: Array = self.vectors.mean(axis=0) if self.origin is None else self.origin
        return origin

    @cached_property
    def centres(self) -> Tensor:
        return self.project(self.vectors)

    def nearest(self, targets: Array, centres: Tensor | None = None) -> Array:
        """Edges [2, e] from each target's nearest other concepts to its place in `targets`."""
        centres = self.centres if centres is None else centres
        count = min(self.settings.neighbours, len(self) - 1)
        distances = squared_distances(centres[targets], centres)
        distances[np.arange(len(targets)), targets] = torch.inf
        sources = distances.topk(count, largest=False).indices.cpu().numpy()
        return np.stack([sources.ravel(), np.repeat(np.arange(len(targets)), count)])

    def edges(self, graph: SemanticGraph, targets: Array) -> Array:
        """The graph's similarity edges into `targets` (ascending), in the form of `nearest`."""
        rows = graph.links(SIMILAR, self.ids[targets])
        places = np.searchsorted(self.ids[targets], graph.edges["target"][rows])
        return np.stack([self.positions(graph.edges["source"][rows]), places])
