"""Labels with few examples, or none.

The readout's evidence favours labels with many episodes, and its quizzes seldom meet others. So a
scarce label is compared with the rest on the one thing that all have: a centre.
"""

import numpy as np
from torch import Tensor

from sma._utils.arrays import group_sums
from sma._utils.tensors import squared_distances
from sma.prediction.episodes import FLOOR
from sma.prediction.evidence import Labels
from sma.prediction.prior import Prior
from sma.semantic.graph import INFERRED, SemanticGraph


class Centres:
    """Each concept's likeliest centre, given its examples, its `prior` and unlabelled episodes.

    `worth` [concepts, 3] says for how many examples each of those three counts.
    """

    def __init__(self, labels: Labels, graph: SemanticGraph, prior: Prior) -> None:
        concepts, nodes, settings = labels.concepts, graph.nodes, labels.model.settings
        self._labels, self.practice = labels, labels.practice[labels.of_concept]
        scarce = np.flatnonzero(self.practice < 1)
        names, counts = concepts.labels[scarce], concepts.counts[scarce]

        rows = np.flatnonzero(nodes["kind"] == INFERRED)
        owners, size = nodes["label"][rows], concepts.labels.max() + 1
        # More of them lessen the noise in their mean, but not the harm of wrong guesses.
        many = nodes["count"][rows].astype(np.float32)
        weights = settings.inferred_worth * many / (many + 2 * settings.inferred_worth + 1e-9)
        inferred = np.bincount(owners, weights, size)[names]
        sums = group_sums(nodes.vectors(rows) * weights[:, None], owners.copy(), size)[names]
        sums += concepts.vectors[scarce] * counts[:, None]
        seen = counts + inferred

        self.vectors = concepts.vectors.copy()
        self.vectors[scarce], worth = prior.updated(names, sums / seen.clip(1e-9)[:, None], seen)
        self.worth = np.pad(concepts.counts[:, None].astype(float), ((0, 0), (0, 2)))
        self.worth[scarce, 1], self.worth[scarce, 2] = worth, inferred
        self._whitened = labels.metric.whiten(labels.centred(self.vectors))
        self._floor = FLOOR * prior.spread / labels.metric.spread
        self._doubts = concepts.tensor(np.log1p(1 / self.worth.sum(1), dtype=np.float32))

    def distances(self, queries: Tensor) -> Tensor:
        """Log squared distances [m, concepts] of `centred` queries, less what doubt adds."""
        distances = squared_distances(self._labels.metric.whiten(queries), self._whitened)
        return (
            distances.add_(self._floor)
            .log_()
            .sub_(self._doubts, alpha=self._labels.model.settings.doubt)
        )

    def chances(self, queries: Tensor) -> Tensor:
        """Probabilities [m, concepts] from the centres alone."""
        concepts, model = self._labels.concepts, self._labels.model
        often = self._labels.log_frequencies(concepts.labels, concepts.counts)
        return (often - model.sharpness * self.distances(queries)).softmax(1)

    def blended(self, queries: Tensor, learned: Tensor) -> Tensor:
        """Each concept hands over its part `practice`, to be shared out as the readout says."""
        chances, practice = self.chances(queries), self._labels.concepts.tensor(self.practice)
        return chances * (1 - practice) + (chances @ practice)[:, None] * learned
