"""Scores of one context, as docs/dialogue-results.md defines them."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from sma.data.conversations.history import History, Question, Turn
from sma.dialogue.items import Item
from sma.dialogue.model import DialogueModel
from sma.dialogue.recall import size
from sma.dialogue.schema import turn_number
from sma.dialogue.text.words import stem, terms, words
from sma.evaluation.dialogue.methods import MemoryMethod


def cited(items: Sequence[Item]) -> list[int]:
    """Distinct positions in the history, from 0, in order of citation."""
    return list(dict.fromkeys(turn_number(source) - 1 for item in items for source in item.sources))


def found(question: Question, turns: Sequence[int]) -> list[bool]:
    return [not evidence.isdisjoint(turns) for evidence in question.evidence]


def evidence_share(question: Question, items: Sequence[Item]) -> float:
    """Where a question has `phrases`, the context must hold their terms, and not only cite them."""
    hits = found(question, cited(items))
    for place, phrase in enumerate(question.phrases):
        citing = [item.text for item in items if question.evidence[place] & set(cited([item]))]
        hits[place] &= set(terms(phrase)) <= set(terms(" ".join(citing)))
    return float(np.mean(hits))


def retrieval_scores(
    question: Question, turns: Sequence[int], history: Sequence[Turn]
) -> dict[str, float]:
    hits, reached = found(question, turns), {history[turn].thread for turn in turns}
    sessions = {history[turn].thread for evidence in question.evidence for turn in evidence}
    shares = {"recall": float(np.mean(hits)), "session": len(sessions & reached) / len(sessions)}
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
    share, wrong = float(np.mean(found(question, cited(items)))), stale(question, items)
    return {
        "questions": 1,
        "evidence": share,
        "missed": 1 - share,
        "revised": bool(wrong),
        "stale": float(np.mean(wrong)) if wrong else 0,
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
    for evidence, hit in zip(question.evidence, found(question, cited(items)), strict=True):
        own = np.isin(places, list(evidence))
        stage = "recall" if live[own].any() else "consolidate" if own.any() else "filter"
        stages[stage] += (not hit) / len(question.evidence)
    for (_, enders), shown in zip(question.forgotten, stale(question, items), strict=True):
        stage = "consolidate" if np.isin(places, list(enders)).any() else "filter"
        stages[stage] += shown / len(question.forgotten)
    return stages


def story_scores(history: History, model: DialogueModel) -> dict[str, float]:
    """Of the pairs of closed scenes: those of one story, those of one narrative, and both."""
    bank = MemoryMethod(model, history.turns).core.bank
    firsts = np.flatnonzero(bank["scene"] == bank["id"])
    scenes = [(history.turns[row].thread, bank["concept"][row]) for row in firsts]
    told, bound = (
        np.array([(a[0] == b[0], a[1] == b[1]) for a, b in combinations(scenes, 2)])
        .reshape(-1, 2)
        .T
    )
    return {"told": told.sum(), "bound": bound.sum(), "both": (told & bound).sum()}
