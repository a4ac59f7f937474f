"""What of a memory is visible at a moment and still holds, and the items that show it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from itertools import permutations

import numpy as np

from sma.consolidation import Context
from sma.data.messages.checking import tags_of
from sma.dialogue import schema
from sma.dialogue.index import Index
from sma.dialogue.items import Item
from sma.dialogue.model import DialogueModel
from sma.dialogue.privacy import Scope
from sma.dialogue.schema import ENDING, NARRATIVE, SCENE_GAP, item_id, local_time
from sma.dialogue.text.dates import happened
from sma.storage.state import Array, Vocabulary
from sma.storage.table import TextTable

_MOST_RIVALS = 5
_SHORT_BYTES = 160
_IDLE_BYTES = 60  # Beside its statements, a turn may have so much and still end with them.


@dataclass(frozen=True, kw_only=True)
class DialogueContext(Context[DialogueModel]):
    """Any rule's context, and what only conversations have."""

    index: Index
    speakers: Vocabulary  # The roles and names that the column `speaker` refers to.
    common: bool  # Whether this is the memory that all users share.
    scope: Scope  # The privacy policy, and the consents of the user who is writing or reading.
    # The claims that the writer last recalled, each with the id of the newest node at that time.
    recalled: Mapping[str, int] = field(default_factory=dict)


class View:
    """What was said by the time `as_of`, and how it stood then. It is good until the core changes.

    An *entry* is the row of a turn, or the number of turns plus the row of a node. `times`, `until`
    (NaN while it holds), `turn` (the id of its source) and the rest are by entry. What the `scope`
    withholds is not `known`, and nothing here gives it out. Nor is what fails `where`.
    """

    def __init__(
        self, context: DialogueContext, as_of: float, where: Callable[[str], bool] | None = None
    ) -> None:
        self.context, self.index, self.model = context, context.index, context.model
        self.common, self.scope = context.common, context.scope
        bank, nodes = self.bank, self.nodes = context.bank, context.graph.nodes
        self.ids, self.marks, self.expires = map(self.column, ("id", "marks", "expires"))
        self.times = np.concatenate([bank["time"], nodes["valid_from"]])
        self.turn = np.concatenate([bank["id"], nodes["episode"]])
        self.kind = np.concatenate([np.zeros(len(bank), int), nodes["kind"]])

        # A narrative that still has all its turns stands or falls with them, not by its own marks.
        bound = np.flatnonzero(bank["concept"])
        parents = nodes.rows(bank["concept"][bound])
        members = np.bincount(parents, minlength=len(nodes))
        self.answerable = self.kind <= NARRATIVE
        self.answerable[len(bank) :] &= (nodes["kind"] != NARRATIVE) | (members < nodes["turns"])
        hidden = self.answerable & self.scope.withheld(self.marks, self.times, self.expires)
        hidden[len(bank) + parents[hidden[bound]]] = True
        self.shown = (self.kind <= NARRATIVE) & ~hidden
        self.known = self.shown & (self.times <= as_of) & (self.kind <= ENDING)
        if where:
            places = map(self.place, np.flatnonzero(self.known).tolist())
            self.known[self.known] = [where(table.note(row)) for table, row in places]
        self.turns = self.in_order(np.arange(len(bank)))

        held = np.isin(self.turn, bank["id"]) & (self.kind <= ENDING)
        self.turn_entry = np.where(held, bank.rows(self.turn), -1)  # -1 if it is forgotten.
        ended = np.where(nodes["valid_until"] <= as_of, nodes["valid_until"], np.nan)
        self.until = np.concatenate([np.full(len(bank), np.nan), ended])
        self._later, self._earlier = len(bank) + schema.linked_rows(context.graph, schema.REVISES)
        # A turn that says much else is only doubted, since the rest may be true.
        sizes = self._sizes = self.column("text_bytes") - self.column("note_bytes")
        stated = held & (self.kind > 0)
        rest = sizes - np.bincount(self.turn_entry[stated], sizes[stated], len(sizes))
        unlinked = ~np.isin(np.arange(len(sizes)), self._earlier)  # Format 1 has no links.
        ends = stated & ((rest[self.turn_entry] <= _IDLE_BYTES) | unlinked)
        np.fmin.at(self.until, self.turn_entry[ends], self.until[ends])
        # An assistant's reply tends to repeat what it was told, so it ends with that.
        prompt, reply = self.turns[:-1], self.turns[1:]
        replying = ~bank["users"][reply] & (np.diff(bank["time"][self.turns]) <= SCENE_GAP)
        self.until[reply[replying]] = self.until[prompt[replying]]
        self._prompt = np.arange(len(bank))
        self._prompt[reply[replying]] = prompt[replying]
        self.holds = self.known & np.isnan(self.until)

    def column(self, name: str) -> Array:
        return np.concatenate([self.bank[name], self.nodes[name]])

    def place(self, entry: int) -> tuple[TextTable, int]:
        turns = len(self.bank)
        return (self.bank, entry) if entry < turns else (self.nodes, entry - turns)

    def text(self, entry: int) -> str:
        table, row = self.place(entry)
        return table.text(row) or ""

    def quote(self, entry: int) -> str:
        """Its speaker's own words."""
        return self.text(entry).partition("\n")[0] if self.kind[entry] else self.text(entry)

    def name(self, entry: int) -> str:
        """The id that users see."""
        return item_id(self.kind[entry], self.ids[entry], self.common)

    def entry(self, name: str) -> int:
        """Of the turn or statement with this id."""
        table, start = (self.bank, 0) if "t" in name else (self.nodes, len(self.bank))
        return start + int(table["id"].searchsorted(schema.turn_number(name)))

    def sources(self, entries: Array) -> tuple[str, ...]:
        turns = dict.fromkeys(self.turn[entries].tolist())
        return tuple(item_id(0, turn, self.common) for turn in turns)

    def by(self, user: str) -> Array:
        """Which entries are this user's: of the common memory, those that they wrote."""
        if not self.common:
            return np.asarray(self.kind <= NARRATIVE)
        names = schema.speaker_names(self.context.speakers)
        numbers = [number for number, name in enumerate(names) if name == user]
        return np.asarray(np.isin(self.column("speaker"), numbers) & (self.kind <= ENDING))

    def in_order(self, entries: Array) -> Array:
        """Those that are known, oldest first."""
        entries = entries[self.known[entries]]
        return np.asarray(entries[self.times[entries].argsort(kind="stable")])

    @cached_property
    def _groups(self) -> Array:
        """The first entry that says the same as each statement, and the prompt of each reply."""
        return np.append(self._prompt, len(self.bank) + schema.same_groups(self.context.graph))

    @cached_property
    def _repeated(self) -> Array:
        return np.asarray((np.bincount(self._groups)[self._groups] > 1) & (self.kind > 0))

    @cached_property
    def questioned(self) -> Array:
        """Whether a later statement has revised each entry, or any that says the same."""
        revised = np.append(self._groups[self._earlier], self.turn_entry[self._earlier])
        return np.isin(self._groups, revised)

    @cached_property
    def updates(self) -> Array:
        """Whether each entry is part of a short turn that revises something, and is not revised."""
        turns = np.setdiff1d(self.turn_entry[self._later], -1)
        turns = turns[(self._sizes[turns] <= _SHORT_BYTES) & ~self.questioned[turns]]
        return np.isin(self.turn_entry, turns)

    def alike(self, entry: int) -> Array:
        """The entries, oldest first, that say what this one does and have held for as long."""
        if not self._repeated[entry]:
            return np.array([entry])
        group = np.flatnonzero(self._groups == self._groups[entry])
        until = self.until[group]
        together = np.isnan(until) if np.isnan(self.until[entry]) else until == self.until[entry]
        return self.in_order(group[together])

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
        revisions, turn_of = defaultdict(list), self.turn_entry.tolist()
        for earlier, later in pairs:
            revisions[earlier].append(later)
            if turn_of[earlier] != turn_of[later]:
                revisions[turn_of[earlier]].append(later)
        return revisions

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
                later += [heir for heir in self._revisions[each] if heir not in later]
        holding = self.newest_first(each for each in later if self.holds[each])
        return list(dict.fromkeys(int(self.alike(each)[-1]) for each in holding))

    def newest_first(self, entries: Iterable[int]) -> list[int]:
        return sorted(entries, key=lambda entry: (self.times[entry], entry), reverse=True)

    def revisers(self, entries: Iterable[int]) -> list[int]:
        """The later statements that have ended these or may replace them, in any step."""
        later = [each for entry in entries if self.kind[entry] for each in self._revisions[entry]]
        for each in later:
            later += [heir for heir in self._revisions[each] if heir not in later]
        return later


