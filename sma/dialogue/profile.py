"""The context for a query: the policy's best items, within a budget of tokens."""

import heapq
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from sma.dialogue.items import Item, Profile
from sma.dialogue.judgement.judging import to_recall, verdicts
from sma.dialogue.retrieval import candidates, stacked
from sma.dialogue.stores import Stores
from sma.dialogue.words import sentences, terms
from sma.storage.state import Array

_WORKING_SHARE = 0.25
_MOST_MISFITS = 8  # Items too long for the room that is left, before the profile is called full.


class Ranking(NamedTuple):
    """Best first, with the policy's scores and the cosines to the query."""

    entries: Array
    scores: Array
    cosines: Array


def build_profile(
    memories: Sequence[Stores],
    query: str,
    now: datetime,
    history: bool,
    tokens: int,
    count: Callable[[str], int],
) -> Profile:
    """Working memory comes last, in the order in which it was said, but has its room first."""
    working, rankings = [], []
    for stores in memories:
        allowed = stores.known & (history | np.isnan(stores.until))
        if allowed.any():
            if not stores.core.common:
                last = stores.working(now.timestamp())
                working = _working(stores, last[allowed[last]], query, history)
            entries, _, cosines = _judged(stores, ranked(stores, query, now, allowed), history)
            # Scores do not compare across memories, so each has places by how near it comes.
            rankings.append(zip(np.sort(-cosines), map(stores.item, entries), strict=True))

    recent = fitting(working, int(_WORKING_SHARE * tokens), count)
    room = tokens - sum(count(str(item)) + 1 for item in recent)
    merged = heapq.merge(*rankings, key=itemgetter(0))
    items = (_excerpt(item, query, tokens // 2, count) for _, item in merged)
    relevant = fitting(_distinct(items), room, count)
    cited = {source for item in relevant for source in item.sources}
    return Profile(relevant + [item for item in recent[::-1] if item.sources[0] not in cited])


def ranked(stores: Stores, query: str, now: datetime, allowed: Array) -> Ranking:
    entries, features = candidates(stores, query, now, allowed)
    scores = stores.core.mind.decide("recall", stacked(features), list(entries))[:, 0]
    order = np.argsort(-scores, kind="stable")
    return Ranking(entries[order], scores[order], features["cosine"][order])


def _judged(stores: Stores, ranking: Ranking, history: bool) -> Ranking:
    """A reward model's objections lower the policy's scores, and may rule an entry out."""
    if not (model := stores.core.mind.reward):
        return ranking
    described = to_recall(stores, ranking.entries, ranking.cosines, history)
    against, out = verdicts(model, described, stores.scope.audience)
    order = np.argsort(against - ranking.scores, kind="stable")
    return Ranking(*(column[order[~out[order]]] for column in ranking))


def _working(stores: Stores, entries: Array, query: str, history: bool) -> list[Item]:
    if (model := stores.core.mind.reward) and len(entries):
        cosines = stores.vectors(entries) @ stores.core.mind.embed([query])[0]
        described = to_recall(stores, entries, cosines, history)
        entries = entries[~verdicts(model, described, stores.scope.audience)[1]]
    return list(map(stores.item, entries))


def fitting(items: Iterable[Item], tokens: int, count: Callable[[str], int]) -> list[Item]:
    """As many as fit, in order. Each takes a line, and a token for its end."""
    chosen, misfits = [], 0
    for item in items:
        if (cost := count(str(item)) + 1) <= tokens:
            chosen.append(item)
            tokens -= cost
        elif (misfits := misfits + 1) > _MOST_MISFITS and chosen:
            break
    return chosen


def _excerpt(item: Item, query: str, tokens: int, count: Callable[[str], int]) -> Item:
    """Of a turn that is longer than `tokens`, the sentences around the one most like the query."""
    if item.kind != "turn" or count(item.text) <= tokens or len(parts := sentences(item.text)) < 2:
        return item
    wanted = set(terms(query))
    first = last = int(np.argmax([len(wanted.intersection(terms(part))) for part in parts]))
    while (first, last) != (0, len(parts) - 1):
        wider = max(first - 1, 0), min(last + 1, len(parts) - 1)
        if count(" ".join(parts[wider[0] : wider[1] + 1])) > tokens:
            break
        first, last = wider
    shown = ["…"] * (first > 0) + parts[first : last + 1] + ["…"] * (last < len(parts) - 1)
    return replace(item, text=" ".join(shown))


def _distinct(items: Iterable[Item]) -> Iterator[Item]:
    """A turn is given whole, or as its statements, whichever ranks higher."""
    seen: set[Item] = set()
    whole: set[str] = set()
    cited: set[str] = set()
    for item in items:
        if item not in seen and not (cited if item.kind == "turn" else whole) >= set(item.sources):
            seen.add(item)
            cited.update(item.sources)
            whole.update(item.sources * (item.kind == "turn"))
            yield item
