"""Keeping to a budget that counts rows, as the field's protocols do, rather than bytes."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from sma.episodic.bank import EpisodicBank
from sma.forgetting.gists import merge
from sma.forgetting.settings import ForgettingSettings
from sma.storage.state import Array


def crowds(bank: EpisodicBank, total: int | None, each: int | None) -> Iterator[tuple[Array, int]]:
    """The rows of each label that has over `each`, then all if over `total`, with the excess."""
    for label in np.flatnonzero(np.bincount(bank["label"]) > each) if each else ():
        rows = np.flatnonzero(bank["label"] == label)
        yield rows, len(rows) - (each or 0)
    if total and len(bank) > total:
        yield np.arange(len(bank)), len(bank) - total


def thin(
    bank: EpisodicBank,
    total: int | None,
    each: int | None,
    priorities: Array,
    importance: Array,
    settings: ForgettingSettings,
) -> int:
    """Merge rows, and evict those that cannot merge. Returns by how many the bank has shrunk."""
    ids = bank["id"].copy()
    for rows, excess in crowds(bank, total, each):
        bank.remove(rows[(bank["aside"][rows] > 0) & ~bank["pinned"][rows]][:excess])
    if settings.gists and bank.holds_embeddings:
        for rows, excess in crowds(bank, total, each):
            free = (bank["label"] > 0) & (bank["concept"] > 0) & ~bank["pinned"]
            free &= ~bank["corrected"] & ~_questions(bank, settings.spared)
            if free[rows].any():
                own = importance[ids.searchsorted(bank["id"])]
                merge(bank, rows[free[rows]], excess, own, replace(settings, shed=0))
    for rows, excess in crowds(bank, total, each):
        rows = rows[~bank["pinned"][rows]]
        bank.remove(rows[np.argsort(priorities[ids.searchsorted(bank["id"][rows])])[:excess]])
    return len(ids) - len(bank)


def _questions(bank: EpisodicBank, share: float) -> Array:
    """Which episodes [n] stay whole to quiz the readout: a `share` of the rows, of all ages."""
    lots = bank.lots(np.arange(len(bank)))
    return np.asarray((bank["merged"] == 0) & (lots < share * len(bank) / bank.last_id))
