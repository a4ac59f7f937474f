"""The graph's terms: an edge leads from a term to each label whose texts have had it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from sma._utils.arrays import rank_in_group, spans
from sma.semantic.words import PIECE, Words, kinds
from sma.storage import rice
from sma.storage.state import Array, State
from sma.storage.table import TextTable, text_bytes

LABELS = 2**24
MOST_EDGES = 2**19  # Every consolidation passes over them all, and rewrites them in a file.

_TELLING = 0.15  # The least part of the way to certainty that a strong term takes its label.
_DISCOUNT = 0.7  # A term that has come n times can be expected n - 0.7 times in as many texts more.
_GAINS = np.array([1.0, 0.3, 0.1], np.float32)  # By kind. A pair or a piece repeats its words.


def _none() -> Array:
    return np.zeros(0, np.int64)


@dataclass(frozen=True, eq=False)
class Terms:
    """Edges as `keys` [e], each term * LABELS + label, ascending, with their `counts` of texts.

    `sizes` has, by a label's number, how many of its texts were counted. An edge takes about two
    bytes, since a term is only a hash: just the strongest have their `spellings` kept. Forgetting
    has last taken the edges whose `worth` was up to `level`.
    """

    keys: Array = field(default_factory=_none)
    counts: Array = field(default_factory=_none)
    sizes: Array = field(default_factory=_none)
    spellings: Mapping[int, str] = field(default_factory=dict)
    level: float = 0.0

    @classmethod
    def of(cls, words: Words, labels: Array) -> "Terms":
        """Count the terms of some texts, which have these `labels`."""
        keys, counts = np.unique(words.terms * LABELS + labels[words.owners], return_counts=True)
        return cls(keys, counts, np.bincount(labels))

    @classmethod
    def of_rows(cls, table: TextTable, rows: Array) -> "Terms":
        """Count the terms of the texts in these `rows` of the bank, or of the nodes."""
        rows = rows[table["text_bytes"][rows] > 0]
        return cls.of(Words(table.texts(rows)), table["label"][rows])

    def __len__(self) -> int:
        return len(self.keys)

    @cached_property
    def terms(self) -> Array:
        return self.keys >> 24

    @cached_property
    def labels(self) -> Array:
        return self.keys & (LABELS - 1)

    @cached_property
    def starts(self) -> Array:
        """Where each term's edges start, and last of all their number."""
        return np.flatnonzero(np.diff(self.terms, prepend=-1, append=-2) != 0)

    @cached_property
    def masses(self) -> Array:
        """By a label's number, the sum of its edges' counts."""
        return np.bincount(self.labels, self.counts, len(self.sizes))

    def at(self, chosen: Array) -> "Terms":
        return replace(self, keys=self.keys[chosen], counts=self.counts[chosen])

    def among(self, terms: Array) -> "Terms":
        """The edges of these `terms`, which ascend."""
        starts, ends = (self.keys.searchsorted(side * LABELS) for side in (terms, terms + 1))
        return self.at(spans(starts, ends))

    def joined(self, other: "Terms") -> "Terms":
        places = self.keys.searchsorted(other.keys)
        known = np.append(self.keys, -1)[places] == other.keys
        counts, new = self.counts.copy(), ~known
        counts[places[known]] += other.counts[known]
        return Terms(
            np.insert(self.keys, places[new], other.keys[new]),
            np.insert(counts, places[new], other.counts[new]),
            summed(self.sizes, other.sizes),
            {**other.spellings, **self.spellings},
            max(self.level, other.level),
        )

    def without(self, other: "Terms") -> "Terms":
        """Subtract the `other`'s counts, and drop its terms' spellings, which may be its words."""
        left = self.joined(Terms(other.keys, -other.counts, -other.sizes))
        gone = set(other.terms.tolist())
        spellings = {term: word for term, word in self.spellings.items() if term not in gone}
        return replace(left.at(left.counts > 0), sizes=left.sizes.clip(0), spellings=spellings)

    def kept(self, chosen: Array) -> "Terms":
        """Only these edges, and the spellings of their terms."""
        left, spelt = self.at(chosen), np.array([*self.spellings], np.int64)
        spelt = spelt[np.append(left.terms, -1)[left.terms.searchsorted(spelt)] == spelt]
        return replace(left, spellings={term: self.spellings[term] for term in spelt.tolist()})

    def thinned(self, worths: Array, count: int) -> "Terms":
        """Without the `count` edges of least `worths` [e], or a few more where those are equal."""
        level = float(np.partition(worths, count - 1)[count - 1])
        return replace(self.kept(worths > level), level=level)

    def relabelled(self, numbers: Array) -> "Terms":
        """Each label takes its entry in `numbers`. Labels with one number join, and 0 drops one."""
        left = self.kept(numbers[self.labels] > 0)
        keys, which = np.unique(left.terms * LABELS + numbers[left.labels], return_inverse=True)
        owners = numbers[np.flatnonzero(self.sizes)]
        sizes = np.bincount(owners, self.sizes[self.sizes > 0] * (owners > 0)).astype(np.int64)
        counts = np.bincount(which, left.counts).astype(np.int64)
        return replace(left, keys=keys, counts=counts, sizes=np.trim_zeros(sizes, "b"))

    def strongest(self, most: int) -> Array:
        """The edges that best tell their labels, at `most` so many for each, the strongest first.

        That is by the count, and by how far the term raises its label's share of the texts. A term
        of only one text is left out: it says little of a label, and much of that text.
        """
        if not len(self):
            return _none()
        edges = np.flatnonzero(self.counts > 1)
        edges = edges[kinds(self.terms[edges]) != PIECE]
        counts, sums = self.counts[edges], np.append(0, np.cumsum(self.counts))[self.starts]
        shares = counts / np.diff(sums)[self.starts.searchsorted(edges, "right") - 1]
        usual = self.sizes[self.labels[edges]] / max(self.sizes.sum(), 1)
        shares = (shares - usual) / (1 - usual + 1e-9)
        edges, strengths = edges[shares > _TELLING], (counts * shares**2)[shares > _TELLING]
        strengths *= _GAINS[kinds(self.terms[edges])] ** 0.5
        edges = edges[np.argsort(-strengths, kind="stable")]
        return np.asarray(edges[rank_in_group(self.labels[edges]) < most])

    def spelt(self, words: Words, most: int, nbytes: int) -> "Terms":
        """Spell the `strongest` edges' terms within `nbytes`, from its spellings or the `words`."""
        edges = self.strongest(most)
        turns = np.argsort(rank_in_group(self.labels[edges]), kind="stable")
        wanted = dict.fromkeys(self.terms[edges[turns]].tolist())
        known = words.spellings(wanted.keys() - self.spellings.keys()) | dict(self.spellings)
        spellings = {}
        for term in filter(known.__contains__, wanted):
            nbytes -= text_bytes(known[term]) + 5
            if nbytes < 0:
                break
            spellings[term] = known[term]
        return replace(self, spellings=spellings)

    @cached_property
    def _columns(self) -> dict[str, Array]:
        """The edges as small numbers: the steps between terms, and between one term's labels."""
        firsts = self.starts[:-1]
        steps = np.diff(self.labels, prepend=0)
        steps[firsts] = self.labels[firsts]
        return {
            "terms": np.diff(self.terms[firsts], prepend=0),
            "degrees": np.diff(self.starts) - 1,
            "labels": steps - 1,
            "counts": self.counts - 1,
            "sizes": self.sizes,
        }

    @cached_property
    def _plain(self) -> State:
        spellings = "".join(f"{word}\n" for word in self.spellings.values()).encode()
        return {
            "spelt": np.array([*self.spellings], np.uint32),
            "spellings": np.frombuffer(spellings, np.uint8),
            "level": np.array([self.level], np.float32),
        }

    @cached_property
    def nbytes(self) -> int:
        if not len(self.sizes):
            return 0
        coded = sum(map(rice.packed_size, self._columns.values()))
        return coded + sum(array.nbytes for array in self._plain.values())

    @cached_property
    def _packed(self) -> State:
        return {name: rice.packed(column) for name, column in self._columns.items()} | self._plain

    def state(self) -> State:
        return {name: array.copy() for name, array in self._packed.items()} if self.nbytes else {}

    @classmethod
    def restored(cls, state: State) -> "Terms":
        if not state:
            return cls()
        names = "terms", "degrees", "labels", "counts", "sizes"
        terms, degrees, steps, counts, sizes = (rice.unpacked(state[name]) for name in names)
        degrees, labels = degrees + 1, np.cumsum(steps + 1)
        labels -= np.append(0, labels)[np.cumsum(degrees) - degrees].repeat(degrees)
        words = state["spellings"].tobytes().decode().split("\n")[:-1]
        spellings = dict(zip(state["spelt"].tolist(), words, strict=True))
        keys = np.cumsum(terms).repeat(degrees) * LABELS + labels
        return cls(keys, counts + 1, sizes, spellings, float(state["level"][0]))


def worth(terms: Array, counts: Array) -> Array:
    """The loss that forgetting these edges would add, in as many texts again as have come.

    Ties are broken by the term's hash, so that a term goes from all its labels alike.
    """
    lots = ((terms >> 2) & 1023).astype(np.float32) / 4096
    return np.asarray((counts.astype(np.float32) - _DISCOUNT + lots) * _GAINS[kinds(terms)])


def padded(values: Array, size: int) -> Array:
    """An array by a label's number, with zeros for later labels up to at least this `size`."""
    return np.pad(values, (0, max(size - len(values), 0)))


def summed(first: Array, second: Array) -> Array:
    """The sum of two arrays by a label's number, either of which may end early."""
    return np.asarray(padded(first, len(second)) + padded(second, len(first)))
