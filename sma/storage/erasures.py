"""What a file remembers of what was erased from it, which is digests and never words.

It lies outside every memory's state, so no budget counts it.
"""

import hashlib
import json
import secrets
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from sma.storage.database import Database

_INSERT = "INSERT INTO erasures VALUES (?, ?, ?, ?)"


class Erasure(NamedTuple):
    """Digests of an item's `place`, and of its `words` if the place alone would not tell it."""

    key: str
    place: int
    words: int | None
    time: float


class Erased:
    """Erasures to look items up in."""

    def __init__(self, erasures: Iterable[Erasure]) -> None:
        self.all = frozenset(erasures)
        self._keys = {erasure.key for erasure in self.all}
        self._by_digest: dict[int | None, list[Erasure]] = defaultdict(list)
        for erasure in self.all:
            self._by_digest[erasure.place].append(erasure)
            self._by_digest[erasure.words].append(erasure)

    def __bool__(self) -> bool:
        return bool(self.all)

    def of(self, part: object) -> set[Erasure]:
        """Those that have this as their place, or as their words."""
        return {each for key in self._keys for each in self._by_digest.get(_digest(key, part), ())}


class Erasures:
    """Those of one file. The `user` of the memory that classifies is the empty string."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def record(self, user: str, items: Iterable[tuple[object, object]]) -> None:
        """Each is a place, and words or None. Both are anything that JSON can hold."""
        items = list(items)
        if items:
            name, key, now = self.pseudonym(user), self.salts()[0] + user, time.time()
            rows = {(_digest(key, at), words and _digest(key, words)) for at, words in items}
            with self._database.transaction(write=True) as connection:
                connection.executemany(_INSERT, [(name, *row, now) for row in rows])

    def of(self, user: str) -> Erased:
        query = "SELECT place, words, time FROM erasures WHERE user = ?"
        return Erased(
            Erasure(salt + user, *row)
            for salt, name in zip(self.salts(), self.pseudonyms(user), strict=True)
            for row in self._database.rows("erasures", [name], query, name)
        )

    def inherit(self, others: Sequence["Erasures"]) -> None:
        """Take up all that the `others` remember, for the merges that come later."""
        salts = dict.fromkeys(salt for other in others for salt in other.salts())
        if salts:
            rows = dict.fromkeys(row for other in others for row in other.rows())
            with self._database.transaction(write=True) as connection:
                connection.execute("REPLACE INTO settings VALUES ('salt', ?)", [" ".join(salts)])
                connection.executemany(_INSERT, rows)

    def rows(self) -> list[Any]:
        return self._database.rows("erasures", None, "SELECT * FROM erasures")

    def salts(self) -> list[str]:
        """A file gets one at its first erasure, and a merge may bring several."""
        query = "SELECT value FROM settings WHERE name = 'salt'"
        rows = self._database.rows("settings", ["salt"], query)
        return str(rows[0][0]).split() if rows else []

    def pseudonyms(self, user: str) -> list[str]:
        """One for each salt. A name may be private too."""
        digests = (hashlib.sha256((salt + user).encode()).hexdigest() for salt in self.salts())
        return [f"erased {digest[:12]}" for digest in digests]

    def pseudonym(self, user: str) -> str:
        """The one to write."""
        with self._database.transaction(write=True) as file:
            if not self.salts():
                file.execute("INSERT INTO settings VALUES ('salt', ?)", [secrets.token_hex(16)])
            return self.pseudonyms(user)[0]


def news_to(name: str, files: Mapping[str, Erased]) -> Erased:
    """The erasures in the other `files` that this one has yet to learn of."""
    return Erased(frozenset().union(*(each.all for each in files.values())) - files[name].all)


def _digest(key: str, part: object) -> int:
    return int.from_bytes(hashlib.sha256(json.dumps([key, part]).encode()).digest()[:6])
