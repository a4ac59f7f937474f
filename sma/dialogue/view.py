"""What of a memory is visible at a moment and still holds, and the items that show it."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import permutations

import numpy as np

from sma.data.messages.checking import tags_of
from sma.dialogue.index import Index
from sma.dialogue.items import Item
from sma.dialogue.model import DialogueModel
from sma.dialogue.privacy import Scope
from sma.dialogue.schema import (
    ENDING,
    NARRATIVE,
    REVISES,
    SAME,
    SCENE_GAP,
    STATEMENTS,
    item_id,
    local_time,
    role_and_name,
    statements,
    turn_number,
)
from sma.dialogue.text.dates import happened
from sma.episodic.bank import EpisodicBank
from sma.semantic.graph import SemanticGraph
from sma.storage.labels import Vocabulary
from sma.storage.state import Array

_WORKING_TURNS, _MOST_RIVALS = 6, 5
_SHORT_BYTES = 160
_IDLE_BYTES = 60  # Beside its statements, a turn may have so much and still end with them.


class View:
    """What was said by the time `as_of`, and how it stood then. It is good until the core changes.

    An *entry* is the row of a turn, or the number of turns plus the row of a node. `times`, `until`
    (NaN while it holds), `turn` (the id of its source) and the rest are by entry. What the `scope`
    withholds is not `known`, and nothing here gives it out. Nor is what fails `where`.
    """

    def __init__(
        self,
        bank: EpisodicBank,
        graph: SemanticGraph,
        speakers: Vocabulary,
        common: bool,
        scope: Scope,
        as_of: float = np.inf,
        where: Callable[[str], bool] | None = None,
    ) -> None:
        self.bank, self.graph, self.nodes, nodes = bank, graph, graph.nodes, graph.nodes
        self.speakers, self.common, self.scope = speakers, common, scope
        self.ids, self.marks = self.column("id"), self.column("marks")
        self.times = np.concatenate([bank["time"], nodes["valid_from"]])
        self.turn = np.concatenate([bank["id"], nodes["episode"]])
        self.kind = np.concatenate([np.zeros(len(bank), int), nodes["kind"]])
        # A narrative that still has all its turns stands or falls with them.
        parents = np.where(
            bank["concept"] > 0, len(bank) + nodes.rows(bank["concept"]), len(self.ids)
        )
        members = np.bincount(parents, minlength=len(self.ids) + 1)[len(bank) : -1]
        whole = (nodes["kind"] == NARRATIVE) & (members >= nodes["turns"])
        self._own_marks = np.append(np.ones(len(bank), bool), ~whole & (nodes["kind"] <= NARRATIVE))
        self.expires = self.column("expires")
        withheld = scope.withheld(self.marks, self.times) | scope.past(self.expires)
        hidden = np.append(self._own_marks & withheld, False)
        hidden[parents[hidden[: len(bank)]]] = True
        self.shown = (self.kind <= NARRATIVE) & ~hidden[:-1]
        self.known = self.shown & (self.times <= as_of) & (self.kind <= ENDING)
        if where:
            self.known[self.known] = [
                where(self.note(e)) for e in np.flatnonzero(self.known).tolist()
            ]

        held = np.isin(self.turn, bank["id"]) & (self.kind <= ENDING)
        self.turn_entry = np.where(held, bank.rows(self.turn), -1)  # -1 if it is forgotten.
        ended = np.where(nodes["valid_until"] <= as_of, nodes["valid_until"], np.nan)
        self.until = np.concatenate([np.full(len(bank), np.nan), ended])
        self._later, self._earlier = len(bank) + linked_rows(graph, REVISES)
        # A turn that says much else is only doubted, since the rest may be true.
        sizes, stated = (
            self.column("text_bytes") - self.column("note_bytes"),
            held & (self.kind > 0),
        )
        rest = sizes - np.bincount(self.turn_entry[stated], sizes[stated], len(sizes))
        ends = stated & (rest[self.turn_entry] <= _IDLE_BYTES)
        ends |= stated & ~np.isin(np.arange(len(sizes)), self._earlier)  # Format 1 has no links.
        np.fmin.at(self.until, self.turn_entry[ends], self.until[ends])
        # An assistant's reply tends to repeat what it was told, so it ends with that.
        prompt, reply = self.turns[:-1], self.turns[1:]
        replying = ~bank["users"][reply] & (np.diff(bank["time"][self.turns]) <= SCENE_GAP)
        self.until[reply[replying]] = self.until[prompt[replying]]
        self._prompt = np.arange(len(bank))
        self._prompt[reply[replying]] = prompt[replying]

    def column(self, name: str) -> Array:
        return np.concatenate([self.bank[name], self.nodes[name]])

    def name(self, entry: int) -> str:
        """The id that users see."""
        return item_id(self.kind[entry], self.ids[entry], self.common)

    def entry(self, name: str) -> int:
        """Of the turn or statement with this id."""
        ids = np.array([turn_number(name.replace("f", ""))])
        return int(
            (self.bank.rows(ids) if "t" in name else len(self.bank) + self.nodes.rows(ids))[0]
        )

    def refusals(self) -> Array:
        """Why each entry may not be held any longer, or "" if it may."""
        reasons = self.scope.refusals(self.marks, self.times, self.expires)
        return np.where(self._own_marks, reasons, "")

    def by(self, user: str) -> Array:
        """Which entries are this user's: of the common memory, those that they wrote."""
        if not self.common:
            return np.asarray(self.kind <= NARRATIVE)
        speakers = self.speakers
        own = [n for n in range(len(speakers)) if role_and_name(speakers, n)[1] == user]
        return np.asarray(np.isin(self.column("speaker"), own) & (self.kind <= ENDING))

    def text(self, entry: int) -> str:
        turns = len(self.bank)
        return (self.bank.text(entry) if entry < turns else self.nodes.text(entry - turns)) or ""

    def note(self, entry: int) -> str:
        turns = len(self.bank)
        return self.bank.note(entry) if entry < turns else self.nodes.note(entry - turns)

    @cached_property
    def _groups(self) -> Array:
        return same_groups(self.graph)

    @cached_property
    def _repeated(self) -> Array:
        return np.asarray(np.bincount(self._groups)[self._groups] > 1)

    @cached_property
    def questioned(self) -> Array:
        """Whether a later statement has revised each entry, or any that says the same."""
        turns, groups = len(self.bank), self._groups
        revised = np.zeros(len(self.ids) + 1, bool)
        revised[groups[self._earlier - turns] + turns] = True
        revised[self.turn_entry[self._earlier]] = True
        return np.asarray(revised[np.append(self._prompt, groups + turns)])

    @cached_property
    def updates(self) -> Array:
        """Whether each entry is part of a short turn that revises something, and is not revised."""
        turns = np.append(self.bank["text_bytes"] - self.bank["note_bytes"] <= _SHORT_BYTES, False)
        turns[:-1] &= ~self.questioned[: len(self.bank)]
        turns &= np.isin(np.arange(len(turns)), self.turn_entry[self._later])
        return np.asarray(turns[self.turn_entry])

    def alike(self, entry: int) -> Array:
        """The entries, oldest first, that say what this one does and have held for as long."""
        turns = len(self.bank)
        if entry < turns or not self._repeated[entry - turns]:
            return np.array([entry])
        group = turns + np.flatnonzero(self._groups == self._groups[entry - turns])
        until = self.until[group]
        together = np.isnan(until) if np.isnan(self.until[entry]) else until == self.until[entry]
        group = group[together & self.known[group]]
        return np.asarray(group[self.times[group].argsort(kind="stable")])

    @cached_property
    def _revisions(self) -> dict[int, list[int]]:
        """By a statement, or the turn that made it, the later ones that have revised it."""
        pairs = list(zip(self._earlier.tolist(), self._later.tolist(), strict=True))
        successors, replaced = defaultdict(list), defaultdict(set)
        for earlier, later in pairs:
            if not np.isnan(self.until[earlier]) and self.kind[later] != ENDING:
                successors[earlier].append(later)
                replaced[later].add(earlier)
        # What takes the place of all the ended facts that another replaced, revises that one too.
        for rivals in successors.values():
            for a, b in permutations(rivals[-_MOST_RIVALS:], 2):
                if self.times[a] < self.times[b] and replaced[a] <= replaced[b]:
                    pairs.append((a, b))
        found, turn_of = defaultdict(list), self.turn_entry.tolist()
        for earlier, later in pairs:
            found[earlier].append(later)
            if turn_of[earlier] != turn_of[later]:
                found[turn_of[earlier]].append(later)
        return found

    def doubters(self, entry: int) -> list[int]:
        """The later statements, newest first, that hold and may have replaced this entry."""
        if not len(self._later) or not np.isnan(self.until[entry]):
            return []
        if entry < len(self.bank):
            later = list(self._revisions[self._prompt[entry]])
        else:  # To say it again settles the doubts that came before.
            alike, times = self.alike(entry).tolist(), self.times
            pairs = [(a, b) for a in alike for b in self._revisions[a] if b not in alike]
            later = [b for a, b in pairs if max(times[a], times[b]) >= times[alike[-1]]]
        for each in later:  # What has ended since hands its doubt on.
            if not np.isnan(self.until[each]):
                later += [own for own in self._revisions[each] if own not in later]
        holding = [own for own in later if self.known[own] and np.isnan(self.until[own])]
        holding.sort(key=lambda own: (self.times[own], own), reverse=True)
        return list(dict.fromkeys(int(self.alike(each)[-1]) for each in holding))

    def revisers(self, entries: Iterable[int]) -> list[int]:
        """The later statements that have ended these or may replace them, in any step."""
        found = [own for entry in entries if self.kind[entry] for own in self._revisions[entry]]
        for each in found:
            found += [own for own in self._revisions[each] if own not in found]
        return found

    def in_order(self, entries: Array) -> Array:
        entries = entries[self.known[entries]]
        return np.asarray(entries[self.times[entries].argsort(kind="stable")])

    @cached_property
    def turns(self) -> Array:
        return self.in_order(np.arange(len(self.bank)))

    def working(self, now: float) -> Array:
        """The last few turns, newest first, while the conversation is going on."""
        recent = self.turns[self.times[self.turns] <= now][::-1][:_WORKING_TURNS]
        gaps = -np.diff(self.times[recent], prepend=now)
        return np.asarray(recent[np.cumsum(gaps > SCENE_GAP) == 0])


