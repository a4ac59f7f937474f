import sqlite3
import threading
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from sma import SMAError, StoredMemory, SyntheticMemory
from tests.helpers import assert_same_state, blobs

TEXTS = ["my card has not arrived", "x'); DROP TABLE episodes; --\0\ud800", "今天会下雨吗"]
TOPICS = ["card", "'; --", "天气"]
TAGGER = """
import numpy as np

def tag(context):
    bank = context.bank
    bank.declare('odd "name', np.float16, (2,))
    bank.declare("order", int)
    if bank.last_id > 100:
        bank.set(bank.pending, order=300, **{'odd "name': [0.5, -1]})
    context.state["calls"] = context.state.get("calls", np.zeros(1, int)) + 1
"""


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "a memory?#%.db"
    with StoredMemory(path, encoder="hashing:64") as memory:
        memory.observe(TEXTS, TOPICS)
    return path


def everything_in(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


@pytest.mark.parametrize(
    ("budget", "network"), [("10kB", "none"), ("1GiB", "none"), ("10kB", "mlp:8")]
)
def test_reopened_after_every_call_it_equals_a_memory_that_never_closed(tmp_path, budget, network):
    (tmp_path / "tagger.py").write_text(TAGGER)
    plugin, (points, labels) = f"{tmp_path}/tagger.py:tag", blobs(8, 90, width=13)
    rules = ["represent", "refresh", "abstract", "link", "replay", "appraise", plugin]
    settings = {"budget": budget, "period": 50, "network": network, "rules": rules}
    plain, path = SyntheticMemory(**settings), tmp_path / "memory.db"
    calls = [
        lambda m, s=s: m.observe(points[s : s + 80], labels[s : s + 80]) for s in range(0, 720, 80)
    ]
    calls[3:3] = [lambda m: m.recall(points[:9]), lambda m: m.erase(range(1, 200, 7), labels=[1])]
    for number, call in enumerate([*calls, lambda m: m.observe(points[:3], pinned=True)]):
        with StoredMemory(path, plugins=[plugin], **({} if number else settings)) as stored:
            assert_same_state(stored.state(), plain.state())
            call(stored), call(plain)
    with StoredMemory(path, plugins=[plugin], read_only=True) as stored:
        assert_same_state(stored.state(), plain.state())
    assert (plain.sizes()["evictions"] > 0) == (budget == "10kB")
    with pytest.raises(SMAError, match="pass plugins="):
        StoredMemory(path)


def test_texts_and_labels_come_back_unchanged_from_one_file(path):
    with StoredMemory(path) as memory:
        found = [episodes[0] for episodes in memory.recall(TEXTS, k=1)]
    assert [(e.text, e.label) for e in found] == list(zip(TEXTS, TOPICS, strict=True))
    assert list(path.parent.iterdir()) == [path]


def test_a_write_costs_what_changed(tmp_path):
    (points, labels), path = blobs(10, 600, width=64), tmp_path / "memory.db"
    order = np.random.default_rng(0).permutation(6000)
    with StoredMemory(path) as memory:
        memory.observe(points[order[:5700]], labels[order[:5700]])
        memory.close()
        memory.observe(points[order[5700:5705]], labels[order[5700:5705]])
        assert Path(f"{path}-wal").stat().st_size < path.stat().st_size / 15


def test_a_reader_sees_each_write_and_is_not_held_up_by_one(path):
    with StoredMemory(path, read_only=True, wait=0) as reader, StoredMemory(path) as writer:
        writer.observe(["hello there"], ["greeting"])
        assert reader.predict(["hello there"]).tolist() == ["greeting"]
        with writer._backend.changing():
            assert reader.recall(["hello there"], k=1)[0][0].id == 4
            with pytest.raises(SMAError, match="Another program has been writing"):
                StoredMemory(path, wait=0.05).observe(["x"], ["y"])
        writer.erase([4])
        assert "greeting" not in reader.labels
        with pytest.raises(SMAError, match="only for reading"):
            reader.observe(["x"], ["y"])


def test_writers_that_start_at_once_take_turns_and_lose_nothing(tmp_path):
    def write(name):
        with StoredMemory(tmp_path / "memory.db", encoder="hashing:32") as memory:
            for number in range(8):
                memory.observe([f"{name} {number}"], [name])

    threads = [threading.Thread(target=write, args=[name]) for name in "abc"]
    [thread.start() for thread in threads], [thread.join() for thread in threads]
    with StoredMemory(tmp_path / "memory.db") as memory:
        found = {(e.text, e.label) for e in memory.recall(["a"], k=99)[0]}
    assert found == {(f"{name} {number}", name) for name in "abc" for number in range(8)}


def test_a_full_disk_loses_only_the_batch_that_it_refuses(path):
    with StoredMemory(path) as memory:
        before = memory.state()
        memory._backend.database._connection.execute("PRAGMA max_page_count = 1")
        with pytest.raises(SMAError, match="disk is full"):
            memory.observe([f"text {n}" for n in range(900)], ["new"] * 900)
        assert_same_state(memory.state(), before)
        memory.close()
        assert memory.observe(["room again"], ["new"]).tolist() == [4]


def test_the_log_of_a_deleted_memory_does_not_enter_a_new_one(path):
    with StoredMemory(path) as old:
        old.observe(["only in the log"], ["old"])
        path.unlink()
        with pytest.raises(SMAError, match="moved or deleted"):
            old.observe(["would be lost"], ["old"])
        with StoredMemory(path, encoder="hashing:64") as new:
            new.observe(["fresh"], ["new"])
            old.close()
            new.observe(["fresher"], ["new"])
    with StoredMemory(path) as memory:
        assert (memory.labels, memory.sizes()["episodes"]) == (["new"], 2)


def test_an_object_notices_that_a_backup_was_restored(path):
    backup, first = path.read_bytes(), StoredMemory(path)
    first.observe(["two"], ["b"])
    first.close()
    path.write_bytes(backup)
    with StoredMemory(path) as second:
        second.observe(["three"], ["c"])
    with first:
        first.observe(["four"], ["d"])
        assert first.labels == [*TOPICS, "c", "d"]


def test_a_relative_path_stays_put_when_the_working_folder_changes(path, monkeypatch):
    monkeypatch.chdir(path.parent)
    with StoredMemory(path.name) as memory:
        memory.close()
        monkeypatch.chdir(path.parent.parent)
        assert memory.observe(["more"], ["card"]).tolist() == [4]


def run_sql(path, statement):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(statement)


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:-4096]), "damaged or cut short"),
        (lambda path: path.write_bytes(path.read_bytes()[:-10]), "damaged or cut short"),
        (lambda path: path.write_bytes(path.read_bytes()[:50]), "not an SMA memory|cut short"),
        (lambda path: path.write_text("text,label\n" * 99), "not an SMA memory"),
        (lambda path: path.write_text("x"), "not an SMA memory"),
        (lambda path: (path.unlink(), run_sql(path, "CREATE TABLE t (x)")), "not an SMA memory"),
        (lambda path: run_sql(path, "PRAGMA user_version = 4"), "has format 4"),
        (lambda path: run_sql(path, "UPDATE episodes SET vector = x'00'"), "damaged"),
        (lambda path: run_sql(path, "DELETE FROM arrays WHERE name = 'shape'"), "damaged"),
        (lambda path: run_sql(path, "DROP TABLE nodes"), "damaged"),
    ],
)
@pytest.mark.parametrize("read_only", [True, False])
def test_a_bad_file_is_refused_and_left_as_it_was(path, harm, message, read_only):
    harm(path)
    before = everything_in(path.parent)
    with pytest.raises(SMAError, match=message):
        StoredMemory(path, read_only=read_only)
    assert everything_in(path.parent) == before


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"encoder": "hashing:32"}, "made with the encoder hashing"),
        ({"encoder": "text"}, "made with the encoder hashing"),
        ({"budget": "1MiB"}, "made with budget=1073741824"),
        ({"period": 9}, "made with period=256"),
    ],
)
def test_another_encoder_or_setting_is_refused(path, other, message):
    with pytest.raises(SMAError, match=message):
        StoredMemory(path, **other)
    StoredMemory(path, "1GiB", encoder="hashing:64", period=256, seed=0).close()


