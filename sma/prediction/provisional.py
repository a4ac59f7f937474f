"""A preview of the next consolidation, so that prediction need not wait for it."""

from dataclasses import replace

import numpy as np

from sma._utils.arrays import group_means, rank_in_group
from sma.episodic.bank import EpisodicBank
from sma.semantic.clusters import lie_apart
from sma.semantic.concepts import Concepts
from sma.semantic.graph import SemanticGraph
from sma.semantic.knowledge import Knowledge
from sma.storage.state import Array

_AWAKENED = 100  # Times its variance so far, at which a column has begun to vary.


def with_pending(
    known: Concepts, bank: EpisodicBank, graph: SemanticGraph, novelty: float
) -> tuple[Concepts, Array]:
    """All concepts, and the position among them of each episode's own (-1 if not in force).

    A label's episodes that have no concept join its nearest one. If they lie apart from that, or
    there is none, they form a provisional concept.
    """
    positions = np.full(graph.nodes.last_id + 1, -1)
    positions[known.ids] = np.arange(len(known))
    owners = positions[bank["concept"]]
    loose = np.flatnonzero(bank.in_force & (bank["concept"] == 0))
    if not len(loose):
        return known, owners
    labels, which, sizes = np.unique(bank["label"][loose], return_inverse=True, return_counts=True)
    embeddings, shrinkage = bank.embeddings(loose), bank.shrinkage(loose)
    means = group_means(embeddings, which) / group_means(shrinkage, which)
    deviations = embeddings - shrinkage * means[which]
    scatters = np.bincount(which, np.einsum("ij,ij->i", deviations, deviations))
    covariance = known.covariance
    if not covariance.freedom:
        covariance = covariance.updated(known.tensor(deviations), len(loose) - len(labels))

    old = np.flatnonzero(np.isin(known.labels, labels))
    new = np.searchsorted(labels, known.labels[old])
    steps = means[new] - known.vectors[old]
    gaps, counts = np.einsum("ij,ij->i", steps, steps), known.counts.copy()
    scatter = scatters[new] + counts[old] * graph.nodes["spread"][graph.nodes.rows(known.ids[old])]
    order = np.argsort(gaps, kind="stable")
    nearest = order[rank_in_group(new[order]) == 0]
    joining = nearest[~lie_apart(gaps, scatter, sizes[new], counts[old], novelty)[nearest]]
    old, new, homes, vectors = (
        old[joining],
        new[joining],
        np.full(len(labels), -1),
        known.vectors.copy(),
    )
    homes[new] = old
    counts[old] += sizes[new]
    vectors[old] += steps[joining] * (sizes[new] / counts[old]).astype(np.float32)[:, None]

    novel = np.flatnonzero(homes < 0)
    homes[novel] = len(known) + np.arange(len(novel))
    owners[loose] = homes[which]
    vectors = np.concatenate([vectors, means[novel]])
    # LDA would let a column that had never varied outweigh all others.
    deviations = known.tensor(embeddings - shrinkage * vectors[owners[loose]])
    expected = covariance.spread * covariance.diagonal
    if known.covariance.freedom and (deviations.square().mean(0) > _AWAKENED * expected).any():
        covariance = covariance.updated(deviations, max(len(loose) - len(novel), 1))
    concepts = replace(
        known,
        ids=np.concatenate([known.ids, graph.nodes.last_id + 1 + np.arange(len(novel))]),
        labels=np.concatenate([known.labels, labels[novel]]),
        counts=np.concatenate([counts, sizes[novel]]),
        vectors=vectors,
        covariance=covariance,
    )
    return concepts, owners


def with_described(concepts: Concepts, knowledge: Knowledge, last_id: int) -> Concepts:
    """With a concept of no examples, at its description, for each label that has only that."""
    lone = knowledge.predictable[~np.isin(knowledge.labels[knowledge.predictable], concepts.labels)]
    if not len(lone):
        return concepts
    first_id = concepts.ids.max(initial=last_id) + 1
    return replace(
        concepts,
        ids=np.concatenate([concepts.ids, first_id + np.arange(len(lone))]),
        labels=np.concatenate([concepts.labels, knowledge.labels[lone]]),
        counts=np.pad(concepts.counts, (0, len(lone))),
        vectors=np.concatenate([concepts.vectors, knowledge.vectors[lone]]),
    )
