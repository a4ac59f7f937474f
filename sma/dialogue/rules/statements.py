"""The rule that turns users' sentences into facts and preferences."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sma._utils.arrays import rank_in_group
from sma._utils.settings import within
from sma.dialogue.policy import PASTES, UNDOES
from sma.dialogue.rules import DialogueContext
from sma.dialogue.schema import ENDING, FACT, mention
from sma.dialogue.text.words import names
from sma.storage.state import Array

_MOST_STATEMENTS = 12  # From one message. The rest of a long one is recalled as its turn.
_PASTED = 0.7  # The chance at which a claim is believed to open a paste.


class Said(NamedTuple):
    """A sentence of a turn."""

    turn: int
    sentence: str


@dataclass
class Distil:
    """Filter the sentences of users' new turns, and make statements of those worth keeping."""

    threshold: float = 0.5  # A sentence is kept if the filter gives it a higher chance.

    def __post_init__(self) -> None:
        within(self, threshold=(0, 1))

    def __call__(self, context: DialogueContext) -> None:
        bank = context.bank
        said = [
            Said(int(bank["id"][row]), sentence)
            for row in bank.pending[bank["users"][bank.pending]]
            for sentence in context.model.claims(bank.text(row) or "")
        ]
        if said:
            add_statements(context, said, self.threshold)


def add_statements(context: DialogueContext, said: list[Said], threshold: float) -> Array:
    """Returns the ids of the new statements."""
    bank, graph, model = context.bank, context.graph, context.model
    turns, texts = zip(*said, strict=True)
    rows, vectors = bank.rows(np.array(turns)), model.embed(texts)
    readings = model.read(texts, vectors)
    stances = model.chances("filter", readings)
    chances = model.salience(readings) * _own_words(rows, stances[:, PASTES] > _PASTED)
    salience, rising = np.rint(255 * chances), chances.argsort()
    bank.set(rows[rising], salience=salience[rising])
    repeats = context.last_context.repeats(graph.nodes)
    repeated, worthy = np.array([text in repeats for text in texts]), chances > threshold
    best = np.argsort(-chances, kind="stable")
    worthy[best[rank_in_group(rows[best]) >= _MOST_STATEMENTS]] = False
    if not (news := worthy & ~repeated).any():
        return rows[:0]
    kept = np.flatnonzero(news | (worthy & (rows > rows[news].min())))

    rows, quotes = rows[kept], [texts[place] for place in kept]
    kinds = FACT + model.chances("store", readings)[kept].argmax(axis=1)
    ids = graph.nodes.add(
        vectors[kept],
        graph.bits,
        kind=np.where(stances[kept].argmax(axis=1) == UNDOES, ENDING, kinds),
        episode=bank["id"][rows],
        valid_from=bank["time"][rows],
        valid_until=np.nan,
        salience=salience[kept],
        zone=bank["zone"][rows],
        **{name: bank[name][rows] for name in ("speaker", "marks", "pinned", "expires")},
        narrative=bank["concept"][rows],
    )
    worded = [
        f"{own}\n{wording}"
        if (wording := model.llm and model.llm.fact(own, bank.text(row) or ""))
        else own
        for own, row in zip(quotes, rows, strict=True)
    ]
    graph.nodes.set_texts(graph.nodes.rows(ids), worded, list(map(bank.note, rows)))
    mention(graph, ids, [names(own) for own in quotes])
    return ids


def _own_words(turns: Array, pasting: Array) -> Array:
    """False from a claim such as "Proofread this:" to the end of its turn."""
    places = np.arange(len(turns))
    last = np.maximum.accumulate(np.where(pasting, places, -1))
    return np.asarray((last < 0) | (turns[last] != turns))
