"""Sentences, terms, names and tokens of a text, in any script and without a model."""

import re
import unicodedata
from functools import lru_cache
from itertools import pairwise

import Stemmer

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
    found = []
    for word in _WORD.findall(unicodedata.normalize("NFKC", text).casefold()):
        if word[0].isdigit():
            found.append(re.sub(r",|\.0+$|(?<=\.\d)0+$", "", word))
        elif word[0] >= "\u0e00" and re.match(f"[{_UNSPACED}]", word):
            found += [*word, *map("".join, pairwise(word))]
        else:
            found.append(word)
    return found


def terms(text: str) -> list[str]:
    """The stems of the words that carry meaning."""
    return [stem(word) for word in words(text) if word not in _COMMON]


@lru_cache(maxsize=2**16)
def stem(word: str) -> str:
    return str(Stemmer.Stemmer("english", 0).stemWord(word))


def names(text: str) -> list[str]:
    """Runs of capitalised words, but for the word that starts a sentence."""
    found = []
    for sentence in sentences(text):
        for match in _NAME.finditer(sentence):
            parts = match[0].split()[match.start() == 0 :]
            while parts and (parts[0].lower() in _COMMON | _GREETINGS):
                parts.pop(0)
            found += [" ".join(parts)] * bool(parts)
    return list(dict.fromkeys(found))


def exact_terms(text: str) -> set[str]:
    """Those of its names and numbers, which no rewording may change."""
    return {*terms(" ".join(names(text))), *(term for term in terms(text) if term[0].isdigit())}


def count_tokens(text: str) -> int:
    """About what a language model's tokeniser gives for English, and more for other scripts."""
    return len(_TOKEN.findall(text))
