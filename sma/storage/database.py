"""The SQLite file: refusing what is not one, transactions and scrubbing.

Only SQLite may open the file: closing any other handle on it would drop this process's locks.
SQLCipher is another copy of SQLite, so neither may open a file that the other has open.

SQLite before 3.51.3 can lose commits if one connection writes while another starts a checkpoint
(the "WAL-reset bug"). Its automatic checkpoints take no write lock, and its other modes go on
without one if they cannot get it. So every checkpoint is made by `_checkpoint`, but for that of
the last connection to close, which locks the whole file.
"""

import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Lock, RLock
from typing import Any
from weakref import WeakSet

from sma._utils.drafts import remove_abandoned
from sma._utils.errors import SMAError, first_line, require
from sma.storage import checksums
from sma.storage.connections import complete, connect, create, driver, is_plain, log_of, size_of
from sma.storage.migrations import FORMAT

COMMON = "\tcommon"  # The owner of the common memory. No user's name has a tab.
_APPLICATION = int.from_bytes(b"SMA1")
_LOG_BYTES = 2**22  # A longer log is moved into the file.
_EMPTY_LOG_BYTES = 2**13  # A log has headers, so below this it holds only one page.
_OPENED: WeakSet["Database"] = WeakSet()
_OPENED_LOCK = Lock()


class Unusable(SMAError):
    """The system failed to read or write a file, which is as it was."""

    path: Path
    cause: str


