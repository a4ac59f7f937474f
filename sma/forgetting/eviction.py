"""Making room: episodes fade in the order that a policy gives, then merge into gists, or go.

Terms' edges vie with them in one currency: the loss that forgetting would add, for each byte freed.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from sma._utils.arrays import fixed_chance, group_order, rank_in_group
from sma._utils.plugins import Registry
from sma.consolidation import Context
from sma.episodic.bank import KEPT_BACK, EpisodicBank
from sma.forgetting.settings import ForgettingSettings
from sma.semantic.concepts import Clusters
from sma.semantic.graph import SemanticGraph
from sma.semantic.terms import worth
from sma.storage.codec import MAX_BITS
from sma.storage.state import Array

PENDING_BITS = 4  # The precision that an episode keeps until a consolidation has seen it.

_FADE = 8.0  # The logarithm of how much less each further bit of an episode is worth.
_GUESSED = 2.5  # Bits by which an episode whose label is only inferred fades ahead of the others.
_ROW_LOSS = 1.2  # In the units of an edge's `worth`.
_LARGEST = 512  # Rows that are compared with each other at once.
_IDLE, _DEAR = 0.02, 4.0  # Times the usual importance: below, an episode goes; above, it is whole.
_SHED = 0.12  # The least part of its rows that a concept merges, so that it seldom has to.


class ByImportance:
    """Bits go in rising order of log(importance) + chance g - 8 k, for an episode's k-th bit.

    g is Gumbel noise, fixed for each episode so that the odds do not compound over evictions.
    """

    def __init__(self, forgetting: ForgettingSettings, seed: int) -> None:
        self._settings, self._seed = forgetting, seed

    def __call__(self, context: Context, importance: Array) -> Array:
        bank, settings = context.bank, self._settings
        noise = -np.log(-np.log(fixed_chance(bank["id"], self._seed)))
        values = np.log(importance) + settings.chance * noise
        values -= _GUESSED * _FADE * (bank["inferred"] > 0)
        places = np.maximum(np.arange(MAX_BITS), _fewest_bits(bank, settings) - 1)
        priorities: Array = values[:, None] - _FADE * places
        priorities[_spared(bank, settings), :PENDING_BITS] += MAX_BITS * _FADE
        return priorities


EVICTIONS = Registry("eviction", {"importance": ByImportance}, ("forgetting", "seed"))


def _fewest_bits(bank: EpisodicBank, settings: ForgettingSettings) -> int:
    """Gists of 2 bits are more accurate than twice as many of 1 bit, which wear as they merge.

    But a gist has no text, so episodes that have texts fade as far as they may.
    """
    merges = settings.gists and bank.holds_embeddings and bank["label"].any()
    return max(settings.fewest_bits, 2 if merges and not bank.total("text_bytes") else 1)


def _spared(bank: EpisodicBank, settings: ForgettingSettings) -> Array:
    """Which episodes [n] stay finely coded: corrections, and a sample to quiz the readout."""
    fine = (bank["label"] > 0) & (bank["merged"] == 0) & (bank["bits"] >= PENDING_BITS)
    count = settings.spared * bank.nbytes / (PENDING_BITS * bank.plane_bytes + bank.row_bytes)
    share = min(count / max(bank.last_id, 1), KEPT_BACK) * bank.holds_embeddings
    fine[fine] = bank.lots(np.flatnonzero(fine)) < share
    return np.asarray(fine | bank["corrected"])


def _may_merge(bank: EpisodicBank) -> Array:
    settled = (bank["concept"] > 0) & (bank["id"] <= bank.consolidated_id)
    return np.asarray(settled & (bank["label"] > 0) & ~bank["pinned"] & ~bank["corrected"])


def drop_aside(bank: EpisodicBank, nbytes: int) -> None:
    """Free up to `nbytes` of the episodes that are set aside, oldest first."""
    rows = np.flatnonzero((bank["aside"] > 0) & ~bank["pinned"])
    sizes = bank["bits"][rows] * bank.plane_bytes + bank.row_bytes + bank["text_bytes"][rows]
    bank.remove(rows[np.cumsum(sizes) - sizes < nbytes])


def crowds(bank: EpisodicBank, total: int | None, each: int | None) -> Iterator[tuple[Array, int]]:
    """Yield the rows of each label with over `each`, then all if over `total`, with the excess."""
    if each:
        for label in np.flatnonzero(np.bincount(bank["label"]) > each):
            rows = np.flatnonzero(bank["label"] == label)
            yield rows, len(rows) - each
    if total and len(bank) > total:
        yield np.arange(len(bank)), len(bank) - total


@dataclass
class Forgetting:
    """A round of forgetting, by the `importance` and `priorities` of the episodes with `ids` [n].

    The lowest priority goes first. With priorities [n], episodes go whole. With [n, 8], one for
    each bit from the first, they fade, and the labelled merge rather than lose their last bit.
    """

    bank: EpisodicBank
    graph: SemanticGraph
    settings: ForgettingSettings
    ids: Array
    importance: Array
    priorities: Array

    def _left(self, values: Array) -> Array:
        """Of the `values` [n, ...], those of the episodes that are still in the bank."""
        if len(self.bank) == len(self.ids):
            return values
        return values[self.ids.searchsorted(self.bank["id"])]

    def free_edges(self, nbytes: int) -> None:
        """Of `nbytes` that must be freed, free the part for which terms' edges are worth least.

        The bank's finer bits and unlabelled episodes are worth less than any edge. Then its rows
        vie with them. Each gives its concept a direction, and a concept of m examples and k rows
        loses about 1.2 m / k, so its k-th row is worth 1.2 m / (k (k - 1)).
        """
        bank, terms = self.bank, self.graph.terms
        fewest = _fewest_bits(bank, self.settings)
        losable = ~_spared(bank, self.settings) & ~bank["pinned"]
        least = np.where(bank["id"] > bank.consolidated_id, PENDING_BITS, fewest)
        bits = np.minimum(bank["bits"], least)
        sizes = bits * bank.plane_bytes + bank.row_bytes + bank["text_bytes"]
        cheap = (bank["bits"] - bits) * bank.plane_bytes
        cheap += sizes * ((bank["label"] == 0) & (bank["concept"] > 0))
        nbytes -= int(cheap[losable].sum())
        if nbytes <= 0:
            return

        rows = np.flatnonzero(_may_merge(bank) & losable)
        homes, ranks = bank["concept"][rows], rank_in_group(bank["concept"][rows])
        weights = self.importance[rows] * len(rows) / (self.importance[rows].sum() + 1e-30)
        masses = np.bincount(homes, (1 + bank["merged"][rows]) * weights)[homes]
        row_bytes = sizes[rows].sum() / max(len(rows), 1)
        row_worths = np.sort(_ROW_LOSS * masses / (ranks * (ranks + 1.0) + 1e-3) / row_bytes)

        worths, edge_bytes = worth(terms.terms, terms.counts), terms.nbytes / len(terms)
        most = min(int(nbytes / edge_bytes) + 1, len(terms))
        lowest = np.sort(np.partition(worths, most - 1)[:most]) / edge_bytes
        freed = np.arange(most) * edge_bytes + row_worths.searchsorted(lowest) * row_bytes
        self.drop_edges(int(freed.searchsorted(nbytes)))

    def drop_edges(self, count: int) -> None:
        """Drop the edges of least worth, or any if there are no signals of importance."""
        terms = self.graph.terms
        if count and any(self.settings.signals.values()):
            self.graph.terms = terms.thinned(worth(terms.terms, terms.counts), count)
        elif count:
            lots = fixed_chance(terms.keys, self.bank.last_id)
            self.graph.terms = replace(terms.thinned(lots, count), level=0)

    def free_episodes(self, nbytes: int) -> None:
        """Free `nbytes`, or all that may be freed."""
        bank, fewest = self.bank, _fewest_bits(self.bank, self.settings)
        allowed, bits = bank.nbytes - nbytes, self._bits_left(nbytes)
        if self.settings.gists and self.priorities.ndim == 2 and bank.holds_embeddings:
            free = _may_merge(bank) & ~_spared(bank, self.settings)
            doomed = int((free & (bits < np.minimum(bank["bits"], fewest))).sum())
            if doomed:  # Before any fading, since gists of finely coded episodes are much better.
                usual = np.median(self.importance[free])
                idle = np.flatnonzero(free & (self.importance < _IDLE * usual))[:doomed]
                bank.remove(idle)  # They would only blur a gist.
                if doomed > len(idle):
                    rows = np.flatnonzero(self._left(free & (self.importance < _DEAR * usual)))
                    shed = _SHED * (2 if bank.total("text_bytes") else 1)  # Terms make up for it.
                    merge(bank, rows, doomed - len(idle), self._left(self.importance), shed)
                bits = self._bits_left(bank.nbytes - allowed)
        evicted = (bits < fewest) & (bits < bank["bits"])
        bank.coarsen(bits)
        bank.remove(evicted)

    def _bits_left(self, nbytes: int) -> Array:
        """The bits [n] left once `nbytes` are freed. Pinned episodes keep all, pending ones 4."""
        bank, priorities = self.bank, self._left(self.priorities)
        protected = np.zeros(len(bank), np.int32)
        protected[bank.pending] = max(PENDING_BITS, self.settings.fewest_bits)
        protected[bank["pinned"]] = MAX_BITS
        losable = np.maximum(bank["bits"] - protected, 0)
        rows = np.repeat(np.arange(len(bank)), losable)  # With `bits`, each bit that may go.
        bits = (bank["bits"] - 1 + np.cumsum(losable) - losable)[rows] - np.arange(len(rows))
        if priorities.ndim == 1:
            order = np.argsort(priorities[rows], kind="stable")
        else:  # A bit can only go after those that refine it.
            order = np.argsort(np.minimum.accumulate(priorities, axis=1)[rows, bits], kind="stable")
        with_last_bit = (bits == 0) * (bank.row_bytes + bank["text_bytes"][rows])
        savings = bank.plane_sizes[rows, bits] + with_last_bit
        lost = order[: np.cumsum(savings[order]).searchsorted(nbytes) + (nbytes > 0)]
        return np.asarray(bank["bits"] - np.bincount(rows[lost], minlength=len(bank)))

    def thin(self, limits: tuple[int | None, int | None]) -> None:
        """Keep to a budget of rows: drop what is set aside, merge, and evict what cannot merge."""
        bank, settings = self.bank, self.settings
        for rows, excess in crowds(bank, *limits):
            bank.remove(rows[(bank["aside"][rows] > 0) & ~bank["pinned"][rows]][:excess])
        for rows, excess in crowds(bank, *limits):
            asked = bank.lots(rows) < settings.spared * len(bank) / bank.last_id
            free = rows[_may_merge(bank)[rows] & ~(asked & (bank["merged"][rows] == 0))]
            if settings.gists and bank.holds_embeddings and len(free):
                merge(bank, free, excess, self._left(self.importance), shed=0)
        for rows, excess in crowds(bank, *limits):
            rows = rows[~bank["pinned"][rows]]
            priorities = self._left(self.priorities).reshape(len(bank), -1)[rows, 0]
            bank.remove(rows[np.argsort(priorities)[:excess]])


def merge(bank: EpisodicBank, rows: Array, count: int, importance: Array, shed: float) -> None:
    """Merge `rows` until at least `count` of them have gone, or one is left in each concept.

    An episode's mass is its examples times its importance. The concepts that shed rows are
    those that have most for the root of their mass. Each sheds at least the part `shed`.
    """
    rows = rows[group_order(bank["concept"][rows])]
    masses = (1 + bank["merged"][rows]) * importance[rows]
    _, homes, sizes = np.unique(bank["concept"][rows], return_inverse=True, return_counts=True)
    targets = _targets(sizes, np.bincount(homes, masses) ** 0.5, count, shed)
    shedding = targets < sizes
    if not shedding.any():
        return
    rows, masses = rows[shedding[homes]], masses[shedding[homes]]
    # A code gives back a shorter vector. At its true length, it weighs as a finer one does.
    points = bank.codec.decode(bank.code(rows)) / np.sqrt(bank.shrinkage(rows))[:, None]
    heirs = np.arange(len(rows))
    concepts = np.split(heirs.copy(), sizes[shedding].cumsum()[:-1])
    for members, target in zip(concepts, targets[shedding], strict=True):
        pieces = np.array_split(members, -(-len(members) // _LARGEST))
        for piece in pieces:
            heirs[piece] = piece[ward(points[piece], masses[piece], max(target // len(pieces), 1))]

    # Each gist is written over its oldest member.
    merging = np.flatnonzero(np.bincount(heirs)[heirs] > 1)
    rows, (gists, which) = rows[merging], np.unique(rows[heirs[merging]], return_inverse=True)
    means, counts, _ = Clusters.of(points[merging], which, 1 + bank["merged"][rows])
    bits, uses = np.zeros((2, len(gists)), int)
    np.maximum.at(bits, which, bank["bits"][rows])
    np.maximum.at(uses, which, bank["uses"][rows])
    bank.write(gists, bank.anchor_vectors(gists) + means, bits)
    bank.set(gists, merged=counts - 1, uses=uses)
    bank.set_texts(gists, [""] * len(gists))
    bank.remove(np.setdiff1d(rows, gists))


def _targets(sizes: Array, claims: Array, count: int, shed: float) -> Array:
    """How many rows each concept keeps: those over some level for their claims fall below it."""
    low, high = 0.0, float((sizes / claims).max())
    targets = np.ones_like(sizes)
    for _ in range(20):
        level = (low + high) / 2
        lowered = np.maximum((1 - shed) * level * claims, 1).astype(int)
        tried = np.where(sizes > level * claims, lowered, sizes)
        if (sizes - tried).sum() >= count:
            low, targets = level, tried
        else:
            high = level
    return targets


def ward(points: Array, masses: Array, keep: int) -> Array:
    """Ward's clustering into `keep` groups. Gives each point the number of its group's first.

    Merging two groups costs m1 m2 / (m1 + m2) times their squared distance. In each round, the
    cheapest of the pairs that are each other's best are merged.
    """
    points = points - points.mean(axis=0)
    gram, masses = points @ points.T, masses.astype(np.float32)
    groups, live = np.arange(len(points)), np.arange(len(points))
    while len(live) > keep:
        lengths, places = gram.diagonal(), np.arange(len(live))
        costs = (lengths[:, None] + lengths - (gram + gram.T)) / (1 / masses[:, None] + 1 / masses)
        np.fill_diagonal(costs, np.inf)
        best = costs.argmin(axis=1)
        first = np.flatnonzero((best[best] == places) & (best > places))
        most = min(len(live) - keep, max(len(live) // 4, 1))
        first = first[np.argsort(costs[first, best[first]], kind="stable")[:most]]
        second = best[first]
        shares = masses[second] / (masses[first] + masses[second])
        gram[first] += shares[:, None] * (gram[second] - gram[first])
        gram[:, first] += shares * (gram[:, second] - gram[:, first])
        masses[first] += masses[second]
        heirs = np.arange(len(points))
        heirs[live[second]] = live[first]
        left = np.delete(places, second)
        groups, live, masses, gram = heirs[groups], live[left], masses[left], gram[left][:, left]
    return groups
