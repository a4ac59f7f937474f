import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest

from sma import SMAError, StoredMemory, SyntheticMemory, merge
from sma._utils.files import write_atomically
from tests.helpers import blobs

WRITER = """
import sys, runpy
from pathlib import Path
with runpy.run_path(sys.argv[1])["drafting"](Path(sys.argv[2])) as draft:
    for path in (draft, Path(f"{draft}-wal")):
        path.write_text("half")
    print(flush=True)
    input()
"""


@pytest.fixture
def source(tmp_path):
    with StoredMemory(tmp_path / "a.db") as memory:
        memory.observe(*blobs(2, 20))
    return tmp_path / "a.db"


@contextmanager
def writer(path):
    command = [sys.executable, "-c", WRITER, sys.modules["sma._utils.files"].__file__, str(path)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        try:
            yield
        finally:
            process.kill()


@contextmanager
def room_for(size):
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
        signal.signal(signal.SIGXFSZ, handler)


def names(folder):
    return {path.name for path in folder.iterdir()}


def test_a_rerun_removes_a_killed_draft_and_spares_a_running_one(source, tmp_path):
    out = tmp_path / "[both].db"
    with writer(out):
        running = names(tmp_path)
        with writer(out):
            pass
        assert len(names(tmp_path) - running) == 2
        merge([source], out)
        assert names(tmp_path) == running | {out.name}
    with pytest.raises(SMAError, match="exists"):
        merge([source], out)
    assert names(tmp_path) == {"a.db", out.name}


def test_any_other_write_removes_its_killed_draft(tmp_path):
    with writer(path := tmp_path / ("x" * 250)):
        pass
    write_atomically(path, "whole")
    assert names(tmp_path) == {path.name} and path.read_text() == "whole"


def test_a_merge_without_room_names_its_output_or_is_whole(tmp_path):
    with StoredMemory(source := tmp_path / "a.db") as memory:
        memory.observe(*blobs(2, 300, width=64))
    size, before, made = source.stat().st_size, source.read_bytes(), []
    # From too little for the tables, through room for the log alone, to enough.
    for room in (40_000, size // 2 + 10_000, size - 20_000, 3 * size):
        try:
            with room_for(room):
                merge([source], tmp_path / "out.db")
        except SMAError as error:
            assert str(error).startswith(f"Could not write {tmp_path / 'out.db'} (")
            assert "nothing of it is kept" in str(error) and "draft" not in str(error)
            assert names(tmp_path) == {"a.db"}
        else:
            made.append(room)
    assert made == [3 * size] and source.read_bytes() == before
    assert StoredMemory(tmp_path / "out.db").sizes()["episodes"] == 600


def test_a_save_without_room_names_its_file_and_keeps_the_earlier(tmp_path):
    (path := tmp_path / "m").write_text("earlier")
    memory = SyntheticMemory()
    memory.observe(*blobs(2, 20))
    with room_for(100):
        with pytest.raises(SMAError, match=r"m \(File too large\): any earlier one is kept"):
            memory.save(path)
        with pytest.raises(OSError, match="too large") as caught:
            write_atomically(path, "x" * 999)
    assert caught.value.filename == str(path)
    assert names(tmp_path) == {"m"} and path.read_text() == "earlier"
