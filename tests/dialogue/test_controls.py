"""Erasing, editing, pinning and exporting, and the log of it."""

import gc
import json
import shutil
import sqlite3
import weakref
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sma import SMAError, merge
from sma.dialogue import LLM, ConversationMemory
from sma.dialogue.index import hashed_terms
from sma.dialogue.text.words import stem, wording
from sma.storage.state import state_bytes
from tests.helpers import daily, long_talk

TALK = long_talk()
WORD = "quixblat"


def hashing(*arguments, **options):
    return ConversationMemory(*arguments, encoder="hashing", **options)


def chat(day, *texts):
    """A user and an assistant in turn."""
    return [
        {
            "role": ("user", "assistant")[n % 2],
            "content": text,
            "time": f"2024-03-{day:02}T10:{n:02}",
        }
        for n, text in enumerate(texts)
    ]


SECRET = chat(1, "I live in Quixblat. I love jazz.", "Quixblat is a fine town!", "Thanks.", "Bye.")


def texts(items):
    return [item.text for item in items]


def fact(memory, word, user="ann"):
    return next(each for each in memory.facts(user, history=True) if word in each.text)


@pytest.mark.parametrize("filed", [True, False])
def test_an_erased_user_leaves_no_trace(tmp_path, on_disk, in_process, caplog, filed):
    caplog.set_level(0)
    memory, user = hashing(tmp_path / "m.db" if filed else None), f"{WORD}@example.com"
    caches = stem, wording
    memory.add(TALK[:150], "bob")
    for said in (SECRET, TALK[:60], [{"role": "user", "content": "Hi", "name": "Quixblat"}]):
        memory.add(said, user)
    memory.add(daily(["The party is in Quixblat."]), user, common=True)
    memory.add(daily(["The office opens at nine."]), "bob", common=True)
    memory.consent(user, "health")
    for reader in (user, "bob"):
        assert "Quixblat" in str(memory.recall("Where is Quixblat?", reader))
    assert "Quixblat" in str(memory.narratives(user))
    assert on_disk(WORD) == filed and in_process(WORD, memory) and in_process(WORD, caches)
    bobs = memory.export("bob")["items"]

    memory.erase(user)
    assert not on_disk(WORD) and not in_process(WORD, memory, caches)
    assert WORD not in f"{caplog.text}{memory.audit()}".lower()
    with memory._store.database.transaction() as connection:
        assert WORD not in "".join(connection.iterdump()).lower()
    common = memory._store.core("\tcommon")
    assert not len(common.index.edges(hashed_terms(WORD)).texts)
    assert memory.users() == ["bob"] and memory.consents(user) == []
    assert memory.recall("Quixblat", user, private=True) == []
    assert memory.export("bob")["items"] == bobs
    assert memory.audit(user)[-1].action == "erased"
    assert memory.add(TALK[:1], user) == [None]
    assert memory.add(TALK[:1], user, anew=True) == ["t1"]


@pytest.mark.parametrize(
    "drop",
    [
        lambda held: held[0].erase("ann"),
        lambda held: held[0].erase("ann", "t1"),
        lambda held: held[0].edit("ann", "t1", "Hello."),
        lambda held: held.clear(),
    ],
    ids=["user", "item", "edit", "memory"],
)
def test_what_is_dropped_is_freed_at_once_with_no_collector(in_process, drop):
    held = [hashing(reward="shipped")]
    gc.collect()
    gc.disable()
    try:
        held[0].add(SECRET + chat(9, "What is a comet?"), "ann")
        assert held[0].recall("Quixblat", "ann") and held[0].export("ann")
        core = held[0]._store.core("ann")
        parts = [weakref.ref(part) for part in (core, core.bank, core.graph.nodes, core.index)]
        del core
        drop(held)
        assert [part() for part in parts] == [None] * 4
        gc.set_debug(gc.DEBUG_SAVEALL)
        gc.collect()
        assert not in_process(WORD, gc.garbage)
    finally:
        gc.set_debug(0)
        gc.garbage.clear()
        gc.enable()


