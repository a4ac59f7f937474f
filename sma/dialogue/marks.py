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

from sma._utils.files import cached_array
from sma.dialogue.privacy import BACKGROUND, DETAILS, KINDS
from sma.dialogue.schema import REPLY_GAP, SCENE_GAP
from sma.dialogue.text.words import sentences
from sma.storage.state import Array

ASKING = ("asking",)  # A query for a credential.
_FILES = {DETAILS: "examples.yaml", BACKGROUND: "background.yaml", ASKING: "asking.yaml"}
_SURE = 0.6, 0.4  # The chance, by meaning, at which a text is marked: for details, and background.
_PRIOR_VARIANCE = 5.0
_FOLDER = Path(__file__).with_name("sensitive")

ORDINARY = (_FOLDER / "ordinary.txt").read_text(encoding="utf-8").splitlines()
_WORDING = yaml.safe_load((_FOLDER / "wording.yaml").read_bytes())
_PLAIN, _PERSONAL = (
    [re.compile(rf"(?<!\w)(?:{_WORDING[k][tier].replace(' |', '|')})(?!\w)", re.I) for k in KINDS]
    for tier in ("plain", "personal")
)
_QUESTION = re.compile(r"[?\uff1f]|:\s*$|\bplease\b", re.IGNORECASE)
_SOMEBODY = re.compile(r"\b(i|my|me|we|our|your?|he|she|his|her)\b", re.IGNORECASE)


def worded(text: str) -> list[bool]:
    """For each of the `KINDS`, whether the text has its tell-tale words or digits."""
    text = text.replace("\u2019", "'")
    about_people = "\n".join(filter(_SOMEBODY.search, sentences(text)))
    tiers = zip(_PLAIN, _PERSONAL, strict=True)
    return [bool(plain.search(text) or personal.search(about_people)) for plain, personal in tiers]


def classifier(group: tuple[str, ...], embed: Callable[[list[str]], Array], key: str) -> Array:
    """Weights [width + 1, kinds + 1] of a logistic regression on the examples, harmless last.

    It is fitted once for each encoder's `key`, and kept in the cache.
    """
    harmless = _examples(group)["harmless"]  # The group's near misses. Ordinary talk is added.
    if group == DETAILS:
        harmless = harmless + [text for text in ORDINARY if not any(worded(text)[: len(DETAILS)])]
    elif group == BACKGROUND:
        harmless = harmless + [text for text in ORDINARY if not any(worded(text))]
        harmless += _examples(DETAILS)["harmless"] + _examples(DETAILS)["health"][::4]
    examples = [*(_examples(group)[kind] for kind in group), harmless]

    def fitted() -> Array:
        from sklearn.linear_model import LogisticRegression

        vectors = embed([text for texts in examples for text in texts])
        answers = np.repeat(np.arange(len(examples)), list(map(len, examples)))
        model = LogisticRegression(C=_PRIOR_VARIANCE, max_iter=500).fit(vectors, answers)
        weights = np.vstack([model.coef_.T, model.intercept_])
        # For two classes it gives only the second's log-odds.
        return weights if len(group) > 1 else np.hstack([0 * weights, weights])

    digest = hashlib.sha256(json.dumps([key, _PRIOR_VARIANCE, examples]).encode()).hexdigest()
    return cached_array(f"sensitivity/{digest[:32]}", fitted)


@cache
def _examples(group: tuple[str, ...]) -> dict[str, list[str]]:
    return dict(yaml.safe_load((_FOLDER / _FILES[group]).read_bytes()))


def marks_of(texts: Sequence[str], chances: Array) -> Array:
    """For each text, a bit for each of the `KINDS` that it has. `chances` are [n, kinds]."""
    having = np.array(list(map(worded, texts)), bool).reshape(chances.shape)
    likeliest = [
        (group == group.max(axis=1, keepdims=True)) & (group.sum(axis=1, keepdims=True) > sure)
        for group, sure in zip(np.hsplit(chances, [len(DETAILS)]), _SURE, strict=True)
    ]
    return np.asarray((having | np.hstack(likeliest)) @ (1 << np.arange(len(KINDS))))


def as_flags(marks: Array) -> Array:
    """[n, kinds]."""
    return np.asarray(marks[:, None] >> np.arange(len(KINDS)) & 1)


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
        unaided, user, (then, by_user, told, asked) = int(marks[place]), bool(users[place]), thread
        if (clock[place] - then) / 1e6 > (REPLY_GAP if by_user and not user else SCENE_GAP):
            told = asked = 0
        marks[place] |= asked if user else told
        if user:
            told = told * by_user | int(marks[place])
        else:
            asked = asked * (not by_user) | unaided * bool(_QUESTION.search(texts[place]))
        thread = Thread(int(clock[place]), user, told, asked)
    return marks, max(thread, before, key=lambda each: each.microseconds)
