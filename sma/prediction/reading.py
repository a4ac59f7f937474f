"""The edges that some texts light, from their terms into contending labels, and their messages."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from sma._utils.arrays import fixed_chance, spans
from sma.prediction.view import Contenders, View
from sma.semantic.terms import padded, summed, worth
from sma.semantic.words import PAIR, PIECE, Words, kinds
from sma.storage.state import Array

EDGE_FEATURES, LABEL_FEATURES = 9, 2

_SMOOTHING = 2.0  # The 2 in the fixed message.
_WEIGHTS = 1, 1, 0.7  # By kind of term. The pieces of a word say much the same.
_PLENTY = 0.4  # What a term sends on average, for a factor of e in its label's texts.
_CELLS = 2**18  # Pairs of a term and a contender at once.


class Lit(NamedTuple):
    """The e edges from the terms of some queries to their n contenders.

    Attributes:
        targets: The contender [e] that each leads to, ascending.
        terms: The term [e] that it leads from.
        features: [e, 9], which hold only counts. The first is the fixed message.
        scales: [n]: one over the root of the number of its query's known terms, or 0 for none.
        label_features: [n, 2]: how many texts its label has had, and how many terms in each.
    """

    targets: Array
    terms: Array
    features: Array
    scales: Array
    label_features: Array

    @property
    def fixed(self) -> Array:
        """The scaled sum [n] of the fixed messages."""
        return np.bincount(self.targets, self.features[:, 0], len(self.scales)) * self.scales


class Reading:
    """Some texts, and the graph's edges from their terms.

    An edge of count n, from a term that has edges to k labels, into a label with the part s of all
    texts, sends log(1 + n / (2 k s)). That is the odds of the label given the term against its odds
    beforehand, with Witten and Bell's smoothing: a term that many labels have says little.

    If the texts are of `held` out episodes with these labels, each is taken out of the counts.
    `lengths` are the texts' numbers of terms, and `sizes` the labels' numbers of texts.
    """

    def __init__(self, view: View, texts: Sequence[str], held: Array | None = None) -> None:
        self.words = words = Words(texts)
        wanted, which = np.unique(words.terms, return_inverse=True)
        stored, size = view.graph.terms, view.label_count
        edges = stored.among(wanted).joined(view.new_terms.among(wanted))
        labels = edges.labels
        if view.model.settings.edges == "shuffled":
            labels = 1 + (labels + (fixed_chance(edges.terms, 0) * size).astype(int)) % (size - 1)
        starts = np.append(edges.terms.searchsorted(wanted), len(edges))
        counts = edges.counts.astype(np.float32)
        self._counts = sparse.csr_array((counts, labels, starts), (len(wanted), size))
        self._counts.sort_indices()
        self._totals = self._counts.sum(axis=1)[which]
        self._degrees = np.diff(starts).astype(np.float32)[which]

        if held is not None and len(which):
            before = self._counts[which, held[words.owners]]
            # An edge that would be too weak without this text would have been forgotten.
            stays = (before > 1) & (worth(words.terms, before - 1) > stored.level)
            self._left = (before - 1) * stays
            self._totals -= before - self._left
            self._degrees -= (before > 0) & (self._left == 0)
        known = self._totals > 0
        self._places = np.flatnonzero(known)  # Among the `words.terms`.
        self._starts = words.owners[self._places].searchsorted(np.arange(len(texts) + 1))
        self._which, self._held = which, held
        self._weights = np.array(_WEIGHTS, np.float32)[kinds(words.terms)]
        masses = np.bincount(words.owners, self._weights * known, len(texts))
        self.lengths = np.bincount(words.owners, self._weights, len(texts))
        self._scales = ((masses > 0) / np.sqrt(masses.clip(0.1))).astype(np.float32)

        self.sizes = padded(edges.sizes, size).astype(np.float32)
        masses = padded(summed(stored.masses, view.new_terms.masses), size)
        ratios = _log_ratio(self.sizes), _log_ratio(masses / self.sizes.clip(1))
        self._label_features = np.column_stack(ratios).astype(np.float32)

    @classmethod
    def of(cls, view: View, contenders: Contenders) -> "tuple[Reading, Array] | None":
        """Read the texts that are in a close call. Also give each pair's number [n] among them."""
        if contenders.texts is None or not view.has_terms:
            return None
        asked, askers = np.unique(contenders.askers, return_inverse=True)
        held = None if view.held_labels is None else view.held_labels[asked]
        return cls(view, [contenders.texts[number] for number in asked.tolist()], held), askers

    def lit(self, askers: Array, labels: Array) -> Lit:
        """The edges into contenders [n], which are pairs of a text's number and a label."""
        starts, ends = self._starts[askers], self._starts[askers + 1]
        targets = np.arange(len(askers)).repeat(ends - starts)
        places = self._places[spans(starts, ends)]
        counts, sizes = np.zeros(0, np.float32), self.sizes[labels]
        if len(places):
            counts = self._counts[self._which[places], labels[targets]]
            if self._held is not None:
                is_answer = labels == self._held[askers]
                counts = np.where(is_answer[targets], self._left[places], counts)
        present = np.flatnonzero(counts > 0)
        targets, places, counts = targets[present], places[present], counts[present]
        terms, rates = self.words.terms[places], counts / sizes.clip(1)[targets]
        totals, degrees = self._totals[places], self._degrees[places]
        features = [
            np.log1p(rates / degrees * (self.sizes.sum() / _SMOOTHING)) * self._weights[places],
            np.log(counts),
            counts / (totals + 2),
            np.log(totals),
            np.log(degrees),
            rates,
            self._label_features[labels, 0][targets],
            kinds(terms) == PAIR,
            kinds(terms) == PIECE,
        ]
        by_edge = np.array(features, np.float32).T
        return Lit(targets, terms, by_edge, self._scales[askers], self._label_features[labels])

    def in_parts(self, askers: Array, labels: Array) -> Iterator[Lit]:
        """What `lit` gives, for some of the contenders at a time."""
        count = int(np.diff(self._starts)[askers].sum()) // _CELLS + 1
        return map(self.lit, np.array_split(askers, count), np.array_split(labels, count))

    def evened(self, askers: Array, labels: Array) -> Array:
        """The fixed messages [n], less what a label gains just by having had many texts."""
        fixed = np.concatenate([lit.fixed for lit in self.in_parts(askers, labels)])
        scales = self._scales[askers]
        plenty = np.log(self.sizes[labels].clip(1)) * (scales > 0) / scales.clip(1e-3)
        return np.asarray(fixed - _PLENTY * plenty)


def _log_ratio(values: Array) -> Array:
    """The log of each value's ratio to the mean of those that are not 0."""
    return np.asarray(np.log((values + 1) / (values.sum() / max(np.count_nonzero(values), 1) + 1)))