def test_an_erased_text_vector_and_label_are_in_no_byte_of_any_file(tmp_path):
    texts = [
        f"note {n} " + ("zanzibar " if n % 50 == 7 else "other ") * (n % 900) for n in range(1200)
    ]
    path = tmp_path / "memory.db"
    with StoredMemory(path, encoder="hashing:128") as memory:
        for start in range(0, 1200, 100):
            memory.observe(texts[start : start + 100], ["a", "b"] * 50)
        memory.observe(["alone"], ["quokka"])
        memory.consolidate()
        secrets = [b"zanzibar", b"quokka", *memory._engine.bank.packed(np.array([7, 1200]))]
        assert all(s in b"".join(everything_in(tmp_path).values()) for s in secrets)
        assert memory.erase(range(8, 1200, 50), labels=["quokka"]) == 25
        assert not any(s in b"".join(everything_in(tmp_path).values()) for s in secrets)
        assert all("zanzibar" not in e.text for e in memory.recall(["zanzibar"], k=2000)[0])


def test_erasing_says_so_when_a_reader_keeps_old_pages_alive(path):
    with closing(sqlite3.connect(path)) as reader, StoredMemory(path, wait=0.05) as memory:
        reader.execute("BEGIN").execute("SELECT id FROM episodes").fetchall()
        with pytest.raises(SMAError, match="erase again"):
            memory.erase([1])
        reader.rollback()
        assert memory.erase([1]) == 0
        assert b"my card" not in b"".join(everything_in(path.parent).values())


def test_recall_goes_on_beside_a_writer_and_its_uses_are_stored_on_closing(path):
    with closing(sqlite3.connect(path)) as other:
        with StoredMemory(path, wait=0) as memory:
            other.execute("BEGIN IMMEDIATE")
            assert memory.recall(TEXTS[:1], k=1)[0][0].id == 1
            other.rollback()
        uses = other.execute("SELECT uses FROM episodes ORDER BY id").fetchall()
    assert uses == [(1,), (0,), (0,)]
