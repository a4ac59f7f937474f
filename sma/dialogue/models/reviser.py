"""The network that reads claims, and judges whether a later one revises an earlier one.

It sees a claim's words, whatever their case and punctuation, and its meaning. A meaning is the
claim's vector written as a mix of the vectors of some anchor sentences, so any encoder will do.
"""

from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sma.dialogue.text.claims import gap_features
from sma.dialogue.text.parsing import hashed
from sma.dialogue.text.words import stem, terms, words
from sma.storage.modules import module_state, restore_module
from sma.storage.snapshot import load_snapshot, save_snapshot
from sma.storage.state import Array

SHIPPED = Path(__file__).parents[1] / "reviser.safetensors"
STANCES = STATES, IDLES, PASTES, UNDOES = range(4)
# An amendment replaces only a part of the earlier claim, or makes no sense without it.
RELATIONS = LEAVES, REPEATS, REPLACES, AMENDS = range(4)
MEANING, TOPIC, GAP_BUCKETS = 192, 128, 2**15
_BUCKETS, _WORDS, _HIDDEN, _COMPARED, _RIDGE = 2**12, 32, 128, 16, 0.02


class Wording(NamedTuple):
    grams: list[int]  # Hashed words, pairs of words, and the opening.
    stems: dict[
        str, list[int]
    ]  # Each hashed as shared, as the earlier's alone, and as the later's.
    terms: frozenset[str]
    last: str  # The last term, which in English is mostly the value: I play the *cello*.


@lru_cache(maxsize=2**12)
def wording(claim: str) -> Wording:
    stems, own = [stem(word) for word in words(claim)], terms(claim)
    plain = ["0" if word[0].isdigit() else word for word in stems]
    grams = [
        *plain,
        *map(" ".join, pairwise(["^", *plain, "$"])),
        f"{min(len(plain), 12) // 2} long",
    ]
    sided = {word: [hashed(mark + word, _BUCKETS) for mark in "=<>"] for word in stems}
    return Wording(
        sorted(hashed(gram, _BUCKETS) for gram in grams), sided, frozenset(own), "".join(own[-1:])
    )


def compared(a: Wording, b: Wording) -> tuple[list[float], list[int]]:
    """How far two wordings overlap, and the hashed words that they share or that only one has."""
    shared, frame = len(a.terms & b.terms), len(a.stems.keys() & b.stems.keys())
    ours, theirs = ({term for term in own.terms if term[0].isdigit()} for own in (a, b))
    values = [shared / max(len(own.terms), 1) for own in (a, b)]
    values += [frame / max(len(own.stems), 1) for own in (a, b)]
    values += [min(size, 4) / 4 for size in (shared, *(len(own.terms) - shared for own in (a, b)))]
    values += [a.terms <= b.terms, b.terms <= a.terms, a.last in b.terms, b.last in a.terms]
    values += [bool(ours), bool(theirs), bool(ours & theirs), bool(ours - theirs and theirs - ours)]
    overlap = [own[word not in b.stems] for word, own in a.stems.items()]
    overlap += [own[2] for word, own in b.stems.items() if word not in a.stems]
    return values, sorted(overlap)


def mixing(anchor_vectors: Array) -> tuple[Array, Array]:
    """m [width] and M [width, anchors], such that x - m is about ((x - m) M) (anchors - m)."""
    centred = anchor_vectors.astype(float) - (mean := anchor_vectors.mean(axis=0))
    gram = centred @ centred.T
    ridge = _RIDGE * gram.diagonal().mean() + 1e-9
    return mean, np.linalg.solve(gram + ridge * np.eye(len(gram)), centred).T


class Bag(nn.EmbeddingBag):
    """The sum of some hashed words' embeddings, over half the root of their number."""

    def __init__(self) -> None:
        super().__init__(_BUCKETS, _WORDS, mode="sum")
        nn.init.normal_(self.weight, std=0.02)

    def of(self, padded: Tensor) -> Tensor:
        sizes = (given := padded > 0).sum(1)
        total: Tensor = self(padded[given], sizes.cumsum(0) - sizes)
        return 2 * total / sizes.clamp_min(1).sqrt()[:, None]


def padded(rows: Sequence[Sequence[int]]) -> Tensor:
    table = np.zeros((len(rows), max(map(len, rows), default=0) + 1), dtype=np.int64)
    for own, row in zip(table, rows, strict=True):
        own[: len(row)] = row
    return torch.from_numpy(table)


