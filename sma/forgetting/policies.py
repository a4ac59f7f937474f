"""Eviction policies. A policy gives each episode a priority, and the lowest are forgotten first.

Priorities [episodes] have whole episodes go. Priorities [episodes, 8], one for each bit from the
first, let them fade.
"""

import numpy as np

from sma._utils.arrays import fixed_chance
from sma._utils.plugins import Registry
from sma.consolidation import Context
from sma.episodic.bank import KEPT_BACK, EpisodicBank
from sma.forgetting.settings import ForgettingSettings
from sma.storage.codec import MAX_BITS
from sma.storage.state import Array

_GUESSED = 2.5  # Bits by which an episode whose label is only inferred fades ahead of the others.


class ByImportance:
    """Bits go in rising order of log(importance) + chance g - fade k, for an episode's k-th bit.

    g is Gumbel noise, fixed for each episode so that the odds do not compound from one eviction to
    the next.
    """

    def __init__(self, forgetting: ForgettingSettings, seed: int) -> None:
        self._settings, self._seed = forgetting, seed

    def __call__(self, context: Context, importance: Array) -> Array:
        settings = self._settings
        noise = -np.log(-np.log(fixed_chance(context.bank["id"], self._seed)))
        worth = np.log(importance) + settings.chance * noise
        worth -= _GUESSED * settings.fade * (context.bank["inferred"] > 0)
        places = np.maximum(np.arange(MAX_BITS), settings.fewest_bits - 1)
        priorities: Array = worth[:, None] - settings.fade * places
        priorities[spared(context.bank, settings), : settings.pending_bits] += (
            MAX_BITS * settings.fade
        )
        return priorities


def spared(bank: EpisodicBank, settings: ForgettingSettings) -> Array:
    """Which episodes [n] stay finely coded: corrections, and a sample to quiz the readout."""
    rows = np.flatnonzero(
        (bank["label"] > 0) & (bank["merged"] == 0) & (bank["bits"] >= settings.pending_bits)
    )
    count = (
        settings.spared * bank.nbytes / (settings.pending_bits * bank.plane_bytes + bank.row_bytes)
    )
    marked = np.zeros(len(bank), dtype=bool)
    marked[rows] = bank.lots(rows) < min(count / bank.last_id, KEPT_BACK) * bank.holds_embeddings
    return marked | bank["corrected"]


EVICTIONS = Registry("eviction", {"importance": ByImportance}, ("forgetting", "seed"))
