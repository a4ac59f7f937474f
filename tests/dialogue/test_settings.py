"""Settings, and parts of a user's own."""

import json
import re
import shutil
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from sma import SMAError
from sma.dialogue import ConversationMemory
from sma.dialogue.memory import store_of
from sma.dialogue.rules import DialogueSettings
from sma.dialogue.rules.statements import Distil
from sma.encoders.frozen import HashingEncoder
from sma.merging import merge
from sma.storage.state import state_bytes
from tests.helpers import daily, long_talk

ROOT = Path(__file__).parents[2]
TALK = long_talk()[:120]
JOBS = daily(["I work at Acme.", "I love jazz.", "I now work at Globex."])
RULE = """
import numpy as np

def count(context):
    context.state["turns"] = context.state.get("turns", np.zeros(100)) + len(context.bank.pending)
"""


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mine.py").write_text(RULE)


def hashing(*arguments, **options):
    return ConversationMemory(*arguments, encoder="hashing", **options)


def arrays(path, owner="ann"):
    query = "SELECT name, data FROM arrays JOIN memories ON memory = id WHERE owner = ?"
    with closing(sqlite3.connect(path)) as connection:
        return dict(connection.execute(query, [owner]))


def settings(path, owner="ann"):
    return json.loads(arrays(path, owner)["description"])["settings"]


def counted(path, owner="ann"):
    return np.frombuffer(arrays(path, owner)["rules.count.turns"])[0]


def learned(**options):
    memory = hashing(**{"budget": "32KiB"} | options)
    memory.add(TALK, "ann")
    return memory.turns("ann"), memory.facts("ann", history=True), memory.narratives("ann")


def test_the_example_of_a_rule_prints_what_it_says(capsys):
    page = (ROOT / "docs/dialogue.md").read_text()
    *_, configured, example = re.findall(r"```py\n(.*?)```", page, re.DOTALL)
    exec(example, names := {})
    assert capsys.readouterr().out.splitlines() == re.findall(r"  # (.*)", example)
    exec(configured, names)


def test_the_docs_give_every_rules_defaults():
    page = (ROOT / "docs/dialogue.md").read_text()
    for rule, own in DialogueSettings.RULES.settings_by_name([], {}).items():
        listed = ", ".join(
            f"`{name}` {str(value).lower().removesuffix('.0')}" for name, value in own.items()
        )
        assert re.search(rf"^\| `{rule}` \|.*\| {listed} \|$", page, re.MULTILINE)


@pytest.fixture(scope="module")
def usual():
    return learned()


@pytest.mark.parametrize(
    ("rule", "own"),
    [
        ("distil", {"threshold": 1}),
        ("relate", {"least_cosine": 1}),
        ("bind", {"longest_scene": 2}),
        ("settle", {"quiet_days": 999}),
        ("settle", {"characters": 0}),
        ("prune", {"share": 0.1}),
    ],
)
def test_a_rules_setting_changes_what_is_learned(usual, rule, own):
    assert learned(rule_settings={rule: own}) != usual


@pytest.mark.parametrize(("nearest", "narratives"), [(3, 1), (0, 2)])
def test_a_scene_joins_only_a_narrative_that_it_is_offered(nearest, narratives):
    memory = hashing(rule_settings={"bind": {"nearest": nearest}})
    said = [f"Amara Diallo says Project Kestrel Bridge will cost {n} dollars." for n in (400, 450)]
    memory.add(daily([*said, "Hello."]), "ann")
    assert len(memory.narratives("ann")) == narratives


@pytest.mark.parametrize("own", [{"neighbours": 1}, {"doubt": 0.9}, {"margin": 99}])
def test_a_long_history_shows_the_finer_settings_of_revision(own):
    facts = []
    for memory in (hashing(), hashing(rule_settings={"relate": own})):
        memory.add(long_talk(), "ann")
        facts.append(memory.facts("ann", history=True))
    assert facts[0] != facts[1]


