"""One small network that takes every decision of a conversation memory.

It sees a text's words and its *meaning*. That is the text's vector, written as a mix of the vectors
of some anchor sentences, so one policy serves any encoder.
"""

import warnings
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sma._utils.errors import SMAError, first_line
from sma.dialogue.text.words import BUCKETS, COMPARED, GAP_BUCKETS, gap_features
from sma.prediction.term_gnn import TermGNN
from sma.storage.snapshot import load_snapshot, save_snapshot
from sma.storage.state import Array
from sma.storage.weights import module_state, restore_module

SHIPPED = Path(__file__).with_name("policy.safetensors")
STANCES = STATES, IDLES, PASTES, UNDOES, PLANS = range(5)
# A later claim is on another matter than an earlier one; says the same; replaces it; replaces a
# part, or makes no sense without it; or is on the same matter, but leaves it true.
RELATIONS = APART, REPEATS, REPLACES, AMENDS, LEAVES = range(5)
CHOICES = {"filter": len(STANCES), "store": 3, "heed": 2}  # Of the actions on a single claim.
MEANING, SUBJECT = 192, 128
_PATHS = "turn", "before", "after", "two before", "two after", "scene", "scene mean", "narrative"
# What recall sees of an entry, with each one's width. `candidates` computes them.
FEATURES = {"own": 4, "cover": 1, **{f"from {path}": 2 for path in _PATHS}, "from window": 1}
FEATURES |= {"from scene rivals": 2, "from terms": 1, "speaker": 2, "subject": 1, "date": 2}
FEATURES |= {"dated": 1, "reply": 1, "length": 1, "query": 7}
# These say what counts in a user's own life. On a question about a speaker, they mislead.
PERSONAL = {"salience": 1, "kind": 3, "heeded": 1, "questioned": 1, "age": 1}
FEATURES |= PERSONAL
COLUMNS = [name for name, width in FEATURES.items() for _ in range(width)]

_KINSHIP = 2  # Values on a scene and a narrative.
_DESIGN = 4  # Raise it when any input of the network changes its meaning.
_WORDS, _READING, _HIDDEN, _INTENT, _CORRECTING = 24, 128, 192, 8, 48


class Candidates(NamedTuple):
    """What recall sees of n entries, and of the e edges into them from the terms that are lit.

    `fusion` [n] is where their scores start. `queries` [n, reading] have their query's reading.
    The rest are the arguments of `TermGNN`.
    """

    fusion: Tensor
    features: Tensor
    queries: Tensor
    targets: Tensor
    edges: Tensor
    scales: Tensor
    sizes: Tensor


class Bag(nn.EmbeddingBag):
    """The sum of some hashed words' embeddings, over half the root of their number."""

    def __init__(self) -> None:
        super().__init__(BUCKETS, _WORDS, mode="sum")
        nn.init.normal_(self.weight, std=0.02)

    def of(self, padded: Tensor) -> Tensor:
        given = padded > 0
        sizes = given.sum(1)
        total: Tensor = self(padded[given], sizes.cumsum(0) - sizes)
        return 2 * total / sizes.clamp_min(1).sqrt()[:, None]


def padded(rows: Sequence[Sequence[int]]) -> Tensor:
    table = np.zeros((len(rows), max(map(len, rows), default=0) + 1), dtype=np.int64)
    for cells, row in zip(table, rows, strict=True):
        cells[: len(row)] = row
    return torch.from_numpy(table)


def _layers(inputs: int, hidden: int, *outputs: int) -> nn.Sequential:
    last = [nn.Linear(hidden, size) for size in outputs]
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Dropout(0.2), *last)


