"""A table's unit vectors and terms, for dense and BM25 search. It is a cache, never state."""

import zlib
from collections import Counter
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from sma.dialogue.text.words import terms
from sma.storage.state import Array
from sma.storage.table import Table, Watcher
from sma.storage.texts import TextTable

_SATURATION, _LENGTH_WEIGHT = 1.2, 0.6


def hashed_terms(text: str) -> Array:
    return np.array(list(map(_hashed, terms(text))), np.uint32)


def _hashed(term: str) -> int:
    return zlib.crc32(term.encode(errors="replace"))


class Terms:
    """The terms of some texts, given as their `hashed_terms`."""

    def __init__(self, texts: Sequence[Array]) -> None:
        self.lengths = np.fromiter(map(len, texts), int, len(texts))
        self._terms = np.concatenate([np.zeros(0, np.uint32), *texts])
        self._rows = np.repeat(np.arange(len(texts)), self.lengths)

    def spread(self, term: str) -> int:
        """How many texts have it, or 1 if none has."""
        return self._spreads.get(_hashed(term), 1)

    @cached_property
    def _spreads(self) -> dict[int, int]:
        distinct = np.unique(self._rows << 32 | self._terms).astype(np.uint32)
        return Counter(distinct.tolist())

    def counts(self, wanted: Array) -> Array:
        """How often [texts, wanted] each text has each of these terms."""
        counts = np.zeros((len(self.lengths), len(wanted)), dtype=np.float32)
        for column, term in enumerate(wanted):
            np.add.at(counts[:, column], self._rows[self._terms == term], 1)
        return counts


def rarities(counts: Array) -> Array:
    having = (counts > 0).sum(axis=0)
    return np.asarray(np.log(1 + (len(counts) - having + 0.5) / (having + 0.5)))


def bm25(counts: Array, lengths: Array, weights: Array) -> Array:
    """sum_t w_t f_t (k + 1) / (f_t + k (1 - b + b length / mean length)), for each text."""
    relative = lengths / max(lengths.sum() / max(len(lengths), 1), 1)
    damping = _SATURATION * (1 - _LENGTH_WEIGHT + _LENGTH_WEIGHT * relative)
    return np.asarray(counts * (_SATURATION + 1) / (counts + damping[:, None]) @ weights)


class TextIndex:
    """Its rows are those of `table`. A row whose text changes must have its vector written too."""

    def __init__(self, table: TextTable) -> None:
        self._table, self._watcher = table, Watcher(table, "_written")
        self._cache = Table(_terms=object)
        self._cache.declare("_unit", np.float32, (table.codec.width,))
        self._terms: Terms | None = None

    @property
    def vectors(self) -> Array:
        self._catch_up()
        return self._cache["_unit"]

    @property
    def terms(self) -> Terms:
        self._catch_up()
        self._terms = self._terms or Terms(list(self._cache["_terms"]))
        return self._terms

    def _catch_up(self) -> None:
        table, cache, (rows, gone) = self._table, self._cache, self._watcher.changes()
        if len(gone):
            cache.remove(np.isin(self._watcher.keys, gone))
        new = np.arange(len(cache), len(table))
        if len(rows := np.union1d(rows, new)):
            cache.append(len(new))
            vectors, hashed = table.vectors(rows), np.empty(len(rows), dtype=object)
            vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9)
            for place, row in enumerate(rows):
                hashed[place] = hashed_terms(table.text(row) or "")
            cache.set(rows, _unit=vectors, _terms=hashed)
        if len(rows) or len(gone):
            self._terms = None
        self._watcher.catch_up()


class Index:
    """The text indexes of one memory: `turns` by the bank's rows, and `nodes` by the graph's."""

    def __init__(self, bank: TextTable, nodes: TextTable) -> None:
        self.turns, self.nodes = TextIndex(bank), TextIndex(nodes)

    def vectors(self, entries: Array) -> Array:
        """Entries are numbered as in a `View`: turns first, and then nodes."""
        turns, nodes = self.turns.vectors, self.nodes.vectors
        vectors, own = np.zeros((len(entries), turns.shape[1]), np.float32), entries < len(turns)
        vectors[own], vectors[~own] = turns[entries[own]], nodes[entries[~own] - len(turns)]
        return vectors
