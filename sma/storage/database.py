"""The SQLite file: making one whole, refusing what is not one, transactions and scrubbing.

Only SQLite may open the file: closing any other handle on it would drop this process's locks.
SQLCipher is another copy of SQLite, so neither may open a file that the other has open.

SQLite before 3.51.3 can lose commits if one connection writes while another starts a checkpoint
(the "WAL-reset bug"). Its automatic checkpoints take no write lock, and its other modes go on
without one if they cannot get it. So every checkpoint is made by `_checkpoint`, but for that of
the last connection to close, which locks the whole file.
"""

import os
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from importlib import import_module
from pathlib import Path
from sqlite3 import Connection
from threading import Lock, RLock
from typing import Any
from weakref import WeakKeyDictionary

from sma._utils.errors import SMAError, first_line, require
from sma._utils.files import drafting, remove_abandoned
from sma.storage import checksums
from sma.storage.migrations import FORMAT

COMMON = "\tcommon"  # The owner of the common memory. No user's name has a tab.
_APPLICATION = int.from_bytes(b"SMA1")
_LOG_BYTES = 2**22  # A longer log is moved into the file.
_EMPTY_LOG_BYTES = 2**13  # A log has headers, so below this it holds only one page.
_OPEN: WeakKeyDictionary["Database", int] = WeakKeyDictionary()  # With their files' inodes.
_OPEN_LOCK = Lock()


class Unusable(SMAError):
    """The system failed to read or write a file, which is as it was."""

    path: Path
    cause: str


