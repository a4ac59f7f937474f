"""Prediction: the graph shortlists concepts, and their episodes settle the close calls."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from sma.episodic.bank import EpisodicBank
from sma.episodic.vote import episodic_vote
from sma.model import DISTANCE_FLOOR, Model
from sma.semantic.concepts import Concepts
from sma.semantic.graph import SemanticGraph
from sma.storage.state import Array

_CONTENDER = 0.01  # A concept less likely than this, relative to the best, is not consulted.
_MOST_VOTERS = 384  # Episodes consulted for one concept, whose cost is cubic in their number.


class Readout:
    """A view of the memory for answering queries. It changes nothing, and is stale once that does.

    Episodes that belong to no concept yet form one provisional concept for each label, so a label
    can be predicted from its first example.
    """

    @torch.no_grad()
    def __init__(self, bank: EpisodicBank, graph: SemanticGraph, model: Model) -> None:
        self.bank, self.model = bank, model
        known = Concepts.of(graph)
        self.concepts, self.owners = _with_provisional(known, bank, graph.nodes.last_id + 1)
        if not len(self.concepts):
            return
        everyone = np.arange(len(self.concepts))
        provisional = self.concepts.nearest(everyone[len(known) :]) + [[0], [len(known)]]
        edges = np.concatenate([known.edges(graph, everyone[: len(known)]), provisional], axis=1)
        prototypes, self.biases = model.prototypes(
            self.concepts.centres, self.concepts.counts, everyone, edges
        )
        self.base = prototypes
        self.prototypes = prototypes + model.residuals_of(self.concepts, everyone)

    def label_probabilities(self, embeddings: Array, labels: int) -> Array:
        """[m, labels]; column j is the label stored as j + 1."""
        probabilities = torch.zeros(len(embeddings), labels, device=self.model.device)
        if len(self.concepts):
            columns = self.concepts.tensor(self.concepts.labels - 1)
            probabilities.index_add_(1, columns, self.concept_probabilities(embeddings))
        return probabilities.cpu().numpy()

    def concept_probabilities(self, embeddings: Array) -> Tensor:
        """[m, concepts]. The vote only shares out what the graph gave to the shortlist."""
        settings = self.model.settings
        queries = self.concepts.project(embeddings)
        probabilities = self.model.logits(queries, self.prototypes, self.biases).softmax(1)
        if not settings.vote:
            return probabilities
        chances, shortlist = probabilities.topk(min(settings.shortlist, len(self.concepts)))
        contending = chances > _CONTENDER * chances[:, :1]
        labels = self.concepts.tensor(self.concepts.labels)[shortlist]
        contending &= (contending & (labels != labels[:, :1])).any(1, keepdim=True)

        votes = torch.zeros_like(chances)
        votes[contending] = self._votes(queries, contending.nonzero()[:, 0], shortlist[contending])
        kept = self.concepts.tensor(
            np.bincount(self.owners[self.owners >= 0], minlength=len(self.concepts)).astype(
                np.float32
            )
        )[shortlist]
        silence = 1 / (1 + (kept / settings.quorum) ** 2)
        say = chances * contending * (1 - silence)
        votes += silence * (
            (say * votes).sum(1, keepdim=True) / say.sum(1, keepdim=True).clamp_min(1e-30) - votes
        )
        base = self.model.logits(queries, self.base, self.biases).gather(1, shortlist)
        logits = (1 - settings.vote) * chances.log() + settings.vote * (
            base + settings.sharpness * votes
        )
        shares = logits.masked_fill(~contending, -torch.inf).softmax(1)
        shared = shares * (chances * contending).sum(1, keepdim=True)
        return probabilities.scatter(1, shortlist, torch.where(contending, shared, chances))

    def voters(self, position: int) -> Array:
        """The rows of the episodes that vote for a concept, spread evenly over its history."""
        rows = np.flatnonzero(self.owners == position)
        return rows[:: max(-(-len(rows) // _MOST_VOTERS), 1)]

    def _votes(self, queries: Tensor, askers: Tensor, candidates: Tensor) -> Tensor:
        """For each pair, the vote of concept `candidates[i]` on query `askers[i]`."""
        votes = queries.new_zeros(len(askers))
        positions, sizes = candidates.unique(return_counts=True)
        groups = candidates.argsort(stable=True).split(sizes.tolist())
        for position, pairs in zip(positions.tolist(), groups, strict=False):
            if len(rows := self.voters(position)):
                deviations = self.bank.deviations(rows, self.concepts.vectors, self.owners[rows])
                votes[pairs] = episodic_vote(
                    queries[askers[pairs]] - self.concepts.centres[position],
                    self.concepts.whiten(deviations),
                    self.model.settings.prior,
                    DISTANCE_FLOOR,
                )
        return votes


def _with_provisional(known: Concepts, bank: EpisodicBank, first_id: int) -> tuple[Concepts, Array]:
    """All concepts, and the position among them of each episode's own (-1 for the unlabelled)."""
    labelled = bank["label"] > 0
    owners = np.where(labelled, known.positions(bank["concept"]), -1)
    loose = np.flatnonzero(labelled & (bank["concept"] == 0))
    if not len(loose):
        return known, owners
    labels, which, counts = np.unique(bank["label"][loose], return_inverse=True, return_counts=True)
    owners[loose] = len(known) + which
    embeddings = torch.from_numpy(bank.embeddings(loose))
    sums = torch.zeros(len(labels), embeddings.shape[1])
    means = sums.index_add(0, torch.from_numpy(which), embeddings) / torch.tensor(counts)[:, None]
    covariance = known.covariance
    if not covariance.freedom:
        deviations = (embeddings - means[which]).to(covariance.factor.device)
        covariance = covariance.updated(deviations, len(loose) - len(labels))
    concepts = replace(
        known,
        ids=np.concatenate([known.ids, first_id + np.arange(len(labels))]),
        labels=np.concatenate([known.labels, labels]),
        counts=np.concatenate([known.counts, counts]),
        vectors=np.concatenate([known.vectors, means.numpy()]),
        covariance=covariance,
    )
    return concepts, owners