def test_another_program_finds_the_user_gone_and_logs_no_name(tmp_path, on_disk):
    with hashing(path := tmp_path / "m.db") as one, hashing(path) as other:
        one.add(SECRET, WORD)
        with closing(sqlite3.connect(path)) as writer:
            writer.execute("BEGIN IMMEDIATE")
            assert other.recall("jazz", WORD)  # Its line has to wait.
        one.erase(WORD)
        assert other.recall("jazz", WORD) == []
    assert "recalled" in [event.action for event in hashing(path).audit(WORD)]
    assert not on_disk(WORD)


@pytest.mark.parametrize(
    ("choose", "left"),
    [
        (lambda m: fact(m, "Quixblat").id, ["I love jazz.", "Thanks.", "Bye."]),
        (lambda m: "t1", ["Thanks.", "Bye."]),
        (lambda m: m.narratives("ann")[0].id, []),
    ],
    ids=["fact", "turn", "narrative"],
)
def test_an_erased_item_takes_along_what_was_made_from_it(tmp_path, on_disk, choose, left):
    with hashing(tmp_path / "m.db") as memory:
        memory.add(SECRET + chat(9, "What is a comet?"), "ann")
        assert "Quixblat" in memory.narratives("ann")[0].characters
        memory.erase("ann", choose(memory))
        assert texts(memory.turns("ann")) == [*left, "What is a comet?"]
        assert texts(memory.facts("ann")) == left[:-2]
        assert not on_disk(WORD)


def test_what_an_llm_wrote_from_an_erased_sentence_goes_too(tmp_path, on_disk, monkeypatch):
    monkeypatch.setattr(LLM, "_reply", lambda *_: "Loves jazz in Quixblat.")
    with hashing(tmp_path / "m.db", llm=LLM("http://localhost", "none")) as memory:
        memory.add(SECRET + chat(9, "What is a comet?"), "ann")
        assert texts(memory.facts("ann"))[1] == memory.narratives("ann")[0].headline
        memory.erase("ann", memory.facts("ann")[0].id)
        assert texts(memory.facts("ann")) == ["I love jazz."]
        assert not on_disk(WORD)


def test_a_repeated_fact_is_erased_everywhere_and_what_it_ended_holds_again():
    memory = ConversationMemory()
    memory.add(daily(["I work at Acme.", *["I now work at Globex."] * 2]), "ann")
    (current,) = memory.facts("ann")
    memory.erase("ann", current.id)
    assert texts(memory.facts("ann")) == texts(memory.turns("ann")) == ["I work at Acme."]


def test_an_edit_changes_the_fact_its_turn_and_what_it_ends(tmp_path, on_disk):
    eager = {"relate": {"margin": 0, "unhinted_margin": 0}}
    with ConversationMemory(tmp_path / "m.db", rule_settings=eager) as memory:
        memory.add(
            [*chat(1, "I live in Oslo."), *chat(2, SECRET[0]["content"], "Quixblat!")], "ann"
        )
        before = fact(memory, "Quixblat")
        assert fact(memory, "Oslo").until
        memory.edit("ann", before.id, "I play the cello.")
        after = memory.view("ann", before.id)
        assert (after.text, after.time) == ("I play the cello.", before.time)
        assert texts(memory.turns("ann")) == ["I live in Oslo.", "I play the cello. I love jazz."]
        assert not fact(memory, "Oslo").until and not on_disk(WORD)
        memory.edit("ann", "t2", "I live in Rome. I love jazz.")
        assert set(texts(memory.facts("ann"))) == {"I live in Rome.", "I love jazz."}
        assert "Rome" in memory.recall("Which city is my home?", "ann")[0].text


def test_an_erased_fact_leaves_its_repeats_and_revives_nothing_else():
    memory, again = ConversationMemory(), "I have asthma."
    same_day = ("I joined Globex yesterday.", "I love jazz.", again)
    memory.add(daily(["I work at Acme."]), "ann")
    memory.add(
        [{"role": "user", "content": text, "time": "2025-06-03"} for text in same_day], "ann"
    )
    memory.recall("asthma", "ann")
    memory.add([{"role": "user", "content": again}], "ann")
    memory.erase("ann", [fact(memory, word).id for word in ("jazz", "asthma")])
    assert texts(memory.turns("ann")) == ["I work at Acme.", same_day[0]]
    assert texts(memory.facts("ann")) == [same_day[0]]
    memory.edit("ann", "t2", f"It is not true that {same_day[0]}")
    assert same_day[0] not in texts(memory.facts("ann", history=True))


