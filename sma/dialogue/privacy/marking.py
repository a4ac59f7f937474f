"""The marks of new messages, and of old ones under a new policy."""

from collections.abc import Sequence

import numpy as np

from sma.dialogue.mind import Mind
from sma.dialogue.privacy.marks import marks_of
from sma.dialogue.privacy.policy import BUILT_IN_BITS, PrivacyPolicy
from sma.dialogue.schema import NARRATIVE, SCENE_GAP
from sma.dialogue.words import sentences
from sma.episodic.bank import EpisodicBank
from sma.storage.state import Array
from sma.storage.texts import TextTable


def own_marks(mind: Mind, policy: PrivacyPolicy, texts: Sequence[str], users: Array) -> Array:
    """Of each text, and if it is one of the `users`' own, of any of its sentences."""
    owners, parts = list(range(len(texts))), list(texts)
    for place in np.flatnonzero(users).tolist():
        if len(own := sentences(texts[place])) > 1:
            owners += [place] * len(own)
            parts += own
    marks = policy.worded(texts)
    np.bitwise_or.at(marks, owners, marks_of(parts, mind.sensitivities(mind.embed(parts))))
    return marks


def passed_on(
    marks: Array, texts: Sequence[str], users: Array, times: Array, last: Array
) -> tuple[Array, Array]:
    """A reply has the marks of what it answers, and a user's answer those of the question.

    `last` [3] is of the message before these: its time, and what it passes to each of the two. It
    is returned for the next call, since that message may not have been stored.
    """
    marks, (time, *inherited) = marks.copy(), last.tolist()
    for place, (own, text, user) in enumerate(zip(marks.tolist(), texts, users, strict=True)):
        if abs(times[place] - time) <= SCENE_GAP:
            marks[place] |= inherited[int(user)]
        time, inherited = times[place], [marks[place], own * (not user and "?" in text)]
    return marks, np.array([time, *inherited], dtype=np.int64)


def mark_again(policy: PrivacyPolicy, bank: EpisodicBank, nodes: TextTable) -> None:
    """For the policy's words. A statement has its turn's marks, and a narrative all its turns'."""
    rows = bank["time"].argsort(kind="stable")
    texts = [bank.text(row) or "" for row in rows.tolist()]
    own = policy.worded(texts)
    worded, _ = passed_on(own, texts, bank["users"][rows], bank["time"][rows], np.zeros(3, int))
    bank.set(rows, marks=bank["marks"][rows] & BUILT_IN_BITS | worded)

    rows = np.flatnonzero(nodes["kind"] <= NARRATIVE)
    marks = nodes["marks"] & BUILT_IN_BITS
    marks[rows] |= policy.worded([nodes.text(row) or "" for row in rows.tolist()])
    held, told = np.isin(nodes["episode"], bank["id"]), bank["concept"] > 0
    marks[held] |= bank["marks"][bank.rows(nodes["episode"][held])]
    np.bitwise_or.at(marks, nodes.rows(bank["concept"][told]), bank["marks"][told])
    nodes.set(slice(None), marks=marks)
