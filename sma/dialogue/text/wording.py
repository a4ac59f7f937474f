"""What the policy sees of a claim's words. Of case and punctuation, only a last ? counts."""

import re
import zlib
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from sma.dialogue.text.words import stem, terms, words

BUCKETS, COMPARED = 2**13, 27

_SELF = "i"
_CALLED = """i im ive we|mother mum mom mam mummy mommy|father dad daddy|parents|son|daughter
|brother|sister|wife husband partner girlfriend boyfriend spouse fiance fiancee|kid kids children
|grandmother grandma gran granny nan nana|grandfather grandpa grandad granddad|grandson|uncle|baby
|granddaughter|aunt auntie|cousin|niece|nephew|friend mate buddy|colleague coworker|boss manager
|neighbour neighbor|flatmate roommate housemate|dog puppy|cat kitten|he she his her they their"""
_PEOPLE = {word: each.split()[0] for each in _CALLED.split("|") for word in each.split()}
_CHANGE = re.compile(
    r"(?<![a-z])(?:not|no|[a-z]+n['\u2019]t|used to|any ?more|stopped|quit|g[ai]ven? up|left|sold"
    r"|cancell?ed|remov|delet|finished|completed|done|instead|now|these days|lately|new|moved"
    r"|switched|changed|joined|started|replaced|updat|actually|dislike|hate)|[不没搬换]",
    re.IGNORECASE,
)


class Wording(NamedTuple):
    """Of one claim.

    Attributes:
        grams: Its hashed words, its pairs of words, and its opening.
        stems: Each hashed as shared by a pair, as the earlier's alone, and as the later's.
        terms: Those that carry meaning. In English the first is mostly the subject, and the last
            the value: my *son* plays the *cello*.
        people: Whom it speaks of, in order. The first is mostly the one whose fact it is.
    """

    grams: list[int]
    stems: dict[str, list[int]]
    terms: list[str]
    people: list[str]


def tells_of_change(claim: str) -> bool:
    """Without such a word, it takes more to hide a fact or to give out a secret."""
    return bool(_CHANGE.search(claim))


def hashed(text: str, buckets: int = BUCKETS) -> int:
    return zlib.crc32(text.encode(errors="replace")) % buckets


@lru_cache(maxsize=2**12)
def wording(claim: str) -> Wording:
    spelt = words(claim)
    stems = list(map(stem, spelt))
    plain = ["0" if word[0].isdigit() else word for word in spelt]
    pairs = map(" ".join, pairwise(["^", *plain, "$"]))
    endings = [f"{place} -{word[-2:]}" for place, word in enumerate(plain[:3])]
    grams = [
        *plain,
        *pairs,
        *endings,
        f"{min(len(plain), 12) // 2} long",
        *"?" * claim.endswith("?"),
    ]
    return Wording(
        sorted(map(hashed, grams)),
        {word: [hashed(side + word) for side in "=<>"] for word in stems},
        terms(claim),
        [_PEOPLE[word] for word in spelt if word in _PEOPLE],
    )


def compared(earlier: Wording, later: Wording) -> tuple[list[float], list[int]]:
    """`COMPARED` values on how far they overlap, and the words that they share or that one has."""
    ours, theirs = set(earlier.terms), set(later.terms)
    shared, frame = len(ours & theirs), len(earlier.stems.keys() & later.stems.keys())
    values = [min(shared, 4) / 4]
    for own, other in ((earlier, later), (later, earlier)):
        distinct, whose = set(own.terms), "".join(own.people[:1])
        numbers = {term for term in distinct if term[0].isdigit()}
        values += [
            shared / max(len(distinct), 1),
            frame / max(len(own.stems), 1),
            min(len(distinct) - shared, 4) / 4,
            len(distinct) == shared,
            "".join(own.terms[:1]) in other.terms,
            "".join(own.terms[-1:]) in other.terms,
            bool(numbers),
            bool(numbers.difference(other.terms)),
            whose == _SELF,
            whose not in ("", _SELF),
            whose not in ("", _SELF, *other.people),
            whose in other.people,
        ]
    values += [earlier.people[:1] == later.people[:1], earlier.terms[:1] == later.terms[:1]]
    overlap = [own[word not in later.stems] for word, own in earlier.stems.items()]
    overlap += [own[2] for word, own in later.stems.items() if word not in earlier.stems]
    return values, sorted(overlap)
