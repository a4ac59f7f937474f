"""An object that lives in one owner's part of the SQLite file. A write costs what it changes."""

import json
import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from sqlite3 import Connection
from typing import Any, NamedTuple

import numpy as np

from sma._utils.errors import SMAError, first_line, require
from sma.storage import checksums
from sma.storage.database import Database, damaged
from sma.storage.migrations import upgraded
from sma.storage.state import Array, State
from sma.storage.table import CHUNK, ID_SPAN, Table, VectorTable, Watcher

_RESERVED = {"memory", "vector", "text", "learned_at", "rowid"}

Provenance = tuple[str | None, float | None]  # Where an episode came from, and its Unix time.
Become = Callable[[dict[str, Any] | None, State], Mapping[str, Table]]


class Contents(NamedTuple):
    """`arrays` are the state without the rows of the `tables`."""

    description: dict[str, Any]
    arrays: State
    tables: Mapping[str, Table]


class Persistent(ABC):
    """Each change is one transaction, and starts from all that other programs have written."""

    def __init__(self, database: Database, owner: str = "") -> None:
        self.database, self.mirror = database, Mirror(owner)
        self._within = False  # Whether this copy has been brought up to date in a transaction.
        self.sources: dict[int, Provenance] = {}  # Of the episodes that this change made.

    @abstractmethod
    def _contents(self) -> Contents: ...

    @abstractmethod
    def _become(self, description: dict[str, Any] | None, arrays: State) -> Mapping[str, Table]:
        """Take up what the file holds, and return the empty tables for its rows."""

    def catch_up(self) -> None:
        if self.database.exists:
            with self.transaction():
                pass

    @contextmanager
    def transaction(self, write: bool = False) -> Iterator[Connection]:
        """Brings this copy up to date. Within it, what other programs write is not seen."""
        with self.database.transaction(write=write) as connection:
            nested, self._within = self._within, True
            try:
                if not nested and self.mirror.is_behind(connection):
                    self._read(connection)
                yield connection
            finally:
                self._within = nested

    @contextmanager
    def changing(self) -> Iterator[None]:
        with self.database.lock:
            self.sources, begun = {}, False
            try:
                with self.transaction(write=True) as connection:
                    begun = True
                    yield
                    contents = self._contents()
                    if contents.tables or self.mirror.revision:
                        self.mirror.write(connection, contents, self.sources)
            except BaseException:
                if begun:  # The file has gone back to what it was, so this copy must too.
                    self.mirror.revision = -1
                raise

    def _read(self, connection: Connection) -> None:
        try:
            self.mirror.read(connection, self._become)
        except SMAError:
            raise
        except (ValueError, TypeError, LookupError, RuntimeError, AttributeError) as error:
            raise damaged(self.database.path, first_line(error)) from error


