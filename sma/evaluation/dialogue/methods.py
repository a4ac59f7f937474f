"""Ways to get a context for a question. An item's sources are places in the history, from t1."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from scipy.stats import rankdata

from sma.data.conversations.history import Question, Turn
from sma.data.messages.checking import checked_messages
from sma.dialogue.core import DialogueCore
from sma.dialogue.index import Terms, bm25, hashed_terms, rarities
from sma.dialogue.items import Item
from sma.dialogue.model import DialogueModel
from sma.dialogue.privacy import Scope
from sma.dialogue.recall import build_profile, fitting
from sma.dialogue.schema import turn_number
from sma.dialogue.text.words import count_tokens
from sma.encoders.frozen import Encoder
from sma.encoders.sentences import in_role
from sma.storage.state import Array


class Method(Protocol):
    def __call__(self, question: Question, tokens: int) -> list[Item]: ...


@dataclass(frozen=True)
class Blend:
    """A turn scores dense z + lexical z + recency (its position, from 0 to 1), so weighted.

    It also gets a share of the positive scores of the turns `before` and `after` it. With `ranks`,
    each z is instead 1 / (ranks + its rank), scaled. With `replies`, those are searched too.
    """

    dense: float = 0
    lexical: float = 0
    recency: float = 0
    before: float = 0
    after: float = 0
    ranks: int = 0
    replies: bool = False


_NEIGHBOURS = ((0, 0), (0.3, 0.15), (0.6, 0.3))
BASELINES = {
    "recent window": [Blend(recency=1)],
    "BM25": [Blend(0, 1, 0, *shares) for shares in _NEIGHBOURS],
    "dense": [Blend(1, 0, 0, *shares) for shares in _NEIGHBOURS],
    "tuned fusion": [
        *(Blend(1, w, r) for w in (0.1, 0.3, 0.6, 1) for r in (0, 0.5, 1, 2)),
        *(Blend(1, w, 0, *shares) for w in (0.3, 0.6, 1) for shares in _NEIGHBOURS[1:]),
        *(Blend(1, w, 0, n, n / 2, k) for w in (0.3, 1) for n in (0, 0.3) for k in (10, 60)),
        *(Blend(1, w, ranks=k, replies=True) for w in (0.3, 1) for k in (0, 60)),
    ],
}


class Transcript:
    """The turns, kept whole, or only the `latest`."""

    def __init__(self, turns: Sequence[Turn], encoder: Encoder, latest: int = 0) -> None:
        items = [
            Item(turn.content, turn.time, (f"t{place}",), "turn", turn.role, turn.name)
            for place, turn in enumerate(turns, 1)
        ]
        self.items = [item for item in items if item.role == "user"][-latest:] if latest else items
        self._users = np.array([item.role == "user" for item in self.items])
        texts = [f"{item.name}: " * bool(item.name) + item.text for item in self.items]
        self._encoder = in_role(encoder, "query")
        self._vectors = in_role(encoder, "passage")(np.array(texts, dtype=object))
        self._terms = Terms(list(map(hashed_terms, texts)))

    def ranking(self, blend: Blend, question: Question) -> Array:
        """Places among the `items`, best first."""
        searched = self._users | blend.replies
        match = np.zeros(searched.sum())
        if blend.dense:
            (query,) = self._encoder(np.array([question.text], dtype=object))
            match += blend.dense * _standard((self._vectors @ query)[searched], blend.ranks)
        if blend.lexical:
            edges = self._terms.edges(np.unique(hashed_terms(question.text)))
            edges = edges.at(searched[edges.texts])
            edges = edges._replace(texts=searched.cumsum()[edges.texts] - 1)
            weights = rarities(np.bincount(edges.terms), len(match))
            parts = bm25(edges, self._terms.lengths[searched], weights)
            match += blend.lexical * _standard(
                np.bincount(edges.texts, parts, len(match)), blend.ranks
            )
        scores = match + np.linspace(0, blend.recency, len(match))
        scores[1:] += blend.before * match[:-1].clip(0)
        scores[:-1] += blend.after * match[1:].clip(0)
        return np.flatnonzero(searched)[np.argsort(scores, kind="stable")[::-1]]

    def method(self, blend: Blend) -> Method:
        def context(question: Question, tokens: int) -> list[Item]:
            ranked = (self.items[place] for place in self.ranking(blend, question))
            return fitting(ranked, tokens, count_tokens)

        return context


def transcribed(turns: Sequence[Turn]) -> list[str]:
    return [f"{turn.name}: " * bool(turn.name) + turn.content for turn in turns]


def _standard(scores: Array, ranks: int) -> Array:
    if ranks:
        return np.asarray(ranks / (ranks + rankdata(-scores, "max")))
    return np.asarray((scores - scores.mean()) / (scores.std() + 1e-9))


class MemoryMethod:
    """SMA's memory of some turns. Asking it changes nothing."""

    def __init__(
        self, model: DialogueModel, turns: Iterable[Turn] = (), budget: int | None = None
    ) -> None:
        self.core = DialogueCore(model, model.embed([]).shape[1], budget)
        self.places: dict[int, int] = {}
        self._added = 0
        self.add(turns)

    def copy(self) -> "MemoryMethod":
        twin = MemoryMethod(self.core.model, budget=self.core.budget)
        twin.core.restore(self.core.state())
        twin.places, twin._added = dict(self.places), self._added
        return twin

    def add(self, turns: Iterable[Turn]) -> None:
        ids = self.core.add(checked_messages(turn.message for turn in turns)).turns
        self.places |= {turn: n for n, turn in enumerate(ids, self._added + 1) if turn}
        self._added += len(ids)

    def __call__(self, question: Question, tokens: int, scope: Scope | None = None) -> list[Item]:
        memories = [self.core.searchable(self.core.visible(scope))]
        profile, _ = build_profile(
            memories, question.text, question.time, False, tokens, count_tokens
        )
        places = ([self.places[turn_number(source)] for source in i.sources] for i in profile)
        pairs = zip(profile, places, strict=True)
        return [replace(item, sources=tuple(f"t{n}" for n in own)) for item, own in pairs]
