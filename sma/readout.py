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
from sma.tensors import group_means

_CONTENDER = 0.01  # A concept less likely than this, relative to the best, is not consulted.
_QUORUM = 4  # A concept with fewer episodes borrows its neighbours', or else abstains.
_LENDERS, _BORROWED = 3, 60
_MOST_VOTERS = 256  # The cost of a concept's vote is cubic in their number.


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
        provisional = self.concepts.nearest(everyone[len(known) :]) + np.array([[0], [len(known)]])
        self.edges = np.concatenate([known.edges(graph, everyone[: len(known)]), provisional], 1)
        self._plain, self._biases = model.prototypes(
            self.concepts.centres, self.concepts.counts, everyone, self.edges
        )
        self._trained = self._plain + model.residuals_of(self.concepts, everyone)
        self._by_owner = np.argsort(self.owners, kind="stable")
        self._starts = np.searchsorted(self.owners[self._by_owner], np.arange(len(everyone) + 1))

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
        probabilities = self.model.logits(queries, self._trained, self._biases).softmax(1)
        chances, shortlist = probabilities.topk(min(settings.shortlist, len(self.concepts)))
        contending = chances > _CONTENDER * chances[:, :1]
        labels = self.concepts.tensor(self.concepts.labels)[shortlist]
        contending &= (contending & (labels != labels[:, :1])).any(1, keepdim=True)
        if not settings.vote or not len(self.bank) or not contending.any():
            return probabilities

        plain, votes, voice = verdicts = chances.new_zeros(3, *chances.shape)
        askers = contending.nonzero()[:, 0]
        verdicts[:, contending] = self._verdicts(queries, askers, shortlist[contending])
        # A concept with no voice gets the others' mean vote, which neither helps nor harms it.
        weights = chances * voice / (chances * voice).sum(1, keepdim=True).clamp_min(1e-30)
        votes = (weights * votes).sum(1, keepdim=True).lerp(votes, voice)
        episodic = plain + self.model.sharpness * votes
        logits = (1 - settings.vote) * chances.log() + settings.vote * episodic
        shares = logits.masked_fill(~contending, -torch.inf).softmax(1)
        shared = shares * (chances * contending).sum(1, keepdim=True)
        return probabilities.scatter_(1, shortlist, torch.where(contending, shared, chances))

    def episodes_of(self, position: int) -> Array:
        """The rows of a concept's episodes, oldest first."""
        return self._by_owner[self._starts[position] : self._starts[position + 1]]

    def _voters(self, position: int) -> Array:
        """A concept's episodes; if it has few, also its neighbours', which vary as it will."""
        rows = _thinned(self.episodes_of(position), _MOST_VOTERS)
        if len(rows) >= _QUORUM:
            return rows
        lenders = self.edges[0][self.edges[1] == position][:_LENDERS]
        lent = np.concatenate([rows[:0], *map(self.episodes_of, lenders)])
        return np.concatenate([rows, _thinned(lent, _BORROWED)])

    def _verdicts(self, queries: Tensor, askers: Tensor, candidates: Tensor) -> Tensor:
        """[3, pairs], for concept `candidates[i]` on query `askers[i]`.

        Its logit without the residual, its vote, and its voice: from 0 to 1, as it has voters.
        """
        concepts, prior = self.concepts, self.model.prior
        positions, sizes = candidates.unique(return_counts=True)
        order = candidates.argsort(stable=True)
        voters = [self._voters(position) for position in positions.tolist()]
        rows, which = np.unique(np.concatenate(voters), return_inverse=True)
        deviations = concepts.whiten(
            self.bank.deviations(rows, concepts.vectors, self.owners[rows])
        )
        counts = [len(own) for own in voters]
        asked = queries[askers[order]]
        groups = zip(
            (asked - concepts.centres[candidates[order]]).split(sizes.tolist()),
            concepts.tensor(which).split(counts),
            strict=True,
        )
        votes = [episodic_vote(z, deviations[own], prior, DISTANCE_FLOOR) for z, own in groups]
        distances = (asked - self._plain[candidates[order]]).square().sum(1)
        plain = self.model.logits_at(distances, self._biases[candidates[order]])
        voices = 1 - 1 / (1 + (queries.new_tensor(counts) / _QUORUM) ** 2)
        verdicts = torch.stack([plain, torch.cat(votes), voices.repeat_interleave(sizes)])
        return verdicts[:, order.argsort()]


def _thinned(rows: Array, most: int) -> Array:
    return rows if len(rows) <= most else rows[np.arange(most) * len(rows) // most]


def _with_provisional(known: Concepts, bank: EpisodicBank, first_id: int) -> tuple[Concepts, Array]:
    """All concepts, and the position among them of each episode's own (-1 for the unlabelled)."""
    labelled = bank["label"] > 0
    owners = np.where(labelled, known.positions(bank["concept"]), -1)
    loose = np.flatnonzero(labelled & (bank["concept"] == 0))
    if not len(loose):
        return known, owners
    labels, which, counts = np.unique(bank["label"][loose], return_inverse=True, return_counts=True)
    owners[loose] = len(known) + which
    embeddings = bank.embeddings(loose)
    means = group_means(embeddings, which)
    covariance = known.covariance
    if not covariance.freedom:
        deviations = known.tensor(embeddings - means[which])
        covariance = covariance.updated(deviations, len(loose) - len(labels))
    concepts = replace(
        known,
        ids=np.concatenate([known.ids, first_id + np.arange(len(labels))]),
        labels=np.concatenate([known.labels, labels]),
        counts=np.concatenate([known.counts, counts]),
        vectors=np.concatenate([known.vectors, means]),
        covariance=covariance,
    )
    return concepts, owners