class Mirror:
    """One owner's rows. `revision` names the last transaction that the copy in memory has seen.

    It is random, since a count could recur once a backup is restored. The rows of a table that is
    called `episodes+N` lie among the `episodes`, with their ids raised by N.
    """

    def __init__(self, owner: str) -> None:
        self._owner, self._id, self.revision, self._latest = owner, 0, 0, 0
        self._arrays: State = {}
        self._tables: dict[str, _Rows] = {}

    def is_behind(self, connection: Connection) -> bool:
        checksums.check(connection, "memories", self._owner)
        query = "SELECT id, revision FROM memories WHERE owner = ?"
        self._id, self._latest = connection.execute(query, [self._owner]).fetchone() or (0, 0)
        return self._latest != self.revision

    def read(self, connection: Connection, become: Become) -> None:
        """Give `become` the description and the arrays, and fill the tables that it returns."""
        self.revision = -1  # Until all is read.
        checksums.check(connection, "arrays", self._id)
        query = "SELECT name, type, shape, data FROM arrays WHERE memory = ? ORDER BY rowid"
        self._arrays = {
            name: np.frombuffer(data, kind).reshape(json.loads(shape))
            for name, kind, shape, data in connection.execute(query, [self._id])
        }
        arrays, description = {name: array.copy() for name, array in self._arrays.items()}, None
        if "description" in arrays:
            description, arrays = upgraded(json.loads(arrays.pop("description").tobytes()), arrays)
        tables = become(description, arrays)
        self._tables = {name: _Rows(name, table) for name, table in tables.items()}
        for name in sorted({rows.name for rows in self._tables.values()}):
            checksums.check(connection, name, self._id)
        for rows in self._tables.values():
            rows.read(connection, self._id)
        self.revision = self._latest

    def write(
        self, connection: Connection, contents: Contents, sources: Mapping[int, Provenance]
    ) -> None:
        self.revision = 1 + secrets.randbits(62)
        connection.execute(
            "INSERT INTO memories (owner, revision) VALUES (?1, ?2) "
            "ON CONFLICT (owner) DO UPDATE SET revision = ?2",
            [self._owner, self.revision],
        )
        self.is_behind(connection)  # A new owner has an id now.
        description = np.frombuffer(json.dumps(contents.description).encode(), dtype=np.uint8)
        self._write_arrays(connection, contents.arrays | {"description": description})
        for name in self._tables.keys() - contents.tables.keys():
            connection.execute(f"DELETE {self._tables.pop(name).selection}", [self._id])
        for name, table in contents.tables.items():
            if name not in self._tables or self._tables[name].table is not table:
                self._tables[name] = _Rows(name, table)
                connection.execute(f"DELETE {self._tables[name].selection}", [self._id])
            self._tables[name].write(connection, self._id)
        update = "UPDATE episodes SET source = CAST(? AS TEXT), learned_at = ?"
        noted = [
            (source and source.encode(errors="replace"), learned_at, self._id, episode)
            for episode, (source, learned_at) in sources.items()
        ]
        connection.executemany(f"{update} WHERE memory = ? AND id = ?", noted)

    def _write_arrays(self, connection: Connection, arrays: State) -> None:
        for name in self._arrays.keys() - arrays.keys():
            connection.execute("DELETE FROM arrays WHERE memory = ? AND name = ?", [self._id, name])
            del self._arrays[name]
        for name, array in arrays.items():
            old = self._arrays.get(name)
            if old is None or old.dtype != array.dtype or not np.array_equal(old, array):
                connection.execute(
                    "INSERT INTO arrays VALUES (?1, ?2, ?3, ?4, ?5) "
                    "ON CONFLICT (memory, name) DO UPDATE SET type = ?3, shape = ?4, data = ?5",
                    [self._id, name, array.dtype.str, json.dumps(array.shape), array.tobytes()],
                )
                self._arrays[name] = array.copy()

    def delete(self, connection: Connection) -> None:
        """All of this owner's rows, and their checksums, which damaged rows would leave behind."""
        self.is_behind(connection)
        for name in checksums.OWNED:
            connection.execute(f"DELETE FROM {name} WHERE memory = ?", [self._id])
            connection.execute(
                "DELETE FROM checksums WHERE (name, part) = (?, ?)", [name, self._id]
            )
        connection.execute("DELETE FROM memories WHERE id = ?", [self._id])

    def sources(self, connection: Connection, episode: int | None = None) -> dict[int, Provenance]:
        """By id, of one `episode` or of all."""
        checksums.check(connection, "episodes", self._id, near=episode)
        query = "SELECT id, source, learned_at FROM episodes WHERE memory = ?"
        query += "" if episode is None else f" AND id = {int(episode)}"
        return {row[0]: row[1:] for row in connection.execute(query, [self._id])}


