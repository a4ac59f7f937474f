"""The SQLite file: making it, refusing what is not one, transactions and scrubbing.

Only SQLite may open the file: closing any other handle on it would drop this process's locks.
"""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from threading import RLock

from sma.errors import SMAError, first_line, require
from sma.files import write_atomically

FORMAT = 1
_APPLICATION = int.from_bytes(b"SMA1")
_LOG_BYTES = 2**24


class Database:
    """Nothing is made on disk before the first write. A writer waits `wait` seconds for another."""

    def __init__(self, path: Path, *, read_only: bool, wait: float) -> None:
        require(0 <= wait <= 10**6, f"wait is a number of seconds from 0 to a million, not {wait}.")
        self.path, self.read_only, self.wait = path, read_only, wait
        self.file = path.resolve()  # `path` is for messages: the working folder may change.
        self._connection: sqlite3.Connection | None = None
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
        return self._inode is not None or _size(self.file) > 0

    @contextmanager
    def transaction(self, *, write: bool = False) -> Iterator[sqlite3.Connection]:
        """All of it happens, and is on the disk when it ends, or none of it does."""
        require(not (write and self.read_only), f"{self.path} was opened only for reading.")
        with self.lock, self._explained():
            connection = self._connected()
            connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            try:
                yield connection
                connection.commit()
            finally:
                connection.rollback()

    def owners(self) -> list[str]:
        """The users who have a conversation memory here."""
        if not self.exists:
            return []
        with self.transaction() as connection:
            query = "SELECT owner FROM memories WHERE owner != '' ORDER BY owner"
            return [owner for (owner,) in connection.execute(query)]

    def scrub(self) -> None:
        """Leave no copy of deleted rows, which linger in pages' free space and in the log."""
        try:
            with self.lock, self._explained():
                connection = self._connected()
                connection.execute("VACUUM")
                (busy, *_) = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
            require(not busy, f"Another program is still reading {self.path}.")
        except SMAError as error:
            cause = str(error).partition(": ")[0].rstrip(".")
            raise SMAError(
                f"The episodes are gone from the memory, but its file may hold copies ({cause}): "
                "erase again to clear them."
            ) from error

    def close(self) -> None:
        with self.lock:
            if self._connection is not None:
                self._connection.close()
            self._connection = None

    def _connected(self) -> sqlite3.Connection:
        if not self.exists:
            _create(self.file)
        require(self.file.exists(), f"{self.path} was moved or deleted while in use.")
        if (inode := self.file.stat().st_ino) != self._inode:
            self.close()
        if self._connection is None:
            self._inode = inode
            try:
                self._connection = self._open("mode=rw")
            except sqlite3.OperationalError as error:
                # A full or read-only disk cannot take the log's index. With no log, none is needed.
                if not self.read_only or _size(_log(self.file)) or _is(error, "BUSY"):
                    raise
                self._connection = self._open("immutable=1")
        return self._connection

    def _open(self, mode: str) -> sqlite3.Connection:
        address = f"{self.file.as_uri()}?{mode}"
        connection = sqlite3.connect(
            address, self.wait, isolation_level=None, check_same_thread=False, uri=True
        )
        try:
            application, version, page = (
                connection.execute(f"PRAGMA {name}").fetchone()[0]
                for name in ("application_id", "user_version", "page_size")
            )
            require(application == _APPLICATION, f"{self.path} is not an SMA memory.")
            require(
                version <= FORMAT,
                f"{self.path} has format {version}, and this SMA reads up to {FORMAT}: upgrade it.",
            )
            # SQLite itself would read the missing end of a page as zeros.
            if _size(self.file) % page and not _size(_log(self.file)):
                raise damaged(self.path, "it is truncated")
            settings = "synchronous=FULL", "trusted_schema=OFF", f"journal_size_limit={_LOG_BYTES}"
            for setting in (*settings, "query_only=ON" if self.read_only else "journal_mode=WAL"):
                connection.execute(f"PRAGMA {setting}")
        except BaseException:
            connection.close()
            raise
        return connection

    @contextmanager
    def _explained(self) -> Iterator[None]:
        path, kept = self.path, "all that it had acknowledged is kept"
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            if _is(error, "NOTADB"):
                raise SMAError(f"{path} is not an SMA memory.") from error
            if _is(error, "CORRUPT") or _is(error, "ERROR"):
                raise damaged(path, first_line(error)) from error
            if _is(error, "BUSY"):
                raise SMAError(
                    f"Another program has been writing to {path} for {self.wait:g} s: try again "
                    "when it is done."
                ) from error
            cause = "the disk is full" if _is(error, "FULL") else first_line(error)
            cause += "; the disk may be full" * _is(error, "IOERR")
            raise SMAError(f"Could not use {path} ({cause}): {kept}.") from error


def damaged(path: Path, cause: str) -> SMAError:
    return SMAError(f"{path} is damaged or cut short ({cause}): restore it from a copy.")


def _is(error: Exception, kind: str) -> bool:
    return str(getattr(error, "sqlite_errorname", "")).startswith(f"SQLITE_{kind}")


def _log(path: Path) -> Path:
    return Path(f"{path}-wal")


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _create(path: Path) -> None:
    """Whole or not at all, and never over a file that another writer has just made."""
    with closing(sqlite3.connect(":memory:")) as blank:
        blank.executescript(Path(__file__).with_name("schema.sql").read_text())
        content = bytearray(blank.serialize())
    content[18:20] = 2, 2  # The header's mark of a write-ahead log.
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}.new")
    try:
        write_atomically(draft, bytes(content))
        # SQLite would apply a deleted memory's log to the new one.
        for leftover in (_log(path), Path(f"{path}-shm")):
            if leftover.exists() and not _size(path):
                leftover.unlink(missing_ok=True)
        with suppress(OSError):  # It exists, or this file system has no links.
            os.link(draft, path)
        if not _size(path):
            draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
