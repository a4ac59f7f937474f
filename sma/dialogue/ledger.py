"""What a file holds beside its memories: the policy, users' consents and the audit log.

Reading leaves only ids there, never words: a line of the log, and for a recall the turns that it
used and the items that it showed. The next `add` takes those up, whichever process makes it.

None of this counts towards a budget.
"""

import json
import time
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

import numpy as np

from sma._utils.errors import SMAError
from sma.dialogue.privacy import ANYONE, EVERYTHING, USUAL_POLICY, PrivacyPolicy, read_policy
from sma.storage.database import Database
from sma.storage.erasures import Erasures
from sma.storage.state import Array

_WHOLE = "the whole user"
_LINES = "SELECT time, user, action, items, reason FROM audit"
_LOG = "INSERT INTO audit VALUES (NULL, ?, ?, ?, ?, ?)"
_SHOW = "REPLACE INTO contexts SELECT id, ?, ? FROM memories WHERE owner = ?"
_USE = """INSERT INTO uses SELECT id, ?2, min(?3, 255) FROM memories WHERE owner = ?1
    ON CONFLICT (memory, turn) DO UPDATE SET count = min(count + ?3, 255)"""  # As an episode's.
_OWNER = "(SELECT id FROM memories WHERE owner = ?)"

# The ids of a context's items, each with the first and last sentence of any excerpt; and the id of
# the user's newest node at the time.
Shown = tuple[Mapping[str, tuple[int, int] | None], int]


@dataclass(frozen=True)
class Event:
    """A line of the audit log. It has ids and a fixed phrase, and never anybody's words.

    Attributes:
        time: When it happened, in UTC.
        user: Whom it concerns, or `None` for the whole file. An erased user has a salted hash in
            place of their name.
        action: What happened, such as `stored`, `recalled` or `erased`.
        items: The ids of the items that it happened to.
        reason: Why it happened, such as `the budget is full`.
    """

    time: datetime
    user: str | None
    action: str
    items: tuple[str, ...]
    reason: str


