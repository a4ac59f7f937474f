"""Turning the entries of a view into the items and narratives that users get."""

import numpy as np

from sma.dialogue.items import Item, Narrative
from sma.dialogue.schema import (
    ENDING,
    NARRATIVE,
    STATEMENTS,
    item_id,
    local_time,
    role_and_name,
    statements,
)
from sma.dialogue.state.entities import mentioned
from sma.dialogue.state.index import TextIndex
from sma.dialogue.state.scenes import headline
from sma.dialogue.state.view import View
from sma.dialogue.text.tags import tags_of
from sma.storage.state import Array


def as_item(view: View, entry: int) -> Item:
    """A statement that was repeated is one item, with the words and the id of the latest."""
    alike = view.alike(entry)
    entry, turns = alike[-1], len(view.bank)
    table, row = (view.bank, entry) if entry < turns else (view.nodes, entry - turns)
    text, zone, until = view.text(entry), table["zone"][row], view.until[entry]
    quote, _, wording = (text, "", "") if entry < turns else text.partition("\n")
    return Item(
        wording or quote,
        local_time(view.times[entry], zone),
        _turn_names(view, view.turn[alike]),
        STATEMENTS.get(view.kind[entry], "turn"),
        *role_and_name(view.speakers, table["speaker"][row]),
        None if np.isnan(until) else local_time(until, zone),
        quote if wording else None,
        view.name(entry),
        view.scope.policy.named(view.marks[entry]),
        bool(table["pinned"][row]),
        view.common,
        doubted_by=tuple(map(view.name, view.doubters(entry))),
        expires=local_time(view.expires[entry], zone) if view.expires[entry] else None,
        **tags_of(view.note(entry)),
    )


def as_narrative(view: View, index: TextIndex, entry: int) -> Narrative:
    """`index` is that of the turns."""
    bank, nodes, graph, row = view.bank, view.nodes, view.graph, entry - len(view.bank)
    turns = view.in_order(bank.members(nodes["id"][row][None]))
    scenes = [turns[bank["scene"][turns] == s] for s in dict.fromkeys(bank["scene"][turns])]
    characters = nodes.rows(graph.edges["target"][mentioned(graph, nodes["id"][row])])
    start, end = (local_time(nodes[n][row], nodes["zone"][row]) for n in ("valid_from", "active"))
    return Narrative(
        nodes.text(row) or "",
        tuple(nodes.text(character) or "" for character in characters),
        tuple(headline(bank, index, scene) for scene in scenes),
        _turn_names(view, bank["id"][turns]),
        start,
        end,
        bool(nodes["quiet"][row]),
        view.name(entry),
    )


def list_facts(view: View, history: bool) -> list[Item]:
    entries = view.in_order(len(view.bank) + statements(view.nodes))
    if not history:
        entries = entries[np.isnan(view.until[entries]) & (view.kind[entries] != ENDING)]
    return [as_item(view, entry) for entry in entries if entry == view.alike(entry)[-1]]


def list_narratives(view: View, index: TextIndex) -> list[Narrative]:
    entries = np.flatnonzero(view.shown & (view.kind == NARRATIVE))
    return [as_narrative(view, index, entry) for entry in entries.tolist()]


def _turn_names(view: View, turns: Array) -> tuple[str, ...]:
    return tuple(item_id(0, turn, view.common) for turn in dict.fromkeys(turns.tolist()))
