"""Putting the newer first, where two of the best items may be answers to the same question.

A pair alone seldom shows that one replaces the other: "I drive a Corolla", and later "rolling in a
used Mazda". That a query for the first finds the second too is the evidence that was lacking.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import permutations

import numpy as np
from scipy.special import logit

from sma.dialogue.items import Item
from sma.dialogue.models.reviser import AMENDS, REPLACES
from sma.dialogue.text.shapes import USER
from sma.dialogue.view import Searchable
from sma.storage.state import Array

LEADING = 5
# A logistic regression, fitted on model-written updates so that 6 in 100 unrelated statements pass.
_PER_NEARNESS, _ENOUGH = 15, -3.2
_MARKED = 0.25  # The chance of a revision at which the earlier one is called possibly outdated.


def newest_first(memory: Searchable, query: str, items: Sequence[Item]) -> list[Item]:
    """These items of the memory in a new order, in which each place keeps its score."""
    pairs = np.array(
        [
            (a, b)
            for (a, old), (b, new) in permutations(enumerate(items), 2)
            if old.time < new.time and old.name == new.name and old.role == new.role == USER
        ]
    )
    if not len(pairs):
        return list(items)
    model, texts = memory.model, [(item.quote or item.text)[:2000] for item in items]
    vectors = memory.index.vectors(np.array([memory.view.entry(item.id) for item in items]))
    (asked,) = model.embed([query], "query")
    nearness = model.nearness(vectors @ asked, asked)
    relations, _ = model.relations(texts, vectors, pairs, np.zeros(len(pairs), bool))
    chances = relations[:, [REPLACES, AMENDS]].sum(axis=1).clip(1e-4, 1 - 1e-4)
    rivals = logit(chances) + _PER_NEARNESS * nearness[pairs[:, 1]] > _ENOUGH
    rivals |= [items[b].id in items[a].doubted_by for a, b in pairs]
    marked = []
    for place, item in enumerate(items):
        newer = pairs[rivals & (pairs[:, 0] == place) & (chances > _MARKED), 1]
        doubters = [items[b].id for b in newer if not (item.until or items[b].until)]
        marked.append(replace(item, doubted_by=tuple(dict.fromkeys([*item.doubted_by, *doubters]))))
    order = dict.fromkeys(
        n for start in range(len(items)) for n in _led(start, pairs[rivals], items)
    )
    return [replace(marked[n], score=old.score) for n, old in zip(order, items, strict=True)]


def _led(place: int, rivals: Array, items: Sequence[Item]) -> Iterator[int]:
    """The place, after those of all its newer rivals."""
    for newer in sorted(rivals[rivals[:, 0] == place, 1], key=lambda n: items[n].time)[::-1]:
        yield from _led(int(newer), rivals, items)
    yield place
