"""All the conversation memories of one file. Each change here keeps the policy, and is logged."""

import json
import re
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import asdict, dataclass, field, replace
from sqlite3 import Connection
from threading import Lock, RLock
from typing import Any, cast
from weakref import WeakValueDictionary

import numpy as np

from sma._utils.errors import SMAError, require
from sma._utils.plugins import Offered
from sma._utils.settings import fill, parse_budget
from sma.data.messages.checking import Message
from sma.dialogue.core import Admitted, DialogueCore
from sma.dialogue.echoes import backdated, said, sent_again, without_recalled
from sma.dialogue.editing import mark_again, mark_background, remove
from sma.dialogue.ledger import Ledger
from sma.dialogue.model import DialogueModel
from sma.dialogue.privacy import KINDS, PrivacyPolicy, Scope
from sma.dialogue.rules import DialogueSettings
from sma.dialogue.schema import item_id, shown_text, statements, turn_number
from sma.dialogue.text.words import excerpt, stem, wording
from sma.encoders.intake import Intake
from sma.storage.database import COMMON, Database
from sma.storage.migrations import FORMAT
from sma.storage.persistent import Contents, Persistent
from sma.storage.state import Array, State
from sma.storage.table import Table

ADDED = "a message was added"
FULL = "forgot", "the budget is full"
_USUAL_BUDGET = "256MiB"

# The keys of all turns and statements, and of those that have ended: twice an id, and 1 more for a
# statement.
_Standing = tuple[Array, Array]


@dataclass(frozen=True)
class Options:
    """What a file was opened with, for all of its owners."""

    model: DialogueModel
    intake: Intake
    budget: str | int | None  # It may be `auto`.
    asked: Mapping[str, Any]  # The settings that the caller gave.
    settings: DialogueSettings  # Those over the defaults, for a new owner.
    plugins: Sequence[str]
    # Stored settings, with any conflict. Owners mostly have the same, and checking them is slow.
    checked: dict[str, tuple[DialogueSettings, str]] = field(default_factory=dict)
    models: dict[int, DialogueModel] = field(default_factory=dict)  # For owners' own encoders.

    def conflict(self, stored: dict[str, Any]) -> str:
        """A stored setting for which the caller has asked another value, or ""."""
        try:
            asked = asdict(fill(DialogueSettings, stored, self.asked)) if self.asked else {}
        except SMAError:  # The stored settings do not suit another part that was asked for.
            asked = {k: value for k, value in asdict(self.settings).items() if k in self.asked}
        return next((f"{key}={stored[key]}" for key in asked if asked[key] != stored[key]), "")


class StoredCore(Persistent):
    """One owner's part of the file. It has no `core` until its owner's first message.

    An `inert` one needs no plug-in, and is only for removing entries, which runs none. Its
    description, and the arrays that its plug-ins keep, are written back as they were.
    """

    core: DialogueCore | None
    settings: DialogueSettings
    _conflict: str

    def __init__(self, database: Database, owner: str, options: Options, inert: bool) -> None:
        super().__init__(database, owner)
        self._options, self._common, self._inert = options, owner == COMMON, inert
        self._become(None, {})

    def opened(self) -> DialogueCore:
        """The core that is to learn, which is made if need be."""
        whose = "The common memory" if self._common else "This user's memory"
        refusal = f"{whose} was made with {self._conflict}, which cannot change: leave it out."
        require(not self._conflict, refusal)
        if self.core is None:
            self.intake = self._options.intake.settled(["text"]).probed(["text"])
            self.core = self._new_core(self.intake(["text"], None)[0].shape[1])
        return self.core

    def copy(self, other: "StoredCore", budget: int | None) -> DialogueCore:
        """Become what `other` is, which has a core."""
        self.intake, self.settings, self.budget = other.intake, other.settings, budget
        self.core = self._new_core(other.opened().graph.width)
        self.core.restore(other.opened().state())
        return self.core

    def _new_core(self, width: int) -> DialogueCore:
        model, encoder = self._options.model, self.intake.encoder
        if encoder is not model.encoder:
            model = self._options.models.setdefault(id(encoder), replace(model, encoder=encoder))
        return DialogueCore(model, width, self.budget, self.settings, self._common)

    def _contents(self) -> Contents:
        arrays = self.core.state(rows=slice(0)) if self.core else {}
        tables = self.core.tables if self.core else {}
        if self._inert:
            return Contents(self._description, self._arrays | arrays, tables)
        description: dict[str, Any] = {"budget": self.budget, "encoder": self.intake.describe()}
        description |= {"settings": asdict(self.settings), "marks": KINDS, "format": FORMAT}
        return Contents(description, arrays, tables)

    def _become(self, description: dict[str, Any] | None, arrays: State) -> Mapping[str, Table]:
        options = self._options
        self.core, self.intake, self._conflict, self._lacks_marks = None, options.intake, "", False
        self.settings = options.settings
        self.budget = parse_budget(_USUAL_BUDGET if options.budget == "auto" else options.budget)
        if description is None or not arrays:
            return {}
        asked, self.budget = self.budget, description["budget"]
        if self._inert:
            self._description, self._arrays = description, arrays
            self.settings = DialogueSettings(rules=[])
        else:
            refusal = f"This user's memory was made with budget={self.budget}, which cannot change."
            require(options.budget == "auto" or self._common or asked == self.budget, refusal)
            offered = Offered(options.plugins, self.database.path)
            self.intake = options.intake.restored(description["encoder"], offered)
            if (key := json.dumps(description["settings"])) not in options.checked:
                settings = DialogueSettings.stored(description["settings"], offered)
                options.checked[key] = settings, options.conflict(asdict(settings))
            self.settings, self._conflict = options.checked[key]
            self._lacks_marks = not description["marks"]
        self.core = self._new_core(int(arrays["shape"][0]))
        self.core.restore(arrays)
        return self.core.tables

    def _read(self, connection: Connection) -> None:
        """An older file gets its marks here, and keeps them from its next change on."""
        super()._read(connection)
        if self.core and self._lacks_marks:
            mark_background(self.core)
            self._lacks_marks = False


