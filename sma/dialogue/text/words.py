"""Sentences, claims, terms, names and tokens of a text, in any script and without a model.

Claims are a message's own sentences, cut where one part could end and another hold. Of their case
and punctuation, the policy sees only a last question mark.
"""

import re
import unicodedata
import zlib
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import Stemmer

BUCKETS, GAP_BUCKETS, COMPARED = 2**13, 2**15, 27

_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_BREAK = re.compile(
    r"(?<!\b[A-Z]\.)(?<!\b[DMS]r\.)(?<!\bM[rs]s\.)(?<!\b[MS][st]\.)(?<!\bvs\.)(?<!\.[a-z]\.)"
    r"(?:(?<=[.!?])|(?<=[.!?][\"'\u201d]))(?<!\.\.)(?<!etc\.)\s+|(?<=[\u3002\uff01\uff1f])|[\r\n]"
)
_WORD = re.compile(rf"[{_UNSPACED}]+|\d+(?:,\d{{3}})*(?:\.\d+)?|[^\W\d_{_UNSPACED}]+")
_TOKEN = re.compile(r"[A-Za-z]{1,8}|\d{1,3}|\S")
_NAME = re.compile(r"\b[A-Z][\w&-]+(?: (?:(?:of|for|the) )?[A-Z][\w&-]+)*")
_COMMON = frozenset(
    """a about after all also am an and any are as at be been being but by can could d did do does
    for from had has have he her hers him his how i if in into is it its just ll m me my of on or
    our re s she so some such t than that the their them then there these they this those to too us
    ve very was we were what when where which who whom why will with would you your""".split()  # noqa: SIM905
)
_GREETINGS = frozenset(["hey", "hi", "hello", "oh", "ok", "okay", "thanks", "wow", "yeah", "yes"])
_LONGEST_SENTENCE = 600
_FENCED = re.compile(r"(```|~~~).*?(?:\1|\Z)", re.DOTALL)
_QUOTED_OR_CODE = re.compile(r"^[ \t]*(?:>|//|#).*|^.*(?:\w\(\S.*\)|\S = \S|[{}]).*", re.MULTILINE)
_BLOCK = re.compile(r"\n[^\S\n]*(?:\n|[-*\u2022] |\d\d?[.)] )|(?<=:)[^\S\n]*\n")
_JOINER = re.compile(r"^(?:(?:and|but|plus|also|oh|[&+\u2013\u2014-]+),? )+", re.IGNORECASE)
_LONGEST_LINE = 400  # Of code. It keeps the search linear.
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


def sentences(text: str) -> list[str]:
    """Each is on one line, and is otherwise as it was written."""
    parts = (part.strip() for part in _BREAK.split(text))
    pieces = rf"\S.{{0,{_LONGEST_SENTENCE}}}(?!\S)|\S{{1,{_LONGEST_SENTENCE}}}"
    return [piece for part in parts for piece in re.findall(pieces, part)]


def excerpt(text: str, first: int, last: int) -> str:
    """Those of its sentences, with an ellipsis for any before or after."""
    spans, end = [], 0
    for part in sentences(text):
        start = text.index(part, end)
        spans.append((start, end := start + len(part)))
    body = text[spans[first][0] : spans[last][1]]
    return "… " * (first > 0) + body + " …" * (last < len(spans) - 1)


def words(text: str) -> list[str]:
    """In lower case. A script without spaces gives its characters, and pairs of them."""
    spelt = []
    for word in _WORD.findall(unicodedata.normalize("NFKC", text).casefold()):
        if word[0].isdigit():
            spelt.append(re.sub(r",|\.0+$|(?<=\.\d)0+$", "", word))
        elif word[0] >= "\u0e00" and re.match(f"[{_UNSPACED}]", word):
            spelt += [*word, *map("".join, pairwise(word))]
        else:
            spelt.append(word)
    return spelt


def terms(text: str) -> list[str]:
    """The stems of the words that carry meaning."""
    return [stem(word) for word in words(text) if word not in _COMMON]


@lru_cache(maxsize=2**16)
def stem(word: str) -> str:
    return str(Stemmer.Stemmer("english", 0).stemWord(word))


def names(text: str) -> list[str]:
    """Runs of capitalised words, but for the word that starts a sentence."""
    runs = []
    for sentence in sentences(text):
        for match in _NAME.finditer(sentence):
            parts = match[0].split()[match.start() == 0 :]
            while parts and (parts[0].lower() in _COMMON | _GREETINGS):
                parts.pop(0)
            runs += [" ".join(parts)] * bool(parts)
    return list(dict.fromkeys(runs))


def exact_terms(text: str) -> set[str]:
    """Those of its names and numbers, which no rewording may change."""
    return {*terms(" ".join(names(text))), *(term for term in terms(text) if term[0].isdigit())}