class _Rows(Watcher):
    """The rows in the file of one table."""

    def __init__(self, name: str, table: Table) -> None:
        super().__init__(table)
        self.name, _, base = name.partition("+")
        self._base = int(base or 0)
        ids = f"id BETWEEN {self._base} AND {self._base + ID_SPAN - 1}"
        self.selection = f"FROM {self.name} WHERE memory = ? AND {ids}"

    def read(self, connection: Connection, memory: int) -> None:
        table, columns, has_texts = self.table, self._columns(), "text_bytes" in self.table.stored
        # Qualified, because SQLite takes a quoted name that is no column for a string.
        wanted = [f"id - {self._base}", *(f"{self.name}.{checksums.quoted(c)}" for c in columns)]
        wanted += ["CAST(text AS BLOB)"] if has_texts else []
        wanted += ["vector"] if isinstance(table, VectorTable) else []
        (count,) = connection.execute(f"SELECT count(*) {self.selection}", [memory]).fetchone()
        table.reserve(count)
        query = f"SELECT {', '.join(wanted)} {self.selection} ORDER BY id"
        cursor = connection.execute(query, [memory])
        while chunk := cursor.fetchmany(CHUNK):
            cells = zip(*chunk, strict=True)  # One column after another.
            values = {name: _as_column(table[name], next(cells)) for name in [table.key, *columns]}
            if has_texts:
                values["_text"] = np.array([text or 0 for text in next(cells)], dtype=object)
            rows = table.append(len(chunk), **values)
            if isinstance(table, VectorTable):
                table.unpack(rows, next(cells))
        self.catch_up()

    def write(self, connection: Connection, memory: int) -> None:
        """What has changed since the last read or write."""
        table, name, columns = self.table, self.name, self._columns()
        present = checksums.columns(connection, name)
        for column in columns:
            taken = column.lower() in _RESERVED or (name, column) == ("episodes", "source")
            require(not taken, f"A stored memory's {name} can have no column called {column!r}.")
            if column not in present:
                checksums.add_column(connection, name, column)

        rows, gone = self.changes()
        deletion = f"DELETE FROM {name} WHERE memory = ? AND id = ?"
        connection.executemany(deletion, ((memory, key) for key in (gone + self._base).tolist()))
        for start in range(0, len(rows), CHUNK):
            chunk = rows[start : start + CHUNK]
            cells = {checksums.quoted(c): _as_cells(table[c][chunk]) for c in columns}
            if "text_bytes" in columns:
                cells["text"] = [text or None for text in table["_text"][chunk]]
            if isinstance(table, VectorTable):
                cells["vector"] = table.packed(chunk)
            # Texts go as bytes, since Python binds no string that has a lone surrogate.
            slots = ["CAST(? AS TEXT)" if column == "text" else "?" for column in cells]
            updates = [f"{column} = excluded.{column}" for column in cells or ["id"]]
            connection.executemany(
                f"INSERT INTO {name} ({', '.join(['memory', 'id', *cells])}) "
                f"VALUES ({', '.join([str(memory), '?', *slots])}) "
                f"ON CONFLICT (memory, id) DO UPDATE SET {', '.join(updates)}",
                zip((table[table.key][chunk] + self._base).tolist(), *cells.values(), strict=True),
            )
        self.catch_up()

    def _columns(self) -> list[str]:
        return [name for name in self.table.stored if name != self.table.key]


def _as_cells(column: Array) -> list[Any]:
    """Numbers as they are, and arrays as bytes of a type that does not depend on their values."""
    if column.ndim == 1:
        return list(column.tolist())
    return [row.tobytes() for row in column.astype("<f8" if column.dtype.kind == "f" else "<i8")]


def _as_column(like: Array, cells: tuple[Any, ...]) -> Array:
    if like.ndim == 1:
        return np.array(cells, dtype=like.dtype)
    zeros = np.zeros(like.shape[1:], "<f8" if like.dtype.kind == "f" else "<i8")
    joined = b"".join(cell or zeros.tobytes() for cell in cells)
    return np.frombuffer(joined, zeros.dtype).reshape(len(cells), *zeros.shape)
