"""Taking entries out of a memory, and mending what rested on them."""

from collections.abc import Iterable
from itertools import compress

import numpy as np

from sma.dialogue.core import DialogueCore
from sma.dialogue.rules.narratives import Settle
from sma.dialogue.rules.revision import Relate, relate_rows
from sma.dialogue.schema import NARRATIVE, earliest_expiry, statements
from sma.dialogue.state.entities import drop_unmentioned, mention
from sma.dialogue.state.scenes import centre_of, headline, main_characters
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
    touched, narrative = [*turns, *changed], nodes["kind"] == NARRATIVE
    narratives = [
        bank["concept"][np.isin(bank["id"], touched)],
        nodes["narrative"][gone | np.isin(nodes["episode"], touched)],
        nodes["id"][gone & narrative],
    ]
    stated = np.flatnonzero(gone & ~narrative)
    revived = revive_ended(core, stated) if revive else stated[:0]
    core.graph.remove(nodes["id"][stated])
    bank.remove(np.isin(bank["id"], turns))
    _recompose(core, np.setdiff1d(np.concatenate(narratives), 0))
    drop_unmentioned(core.graph)
    _drop_unused_speakers(core)
    relate_again(core, revived)


def revive_ended(core: DialogueCore, rows: Array) -> Array:
    """Undo the endings that these statements caused. Returns the ids of those revived."""
    nodes, until = core.graph.nodes, core.graph.nodes["valid_until"].copy()
    then = np.setdiff1d(np.flatnonzero(np.isin(until, nodes["valid_from"][rows])), rows)
    if not len(then):
        return then
    # Others may have been said at the same moment, so see which of them these would end again.
    nodes.set(then, valid_until=np.nan)
    relate(core, then, rows)
    revived = then[~np.isnan(nodes["valid_until"][then])]
    until[revived] = np.nan
    differing = np.flatnonzero(~np.isclose(until, nodes["valid_until"], 0, 0, equal_nan=True))
    nodes.set(differing, valid_until=until[differing])
    return nodes["id"][revived]


def relate_again(core: DialogueCore, ids: Array) -> None:
    if len(rows := np.flatnonzero(np.isin(core.graph.nodes["id"], ids))):
        relate(core, rows, statements(core.graph.nodes))


def relate(core: DialogueCore, new: Array, rows: Array) -> None:
    """As the memory's own rule would, if it has that rule."""
    if rule := core.rule(Relate):
        relate_rows(core.context(), rule, new, rows)


def _recompose(core: DialogueCore, ids: Array) -> None:
    """Make these narratives again from the turns that they still have, or else remove them."""
    bank, graph, nodes = core.bank, core.graph, core.graph.nodes
    turns, most = core.index.turns, (core.rule(Settle) or Settle()).characters
    empty = np.setdiff1d(ids, bank["concept"])
    nodes.set(np.flatnonzero(np.isin(nodes["narrative"], empty)), narrative=0)
    graph.remove(empty)
    graph.edges.remove(np.isin(graph.edges["source"], ids))
    for narrative in np.setdiff1d(ids, empty)[:, None]:
        row, rows = nodes.rows(narrative), bank.members(narrative)
        nodes.set(
            row,
            turns=len(rows),
            expires=earliest_expiry(*bank["expires"][rows]),
            count=len(np.unique(bank["scene"][rows])),
            marks=np.bitwise_or.reduce(bank["marks"][rows]),
            valid_from=bank["time"][rows].min(),
            active=bank["time"][rows].max(),
        )
        nodes.set_texts(row, [headline(bank, turns, rows)])
        nodes.write(row, centre_of(bank, turns, rows)[None], graph.bits)
        mention(graph, narrative, [main_characters(bank, rows, most)])


def _drop_unused_speakers(core: DialogueCore) -> None:
    bank, nodes = core.bank, core.graph.nodes
    spoken = [(bank, np.arange(len(bank))), (nodes, statements(nodes))]
    numbers = np.concatenate([table["speaker"][rows] for table, rows in spoken])
    if not (used := np.isin(np.arange(len(core.vocabulary)), numbers)).all():
        core.vocabulary = Vocabulary(compress(core.vocabulary.labels, used))
        for table, rows in spoken:
            table.set(rows, speaker=(np.cumsum(used) - 1)[table["speaker"][rows]])
