"""An object that lives in one owner's part of the SQLite file."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from sqlite3 import Connection
from typing import Any, NamedTuple

import numpy as np

from sma.errors import SMAError, first_line
from sma.storage.database import Database, damaged
from sma.storage.mirror import Mirror, Provenance
from sma.storage.state import State
from sma.storage.table import Table

_DESCRIPTION = "description"


class Contents(NamedTuple):
    """`arrays` are the state without the rows of the `tables`."""

    description: dict[str, Any]
    arrays: State
    tables: Mapping[str, Table]


class Kept(ABC):
    """Each change is one transaction, and starts from all that other programs have written."""

    def __init__(self, database: Database, owner: str = "") -> None:
        self._database, self._mirror = database, Mirror(owner)
        self._open_transaction: Connection | None = None
        self._sources: dict[int, Provenance] = {}  # Of the episodes that this change made.

    @abstractmethod
    def _contents(self) -> Contents: ...

    @abstractmethod
    def _become(self, description: dict[str, Any] | None, arrays: State) -> Mapping[str, Table]:
        """Take up what the file holds, and return the empty tables for its rows."""

    def _catch_up(self) -> None:
        if self._database.exists:
            with self._transaction():
                pass

    @contextmanager
    def _transaction(self, write: bool = False) -> Iterator[Connection]:
        """Brings this copy up to date. Within it, what other programs write is not seen."""
        with self._database.lock:
            if self._open_transaction is not None:
                yield self._open_transaction
                return
            try:
                with self._database.transaction(write=write) as self._open_transaction:
                    self._read(self._open_transaction)
                    yield self._open_transaction
            finally:
                self._open_transaction = None

    @contextmanager
    def _changing(self) -> Iterator[None]:
        with self._database.lock:
            self._sources, begun = {}, False
            try:
                with self._transaction(write=True) as connection:
                    begun = True
                    yield
                    description, arrays, tables = self._contents()
                    if tables or self._mirror.revision:
                        described = np.frombuffer(json.dumps(description).encode(), dtype=np.uint8)
                        self._mirror.write(connection, arrays | {_DESCRIPTION: described}, tables)
                        self._mirror.note_sources(connection, self._sources)
            except BaseException:
                if begun:  # The file has gone back to what it was, so this copy must too.
                    self._mirror.revision = -1
                raise

    def _read(self, connection: Connection) -> None:
        if not self._mirror.is_behind(connection):
            return
        self._mirror.revision = -1
        try:
            arrays = self._mirror.read_arrays(connection)
            described = arrays.pop(_DESCRIPTION, None)
            description = None if described is None else json.loads(described.tobytes())
            self._mirror.read_tables(connection, self._become(description, arrays))
        except SMAError:
            raise
        except (ValueError, TypeError, LookupError, RuntimeError, AttributeError) as error:
            raise damaged(self._database.path, first_line(error)) from error
