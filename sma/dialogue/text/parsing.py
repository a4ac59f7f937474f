"""What the wording of one sentence shows: negation, endings, likings, names and numbers."""

import re
import zlib
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from sma.dialogue.text.attributes import attributes
from sma.dialogue.text.words import names, stem, terms, words
from sma.storage.state import Array

SHARED_WORDS = 256  # The buckets into which a sentence's words are hashed.
_OVER = (
    r"used to|no longer|any ?more|stopp?ed|quit|gave up|given up|left|sold|cancell?ed|remov\w+"
    r"|delet\w+|finished|completed|done|previously|formerly|instead of|rather than|lost|dropped"
    r"|take .{0,40}off|cross|broke up|died|passed away|不再|辞"
)
_MARKERS = [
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
NEGATED, _ENDED, _LIKES, _DISLIKES = 5, 6, 11, 12
_CHANGES, _HEDGES = (NEGATED, _ENDED, 7, 8, 9), (13, 14, 17)
_CLAUSE = re.compile(
    r"[;\u2014]|, (?:and|so) | (?:and|to) (?=join|[a-z]+ed\b|bought|took|got)"
    r"|\b(?:but|now|(?=instead of|rather than))",
    re.IGNORECASE,
)
_OWNED = re.compile(
    r"\bmy (?:new |current |own )?([\w']+(?: [\w']+){0,2}?) (?:is|are|has|[a-z]+s)\b", re.I
)
_FILLER_WORDS = """
    actually really speaking quite lately now today used like love enjoy dislike hate think
    feel find found know realized thing things way lot bit much more most longer anymore not no
    don never still need want please let add remove update list include get got go going make
    adore prefer fond keen detest loathe avoid stand
    new well yes sure great good fan drawn myself definitely always recently days time
""".split()  # noqa: SIM905
FILLER = frozenset(terms(" ".join(_FILLER_WORDS)))

# What `parse` looks for. A policy's file has digests of these.
MARKER_PATTERNS = [marker.pattern for marker in _MARKERS]
CLAUSE_PATTERNS = [_CLAUSE.pattern, _OWNED.pattern, *sorted(_FILLER_WORDS)]


class Parse(NamedTuple):
    """`past` has the terms of clauses that end something, and `present` those of the others."""

    markers: tuple[float, ...]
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
    markers = (
        *(float(bool(marker.search(sentence))) for marker in _MARKERS),
        np.log1p(len(sentence)) / 4,
    )
    clauses = _CLAUSE.split(sentence)
    over = [bool(_MARKERS[_ENDED].search(clause)) for clause in clauses]
    past, present = (
        frozenset(t for c, o in zip(clauses, over, strict=True) if o == want for t in terms(c))
        - FILLER
        for want in (True, False)
    )
    return Parse(
        markers,
        past,
        present,
        frozenset(terms(" ".join(names(sentence)))),
        frozenset(term for term in past | present if term[0].isdigit()),
        frozenset(terms(" ".join(_OWNED.findall(sentence)[:1]))),
        next((term for term in terms(sentence)[::-1] if term not in FILLER), ""),
        attributes(sentence),
        next(filter(None, map(_feeling, clauses[::-1])), 0),
        frozenset(hashed(stem(word), SHARED_WORDS) for word in words(sentence)),
    )


def tells_of_change(sentence: str) -> bool:
    """A word of it speaks of one, and none makes it a plan, a supposition or a concession."""
    found = parse(sentence).markers
    return any(found[n] for n in _CHANGES) and not any(found[n] for n in _HEDGES)


def _feeling(clause: str) -> int:
    """1 for a liking and -1 for a dislike. One that is denied or over counts as the other."""
    liked, disliked, negated, over = (
        bool(_MARKERS[marker].search(clause)) for marker in (_LIKES, _DISLIKES, NEGATED, _ENDED)
    )
    undone = over or (negated and not disliked)  # "Can't stand" is a dislike.
    return (-1 if disliked else liked) * (-1 if undone else 1)


def hashed(text: str, width: int) -> int:
    return zlib.crc32(text.encode(errors="replace")) % width


def markers(texts: Sequence[str]) -> Array:
    return np.array([parse(text).markers for text in texts], np.float32).reshape(
        -1, len(_MARKERS) + 1
    )
