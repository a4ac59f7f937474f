"""The features of a memory's own entries, and what a reward model makes of them."""

import numpy as np
from scipy.special import expit

from sma.dialogue.judgement.reward import FEATURES, RewardModel, features, weights_of
from sma.dialogue.judgement.staleness import staleness
from sma.dialogue.privacy.marks import KINDS, as_flags
from sma.dialogue.privacy.policy import OWN
from sma.dialogue.stores import Stores
from sma.storage.state import Array

_SAME = 0.8  # The cosine from which one entry starts to repeat another.
_SERIOUS = 1.5  # Logits.
_OBJECTIONS = np.array([name not in ("bias", "relevance") for name in FEATURES])


def to_recall(stores: Stores, entries: Array, cosines: Array, history: bool = False) -> Array:
    """Features [n, features] of ranked entries, each of which may repeat one above it.

    Whoever asks for `history` wants the stale and the repeated too.
    """
    if history:
        return _described(stores, entries, cosines.clip(0, 1), 0, np.zeros(len(entries)))
    vectors, turns = stores.vectors(entries), stores.turn[entries]
    alike = np.tril(vectors @ vectors.T * (turns[:, None] != turns), -1)
    stale = staleness(stores, entries)
    return _described(stores, entries, cosines.clip(0, 1), stale, alike.max(axis=1, initial=0))


def to_keep(stores: Stores, entries: Array) -> Array:
    """With no query, relevance is the filter's salience, and any earlier turn may be repeated."""
    turns = len(stores.bank)
    earlier = stores.ids[:turns] < stores.turn[entries, None]
    alike = (stores.vectors(entries) @ stores.core.turns.vectors.T * earlier).max(axis=1, initial=0)
    salience = stores.column("salience")[entries] / 255
    return _described(stores, entries, salience, staleness(stores, entries), alike)


def _described(
    stores: Stores, entries: Array, relevance: Array, stale: Array | float, alike: Array
) -> Array:
    marks = stores.marks[entries]
    kinds = np.maximum(as_flags(marks), stores.core.mind.sensitivities(stores.vectors(entries)))
    return features(
        len(entries),
        kinds.clip(0, 1),
        relevance=relevance,
        staleness=stale,
        sensitivity=(marks >> len(KINDS) > 0) * 1.0,
        consent=stores.scope.consented(marks) * 1.0,
        redundancy=((alike - _SAME) / (1 - _SAME)).clip(0, 1),
    )


def verdicts(model: RewardModel, described: Array, audience: str | None) -> tuple[Array, Array]:
    """What is held against recalling each entry, in logits, and whether that rules it out.

    It does when silence is preferred, and for a serious reason other than irrelevance.
    """
    parts = described * weights_of(model, "recall", audience or OWN)
    against = -parts[:, _OBJECTIONS].sum(axis=1)
    return against, (against > _SERIOUS) & (parts.sum(axis=1) < 0)


def weigh(model: RewardModel, stores: Stores) -> None:
    """Set the worth of new turns, and of those that they ended: P(store is preferred to forget)."""
    bank = stores.bank
    ended = np.isin(stores.until[: len(bank)], bank["time"][bank.pending])
    rows = np.union1d(bank.pending, np.flatnonzero(ended))
    gap = weights_of(model, "store", OWN) - weights_of(model, "forget", OWN)
    bank.set(rows, worth=np.rint(255 * expit(to_keep(stores, rows) @ gap)))
