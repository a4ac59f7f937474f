"""Joining two memories of one owner."""

from collections.abc import Iterable

import numpy as np

from sma.dialogue.core import DialogueCore
from sma.dialogue.editing.removal import relate, remove
from sma.dialogue.schema import REVISES, quote, statements
from sma.dialogue.state.entities import entity_ids
from sma.dialogue.state.view import linked_rows
from sma.storage.state import Array

_AT_ONCE = 256


def absorb(core: DialogueCore, other: DialogueCore) -> list[tuple[int, int]]:
    """Add all that `other` holds and this lacks. Its ids rise by this one's `last_id`s.

    Returns the ids of each statement that one from the other side has revised, and of that one.
    """
    bank, nodes, theirs = core.bank, core.graph.nodes, other.graph.nodes
    turn_shift, shift, known = bank.last_id, nodes.last_id, entity_ids(core.graph)
    core.vocabulary = core.vocabulary.extended(other.vocabulary.labels)
    speakers = np.append(core.vocabulary.numbers(other.vocabulary.labels), 0)
    core.graph.extend(
        other.graph,
        speaker=speakers[theirs["speaker"]],
        episode=_shifted(theirs["episode"], turn_shift),
        narrative=_shifted(theirs["narrative"], shift),
    )
    bank.extend(
        other.bank,
        speaker=speakers[other.bank["speaker"]],
        scene=_shifted(other.bank["scene"], turn_shift),
        concept=_shifted(other.bank["concept"], shift),
    )
    bank.consolidated_id = bank.last_id
    same = {own + shift: known[n] for n, own in entity_ids(other.graph).items() if n in known}
    core.graph.edges.set(slice(None), target=_renamed(core.graph.edges["target"], same))
    _drop_copies(core, turn_shift, shift)

    rows, held, linked = statements(nodes), np.isnan(nodes["valid_until"]), _revisions(core)
    old, new = rows[nodes["id"][rows] <= shift], rows[nodes["id"][rows] > shift]
    for start in range(0, len(new) * bool(len(old)), _AT_ONCE):
        relate(core, new[start : start + _AT_ONCE], old)
    ids, found = nodes["id"].tolist(), sorted(_revisions(core) - linked)
    return [(ids[earlier], ids[later]) for earlier, later in found if held[earlier]]


def _drop_copies(core: DialogueCore, turn_shift: int, shift: int) -> None:
    """Of what both sides were stated. Either may have forgotten a turn whose statements it kept."""
    bank, nodes, rows = core.bank, core.graph.nodes, statements(core.graph.nodes)
    keys = zip(bank["time"], bank["speaker"], map(bank.text, range(len(bank))), strict=True)
    turns = _duplicates(keys, bank["id"] > turn_shift)
    said = [(nodes["valid_from"][r], nodes["speaker"][r], quote(nodes, r)) for r in rows.tolist()]
    stated = rows[_duplicates(said, nodes["id"][rows] > shift)]
    for table, pairs in ((bank, turns), (nodes, stated)):
        table.set(pairs[:, 0], pinned=table["pinned"][pairs].any(axis=1))

    held = set(bank["id"].tolist())
    pairs = np.vstack([nodes["episode"][stated], bank["id"][turns]]).tolist()
    survivors = dict((new, old) if old in held else (old, new) for old, new in pairs)
    nodes.set(slice(None), episode=_renamed(nodes["episode"], survivors))
    remove(core, bank["id"][turns[:, 1]], nodes["id"][stated[:, 1]], revive=False)


def _duplicates(keys: Iterable[object], new: Array) -> Array:
    """The places [n, 2] of old and new rows with one key. An old row is used once."""
    waiting: dict[object, list[int]] = {}
    pairs = []
    for place, key in enumerate(keys):
        if not new[place]:
            waiting.setdefault(key, []).append(place)
        elif waiting.get(key):
            pairs.append((waiting[key].pop(0), place))
    return np.array(pairs, dtype=np.int64).reshape(-1, 2)


def _revisions(core: DialogueCore) -> set[tuple[int, int]]:
    """The rows of each earlier statement and a later one that ends it or may replace it."""
    return {(earlier, later) for later, earlier in linked_rows(core.graph, REVISES).T.tolist()}


def _shifted(ids: Array, shift: int) -> Array:
    return np.asarray(ids + shift * (ids > 0))


def _renamed(ids: Array, names: dict[int, int]) -> Array:
    return np.array([names.get(own, own) for own in ids.tolist()], dtype=int)