class Database:
    """Nothing is made on disk before the first write. A writer waits `wait` seconds for another."""

    _checked: object = None  # The connection, and the version of its tables, last found sound.
    _watched: object = None  # Those for which it has triggers.

    def __init__(self, path: Path, *, read_only: bool, wait: float, key: str | None = None) -> None:
        require(0 <= wait <= 10**6, f"wait is a number of seconds from 0 to a million, not {wait}.")
        self.path, self.read_only, self.wait = path, read_only, wait
        self._key, self._driver, self._within = key, driver(key), False
        self.file = path.resolve()  # `path` is for messages: the working folder may change.
        self._connection: sqlite3.Connection | None = None
        self._gate: sqlite3.Connection | None = None  # Holds the write lock during a checkpoint.
        self._inode: int | None = None  # Of the file last opened.
        self.lock = RLock()  # A thread must never join another's transaction.
        require(not path.is_dir(), f"{path} is a folder, not a memory.")
        if read_only:
            require(
                path.exists(), f"{path} does not exist: `sma learn` or `sma dialogue add` makes it."
            )
            require(self.exists, f"{path} is empty, so it is not a memory.")

    @property
    def exists(self) -> bool:
        """Or did, in which case using it is an error."""
        return self._inode is not None or size_of(self.file) > 0

    @property
    def encrypted(self) -> bool:
        return self._key is not None

    def has_open(self, file: Path, inode: int | None) -> bool:
        return self._connection is not None and (self.file, self._inode) == (file, inode)

    @contextmanager
    def transaction(
        self, *, write: bool = False, patient: bool = True
    ) -> Iterator[sqlite3.Connection]:
        """All of it happens, and is on the disk when it ends, or none of it does.

        One begun within another is part of that. Unless `patient`, it waits for no other writer.
        """
        require(not (write and self.read_only), f"{self.path} was opened only for reading.")
        with self.lock, self._explained():
            if self._within and self._connection is not None:
                yield self._connection
                return
            connection = self._connected()
            try:
                connection.execute(f"PRAGMA busy_timeout={int(1000 * self.wait * patient)}")
                connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                self._within = True
                self._begin(connection, write)
                yield connection
                connection.commit()
            except BaseException:
                self._checked = self._watched = None  # Triggers are rolled back too.
                raise
            finally:
                self._within = False
                connection.rollback()
                connection.execute(f"PRAGMA busy_timeout={int(1000 * self.wait)}")
            # The change is safe already. If this fails or must wait, the next writer does it.
            with suppress(SMAError, self._driver.Error, OSError):
                if write and self._log_bytes() > _LOG_BYTES:
                    self._checkpoint(wait=0)

    def rows(
        self, table: str, groups: Sequence[object] | None, query: str, *values: object
    ) -> list[Any]:
        """Of a query that reads these `groups` of a table, or all of it, once they are checked."""
        if not self.exists:
            return []
        with self.transaction() as connection:
            if not checksums.columns(connection, table):  # Format 1 lacks some.
                return []
            if groups is None:
                checksums.check_table(connection, table)
            for group in groups or ():
                checksums.check(connection, table, group)
            return connection.execute(query, values).fetchall()

    def write(self, statement: str, *values: object) -> None:
        with self.transaction(write=True) as connection:
            connection.execute(statement, values)

    def owners(self) -> list[str]:
        """The users who have a conversation memory here."""
        query = "SELECT owner FROM memories WHERE owner NOT IN ('', ?) ORDER BY owner"
        return [owner for (owner,) in self.rows("memories", None, query, COMMON)]

    def check(self) -> bool:
        """Refuse a file that is damaged anywhere. Returns whether it has checksums to go by."""
        with self.transaction() as connection:
            checksums.check_file(connection)
            return checksums.present(connection)

    def scrub(self, remedy: str = "erase again") -> None:
        """Leave no copy of deleted rows, which linger in pages' free space and in the log."""
        try:
            with self.lock, self._explained():
                self._connected().execute("VACUUM")
                self._empty_log()
        except SMAError as error:
            cause = str(error).partition(": ")[0].rstrip(".")
            raise SMAError(
                f"It is gone from the memory, but the file may hold copies ({cause}): "
                f"{remedy} to clear them."
            ) from error

    def close(self) -> None:
        with self.lock:
            for connection in (self._gate, self._connection):
                if connection is not None:
                    connection.close()
            self._connection = self._gate = None

    def _log_bytes(self) -> int:
        return size_of(log_of(self.file))

    def _checkpoint(self, wait: float, pause: float = 0) -> None:
        """Copy the log into the file while no one can write. Readers get a `pause` to finish in."""
        connection = self._connected()
        if self._gate is None:  # A connection cannot checkpoint within its own transaction.
            self._gate = self._open("mode=rw")
        self._gate.execute(f"PRAGMA busy_timeout={int(1000 * wait)}")
        with _write_lock(self._gate):
            time.sleep(pause)
            connection.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()

    def _empty_log(self) -> None:
        """The first write after a checkpoint starts the log afresh, unless it is being read."""
        connection, deadline, pause = self._connected(), time.monotonic() + self.wait, 0.0
        connection.execute("PRAGMA journal_size_limit=0")
        try:
            while self._log_bytes() > _EMPTY_LOG_BYTES:
                overdue = pause and time.monotonic() > deadline
                require(not overdue, f"Another program is still reading {self.path}.")
                self._checkpoint(self.wait, pause)
                with _write_lock(connection):
                    time.sleep(pause)
                    # This rewrites the first page, which holds only the tables' definitions.
                    connection.execute(f"PRAGMA user_version={format_of(connection)}")
                    connection.commit()
                pause = min(2 * pause, self.wait / 8) + 0.001
        finally:
            connection.execute(f"PRAGMA journal_size_limit={_LOG_BYTES}")

    def _begin(self, connection: sqlite3.Connection, write: bool) -> None:
        if format_of(connection) == 1 and not checksums.present(connection):
            if not write:
                return
            checksums.check_pages(connection)
            complete(connection)
        if write and format_of(connection) < FORMAT:  # An older SMA must now refuse it.
            connection.execute(f"PRAGMA user_version={FORMAT}")
        tables = connection, connection.execute("PRAGMA schema_version").fetchone()
        if self._checked != tables:
            checksums.check_schema(connection)
            self._checked = tables
        if write and self._watched != tables:
            checksums.watch(connection)
            self._watched = tables

    def _connected(self) -> sqlite3.Connection:
        if not self.exists:
            create(self.file, self._key)
        require(self.file.exists(), f"{self.path} was moved or deleted while in use.")
        if (inode := self.file.stat().st_ino) != self._inode:
            self.close()
        if self._connection is None:
            if _open_in_the_clear(self.file) == (self._key is not None):
                raise SMAError(self._why_unreadable())
            with _OPENED_LOCK:
                _OPENED.add(self)
            self._inode = inode
            if not self.read_only:
                remove_abandoned(self.file)
            try:
                self._connection = self._open("mode=rw")
            except self._driver.OperationalError as error:
                # A full or read-only disk cannot take the log's index. With no log, none is needed.
                if not self.read_only or size_of(log_of(self.file)) or _is(error, "BUSY"):
                    raise
                self._connection = self._open("immutable=1")
        return self._connection

    def _open(self, mode: str) -> sqlite3.Connection:
        connection = connect(f"{self.file.as_uri()}?{mode}", self.wait, self._key)
        try:
            application, version, page = (
                int(connection.execute(f"PRAGMA {name}").fetchone()[0])
                for name in ("application_id", "user_version", "page_size")
            )
            require(application == _APPLICATION, f"{self.path} is not an SMA memory.")
            require(
                version <= FORMAT,
                f"{self.path} has format {version}, and this SMA reads up to {FORMAT}: upgrade it.",
            )
            # SQLite itself would read the missing end of a page as zeros.
            if size_of(self.file) % page and not size_of(log_of(self.file)):
                raise damaged(self.path, "it is truncated")
            checksums.prepare(connection)
            for setting in (
                "synchronous=FULL",
                "trusted_schema=OFF",
                "wal_autocheckpoint=0",
                f"journal_size_limit={_LOG_BYTES}",
                "query_only=ON" if self.read_only else "journal_mode=WAL",
            ):
                connection.execute(f"PRAGMA {setting}")
        except BaseException as error:
            connection.close()
            if isinstance(error, UnicodeDecodeError):  # SQLite's message quotes the damage.
                raise damaged(self.path, "malformed database schema") from error
            raise
        return connection

    @contextmanager
    def _explained(self) -> Iterator[None]:
        path, kept = self.path, "all that it had acknowledged is kept"
        try:
            yield
        except checksums.Mismatch as error:
            raise damaged(path, str(error)) from error
        except (self._driver.Error, OSError) as error:
            if _is(error, "NOTADB"):
                raise SMAError(self._why_unreadable()) from error
            if _is(error, "CORRUPT") or _is(error, "ERROR"):
                raise damaged(path, first_line(error)) from error
            if _is(error, "BUSY"):
                raise SMAError(
                    f"Another program has been writing to {path} for {self.wait:g} s: try again "
                    "when it is done."
                ) from error
            cause = "the disk is full" if _is(error, "FULL") else first_line(error)
            cause += "; the disk may be full" * _is(error, "IOERR")
            failure = Unusable(f"Could not use {path} ({cause}): {kept}.")
            failure.path, failure.cause = path, cause
            raise failure from error

    def _why_unreadable(self) -> str:
        if self._key is None:
            return (
                f"{self.path} is not an SMA memory, or is encrypted: then give its key (SMA_KEY)."
            )
        if is_unencrypted(self.file):
            return f"{self.path} is not encrypted: give no key, or encrypt a copy with `sma merge`."
        return (
            f"The key does not open {self.path}: it is wrong, or the file is damaged or is not an "
            "SMA memory."
        )


