"""Keeping concepts and terms true to their episodes, as those join, leave or change their units."""

from dataclasses import replace

import numpy as np

from sma._utils.arrays import squared_distances
from sma.consolidation.context import Context
from sma.encoders.units import Units
from sma.semantic.concepts import Clusters, Concepts
from sma.semantic.rules import NO_RULES
from sma.semantic.terms import MOST_EDGES, Terms, padded, worth
from sma.semantic.words import Words
from sma.storage.state import Array
from sma.storage.table import CHUNK

CROWD = 2000  # In a covariance of fewer examples than this, a single one may show.

_SPELT, _SPELLING_SHARE = 8, 0.025  # The most spellings for a label, and their part of the budget.


def write_concepts(context: Context, ids: Array, clusters: Clusters) -> None:
    context.move_concepts(ids, clusters.centres)
    nodes = context.graph.nodes
    nodes.set(nodes.rows(ids), count=clusters.counts, spread=clusters.spreads)


def remove_concepts(context: Context, ids: Array) -> None:
    context.graph.remove(ids)
    context.model.residuals.discard(ids)


def join(context: Context, first: int, second: int) -> None:
    """The concept in the row `second` of the nodes becomes part of that in the row `first`."""
    kept, gone = (Concepts.of(context.graph, np.array([row])) for row in (first, second))
    write_concepts(context, kept.ids, kept.clusters.joined(gone.clusters))
    context.assign(context.bank.members(gone.ids), kept.ids)
    remove_concepts(context, gone.ids)


def fit_capacity(context: Context) -> None:
    """While the graph is too full, join the concepts of one label that add least scatter (Ward)."""
    graph, nodes = context.graph, context.graph.nodes
    while len(graph.concept_rows) > graph.capacity:
        rows = graph.concept_rows
        pairs, labels = [], nodes["label"][rows]
        for label in np.flatnonzero(np.bincount(labels) > 1):
            alike = rows[labels == label]
            centres, doubts = nodes.vectors(alike), 1 / nodes["count"][alike]
            costs = squared_distances(centres, centres) / (doubts[:, None] + doubts)
            np.fill_diagonal(costs, np.inf)
            pairs.append((costs.min(), *np.sort(alike[[*divmod(costs.argmin(), len(alike))]])))
        if not pairs:
            return
        join(context, *min(pairs)[1:])


def count_terms(context: Context, rows: Array) -> None:
    """Give the graph the terms of episodes that are joining its concepts.

    A graph that has none yet also takes those of the episodes that have joined already.
    """
    bank, graph = context.bank, context.graph
    if "terms" not in context.model.kinds or not bank.total("text_bytes"):
        return
    if not len(graph.terms.sizes):
        rows = np.union1d(rows, np.flatnonzero(bank["concept"]))
    rows = rows[(bank["label"][rows] > 0) & (bank["text_bytes"][rows] > 0)]
    for chunk in (rows[start : start + CHUNK] for start in range(0, len(rows), CHUNK)):
        words = Words(bank.texts(chunk))
        terms = graph.terms.joined(Terms.of(words, bank["label"][chunk]))
        if len(terms) > MOST_EDGES:
            terms = terms.thinned(worth(terms.terms, terms.counts), len(terms) - MOST_EDGES)
        graph.terms = terms.spelt(words, _SPELT, int(_SPELLING_SHARE * graph.allowance))


def lessen_terms(context: Context, labels: Array, texts: Array, leaving: Array) -> None:
    """These `labels` [n] lose so many `texts` [n] of unknown words. The rows `leaving` go too.

    So each edge into such a label loses as much as those texts could have given it, though no more
    than leaves it the counts of the texts that are still held.
    """
    bank, graph, terms = context.bank, context.graph, context.graph.terms
    lost = np.bincount(labels, texts, len(terms.sizes)).astype(np.int64)
    rows = np.flatnonzero(np.isin(bank["label"], np.flatnonzero(lost)) & (bank["concept"] > 0))
    unheld = terms.without(Terms.of_rows(bank, np.setdiff1d(rows, leaving)))
    counts = np.minimum(unheld.counts, lost[unheld.labels])
    sizes = np.minimum(unheld.sizes, padded(lost, len(unheld.sizes))[: len(unheld.sizes)])
    graph.terms = terms.without(Terms(unheld.keys, counts, sizes).at(counts > 0))


def set_aside(context: Context, rows: Array, mark: int) -> None:
    """Take episodes out of force. With `aside=0` they count again at once, as new ones do."""
    if len(rows):
        leave_concepts(context, rows)
        context.bank.set(rows, aside=mark, corrected=False)


