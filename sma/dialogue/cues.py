"""What the policy sees of a sentence, and of a pair of them.

A vector enters only through its likeness to the sentences in `cues.txt`, so that one policy serves
any encoder.
"""

import re
import zlib
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sma.dialogue.attributes import attributes
from sma.dialogue.words import names, stem, terms, words
from sma.storage.state import Array

CUES = Path(__file__).with_name("cues.txt").read_text(encoding="utf-8").splitlines()
_HASHED, _SHARED = 512, 256
_OVER = (
    r"used to|no longer|any ?more|stopp?ed|quit|gave up|given up|left|sold|cancell?ed|remov\w+"
    r"|delet\w+|finished|completed|done|previously|formerly|instead of|rather than|lost|dropped"
    r"|take .{0,40}off|cross|broke up|died|passed away|不再|辞"
)
_MARKS = [
    re.compile(rf"(?<![a-z])(?:{pattern})(?![a-z])|{unspaced}", re.IGNORECASE)
    for pattern, unspaced in (
        ("i|my|me|mine", "我"),
        ("we|our", "我们"),
        ("you|your", "你"),
        ("he|she|his|her|they|their", "[他她]"),
        ("what|how|why|when|where|who|which", "[?\uff1f]"),
        ("not|no|never|cannot|[a-z]+n['\u2019]t", "[不没]"),
        (_OVER, "不再"),
        ("now|these days|nowadays|lately|currently|new|since", "现在"),
        (
            r"mov(ed|ing)|switch\w*|chang\w+|joined|started|replac\w+|upgrad\w+|became|turned",
            "[搬换]",
        ),
        (r"reschedul\w+|updat\w+|actually|correction|promot\w+|relocat\w+", "其实"),
        ("also|too|as well|another|second|both|besides", "也"),
        ("like|likes|love|loves|enjoy|enjoys|adore|fan|into|prefer|favou?rite|fond|keen", "[喜爱]"),
        (
            r"dislik\w+|hate|hates|detest|loathe|avoid|aversion|stand|tired of|sick of|gone off",
            "讨厌",
        ),
        ("need to|have to|must|should|remind|plan|planning|going to|will", "要"),
        ("if|would|might|maybe|wish|suppose|imagine", "如果"),
        ("was|were|had|ago|yesterday|last|earlier|back in", "昨"),
        ("again|back to|still", "又"),
        ("but|though|however", "但"),
        ("spent|paid|cost|bought", "[$€£]"),
        ("once|twice", r"\d"),
    )
]
NEGATED, _ENDED, ALSO, _LIKES, _DISLIKES = 5, 6, 10, 11, 12
CHANGES = (_ENDED, 7, 8, 9, 17)  # The marks of a change.
_CLAUSE = re.compile(
    r"[;\u2014]|, (?:and|so) | (?:and|to) (?=join|[a-z]+ed\b|bought|took|got)"
    r"|\b(?:but|now|(?=instead of|rather than))",
    re.IGNORECASE,
)
_OWNED = re.compile(
    r"\bmy (?:new |current |own )?([\w']+(?: [\w']+){0,2}?) (?:is|are|has|[a-z]+s)\b", re.I
)
CHATTY = frozenset(
    terms(
        """actually really speaking quite lately now today used like love enjoy dislike hate think
        feel find found know realized thing things way lot bit much more most longer anymore not no
        don never still need want please let add remove update list include get got go going make
        adore prefer fond keen detest loathe avoid stand
        new well yes sure great good fan drawn myself definitely always recently days time"""
    )
)


class Parse(NamedTuple):
    """`past` has the terms of clauses that end something, and `present` those of the others."""

    marks: tuple[float, ...]
    past: frozenset[str]
    present: frozenset[str]
    names: frozenset[str]
    numbers: frozenset[str]
    owned: frozenset[str]  # Of "my sister works": sister.
    focus: str  # The last term, which in English is mostly the value: I play the *cello*.
    attributes: int
    feeling: int
    words: frozenset[int]  # Hashed stems of all of them.


@lru_cache(maxsize=2**13)
def parse(sentence: str) -> Parse:
    marks = (*(float(bool(mark.search(sentence))) for mark in _MARKS), np.log1p(len(sentence)) / 4)
    clauses = _CLAUSE.split(sentence)
    over = [bool(_MARKS[_ENDED].search(clause)) for clause in clauses]
    past, present = (
        frozenset(t for c, o in zip(clauses, over, strict=True) if o == want for t in terms(c))
        - CHATTY
        for want in (True, False)
    )
    return Parse(
        marks,
        past,
        present,
        frozenset(terms(" ".join(names(sentence)))),
        frozenset(term for term in past | present if term[0].isdigit()),
        frozenset(terms(" ".join(_OWNED.findall(sentence)[:1]))),
        next((term for term in terms(sentence)[::-1] if term not in CHATTY), ""),
        attributes(sentence),
        next(filter(None, map(_feeling, clauses[::-1])), 0),
        frozenset(_hashed(stem(word), _SHARED) for word in words(sentence)),
    )


