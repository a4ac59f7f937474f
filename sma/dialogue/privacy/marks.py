"""Telling health, money, credentials and contact details, by their wording and their meaning."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import yaml
from scipy.special import softmax

from sma.dialogue.cues import CUES
from sma.dialogue.words import sentences
from sma.storage.state import Array

KINDS = ("health", "money", "credentials", "contact")
_SURE = 0.6  # The chance, by meaning, at which a text is marked.
_SHARPNESS, _NEAR = 20, 0.36

_KNOWN = yaml.safe_load(Path(__file__).with_name("sensitive.yaml").read_bytes())
_PLAIN, _PERSONAL = (
    [re.compile(rf"(?<!\w)(?:{_KNOWN[k][tier].replace(' |', '|')})(?!\w)", re.I) for k in KINDS]
    for tier in ("plain", "personal")
)
_SOMEBODY = re.compile(r"\b(i|my|me|we|our|your?|he|she|his|her)\b", re.IGNORECASE)


def worded(text: str) -> list[bool]:
    """For each of the `KINDS`, whether the text has its tell-tale words or digits."""
    text = text.replace("\u2019", "'")
    own = "\n".join(filter(_SOMEBODY.search, sentences(text)))
    tiers = zip(_PLAIN, _PERSONAL, strict=True)
    return [bool(plain.search(text) or personal.search(own)) for plain, personal in tiers]


_GROUPS = [_KNOWN[kind]["examples"] for kind in (*KINDS, "harmless")]
EXAMPLES: list[str] = [example for group in _GROUPS for example in group]
HARMLESS_CUES = np.array([not any(worded(cue)) for cue in CUES])  # Further examples, after those.
_OWNERS = np.eye(len(_GROUPS), len(KINDS)).repeat(list(map(len, _GROUPS)), axis=0)


def meant(vectors: Array, example_vectors: Array) -> Array:
    """The chance [n, kinds] of each kind: its examples' share of sum exp(20 cosine).

    The sum has one more term, for what is like no example.
    """
    cosines = np.c_[vectors @ example_vectors.T, np.full(len(vectors), _NEAR)]
    return np.asarray(softmax(_SHARPNESS * cosines, axis=1)[:, : len(_OWNERS)] @ _OWNERS)


def marks_of(texts: Sequence[str], chances: Array) -> Array:
    """For each text, a bit for each of the `KINDS` that it has. `chances` are from `meant`."""
    having = np.array(list(map(worded, texts)), bool).reshape(chances.shape)
    likeliest = (chances == chances.max(axis=1, keepdims=True)) & (chances.sum(1) > _SURE)[:, None]
    return as_bits(having | likeliest)


def as_bits(flags: Array) -> Array:
    return np.asarray(flags @ (1 << np.arange(flags.shape[1])))


def as_flags(marks: Array) -> Array:
    """[n, kinds]."""
    return np.asarray(marks[:, None] >> np.arange(len(KINDS)) & 1)
