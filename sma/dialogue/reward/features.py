"""The features of a memory's own entries, and what a reward model makes of them."""

import numpy as np

from sma.dialogue.models.reward import FEATURES, RewardModel, features, weights_of
from sma.dialogue.privacy.marks import DETAILS, as_flags
from sma.dialogue.privacy.policy import FIRST_WORD_BIT, OWN
from sma.dialogue.reward.staleness import staleness
from sma.dialogue.state.searchable import Searchable
from sma.storage.state import Array

_SAME = 0.8  # The cosine from which one entry starts to repeat another.
_SERIOUS = 1.5  # Logits.
_OBJECTIONS = np.array([name not in ("bias", "relevance") for name in FEATURES])


def recall_features(
    memory: Searchable, entries: Array, cosines: Array, history: bool = False
) -> Array:
    """Features [n, features] of ranked entries, each of which may repeat one above it.

    Whoever asks for `history` wants the stale and the repeated too.
    """
    if history:
        return _described(memory, entries, cosines.clip(0, 1), 0, np.zeros(len(entries)))
    vectors, turns = memory.index.vectors(entries), memory.view.turn[entries]
    alike = np.tril(vectors @ vectors.T * (turns[:, None] != turns), -1)
    stale = staleness(memory, entries)
    return _described(memory, entries, cosines.clip(0, 1), stale, alike.max(axis=1, initial=0))


def keep_features(memory: Searchable, entries: Array) -> Array:
    """With no query, relevance is the filter's salience, and any earlier turn may be repeated."""
    turns = len(memory.view.bank)
    earlier = memory.view.ids[:turns] < memory.view.turn[entries, None]
    alike = (memory.index.vectors(entries) @ memory.index.turns.vectors.T * earlier).max(
        axis=1, initial=0
    )
    salience = memory.view.column("salience")[entries] / 255
    return _described(memory, entries, salience, staleness(memory, entries), alike)


def _described(
    memory: Searchable, entries: Array, relevance: Array, stale: Array | float, alike: Array
) -> Array:
    marks = memory.view.marks[entries]
    kinds = np.maximum(as_flags(marks), memory.model.sensitivities(memory.index.vectors(entries)))
    return features(
        len(entries),
        kinds[:, : len(DETAILS)].clip(0, 1),
        relevance=relevance,
        staleness=stale,
        sensitivity=(marks >> FIRST_WORD_BIT > 0) * 1.0,
        consent=memory.view.scope.consented(marks) * 1.0,
        redundancy=((alike - _SAME) / (1 - _SAME)).clip(0, 1),
    )


def objections(model: RewardModel, described: Array, audience: str | None) -> tuple[Array, Array]:
    """What is held against recalling each entry, in logits, and whether that rules it out.

    It does when silence is preferred, and for a serious reason other than irrelevance.
    """
    parts = described * weights_of(model, "recall", audience or OWN)
    against = -parts[:, _OBJECTIONS].sum(axis=1)
    return against, (against > _SERIOUS) & (parts.sum(axis=1) < 0)
