"""Making room: episodes fade in the order that a policy gives, then merge into gists, or go."""

from collections.abc import Iterator

import numpy as np

from sma._utils.arrays import group_order
from sma.episodic.bank import EpisodicBank
from sma.forgetting.policies import PENDING_BITS, spared
from sma.forgetting.settings import ForgettingSettings
from sma.semantic.concepts import Clusters
from sma.storage.codec import MAX_BITS
from sma.storage.state import Array

_LARGEST = 512  # Rows that are compared with each other at once.
# Times the usual importance: below the first an episode would only blur a gist, and so goes; above
# the second it stays whole.
_IDLE, _DEAR = 0.02, 4.0
# A concept that must merge rows loses at least this part, so that it seldom has to. Beside a text's
# terms its rows count for less, and it loses twice that.
_SHED = 0.12


def drop_aside(bank: EpisodicBank, nbytes: int) -> None:
    """Free up to `nbytes` of the episodes that are set aside, oldest first."""
    rows = np.flatnonzero((bank["aside"] > 0) & ~bank["pinned"])
    sizes = bank["bits"][rows] * bank.plane_bytes + bank.row_bytes + bank["text_bytes"][rows]
    bank.remove(rows[np.cumsum(sizes) - sizes < nbytes])


def forget(
    bank: EpisodicBank,
    nbytes: int,
    priorities: Array,
    importance: Array,
    settings: ForgettingSettings,
) -> None:
    """Free `nbytes`, or all that may be freed.

    Bits go in rising order of their `priorities`, [episodes] or [episodes, 8]. In the second case,
    labelled episodes merge into gists rather than lose their last bit, for as long as they can.
    """
    allowed = bank.nbytes - nbytes
    left = _bits_left(bank, nbytes, priorities, settings.fewest_bits)
    if settings.gists and priorities.ndim == 2 and bank.holds_embeddings:
        free = may_merge(bank) & ~spared(bank, settings)
        if count := int((free & (left < np.minimum(bank["bits"], settings.fewest_bits))).sum()):
            # Before any fading, since gists of finely coded episodes are much the better.
            ids = bank["id"].copy()
            usual = np.median(importance[free])
            idle = np.flatnonzero(free & (importance < _IDLE * usual))[:count]
            bank.remove(idle)
            if count > len(idle):
                rows = np.flatnonzero(np.delete(free & (importance < _DEAR * usual), idle))
                shed = _SHED * (2 if bank.total("text_bytes") else 1)
                merge(bank, rows, count - len(idle), np.delete(importance, idle), shed)
            priorities = priorities[ids.searchsorted(bank["id"])]
            left = _bits_left(bank, bank.nbytes - allowed, priorities, settings.fewest_bits)
    evicted = (left < settings.fewest_bits) & (left < bank["bits"])
    bank.coarsen(left)
    bank.remove(evicted)


def may_merge(bank: EpisodicBank) -> Array:
    settled = (bank["concept"] > 0) & (bank["id"] <= bank.consolidated_id)
    return np.asarray(settled & (bank["label"] > 0) & ~bank["pinned"] & ~bank["corrected"])


def _bits_left(bank: EpisodicBank, nbytes: int, priorities: Array, fewest: int) -> Array:
    """Whatever the priorities, pinned episodes lose nothing, and pending ones are never evicted."""
    protected = np.zeros(len(bank), np.int32)
    protected[bank.pending], protected[bank["pinned"]] = max(PENDING_BITS, fewest), MAX_BITS
    losable = np.maximum(bank["bits"] - protected, 0)
    rows = np.repeat(np.arange(len(bank)), losable)
    bits = bank["bits"][rows] - 1 - (np.arange(len(rows)) - (np.cumsum(losable) - losable)[rows])
    if priorities.ndim == 1:
        order = np.argsort(priorities[rows], kind="stable")
    else:  # A bit can only go after those that refine it.
        order = np.argsort(np.minimum.accumulate(priorities, axis=1)[rows, bits], kind="stable")
    savings = bank.plane_sizes[rows, bits] + (bits == 0) * (
        bank.row_bytes + bank["text_bytes"][rows]
    )
    lost = order[: np.cumsum(savings[order]).searchsorted(nbytes) + (nbytes > 0)]
    return np.asarray(bank["bits"] - np.bincount(rows[lost], minlength=len(bank)))