class Reviser(nn.Module):
    """Meanings are [n, MEANING]. Their first TOPIC values are near for claims on one subject."""

    meaning: Tensor
    gaps: Tensor

    def __init__(self, anchors: Sequence[str]) -> None:
        super().__init__()
        self.anchors = list(anchors)
        self.register_buffer("meaning", torch.zeros(len(anchors), MEANING))  # Of each anchor.
        self.register_buffer("gaps", torch.zeros(GAP_BUCKETS + 1))  # A logistic regression.
        self.grams, self.overlap = Bag(), Bag()
        self.reader = nn.Sequential(nn.Linear(MEANING + _WORDS, 64), nn.ReLU(), nn.Dropout(0.2))
        self.stance = nn.Linear(64, len(STANCES))
        self.judge = nn.Sequential(
            nn.Linear(MEANING + 2 * 64 + _WORDS + _COMPARED + 3, _HIDDEN),
            nn.ReLU(),
            nn.Dropout(0.2),
            nn.Linear(_HIDDEN, len(RELATIONS)),
        )

    def read(self, meanings: Tensor, grams: Tensor) -> Tensor:
        """Readings [n, 64], from which `stance` gives logits."""
        readings: Tensor = self.reader(torch.cat([meanings, self.grams.of(grams)], dim=1))
        return readings

    def relate(self, meanings: Tensor, readings: Tensor, values: Tensor, overlap: Tensor) -> Tensor:
        """Logits [n, RELATIONS] from `meanings` and `readings` [n, 2, ...], the earlier first.

        `values` has what `compared` gives, the encoder's cosine, and whether the two are adjacent.
        """
        topics, rest = (F.normalize(own, dim=2) for own in meanings.split(TOPIC, dim=2))
        alike = topics.prod(dim=1)
        parts = [8 * alike, 4 * (rest[:, 0] - rest[:, 1]).abs(), readings.flatten(1)]
        parts += [self.overlap.of(overlap), 2 * values, 4 * alike.sum(1, keepdim=True)]
        parts += [meanings.flatten(1).any(1, keepdim=True).float()]
        logits: Tensor = self.judge(torch.cat(parts, dim=1))
        return logits

    def cuts(self, tokens: Sequence[str]) -> list[int]:
        """The places of the words that start a new claim, which has two words or more."""
        weights = self.gaps.numpy()
        logits = [weights[gap_buckets(own)].sum() + weights[-1] for own in gap_features(tokens)]
        chosen: list[int] = []
        for place in (1 + np.argsort(logits)[::-1]).tolist():
            if logits[place - 1] > 0 and all(abs(place - o) > 1 for o in (0, len(tokens), *chosen)):
                chosen.append(place)
        return sorted(chosen)

    def save(self, path: str | Path) -> None:
        save_snapshot(path, "reviser", {"anchors": self.anchors}, module_state(self))


@torch.no_grad()
def read_claims(reviser: Reviser, texts: Sequence[str], meanings: Array) -> Array:
    grams = padded([wording(text).grams for text in texts])
    return np.asarray(reviser.stance(reviser.read(_floats(meanings), grams)).softmax(1))


@torch.no_grad()
def judge_pairs(
    reviser: Reviser,
    texts: Sequence[str],
    meanings: Array,
    pairs: Array,
    nearness: Array,
    adjacent: Array,
) -> tuple[Array, Array]:
    """The chances of each pair's relations, and of each text's stances."""
    wordings, meant = list(map(wording, texts)), _floats(meanings)
    readings = reviser.read(meant, padded([own.grams for own in wordings]))
    values, overlap = zip(*(compared(wordings[a], wordings[b]) for a, b in pairs), strict=True)
    described = _floats(np.column_stack([values, nearness, adjacent]))
    logits = reviser.relate(meant[pairs], readings[pairs], described, padded(overlap))
    return logits.softmax(1).numpy(), reviser.stance(readings).softmax(1).numpy()


def _floats(values: Array) -> Tensor:
    return torch.as_tensor(values, dtype=torch.float32)


def gap_buckets(features: Sequence[str]) -> list[int]:
    return sorted({hashed(feature, GAP_BUCKETS) for feature in features})


@cache
def shipped_reviser() -> Reviser:
    description, state = load_snapshot(SHIPPED, "reviser")
    with torch.random.fork_rng(devices=[]):
        restore_module(reviser := Reviser(description["anchors"]), state)
    return reviser.eval().requires_grad_(False)
