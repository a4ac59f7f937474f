"""What users, and whoever keeps the file, may see of a conversation memory and do with it."""

import json
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from types import EllipsisType
from typing import Any

import numpy as np

from sma._utils.errors import SMAError, look_up, require
from sma._utils.limits import LONGEST_LABEL, LONGEST_ROW
from sma.data.messages.checking import Time, as_time, matcher
from sma.dialogue import editing
from sma.dialogue.core import DialogueCore
from sma.dialogue.items import Item, Narrative
from sma.dialogue.ledger import Event
from sma.dialogue.privacy import plain, read_policy
from sma.dialogue.rules.narratives import as_narrative
from sma.dialogue.schema import ENDING, NARRATIVE, local_time
from sma.dialogue.store import FULL, Store
from sma.dialogue.view import View, as_item
from sma.storage.database import COMMON
from sma.storage.table import Table

Ids = str | Iterable[str] | None
_ASKED = "the user asked"


class Controls:
    """A part of `ConversationMemory`. Each call is one transaction."""

    _store: Store

    def facts(
        self,
        user: str,
        *,
        as_of: Time | None = None,
        history: bool = False,
        common: bool = False,
        audience: str | None = None,
        where: Mapping[str, Any] | None = None,
    ) -> list[Item]:
        """List the facts and preferences that hold.

        Args:
            user: Whose to list.
            as_of: List those that held at this time instead.
            history: Whether to include those that have ended, and the endings themselves.
            common: Whether to list those of the common memory instead.
            audience: List only those that it may be shown.
            where: List only those with this session or metadata, as in `recall`.

        Returns:
            The items, oldest first.
        """
        with self._views(user, [COMMON if common else user], audience, where, as_of) as views:
            if not views:
                return []
            view, entries = views[0], views[0].in_order(np.flatnonzero(views[0].kind))
            if not history:
                entries = entries[view.holds[entries] & (view.kind[entries] != ENDING)]
            return [as_item(view, entry) for entry in entries if entry == view.alike(entry)[-1]]

    def turns(
        self,
        user: str,
        *,
        common: bool = False,
        audience: str | None = None,
        where: Mapping[str, Any] | None = None,
    ) -> list[Item]:
        """List the turns that have not been forgotten.

        Args:
            user: Whose to list.
            common: Whether to list those of the common memory instead.
            audience: List only those that it may be shown.
            where: List only those with this session or metadata, as in `recall`.

        Returns:
            The items, oldest first.
        """
        with self._views(user, [COMMON if common else user], audience, where) as views:
            return [as_item(views[0], turn) for turn in views[0].turns] if views else []

    def narratives(self, user: str) -> list[Narrative]:
        """List the narratives into which a user's conversations have been grouped.

        Args:
            user: Whose to list.

        Returns:
            The narratives, in the order in which they were made.
        """
        with self._views(user, [user]) as views:
            shown = np.flatnonzero(views[0].shown & (views[0].kind == NARRATIVE)) if views else ()
            return [as_narrative(views[0], entry) for entry in shown]

    def users(self) -> list[str]:
        """List the users who have a memory here.

        Returns:
            Their names, sorted.
        """
        return self._store.database.owners()

    def consents(self, user: str) -> list[str]:
        """List what a user has consented to.

        Args:
            user: The user's name.

        Returns:
            The names of the categories, in alphabetical order.
        """
        return sorted(self._store.ledger.consents(checked_user(user)))

    def consent(self, user: str, category: str, *, given: bool = True) -> None:
        """Record or withdraw a user's consent to store one category.

        Args:
            user: The user's name.
            category: A category of the privacy policy, such as `health`.
            given: `False` withdraws the consent, and erases what was stored only because of it.
        """
        require(isinstance(given, bool), f"Consent is given=True or given=False, not {given!r}.")
        name, ledger = plain(category, "A category"), self._store.ledger
        look_up("category", name, ledger.policy().categories)
        with self._store.writing() if given else self._store.erasing(user, COMMON):
            ledger.set_consent(checked_user(user), name, given, time.time())
            ledger.log(user, "consented" if given else "withdrew", [], name)
            if not given:
                self._store.enforce(user)
                self._store.enforce(COMMON)

    def privacy(self) -> dict[str, Any]:
        """Show the privacy policy that is in force.

        Returns:
            The policy as `set_privacy` takes it, with every default spelled out.
        """
        return self._store.ledger.policy().describe()

    def set_privacy(self, policy: str | Path | Mapping[str, Any], *, erase: bool = False) -> None:
        """Store a privacy policy in the file, where it binds every program that opens it.

        Args:
            policy: The path of a YAML file, or what such a file would hold.
            erase: Whether to erase anything already held that the new policy forbids.

        Raises:
            SMAError: If the policy is unclear, or forbids something held and `erase` is false.
        """
        new, store = read_policy(policy), self._store
        with store.erasing():
            self._enforce_everywhere()
            old = store.ledger.policy()
            store.ledger.set_policy(new)
            store.ledger.log(None, "policy", [], "it was replaced")
            for owner in store.owners():
                with (stored := store.stored(owner)).changing():
                    if stored.core:
                        editing.mark_again(stored.core, old, new)
                store.release(owner)
            forbidden = self._enforce_everywhere()
            causes = "; ".join(list(forbidden)[:5]) + "; ..." * (len(forbidden) > 5)
            require(
                erase or not forbidden,
                f"The policy forbids {forbidden.total():,} of the items held ({causes}): record "
                "any consents first, or let it erase them (erase=True, or --erase).",
            )

    def expire(self) -> int:
        """Erase, for all users, what has expired, or is older than the policy allows.

        Returns:
            How many items were erased.
        """
        if not self._store.database.exists:
            return 0
        with self._store.erasing():
            count = self._enforce_everywhere().total()
            self._store.ledger.trim()
        return count

    def audit(self, user: str | None = None, *, since: Time | None = None) -> list[Event]:
        """Read the audit log.

        Args:
            user: Whose events to give. By default, everyone's.
            since: The earliest time to give.

        Returns:
            The events, oldest first.
        """
        start = 0 if since is None else as_time(since).timestamp()
        return self._store.ledger.events(None if user is None else checked_user(user), start)

    def view(self, user: str, id: str) -> Item | Narrative:
        """Look up one item or narrative.

        Args:
            user: Whose it is.
            id: Its id, such as `t7`, `f7` or `n7`.

        Returns:
            The turn or statement as an `Item`, or the `Narrative`.

        Raises:
            SMAError: If the user has nothing with that id.
        """
        with self._store.reading():
            return self._shown(user, [id])[0]

    def export(self, user: str, ids: Ids = None) -> dict[str, Any]:
        """Give out what is held of a user, in a form that JSON can hold.

        Args:
            user: Whose data to export.
            ids: The id of an item or a narrative, or several. By default, all that are the user's.

        Returns:
            A dictionary with `user`, `items`, `narratives`, and `messages` that `add` can read.
            Without `ids`, it has the user's `consents` and `audit` log too.
        """
        with self._store.reading():
            shown = self._shown(user, ids)
            items = [each for each in shown if isinstance(each, Item)]
            content: dict[str, Any] = {
                "messages": [_as_message(i) for i in items if i.kind == "turn" and not i.common],
                "items": list(map(asdict, items)),
                "narratives": [asdict(each) for each in shown if isinstance(each, Narrative)],
            }
            if ids is None:
                content.update(consents=self.consents(user), audit=[*map(asdict, self.audit(user))])
        self._store.reads.record(user, "exported", (each.id for each in shown), _ASKED)
        return dict(json.loads(json.dumps({"user": user} | content, default=datetime.isoformat)))

    def edit(self, user: str, id: str, text: str) -> None:
        """Give a turn or a fact a new text. It keeps its id and its time.

        A fact also changes in the turns that said it. Replies that repeat a word which the edit
        took out are erased, and no copy of the old text stays in the file.

        Args:
            user: Whose it is.
            id: The id of a turn or a statement.
            text: The new text.
        """
        require(isinstance(text, str) and text.strip(), "An edit needs a text: or erase the item.")
        require(len(text) <= LONGEST_ROW, f"The text is over {LONGEST_ROW:,} characters long.")
        name = self.view(user, id).id  # A wrong path must make no file.
        store, owner = self._store, COMMON if name.startswith("c") else user
        with store.erasing(owner):
            core, view, (entry,) = self._chosen(user, [id])[owner]
            store.ledger.log(user, "changed", [name], f"{_ASKED} for an edit")
            with store.changing_for_good(owner, user, f"{_ASKED} for an edit"):
                editing.edit(core, view, entry, text)
            with store.changing(owner, user, _ASKED, FULL):
                core.require_room(0, core.vocabulary.nbytes)
                core.fit_budget()

    def pin(self, user: str, ids: Ids = None, *, pinned: bool = True) -> None:
        """Put items in the standing profile, and keep them from being forgotten for want of room.

        The privacy policy's `keep_days` still holds.

        Args:
            user: Whose they are.
            ids: The id of an item, or several. By default, all that are the user's.
            pinned: `False` unpins them.

        Raises:
            SMAError: If pinned items would take more than a fifth of the budget.
        """
        store, action = self._store, "pinned" if pinned else "unpinned"
        with store.writing() if store.database.exists else store.reading():
            for owner, (core, view, entries) in self._chosen(user, ids).items():
                entries = [e for e in entries if ids is not None or view.kind[e] != NARRATIVE]
                with store.changing(owner, user, _ASKED, FULL):
                    store.ledger.log(user, action, map(view.name, entries), _ASKED)
                    editing.pin(view, entries, pinned)
                    core.require_room(0, core.vocabulary.nbytes)
                    core.fit_budget()

    def erase(self, user: str, ids: str | Iterable[str] | EllipsisType = ...) -> None:
        """Erase items or a whole user for good, with all that was made from them.

        The file is then rewritten, so that no copy stays in it. What was erased stays out if its
        message is added again, and in a merge with an older copy.

        Args:
            user: Whose data to erase.
            ids: The id of an item or a narrative, or several. Leave it out to erase the user's
                whole memory, their consents and what they wrote to the common memory. That needs
                none of the memory's plug-ins.
        """
        checked_user(user)
        require(ids is not None, "To erase a whole user, leave out the ids: None is not enough.")
        if not self._store.database.exists:
            self._chosen(user, None if ids is ... else ids)
            return
        with self._store.erasing(user, COMMON):
            if ids is ...:
                self._store.erase_user(user, _ASKED)
                return
            for owner, (core, view, entries) in self._chosen(user, ids).items():
                with self._store.changing_for_good(owner, user, _ASKED):
                    editing.erase(core, view, entries)

    def _enforce_everywhere(self) -> Counter[str]:
        count = Counter[str]()
        for owner in self._store.owners():
            count += self._store.enforce(owner)
            self._store.release(owner)  # So that a file of many users is never held whole.
        return count

    @contextmanager
    def _views(
        self,
        user: str,
        owners: list[str],
        audience: str | None = None,
        where: Mapping[str, Any] | None = None,
        as_of: Time | None = None,
    ) -> Iterator[list[View]]:
        """Of those of the one or two `owners` who have a memory."""
        checked_user(user)
        store, views, matches = self._store, [], None if where is None else matcher(where)
        audience = None if audience is None else plain(audience, "An audience")
        with store.turn_of(owners[0]), store.turn_of(owners[-1]), store.reading():
            for owner in owners:
                if core := store.core(owner):
                    moment = np.inf if as_of is None else moment_of(as_of, core.bank).timestamp()
                    views.append(core.visible(store.scope(user, owner, audience), moment, matches))
            yield views

    def _shown(self, user: str, ids: Ids) -> list[Item | Narrative]:
        shown: list[Item | Narrative] = []
        for _, view, entries in self._chosen(user, ids).values():
            shown += [
                (as_narrative if view.kind[e] == NARRATIVE else as_item)(view, e) for e in entries
            ]
        return shown

    def _chosen(self, user: str, ids: Ids) -> dict[str, tuple[DialogueCore, View, list[int]]]:
        """The entries, by owner."""
        listed = ids if isinstance(ids, Iterable | None) and not isinstance(ids, str) else [ids]
        wanted = None if listed is None else dict.fromkeys(str(i).strip().lower() for i in listed)
        chosen, missing = {}, list(wanted or ())
        for owner in (checked_user(user), COMMON):
            if (core := self._store.core(owner)) is None:
                continue
            view = core.visible(self._store.scope(user, owner))
            entries = sorted(np.flatnonzero(view.shown & view.by(user)), key=view.times.item)
            if wanted is None:  # A fact that was repeated is one item.
                entries = [e for e in entries if not view.known[e] or view.alike(e)[-1] == e]
            else:
                entries = [entry for entry in entries if view.name(entry) in wanted]
                names = set(map(view.name, entries))
                missing = [name for name in missing if name not in names]
            if entries:
                chosen[owner] = core, view, entries
        if missing:
            raise SMAError(f"The user {user!r} has no item {missing[0]!r}: ids look like t7 or f7.")
        return chosen


def _as_message(turn: Item) -> dict[str, Any]:
    said = {"role": turn.role, "content": turn.text, "time": turn.time, "name": turn.name}
    tags = {name: getattr(turn, name) for name in ("session", "metadata", "expires")}
    return said | {name: tag for name, tag in ({"id": turn.message_id} | tags).items() if tag}


def checked_user(user: str) -> str:
    named = isinstance(user, str) and user.isprintable() and 0 < len(user) <= LONGEST_LABEL
    require(named, f"A user is a printable text of 1 to {LONGEST_LABEL:,} characters.")
    return user


def moment_of(time: Time, bank: Table) -> datetime:
    """A date or time with no zone is in that of the user's last message."""
    return as_time(time, day_end=True, zone=local_time(0, bank["zone"][-1:].sum()).tzinfo or UTC)
