"""Joining engines that learned to classify apart."""

from collections.abc import Callable

import numpy as np

from sma.consolidation.context import NO_IDS
from sma.consolidation.upkeep import count_terms, fit_capacity, join, remove_concepts
from sma.memory.classifier import Classifier
from sma.memory.editing import erase, renew_units
from sma.semantic.concepts import Concepts
from sma.semantic.graph import INFERRED, LABEL
from sma.semantic.knowledge import tidy
from sma.semantic.rules import NO_RULES
from sma.semantic.terms import Terms
from sma.storage.codec import MAX_BITS
from sma.storage.state import Array

_LEAST_SPREAD = 1e-4  # Of the squared length. Less is the error of the codes.
_AT_ONCE = 8  # Concepts in one consolidation, about as many as new episodes touch.


def strip(engine: Classifier) -> int:
    """Drop all episodes, terms and rules, and count the concepts of one input, which go too."""
    nodes = engine.graph.nodes
    engine.graph.remove(nodes["id"][nodes["kind"] == INFERRED])
    varied = nodes["spread"] > _LEAST_SPREAD * np.square(nodes.vectors()).sum(axis=1)
    lone = nodes["id"][((nodes["count"] < 2) | ~varied) & (nodes["kind"] != LABEL)]
    engine.bank.remove(slice(None))
    engine.graph.terms, engine.graph.rules = Terms(), NO_RULES
    remove_concepts(engine.context(), lone)
    renew_units(engine, 0)
    nodes.set_texts(np.arange(len(nodes)), [""] * len(nodes))  # Descriptions, or a plug-in's.
    engine.states = {name: {} for name in engine.states}
    everyone = np.arange(1, len(engine.vocabulary) + 1)
    erase(engine, np.zeros(0, int), np.setdiff1d(everyone, nodes["label"]))
    return len(lone)


def absorb(engine: Classifier, other: Classifier, convert: Callable[[Array], Array] | None) -> int:
    """Add all that `other` holds, and return by how much its episodes' ids have risen.

    `convert` maps its vectors into this engine's space, if that is another.
    """
    bank, graph, theirs = engine.bank, engine.graph, other.graph
    engine.vocabulary = engine.vocabulary.extended(other.vocabulary.labels)
    labels = np.append(0, engine.vocabulary.numbers(other.vocabulary.labels) + 1)
    shift, first_id, nodes, rows = graph.nodes.last_id, bank.last_id, len(graph.nodes), len(bank)
    count_terms(other.context(), NO_IDS)
    graph.terms = graph.terms.joined(theirs.terms.relabelled(labels))
    graph.extend(theirs, label=labels[theirs.nodes["label"]])
    ids = {own: other.bank[own] + shift * (other.bank[own] > 0) for own in ("concept", "inferred")}
    bank.extend(other.bank, label=labels[other.bank["label"]], **ids)
    bank.consolidated_id = bank.last_id

    if convert:
        bits = MAX_BITS * (theirs.nodes["bits"] > 0)
        graph.nodes.write(np.arange(nodes, len(graph.nodes)), convert(theirs.nodes.vectors()), bits)
    else:
        residuals = other.model.residuals
        engine.model.residuals.extend(residuals, concept=residuals["concept"] + shift)
        graph.covariance = graph.covariance.joined(theirs.covariance)
    if convert or (bank.anchors is None) != (other.bank.anchors is None):
        vectors = other.bank.vectors()
        bank.write(np.arange(rows, len(bank)), convert(vectors) if convert else vectors, MAX_BITS)
    _join_alike(engine, shift)
    tidy(graph)
    return first_id


def _join_alike(engine: Classifier, last_id: int) -> None:
    """Fold each concept after this id into its label's nearest one up to it, unless they differ."""
    graph, nodes = engine.graph, engine.graph.nodes
    rows = graph.concept_rows
    ours, theirs = (
        Concepts.of(graph, rows[(nodes["id"][rows] > last_id) == new]) for new in (0, 1)
    )
    homes = ours.homes(theirs.clusters, theirs.labels, engine.model.novelty)
    for pair in zip(ours.ids[homes[homes >= 0]], theirs.ids[homes >= 0], strict=True):
        join(engine.context(), *nodes.rows(np.array(pair)))


def reconcile(engine: Classifier) -> None:
    """Have the rules link and train concepts that never met, before any episode is evicted."""
    ids = engine.graph.nodes["id"][engine.graph.labelled_rows]
    if not len(engine.bank):  # Training on dreams alone does more harm than good.
        if "link" in engine.rules:
            engine.rules["link"](engine.context(revisit=ids))
        return
    budget, engine.budget = engine.budget, max(engine.budget, 2 * engine.nbytes + 2**24)
    engine.consolidate(requested=False, revisit=ids)
    order = np.random.default_rng(engine.seed).permutation(ids)
    for start in range(0, len(ids), _AT_ONCE):
        some = np.intersect1d(order[start : start + _AT_ONCE], engine.graph.nodes["id"])
        engine.consolidate(requested=False, revisit=some)
    engine.budget = budget


def fit(engine: Classifier) -> None:
    engine.require_room(len(engine.vocabulary), engine.vocabulary.nbytes)
    fit_capacity(engine.context())
    engine.fit_graph()