def test_a_late_or_indirect_reply_goes_if_it_repeats_the_secret():
    roles, minutes = ("user", "user", "assistant", "assistant"), (0, 1, 90, 91)
    said = ("I live in Quixblat.", "Got that?", "Quixblat it is.", "Anything else?")
    memory, rows = hashing(), zip(roles, said, minutes, strict=True)
    first, *_ = memory.add(
        [{"role": r, "content": c, "time": 1e9 + 60 * m} for r, c, m in rows], "ann"
    )
    memory.erase("ann", first)
    assert texts(memory.turns("ann")) == ["Got that?", "Anything else?"]


def test_an_erasure_that_fails_says_so_and_none_is_not_everything(tmp_path):
    memory = hashing(path := tmp_path / "m.db", wait=0)
    memory.add(SECRET, "ann")
    with memory, closing(sqlite3.connect(path)) as other:
        with pytest.raises(SMAError, match="leave out the ids"):
            memory.erase("ann", None)
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(SMAError, match=r"^Another program has been writing"):
            memory.erase("ann")
        assert len(memory.turns("ann")) == 4


def test_the_name_of_a_writer_whose_notes_were_forgotten_is_erased(tmp_path, on_disk):
    with hashing(tmp_path / "m.db", "16KiB") as memory:
        memory.add([{"role": "user", "content": "Hi", "time": "2001-01-01"}], WORD, common=True)
        memory.add(TALK, "bob", common=True)
        assert memory.export(WORD)["items"] == []
        memory.erase(WORD)
        assert not on_disk(WORD)


@pytest.mark.slow
def test_pinned_items_outlast_a_tight_budget_and_cannot_fill_it():
    survivors = []
    for pin in (False, True):
        memory = hashing(budget="24KiB")
        memory.add(chat(1, "What is a comet?", "Ice.", "I live in Quixblat."), "ann")
        memory.pin("ann", ["t2", fact(memory, "Quixblat").id], pinned=pin)
        memory.add(TALK, "ann")
        items = memory.export("ann")["items"]
        survivors.append(
            [(i["text"], i["pinned"]) for i in items if i["sources"][0] in ("t1", "t2", "t3")]
        )
    assert survivors[1] == [("Ice.", True), ("I live in Quixblat.", True)]
    assert len(survivors[0]) < 2
    with pytest.raises(SMAError, match="too small"):
        memory.pin("ann")
    with pytest.raises(SMAError, match="too small"):
        memory.edit("ann", "t2", "ice " * 1300)
    assert sum(turn.pinned for turn in memory.turns("ann")) == 1


def test_an_export_is_json_and_can_be_added_again():
    memory, other = hashing(), hashing()
    memory.add(TALK[:40], "ann")
    content = json.loads(json.dumps(memory.export("ann")))
    other.add(content["messages"], "ann")
    assert other.facts("ann") == memory.facts("ann") != []
    assert [item["id"] for item in memory.export("ann", ["t3"])["items"]] == ["t3"]


def test_the_log_says_what_happened_and_why_without_a_word_of_it():
    memory = ConversationMemory()
    for said in daily(["I work at Quixblat.", "I now work at Acme."]):
        memory.add([said], "ann")
    old, new = (each.id for each in memory.facts("ann", history=True))
    memory.set_privacy({"categories": {"everything": {"audiences": "anyone"}}})
    memory.recall("Acme", "ann", audience="Boss")
    memory.erase("ann", "t2")
    log = [(event.action, event.items, event.reason) for event in memory.audit("ann")]
    assert log[:3] + log[4:] == [
        ("stored", ("t1", old), "a message was added"),
        ("stored", ("t2", new), "a message was added"),
        ("changed", (old,), "a later fact ended it"),
        ("changed", (old,), "it holds again"),
        ("erased", ("t2", new), "the user asked"),
    ]
    assert log[3][::2] == ("recalled", "a query for boss")
    assert memory.audit("bob") == memory.audit(since="2999-01-01") == []


