"""The context for a query: the policy's best items, within a budget of tokens."""

import heapq
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from sma.dialogue.candidates import candidates, names_speaker_or_date
from sma.dialogue.credentials import unasked_credentials
from sma.dialogue.items import Item, Profile
from sma.dialogue.judgement import objections, recall_features
from sma.dialogue.models.inputs import stacked
from sma.dialogue.retrieval.relevance import FLOOR
from sma.dialogue.retrieval.updates import LEADING, newest_first
from sma.dialogue.text.words import excerpt, sentences, terms
from sma.dialogue.view import Searchable, View, as_item
from sma.storage.state import Array

_WORKING_SHARE = 0.25
_MOST_DOUBTERS = 4  # That one entry brings along.
_MOST_MISFITS = 8  # Items too long for the room that is left, before the profile is called full.


class Ranking(NamedTuple):
    """Best first, with the policy's scores, and each one's cosine and relevance to the query."""

    entries: Array
    scores: Array
    cosines: Array
    relevance: Array


class Retrieved(NamedTuple):
    """`excerpts` has the first and last sentence of each turn that is given in part, by its id."""

    profile: Profile
    excerpts: dict[str, tuple[int, int]]


def build_profile(
    memories: Sequence[Searchable],
    query: str,
    now: datetime,
    history: bool,
    tokens: int,
    count: Callable[[str], int],
    floor: float = FLOOR,
) -> Retrieved:
    """Working memory comes last, in the order in which it was said, but has its room first."""
    working, rankings, related = [], [], False
    for memory in memories:
        view = memory.view
        allowed = view.known & (history | np.isnan(view.until))
        allowed &= ~unasked_credentials(memory, query)
        if allowed.any():
            if not view.common:
                last = view.working(now.timestamp())
                working = _working(memory, last[allowed[last]], query, history)
            ranking = _judged(memory, ranked(memory, query, now, allowed), history)
            # The policy gives only an order, so its nth entry gets the nth highest relevance.
            scores = -np.sort(-ranking.relevance)
            related |= not memory.model.knows_meaning or scores.max(initial=0) >= floor
            rankings.append(_items(view, ranking.entries, scores, allowed))
    if not related:
        return Retrieved(Profile(), {})

    recent = fitting(working, int(_WORKING_SHARE * tokens), count)
    room = tokens - sum(count(str(item)) + 1 for item in recent)
    merged = heapq.merge(*rankings, key=lambda item: -(item.score or 0))
    excerpts = {}

    def shortened(item: Item) -> Item:
        if span := _best_span(item, query, tokens // 2, count):
            excerpts[item.id], item = span, replace(item, text=excerpt(item.text, *span))
        return item

    relevant = fitting(_distinct(map(shortened, merged)), room, count)
    leader = next((m for m in memories if relevant and m.view.common == relevant[0].common), None)
    if leader and not names_speaker_or_date(leader.view, query, now):
        lead = list(takewhile(lambda item: item.common == leader.view.common, relevant[:LEADING]))
        reordered = newest_first(leader, query, lead) + relevant[len(lead) :]
        relevant = fitting(reordered, room, count)  # A mark takes some tokens.
    cited = {source for item in relevant for source in item.sources}
    rest = [item for item in recent[::-1] if item.sources[0] not in cited]
    return Retrieved(Profile(relevant + rest), excerpts)


def ranked(memory: Searchable, query: str, now: datetime, allowed: Array) -> Ranking:
    entries, features, relevance = candidates(memory, query, now, allowed)
    scores = memory.model.decide("recall", stacked("recall", features), list(entries))[:, 0]
    order = np.argsort(-scores, kind="stable")
    return Ranking(entries[order], scores[order], features["cosine"][order], relevance[order])


def _items(view: View, entries: Array, scores: Array, allowed: Array) -> Iterator[Item]:
    """What may have replaced an entry comes just before it, if it has not come already."""
    given: set[int] = set()
    for entry, score in zip(entries.tolist(), scores.tolist(), strict=True):
        waiting, newer = [entry], list[int]()
        while waiting and len(newer) <= _MOST_DOUBTERS:
            if (each := waiting.pop(0)) not in given:
                given.add(each)
                newer.append(each)
                waiting += [later for later in view.doubters(each) if allowed[later]]
        for each in [*sorted(newer[1:], key=lambda own: (view.times[own], own))[::-1], *newer[:1]]:
            yield replace(as_item(view, each), score=round(score, 4))


def _judged(memory: Searchable, ranking: Ranking, history: bool) -> Ranking:
    """A reward model's objections lower the policy's scores, and may rule an entry out."""
    if not (reward := memory.model.reward):
        return ranking
    described = recall_features(memory, ranking.entries, ranking.cosines, history)
    against, out = objections(reward, described, memory.view.scope.audience)
    order = np.argsort(against - ranking.scores, kind="stable")
    return Ranking(*(column[order[~out[order]]] for column in ranking))


def _working(memory: Searchable, entries: Array, query: str, history: bool) -> list[Item]:
    if (reward := memory.model.reward) and len(entries):
        cosines = memory.index.vectors(entries) @ memory.model.embed([query], "query")[0]
        described = recall_features(memory, entries, cosines, history)
        entries = entries[~objections(reward, described, memory.view.scope.audience)[1]]
    return [replace(as_item(memory.view, entry), score=0.0) for entry in entries]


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


def _best_span(
    item: Item, query: str, tokens: int, count: Callable[[str], int]
) -> tuple[int, int] | None:
    """Of a turn that is longer than `tokens`, the sentences around the one most like the query."""
    if item.kind != "turn" or count(item.text) <= tokens or len(parts := sentences(item.text)) < 2:
        return None
    wanted = set(terms(query))
    first = last = int(np.argmax([len(wanted.intersection(terms(part))) for part in parts]))
    while (first, last) != (0, len(parts) - 1):
        wider = max(first - 1, 0), min(last + 1, len(parts) - 1)
        if count(" ".join(parts[wider[0] : wider[1] + 1])) > tokens:
            break
        first, last = wider
    return first, last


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
