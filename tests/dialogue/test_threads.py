"""What other calls may do while one `add` is in the middle of its work."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event

import pytest

from sma.dialogue import ConversationMemory
from tests.helpers import daily

FIRST, SLOW, OTHER = daily(["I love tea.", "Wait, my pin code is 4821.", "I have a parrot."])
REACHED, RELEASED = Event(), Event()


def stall(context):
    if any(context.bank.text(row).startswith("Wait") for row in context.bank.pending):
        REACHED.set()
        assert RELEASED.wait(60)


def opened(path):
    return ConversationMemory(path / "m.db", encoder="hashing", extra_rules=[stall], wait=0)


@pytest.fixture
def memory(tmp_path):
    with opened(tmp_path) as memory:
        memory.add([FIRST], "ann")
        memory.add([FIRST], "bob")
        yield memory


@contextmanager
def adding(memory):
    REACHED.clear()
    RELEASED.clear()
    with ThreadPoolExecutor(1) as pool:
        added = pool.submit(memory.add, [SLOW], "ann")
        assert REACHED.wait(60)
        try:
            yield added
        finally:
            RELEASED.set()


def texts(memory, user):
    return [turn.text for turn in memory.turns(user)]


def test_another_user_recalls_and_adds_meanwhile(memory):
    with adding(memory) as added:
        assert memory.recall("tea", "bob")[0].text == FIRST["content"]
        assert memory.add([OTHER], "bob") == ["t2"]
        assert not added.done()
    assert added.result() == ["t2"]
    assert [event.items for event in memory.audit("ann")][-1][0] == "t2"


def test_what_another_program_adds_meanwhile_is_kept(memory, tmp_path):
    with adding(memory) as added, opened(tmp_path) as other:
        assert other.add([OTHER], "ann") == ["t2"]
    assert added.result() == ["t3"]
    assert texts(memory, "ann") == [each["content"] for each in (FIRST, SLOW, OTHER)]


def test_what_is_erased_meanwhile_stays_erased(memory):
    with adding(memory):
        memory.erase("ann", "t1")
    assert texts(memory, "ann") == [SLOW["content"]]


def test_a_policy_that_is_set_meanwhile_binds_it(memory, on_disk):
    with adding(memory) as added:
        memory.set_privacy({"categories": {"credentials": {"store": "never"}}})
    assert added.result() == [None]
    assert not on_disk("4821.")


def test_threads_that_add_edit_erase_and_recall_at_once_lose_nothing(tmp_path):
    memory = ConversationMemory(tmp_path / "shared.db", encoder="hashing")

    def work(thread):
        user, kept = f"user {thread % 2}", []
        for step in range(6):
            text = f"I like Town{thread}x{step}."
            message = {"role": "user", "content": text, "time": 1e9 + 1e6 * thread + 5000.5 * step}
            (turn,) = memory.add([message], user)
            assert text in str(memory.recall(text, user))
            if step % 3 == 0:
                memory.erase(user, turn)
            elif step % 3 == 1:
                memory.edit(user, turn, text.replace("like", "visit"))
                kept.append(text.replace("like", "visit"))
            else:
                kept.append(text)
        return kept

    with memory, ThreadPoolExecutor(4) as pool:
        kept = list(pool.map(work, range(4)))
    with ConversationMemory(tmp_path / "shared.db") as memory:
        assert texts(memory, "user 0") == kept[0] + kept[2]
        assert texts(memory, "user 1") == kept[1] + kept[3]
