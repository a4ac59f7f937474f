"""The API and its file. The hashing encoder is enough for what does not depend on meaning."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sma import SMAError, StoredMemory
from sma._utils.limits import LONGEST_ROW
from sma.dialogue import ConversationMemory
from sma.dialogue.text.words import count_tokens
from tests.helpers import daily, long_talk

TALK = long_talk()


def hashing(*arguments, **options):
    return ConversationMemory(*arguments, encoder="hashing", **options)


def everything(memory, user="ann"):
    return memory.turns(user), memory.facts(user, history=True), memory.narratives(user)


@pytest.fixture(scope="module")
def talked():
    memory = hashing()
    memory.add(TALK, "ann")
    return memory


@given(st.integers(0, 600))
def test_a_context_keeps_to_its_budget(talked, tokens):
    context = str(talked.recall("Where do I live?", "ann", tokens))
    assert tokens - 60 <= count_tokens(context) + context.count("\n") <= tokens
    assert len(str(talked.recall("Where do I live?", "ann", tokens, count=len))) <= tokens


def test_an_item_quotes_its_latest_source(talked):
    turns = {turn.sources[0]: turn for turn in talked.turns("ann")}
    profile = talked.recall("What do I like?", "ann")
    assert len(profile) > 5
    for item in profile:
        source = turns[item.sources[-1]]
        assert item.text in source.text
        assert item.time == source.time


def test_working_memory_holds_the_last_turns_only_while_talk_goes_on(talked):
    last = talked.turns("ann")[-1]
    assert last in talked.recall("zebra", "ann", 200, now=last.time)
    assert talked.recall("zebra", "ann", 200, now=last.time)[-1] == last
    assert talked.recall("zebra", "ann", 200)[-1] != last


@pytest.mark.parametrize("budget", [None, "24KiB"])
def test_a_file_reopened_between_batches_matches_a_memory_never_closed(tmp_path, budget):
    unbroken = hashing(budget=budget)
    for start in range(0, 300, 60):
        unbroken.add(TALK[start : start + 60], "ann")
        with hashing(tmp_path / "m.db", budget) as memory:
            memory.add(TALK[start : start + 60], "ann")
    with ConversationMemory(tmp_path / "m.db", read_only=True) as memory:
        assert everything(memory) == everything(unbroken)
        assert memory.recall("my job", "ann") == unbroken.recall("my job", "ann")


def test_a_budget_is_kept_and_a_fact_outlives_its_turn():
    memory = hashing(budget="24KiB")
    for start in range(0, len(TALK), 20):
        memory.add(TALK[start : start + 20], "ann")
        assert memory._store.core("ann").nbytes <= 24 * 1024
    held = {turn.sources[0] for turn in memory.turns("ann")}
    assert f"t{len(TALK)}" in held
    assert any(held.isdisjoint(fact.sources) for fact in memory.facts("ann"))


def test_users_and_a_classifier_share_a_file_and_nothing_else(tmp_path):
    with StoredMemory(path := tmp_path / "m.db", encoder="hashing") as classifier:
        classifier.observe(["Charlie the label"], ["x"])
    with hashing(path) as one, hashing(path) as other:
        one.add(daily(["My dog is called Charlie."]), "ann")
        other.add(daily(["My boss is Charlie."]), "bob'; DROP TABLE nodes; --")
        other.add(daily(["Charlie has fleas."]), "ann")
        assert one.users() == ["ann", "bob'; DROP TABLE nodes; --"]
        found = {item.text for item in one.recall("Charlie", "ann", history=True)}
        assert found == {"My dog is called Charlie.", "Charlie has fleas."}
        assert one.recall("Charlie", "cleo") == []
    with StoredMemory(path) as classifier:
        assert [e.text for e in classifier.recall(["Charlie"])[0]] == ["Charlie the label"]


def test_a_timed_message_is_stored_once():
    memory = hashing()
    assert memory.add(TALK[:5], "ann") == ["t1", "t2", "t3", "t4", "t5"]
    assert memory.add(TALK[3:7], "ann") == ["t4", "t5", "t6", "t7"]


def test_the_same_words_twice_at_one_time_are_two_turns():
    said = [{"role": "user", "content": c, "time": "2025-01-06"} for c in ("Yes", "No", "Yes")]
    memory = hashing()
    assert memory.add(said, "ann") == memory.add(said, "ann") == ["t1", "t2", "t3"]


def test_a_dated_line_of_the_users_own_is_not_taken_for_recalled_context():
    memory = hashing()
    memory.add(daily(["ok"]), "ann")
    lines = ["[2025-01-01] I booked a flight.", "[2025-01-01] ok, I am ill", "[2025-01-01] ok"]
    assert memory.add([{"role": "user", "content": line} for line in lines], "ann") == [
        "t2",
        "t3",
        None,
    ]


def test_a_turn_longer_than_the_context_gives_an_excerpt():
    filler = "The hotel has a pleasant garden. " * 60
    reply = {"role": "assistant", "content": f"{filler}Your reference is QX4471. {filler}"}
    memory = hashing()
    memory.add([reply], "ann")
    profile = memory.recall("booking reference", "ann", 100)
    assert profile[0].text.startswith("… The hotel") and "QX4471" in profile[0].text
    assert memory.add([{"role": "user", "content": str(profile)}], "ann") == [None]


def test_a_date_to_recall_by_is_in_the_users_zone():
    memory = hashing()
    memory.add([{"role": "user", "content": "Hi", "timestamp": "2025-01-06T20:00-08:00"}], "ann")
    assert [len(memory.recall("Hi", "ann", as_of=f"2025-01-0{day}")) for day in (5, 6)] == [0, 1]


def test_threads_that_share_a_memory_lose_nothing(tmp_path):
    with hashing(tmp_path / "m.db") as memory, ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: memory.add([TALK[n]], "ab"[n % 2]), range(24)))
    with hashing(tmp_path / "m.db") as memory:
        for start, user in enumerate("ab"):
            assert [t.text for t in memory.turns(user)] == [m["content"] for m in TALK[start:24:2]]


def test_recall_goes_on_beside_a_writer_and_its_uses_count_later(tmp_path):
    with hashing(path := tmp_path / "m.db", wait=0) as memory:
        memory.add(TALK[:1], "ann")
        with closing(sqlite3.connect(path)) as other:
            other.execute("BEGIN IMMEDIATE")
            assert memory.recall("anything", "ann")
            other.rollback()
            memory.add(TALK[1:2], "ann")
            assert other.execute("SELECT uses FROM episodes ORDER BY id").fetchall() == [(1,), (0,)]


def test_messages_come_as_chat_apis_have_them():
    parts = [{"type": "text", "text": "Look."}, {"type": "image_url", "image_url": {"url": "x"}}]
    messages = [
        {"role": "system", "content": "Be kind."},
        {"role": "User", "content": parts, "time": 1735732800},
        {"role": "assistant", "content": None, "tool_calls": []},
        {"role": "tool", "content": "42", "time": 1735732801000},
    ]
    memory = hashing()
    assert memory.add(messages, "ann") == [None, "t1", None, "t2"]
    assert [(turn.role, turn.text, turn.time) for turn in memory.turns("ann")] == [
        ("user", "Look.", datetime(2025, 1, 1, 12, tzinfo=UTC)),
        ("tool", "42", datetime(2025, 1, 1, 12, 0, 1, tzinfo=UTC)),
    ]


@given(st.text(min_size=1).filter(str.strip))
def test_any_text_comes_back_unchanged_and_on_one_line(text):
    memory = hashing()
    memory.add(daily([text]), "ann")
    assert [turn.text for turn in memory.turns("ann")] == [text]
    assert len(str(memory.turns("ann")[0]).splitlines()) == 1
    assert memory.recall(text, "ann", 10**6)


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        ({"content": "Hi"}, "role is None"),
        ({"role": "user"}, "no content"),
        ({"role": "user", "content": {"a": 1}}, "must be a text"),
        ({"role": "user", "content": "Hi", "time": "03/04/2025"}, "cannot be read"),
        ({"role": "user", "content": "x" * (LONGEST_ROW + 1)}, "longer than"),
        ("Hi", "needs a role"),
    ],
)
def test_a_bad_message_is_named_and_its_batch_changes_nothing(tmp_path, message, cause):
    with hashing(tmp_path / "m.db") as memory:
        memory.add(TALK[:3], "ann")
        before = everything(memory)
        with pytest.raises(SMAError, match=f"Message 1: .*{cause}"):
            memory.add([TALK[3], message], "ann")
        assert everything(memory) == before


def test_a_file_refuses_another_encoder_or_budget(tmp_path):
    with hashing(path := tmp_path / "m.db", "1MiB") as memory:
        memory.add(TALK[:3], "ann")
    with pytest.raises(SMAError, match="made with the encoder"):
        ConversationMemory(path, encoder="hashing:64").add(TALK[3:5], "ann")
    with pytest.raises(SMAError, match="budget=1048576"):
        hashing(path, "2MiB").add(TALK[3:5], "ann")


def test_one_message_writes_a_few_rows(tmp_path):
    with hashing(tmp_path / "m.db") as memory:
        memory.add(TALK[:-1], "ann")
        with memory._store.database.transaction() as connection:
            before = connection.total_changes
        memory.add(TALK[-1:], "ann")
        assert 0 < connection.total_changes - before < 30  # Over half are of checksums.
    with closing(sqlite3.connect(tmp_path / "m.db")) as connection:
        assert connection.execute("SELECT count(*) FROM episodes").fetchone() == (len(TALK),)