def _feeling(clause: str) -> int:
    """1 for a liking and -1 for a dislike. One that is denied or over counts as the other."""
    liked, disliked, negated, over = (
        bool(_MARKS[mark].search(clause)) for mark in (_LIKES, _DISLIKES, NEGATED, _ENDED)
    )
    undone = over or (negated and not disliked)  # "Can't stand" is a dislike.
    return (-1 if disliked else liked) * (-1 if undone else 1)


def _hashed(text: str, width: int) -> int:
    return zlib.crc32(text.encode(errors="replace")) % width


def marks(texts: Sequence[str]) -> Array:
    return np.array([parse(text).marks for text in texts], np.float32).reshape(-1, len(_MARKS) + 1)


def likeness(vectors: Array, cue_vectors: Array) -> Array:
    """[n, cues]: how much nearer each cue is than the others, and 0 if it is not."""
    cosines = vectors @ cue_vectors.T
    return np.asarray(4 * np.maximum(cosines - cosines.mean(axis=1, keepdims=True) - 0.05, 0))


def sentence_features(sentences: Sequence[str], topics: Array) -> Array:
    hashed = np.zeros((len(sentences), _HASHED), dtype=np.float32)
    for row, sentence in zip(hashed, sentences, strict=True):
        own = ["0" if word[0].isdigit() else word for word in words(sentence)]
        own += map(" ".join, zip(["^", *own], own, strict=False))
        row[[_hashed(part, _HASHED) for part in own]] = 0.3
    known = [bool(attributes(sentence)) for sentence in sentences]
    return np.hstack([topics, marks(sentences), np.c_[known], hashed], dtype=np.float32)


def pair_features(
    sentences: Sequence[tuple[str, str]], topics: Array, cosines: Array, seconds: Array
) -> Array:
    """Of an earlier and a later sentence, with `topics` [n, 2, cues], `seconds` apart."""
    earlier, later = zip(*sentences, strict=True)
    compared = np.array([_compare(parse(a), parse(b)) for a, b in sentences], dtype=np.float32)
    apart = np.abs(topics[:, 0] - topics[:, 1])
    overall = [4 * cosines - 2, topics.min(axis=1).max(axis=1), apart.max(axis=1), seconds < 600]
    shared = np.zeros((len(sentences), _SHARED), dtype=np.float32)
    for row, (a, b) in zip(shared, sentences, strict=True):
        row[list(parse(a).words & parse(b).words)] = 0.5
    parts = [topics.min(axis=1), apart / 2, shared, marks(earlier), marks(later), 2 * compared]
    return np.hstack([*parts, np.stack(overall, axis=1)], dtype=np.float32)


def _compare(a: Parse, b: Parse) -> list[float]:
    values = [float(a.feeling * b.feeling > 0), float(a.feeling * b.feeling < 0)]
    for first in (a.past, a.present):
        for second in (b.past, b.present):
            shared = len(first & second)
            values += [
                shared / max(len(first), 1),
                shared / max(len(second), 1),
                min(shared, 4) / 4,
            ]
    whole = (a.past | a.present, b.past | b.present)
    for first, second in (whole, (a.names, b.names), (a.numbers, b.numbers), (a.owned, b.owned)):
        both = bool(first and second)
        values += [
            both and first == second,
            both and not first & second,
            bool(first) != bool(second),
        ]
        values += [bool(first - second), bool(second - first)]
    echoed = a.focus in whole[1], b.focus in whole[0]
    only_past = bool(b.past and not b.present)
    rivals = bool(a.attributes & b.attributes and a.present)
    agreeing = (a.names | b.names) & a.present & b.present or a.numbers & b.numbers
    values += [rivals, rivals and not agreeing and not only_past, rivals and bool(agreeing)]
    values += [bool(a.attributes) != bool(b.attributes), bool(a.past and not a.present)]
    swapped = bool(whole[0] - whole[1] and whole[1] - whole[0])
    values += [swapped, swapped and bool(a.feeling and b.feeling), bool(a.owned ^ b.owned)]
    values += [*echoed, all(echoed), not any(echoed), only_past and not any(echoed)]
    return [*values, bool(a.names & b.past), bool(a.names & b.present), not whole[0] & whole[1]]