def leave_concepts(context: Context, rows: Array) -> None:
    """Take episodes out of their concepts and terms. A concept with no other example goes."""
    bank, graph = context.bank, context.graph
    rows = rows[bank["concept"][rows] > 0]
    if not len(rows):
        return
    ids, leaving = _summed(context, rows)
    if len(graph.terms.sizes):
        counted = rows[bank["label"][rows] > 0]
        graph.terms = graph.terms.without(Terms.of_rows(bank, counted))
        gists = counted[bank["text_bytes"][counted] == 0]
        if len(gists):
            lessen_terms(context, bank["label"][gists], 1 + bank["merged"][gists], counted)
    context.assign(rows, np.array(0))
    old = Concepts.of(graph, graph.nodes.rows(ids))
    held = np.bincount(bank["concept"], 1 + bank["merged"], ids[-1] + 1)[ids].astype(int)
    counts = np.maximum(old.counts - leaving.counts, held)
    # Subtracting most of a mean would magnify the error of the codes.
    afresh = (counts == held) | ((held > 0) & (leaving.counts > counts))
    shares = (leaving.counts / np.maximum(counts, 1)).astype(np.float32)[:, None]
    rest = Clusters(old.vectors + shares * (old.vectors - leaving.centres), counts, old.spreads)
    write_concepts(context, ids[~afresh], rest.at(~afresh))
    recount(context, ids[afresh])
    graph.nodes.set(graph.nodes.rows(ids[counts > 0]), count=counts[counts > 0])


def recount(context: Context, ids: Array) -> None:
    """These concepts become the mean of the episodes that they still have, or go."""
    kept, rows = ids[:0], context.bank.members(ids)
    if len(rows):
        kept, clusters = _summed(context, rows)
        write_concepts(context, kept, clusters)
    remove_concepts(context, np.setdiff1d(ids, kept))


def _summed(context: Context, rows: Array) -> tuple[Array, Clusters]:
    """The ids of these episodes' concepts, and the episodes in each. A gist counts for all."""
    bank = context.bank
    ids, groups = np.unique(bank["concept"][rows], return_inverse=True)
    return ids, Clusters.of(bank.embeddings(rows), groups, 1 + bank["merged"][rows])


def renew_covariance(context: Context) -> None:
    """Measure it afresh, on the latest episodes."""
    bank, graph = context.bank, context.graph
    rows = np.flatnonzero((bank["concept"] > 0) & (bank["label"] > 0))[-2 * CROWD :]
    homes = graph.nodes.rows(bank["concept"][rows])
    deviations = bank.embeddings(rows) - graph.nodes.vectors(homes)
    graph.covariance = graph.covariance.emptied().updated(deviations, len(rows) - len(set(homes)))


def rescale(context: Context, units: Units) -> None:
    """Move all that the memory holds into other units."""
    bank, graph, nodes, old = context.bank, context.graph, context.graph.nodes, context.model.units
    centres, everyone = nodes.vectors(), np.arange(len(nodes))
    anchors = np.vstack([centres, np.zeros(graph.width, np.float32)])
    homes = np.where(bank["concept"] > 0, nodes.rows(bank["concept"]), -1)
    nodes.write(everyone, units(old.inverse(centres)), nodes["bits"])
    for rows in np.split(np.arange(len(bank)), range(CHUNK, len(bank), CHUNK)):
        vectors = bank.codec.decode(bank.code(rows))
        vectors += 0 if bank.anchors is None else anchors[homes[rows]]
        bank.write(rows, units(old.inverse(vectors)), bank["bits"][rows])
    bank.forget_index()
    graph.rules = NO_RULES  # Their cuts are in the old units.
    context.model.units, bank.searched_as = units, units.offsets

    covariance = graph.covariance
    if covariance.freedom:
        # Far scores grow only as a logarithm, so the ratio of the scales could be vastly too much.
        steps = np.sqrt(covariance.spread * covariance.diagonal).clip(1e-3)
        low, high = (units(old.inverse(anchors + sign * steps)) for sign in (-1, 1))
        gains = (high - low).mean(axis=0) / (2 * steps)
        growth = max(float(covariance.diagonal @ np.square(gains)), 1e-30)
        nodes.set(everyone, spread=growth * nodes["spread"])
        factor, spread = covariance.factor * gains / growth**0.5, growth * covariance.spread
        scaled = replace(covariance, factor=factor, spread=spread)
        graph.covariance = covariance.emptied().joined(scaled)


def held_inputs(context: Context) -> Array:
    """Some of the episodes and centres, in the units in which they were given."""
    tables = context.bank, context.graph.nodes
    scores = np.vstack([table.vectors(np.s_[:: len(table) // CHUNK + 1]) for table in tables])
    scores[np.abs(scores) < 0.03] = 0  # A code's error must not hide that a column is sparse.
    return context.model.units.inverse(scores)