class Unfiled(Database):
    """The same tables, in this process alone."""

    def __init__(self) -> None:
        self.path, self.read_only, self.wait = Path("the memory"), False, 0
        self._key, self._driver, self._within, self.lock = None, sqlite3, False, RLock()
        self._connection = self._only = connect(":memory:", 0)
        self._only.execute("PRAGMA secure_delete=ON")
        checksums.prepare(self._only)
        complete(self._only)

    @property
    def exists(self) -> bool:
        return True

    def close(self) -> None:
        """It lasts as long as this object."""

    def _connected(self) -> sqlite3.Connection:
        return self._only

    def _log_bytes(self) -> int:
        return 0


@contextmanager
def _write_lock(connection: sqlite3.Connection) -> Iterator[None]:
    connection.execute("BEGIN IMMEDIATE")
    try:
        yield
    finally:
        connection.rollback()


def is_unencrypted(file: Path) -> bool:
    known = _open_in_the_clear(file.resolve())
    return is_plain(file.resolve()) if known is None else known


def _open_in_the_clear(file: Path) -> bool | None:
    """Whether this process has the file open with no key, or None if it has it not open."""
    inode = file.stat().st_ino if file.exists() else None
    with _OPENED_LOCK:
        holders = [each for each in _OPENED if each.has_open(file, inode)]
    return next((not each.encrypted for each in holders), None)


def format_of(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


def damaged(path: Path, cause: str) -> SMAError:
    return SMAError(f"{path} is damaged or cut short ({cause}): restore it from a copy.")


def _is(error: Exception, kind: str) -> bool:
    return str(getattr(error, "sqlite_errorname", "")).startswith(f"SQLITE_{kind}")
