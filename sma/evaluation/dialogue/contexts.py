"""The context that each method gives for a question, and its scores in docs/dialogue-results.md.

An item's sources are places in the history, from t1.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np
from scipy.stats import rankdata

from sma.data.conversations.history import Question, Turn
from sma.data.messages.checking import checked_messages
from sma.dialogue.core import DialogueCore
from sma.dialogue.index import Terms, bm25, hashed_terms, rarities
from sma.dialogue.items import Item
from sma.dialogue.model import DialogueModel
from sma.dialogue.privacy import Scope
from sma.dialogue.recall import build_profile, fitting, size
from sma.dialogue.schema import turn_number
from sma.dialogue.text.words import count_tokens, stem, terms, words
from sma.encoders.frozen import Encoder
from sma.encoders.pretrained import in_role
from sma.storage.state import Array

Method = Callable[[Question, int], list[Item]]  # Its context within so many tokens.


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
            lexical = np.bincount(edges.texts, parts, len(match))
            match += blend.lexical * _standard(lexical, blend.ranks)
        scores = match + np.linspace(0, blend.recency, len(match))
        scores[1:] += blend.before * match[:-1].clip(0)
        scores[:-1] += blend.after * match[1:].clip(0)
        return np.flatnonzero(searched)[np.argsort(scores, kind="stable")[::-1]]

    def context(self, blend: Blend, question: Question, tokens: int) -> list[Item]:
        """With a blend given, it is a `Method`."""
        ranked = (self.items[place] for place in self.ranking(blend, question))
        return fitting(ranked, tokens, count_tokens)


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
        self.heard = 0
        self.add(turns)

    def copy(self) -> "MemoryMethod":
        twin = MemoryMethod(self.core.model, budget=self.core.budget)
        twin.core.restore(self.core.state())
        twin.places, twin.heard = dict(self.places), self.heard
        return twin

    def add(self, turns: Iterable[Turn]) -> None:
        ids = self.core.add(checked_messages(turn.message for turn in turns)).turns
        self.places |= {turn: n for n, turn in enumerate(ids, self.heard + 1) if turn}
        self.heard += len(ids)

    def __call__(self, question: Question, tokens: int, scope: Scope | None = None) -> list[Item]:
        memory = [self.core.visible(scope)]
        items, _ = build_profile(memory, question.text, question.time, False, tokens, count_tokens)
        return [replace(item, sources=tuple(map(self._placed, item.sources))) for item in items]

    def _placed(self, source: str) -> str:
        return f"t{self.places[turn_number(source)]}"


def cited(items: Sequence[Item]) -> list[int]:
    """Distinct positions in the history, from 0, in order of citation."""
    return list(dict.fromkeys(turn_number(source) - 1 for item in items for source in item.sources))


def hits_among(question: Question, turns: Sequence[int]) -> list[bool]:
    """For each piece of the evidence, whether one of these turns has it."""
    return [not evidence.isdisjoint(turns) for evidence in question.evidence]


def evidence_share(question: Question, items: Sequence[Item]) -> float:
    """Where a question has `phrases`, the context must hold their terms, and not only cite them."""
    hits = hits_among(question, cited(items))
    for place, phrase in enumerate(question.phrases):
        citing = [item.text for item in items if question.evidence[place] & set(cited([item]))]
        hits[place] &= set(terms(phrase)) <= set(terms(" ".join(citing)))
    return fmean(hits)


def retrieval_scores(
    question: Question, turns: Sequence[int], history: Sequence[Turn]
) -> dict[str, float]:
    hits, reached = hits_among(question, turns), {history[turn].thread for turn in turns}
    sessions = {history[turn].thread for evidence in question.evidence for turn in evidence}
    shares = {"recall": fmean(hits), "session": len(sessions & reached) / len(sessions)}
    return {"questions": 1, "any": any(hits), "all": all(hits), **shares}


def token_f1(answer: str, truth: str) -> float:
    """As SQuAD has it, on stems."""
    ours, theirs = (
        Counter(stem(word) for word in words(text) if word not in ("a", "an", "the"))
        for text in (answer, truth)
    )
    return 2 * (ours & theirs).total() / max(ours.total() + theirs.total(), 1)


def stale(question: Question, items: Sequence[Item]) -> list[bool]:
    current, turns = [item.text.casefold() for item in items if not item.until], cited(items)
    return [
        any(value.casefold() in text for text in current) and enders.isdisjoint(turns)
        for value, enders in question.forgotten
    ]


def first_turns(items: Sequence[Item], count: int) -> list[Item]:
    """The fewest leading items that cite this many turns."""
    ends = (n for n in range(len(items)) if len(cited(items[:n])) >= count)
    return list(items[: next(ends, len(items))])


def profile_scores(question: Question, items: Sequence[Item]) -> dict[str, float]:
    """Sums over questions give each rate's numerator and denominator."""
    share, wrong = fmean(hits_among(question, cited(items))), stale(question, items)
    return {
        "questions": 1,
        "evidence": share,
        "missed": 1 - share,
        "revised": bool(wrong),
        "stale": fmean(wrong or [0]),
        "consistent": share >= 0.5 and not any(wrong),
        "tokens": size(items),
    }


def earliest_stages(
    question: Question, items: Sequence[Item], memory: MemoryMethod
) -> dict[str, float]:
    """Each missed or stale thing, put down to the first stage that could have prevented it."""
    view, stages = memory.core.visible(), defaultdict[str, float](float)
    entries = np.flatnonzero(view.known & (view.kind > 0))
    places = np.array([memory.places[turn] - 1 for turn in view.turn[entries].tolist()], int)
    live = np.isnan(view.until[entries])
    for evidence, hit in zip(question.evidence, hits_among(question, cited(items)), strict=True):
        facts = np.isin(places, list(evidence))
        stage = "recall" if live[facts].any() else "consolidate" if facts.any() else "filter"
        stages[stage] += (not hit) / len(question.evidence)
    for (_, enders), shown in zip(question.forgotten, stale(question, items), strict=True):
        stage = "consolidate" if np.isin(places, list(enders)).any() else "filter"
        stages[stage] += shown / len(question.forgotten)
    return stages