def same_groups(graph: SemanticGraph) -> Array:
    """A number [nodes] that is equal for statements that say the same."""
    ends, groups = linked_rows(graph, SAME), np.arange(len(graph.nodes))
    while (groups[ends[0]] != groups[ends[1]]).any():  # Each takes the least number around it.
        np.minimum.at(groups, ends, groups[ends[::-1]])
        groups = groups[groups]
    return groups


def linked_rows(graph: SemanticGraph, kind: int) -> Array:
    """The rows [2, edges] of the later and the earlier node of each edge of this kind."""
    links = graph.links(kind)
    return np.stack([graph.nodes.rows(graph.edges[end][links]) for end in ("source", "target")])


@dataclass(frozen=True)
class Searchable:
    view: View
    index: Index
    model: DialogueModel


def as_item(view: View, entry: int, score: float | None = None) -> Item:
    """A statement that was repeated is one item, with the words and the id of the latest."""
    alike = view.alike(entry)
    entry, turns = alike[-1], len(view.bank)
    table, row = (view.bank, entry) if entry < turns else (view.nodes, entry - turns)
    text, zone, until = view.text(entry), table["zone"][row], view.until[entry]
    quote, _, wording = (text, "", "") if entry < turns else text.partition("\n")
    said = local_time(view.times[entry], zone)
    return Item(
        wording or quote,
        said,
        turn_names(view, view.turn[alike]),
        STATEMENTS.get(view.kind[entry], "turn"),
        *role_and_name(view.speakers, table["speaker"][row]),
        None if np.isnan(until) else _until(view, entry, zone),
        quote if wording else None,
        view.name(entry),
        view.scope.policy.named(int(view.marks[entry])),
        bool(table["pinned"][row]),
        view.common,
        doubted_by=tuple(map(view.name, view.doubters(entry))),
        expires=local_time(view.expires[entry], zone) if view.expires[entry] else None,
        score=score,
        since=None if entry < turns else _since(quote, said),
        **tags_of(view.note(entry)),
    )


def _since(claim: str, said: datetime) -> datetime | None:
    span = happened(claim, said.date())
    return span and datetime.combine(span.first, datetime.min.time(), said.tzinfo)


def _until(view: View, entry: int, zone: float) -> datetime:
    """When it was ended, or earlier if what ended it says when that happened."""
    said, ended = local_time(view.times[entry], zone), local_time(view.until[entry], zone)
    enders = [n for n in view.revisers([entry]) if view.times[n] == view.until[entry]]
    dates = (_since(view.text(n), ended) for n in enders if view.known[n])
    return min((since for since in dates if since and since > said), default=ended)


def list_facts(view: View, history: bool) -> list[Item]:
    entries = view.in_order(len(view.bank) + statements(view.nodes))
    if not history:
        entries = entries[np.isnan(view.until[entries]) & (view.kind[entries] != ENDING)]
    return [as_item(view, entry) for entry in entries if entry == view.alike(entry)[-1]]


def turn_names(view: View, turns: Array) -> tuple[str, ...]:
    return tuple(item_id(0, turn, view.common) for turn in dict.fromkeys(turns.tolist()))