@pytest.mark.parametrize(
    "act",
    [
        lambda m: m.erase("ann", ["t1", "t99"]),
        lambda m: m.erase("bob", "t1"),
        lambda m: m.edit("bob", "ct1", "Mine now."),
        lambda m: m.view("bob", "t1"),
        lambda m: m.pin("ann", 1),
    ],
)
def test_an_id_that_is_not_the_users_is_refused_and_changes_nothing(act):
    memory = hashing()
    memory.add(SECRET, "ann")
    memory.add(SECRET[:1], "ann", common=True)
    before = memory.export("ann")["items"]
    with pytest.raises(SMAError, match="has no item"):
        act(memory)
    memory.erase("ann", [])
    assert memory.export("ann")["items"] == before


@given(
    st.lists(
        st.tuples(st.sampled_from(["erase", "edit", "pin", "add"]), st.integers(0, 999)),
        min_size=3,
        max_size=5,
    )
)
@pytest.mark.slow
def test_any_controls_leave_a_sound_memory_that_its_file_gives_back(steps):
    memory, heard = hashing(budget="16KiB"), 80
    memory.add(TALK[:heard], "ann")
    for action, number in steps:
        items = memory.export("ann")["items"]
        chosen = items[number % len(items)]["id"]
        if action == "add":
            memory.add(TALK[heard : (heard := heard + 10)], "ann")
        else:
            getattr(memory, action)("ann", chosen, *["I live in Rome."] * (action == "edit"))
    core = memory._store.core("ann")
    nodes, edges = core.graph.nodes, core.graph.edges
    assert core.nbytes == state_bytes(core.state()) <= 16 * 1024
    linked = [*edges["source"], *edges["target"], *nodes["narrative"], *core.bank["concept"]]
    assert set(linked) <= {0, *nodes["id"]}
    before = memory.recall("Where do I live?", "ann"), memory.narratives("ann")
    memory._store.release("ann")
    assert (memory.recall("Where do I live?", "ann"), memory.narratives("ann")) == before


@pytest.mark.parametrize("time", [1.7e9 + 0.5, "2023-01-01", None])
@pytest.mark.parametrize("edited", [False, True])
def test_a_fact_that_outlived_its_turn_stays_erased_in_a_merge(tmp_path, time, edited):
    said = [{"role": "user", "content": "I live in Zermatt and I work at Acme.", "time": time}]
    ours, older, merged = (tmp_path / name for name in ("ours.db", "older.db", "merged.db"))
    oldest_first = {"signals": {"salience": 0, "working": 0, "recency": 10}}
    with ConversationMemory(ours, "24KiB", encoder="hashing:64", forgetting=oldest_first) as memory:
        memory.add(said, "ann")
        fact = memory.facts("ann")[0]
    shutil.copy(ours, older)
    with ConversationMemory(ours) as memory:
        memory.pin("ann", [each.id for each in memory.facts("ann")])
        memory.add([{"role": "user", "content": f"Line {n}? " * 20} for n in range(200)], "ann")
        assert "t1" not in [turn.id for turn in memory.turns("ann")]
        if edited:
            memory.edit("ann", fact.id, "I live in Rome.")
        memory.erase("ann", fact.id)
        if time:
            assert memory.add(said, "ann") == [None]
    merge([older, ours], merged, budget=None)
    with ConversationMemory(merged) as memory:
        assert "I work at Acme." in [fact.text for fact in memory.facts("ann")]
        assert "Zermatt" not in str(memory.export("ann"))


def test_the_log_of_an_edit_has_the_id_that_was_given():
    memory = hashing()
    memory.add(daily(["I love jazz.", "I love jazz."]), "ann")
    assert memory.view("ann", "f1").id != "f1"  # A repeated fact shows the id of its latest.
    memory.edit("ann", "f1", "I love opera.")
    assert [event.items for event in memory.audit() if event.action == "changed"] == [("f1",)]
