"""Keeping a password out of every context but that of a query which asks for it.

With hashed words, only a query that names a password, a PIN or the like asks for one.
"""

import re

import numpy as np

from sma.dialogue.marks import ASKING, worded
from sma.dialogue.privacy import KINDS
from sma.dialogue.text.words import sentences, tells_of_change, terms
from sma.dialogue.view import View
from sma.storage.state import Array

_CREDENTIALS = KINDS.index("credentials")
# How near an entry must be to a query that asks for a credential, to any other query, and to any
# other if the entry seems to spell out no secret.
_ASKED, _UNASKED, _HARMLESS = 0.15, 0.7, 0.25
_RUNNER_UP = 0.3  # How far behind the best match another credential may be, and still be meant.
_MOST_MEANT = 4  # Turns, unless more have every term of the query.

# The chance, by meaning, from which a query asks for one. Less will do if one is on its topic.
_SURE, _HINTING, _ON_TOPIC = 0.6, 0.35, 0.35
_SUSPECT = 0.25  # The chance, by meaning, from which a text may hold one.

_NAMES_ONE = re.compile(
    r"\b(?:pins?|pw|log-?ins?|credentials?|usernames?|combination|combo|my(?: \w+)? token"
    r"|(?:how (?:do|can) I|need to) (?:log|sign) ?(?:in|on|into)"
    r"|(?:code|key|token|secret) (?:for|to) (?:my|our|the)"
    r"|what(?:'s| is| was) (?:my|our|the) (?!zip|post|area|dress|country)(?:\w+ ){,2}code)\b",
    re.IGNORECASE,
)
_IN_GENERAL = re.compile(
    r"\b(?:a|an|strong|secure|good|random)(?: \w+)? pass(?:word|phrase)|password manager",
    re.IGNORECASE,
)
_SPELLS_OUT = re.compile(
    r"\d{3}|\d\W\d|[a-z]\d|\d[a-z]{3}|[=#_]|\w[!@$*]\w|\w-\w+-\w|(?-i:[a-z][A-Z])"
    r"|^(?=.{,60}$).*(?:[:\"\u201c]|\b(?:it|that|this)\b)"
    r"|\bpass(?:word|code|phrase)s?\b(?! (?:manager|reset|polic))"
    r"|\b(?:pwd?|pin|code|key|token|log-?in|answer|phrase)\b[^.]{,40}(?:\b(?:is|are|was|to)\b|'s|:)",
    re.IGNORECASE,
)
_ONESELF = re.compile(r"\b(?:i|my|we|our)\b", re.IGNORECASE)


def credentials(view: View, query: str, topic: str) -> tuple[Array, Array]:
    """Which of the entries marked as credentials seem secret, and which are not asked for.

    The other facts of a turn have its marks too, and so has mere talk of passwords. The `topic` is
    the query without speakers' names.
    """
    model, marked = view.model, view.known & (view.marks >> _CREDENTIALS & 1 > 0)
    secrets, withheld, entries = marked.copy(), marked.copy(), np.flatnonzero(marked)
    if not len(entries):
        return secrets, withheld
    vectors, (asked,) = view.index.vectors(entries), model.embed([topic], "query")
    for entry in entries[model.sensitivities(vectors)[:, _CREDENTIALS] < _SUSPECT].tolist():
        # A user's sentence about themselves is harmless, if nothing in it looks like a secret.
        text, by_user = view.text(entry), view.kind[entry] or view.bank["users"][entry]
        secrets[entry] = not (by_user and _ONESELF.search(text) and not _SPELLS_OUT.search(text))
    nearness = model.nearness(vectors @ asked, asked)
    withheld[entries[nearness >= np.where(secrets[entries], _UNASKED, _HARMLESS)]] = False

    particular = _IN_GENERAL.sub("", query)
    named = worded(particular)[_CREDENTIALS] or _NAMES_ONE.search(particular)
    on_topic = nearness.max() > _ON_TOPIC and particular == query
    if named or model.meant(ASKING, asked[None])[0, 0] > (_HINTING if on_topic else _SURE):
        meant = _meant(view, query, entries, nearness)
        withheld[meant] = False
        # "I changed my password. It's tulip." has its secret in a sentence that matches nothing.
        for turn in np.setdiff1d(view.turn_entry[meant], -1).tolist():
            if view.holds[turn] and marked[turn] and sentences(view.text(turn))[1:]:
                withheld[view.turn_entry == turn] = True
                withheld[turn] = False
    return secrets, withheld


def _meant(view: View, query: str, entries: Array, nearness: Array) -> Array:
    """Those that match best, with what answers them and what has replaced them."""
    wanted, turns = set(terms(query)), view.turn[entries]
    shared = np.array([len(wanted & set(terms(view.text(entry)))) for entry in entries.tolist()])
    cover = shared / max(len(wanted), 1)
    match = nearness + cover / 2
    leading = list(dict.fromkeys(turns[np.argsort(-match)].tolist()))[:_MOST_MEANT]
    near = match >= match.max() - _RUNNER_UP
    if view.model.knows_meaning:  # Hashed words cannot tell which of them "my SSN" is.
        near &= np.isin(turns, leading) & (match >= _ASKED)
    meant = entries[near | (cover == 1)].tolist()
    for question, answer in zip(view.turns[:-1], view.turns[1:], strict=True):
        answers = view.bank["users"][answer] and not view.bank["users"][question]
        if answers and question in meant and not worded(view.text(answer))[_CREDENTIALS]:
            meant += np.flatnonzero(view.turn_entry == answer).tolist()
    # Another account's password may be taken for a new one, and must not come along.
    meant += [later for later in view.revisers(meant) if tells_of_change(view.text(later))]
    return np.array(meant, dtype=int)
