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

PENDING_BITS = 4  # The precision that an episode keeps until a consolidation has seen it.

_FADE = 8.0  # The logarithm of how much less each further bit of an episode is worth.
_GUESSED = 2.5  # Bits by which an episode whose label is only inferred fades ahead of the others.


class ByImportance:
    """Bits go in rising order of log(importance) + chance g - 8 k, for an episode's k-th bit.

    g is Gumbel noise, fixed for each episode so that the odds do not compound from one eviction to
    the next.
    """

    def __init__(self, forgetting: ForgettingSettings, seed: int) -> None:
        self._settings, self._seed = forgetting, seed

    def __call__(self, context: Context, importance: Array) -> Array:
        settings = self._settings
        noise = -np.log(-np.log(fixed_chance(context.bank["id"], self._seed)))
        worth = np.log(importance) + settings.chance * noise
        worth -= _GUESSED * _FADE * (context.bank["inferred"] > 0)
        places = np.maximum(np.arange(MAX_BITS), settings.fewest_bits - 1)
        priorities: Array = worth[:, None] - _FADE * places
        priorities[spared(context.bank, settings), :PENDING_BITS] += MAX_BITS * _FADE
        return priorities


def spared(bank: EpisodicBank, settings: ForgettingSettings) -> Array:
    """Which episodes [n] stay finely coded: corrections, and a sample to quiz the readout."""
    fine = (bank["label"] > 0) & (bank["merged"] == 0) & (bank["bits"] >= PENDING_BITS)
    count = settings.spared * bank.nbytes / (PENDING_BITS * bank.plane_bytes + bank.row_bytes)
    share = min(count / bank.last_id, KEPT_BACK) * bank.holds_embeddings
    fine[fine] = bank.lots(np.flatnonzero(fine)) < share
    return np.asarray(fine | bank["corrected"])


EVICTIONS = Registry("eviction", {"importance": ByImportance}, ("forgetting", "seed"))