def as_item(view: View, entry: int, score: float | None = None) -> Item:
    """A statement that was repeated is one item, with the words and the id of the latest."""
    alike = view.alike(entry)
    entry, (table, row) = alike[-1], view.place(alike[-1])
    text, zone = view.text(entry), table["zone"][row]
    quote, _, wording = text.partition("\n") if view.kind[entry] else (text, "", "")
    said, until = local_time(view.times[entry], zone), None
    if not np.isnan(view.until[entry]):  # What ended it may say when that happened.
        ended = local_time(view.until[entry], zone)
        enders = [n for n in view.revisers([entry]) if view.times[n] == view.until[entry]]
        dates = (_since(view.text(ender), ended) for ender in enders if view.known[ender])
        until = min((since for since in dates if since and since > said), default=ended)
    return Item(
        wording or quote,
        said,
        view.sources(alike),
        schema.STATEMENTS.get(view.kind[entry], "turn"),
        *schema.role_and_name(view.context.speakers, table["speaker"][row]),
        until,
        quote if wording else None,
        view.name(entry),
        view.scope.policy.named(int(view.marks[entry])),
        bool(table["pinned"][row]),
        view.common,
        doubted_by=tuple(map(view.name, view.doubters(entry))),
        expires=local_time(view.expires[entry], zone) if view.expires[entry] else None,
        score=score,
        since=_since(quote, said) if view.kind[entry] else None,
        **tags_of(table.note(row)),
    )


def _since(claim: str, said: datetime) -> datetime | None:
    span = happened(claim, said.date())
    return span and datetime.combine(span.first, datetime.min.time(), said.tzinfo)
