"""Telling the built-in categories of a text, by its wording and its meaning."""

import hashlib
import json
import re
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import yaml
from scipy.special import softmax

from sma._utils.files import cached_array
from sma.dialogue.privacy import (
    BACKGROUND,
    BACKGROUND_BITS,
    BUILT_IN_BITS,
    DETAILS,
    FIRST_WORD_BIT,
    KINDS,
    LATE,
    PrivacyPolicy,
)
from sma.dialogue.schema import ENDING, NARRATIVE, REPLY_GAP, SCENE_GAP
from sma.dialogue.text.words import sentences
from sma.episodic.bank import EpisodicBank
from sma.storage.state import Array
from sma.storage.texts import TextTable

ASKING = ("asking",)  # A query for a credential.
_EXAMPLES: dict[tuple[str, ...], str] = {
    DETAILS: "examples.yaml",
    BACKGROUND: "background.yaml",
    ASKING: "asking.yaml",
}
_SURE = 0.6, 0.4  # The chance, by meaning, at which a text is marked: for details, and background.
_PRIOR_VARIANCE = 5.0
_FOLDER = Path(__file__).with_name("sensitive")

ORDINARY = (_FOLDER / "ordinary.txt").read_text(encoding="utf-8").splitlines()
_WORDING = yaml.safe_load((_FOLDER / "wording.yaml").read_bytes())
_PLAIN, _PERSONAL = (
    [re.compile(rf"(?<!\w)(?:{_WORDING[k][tier].replace(' |', '|')})(?!\w)", re.I) for k in KINDS]
    for tier in ("plain", "personal")
)
_SOMEBODY = re.compile(r"\b(i|my|me|we|our|your?|he|she|his|her)\b", re.IGNORECASE)


def worded(text: str) -> list[bool]:
    """For each of the `KINDS`, whether the text has its tell-tale words or digits."""
    text = text.replace("\u2019", "'")
    own = "\n".join(filter(_SOMEBODY.search, sentences(text)))
    tiers = zip(_PLAIN, _PERSONAL, strict=True)
    return [bool(plain.search(text) or personal.search(own)) for plain, personal in tiers]


def classifier(
    group: tuple[str, ...], embed: Callable[[list[str]], Array], fingerprint: str
) -> Array:
    """Weights [width + 1, kinds + 1] of a logistic regression on the examples, harmless last.

    It is fitted once for each encoder's `fingerprint`, and kept in the cache.
    """
    examples = [*(_examples(group)[kind] for kind in group), _harmless(group)]

    def fitted() -> Array:
        from sklearn.linear_model import LogisticRegression

        vectors = embed([text for texts in examples for text in texts])
        answers = np.repeat(np.arange(len(examples)), list(map(len, examples)))
        model = LogisticRegression(C=_PRIOR_VARIANCE, max_iter=500).fit(vectors, answers)
        weights = np.vstack([model.coef_.T, model.intercept_])
        # For two classes it gives only the second's log-odds.
        return weights if len(group) > 1 else np.hstack([0 * weights, weights])

    key = hashlib.sha256(json.dumps([fingerprint, _PRIOR_VARIANCE, examples]).encode()).hexdigest()
    return cached_array(f"sensitivity/{key[:32]}", fitted)


@cache
def _examples(group: tuple[str, ...]) -> dict[str, list[str]]:
    return dict(yaml.safe_load((_FOLDER / _EXAMPLES[group]).read_bytes()))


def _harmless(group: tuple[str, ...]) -> list[str]:
    """The group's own near misses, and ordinary talk."""
    ordinary = [text for text in ORDINARY if not any(worded(text)[: len(DETAILS)])]
    if group == BACKGROUND:
        ordinary = [text for text in ordinary if not any(worded(text))]
        ordinary += _examples(DETAILS)["harmless"] + _examples(DETAILS)["health"][::4]
    return _examples(group)["harmless"] + (ordinary if group != ASKING else [])


def meant(vectors: Array, weights: Array) -> Array:
    """The chance [n, kinds] of each kind of one group."""
    return np.asarray(softmax(vectors @ weights[:-1] + weights[-1], axis=1)[:, :-1])


def marks_of(texts: Sequence[str], chances: Array) -> Array:
    """For each text, a bit for each of the `KINDS` that it has. `chances` are [n, kinds]."""
    having = np.array(list(map(worded, texts)), bool).reshape(chances.shape)
    likeliest = [
        (group == group.max(axis=1, keepdims=True)) & (group.sum(axis=1, keepdims=True) > sure)
        for group, sure in zip(np.hsplit(chances, [len(DETAILS)]), _SURE, strict=True)
    ]
    return as_bits(having | np.hstack(likeliest))


def as_bits(flags: Array) -> Array:
    return np.asarray(flags @ (1 << np.arange(flags.shape[1])))


def as_flags(marks: Array) -> Array:
    """[n, kinds]."""
    return np.asarray(marks[:, None] >> np.arange(len(KINDS)) & 1)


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
