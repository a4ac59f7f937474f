"""The context for a query: the policy's best items, within a budget of tokens."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from datetime import datetime

import numpy as np

from sma.dialogue.items import Item, Profile
from sma.dialogue.retrieval import candidates, stacked
from sma.dialogue.stores import Stores
from sma.dialogue.words import sentences, terms

_WORKING_SHARE = 0.25
_MOST_MISFITS = 8  # Items too long for the room that is left, before the profile is called full.


def build_profile(
    stores: Stores,
    query: str,
    now: datetime,
    history: bool,
    tokens: int,
    count: Callable[[str], int],
) -> Profile:
    """Working memory comes last, in the order in which it was said, but has its room first."""
    allowed = stores.known & (history | np.isnan(stores.until))
    if not allowed.any():
        return Profile()
    entries, features = candidates(stores, query, now, allowed)
    scores = stores.core.mind.decide("recall", stacked(features), list(entries))[:, 0]
    ranked = entries[np.argsort(-scores, kind="stable")]

    working = [stores.item(entry) for entry in stores.working(now.timestamp()) if allowed[entry]]
    recent = fitting(working, int(_WORKING_SHARE * tokens), count)
    room = tokens - sum(count(str(item)) + 1 for item in recent)
    items = (_excerpt(stores.item(entry), query, tokens // 2, count) for entry in ranked)
    relevant = fitting(_distinct(items), room, count)
    cited = {source for item in relevant for source in item.sources}
    return Profile(relevant + [item for item in recent[::-1] if item.sources[0] not in cited])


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
    whole: set[int] = set()
    cited: set[int] = set()
    for item in items:
        if item not in seen and not (cited if item.kind == "turn" else whole) >= set(item.sources):
            seen.add(item)
            cited.update(item.sources)
            whole.update(item.sources * (item.kind == "turn"))
            yield item