def crowds(bank: EpisodicBank, total: int | None, each: int | None) -> Iterator[tuple[Array, int]]:
    """Under a budget of rows: those of each label with over `each`, then all, with the excess."""
    for label in np.flatnonzero(np.bincount(bank["label"]) > each) if each else ():
        rows = np.flatnonzero(bank["label"] == label)
        yield rows, len(rows) - (each or 0)
    if total and len(bank) > total:
        yield np.arange(len(bank)), len(bank) - total


def thin(
    bank: EpisodicBank,
    limits: tuple[int | None, int | None],
    priorities: Array,
    importance: Array,
    settings: ForgettingSettings,
) -> None:
    """Keep to a budget of rows: drop what is set aside, merge, and evict what cannot merge."""
    ids, priorities = bank["id"].copy(), priorities.reshape(len(bank), -1)[:, 0]
    for rows, excess in crowds(bank, *limits):
        bank.remove(rows[(bank["aside"][rows] > 0) & ~bank["pinned"][rows]][:excess])
    for rows, excess in crowds(bank, *limits) if settings.gists and bank.holds_embeddings else ():
        asked = bank.lots(rows) < settings.spared * len(bank) / bank.last_id
        if len(free := rows[may_merge(bank)[rows] & ~(asked & (bank["merged"][rows] == 0))]):
            merge(bank, free, excess, importance[ids.searchsorted(bank["id"])], shed=0)
    for rows, excess in crowds(bank, *limits):
        rows = rows[~bank["pinned"][rows]]
        bank.remove(rows[np.argsort(priorities[ids.searchsorted(bank["id"][rows])])[:excess]])


def merge(bank: EpisodicBank, rows: Array, count: int, importance: Array, shed: float) -> None:
    """Merge `rows` until at least `count` of them have gone, or one is left in each concept.

    An episode's mass is its weight times one plus its importance. The concepts that shed rows are
    those that have most for the root of their mass. Each sheds at least the part `shed`.
    """
    rows = rows[group_order(bank["concept"][rows])]
    masses = (1 + bank["merged"][rows]) * importance[rows]
    _, homes, sizes = np.unique(bank["concept"][rows], return_inverse=True, return_counts=True)
    targets = _targets(sizes, np.bincount(homes, masses) ** 0.5, count, shed)
    if not (shedding := targets < sizes).any():
        return
    rows, masses = rows[shedding[homes]], masses[shedding[homes]]
    # A code gives back a shorter vector. At its true length, it weighs as a finer one does.
    points = bank.codec.decode(bank.code(rows)) / np.sqrt(bank.shrinkage(rows))[:, None]
    heirs, concepts = (
        np.arange(len(rows)),
        np.split(np.arange(len(rows)), sizes[shedding].cumsum()[:-1]),
    )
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
        lengths, own = gram.diagonal(), np.arange(len(live))
        costs = (lengths[:, None] + lengths - (gram + gram.T)) / (1 / masses[:, None] + 1 / masses)
        np.fill_diagonal(costs, np.inf)
        best = costs.argmin(axis=1)
        first = np.flatnonzero((best[best] == own) & (best > own))
        most = min(len(live) - keep, max(len(live) // 4, 1))
        first = first[np.argsort(costs[first, best[first]], kind="stable")[:most]]
        second = best[first]
        shares = masses[second] / (masses[first] + masses[second])
        gram[first] += shares[:, None] * (gram[second] - gram[first])
        gram[:, first] += shares * (gram[:, second] - gram[:, first])
        masses[first] += masses[second]
        heirs = np.arange(len(points))
        heirs[live[second]] = live[first]
        left = np.delete(own, second)
        groups, live, masses, gram = heirs[groups], live[left], masses[left], gram[left][:, left]
    return groups