class Ledger:
    def __init__(self, database: Database) -> None:
        self.database, self.erasures = database, Erasures(database)
        self._read, self._write = database.rows, database.write
        self._waiting: list[tuple[float, str, str, str, str, Counter[Any], Shown | None]] = []

    def policy(self) -> PrivacyPolicy:
        query = "SELECT value FROM settings WHERE name = 'privacy'"
        rows = self._read("settings", ["privacy"], query)
        return _parsed(rows[0][0]) if rows else USUAL_POLICY

    def set_policy(self, policy: PrivacyPolicy) -> None:
        stored = json.dumps(policy.describe() | {"closed_by_default": True})
        self._write("REPLACE INTO settings VALUES ('privacy', ?)", stored)

    def consents(self, user: str) -> frozenset[str]:
        query = "SELECT category FROM consents WHERE user = ? AND given"
        return frozenset(category for (category,) in self._read("consents", [user], query, user))

    def all_consents(self) -> list[tuple[str, str, bool, float]]:
        """User, category, whether it was given or withdrawn, and when."""
        return self._read("consents", None, "SELECT user, category, given, time FROM consents")

    def set_consent(self, user: str, category: str, given: bool, when: float) -> None:
        self._write("REPLACE INTO consents VALUES (?, ?, ?, ?)", user, category, given, when)

    def log(self, user: str | None, action: str, items: Iterable[str], reason: str) -> None:
        self._write(_LOG, time.time(), user, action, " ".join(items), reason)

    def events(self, user: str | None, since: float) -> list[Event]:
        names = [] if user is None else [user, *self.erasures.pseudonyms(user)]
        whose = f"AND user IN ({', '.join('?' * len(names))})" if names else ""
        query = f"{_LINES} WHERE time >= ? {whose} ORDER BY time, id"
        rows = self._read("audit", names or None, query, since, *names)
        return [
            Event(datetime.fromtimestamp(when, UTC), who, action, tuple(items.split()), reason)
            for when, who, action, items, reason in rows
        ]

    def trim(self) -> None:
        if days := self.policy().log_days:
            query = "DELETE FROM audit WHERE time < ? AND reason != ?"  # A merge needs those.
            self._write(query, time.time() - 86400 * days, _WHOLE)

    def erase(self, user: str) -> None:
        """A name may be private too, so the user's lines stay under a salted hash of it."""
        self._write("DELETE FROM consents WHERE user = ?", user)
        self.log(user, "erased", [], _WHOLE)
        self._write("UPDATE audit SET user = ? WHERE user = ?", self.erasures.pseudonym(user), user)

    def erased_at(self, user: str) -> float:
        """When the user was last erased whole, or 0."""
        query, times = "SELECT time FROM audit WHERE user = ? AND reason = ?", [0.0]
        for name in self.erasures.pseudonyms(user):
            times += [when for (when,) in self._read("audit", [name], query, name, _WHOLE)]
        return max(times)

    def inherit(self, others: Sequence["Ledger"]) -> None:
        """Take up the whole log of one file, or of several their erasures, as their ids clash."""
        query = f"{_LINES} WHERE ? OR reason = ? ORDER BY id"
        for other in others:
            for row in other.database.rows("audit", None, query, len(others) == 1, _WHOLE):
                self._write(_LOG, *row)

    def knows(self, user: str) -> bool:
        query = "SELECT 1 FROM {} WHERE user = ? LIMIT 1"
        return any(self._read(t, [user], query.format(t), user) for t in ("consents", "audit"))

    def record(
        self,
        user: str,
        action: str,
        items: Iterable[str],
        reason: str,
        uses: Iterable[tuple[str, int]] = (),
        shown: Shown | None = None,
    ) -> None:
        """Of a read, with the owners and turns that it `uses`. It never waits for a writer."""
        ids = " ".join(items)
        if not self.database.read_only and (ids or shown):
            with self.database.lock, suppress(SMAError):
                self._waiting.append((time.time(), user, action, ids, reason, Counter(uses), shown))
                self.flush(patient=False)

    def flush(self, patient: bool = True) -> None:
        """Write the reads that have waited, during which their users may have been erased."""
        with self.database.lock:
            if not self._waiting:
                return
            with self.database.transaction(write=True, patient=patient) as connection:
                for when, user, action, ids, reason, uses, shown in self._waiting:
                    erased_at = self.erased_at(user)
                    if ids:
                        gone = erased_at and user not in self.database.owners()
                        name = self.erasures.pseudonym(user) if gone else user
                        self._write(_LOG, when, name, action, ids, reason)
                    if erased_at <= when:  # One who came back has other turns under the same ids.
                        connection.executemany(_USE, [(*turn, n) for turn, n in uses.items()])
                        if shown:
                            self._write(_SHOW, shown[1], json.dumps(shown[0]), user)
            self._waiting.clear()

    def uses(self, owner: str) -> Array:
        """The id of each turn, as often as it was recalled since `clear_uses`."""
        rows = self._of_owner("uses", "turn, count", owner)
        return np.repeat(*np.array(rows, dtype=int).reshape(-1, 2).T)

    def clear_uses(self, owner: str) -> None:
        self._write(f"DELETE FROM uses WHERE memory = {_OWNER}", owner)

    def shown(self, user: str) -> Shown:
        rows = self._of_owner("contexts", "items, last_node", user)
        return (json.loads(rows[0][0]), rows[0][1]) if rows else ({}, 0)

    def clear_shown(self, user: str | None = None) -> None:
        """Of one user, or of all."""
        self._write(f"DELETE FROM contexts WHERE ? OR memory = {_OWNER}", not user, user)

    def _of_owner(self, table: str, columns: str, owner: str) -> list[Any]:
        ids = self._read("memories", [owner], "SELECT id FROM memories WHERE owner = ?", owner)
        query = f"SELECT {columns} FROM {table} WHERE memory = ?"
        return self._read(table, ids[0], query, *ids[0]) if ids else []


@lru_cache(maxsize=4)
def _parsed(text: str) -> PrivacyPolicy:
    stored = json.loads(text)
    everything = stored["categories"][EVERYTHING]
    # Earlier releases wrote this into every policy that was silent, so it is nobody's choice.
    if not stored.pop("closed_by_default", False) and everything["audiences"] == [ANYONE]:
        everything["audiences"] = None
    return read_policy(stored)
