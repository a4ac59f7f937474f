"""The claims in a message: its own sentences, cut where one part could end and another hold."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

from sma.dialogue.text.wording import hashed
from sma.dialogue.text.words import sentences, words

GAP_BUCKETS = 2**15

_FENCED = re.compile(r"(```|~~~).*?(?:\1|\Z)", re.DOTALL)
_QUOTED_OR_CODE = re.compile(r"^[ \t]*(?:>|//|#).*|^.*(?:\w\(\S.*\)|\S = \S|[{}]).*", re.MULTILINE)
_BLOCK = re.compile(r"\n[^\S\n]*(?:\n|[-*\u2022] |\d\d?[.)] )|(?<=:)[^\S\n]*\n")
_JOINER = re.compile(r"^(?:(?:and|but|plus|also|oh|[&+\u2013\u2014-]+),? )+", re.IGNORECASE)
_LONGEST_LINE = 400  # Of code. It keeps the search linear.


def claims(text: str, cuts: Callable[[Sequence[str]], Sequence[int]]) -> list[str]:
    """Each has single spaces. `cuts` gives the places of a sentence's words that start a claim."""
    found = []
    for sentence in own_sentences(text):
        tokens = sentence.split()
        for start, end in pairwise([0, *cuts(tokens), len(tokens)]):
            part = " ".join(tokens[start:end])
            part = _JOINER.sub("", part) if start else part
            found.append(part.rstrip(" ,;\u2013\u2014-") if end < len(tokens) else part)
    return list(dict.fromkeys(filter(None, found)))


def own_sentences(text: str) -> Iterator[str]:
    """Without code and quoted passages. A line that was only wrapped goes on in the next."""
    lines = _FENCED.sub("\n\n", text).splitlines()
    prose = [
        "" if len(lines) > 1 and _QUOTED_OR_CODE.match(line[:_LONGEST_LINE]) else line.strip()
        for line in lines
    ]
    for block in _BLOCK.split("\n".join(["", *prose])):
        parts = sentences(" ".join(block.split()))
        marks = [len(re.findall('["\u201c\u201d]', part)) for part in parts]
        before, total = 0, sum(marks)
        for part, own in zip(parts, marks, strict=True):
            if before % 2 == 0 or before == total:
                yield part
            before += own


def finder(claim: str) -> re.Pattern[str]:
    """Finds the claim as it was written, with any spacing, and not within a longer word."""
    body = r"\s+".join(map(re.escape, claim.split()))
    return re.compile(rf"(?<![A-Za-z\d]){body}(?![A-Za-z\d])")


def gap_features(tokens: Sequence[str]) -> list[list[int]]:
    """For each word but the first, hashes of what surrounds the gap before it, in any case."""
    plain = ["'".join(words(token)[:2]) or token for token in tokens]
    plain = ["0" if word[0].isdigit() else word for word in plain]
    padded, found = ["^", *plain, "$", "$"], []
    for place in range(1, len(tokens)):
        farther, before, first, second, third = padded[place - 1 : place + 4]
        mark = tokens[place - 1][-1] * (not tokens[place - 1][-1].isalnum())
        sizes = f"{min(place, 5)} {min(len(tokens) - place, 5)}"
        near = [before, f"{farther} {before}", f"{before} {first}", first, f"{first} {second}"]
        near += [second, f"{second} {third}", f"{first} {second} {third}", f"{mark} {first}", mark]
        rest = plain[place + 1 :]  # If it is short, it may well have no verb.
        near += [f"{second} {min(len(rest), 6)}", f"{len(rest) < 4} {third[-1]} {plain[-1][-1]}"]
        own = [f"{kind} {value}" for kind, value in enumerate([*near, sizes, plain[0]])]
        own += {f"later {word}" for word in plain[place + 1 : place + 12]}
        own += {f"earlier {word}" for word in plain[max(place - 12, 0) : place - 1]}
        found.append(sorted({hashed(feature, GAP_BUCKETS) for feature in own}))
    return found
