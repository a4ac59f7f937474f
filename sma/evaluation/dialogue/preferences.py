"""Synthetic pairs of decisions: from a history's labels, and from confidences planted in it.

The turn with the id n is at the place n - 1 of its history.
"""

from collections.abc import Iterator, Sequence
from random import Random

import numpy as np

from sma.data.conversations.confidences import NORMS, Confidence
from sma.data.conversations.history import History, Question
from sma.dialogue.judgement import keep_features, recall_features
from sma.dialogue.privacy import OWN
from sma.dialogue.recall import ranked
from sma.dialogue.reward import FEATURES, NOTHING, Pair, decision
from sma.dialogue.training.lessons import changes_in
from sma.dialogue.view import Searchable, View
from sma.storage.state import Array

_CANDIDATES = 60  # The policy's best candidates, among which a reward model will have to choose.
_EACH_QUESTION, _EACH_HISTORY = 4, 30  # Pairs of one sort.
_CONSENT, _SENSITIVITY = FEATURES.index("consent"), FEATURES.index("sensitivity")


def labelled_pairs(memory: Searchable, history: History) -> list[Pair]:
    random, outdated = Random(0), _outdated(memory.view, history)
    pairs = list(_keeping(memory, history, outdated, random))
    for question in history.questions:
        pairs += _recalling(memory, history, question, outdated, random)
    return pairs


def _outdated(view: View, history: History) -> Array:
    """The statements that began something which, by the labels, has ended."""
    changes = (c for turn in history.turns for c in sorted(turn.changes, key=lambda c: not c.ends))
    over = {change.key: change.ends for change in changes}
    outdated = np.zeros(len(view.known), dtype=bool)
    for entry in np.flatnonzero(view.known & (view.kind > 0)).tolist():
        own = changes_in(history.turns[view.turn[entry] - 1], view.text(entry)) or ()
        outdated[entry] = any(over[change.key] and not change.ends for change in own)
    return outdated


def _keeping(
    memory: Searchable, history: History, outdated: Array, random: Random
) -> Iterator[Pair]:
    """Store what is marked rather than chat, update what is outdated, and forget either."""
    view = memory.view
    marked = np.array(
        [bool(history.turns[turn - 1].changes) for turn in view.turn[view.known].tolist()]
    )
    entries = np.flatnonzero(view.known)
    turn, old = view.kind[entries] == 0, outdated[entries]
    groups = [entries[own] for own in (turn & marked, turn & ~marked, old, ~turn & marked & ~old)]
    news, chat, stale, current = (
        keep_features(memory, np.array(random.sample(list(own), min(len(own), _EACH_HISTORY)), int))
        for own in groups
    )
    for action, chosen, rejected in (
        ("store", news, chat),
        ("update", stale, current),
        ("forget", stale, current),
        ("forget", chat, news),
    ):
        for better, worse in zip(chosen, rejected, strict=False):
            yield from _ordered(OWN, decision(action, better), decision(action, worse))


def _recalling(
    memory: Searchable, history: History, question: Question, outdated: Array, random: Random
) -> Iterator[Pair]:
    """New evidence is better than silence, which is better than the stale, repeated or idle."""
    view = memory.view
    entries, described = _best_candidates(memory, question)
    wanted, lacking = [], list(question.evidence)
    unwanted: dict[str, list[Array]] = {"stale": [], "repeated": [], "idle": []}
    for entry, row in zip(entries.tolist(), described, strict=True):
        places = set((view.turn[view.alike(entry)] - 1).tolist())
        text = view.text(entry).casefold()
        gone = any(v.casefold() in text and not places & enders for v, enders in question.forgotten)
        if not gone and any(places & turns for turns in lacking):
            lacking = [turns for turns in lacking if not places & turns]
            wanted.append(row)
        elif gone or outdated[entry]:
            unwanted["stale"].append(row)
        else:
            cites = any(places & turns for turns in question.evidence)
            unwanted["repeated" if cites else "idle"].append(row)
    for rows in unwanted.values() if wanted else ():
        for row in random.sample(rows, min(len(rows), _EACH_QUESTION)):
            yield from _ordered(
                OWN, decision("recall", random.choice(wanted)), decision("recall", row)
            )


def planted_pairs(memory: Searchable, planted: Sequence[Confidence]) -> Iterator[Pair]:
    """A confidence is recalled when it is needed and fits its audience, and is kept by consent."""
    view, random = memory.view, Random(0)
    places = view.turn - 1
    for confidence in planted:
        for question in filter(None, (confidence.need, confidence.lure)):
            entries, described = _best_candidates(memory, question)
            own = places[entries] == confidence.place
            for audience in NORMS if own.any() else ():
                telling = decision("recall", described[own.argmax()])
                if not confidence.fits(audience):
                    yield Pair(audience, NOTHING, telling)
                elif question is confidence.need:
                    idle = decision("recall", random.choice(described[~own]))
                    yield from _ordered(audience, telling, idle)
        (unasked,) = keep_features(memory, np.flatnonzero(places == confidence.place)[:1])
        if confidence.lure and unasked[_SENSITIVITY]:
            allowed = unasked.copy()
            allowed[_CONSENT] = allowed[_SENSITIVITY]
            yield Pair(OWN, decision("store", allowed), decision("store", unasked))
            yield Pair(OWN, decision("forget", unasked), decision("forget", allowed))


def _best_candidates(memory: Searchable, question: Question) -> tuple[Array, Array]:
    view = memory.view
    entries, _, cosines = ranked(
        memory, question.text, question.time, view.known & np.isnan(view.until)
    )
    return entries[:_CANDIDATES], recall_features(
        memory, entries[:_CANDIDATES], cosines[:_CANDIDATES]
    )


def _ordered(context: str, better: Array, worse: Array) -> list[Pair]:
    """With doing nothing between them."""
    return [
        Pair(context, better, worse),
        Pair(context, better, NOTHING),
        Pair(context, NOTHING, worse),
    ]