class Database:
    """Nothing is made on disk before the first write. A writer waits `wait` seconds for another."""

    _connection: Connection | None = None
    _gate: Connection | None = None  # Holds the write lock during a checkpoint.
    _inode: int | None = None  # Of the file last opened.
    _within = False  # Whether a transaction is open.
    _checked: object = None  # The connection, and the version of its tables, last found sound.
    _watched: object = None  # Those for which it has triggers.

    def __init__(self, path: Path, *, read_only: bool, wait: float, key: str | None = None) -> None:
        require(0 <= wait <= 10**6, f"wait is a number of seconds from 0 to a million, not {wait}.")
        self.path, self.read_only, self.wait = path, read_only, wait
        self._key, self._driver, self.encrypted = key, driver(key), key is not None
        self.file = path.resolve()  # `path` is for messages: the working folder may change.
        self.lock = RLock()  # A thread must never join another's transaction.
        require(not path.is_dir(), f"{path} is a folder, not a memory.")
        if read_only:
            advice = "`sma learn` or `sma dialogue add` makes it"
            require(path.exists(), f"{path} does not exist: {advice}.")
            require(self.exists, f"{path} is empty, so it is not a memory.")

    @property
    def exists(self) -> bool:
        """Or did, in which case using it is an error."""
        return self._inode is not None or size_of(self.file) > 0

    @contextmanager
    def transaction(self, *, write: bool = False, patient: bool = True) -> Iterator[Connection]:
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
            for group in [None] if groups is None else groups:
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
            return checksums.check_file(connection)

    def scrub(self, remedy: str = "erase again") -> None:
        """Leave no copy of deleted rows, which linger in pages' free space and in the log."""
        try:
            with self.lock, self._explained():
                self._connected().execute("VACUUM")
                self._empty_log()
        except SMAError as error:
            cause = str(error).partition(": ")[0].rstrip(".")
            state = f"It is gone from the memory, but the file may hold copies ({cause})"
            raise SMAError(f"{state}: {remedy} to clear them.") from error

    def close(self) -> None:
        with self.lock:
            for connection in filter(None, (self._gate, self._connection)):
                connection.close()
            self._connection = self._gate = None
            with _OPEN_LOCK:
                _OPEN.pop(self, None)

    def _log_bytes(self) -> int:
        return size_of(f"{self.file}-wal")

    def _checkpoint(self, wait: float, pause: float = 0) -> None:
        """Copy the log into the file while no one can write. Readers get a `pause` to finish in."""
        connection = self._connected()
        # A connection cannot checkpoint within its own transaction.
        self._gate = self._gate or self._open("mode=rw")
        self._gate.execute(f"PRAGMA busy_timeout={int(1000 * wait)}")
        with self._gate:
            self._gate.execute("BEGIN IMMEDIATE")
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
                connection.execute("BEGIN IMMEDIATE")
                time.sleep(pause)
                # This rewrites the first page, which holds only the tables' definitions.
                connection.execute(f"PRAGMA user_version={format_of(connection)}")
                connection.commit()
                pause = min(2 * pause, self.wait / 8) + 0.001
        finally:
            connection.rollback()
            connection.execute(f"PRAGMA journal_size_limit={_LOG_BYTES}")

    def _begin(self, connection: Connection, write: bool) -> None:
        """Check the tables' definitions. Before a write, bring the format up to date."""
        if format_of(connection) == 1 and not checksums.columns(connection, "checksums"):
            if not write:
                return
            checksums.check_file(connection)
            _add_tables(connection)
        if write and format_of(connection) < FORMAT:  # An older SMA must now refuse it.
            connection.execute(f"PRAGMA user_version={FORMAT}")
        tables = connection, _pragma(connection, "schema_version")
        if self._checked != tables:
            checksums.check_schema(connection)
            self._checked = tables
        if write and self._watched != tables:
            checksums.watch(connection)
            self._watched = tables

    def _connected(self) -> Connection:
        if not self.exists:
            _create(self.file, self._key)
        require(self.file.exists(), f"{self.path} was moved or deleted while in use.")
        inode = self.file.stat().st_ino
        if inode != self._inode:
            self.close()
        if self._connection is None:
            if any(other.encrypted != self.encrypted for other in _holders(self.file)):
                raise SMAError(self._why_unreadable())
            self._inode = inode
            if not self.read_only:
                remove_abandoned(self.file)
            try:
                self._connection = self._open("mode=rw")
            except self._driver.OperationalError as error:
                # A full or read-only disk cannot take the log's index. With no log, none is needed.
                if not self.read_only or self._log_bytes() or _code(error) == "BUSY":
                    raise
                self._connection = self._open("immutable=1")
            with _OPEN_LOCK:
                _OPEN[self] = inode
        return self._connection

    def _open(self, mode: str) -> Connection:
        connection = connect(f"{self.file.as_uri()}?{mode}", self.wait, self._key)
        try:
            is_memory = _pragma(connection, "application_id") == _APPLICATION
            require(is_memory, f"{self.path} is not an SMA memory.")
            version, limit = format_of(connection), f"this SMA reads up to {FORMAT}: upgrade it"
            require(version <= FORMAT, f"{self.path} has format {version}, and {limit}.")
            # SQLite itself would read the missing end of a page as zeros.
            if size_of(self.file) % _pragma(connection, "page_size") and not self._log_bytes():
                raise damaged(self.path, "it is truncated")
            connection.executescript(
                "PRAGMA synchronous=FULL; PRAGMA trusted_schema=OFF; PRAGMA wal_autocheckpoint=0; "
                f"PRAGMA journal_size_limit={_LOG_BYTES}"
            )
            access = "query_only=ON" if self.read_only else "journal_mode=WAL"
            connection.execute(f"PRAGMA {access}")
        except BaseException as error:
            connection.close()
            if isinstance(error, UnicodeDecodeError):  # SQLite's message quotes the damage.
                raise damaged(self.path, "malformed database schema") from error
            raise
        return connection

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """Turns the errors of SQLite, of the system and of the checksums into `SMAError`."""
        try:
            yield
        except checksums.Mismatch as error:
            raise damaged(self.path, str(error)) from error
        except (self._driver.Error, OSError) as error:
            path, code, cause = self.path, _code(error), first_line(error)
            if code == "NOTADB":
                raise SMAError(self._why_unreadable()) from error
            if code in ("CORRUPT", "ERROR"):
                raise damaged(path, cause) from error
            if code == "BUSY":
                busy = f"Another program has been writing to {path} for {self.wait:g} s"
                raise SMAError(f"{busy}: try again when it is done.") from error
            cause += "; the disk may be full" if code == "IOERR" else ""
            kept = "all that it had acknowledged is kept"
            failure = Unusable(f"Could not use {path} ({cause}): {kept}.")
            failure.path, failure.cause = path, cause
            raise failure from error

    def _why_unreadable(self) -> str:
        path = self.path
        if not self.encrypted:
            return f"{path} is not an SMA memory, or is encrypted: then give its key (SMA_KEY)."
        if is_unencrypted(self.file):
            return f"{path} is not encrypted: give no key, or encrypt a copy with `sma merge`."
        causes = "it is wrong, or the file is damaged or is not an SMA memory"
        return f"The key does not open {path}: {causes}."


class Unfiled(Database):
    """The same tables, in this process alone."""

    exists = True

    def __init__(self) -> None:
        self.path, self.read_only, self.wait = Path("the memory"), False, 0
        self._driver, self.encrypted, self.lock = sqlite3, False, RLock()
        self._connection = self._only = connect(":memory:", 0)
        self._only.execute("PRAGMA secure_delete=ON")
        _add_tables(self._only)

    def close(self) -> None:
        """It lasts as long as this object."""

    def _connected(self) -> Connection:
        return self._only

    def _log_bytes(self) -> int:
        return 0