class Policy(nn.Module):
    """Every action but `bind` rests on one *reading* of a text.

    The first `SUBJECT` values of a meaning are near for claims that could revise each other.
    """

    meaning: Tensor
    heeding: Tensor
    gaps: Tensor
    bridging: Tensor

    def __init__(self, anchors: Sequence[str]) -> None:
        super().__init__()
        self.anchors = list(anchors)
        # Of each anchor. The last column, and `heeding`, are a second opinion on what to heed.
        self.register_buffer("meaning", torch.zeros(len(anchors), MEANING + 1))
        self.register_buffer("heeding", torch.zeros(1))
        self.register_buffer("gaps", torch.zeros(GAP_BUCKETS + 1))  # A logistic regression.
        self.register_buffer("bridging", torch.zeros(1))  # The weight of what a name leads to.
        self.grams, self.overlap = Bag(), Bag()
        self.reader = _layers(MEANING + _WORDS, _READING)
        self.heads = nn.ModuleDict({a: nn.Linear(_READING, size) for a, size in CHOICES.items()})
        pair = MEANING + 2 * _READING + _WORDS + COMPARED + 4
        self.judge = _layers(pair, _HIDDEN, len(RELATIONS))
        self.bind = nn.Linear(_KINSHIP, 1)
        self.intent = nn.Sequential(nn.Dropout(0.3), nn.Linear(_READING, _INTENT), nn.Tanh())
        self.correction = _layers(len(COLUMNS) + _INTENT, _CORRECTING, 1)
        self.direct = nn.Linear(len(COLUMNS), 1)
        self.gnn = TermGNN(np.zeros(0))
        for weight in (*self.direct.parameters(), *self.correction[-1].parameters()):
            nn.init.zeros_(weight)

    def read(self, meanings: Tensor, grams: Tensor) -> Tensor:
        """Readings [n, 128], from which each of the `heads` gives logits."""
        readings: Tensor = self.reader(torch.cat([meanings, self.grams.of(grams)], dim=1))
        return readings

    def relate(self, meanings: Tensor, readings: Tensor, values: Tensor, overlap: Tensor) -> Tensor:
        """Logits [n, RELATIONS] from `meanings` and `readings` [n, 2, ...], the earlier first.

        `values` has what `compared` gives, the vectors' nearness, and whether the two are adjacent.
        """
        subjects, rest = (F.normalize(part, dim=2) for part in meanings.split(SUBJECT, dim=2))
        alike = subjects[:, 0] * subjects[:, 1]
        parts = [8 * alike, 4 * (rest[:, 0] - rest[:, 1]).abs(), readings.flatten(1)]
        parts += [self.overlap.of(overlap), 2 * values, 4 * alike.sum(1, keepdim=True)]
        parts += [meanings.flatten(1).any(1, keepdim=True).float()]
        logits: Tensor = self.judge(torch.cat(parts, dim=1))
        return logits

    def recall(self, candidates: Candidates) -> Tensor:
        """The log-odds [n] that each is evidence: plain fusion, and what is learned on top."""
        fusion, features, queries, *graph = candidates
        correction = self.correction(torch.cat([features, self.intent(queries)], dim=1))
        messages = self.bridging * features[:, COLUMNS.index("from terms")] + self.gnn(*graph)
        logits: Tensor = fusion + (self.direct(features) + correction)[:, 0] + messages
        return logits

    def cuts(self, tokens: Sequence[str]) -> list[int]:
        """The places of the words that start a new claim, which has two words or more."""
        weights = self.gaps.numpy()
        logits = [weights[gap].sum() + weights[-1] for gap in gap_features(tokens)]
        chosen: list[int] = []
        for place in (1 + np.argsort(logits)[::-1]).tolist():
            if logits[place - 1] > 0 and all(abs(place - o) > 1 for o in (0, len(tokens), *chosen)):
                chosen.append(place)
        return sorted(chosen)

    def save(self, path: str | Path) -> None:
        description = {"design": _DESIGN, "anchors": self.anchors}
        save_snapshot(path, "policy", description, module_state(self))

    @staticmethod
    def load(path: str | Path) -> "Policy":
        description, state = load_snapshot(Path(path).expanduser(), "policy")
        try:
            if description.get("design") != _DESIGN:
                warnings.warn(
                    f"The policy {path} takes inputs that this version does not compute, so the "
                    "shipped one decides in its place: train it again with `sma dialogue train`.",
                    stacklevel=3,
                )
                return shipped_policy()
            with torch.random.fork_rng(devices=[]):
                restore_module(policy := Policy(description["anchors"]), state)
        except (LookupError, TypeError, AttributeError, RuntimeError) as error:
            raise SMAError(f"{path} is another kind of policy ({first_line(error)}).") from error
        return policy.eval().requires_grad_(False)


@cache
def shipped_policy() -> Policy:
    return Policy.load(SHIPPED)


def floats(values: Array) -> Tensor:
    return torch.from_numpy(np.asarray(values, np.float32))
