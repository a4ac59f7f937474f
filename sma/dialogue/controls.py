"""What users, and whoever keeps the file, may do with what a conversation memory holds."""

import json
import time
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from types import EllipsisType
from typing import Any

import numpy as np

from sma._utils.errors import SMAError, look_up, require
from sma._utils.limits import LONGEST_ROW
from sma.data.messages.checking import Time, as_time
from sma.dialogue import editing
from sma.dialogue.core import DialogueCore
from sma.dialogue.items import Item, Narrative
from sma.dialogue.ledger import Event
from sma.dialogue.privacy import plain, read_policy
from sma.dialogue.rules.narratives import as_narrative
from sma.dialogue.schema import NARRATIVE
from sma.dialogue.store import FULL, Store, checked_user
from sma.dialogue.view import View, as_item
from sma.storage.database import COMMON


class PrivacyControls:
    """A part of `ConversationMemory`. Each call is one transaction."""

    _store: Store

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
        with self._store.writing() if given else self._store.erasing():
            ledger.set_consent(checked_user(user), name, given, time.time())
            ledger.log(user, "consented" if given else "withdrew", [], name)
            if not given:
                self._store.enforce(user)
                self._store.enforce(COMMON)
        if not given:
            self._store.scrub(user, COMMON)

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
                        stored.core.mark_again(old, new)
                store.release(owner)
            forbidden = self._enforce_everywhere()
            causes = "; ".join(list(forbidden)[:5]) + "; ..." * (len(forbidden) > 5)
            require(
                erase or not forbidden,
                f"The policy forbids {forbidden.total():,} of the items held ({causes}): record "
                "any consents first, or let it erase them (erase=True, or --erase).",
            )
        store.scrub()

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
        self._store.scrub()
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

    def _enforce_everywhere(self) -> Counter[str]:
        count = Counter[str]()
        for owner in self._store.owners():
            count += self._store.enforce(owner)
            self._store.release(owner)  # So that a file of many users is never held whole.
        return count


Ids = str | Iterable[str] | None
_ASKED = "the user asked"


class ItemControls(PrivacyControls):
    """A part of `ConversationMemory`. A call that removes anything then rewrites the file."""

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
            ((core, view, (entry,)),) = self._chosen(user, [id]).values()
            return _shown(core, view, entry)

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
            chosen = self._chosen(user, ids).values()
            shown = [_shown(core, view, entry) for core, view, own in chosen for entry in own]
            items = [each for each in shown if isinstance(each, Item)]
            content: dict[str, Any] = {
                "messages": [_as_message(i) for i in items if i.kind == "turn" and not i.common],
                "items": list(map(asdict, items)),
                "narratives": [asdict(each) for each in shown if isinstance(each, Narrative)],
            }
            if ids is None:
                content |= {"consents": self.consents(user)}
                content |= {"audit": list(map(asdict, self.audit(user)))}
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
        self.view(user, id)  # So that a wrong path makes no file.
        with self._store.erasing():
            ((owner, (core, view, (entry,))),) = self._chosen(user, [id]).items()
            self._store.ledger.log(user, "changed", [view.name(entry)], f"{_ASKED} for an edit")
            with (
                self._store.for_good(owner, user),
                self._store.changing(owner, user, f"{_ASKED} for an edit"),
            ):
                editing.edit(core, view, entry, text)
            with self._store.changing(owner, user, _ASKED, FULL):
                core.require_room(0, core.vocabulary.nbytes)
                core.fit_budget()
        del core, view  # The scrub lets go of the last copy.
        self._store.scrub(owner)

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
        if not self._store.database.exists:
            self._chosen(user, ids)
            return
        with self._store.writing():
            for owner, (core, view, entries) in self._chosen(user, ids).items():
                own = [e for e in entries if ids is not None or view.kind[e] != NARRATIVE]
                with self._store.changing(owner, user, _ASKED, FULL):
                    action = "pinned" if pinned else "unpinned"
                    self._store.ledger.log(user, action, map(view.name, own), _ASKED)
                    editing.pin(core, view, own, pinned)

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
        with self._store.erasing():
            if ids is ...:
                self._store.erase_user(user, _ASKED)
            else:
                self._erase_items(user, ids)
        self._store.scrub(user, COMMON)

    def _erase_items(self, user: str, ids: Ids) -> None:
        for owner, (core, view, entries) in self._chosen(user, ids).items():
            with self._store.for_good(owner, user), self._store.changing(owner, user, _ASKED):
                editing.erase(core, view, entries)

    def _chosen(self, user: str, ids: Ids) -> dict[str, tuple[DialogueCore, View, list[int]]]:
        """The entries, by owner."""
        listed = ids if isinstance(ids, Iterable | None) and not isinstance(ids, str) else [ids]
        wanted = None if listed is None else dict.fromkeys(str(i).strip().lower() for i in listed)
        chosen, found = {}, set()
        for owner in (checked_user(user), COMMON):
            if (core := self._store.core(owner)) is None:
                continue
            view = core.visible(self._store.scope(user, owner))
            own = np.flatnonzero(view.shown & view.by(user))
            entries = own[view.times[own].argsort(kind="stable")].tolist()
            if wanted is None:  # A fact that was repeated is one item.
                entries = [e for e in entries if not view.known[e] or view.alike(e)[-1] == e]
            else:
                entries = [entry for entry in entries if view.name(entry) in wanted]
                found |= set(map(view.name, entries))
            if entries:
                chosen[owner] = core, view, entries
        for name in wanted or ():
            if name not in found:
                raise SMAError(f"The user {user!r} has no item {name!r}: ids look like t7 or f7.")
        return chosen


def _as_message(turn: Item) -> dict[str, Any]:
    said = {"role": turn.role, "content": turn.text, "time": turn.time, "name": turn.name}
    attached = {name: getattr(turn, name) for name in ("session", "metadata", "expires")}
    return said | {name: own for name, own in ({"id": turn.message_id} | attached).items() if own}


def _shown(core: DialogueCore, view: View, entry: int) -> Item | Narrative:
    if view.kind[entry] == NARRATIVE:
        return as_narrative(view, core.index, entry)
    return as_item(view, entry)
