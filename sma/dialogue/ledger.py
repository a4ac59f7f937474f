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
from typing import Any, NamedTuple

import numpy as np

from sma._utils.errors import SMAError
from sma.dialogue.privacy import ANYONE, EVERYTHING, USUAL_POLICY, PrivacyPolicy, read_policy
from sma.storage.database import Database
from sma.storage.erasures import Erasures
from sma.storage.state import Array

_WHOLE = "the whole user"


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
        self._database, self.erasures = database, Erasures(database)
        self._read, self._write = database.rows, database.write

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
        self._log(time.time(), user, action, " ".join(items), reason)

    def log_late(self, when: float, user: str, action: str, items: str, reason: str) -> None:
        """A line that had to wait, during which its user may have been erased."""
        gone = self.erased_at(user) and user not in self._database.owners()
        self._log(when, self.erasures.pseudonym(user) if gone else user, action, items, reason)

    def events(self, user: str | None, since: float) -> list[Event]:
        names = [] if user is None else [user, *self.erasures.pseudonyms(user)]
        whose = f" AND user IN ({', '.join('?' * len(names))})" * bool(names)
        query = f"SELECT time, user, action, items, reason FROM audit WHERE time >= ?{whose}"
        rows = self._read("audit", names or None, f"{query} ORDER BY time, id", since, *names)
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
        query = "SELECT time FROM audit WHERE user = ? AND reason = ?"
        names = self.erasures.pseudonyms(user)
        rows = (row for name in names for row in self._read("audit", [name], query, name, _WHOLE))
        return float(max(rows, default=[0])[0])

    def inherit(self, others: Sequence["Ledger"]) -> None:
        """Take up the whole log of one file, or of several their erasures, as their ids clash."""
        for other in others:
            for row in other.lines(only_erasures=len(others) > 1):
                self._log(*row)

    def lines(self, only_erasures: bool) -> list[Any]:
        """The log's rows as they are stored."""
        query = "SELECT time, user, action, items, reason FROM audit WHERE ? OR reason = ?"
        return self._read("audit", None, f"{query} ORDER BY id", not only_erasures, _WHOLE)

    def knows(self, user: str) -> bool:
        return any(
            self._read(table, [user], f"SELECT 1 FROM {table} WHERE user = ? LIMIT 1", user)
            for table in ("consents", "audit")
        )

    def _log(self, *row: object) -> None:
        self._write("INSERT INTO audit VALUES (NULL, ?, ?, ?, ?, ?)", *row)


@lru_cache(maxsize=4)
def _parsed(text: str) -> PrivacyPolicy:
    stored = json.loads(text)
    everything = stored["categories"][EVERYTHING]
    # Earlier releases wrote this into every policy that was silent, so it is nobody's choice.
    if not stored.pop("closed_by_default", False) and everything["audiences"] == [ANYONE]:
        everything["audiences"] = None
    return read_policy(stored)


_OWNER = "(SELECT id FROM memories WHERE owner = ?)"


class Shown(NamedTuple):
    """The ids of a context's items, each with the first and last sentence of any excerpt."""

    items: Mapping[str, tuple[int, int] | None]
    last_node: int  # The id of the user's newest node at the time.


class _Read(NamedTuple):
    time: float
    user: str
    action: str
    items: str
    reason: str
    uses: Counter[tuple[str, int]]  # By owner and turn.
    shown: Shown | None


class Reads:
    def __init__(self, database: Database, ledger: Ledger) -> None:
        self._database, self._ledger, self._write = database, ledger, database.write
        self._waiting: list[_Read] = []

    def record(
        self,
        user: str,
        action: str,
        items: Iterable[str],
        reason: str,
        uses: Iterable[tuple[str, int]] = (),
        shown: Shown | None = None,
    ) -> None:
        """A reader never waits for a writer: if there is one, this waits for `flush`."""
        read = _Read(time.time(), user, action, " ".join(items), reason, Counter(uses), shown)
        if not self._database.read_only and (read.items or shown):
            with self._database.lock, suppress(SMAError):
                self._waiting.append(read)
                self.flush(patient=False)

    def flush(self, patient: bool = True) -> None:
        with self._database.lock:
            if not self._waiting:
                return
            with self._database.transaction(write=True, patient=patient):
                for read in self._waiting:
                    if read.items:
                        self._ledger.log_late(*read[:5])
                    # A user who was erased and came back has other turns under the same ids.
                    if self._ledger.erased_at(read.user) <= read.time:
                        self._queue(read)
            self._waiting.clear()

    def uses(self, owner: str) -> Array:
        """The id of each turn, as often as it was recalled since `clear_uses`."""
        rows = self._read("uses", "turn, count", owner)
        return np.repeat(*np.array(rows, dtype=int).reshape(-1, 2).T)

    def clear_uses(self, owner: str) -> None:
        self._write(f"DELETE FROM uses WHERE memory = {_OWNER}", owner)

    def shown(self, user: str) -> Shown:
        rows = self._read("contexts", "items, last_node", user)
        return Shown(json.loads(rows[0][0]), rows[0][1]) if rows else Shown({}, 0)

    def clear_shown(self, user: str | None = None) -> None:
        """Of one user, or of all."""
        self._write(f"DELETE FROM contexts WHERE ? OR memory = {_OWNER}", user is None, user)

    def _queue(self, read: _Read) -> None:
        with self._database.transaction(write=True) as connection:
            connection.executemany(  # An episode's count stops at 255 too.
                "INSERT INTO uses SELECT id, ?2, min(?3, 255) FROM memories WHERE owner = ?1 "
                "ON CONFLICT (memory, turn) DO UPDATE SET count = min(count + ?3, 255)",
                [(owner, turn, count) for (owner, turn), count in read.uses.items()],
            )
            if read.shown:
                connection.execute(
                    "REPLACE INTO contexts SELECT id, ?, ? FROM memories WHERE owner = ?",
                    [read.shown.last_node, json.dumps(read.shown.items), read.user],
                )

    def _read(self, table: str, columns: str, owner: str) -> list[Any]:
        rows, query = self._database.rows, f"SELECT {columns} FROM {table} WHERE memory = ?"
        ids = rows("memories", [owner], "SELECT id FROM memories WHERE owner = ?", owner)
        return [row for (own,) in ids for row in rows(table, [own], query, own)]