def test_the_weights_of_signals_decide_what_is_forgotten():
    kept = [
        [int(turn.id[1:]) for turn in learned(budget="16KiB", forgetting=forgetting)[0]]
        for forgetting in ({}, {"signals": {"salience": 0, "recency": 99}, "chance": 0})
    ]
    assert kept[1] == list(range(kept[1][0], len(TALK) + 1)) != kept[0]
    assert len(kept[0]) < len(TALK)


@pytest.mark.parametrize(
    "options", [{"rules": []}, {"rules": ["distil"]}, {"keep_episodes": False}, {"bits": 2}]
)
def test_a_memory_with_less_still_recalls_and_can_be_edited(options):
    memory = hashing(**options)
    memory.add(JOBS, "ann")
    found = memory.recall("Globex", "ann")[0]
    assert found.text == "I now work at Globex."
    memory.edit("ann", found.id, "I now work at Fiat.")
    revised = any(fact.doubted_by or fact.until for fact in memory.facts("ann", history=True))
    assert revised == ("rules" not in options)
    memory.erase("ann", found.id)
    assert "Fiat" not in str(memory.recall("Fiat", "ann"))


def test_a_rule_runs_at_each_add_and_its_state_is_saved_and_counted():
    with hashing("m.db", extra_rules=["mine.py:count"]) as memory:
        memory.add(JOBS[:2], "ann")
        memory.add(JOBS[:1], "bob")
    with ConversationMemory("m.db", plugins=["mine.py:count"]) as memory:
        memory.add(JOBS[2:], "ann")
        current = [fact.text for fact in memory.facts("ann") if not fact.doubted_by]
        assert current == [message["content"] for message in JOBS[1:]]
        core = store_of(memory).core("ann")
    assert (counted("m.db"), counted("m.db", "bob")) == (3, 1)
    (plain := hashing()).add(JOBS, "ann")
    assert core.nbytes == state_bytes(core.state()) == store_of(plain).core("ann").nbytes + 800


def test_a_rule_given_as_an_object_reaches_the_encoder_and_has_settings():
    @dataclass
    class Nearest:
        query: str = "work"

        def __call__(self, context):
            (vector,) = context.model.embed([self.query])
            context.bank.set((context.bank.vectors() @ vector).argmax()[None], pinned=True)

    memory = hashing(extra_rules=[Nearest], rule_settings={"Nearest": {"query": "jazz"}})
    memory.add(JOBS, "ann")
    assert [turn.text for turn in memory.turns("ann") if turn.pinned] == ["I love jazz."]


def test_a_rule_that_keeps_too_much_is_refused_and_changes_nothing():
    def hoard(context):
        context.state["all"] = np.zeros(10**4 * (len(context.bank) > 1))

    memory = hashing(budget="32KiB", extra_rules=[hoard])
    memory.add(JOBS[:1], "ann")
    with pytest.raises(SMAError, match="more than the budget"):
        memory.add(JOBS[1:], "ann")
    assert len(memory.turns("ann")) == 1


def test_a_file_runs_no_code_but_a_user_can_be_erased_without_it(on_disk):
    with hashing("m.db", extra_rules=["mine.py:count"]) as memory:
        for user, text in (("ann", "I live in Quixblat."), ("bob", "I live in Oslo.")):
            for common in (False, True):
                memory.add(daily([text]), user, common=common)
    before = settings("m.db", "\tcommon")
    with ConversationMemory("m.db") as memory:
        with pytest.raises(SMAError, match=r"pass plugins=\['mine.py:count'\]"):
            memory.add(JOBS, "ann")
        memory.erase("ann")
        with pytest.raises(SMAError, match="pass plugins"):
            memory.add(JOBS, "cleo", common=True)
    assert not on_disk("quixblat")
    assert (settings("m.db", "\tcommon"), counted("m.db", "\tcommon")) == (before, 2)
    with ConversationMemory("m.db", plugins=["mine.py:count"]) as memory:
        assert [turn.text for turn in memory.turns("bob", common=True)] == ["I live in Oslo."]