def driver(key: str | None) -> Any:
    """The module, with the interface of `sqlite3`, that opens a file with this key."""
    if key is None:
        return sqlite3
    usable = isinstance(key, str) and key.strip() and key.isprintable()
    require(usable, "A key is a printable text that is not blank.")
    try:
        return import_module("sqlcipher3.dbapi2")
    except ImportError as error:
        raise SMAError('A key needs SQLCipher: pip install ".[encryption]".') from error


def connect(address: str, wait: float, key: str | None = None) -> Connection:
    options = {"isolation_level": None, "check_same_thread": False, "uri": True}
    connection: Connection = driver(key).connect(address, wait, **options)
    if key is not None:
        quoted = key.replace("'", "''")  # A pragma takes no parameters.
        # Temporary files would not be encrypted.
        for setting in (f"key='{quoted}'", "cipher_log_level=NONE", "temp_store=MEMORY"):
            connection.execute(f"PRAGMA {setting}")
    connection.create_function("checksum", -1, checksums.checksum, deterministic=True)
    connection.execute("PRAGMA recursive_triggers=ON")  # Or REPLACE would delete unnoticed.
    connection.execute("PRAGMA cell_size_check=ON")
    return connection


def is_unencrypted(file: Path) -> bool:
    """Whether it is a SQLite file that opens with no key."""
    if holders := _holders(file):
        return not holders[0].encrypted
    address = f"{file.resolve().as_uri()}?mode=ro&immutable=1"
    with suppress(sqlite3.Error), closing(connect(address, 0)) as connection:
        return _pragma(connection, "schema_version") >= 0
    return False


def _holders(file: Path) -> list[Database]:
    """Those in this process that have the file open."""
    place = file.resolve(), file.stat().st_ino if file.exists() else None
    with _OPEN_LOCK:
        return [each for each, inode in _OPEN.items() if (each.file, inode) == place]


@contextmanager
def new_file(out: str | Path, taken: str) -> Iterator[Path]:
    """A draft to make and close, which then becomes `out`. If that exists, `taken` is the error."""
    target = Path(out).expanduser().resolve()
    remove_abandoned(target)  # A killed run leaves its draft, even if it has made `out`.
    require(not size_of(target), taken)
    try:
        with drafting(target) as draft:
            try:
                yield draft
            except SMAError as error:
                if isinstance(error, Unusable) and error.path == draft:
                    raise OSError(error.cause) from error
                error.args = (str(error).replace(str(draft), str(out)),)
                raise
            # Closing folds the log into the file, and says nothing if there is no room for that.
            if size_of(f"{draft}-wal"):
                raise OSError("the disk may be full")
            require(not size_of(target), taken)
            _publish(draft, target)
    except OSError as error:
        raise SMAError(
            f"Could not write {out} ({error.strerror or first_line(error)}): nothing of it is "
            "kept, and the files that it was to be made from are unchanged."
        ) from error


def _create(file: Path, key: str | None) -> None:
    """Whole or not at all, and never over a file that another writer has just made."""
    with drafting(file) as draft:
        with closing(connect(draft.as_uri(), 0, key)) as blank:
            blank.execute("BEGIN")
            _add_tables(blank)
            blank.commit()
            blank.execute("PRAGMA journal_mode=WAL")
        _publish(draft, file)


def _add_tables(connection: Connection) -> None:
    """Give a new file, or one of format 1, all tables and their checksums."""
    schema = Path(__file__).with_name("schema.sql").read_text()
    for statement in schema.split(";"):  # A script would end the transaction.
        connection.execute(statement)
    checksums.seal(connection)


def _publish(draft: Path, file: Path) -> None:
    """Give a closed draft its name, unless a memory has that name already."""
    # SQLite would apply a deleted memory's log to the new one.
    for leftover in (Path(f"{file}-wal"), Path(f"{file}-shm")):
        if leftover.exists() and not size_of(file):
            leftover.unlink(missing_ok=True)
    with suppress(OSError):  # It exists, or this file system has no links.
        os.link(draft, file)
    if not size_of(file):
        draft.replace(file)


def size_of(path: str | Path) -> int:
    return Path(path).stat().st_size if Path(path).exists() else 0


def format_of(connection: Connection) -> int:
    return _pragma(connection, "user_version")


def damaged(path: Path, cause: str) -> SMAError:
    return SMAError(f"{path} is damaged or cut short ({cause}): restore it from a copy.")


def _pragma(connection: Connection, name: str) -> int:
    return int(connection.execute(f"PRAGMA {name}").fetchone()[0])


def _code(error: Exception) -> str:
    """Such as `BUSY` for `SQLITE_BUSY_RECOVERY`."""
    return str(getattr(error, "sqlite_errorname", "")).removeprefix("SQLITE_").partition("_")[0]
