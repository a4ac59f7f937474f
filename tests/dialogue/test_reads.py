"""What a recall leaves for the next message is in the file, so any process can take it up."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from sma.dialogue import ConversationMemory
from sma.merging import merge
from tests.helpers import daily, long_talk

JAZZ, CELLO = "I love jazz.", "I play the cello."


def hashing(*arguments, **options):
    return ConversationMemory(*arguments, encoder="hashing", **options)


def say(memory, text, user="ann", **options):
    return memory.add([{"role": "user", "content": text}], user, **options)


def sources(memory, text, user="ann"):
    return [turn for fact in memory.facts(user) if fact.text == text for turn in fact.sources]


def query(path, statement):
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute(statement).fetchall()


class Reopening:
    """A memory that is opened anew for every call, as the commands do."""

    def __init__(self, *arguments):
        self._arguments = arguments

    def __getattr__(self, name):
        def call(*arguments, **options):
            with hashing(*self._arguments) as memory:
                return getattr(memory, name)(*arguments, **options)

        return call


@pytest.mark.parametrize("budget", [None, "24KiB"])
def test_reopening_between_all_calls_gives_the_same_memory(tmp_path, budget):
    talk, results = long_talk(), []
    paths = tmp_path / "a.db", tmp_path / "b.db"
    for path, memory in zip(
        paths, (hashing(paths[0], budget), Reopening(paths[1], budget)), strict=True
    ):
        seen = [memory.add(talk[:4], "bob", common=True)]
        for start in range(0, 150, 50):
            memory.add(talk[start : start + 50], "ann")
            now = talk[start + 49]["time"]
            seen.append(profile := memory.recall("What do I like?", "ann", now=now))
            memory.add([{"role": "user", "content": i.text, "time": now} for i in profile], "ann")
        memory.add(talk[4:5], "bob", common=True)
        uses = query(path, "SELECT memory, id, uses FROM episodes WHERE uses ORDER BY 1, 2")
        results.append((seen, uses, memory.turns("ann"), memory.facts("ann", history=True)))
        memory.close()
    assert results[0] == results[1]
    assert len(results[0][1]) > 5


def test_the_last_context_is_no_news_until_something_is_learned(tmp_path):
    memory = Reopening(tmp_path / "m.db")
    say(memory, JAZZ)
    memory.recall("jazz", "ann")
    say(memory, JAZZ)
    assert sources(memory, JAZZ) == ["t1"]
    say(memory, CELLO)
    say(memory, JAZZ)
    assert sources(memory, JAZZ) == ["t1", "t4"]


@pytest.mark.parametrize("shown", ["I love jazz and I play the cello.", "I love\nold jazz."])
def test_a_shown_turn_is_no_news_however_it_is_cut_into_claims(shown):
    (memory := hashing()).add([{"role": "tool", "content": shown}], "ann")
    assert [item.text for item in memory.recall("jazz", "ann")] == [shown]
    say(memory, shown)
    assert memory.facts("ann") == []
    memory.recall("jazz", "ann", 0)
    say(memory, shown)
    assert memory.facts("ann")


def test_an_empty_context_replaces_the_one_before():
    say(memory := hashing(), JAZZ)
    assert memory.recall("jazz", "ann") and not memory.recall("jazz", "ann", 0)
    say(memory, JAZZ)
    assert sources(memory, JAZZ) == ["t1", "t2"]


def test_only_the_sentences_of_an_excerpt_count_as_shown(tmp_path):
    memory, filler = Reopening(tmp_path / "m.db"), "The hotel has a garden. " * 30
    memory.add([{"role": "tool", "content": f"{filler}{JAZZ} {filler}{CELLO}"}], "ann")
    (item,) = memory.recall("jazz", "ann", 100)
    assert JAZZ in item.text and CELLO not in item.text
    say(memory, JAZZ)
    say(memory, CELLO)
    assert [fact.text for fact in memory.facts("ann")] == [CELLO]


def test_a_recall_that_had_to_wait_hides_nothing_that_was_outdated_meanwhile(tmp_path):
    with hashing(path := tmp_path / "m.db") as one, hashing(path) as other:
        say(one, JAZZ)
        with closing(sqlite3.connect(path)) as writer:
            writer.execute("BEGIN IMMEDIATE")
            assert one.recall("jazz", "ann")
        say(other, CELLO)
        say(one, JAZZ)
        assert sources(one, JAZZ) == ["t1", "t3"]


def test_a_reader_that_only_reads_changes_no_byte(tmp_path):
    with hashing(path := tmp_path / "m.db") as memory:
        say(memory, JAZZ)
    before = path.read_bytes()
    with hashing(path, read_only=True) as memory:
        assert memory.recall("jazz", "ann")
    assert path.read_bytes() == before


def test_a_user_who_is_erased_and_comes_back_inherits_no_recall(tmp_path):
    with hashing(path := tmp_path / "m.db") as one, hashing(path) as other:
        say(one, JAZZ)
        one.recall("jazz", "ann")
        with closing(sqlite3.connect(path)) as writer:
            writer.execute("BEGIN IMMEDIATE")
            assert other.recall("jazz", "ann")
        one.erase("ann")
        say(one, CELLO)
    assert query(path, "SELECT * FROM uses") == query(path, "SELECT * FROM contexts") == []


def test_uses_that_wait_are_counted_in_a_merge(tmp_path):
    memory = Reopening(tmp_path / "m.db")
    say(memory, JAZZ)
    for _ in range(2):
        memory.recall("jazz", "ann")
    merge([tmp_path / "m.db"], tmp_path / "out.db")
    assert query(tmp_path / "out.db", "SELECT uses FROM episodes") == [(2,)]


def test_a_file_of_the_first_format_gets_the_tables_when_it_needs_them(tmp_path):
    path = shutil.copy(Path(__file__).parents[1] / "formats" / "1-talk.db", tmp_path)
    with ConversationMemory(path) as memory:
        (item,) = memory.recall("comet", "ann", 25, private=True)
    with ConversationMemory(path) as memory:
        memory.add(daily(["Hello."]), "ann")
    assert [f"t{n}" for (n,) in query(path, "SELECT id FROM episodes WHERE uses")] == [
        *item.sources
    ]
