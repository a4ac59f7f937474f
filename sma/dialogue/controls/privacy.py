"""The privacy policy of a file, its users' consents, and its audit log."""

import time
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sma._utils.errors import look_up, require
from sma.dialogue.privacy.policy import plain, read_policy
from sma.dialogue.storage.ledger import Event
from sma.dialogue.storage.store import Store, checked_user
from sma.dialogue.text.messages import Time, as_time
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
