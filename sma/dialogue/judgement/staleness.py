"""How likely an entry is to be out of date, though no statement was found to end it."""

import numpy as np

from sma.dialogue.cues import parse
from sma.dialogue.stores import Stores
from sma.dialogue.words import terms
from sma.storage.state import Array

_NEAREST, _LEAST_COSINE = 8, 0.3
_MENTIONED = 0.5  # Of the weight of a term that is given up.


def staleness(stores: Stores, entries: Array) -> Array:
    """1 for what has ended, and else the highest cosine x rarity of a later statement's term.

    The term must be the entry's too. It counts most if the statement gives it up: "I used to
    like *opera*". Its rarity is sqrt(2 / n), for a term of n nodes, and at most 1.
    """
    told, speakers = np.flatnonzero(stores.known & (stores.kind > 0)), stores.column("speaker")
    cosines = stores.vectors(entries) @ stores.vectors(told).T
    cosines *= (stores.times[told] > stores.times[entries, None]) & (
        stores.turn[told] != stores.turn[entries, None]
    )
    # What an assistant said may be outdated by any user, and what a user said only by them.
    users = np.append(stores.bank["users"], np.ones(len(stores.nodes), bool))[entries]
    cosines *= (speakers[told] == speakers[entries, None]) | ~users[:, None]
    spread, stale = stores.core.nodes.terms.spread, 1.0 * ~np.isnan(stores.until[entries])
    for place, nearest in enumerate(np.argsort(-cosines, axis=1)[:, :_NEAREST]):
        if not len(near := nearest[cosines[place, nearest] >= _LEAST_COSINE]):
            continue
        own = set(terms(stores.text(entries[place])[:2000]))
        for later, cosine in zip(told[near], cosines[place, near], strict=True):
            said = parse(stores.text(later))
            for shared, weight in ((said.past & own, 1), (said.present & own, _MENTIONED)):
                rarity = min(2 / min(map(spread, shared), default=np.inf), 1) ** 0.5
                stale[place] = max(stale[place], weight * cosine * rarity)
    return np.asarray(stale.clip(0, 1))
