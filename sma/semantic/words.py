"""The terms of texts in any script, found for a whole batch at once.

A *word* is a run of letters and digits. A sign is a word by itself, and so is each character of a
script that is written without spaces. A text has three kinds of term:

- a `STEM`, which is the first six characters of a word: `tuberc`
- a `PAIR` of neighbouring stems, or of one and the text's start or end: `not arrive`
- a `PIECE` of a longer word, which is five of its inner characters or its last four: `itis`

A term is known by a hash of 24 bits, whose last two give its kind. Stored memories depend on it.
"""

import unicodedata
from collections.abc import Iterable, Sequence
from functools import cache

import numpy as np

from sma._utils.arrays import spans
from sma.storage.state import Array

STEM, PAIR, PIECE = range(3)
TERMS = 2**24

_STEM_LENGTH, _PIECE_LENGTH = 6, 5
_FIRST_PIECE, _LONGEST_WORD = 2, 32  # Where a word's pieces start, and the longest that has any.
_LONGEST = 4096  # Characters of a text that count.
_LONGEST_SPELLING = 64
_SPACE, _LETTER, _ALONE = range(3)
_UNSPACED = ("THAI", "LAO", "KHMER", "MYANMAR", "TIBETAN")  # Besides those of wide characters.
_ODD = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xBF58476D1CE4E5B9)


class Words:
    """Each text's distinct `terms` [t], in order of the numbers of their texts, the `owners`."""

    def __init__(self, texts: Sequence[str]) -> None:
        plain = [unicodedata.normalize("NFKC", text[:_LONGEST]).casefold() for text in texts]
        self._text = f" {' '.join(plain)}{' ' * _STEM_LENGTH}"
        codes = np.frombuffer(self._text.encode("utf-32-le", "surrogatepass"), np.uint32)
        starts, ends = self._starts, self._ends = _bounds(codes)
        owners = np.cumsum([len(text) + 1 for text in plain]).searchsorted(starts)

        stems = _hashed(codes, starts, ends, _STEM_LENGTH)
        self._first = np.diff(owners, prepend=-1) > 0
        self._last = np.flatnonzero(np.diff(owners, append=len(plain)) > 0)
        long = np.flatnonzero((ends - starts > _STEM_LENGTH) & (ends - starts <= _LONGEST_WORD))
        firsts, lasts = starts[long] + _FIRST_PIECE, ends[long] - _PIECE_LENGTH + 1
        pieces, self._cut = spans(firsts, lasts + 1), long.repeat(lasts + 1 - firsts)
        before = np.roll(stems, 1) * ~self._first
        pairs = np.append(_mixed(before) + stems, _mixed(stems[self._last]))
        pieces = _hashed(codes, pieces, ends[self._cut], _PIECE_LENGTH)
        by_kind = _terms(stems, STEM), _terms(pairs, PAIR), _terms(pieces, PIECE)
        self._all = np.concatenate(by_kind)
        owners = np.concatenate([owners, owners, owners[self._last], owners[self._cut]])
        keys = np.sort(owners * TERMS + self._all)
        keys = keys[np.diff(keys, prepend=-1) > 0]
        self.owners, self.terms = keys // TERMS, keys % TERMS

    def spellings(self, terms: Iterable[int]) -> dict[int, str]:
        """For those of the `terms` that occur here, the whole words that first had each."""
        words = np.arange(len(self._starts))
        lasts = np.concatenate([words, words, self._last, self._cut])
        firsts = np.concatenate([words, words - ~self._first, self._last, self._cut])
        places = np.flatnonzero(np.isin(self._all, list(terms)))
        present, earliest = np.unique(self._all[places], return_index=True)
        starts, ends = self._starts[firsts[places[earliest]]], self._ends[lasts[places[earliest]]]
        spelt = zip(present.tolist(), starts.tolist(), ends.tolist(), strict=True)
        return {term: " ".join(self._text[a:b].split())[:_LONGEST_SPELLING] for term, a, b in spelt}


def kinds(terms: Array) -> Array:
    return np.asarray(terms & 3)


def _bounds(codes: Array) -> tuple[Array, Array]:
    """Where each word starts, and where it has ended."""
    present = np.flatnonzero(np.bincount(codes))
    table = np.zeros(present[-1] + 1, np.uint8)
    table[present] = list(map(_role, present.tolist()))
    roles = table.take(codes)
    breaks = (roles[1:] != _LETTER) | (roles[:-1] != _LETTER)
    starts, ends = (breaks & (side != _SPACE) for side in (roles[1:], roles[:-1]))
    return np.flatnonzero(starts) + 1, np.flatnonzero(ends) + 1


@cache
def _role(code: int) -> int:
    character = chr(code)
    category = unicodedata.category(character)[0]
    if category in "ZC":
        return _SPACE
    wide = unicodedata.east_asian_width(character) == "W"
    unspaced = wide or unicodedata.name(character, "").startswith(_UNSPACED)
    return _LETTER if category in "LMN" and not unspaced else _ALONE


def _hashed(codes: Array, starts: Array, ends: Array, length: int) -> Array:
    """Hash at most `length` characters from each start."""
    hashes = np.zeros(len(starts), np.uint64)
    for step in range(length):
        hashes += codes.take(starts + step) * (starts + step < ends)
        hashes *= _ODD[0]
    return hashes


def _mixed(hashes: Array) -> Array:
    return np.asarray((hashes ^ (hashes >> np.uint64(29))) * _ODD[1])


def _terms(hashes: Array, kind: int) -> Array:
    return (_mixed(hashes) >> np.uint64(42)).astype(np.int64) * 4 + kind
