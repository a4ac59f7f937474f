"""Ways to get a context for a question. An item's sources are places in the history, from t1."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from sma.data.conversations.history import Question, Turn
from sma.dialogue.core import DialogueCore
from sma.dialogue.index import Terms, bm25, hashed_terms, rarities
from sma.dialogue.items import Item
from sma.dialogue.model import DialogueModel
from sma.dialogue.privacy import Scope
from sma.dialogue.recall import build_profile, fitting
from sma.dialogue.schema import turn_number
from sma.dialogue.text.messages import checked_messages
from sma.dialogue.text.words import count_tokens
from sma.encoders.frozen import Encoder
from sma.encoders.sentences import in_role
from sma.storage.state import Array


class Method(Protocol):
    def __call__(self, question: Question, tokens: int) -> list[Item]: ...


@dataclass(frozen=True)
class Blend:
    """A turn scores dense z + lexical z + recency (its position, from 0 to 1), so weighted.

    It also gets a share of the positive scores of the turns `before` and `after` it.
    """

    dense: float = 0
    lexical: float = 0
    recency: float = 0
    before: float = 0
    after: float = 0


_NEIGHBOURS = ((0, 0), (0.3, 0.15), (0.6, 0.3))
BASELINES = {
    "recent window": [Blend(recency=1)],
    "BM25": [Blend(0, 1, 0, *shares) for shares in _NEIGHBOURS],
    "dense": [Blend(1, 0, 0, *shares) for shares in _NEIGHBOURS],
    "hybrid with recency": [
        *(Blend(1, w, r) for w in (0.1, 0.3, 0.6, 1) for r in (0, 0.5, 1, 2)),
        *(Blend(1, w, 0, *shares) for w in (0.3, 0.6, 1) for shares in _NEIGHBOURS[1:]),
    ],
}


class Transcript:
    """The users' turns, kept whole, or only the `latest`. Leaving out the assistant's helps."""

    def __init__(self, turns: Sequence[Turn], encoder: Encoder, latest: int = 0) -> None:
        self.items = [
            Item(turn.content, turn.time, (f"t{place}",), "turn", name=turn.name)
            for place, turn in enumerate(turns, 1)
            if turn.role == "user"
        ][-latest:]
        self._encoder = in_role(encoder, "query")
        texts = transcribed(turns)[-latest:]
        self._vectors = in_role(encoder, "passage")(np.array(texts, dtype=object))
        self._terms = Terms(list(map(hashed_terms, texts)))

    def ranking(self, blend: Blend, question: Question) -> Array:
        """Places among the `items`, best first."""
        match = np.zeros(len(self.items))
        if blend.dense:
            (query,) = self._encoder(np.array([question.text], dtype=object))
            match += blend.dense * _standard(self._vectors @ query)
        if blend.lexical:
            counts = self._terms.counts(np.unique(hashed_terms(question.text)))
            match += blend.lexical * _standard(bm25(counts, self._terms.lengths, rarities(counts)))
        scores = match + np.linspace(0, blend.recency, len(self.items))
        scores[1:] += blend.before * match[:-1].clip(0)
        scores[:-1] += blend.after * match[1:].clip(0)
        return np.argsort(scores, kind="stable")[::-1]

    def method(self, blend: Blend) -> Method:
        def context(question: Question, tokens: int) -> list[Item]:
            ranked = (self.items[place] for place in self.ranking(blend, question))
            return fitting(ranked, tokens, count_tokens)

        return context


def transcribed(turns: Sequence[Turn]) -> list[str]:
    return [f"{t.name}: " * bool(t.name) + t.content for t in turns if t.role == "user"]


def _standard(scores: Array) -> Array:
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
