"""An old SQLite can lose commits if a write meets a checkpoint, so none may ever meet one."""

import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from pathlib import Path

import pytest

from sma import SMAError, StoredMemory
from sma.storage import database
from sma.storage.database import Database, connect, driver

MEGABYTE = 2**20


@pytest.fixture(params=[None, "a key"])
def key(request):
    if request.param:
        pytest.importorskip("sqlcipher3")
    return request.param


def write(file, size=MEGABYTE):
    with file.transaction(write=True) as connection:
        connection.execute("INSERT INTO memories (owner) VALUES (hex(randomblob(?)))", [size // 4])


def count(file):
    with file.transaction() as connection:
        return connection.execute("SELECT count(*) FROM memories").fetchone()[0]


def test_pages_reach_the_file_only_while_no_other_connection_can_write(tmp_path, monkeypatch, key):
    path, shut_out, rivals = tmp_path / "a.db", [], []

    def try_to_write(statement):
        if "wal_checkpoint" in statement:
            try:
                rivals[0].execute("BEGIN IMMEDIATE")
                rivals[0].rollback()
                shut_out.append(False)
            except driver(key).OperationalError as error:
                shut_out.append("locked" in str(error))

    def traced(*arguments):
        connection = connect(*arguments)
        connection.set_trace_callback(try_to_write)
        return connection

    monkeypatch.setattr(database, "connect", traced)
    file, other = (Database(path, read_only=False, wait=5, key=key) for _ in range(2))
    write(other)
    with closing(connect(path.as_uri(), 0, key)) as rival:
        rivals.append(rival)
        for step in [lambda: write(file)] * 12 + [other.close, file.scrub]:
            size, checkpoints = path.stat().st_size, len(shut_out)
            step()
            assert path.stat().st_size == size or len(shut_out) > checkpoints
            assert Path(f"{path}-wal").stat().st_size < 6 * MEGABYTE
    assert len(shut_out) >= 3 and all(shut_out)
    assert count(file) == 13
    file.close()
    assert list(tmp_path.iterdir()) == [path]


def test_a_reader_keeps_an_erased_text_in_the_log_and_the_eraser_is_told(tmp_path):
    def has_copy():  # Of the log alone, since closing the file itself would drop SQLite's locks.
        return b"Quixblat" in Path(f"{path}-wal").read_bytes()

    with StoredMemory(path := tmp_path / "a.db", encoder="hashing:16", wait=0.05) as memory:
        ids = memory.observe(["Quixblat is here", "plain"], ["a", "b"])
        with closing(sqlite3.connect(path, isolation_level=None)) as reader:
            reader.execute("BEGIN")
            reader.execute("SELECT * FROM episodes").fetchall()
            with pytest.raises(SMAError, match=r"may hold copies \(Another program is still read"):
                memory.erase(ids[:1])
            assert has_copy()
            reader.rollback()
            memory.erase()
            assert not has_copy()


def test_the_log_is_emptied_among_readers_that_never_rest(tmp_path):
    file, done = Database(tmp_path / "a.db", read_only=False, wait=60), threading.Event()
    write(file)

    def read():
        with closing(Database(file.path, read_only=True, wait=60)) as reader:
            while not done.is_set():
                with reader.transaction():
                    done.wait(0.02)

    readers = [threading.Thread(target=read) for _ in range(3)]
    for reader in readers:
        reader.start()
    try:
        for _ in range(3):
            write(file)
            file.scrub()
            assert Path(f"{file.path}-wal").stat().st_size < 2 * 4096
    finally:
        done.set()
        for reader in readers:
            reader.join()
        file.close()


WRITER = """
import sys
from pathlib import Path
from sma.storage.database import Database

file = Database(Path(sys.argv[1]), read_only=False, wait=120)
print(flush=True)
input()
for step in range(40):
    with file.transaction(write=True) as connection:
        connection.execute("INSERT INTO memories (owner) VALUES (hex(randomblob(20000)))")
    if step % 4 == 0:
        file.scrub()
    if step % 7 == 0:
        file.close()
"""


def test_processes_that_write_scrub_and_close_at_once_lose_no_commit(tmp_path):
    command = [sys.executable, "-c", WRITER, str(tmp_path / "a.db")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    writers = [subprocess.Popen(command, bufsize=0, **pipes) for _ in range(3)]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        writer.stdin.write(b"\n")
    for writer in writers:
        writer.communicate()
    assert [writer.returncode for writer in writers] == [0, 0, 0]
    with closing(Database(tmp_path / "a.db", read_only=True, wait=0)) as file:
        assert file.check() and count(file) == 120