def count_tokens(text: str) -> int:
    """About what a language model's tokeniser gives for English, and more for other scripts."""
    return len(_TOKEN.findall(text))


def claims(text: str, cuts: Callable[[Sequence[str]], Sequence[int]]) -> list[str]:
    """Each has single spaces. `cuts` gives the places of a sentence's words that start a claim."""
    parts = []
    for sentence in _own_sentences(text):
        tokens = sentence.split()
        for start, end in pairwise([0, *cuts(tokens), len(tokens)]):
            part = " ".join(tokens[start:end])
            part = _JOINER.sub("", part) if start else part
            parts.append(part.rstrip(" ,;\u2013\u2014-") if end < len(tokens) else part)
    return list(dict.fromkeys(filter(None, parts)))


def _own_sentences(text: str) -> Iterator[str]:
    """Without code and quoted passages. A line that was only wrapped goes on in the next."""
    lines = _FENCED.sub("\n\n", text).splitlines()
    if len(lines) > 1:
        lines = ["" if _QUOTED_OR_CODE.match(line[:_LONGEST_LINE]) else line for line in lines]
    for block in _BLOCK.split("\n".join(["", *map(str.strip, lines)])):
        parts = sentences(" ".join(block.split()))
        marks = [len(re.findall('["\u201c\u201d]', part)) for part in parts]
        before, total = 0, sum(marks)
        for part, count in zip(parts, marks, strict=True):
            if before % 2 == 0 or before == total:
                yield part
            before += count


def finder(claim: str) -> re.Pattern[str]:
    """Finds the claim as it was written, with any spacing, and not within a longer word."""
    body = r"\s+".join(map(re.escape, claim.split()))
    return re.compile(rf"(?<![A-Za-z\d]){body}(?![A-Za-z\d])")


def gap_features(tokens: Sequence[str]) -> list[list[int]]:
    """For each word but the first, hashes of what surrounds the gap before it, in any case."""
    plain = ["'".join(words(token)[:2]) or token for token in tokens]
    plain = ["0" if word[0].isdigit() else word for word in plain]
    padded, gaps = ["^", *plain, "$", "$"], []
    for place in range(1, len(tokens)):
        farther, before, first, second, third = padded[place - 1 : place + 4]
        mark = tokens[place - 1][-1] * (not tokens[place - 1][-1].isalnum())
        sizes = f"{min(place, 5)} {min(len(tokens) - place, 5)}"
        near = [before, f"{farther} {before}", f"{before} {first}", first, f"{first} {second}"]
        near += [second, f"{second} {third}", f"{first} {second} {third}", f"{mark} {first}", mark]
        rest = plain[place + 1 :]  # If it is short, it may well have no verb.
        near += [f"{second} {min(len(rest), 6)}", f"{len(rest) < 4} {third[-1]} {plain[-1][-1]}"]
        features = [f"{kind} {value}" for kind, value in enumerate([*near, sizes, plain[0]])]
        features += {f"later {word}" for word in plain[place + 1 : place + 12]}
        features += {f"earlier {word}" for word in plain[max(place - 12, 0) : place - 1]}
        gaps.append(sorted({hashed(feature, GAP_BUCKETS) for feature in features}))
    return gaps


class Wording(NamedTuple):
    grams: list[int]  # A claim's hashed words, its pairs of words, and its opening.
    stems: dict[str, list[int]]  # Each hashed as shared, as the earlier's alone, as the later's.
    terms: list[str]  # The first is mostly the subject, and the last the value.
    people: list[str]  # Whom it speaks of. The first is mostly the one whose fact it is.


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
    grams = [*plain, *pairs, *endings, f"{min(len(plain), 12) // 2} long"]
    grams += ["?"] if claim.endswith("?") else []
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
    for claim, other in ((earlier, later), (later, earlier)):
        distinct, whose = set(claim.terms), "".join(claim.people[:1])
        numbers = {term for term in distinct if term[0].isdigit()}
        values += [
            shared / max(len(distinct), 1),
            frame / max(len(claim.stems), 1),
            min(len(distinct) - shared, 4) / 4,
            len(distinct) == shared,
            "".join(claim.terms[:1]) in other.terms,
            "".join(claim.terms[-1:]) in other.terms,
            bool(numbers),
            bool(numbers.difference(other.terms)),
            whose == _SELF,
            whose not in ("", _SELF),
            whose not in ("", _SELF, *other.people),
            whose in other.people,
        ]
    values += [earlier.people[:1] == later.people[:1], earlier.terms[:1] == later.terms[:1]]
    overlap = [hashes[word not in later.stems] for word, hashes in earlier.stems.items()]
    overlap += [hashes[2] for word, hashes in later.stems.items() if word not in earlier.stems]
    return values, sorted(overlap)
