"""What search needs of a memory's turns and nodes. It is a cache, never state."""

import zlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sma.dialogue.model import DialogueModel, unit
from sma.dialogue.policy import SUBJECT
from sma.dialogue.schema import ENDING, local_time, quote
from sma.dialogue.text.dates import happened
from sma.dialogue.text.words import terms
from sma.storage.state import Array
from sma.storage.table import Table, TextTable, Watcher

_SATURATION, _LENGTH_WEIGHT = 1.2, 0.6
_SIEVE = 2**16


def hashed_terms(text: str) -> Array:
    return np.array([zlib.crc32(t.encode(errors="replace")) for t in terms(text)], np.uint32)


class Edges(NamedTuple):
    """From some terms to the texts that have them: places [e] among both, and `counts` [e]."""

    terms: Array
    texts: Array
    counts: Array

    def at(self, chosen: Array) -> "Edges":
        return Edges(*(column[chosen] for column in self))


class Terms:
    """The terms of some texts, given as their `hashed_terms`."""

    def __init__(self, texts: Sequence[Array]) -> None:
        self.lengths = np.fromiter(map(len, texts), int, len(texts))
        self._terms = np.concatenate([np.zeros(0, np.uint32), *texts])
        self._sifted, self._ends = self._terms.astype(np.uint16), self.lengths.cumsum()

    def edges(self, wanted: Array) -> Edges:
        """Of the `wanted` terms, which ascend. It takes one pass, however many those are."""
        sieve = np.zeros(_SIEVE, bool)
        sieve[wanted.astype(np.uint16)] = True
        places = np.flatnonzero(sieve.take(self._sifted))
        which = wanted.searchsorted(self._terms[places]).clip(max=len(wanted) - 1)
        keys = self._ends.searchsorted(places, "right") * len(wanted) + which
        keys, counts = np.unique(keys[wanted[which] == self._terms[places]], return_counts=True)
        texts, which = np.divmod(keys, max(len(wanted), 1))
        return Edges(which, texts, counts)


def rarities(degrees: Array, texts: int) -> Array:
    return np.asarray(np.log(1 + (texts - degrees + 0.5) / (degrees + 0.5)))


def bm25(edges: Edges, lengths: Array, weights: Array) -> Array:
    """Each edge's part of a text's score: w f (k + 1) / (f + k (1 - b + b length / mean))."""
    relative = lengths[edges.texts] / max(lengths.sum() / max(len(lengths), 1), 1)
    damping = _SATURATION * (1 - _LENGTH_WEIGHT + _LENGTH_WEIGHT * relative)
    return np.asarray(weights[edges.terms] * (_SATURATION + 1) / (1 + damping / edges.counts))


class TextIndex:
    """Its rows are those of `table`. A row whose text changes must have its vector written too.

    Its columns are `vector` and `subject`, at unit length; `terms`; the first and last of the past
    `days` that it speaks of; and for a statement, how far it must always be `heeded`.
    """

    def __init__(self, table: TextTable, model: DialogueModel) -> None:
        self._table, self._model, self._watcher = table, model, Watcher(table, "_written")
        self._cache = Table(_terms=object, _heeded=np.float32)
        for name, width in {"vector": table.codec.width, "subject": SUBJECT, "days": 2}.items():
            self._cache.declare(f"_{name}", np.float32, (width,))
        self._terms: Terms | None = None

    def __getitem__(self, column: str) -> Array:
        table, cache, (rows, gone) = self._table, self._cache, self._watcher.changes()
        if len(rows) or len(gone) or len(cache) < len(table):
            cache.remove(np.isin(self._watcher.keys, gone))
            self._describe(np.union1d(rows, cache.append(len(table) - len(cache))))
            self._terms = None
        self._watcher.catch_up()
        return cache[f"_{column}"]

    @property
    def terms(self) -> Terms:
        texts = self["terms"]
        self._terms = self._terms or Terms(list(texts))
        return self._terms

    def _describe(self, rows: Array) -> None:
        table, cache, model = self._table, self._cache, self._model
        vectors, hashed = unit(table.vectors(rows)), np.empty(len(rows), dtype=object)
        are_nodes, days = "valid_from" in table.columns, np.zeros((len(rows), 2))
        times = table["valid_from" if are_nodes else "time"]
        for place, row in enumerate(rows):
            hashed[place] = hashed_terms(text := table.text(row) or "")
            if span := happened(text, local_time(times[row], table["zone"][row]).date()):
                days[place] = span.first.toordinal(), span.last.toordinal()
        subjects = model.subjects(vectors)
        cache.set(rows, _vector=vectors, _subject=subjects, _terms=hashed, _days=days)
        if are_nodes and (stated := table["kind"][rows] <= ENDING).any():
            quotes = [quote(table, row) for row in rows[stated]]
            cache.set(rows[stated], _heeded=model.heeded(quotes, vectors[stated]).clip(0))


class Index:
    """`turns` has the bank's rows, and `nodes` the graph's. Entries are numbered as in a `View`."""

    def __init__(self, bank: TextTable, nodes: TextTable, model: DialogueModel) -> None:
        self.turns, self.nodes = TextIndex(bank, model), TextIndex(nodes, model)

    def vectors(self, entries: Array) -> Array:
        turns, nodes = self.turns["vector"], self.nodes["vector"]
        vectors, turn = np.zeros((len(entries), turns.shape[1]), np.float32), entries < len(turns)
        vectors[turn], vectors[~turn] = turns[entries[turn]], nodes[entries[~turn] - len(turns)]
        return vectors

    def cosines(self, column: str, vector: Array) -> Array:
        return np.concatenate([self.turns[column] @ vector, self.nodes[column] @ vector])

    def column(self, name: str) -> Array:
        return np.concatenate([self.turns[name], self.nodes[name]])

    @property
    def lengths(self) -> Array:
        return np.concatenate([self.turns.terms.lengths, self.nodes.terms.lengths])

    def edges(self, wanted: Array) -> Edges:
        turns, nodes = self.turns.terms.edges(wanted), self.nodes.terms.edges(wanted)
        nodes = nodes._replace(texts=nodes.texts + len(self.turns.terms.lengths))
        return Edges(*map(np.concatenate, zip(turns, nodes, strict=True)))
