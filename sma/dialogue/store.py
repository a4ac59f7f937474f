"""All the conversation memories of one file. Each change here keeps the policy, and is logged."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from functools import partial
from threading import Lock, RLock
from typing import Any, NamedTuple, cast
from weakref import WeakValueDictionary

import numpy as np

from sma._utils.errors import SMAError, require
from sma._utils.limits import LONGEST_LABEL
from sma.data.messages.checking import Message
from sma.dialogue.core import Admitted, DialogueCore
from sma.dialogue.echoes import LastContext, backdated, without_recalled
from sma.dialogue.editing import remove
from sma.dialogue.erased import lost, said, sent_again
from sma.dialogue.ledger import Ledger, Reads
from sma.dialogue.owner import InertCore, Options, StoredCore
from sma.dialogue.privacy import Scope
from sma.dialogue.schema import item_id, item_text, statements
from sma.dialogue.text.wording import wording
from sma.dialogue.text.words import excerpt, stem
from sma.storage.database import COMMON, Database
from sma.storage.state import Array

ADDED = "a message was added"
FULL = "forgot", "the budget is full"


class Standing(NamedTuple):
    """Keys of all turns and statements, and of those that have ended. A statement's is odd."""

    held: Array
    ended: Array
    last_turn: int


class Store:
    """An *owner* is a user, or `COMMON`. Owners share no table, index or graph."""

    def __init__(self, database: Database, options: Options) -> None:
        self.database, self.ledger = database, Ledger(database)
        self.reads = Reads(database, self.ledger)
        self._options = options
        self._owners: dict[str, StoredCore] = {}
        self._turns, self._turns_lock = WeakValueDictionary[str, Any](), Lock()

    def turn_of(self, owner: str) -> AbstractContextManager[Any]:
        """Held while a core is checked out. Take a user's, then the common one, then the file."""
        with self._turns_lock:
            turn: AbstractContextManager[Any] = self._turns.setdefault(owner, RLock())
        return turn

    def check_out(self, owner: str) -> StoredCore:
        """The owner's copy, to be changed outside any transaction. Others would load a new one."""
        self.core(owner)
        return self._owners.pop(owner)

    def check_in(self, draft: StoredCore) -> bool:
        """Take it back, unless the file's copy has changed meanwhile."""
        with self.database.transaction() as connection:
            if current := not draft.mirror.is_behind(connection):
                self._owners[draft.owner] = draft
        return current

    def stored(self, owner: str) -> StoredCore:
        with self.database.lock:
            if owner not in self._owners:
                self._owners[owner] = StoredCore(self.database, owner, self._options)
            return self._owners[owner]

    def scope(self, user: str, owner: str, audience: str | None = None) -> Scope:
        return Scope(self.ledger.policy(), self.ledger.consents(user), audience, owner == COMMON)

    def reading(self) -> AbstractContextManager[Any]:
        return self.database.transaction() if self.database.exists else self.database.lock

    def writing(self) -> AbstractContextManager[Any]:
        self.reads.flush()
        return self.database.transaction(write=True)

    @contextmanager
    def erasing(self) -> Iterator[None]:
        """`writing`, for a change after which a recalled sentence may be news again."""
        with self.writing():
            self.reads.clear_shown()
            yield

    @contextmanager
    def for_good(self, owner: str, user: str) -> Iterator[None]:
        """Records which of the user's sentences go meanwhile, so that they can be kept out."""
        before = said(self.core(owner), user)
        yield
        self.ledger.erasures.record(user, lost(before, said(self.core(owner), user)))

    def last_context(self, user: str) -> LastContext:
        """Its claims come from the items as they stand, so those that have gone give none."""
        items, last_node = self.reads.shown(user)
        owners = {COMMON if name.startswith("c") else user for name in items}
        cores, shown = {owner: self.core(owner) for owner in owners}, set()
        for name, span in items.items():
            if core := cores[COMMON if name.startswith("c") else user]:
                text = item_text(core.bank, core.graph.nodes, name)
                shown.update(core.model.claims(excerpt(text, *span) if span else text))
        return LastContext(frozenset(shown), last_node)

    def core(self, owner: str) -> DialogueCore | None:
        """As it stands in the transaction that is open."""
        with (stored := self.stored(owner)).reading():
            return stored.core

    @contextmanager
    def changing(
        self,
        owner: str,
        user: str | None,
        why: str,
        gone: tuple[str, str] | None = None,
        before: Standing | None = None,
    ) -> Iterator[StoredCore]:
        """Logs under `user` what the change did. `gone` is the action and reason for what went.

        `before` is needed if the core has been changed already.
        """
        with (stored := self.stored(owner)).changing(before and before.last_turn):
            held, ended, _ = before or standing(stored.core)
            yield stored
            now_held, now_ended, _ = standing(stored.core)
            new, went = np.setdiff1d(now_held, held), np.setdiff1d(held, now_held)
            for (action, reason), keys in (
                (("stored", why), new),
                (("changed", "a later fact ended it"), np.setdiff1d(now_ended, ended)),
                (("changed", "it holds again"), np.setdiff1d(ended, np.append(now_ended, went))),
                (gone or ("erased", why), went),
            ):
                ids = [item_id(key % 2, key // 2, owner == COMMON) for key in keys.tolist()]
                if ids:
                    self.ledger.log(user, action, ids, reason)

    def enforce(self, owner: str) -> Counter[str]:
        """Remove what the policy does not let this memory hold, and count it by user and reason."""
        counts = Counter[str]()
        if core := self.core(owner):
            for user in core.speakers if core.common else [owner]:
                held = _size(core)
                while reason := self._remove_refused(owner, user, core):
                    counts[f"{user}: {reason}"] += held - (held := _size(core))
        return counts

    def _remove_refused(self, owner: str, user: str, core: DialogueCore) -> str:
        """Those that are refused for one reason, which it returns, or "" if none is."""
        scope = self.scope(user, owner)
        expired = (scope.past(table["expires"]).any() for table in (core.bank, core.graph.nodes))
        if not (scope.restricts or any(expired)):
            return ""
        view = core.visible(scope)
        reasons = np.where(view.by(user), view.refusals(), "")
        if reason := max(reasons, default=""):
            refused, turn = reasons == reason, view.kind == 0
            with self.changing(owner, user, reason):
                remove(core, view.ids[refused & turn], view.ids[refused & ~turn], revive=False)
            self.reads.clear_shown(owner)
        return str(reason)

    def erase_user(self, user: str, why: str) -> None:
        """Their memory, readable or not, and what they wrote in common. It needs no plug-in."""
        known = user in self.database.owners() or self.ledger.knows(user)
        for owner in (user, COMMON):
            self._owners[owner] = InertCore(self.database, owner, self._options)
        try:
            spoken = {}
            with suppress(SMAError):  # A damaged memory must go too.
                spoken = said(self.core(user), user)
            self.ledger.erasures.record(user, lost(spoken, ()))
            self.stored(user).delete()
            if (core := self.core(COMMON)) and user in core.speakers:
                with self.for_good(COMMON, user), self.changing(COMMON, user, why):
                    view = core.visible()
                    remove(core, view.turn[view.by(user)], [], revive=False)
        finally:
            self.release(user, COMMON)
        if known:
            self.ledger.erase(user)

    def owners(self) -> list[str]:
        return [*self.database.owners(), COMMON]

    def release(self, *owners: str) -> None:
        """Let go of these owners' copies in this process."""
        for owner in owners:
            self._owners.pop(owner, None)

    def scrub(self, *owners: str) -> None:
        """Leave no copy of what these owners have lost, in this process or in the file."""
        with self.database.lock:
            self.release(*owners)
            for cached in (stem, wording):
                cached.cache_clear()
            re.purge()  # Speakers' names become patterns.
            if self.database.exists:
                self.database.scrub("run `sma dialogue expire`, or expire(),")


def checked_user(user: str) -> str:
    named = isinstance(user, str) and user.isprintable() and 0 < len(user) <= LONGEST_LABEL
    require(named, f"A user is a printable text of 1 to {LONGEST_LABEL:,} characters.")
    return user


def _size(core: DialogueCore) -> int:
    return len(core.bank) + len(statements(core.graph.nodes))


def standing(core: DialogueCore | None) -> Standing:
    if core is None:
        return Standing(np.zeros(0, int), np.zeros(0, int), 0)
    nodes, rows = core.graph.nodes, statements(core.graph.nodes)
    stated = 2 * nodes["id"][rows] + 1
    ended = stated[~np.isnan(nodes["valid_until"][rows])]
    return Standing(np.append(2 * core.bank["id"], stated), ended, core.bank.last_id)


def add_messages(
    store: Store,
    messages: Sequence[Message | None],
    undated: Collection[float],
    user: str,
    owner: str,
    anew: bool,
) -> Admitted:
    """If another writer changes what the work rests on, it is done again under the lock."""
    attempt = partial(_attempt, store, messages, undated, user, owner, anew)
    with store.turn_of(owner):
        if admitted := attempt():
            return admitted
        with store.writing():
            return cast(Admitted, attempt())


def _attempt(
    store: Store,
    messages: Sequence[Message | None],
    undated: Collection[float],
    user: str,
    owner: str,
    anew: bool,
) -> Admitted | None:
    common = owner == COMMON
    with store.writing():
        store.enforce(owner)
        if other := store.core(user if common else COMMON):
            messages = [
                m and replace(m, content=without_recalled(other, m.content)) for m in messages
            ]
        last_context = None if common else store.last_context(user)
        scope, erased = store.scope(user, owner), store.ledger.erasures.of(user)
        uses, before = store.reads.uses(owner), standing(store.core(owner))
        draft = store.check_out(owner)

    core = draft.opened()
    core.count_uses(uses)
    messages, undated = backdated(core, messages, undated)
    again = () if anew else sent_again(core, messages, undated, erased)
    admitted = core.add(messages, scope, last_context, again, undated)

    with store.writing():
        same = replace(store.scope(user, owner), now=scope.now) == scope
        if not (
            same and store.ledger.erasures.of(user).all == erased.all and store.check_in(draft)
        ):
            return None
        with store.changing(owner, user, ADDED, FULL, before):
            store.reads.clear_uses(owner)
        if common and not store.core(user):
            with (stored := store.stored(user)).changing():
                stored.opened()  # Whoever writes is one of the `users`.
        for reason, count in admitted.refusals.items():
            store.ledger.log(user, "refused", [], f"{reason}: {count:,} of the messages")
    return admitted
