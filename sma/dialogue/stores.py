"""The facts, preferences, turns and narratives that a memory holds at some moment, as items."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from sma.dialogue.entities import mentioned
from sma.dialogue.items import Item, Narrative
from sma.dialogue.narratives import headline
from sma.dialogue.privacy.scope import Scope
from sma.dialogue.schema import (
    ENDING,
    NARRATIVE,
    SCENE_GAP,
    STATEMENTS,
    item_id,
    local_time,
    role_and_name,
    statements,
)
from sma.dialogue.statements import same_groups
from sma.storage.state import Array

if TYPE_CHECKING:  # One of its rules looks at it through this.
    from sma.dialogue.core import DialogueCore

_WORKING_TURNS = 6


class Stores:
    """What was said by the time `as_of`, and how it stood then. It is good until the core changes.

    An *entry* is the row of a turn, or the number of turns plus the row of a node. `times`, `until`
    (NaN while it holds), `turn` (the id of its source) and the rest are by entry. What the `scope`
    withholds is not `known`, and nothing here gives it out.
    """

    def __init__(
        self, core: "DialogueCore", as_of: float = np.inf, scope: Scope | None = None
    ) -> None:
        self.core, self.bank, self.nodes = core, core.bank, core.graph.nodes
        bank, nodes, self.scope = self.bank, self.nodes, scope or Scope()
        self.ids, self.marks = self.column("id"), self.column("marks")
        self.times = np.concatenate([bank["time"], nodes["valid_from"]])
        self.turn = np.concatenate([bank["id"], nodes["episode"]])
        self.kind = np.concatenate([np.zeros(len(bank), int), nodes["kind"]])
        # A narrative that still has all its turns stands or falls with them.
        homes = np.where(
            bank["concept"] > 0, len(bank) + nodes.rows(bank["concept"]), len(self.ids)
        )
        members = np.bincount(homes, minlength=len(self.ids) + 1)[len(bank) : -1]
        whole = (nodes["kind"] == NARRATIVE) & (members >= nodes["turns"])
        self._judged = np.append(np.ones(len(bank), bool), ~whole & (nodes["kind"] <= NARRATIVE))
        hidden = np.append(self._judged & self.scope.withheld(self.marks, self.times), False)
        hidden[homes[hidden[: len(bank)]]] = True
        self.shown = (self.kind <= NARRATIVE) & ~hidden[:-1]
        self.known = self.shown & (self.times <= as_of) & (self.kind <= ENDING)

        held = np.isin(self.turn, bank["id"]) & (self.kind <= ENDING)
        self.home = np.where(held, bank.rows(self.turn), -1)  # The entry of its turn, if held.
        ended = np.where(nodes["valid_until"] <= as_of, nodes["valid_until"], np.nan)
        self.until = np.concatenate([np.full(len(bank), np.nan), ended])
        np.fmin.at(self.until, self.home[held], self.until[held])
        # An assistant's reply tends to repeat what it was told, so it ends with that.
        told, reply = self.turns[:-1], self.turns[1:]
        replying = ~bank["users"][reply] & (np.diff(bank["time"][self.turns]) <= SCENE_GAP)
        self.until[reply[replying]] = self.until[told[replying]]

    def column(self, name: str) -> Array:
        return np.concatenate([self.bank[name], self.nodes[name]])

    def vectors(self, entries: Array) -> Array:
        turns, own = len(self.bank), entries < len(self.bank)
        vectors = np.zeros((len(entries), self.core.model.width), dtype=np.float32)
        vectors[own] = self.core.turns.vectors[entries[own]]
        vectors[~own] = self.core.nodes.vectors[entries[~own] - turns]
        return vectors

    def name(self, entry: int) -> str:
        """The id that users see."""
        return item_id(self.kind[entry], self.ids[entry], self.core.common)

    def turn_names(self, turns: Array) -> tuple[str, ...]:
        return tuple(item_id(0, turn, self.core.common) for turn in dict.fromkeys(turns.tolist()))

    def refusals(self) -> Array:
        """Why each entry may not be held any longer, or "" if it may."""
        return np.where(self._judged, self.scope.refusals(self.marks, self.times), "")

    def by(self, user: str) -> Array:
        """Which entries are this user's: of the common memory, those that they wrote."""
        if not self.core.common:
            return np.asarray(self.kind <= NARRATIVE)
        speakers = self.core.vocabulary
        own = [n for n in range(len(speakers)) if role_and_name(speakers, n)[1] == user]
        return np.asarray(np.isin(self.column("speaker"), own) & (self.kind <= ENDING))

    def text(self, entry: int) -> str:
        turns = len(self.bank)
        return (self.bank.text(entry) if entry < turns else self.nodes.text(entry - turns)) or ""

    @cached_property
    def _groups(self) -> Array:
        return same_groups(self.core.graph)

    def alike(self, entry: int) -> Array:
        """The entries, oldest first, that say what this one does and have held for as long."""
        turns = len(self.bank)
        if entry < turns:
            return np.array([entry])
        group = turns + np.flatnonzero(self._groups == self._groups[entry - turns])
        together = np.isclose(self.until[group], self.until[entry], 0, 0, equal_nan=True)
        group = group[together & self.known[group]]
        return np.asarray(group[self.times[group].argsort(kind="stable")])

    def item(self, entry: int) -> Item:
        alike = self.alike(entry)
        entry, turns = alike[-1], len(self.bank)
        table, row = (self.bank, entry) if entry < turns else (self.nodes, entry - turns)
        text, zone, until = self.text(entry), table["zone"][row], self.until[entry]
        quote, _, wording = (text, "", "") if entry < turns else text.partition("\n")
        return Item(
            wording or quote,
            local_time(self.times[entry], zone),
            self.turn_names(self.turn[alike]),
            STATEMENTS.get(self.kind[entry], "turn"),
            *role_and_name(self.core.vocabulary, table["speaker"][row]),
            None if np.isnan(until) else local_time(until, zone),
            quote if wording else None,
            self.name(entry),
            self.scope.policy.named(self.marks[entry]),
            bool(table["pinned"][row]),
            self.core.common,
        )

    def in_order(self, entries: Array) -> Array:
        entries = entries[self.known[entries]]
        return np.asarray(entries[self.times[entries].argsort(kind="stable")])

    def facts(self, history: bool) -> list[Item]:
        entries = self.in_order(len(self.bank) + statements(self.nodes))
        if not history:
            entries = entries[np.isnan(self.until[entries]) & (self.kind[entries] != ENDING)]
        return [self.item(entry) for entry in entries if entry == self.alike(entry)[-1]]

    @cached_property
    def turns(self) -> Array:
        return self.in_order(np.arange(len(self.bank)))

    def working(self, now: float) -> Array:
        """The last few turns, newest first, while the conversation is going on."""
        recent = self.turns[self.times[self.turns] <= now][::-1][:_WORKING_TURNS]
        gaps = -np.diff(self.times[recent], prepend=now)
        return np.asarray(recent[np.cumsum(gaps > SCENE_GAP) == 0])

    def narratives(self) -> list[Narrative]:
        entries = np.flatnonzero(self.shown & (self.kind == NARRATIVE))
        return list(map(self.narrative, entries.tolist()))

    def narrative(self, entry: int) -> Narrative:
        bank, nodes, graph, row = self.bank, self.nodes, self.core.graph, entry - len(self.bank)
        turns = self.in_order(bank.members(nodes["id"][row][None]))
        scenes = [turns[bank["scene"][turns] == s] for s in dict.fromkeys(bank["scene"][turns])]
        characters = nodes.rows(graph.edges["target"][mentioned(graph, nodes["id"][row])])
        start, end = (
            local_time(nodes[n][row], nodes["zone"][row]) for n in ("valid_from", "active")
        )
        return Narrative(
            nodes.text(row) or "",
            tuple(nodes.text(character) or "" for character in characters),
            tuple(headline(bank, self.core.turns, scene) for scene in scenes),
            self.turn_names(bank["id"][turns]),
            start,
            end,
            bool(nodes["quiet"][row]),
            self.name(entry),
        )
