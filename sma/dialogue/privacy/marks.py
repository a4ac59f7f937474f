"""Telling the built-in categories of a text, by its wording and its meaning."""

import hashlib
import json
import re
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

import numpy as np
import yaml
from scipy.special import softmax

from sma._utils.files import cached_array
from sma.dialogue.text.anchors import ANCHORS
from sma.dialogue.text.words import sentences
from sma.storage.state import Array

# Each group has a classifier of its own, since a text may well be of a kind in both.
DETAILS = ("health", "money", "credentials", "contact")
BACKGROUND = ("religion", "politics", "sexuality", "legal")
KINDS = (*DETAILS, *BACKGROUND)
ASKING = ("asking",)  # A query for a credential.
_EXAMPLES: dict[tuple[str, ...], str] = {
    DETAILS: "examples.yaml",
    BACKGROUND: "background.yaml",
    ASKING: "asking.yaml",
}
_SURE = 0.6, 0.4  # The chance, by meaning, at which a text is marked: for details, and background.
_PRIOR_VARIANCE = 5.0

_WORDING = yaml.safe_load(Path(__file__).with_name("wording.yaml").read_bytes())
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
    return dict(yaml.safe_load(Path(__file__).with_name(_EXAMPLES[group]).read_bytes()))


def _harmless(group: tuple[str, ...]) -> list[str]:
    """The group's own near misses, and ordinary talk."""
    ordinary = [anchor for anchor in ANCHORS if not any(worded(anchor)[: len(DETAILS)])]
    if group == BACKGROUND:
        ordinary = [anchor for anchor in ordinary if not any(worded(anchor))]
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
