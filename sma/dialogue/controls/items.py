"""Viewing, exporting, editing, pinning and erasing what is held of a user."""

import json
from collections.abc import Iterable
from dataclasses import asdict
from datetime import datetime
from types import EllipsisType
from typing import Any

import numpy as np

from sma._utils.errors import SMAError, require
from sma._utils.limits import LONGEST_ROW
from sma.dialogue.controls.privacy import PrivacyControls
from sma.dialogue.core import DialogueCore
from sma.dialogue.editing import entries as editing
from sma.dialogue.items import Item, Narrative
from sma.dialogue.schema import NARRATIVE
from sma.dialogue.state.listing import as_item, as_narrative
from sma.dialogue.state.view import View
from sma.dialogue.storage.store import FULL, checked_user
from sma.storage.database import COMMON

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
        """Keep items from being forgotten for want of room. The policy's `keep_days` still holds.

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
        return as_narrative(view, core.index.turns, entry)
    return as_item(view, entry)
