"""Taking entries out of a memory, and mending what rested on them."""

from collections.abc import Iterable
from itertools import compress

import numpy as np

from sma.dialogue.core import DialogueCore
from sma.dialogue.entities import drop_unmentioned
from sma.dialogue.narratives import recompose
from sma.dialogue.schema import NARRATIVE, statements
from sma.dialogue.statements import relate_rows
from sma.storage.labels import Vocabulary
from sma.storage.state import Array


def remove(
    core: DialogueCore,
    turns: Iterable[int],
    others: Iterable[int],
    revive: bool,
    changed: Iterable[int] = (),
) -> None:
    """Remove turns with their statements, and the `others`, which are ids of nodes.

    A narrative that held any of them, or a `changed` turn, is made again from the rest. With
    `revive`, what they had ended is judged again.
    """
    bank, nodes, turns, others = core.bank, core.graph.nodes, list(turns), list(others)
    gone = np.isin(nodes["episode"], turns) | np.isin(nodes["id"], others)
    touched, story = [*turns, *changed], nodes["kind"] == NARRATIVE
    stories = [
        bank["concept"][np.isin(bank["id"], touched)],
        nodes["narrative"][gone | np.isin(nodes["episode"], touched)],
        nodes["id"][gone & story],
    ]
    told = np.flatnonzero(gone & ~story)
    revived = revive_ended(core, told) if revive else told[:0]
    core.graph.remove(nodes["id"][told])
    bank.remove(np.isin(bank["id"], turns))
    recompose(core.turns, core.context(), np.setdiff1d(np.concatenate(stories), 0))
    drop_unmentioned(core.graph)
    _drop_unused_speakers(core)
    relate_again(core, revived)
    core.echoes.clear()


def revive_ended(core: DialogueCore, rows: Array) -> Array:
    """Undo the endings that these statements caused. Returns the ids of those revived."""
    nodes, until = core.graph.nodes, core.graph.nodes["valid_until"].copy()
    then = np.setdiff1d(np.flatnonzero(np.isin(until, nodes["valid_from"][rows])), rows)
    if not len(then):
        return then
    # Others may have been said at the same moment, so see which of them these would end again.
    nodes.set(then, valid_until=np.nan)
    relate_rows(core.mind, core.nodes, core.graph, then, rows)
    revived = then[~np.isnan(nodes["valid_until"][then])]
    until[revived] = np.nan
    differing = np.flatnonzero(~np.isclose(until, nodes["valid_until"], 0, 0, equal_nan=True))
    nodes.set(differing, valid_until=until[differing])
    return nodes["id"][revived]


def relate_again(core: DialogueCore, ids: Array) -> None:
    if len(rows := np.flatnonzero(np.isin(core.graph.nodes["id"], ids))):
        relate_rows(core.mind, core.nodes, core.graph, rows, statements(core.graph.nodes))


def _drop_unused_speakers(core: DialogueCore) -> None:
    bank, nodes = core.bank, core.graph.nodes
    spoken = [(bank, np.arange(len(bank))), (nodes, statements(nodes))]
    numbers = np.concatenate([table["speaker"][rows] for table, rows in spoken])
    if not (used := np.isin(np.arange(len(core.vocabulary)), numbers)).all():
        core.vocabulary = Vocabulary(compress(core.vocabulary.labels, used))
        for table, rows in spoken:
            table.set(rows, speaker=(np.cumsum(used) - 1)[table["speaker"][rows]])