class Store:
    """An *owner* is a user, or `COMMON`. Owners share no table, index or graph."""

    def __init__(self, database: Database, options: Options) -> None:
        self.database, self._options, self._owners = database, options, dict[str, StoredCore]()
        self.ledger = Ledger(database)
        self._turns, self._turns_lock = WeakValueDictionary[str, RLock](), Lock()

    def owners(self) -> list[str]:
        return [*self.database.owners(), COMMON]

    def stored(self, owner: str) -> StoredCore:
        with self.database.lock:
            if owner not in self._owners:
                self._owners[owner] = StoredCore(self.database, owner, self._options, inert=False)
            return self._owners[owner]

    def core(self, owner: str) -> DialogueCore | None:
        """As it stands in the transaction that is open."""
        stored = self.stored(owner)
        with stored.transaction() if self.database.exists else nullcontext():
            return stored.core

    def release(self, *owners: str) -> None:
        """Let go of these owners' copies in this process."""
        for owner in owners:
            self._owners.pop(owner, None)

    def scope(self, user: str, owner: str, audience: str | None = None) -> Scope:
        return Scope(self.ledger.policy(), self.ledger.consents(user), audience, owner == COMMON)

    def turn_of(self, owner: str) -> RLock:
        """Held while a core learns. Take a user's, then the common one, then the file."""
        with self._turns_lock:
            return self._turns.setdefault(owner, RLock())

    def reading(self) -> AbstractContextManager[Any]:
        return self.database.transaction() if self.database.exists else self.database.lock

    def writing(self) -> AbstractContextManager[Any]:
        self.ledger.flush()
        return self.database.transaction(write=True)

    @contextmanager
    def erasing(self, *owners: str) -> Iterator[None]:
        """`writing`, which leaves no copy of what these owners lost in the process or the file."""
        with self.writing():
            self.ledger.clear_shown()  # A recalled sentence may be news again.
            yield
        with self.database.lock:
            self.release(*owners)
            stem.cache_clear()
            wording.cache_clear()
            re.purge()  # Speakers' names become patterns.
            self.database.scrub("run `sma dialogue expire`, or expire(),")

    @contextmanager
    def changing(
        self,
        owner: str,
        user: str | None,
        why: str,
        gone: tuple[str, str] | None = None,
        before: _Standing | None = None,
    ) -> Iterator[StoredCore]:
        """Logs under `user` what the change did. `gone` is the action and reason for what went.

        `before` is needed if the core has been changed already.
        """
        with (stored := self.stored(owner)).changing():
            held, ended = before or _standing(stored.core)
            yield stored
            now_held, now_ended = _standing(stored.core)
            new, went = np.setdiff1d(now_held, held), np.setdiff1d(held, now_held)
            turns = (new[new % 2 == 0] // 2).tolist()
            stored.sources = dict.fromkeys(turns, (None, int(time.time())))
            for (action, reason), keys in (
                (("stored", why), new),
                (("changed", "a later fact ended it"), np.setdiff1d(now_ended, ended)),
                (("changed", "it holds again"), np.setdiff1d(ended, np.append(now_ended, went))),
                (gone or ("erased", why), went),
            ):
                if ids := [item_id(key % 2, key // 2, owner == COMMON) for key in keys.tolist()]:
                    self.ledger.log(user, action, ids, reason)

    @contextmanager
    def changing_for_good(self, owner: str, user: str, why: str) -> Iterator[None]:
        """It also records which of the user's sentences go, so that they can be kept out."""
        before = said(self.core(owner), user)
        with self.changing(owner, user, why):
            yield
        after = said(self.core(owner), user)
        self.ledger.erasures.record(user, [before[each] for each in before.keys() - after.keys()])

    def enforce(self, owner: str) -> Counter[str]:
        """Remove what the policy does not let this memory hold, and count it by user and reason."""
        counts = Counter[str]()
        if not (core := self.core(owner)):
            return counts
        tables = core.bank, core.graph.nodes
        for user in core.speakers if core.common else [owner]:
            scope = self.scope(user, owner)
            while scope.restricts or any(scope.past(table["expires"]).any() for table in tables):
                view = core.visible(scope)
                reasons = scope.refusals(view.marks, view.times, view.expires)
                reasons[~(view.by(user) & view.answerable)] = ""
                if not (reason := max(reasons, default="")):
                    break
                held, refused, turn = len(_standing(core)[0]), reasons == reason, view.kind == 0
                with self.changing(owner, user, reason):
                    remove(core, view.ids[refused & turn], view.ids[refused & ~turn], revive=False)
                self.ledger.clear_shown(owner)
                counts[f"{user}: {reason}"] += held - len(_standing(core)[0])
        return counts

    def enforce_everywhere(self, marked_by: PrivacyPolicy | None = None) -> Counter[str]:
        """What was `marked_by` an older policy is marked again first."""
        counts = Counter[str]()
        for owner in self.owners():
            if marked_by and (core := self.core(owner)):
                with self.stored(owner).changing():
                    mark_again(core, marked_by, self.ledger.policy())
            counts += self.enforce(owner)
            self.release(owner)  # So that a file of many users is never held whole.
        return counts

    def erase_user(self, user: str, why: str) -> None:
        """Their memory, readable or not, and what they wrote in common. It needs no plug-in."""
        known = user in self.database.owners() or self.ledger.knows(user)
        for owner in (user, COMMON):
            self._owners[owner] = StoredCore(self.database, owner, self._options, inert=True)
        try:
            spoken = {}
            with suppress(SMAError):  # A damaged memory must go too.
                spoken = said(self.core(user), user)
            self.ledger.erasures.record(user, spoken.values())
            with self.database.transaction(write=True) as connection:
                self.stored(user).mirror.delete(connection)
            if (core := self.core(COMMON)) and user in core.speakers:
                with self.changing_for_good(COMMON, user, why):
                    view = core.visible()
                    remove(core, view.turn[view.by(user)], [], revive=False)
        finally:
            self.release(user, COMMON)
        if known:
            self.ledger.erase(user)

    def add(self, messages: list[Message], user: str, owner: str, anew: bool) -> Admitted:
        """If another writer changes what the work rests on, it is done again under the lock."""
        with self.turn_of(owner):
            if admitted := self._try(messages, user, owner, anew):
                return admitted
            with self.writing():
                return cast(Admitted, self._try(messages, user, owner, anew))

    def _try(self, messages: list[Message], user: str, owner: str, anew: bool) -> Admitted | None:
        with self.writing():
            self.enforce(owner)
            if other := self.core(user if owner == COMMON else COMMON):
                messages = [without_recalled(other, message) for message in messages]
            recalled = {} if owner == COMMON else self._last_recalled(user)
            scope, erased = self.scope(user, owner), self.ledger.erasures.of(user)
            uses, before = self.ledger.uses(owner), _standing(self.core(owner))
            draft = self._owners.pop(owner)  # It learns outside the lock. Others load a new one.

        core = draft.opened()
        core.count_uses(uses)
        messages = backdated(core, [without_recalled(core, message) for message in messages])
        again = sent_again(core, messages, erased) if erased and not anew else ()
        turns, refusals = core.add(messages, scope, recalled, again)

        with self.writing() as connection:
            same_rules = replace(self.scope(user, owner), now=scope.now) == scope
            same_erasures = self.ledger.erasures.of(user).all == erased.all
            if not (same_rules and same_erasures) or draft.mirror.is_behind(connection):
                return None
            self._owners[owner] = draft
            with self.changing(owner, user, ADDED, FULL, before):
                self.ledger.clear_uses(owner)
            if owner == COMMON and not self.core(user):
                with (stored := self.stored(user)).changing():
                    stored.opened()  # Whoever writes is one of the `users`.
            for reason, count in refusals.items():
                self.ledger.log(user, "refused", [], f"{reason}: {count:,} of the messages")
        return turns, refusals

    def _last_recalled(self, user: str) -> dict[str, int]:
        """Its claims come from the items as they stand, so those that have gone give none."""
        (items, last_node), claims = self.ledger.shown(user), []
        owners = {name: COMMON if name.startswith("c") else user for name in items}
        cores = {owner: self.core(owner) for owner in set(owners.values())}
        for name, span in items.items():
            if core := cores[owners[name]]:
                table = core.bank if "t" in name else core.graph.nodes
                for row in np.flatnonzero(table["id"] == turn_number(name)).tolist():
                    text = shown_text(table, row)
                    claims += core.model.claims(excerpt(text, *span) if span else text)
        return dict.fromkeys(claims, last_node)


def _standing(core: DialogueCore | None) -> _Standing:
    if core is None:
        return np.zeros(0, int), np.zeros(0, int)
    nodes, rows = core.graph.nodes, statements(core.graph.nodes)
    stated = 2 * nodes["id"][rows] + 1
    return np.append(2 * core.bank["id"], stated), stated[~np.isnan(nodes["valid_until"][rows])]