@pytest.mark.parametrize("common", [False, True])
def test_other_settings_than_a_memorys_own_are_refused(common):
    with hashing("m.db", bits=6, rule_settings={"settle": {"characters": 2}}) as memory:
        memory.add(JOBS[:1], "ann", common=common)
    with hashing("m.db", bits=6) as memory:
        memory.add(JOBS[1:2], "ann", common=common)
    for other in ({"bits": 8}, {"extra_rules": ["mine.py:count"]}):
        with hashing("m.db", **other) as memory, pytest.raises(SMAError, match="cannot change"):
            memory.add(JOBS[2:], "ann", common=common)


def test_a_changed_default_alters_no_memory_that_exists(monkeypatch):
    @dataclass
    class Stricter(Distil):
        threshold: float = 1.0

    shutil.copy(ROOT / "tests/formats/1-talk.db", "old.db")
    with hashing("new.db") as memory:
        memory.add(JOBS[:1], "ann")
    monkeypatch.setitem(DialogueSettings.RULES.built_in, "distil", Stricter)
    for path in ("old.db", "new.db"):
        with ConversationMemory(
            path, encoder="hashing:64" if "old" in path else "hashing"
        ) as memory:
            for user in ("ann", "dora"):
                memory.add([{"role": "user", "content": "I live in Oslo."}], user)
            assert memory.facts("ann")[-1].text == "I live in Oslo."
            assert memory.facts("dora") == []


def test_a_released_file_gets_its_settings_written_and_sheds_the_classifiers_weights():
    shutil.copy(ROOT / "tests/formats/1-talk.db", "old.db")
    assert any(name.startswith("model.") for name in arrays("old.db"))
    with ConversationMemory("old.db") as memory:
        memory.add(JOBS, "ann")
    assert not any(name.startswith("model.") for name in arrays("old.db"))
    assert settings("old.db")["rule_settings"]["prune"] == {"share": 0.55, "slack": 0.05}


def test_a_merge_keeps_the_first_files_settings_and_rules():
    with hashing("a.db", extra_rules=["mine.py:count"], bits=5) as a, hashing("b.db") as b:
        a.add(JOBS[:2], "ann")
        b.add(JOBS[2:], "ann")
    with pytest.raises(SMAError, match="pass plugins"):
        merge(["a.db", "b.db"], "out.db")
    merge(["a.db", "b.db"], "out.db", plugins=["mine.py:count"])
    assert settings("out.db") == settings("a.db") != settings("b.db")
    assert counted("out.db") == 2


def long_vectors(texts):
    return 50 * HashingEncoder(96)(np.array(texts, dtype=object))


def test_an_encoder_of_ones_own_may_give_vectors_of_any_length():
    with ConversationMemory("m.db", encoder=long_vectors) as memory:
        memory.add(JOBS, "ann")
        memory.add(JOBS, "ann", common=True)
    with ConversationMemory("m.db", plugins=[long_vectors]) as memory:
        current = [fact.text for fact in memory.facts("ann") if not fact.doubted_by]
        assert current == [message["content"] for message in JOBS[1:]]
        assert memory.recall("jazz", "ann")[0].text == "I love jazz."
        lengths = np.linalg.norm(store_of(memory).core("ann").bank.vectors(), axis=1)
        assert lengths == pytest.approx(1, abs=0.02)
    with ConversationMemory("m.db") as memory:
        with pytest.raises(SMAError, match="pass plugins"):
            memory.recall("jazz", "ann")
        memory.erase("ann")
        assert memory.users() == []


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"gnn": "prototype"}, "gnn"),
        ({"rules": ["replay"]}, "replay"),
        ({"rule_settings": {"bind": {"nearest": -1}}}, "nearest"),
        ({"forgetting": {"signals": {"salence": 1}}}, "salence"),
        ({"plugins": "mine.py:count"}, "as a list"),
    ],
)
def test_a_bad_setting_is_named(options, cause):
    with pytest.raises(SMAError, match=cause):
        hashing(**options)


def test_a_change_that_no_word_hints_at_needs_its_own_margin():
    for margin, ends in {1: True, 99: False}.items():
        memory = ConversationMemory(rule_settings={"relate": {"unhinted_margin": margin}})
        memory.add(daily(["I live in Oslo.", "I live in Rome."]), "ann")
        assert bool(memory.facts("ann", history=True)[0].until) == ends
