"""Making room: weighing the episodes, and taking bits in the order that a policy gives."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from sma._utils.errors import require
from sma._utils.names import short_name
from sma.episodic.bank import EpisodicBank
from sma.forgetting.gists import merge
from sma.forgetting.policies import spared
from sma.forgetting.settings import ForgettingSettings
from sma.forgetting.signals import SIGNALS
from sma.semantic.graph import SemanticGraph
from sma.storage.codec import MAX_BITS
from sma.storage.state import Array


class Importance:
    """The weighted sum of the signals. One with a parameter called `graph` is given that too."""

    def __init__(self, settings: ForgettingSettings) -> None:
        built = SIGNALS.build_all(list(settings.signals), settings.signal_settings)
        self._least = settings.least_importance
        self._signals = [
            (name, weight, signal := built[short_name(name)], _sees_graph(signal))
            for name, weight in settings.signals.items()
            if weight
        ]

    def __call__(self, bank: EpisodicBank, graph: SemanticGraph) -> Array:
        total = np.full(len(bank), self._least)
        for name, weight, signal, sees_graph in self._signals:
            values = np.asarray(signal(bank, graph=graph) if sees_graph else signal(bank))
            valid = values.shape == total.shape and ((values >= 0) & (values <= 1)).all()
            require(valid, f"The signal {name} must give each episode a value from 0 to 1.")
            total += weight * values
        return total


def _sees_graph(signal: Callable[..., Any]) -> bool:
    return "graph" in inspect.signature(signal).parameters


def drop_aside(bank: EpisodicBank, nbytes: int) -> int:
    """Free up to `nbytes` of the episodes that are set aside, oldest first. Returns how many."""
    rows = np.flatnonzero((bank["aside"] > 0) & ~bank["pinned"])
    sizes = bank["bits"][rows] * bank.plane_bytes + bank.row_bytes + bank["text_bytes"][rows]
    rows = rows[np.cumsum(sizes) - sizes < nbytes]
    bank.remove(rows)
    return len(rows)


def forget(
    bank: EpisodicBank,
    nbytes: int,
    priorities: Array,
    importance: Array,
    settings: ForgettingSettings,
) -> int:
    """Free `nbytes`, or all that may be freed, and return by how many rows the bank has shrunk.

    Bits go in rising order of their `priorities`, [episodes] or [episodes, 8]. In the second case,
    labelled episodes merge into gists rather than lose their last bit, for as long as they can.
    """
    size, allowed = len(bank), bank.nbytes - nbytes
    left = _bits_left(bank, nbytes, priorities, settings)
    if settings.gists and priorities.ndim == 2 and bank.holds_embeddings:
        free = (bank["label"] > 0) & (bank["concept"] > 0) & ~bank["pinned"]
        free &= (bank["id"] <= bank.consolidated_id) & ~spared(bank, settings)
        if count := int((free & (left < np.minimum(bank["bits"], settings.fewest_bits))).sum()):
            # Before any fading, since gists of finely coded episodes are much the better.
            ids = bank["id"].copy()
            merge(bank, np.flatnonzero(free), count, importance, settings)
            priorities = priorities[np.searchsorted(ids, bank["id"])]
            left = _bits_left(bank, bank.nbytes - allowed, priorities, settings)
    evicted = (left < settings.fewest_bits) & (left < bank["bits"])
    bank.coarsen(left)
    bank.remove(evicted)
    return size - len(bank)


def _bits_left(
    bank: EpisodicBank, nbytes: int, priorities: Array, settings: ForgettingSettings
) -> Array:
    """Whatever the priorities, pinned episodes lose nothing, and pending ones are never evicted."""
    protected = np.where(bank["pinned"], MAX_BITS, 0)
    protected[bank.pending] = np.maximum(
        protected[bank.pending], max(settings.pending_bits, settings.fewest_bits)
    )
    losable = np.maximum(bank["bits"] - protected, 0)
    rows = np.repeat(np.arange(len(bank)), losable)
    bits = bank["bits"][rows] - 1 - (np.arange(len(rows)) - (np.cumsum(losable) - losable)[rows])
    # A bit can only go after those that refine it.
    own = priorities[rows] if priorities.ndim == 1 else _falling(priorities)[rows, bits]
    rest = (bits == 0) * (bank.row_bytes + bank["text_bytes"][rows])
    savings = bank.plane_sizes[rows, bits] + rest
    order = np.argsort(own, kind="stable")
    lost = order[: np.searchsorted(np.cumsum(savings[order]), nbytes) + (nbytes > 0)]
    return np.asarray(bank["bits"] - np.bincount(rows[lost], minlength=len(bank)))


def _falling(priorities: Array) -> Array:
    return np.minimum.accumulate(priorities, axis=1)
