"""One currency for edges and episodes: the loss that forgetting would add, for each byte freed."""

from dataclasses import replace

import numpy as np

from sma._utils.arrays import fixed_chance, rank_in_group
from sma.episodic.bank import EpisodicBank
from sma.forgetting.eviction import may_merge
from sma.forgetting.policies import PENDING_BITS, spared
from sma.forgetting.settings import ForgettingSettings
from sma.semantic.graph import SemanticGraph
from sma.semantic.terms import worth
from sma.storage.state import Array

_ROW_LOSS = 1.2  # In the units of an edge's `worth`.


def forget_edges(
    graph: SemanticGraph,
    bank: EpisodicBank,
    nbytes: int,
    importance: Array,
    settings: ForgettingSettings,
) -> None:
    """Of `nbytes` that must be freed, free the part for which terms' edges are worth least.

    The bank's finer bits and unlabelled episodes are worth less than any edge. Then its rows vie
    with them. Each gives its concept a direction, and a concept of m examples and k rows loses
    about 1.2 m / k, so its k-th row is worth 1.2 m / (k (k - 1)).
    """
    if not len(terms := graph.terms):
        return
    loose = ~spared(bank, settings) & ~bank["pinned"] if len(bank) else np.zeros(0, bool)
    least = np.where(bank["id"] > bank.consolidated_id, PENDING_BITS, settings.fewest_bits)
    sizes = np.minimum(bank["bits"], least) * bank.plane_bytes + bank.row_bytes + bank["text_bytes"]
    cheap = np.maximum(bank["bits"] - least, 0) * bank.plane_bytes
    cheap += sizes * ((bank["label"] == 0) & (bank["concept"] > 0))
    if (nbytes := nbytes - int(cheap[loose].sum())) <= 0:
        return

    rows = np.flatnonzero(may_merge(bank) & loose)
    homes, ranks = bank["concept"][rows], rank_in_group(bank["concept"][rows])
    weights = importance[rows] * len(rows) / (importance[rows].sum() + 1e-30)
    masses = np.bincount(homes, (1 + bank["merged"][rows]) * weights)[homes]
    row_bytes = sizes[rows].sum() / max(len(rows), 1)
    row_worths = np.sort(_ROW_LOSS * masses / (ranks * (ranks + 1.0) + 1e-3) / row_bytes)

    worths, edge_bytes = worth(terms.terms, terms.counts), terms.nbytes / len(terms)
    most = min(int(nbytes / edge_bytes) + 1, len(terms))
    lowest = np.sort(np.partition(worths, most - 1)[:most]) / edge_bytes
    freed = np.arange(most) * edge_bytes + row_worths.searchsorted(lowest) * row_bytes
    if count := int(freed.searchsorted(nbytes)):
        drop_edges(graph, count, settings, bank.last_id)


def drop_edges(graph: SemanticGraph, count: int, settings: ForgettingSettings, seed: int) -> None:
    """Those of least worth, or any if there are no signals of importance."""
    terms = graph.terms
    if any(settings.signals.values()):
        graph.terms = terms.thinned(worth(terms.terms, terms.counts), count)
    else:
        graph.terms = replace(terms.thinned(fixed_chance(terms.keys, seed), count), level=0)
