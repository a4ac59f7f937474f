"""The marks of new messages, and of old ones under a new policy."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sma.dialogue.privacy.marks import DETAILS, marks_of
from sma.dialogue.privacy.policy import (
    BACKGROUND_BITS,
    BUILT_IN_BITS,
    FIRST_WORD_BIT,
    LATE,
    PrivacyPolicy,
)
from sma.dialogue.schema import ENDING, NARRATIVE, REPLY_GAP, SCENE_GAP
from sma.episodic.bank import EpisodicBank
from sma.storage.state import Array
from sma.storage.texts import TextTable

_ASKING = re.compile(r"[?\uff1f]|:\s*$|\bplease\b", re.IGNORECASE)


class Thread(NamedTuple):
    """What the talk so far passes on. It is stored, since its last message may not have been."""

    microseconds: int = 0
    by_user: bool = False
    told: int = 0  # The marks of the user's latest run of messages.
    asked: int = 0  # Those of the questions that the run answers, or that await an answer.


def passed_on(
    marks: Array, texts: Sequence[str], users: Array, times: Array, before: Thread
) -> tuple[Array, Thread]:
    """A reply has the marks of what it answers, and a user's answer those of the question."""
    marks, clock = marks.copy(), np.rint(1e6 * times).astype(np.int64)
    thread = before if clock.min(initial=before.microseconds) >= before.microseconds else Thread()
    for place in times.argsort(kind="stable").tolist():
        own, user, (then, by_user, told, asked) = int(marks[place]), bool(users[place]), thread
        if (clock[place] - then) / 1e6 > (REPLY_GAP if by_user and not user else SCENE_GAP):
            told = asked = 0
        marks[place] |= asked if user else told
        if user:
            told = told * by_user | int(marks[place])
        else:
            asked = asked * (not by_user) | own * bool(_ASKING.search(texts[place]))
        thread = Thread(int(clock[place]), user, told, asked)
    return marks, max(thread, before, key=lambda each: each.microseconds)


def carried(marks: Array, old: PrivacyPolicy, new: PrivacyPolicy) -> Array:
    """The marks that stand under a new policy: those of categories that have lost no word."""
    kept = marks & BUILT_IN_BITS
    for name in old.word_bits.keys() & new.word_bits.keys():
        if set(old.categories[name].words) <= set(new.categories[name].words):
            kept = kept | (marks & old.word_bits[name] > 0) * new.word_bits[name]
    return np.asarray(kept)


def mark_again(
    old: PrivacyPolicy, new: PrivacyPolicy, bank: EpisodicBank, nodes: TextTable
) -> None:
    for table in (bank, nodes):
        table.set(slice(None), marks=carried(table["marks"], old, new))
    _add_marks(bank, nodes, new.worded(_texts(bank)), new.worded(_texts(nodes)))


def widened(marks: Array) -> Array:
    """From the layout of a file that had only the `DETAILS`, with the words' bits just after."""
    words, details = np.divmod(marks, 2 ** len(DETAILS))
    return np.asarray(details | words << FIRST_WORD_BIT)


def mark_background(
    bank: EpisodicBank, nodes: TextTable, turn_chances: Array, node_chances: Array
) -> None:
    """Give the marks that such a file lacks, from its texts and their chances [rows, kinds]."""
    found = []
    for table, chances in ((bank, turn_chances), (nodes, node_chances)):
        table.set(slice(None), marks=widened(table["marks"]))
        marks = marks_of(_texts(table), chances) & BACKGROUND_BITS
        found.append(marks | (marks > 0) * LATE)
    turn_marks, node_marks = found
    node_marks[nodes["kind"] > ENDING] = 0
    # One sentence may stand out where its whole turn does not.
    held = np.isin(nodes["episode"], bank["id"])
    np.bitwise_or.at(turn_marks, bank.rows(nodes["episode"][held]), node_marks[held])
    _add_marks(bank, nodes, turn_marks, node_marks)


def _add_marks(bank: EpisodicBank, nodes: TextTable, turn_marks: Array, node_marks: Array) -> None:
    """A statement has its turn's marks, and a narrative those of all its turns."""
    turn_marks, _ = passed_on(turn_marks, _texts(bank), bank["users"], bank["time"], Thread())
    bank.set(slice(None), marks=bank["marks"] | turn_marks)

    marks = nodes["marks"] | node_marks * (nodes["kind"] <= NARRATIVE)
    held, bound = np.isin(nodes["episode"], bank["id"]), bank["concept"] > 0
    marks[held] |= bank["marks"][bank.rows(nodes["episode"][held])]
    np.bitwise_or.at(marks, nodes.rows(bank["concept"][bound]), bank["marks"][bound])
    nodes.set(slice(None), marks=marks)


def _texts(table: TextTable) -> list[str]:
    return [table.text(row) or "" for row in range(len(table))]
