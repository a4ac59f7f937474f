"""An object that lives in one owner's part of the SQLite file."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from sqlite3 import Connection
from typing import Any, NamedTuple

import numpy as np

from sma._utils.errors import SMAError, first_line
from sma.storage.database import Database, damaged
from sma.storage.migrations import upgraded
from sma.storage.mirror import Mirror, Provenance
from sma.storage.state import State
from sma.storage.table import Table

_DESCRIPTION = "description"


class Contents(NamedTuple):
    """`arrays` are the state without the rows of the `tables`."""

    description: dict[str, Any]
    arrays: State
    tables: Mapping[str, Table]


class Persistent(ABC):
    """Each change is one transaction, and starts from all that other programs have written."""

    def __init__(self, database: Database, owner: str = "") -> None:
        self.database, self.mirror = database, Mirror(owner)
        self._open_transaction: Connection | None = None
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
        with self.database.lock:
            if self._open_transaction is not None:
                yield self._open_transaction
                return
            try:
                with self.database.transaction(write=write) as self._open_transaction:
                    self._read(self._open_transaction)
                    yield self._open_transaction
            finally:
                self._open_transaction = None

    @contextmanager
    def changing(self) -> Iterator[None]:
        with self.database.lock:
            self.sources, begun = {}, False
            try:
                with self.transaction(write=True) as connection:
                    begun = True
                    yield
                    description, arrays, tables = self._contents()
                    if tables or self.mirror.revision:
                        described = np.frombuffer(json.dumps(description).encode(), dtype=np.uint8)
                        self.mirror.write(connection, arrays | {_DESCRIPTION: described}, tables)
                        self.mirror.note_sources(connection, self.sources)
            except BaseException:
                if begun:  # The file has gone back to what it was, so this copy must too.
                    self.mirror.revision = -1
                raise

    def _read(self, connection: Connection) -> None:
        if not self.mirror.is_behind(connection):
            return
        self.mirror.revision = -1
        try:
            arrays = self.mirror.read_arrays(connection)
            described = arrays.pop(_DESCRIPTION, None)
            description = None
            if described is not None:
                description, arrays = upgraded(json.loads(described.tobytes()), arrays)
            self.mirror.read_tables(connection, self._become(description, arrays))
        except SMAError:
            raise
        except (ValueError, TypeError, LookupError, RuntimeError, AttributeError) as error:
            raise damaged(self.database.path, first_line(error)) from error
