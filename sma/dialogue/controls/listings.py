"""Listing what a memory holds."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

import numpy as np

from sma.dialogue.items import Item, Narrative
from sma.dialogue.privacy.policy import plain
from sma.dialogue.schema import local_time
from sma.dialogue.state.listing import as_item, list_facts, list_narratives
from sma.dialogue.state.searchable import Searchable
from sma.dialogue.storage.store import Store, checked_user
from sma.dialogue.text.messages import Time, as_time
from sma.dialogue.text.tags import matcher
from sma.episodic.bank import EpisodicBank
from sma.storage.database import COMMON


class Listings:
    """A part of `ConversationMemory`. No call changes anything."""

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
        with self._reading(user, common, as_of, audience, where) as memory:
            return list_facts(memory.view, history) if memory else []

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
        with self._reading(user, common, None, audience, where) as memory:
            return [as_item(memory.view, turn) for turn in memory.view.turns] if memory else []

    def narratives(self, user: str) -> list[Narrative]:
        """List the narratives into which a user's conversations have been grouped.

        Args:
            user: Whose to list.

        Returns:
            The narratives, in the order in which they were made.
        """
        with self._reading(user, False, None, None, None) as memory:
            return list_narratives(memory.view, memory.index.turns) if memory else []

    def users(self) -> list[str]:
        """List the users who have a memory here.

        Returns:
            Their names, sorted.
        """
        return self._store.database.owners()

    @contextmanager
    def _reading(
        self,
        user: str,
        common: bool,
        as_of: Time | None,
        audience: str | None,
        where: Mapping[str, Any] | None,
    ) -> Iterator[Searchable | None]:
        owner = [checked_user(user), COMMON][bool(common)]
        audience = None if audience is None else plain(audience, "An audience")
        with self._store.turn_of(owner), self._store.reading():
            yield self._searchable(user, owner, as_of, audience, where)

    def _searchable(
        self,
        user: str,
        owner: str,
        as_of: Time | None,
        audience: str | None,
        where: Mapping[str, Any] | None,
    ) -> Searchable | None:
        matches = None if where is None else matcher(where)
        if (core := self._store.core(owner)) is None:
            return None
        moment = np.inf if as_of is None else moment_of(as_of, core.bank).timestamp()
        return core.searchable(
            core.visible(self._store.scope(user, owner, audience), moment, matches)
        )


def moment_of(time: Time, bank: EpisodicBank) -> datetime:
    """A date or time with no zone is in that of the user's last message."""
    zone = local_time(0, bank["zone"][-1:].sum()).tzinfo
    return as_time(time, day_end=True, zone=zone or UTC)
