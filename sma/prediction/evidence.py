"""The evidence for each label: the graph's for all of them, and the episodes' for contenders."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from sma._utils.tensors import squared_distances
from sma.episodic.bank import EpisodicBank
from sma.prediction.columns import GRAPH_COLUMNS
from sma.prediction.decoding import Decoder
from sma.prediction.episodes import FLOOR, episode_evidence
from sma.prediction.frequencies import label_weights
from sma.prediction.metric import EXACT, PARTIAL, PLAIN, Metric
from sma.prediction.model import Model
from sma.prediction.residuals import BASE_WEIGHT, residual_logits
from sma.semantic.concepts import Concepts
from sma.semantic.covariance import Covariance
from sma.semantic.knowledge import Knowledge
from sma.storage.state import Array

_FARTHEST = 1e12  # Beyond it, a squared distance could overflow.
_NARROW = 16  # In more dimensions, the number of episodes hardly moves the distance to the nearest.
_LONGEST = 3.0  # Of an input to the residuals.
_LINEAR_RANGE = 8.0  # Nats over which LDA's log-likelihood is taken as it is.


@dataclass
class Labels:
    """The labels of some `concepts`, as a readout sees them. A label is known by its position.

    Unless the model `pools_concepts`, each concept stands as a label of its own, and so the `names`
    may repeat.

    `owners` gives the position of each episode's concept, or -1 for an episode that is left out,
    in which case the labels are `partial`.
    """

    bank: EpisodicBank
    model: Model
    concepts: Concepts
    owners: Array
    covariance: Covariance
    knowledge: Knowledge
    partial: bool = False

    def __post_init__(self) -> None:
        concepts = self.concepts
        keys = concepts.labels if self.model.pools_concepts else concepts.ids
        _, self._firsts, self.of_concept = np.unique(keys, return_index=True, return_inverse=True)
        self.names = concepts.labels[self._firsts]
        self.first_ids = concepts.ids[self._firsts]
        counts, self.centres = concepts.label_means(self.of_concept)
        self.counts, examples = counts.clip(1), np.bincount(self.names, counts)[self.names]
        # How far each is judged by the readout, rather than by its centre.
        self.practice = ((examples - 1) / (self.model.settings.plenty - 1)).clip(0, 1).astype("f4")
        self.readiness = concepts.tensor(np.log(self.practice.clip(1e-20)))
        self._origin = self.centres.mean(axis=0)
        self.metric = self.model.cached(
            "metric", (self.covariance,), lambda: Metric(self.covariance, concepts.settings)
        )
        self._centres = self.centred(self.centres)
        self.whitened = self.metric.whiten(self._centres)
        self._spread = self.metric.spread
        self._length = math.sqrt(self._spread + float(self._centres.square().sum(1).mean()))
        self._examples = concepts.tensor(self.counts.astype(np.float32))
        # A mean of n examples is itself off, and so lies 1 + 1/n times as far from a new one.
        self._doubts = (1 / self._examples).log1p()

    def __len__(self) -> int:
        return len(self.names)

    def log_frequencies(self, names: Array, counts: Array) -> Tensor:
        """How common some parts of labels are, given their labels' `names` and their `counts`."""
        return self.concepts.tensor(np.log(counts.clip(1) * self._weights[names], dtype=np.float32))

    @cached_property
    def _weights(self) -> Array:
        return label_weights(self.bank, self.concepts, self.model.settings)

    def siblings(self, positions: Array, among: Array) -> Tensor:
        """Which of those `among` [q, k] or [k] are other parts of the labels at `positions` [q]."""
        own = positions[:, None]
        return self.concepts.tensor((self.names[among] == self.names[own]) & (among != own))

    def centred(self, embeddings: Array) -> Tensor:
        return self.concepts.tensor(embeddings - self._origin).clamp_(-_FARTHEST, _FARTHEST)

    def graph_evidence(self, queries: Tensor) -> tuple[Tensor, Tensor]:
        """[6, m, labels] for `centred` queries, and each label's nearest concept [m, labels].

        The rows are log squared distances to the nearest concept, and then to the label's centre by
        three of the `Metric`'s measures; LDA's negative log-likelihood; and minus the residual.
        """
        found = queries.new_empty(GRAPH_COLUMNS, len(queries), len(self))
        self.metric.distances(queries, self._centres, out=found[1:5])
        concept, partial, exact = found[0], found[1 + PARTIAL], found[1 + EXACT]
        concept.copy_(found[1 + PLAIN])
        homes = self.concepts.tensor(self._firsts).repeat(len(queries), 1)
        if len(self._shared):
            shared, labels, vectors = self._shared_tensors
            distances = squared_distances(queries, vectors).div_(self._spread)
            labels = labels.expand_as(distances)
            concept.scatter_reduce_(1, labels, distances, "amin", include_self=False)
            nearest = shared * (distances == concept.gather(1, labels))
            homes.scatter_reduce_(1, labels, nearest, "amax", include_self=False)
        found[:4].add_(FLOOR).log_().sub_(self._doubts)
        exact.mul_(queries.shape[1] / 2 / _LINEAR_RANGE / self._doubts.exp())
        exact.sub_(exact.amin(1, True)).log1p_().mul_(_LINEAR_RANGE)
        base = partial * (-BASE_WEIGHT * self.model.sharpness)
        found[5] = -residual_logits(
            self.residual_inputs(queries), self._residuals, base, self._examples
        )
        return found, homes

    def base_logits(self, queries: Tensor, labels: Array) -> Tensor:
        """[m, labels]: what the residuals add to."""
        distances = squared_distances(self.metric.whiten(queries), self.whitened[labels])
        return distances.add_(FLOOR).log_().mul_(-BASE_WEIGHT * self.model.sharpness)

    def residual_inputs(self, queries: Tensor) -> Tensor:
        """[m, d + 1], of a length of about 1. The last column is for the bias."""
        lengths = torch.linalg.vector_norm(queries, dim=1, keepdim=True) / _LONGEST
        inputs = queries.new_full((len(queries), queries.shape[1] + 1), queries.shape[1] ** -0.5)
        torch.div(queries, lengths.clamp_min(self._length), out=inputs[:, :-1])
        return inputs

    @property
    def _residuals(self) -> Tensor:
        table = self.model.residuals
        depends_on = table.version, self.first_ids.tobytes(), self.metric
        return self.model.cached(
            "residuals",
            depends_on,
            lambda: self.balanced(self.concepts.tensor(table.of(self.first_ids))),
        )

    def balanced(self, rows: Tensor) -> Tensor:
        """Inputs or weights [n, d + 1] of the residuals, whitened to speed up training."""
        return torch.cat(
            [self.metric.whiten(rows[:, :-1]) * self.metric.spread**0.5, rows[:, -1:]], 1
        )

    def episode_evidence(self, queries: Tensor, askers: Tensor, labels: Tensor) -> Tensor:
        """[n, 7], for n pairs of a query's number and a label."""
        labels, order = labels.sort(stable=True)
        present, sizes = labels.unique_consecutive(return_counts=True)
        gaps = squared_distances(self.whitened[present], self.whitened)
        gaps.scatter_(1, present[:, None], torch.inf)
        lenders = gaps.topk(min(self.model.settings.lenders, len(self) - 1), largest=False).indices
        # Rounded, so that a label's episodes need not be factorised again at every consolidation.
        spread = 2 ** (round(2 * math.log2(self._spread)) / 2)
        groups = [
            self._decoder.episodes(*own, spread)
            for own in zip(present.tolist(), lenders.sort().values.tolist(), strict=True)
        ]
        asked = queries.index_select(0, askers[order])
        for own, centre in zip(asked.split(sizes.tolist()), self._centres[present], strict=True):
            own -= centre
        found = episode_evidence(asked, groups, sizes.tolist(), self._spread)
        *_, kept, unexplained, _ = found.T
        kept *= min(_NARROW / queries.shape[1], 1)
        unexplained -= self._doubts[labels]
        return torch.empty_like(found).index_copy_(0, order, found)

    def description_evidence(self, queries: Tensor, askers: Tensor, labels: Tensor) -> Tensor:
        """[n]: the log squared distance to a label's description, less the mean of its rivals'."""
        knowledge, tensor = self.knowledge, self.concepts.tensor
        places = knowledge.positions(self.names)
        described = tensor(np.append(knowledge.described, False)[places])[labels]
        texts = self.metric.whiten(self.centred(knowledge.vectors[places]))
        logs = (self.metric.whiten(queries)[askers] - texts[labels]).square_().sum(1)
        logs = logs.add_(FLOOR).log_() * described
        sums, counts = (askers.bincount(own.float())[askers] for own in (logs, described))
        return (logs - sums / counts.clamp_min(1)) * described

    @cached_property
    def _decoder(self) -> Decoder:
        return Decoder(
            self.bank,
            self.model,
            self.concepts,
            self.owners,
            self.of_concept,
            self.centres,
            not self.partial,
        )

    @cached_property
    def _shared(self) -> Array:
        """The concepts whose label has several."""
        return np.flatnonzero(np.bincount(self.of_concept)[self.of_concept] > 1)

    @cached_property
    def _shared_tensors(self) -> tuple[Tensor, Tensor, Tensor]:
        shared, tensor = self._shared, self.concepts.tensor
        vectors = self.centred(self.concepts.vectors[shared])
        return tensor(shared), tensor(self.of_concept[shared]), vectors
