"""Recalling one kind of input by another, through the labels that their concepts share."""

from itertools import chain
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse

from sma.episodic.bank import REPLACED, EpisodicBank
from sma.memory.backend import Kind
from sma.prediction.view import View
from sma.storage.state import Array
from sma.storage.table import CHUNK

_UNLIKELY = 0.001  # A label with less chance is not kept for an episode.
_INDEXED: WeakKeyDictionary[View, tuple[Array, Any]] = WeakKeyDictionary()


def nearest(
    source: Kind, target: Kind, vectors: Array, texts: list[str] | None, k: int
) -> list[tuple[Array, Array]]:
    """For each query of the `source`, the rows of `k` episodes of the `target`, and distances.

    Between two spaces, the distance is the probability that the two labels differ.
    """
    engine, found = target.engine, []
    if engine is source.engine or source.intake.shares_space(target.intake):
        return _search(engine.bank, engine.model.embed(vectors), k)
    if not (k := min(k, int((engine.bank["aside"] == 0).sum()))) or not len(engine.view.concepts):
        return [(np.zeros(0, np.int64), np.zeros(0))] * len(vectors)
    if engine.view not in _INDEXED or _INDEXED[engine.view][1].shape[1] != len(engine.vocabulary):
        _INDEXED[engine.view] = _indexed(engine.view, len(engine.vocabulary))
    rows, labels = _INDEXED[engine.view]
    for query in chain.from_iterable(source.probabilities(vectors, texts, engine.vocabulary)):
        same = labels @ query
        best = np.flatnonzero((same >= np.partition(same, -k)[-k]) & (same > 0))
        best = best[np.argsort(-same[best], kind="stable")[:k]]
        found.append((rows[best], np.maximum(1 - same[best], 0)))
    return found


def _search(
    bank: EpisodicBank, queries: Array, k: int, depth: int = 1
) -> list[tuple[Array, Array]]:
    """An episode that was replaced is passed over, since its correction stands for its input."""
    found = []
    for query, rows, distances in zip(queries, *bank.search(queries, depth * k), strict=True):
        shown = np.flatnonzero(bank["aside"][rows] != REPLACED)[:k]
        if len(shown) < k and depth * k < len(bank):
            found += _search(bank, query[None], k, 4 * depth)
        else:
            found.append((rows[shown], distances[shown]))
    return found


def _indexed(view: View, known: int) -> tuple[Array, Any]:
    """The rows not set aside, in the order that breaks ties, and their chances [rows, known].

    Those of an episode that was given no label are predicted. The most typical of their concepts
    come first. Gists would be, but they come last: they stand for no input that can be looked up.
    """
    bank, concepts = view.bank, view.concepts
    distances, blocks = np.full(len(bank), np.inf), []
    for rows in np.split(np.arange(len(bank)), range(CHUNK, len(bank), CHUNK)):
        points, given = bank.embeddings(rows), view.owners[rows] >= 0
        deviations = points[given] - concepts.vectors[view.owners[rows[given]]]
        distances[rows[given]] = np.square(concepts.metric.whiten(deviations)).sum(axis=1)
        chances = np.zeros((len(rows), known), np.float32)
        chances[given, bank["label"][rows[given]] - 1] = 1
        chances[~given] = view.label_probabilities(points[~given], known)
        blocks.append(sparse.csr_array(chances * (chances >= _UNLIKELY)))
    order = np.lexsort((distances, bank["merged"] > 0))
    order = order[bank["aside"][order] == 0]
    return order, sparse.vstack(blocks, format="csr")[order]
