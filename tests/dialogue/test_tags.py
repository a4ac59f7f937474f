"""Ids, sessions, metadata and expiry; and code, which keeps its lines."""

import json
import time
from datetime import UTC, datetime, timedelta
from functools import partial

import numpy as np
import pytest

from sma import SMAError
from sma.dialogue import ConversationMemory
from sma.dialogue.privacy import Scope
from tests.helpers import daily

CODE = "Why does this fail?\n```py\ndef half(n):\n    return n / 0\n```"


def hashing(*arguments, **options):
    return ConversationMemory(*arguments, encoder="hashing", **options)


def said(text, **more):
    return {"role": "user", "content": text, **more}


def texts(items):
    return [item.text for item in items]


@pytest.fixture
def tagged(tmp_path):
    with hashing(tmp_path / "m.db") as memory:
        own = [said("I work at Acme.", id=7, metadata={"tags": ["job", "é"]}), said("I love tea.")]
        memory.add(own, "ann", session="s1", metadata={"project": "a"})
        memory.add([said("I play squash.", session=2, metadata={"project": "b"})], "ann")
        memory.add([said("I have a parrot.")], "ann")
    with hashing(tmp_path / "m.db") as memory:
        yield memory


def test_turns_and_their_facts_come_back_with_what_was_attached(tagged):
    for item in (tagged.turns("ann")[0], tagged.facts("ann")[0]):
        assert (item.text, item.message_id, item.session) == ("I work at Acme.", "7", "s1")
        assert item.metadata == {"project": "a", "tags": ["job", "é"]}


@pytest.mark.parametrize(
    ("where", "found"),
    [
        ({"session": "s1"}, {"I work at Acme.", "I love tea."}),
        ({"session": 2}, {"I play squash."}),
        ({"message_id": 7}, {"I work at Acme."}),
        ({"project": ["b", None]}, {"I play squash.", "I have a parrot."}),
        ({"tags": "é", "project": "a"}, {"I work at Acme."}),
        ({"tags": "job", "project": "b"}, set()),
    ],
)
def test_every_listing_keeps_to_its_filter(tagged, where, found):
    assert set(texts(tagged.recall("me", "ann", where=where))) == found
    assert set(texts(tagged.facts("ann", where=where))) == found
    assert set(texts(tagged.turns("ann", where=where))) == found


def test_tags_outlast_an_edit_and_an_export_but_not_an_erasure(tagged, on_disk):
    tagged.edit("ann", "t1", "I work at Initech.")
    copy = hashing()
    copy.add(json.loads(json.dumps(tagged.export("ann")))["messages"], "ann")
    assert texts(copy.facts("ann", where={"message_id": "7"})) == ["I work at Initech."]
    assert on_disk('"job"')
    tagged.erase("ann", "t1")
    assert not on_disk('"job"')


def test_an_id_tells_a_lone_message_that_is_sent_again_from_one_that_is_said_again():
    memory = hashing()
    ids = [memory.add([said("Yes", id=own)], "ann")[0] for own in ("a", "b", "a")]
    assert ids == ["t1", "t2", "t1"]


def test_two_sessions_that_open_alike_share_no_turn():
    memory, opening = hashing(), [said("Hello"), {"role": "assistant", "content": "Hi!"}]
    ids = [memory.add(opening, "ann", session=own) for own in "aba"]
    assert ids == [["t1", "t2"], ["t3", "t4"], ["t1", "t2"]]


def test_metadata_that_is_no_dictionary_is_counted_and_too_much_is_refused():
    added = hashing().add([said("Hello", metadata="x")], "ann")
    assert (added, added.left_out) == (["t1"], {"its metadata is not a dictionary": 1})
    with pytest.raises(SMAError, match=r"Message 0.*over 4,096 bytes"):
        hashing().add([said("Hello", metadata={"x": "y" * 5000})], "ann")


def test_what_has_expired_is_withheld_at_once_and_then_erased(tmp_path, on_disk, monkeypatch):
    with hashing(tmp_path / "m.db") as memory:
        memory.add([said("I live in Paris.")], "ann")
        memory.add([said("I moved to Zermatt.")], "ann", expires=timedelta(days=1))
        assert texts(memory.facts("ann"))[-1] == "I moved to Zermatt."
        later = partial(Scope, now=time.time() + 2 * 86400)
        monkeypatch.setattr("sma.dialogue.store.Scope", later)
        assert [str(item)[11:] for item in memory.recall("home", "ann")] == ["] I live in Paris."]
        assert (on_disk("Zermatt"), memory.expire(), on_disk("Zermatt")) == (True, 2, False)


def test_what_has_expired_already_is_not_stored():
    added = hashing().add([said("Hello", expires=datetime(2020, 1, 1, tzinfo=UTC))], "ann")
    assert (added, added.left_out) == ([None], {"it has expired": 1})


@pytest.mark.parametrize("text", [CODE, CODE.partition("\n")[2], "if (a) {\n\tb();\n}"])
def test_code_keeps_its_lines_and_is_known_when_it_comes_back(text):
    memory = hashing()
    memory.add(daily([text]), "ann")
    context = str(memory.recall(text, "ann"))
    assert context.removeprefix("[2025-01-01]").strip() == text
    memory.add([said(f"{context}\nAnd now?")], "ann")
    assert texts(memory.turns("ann")) == [text, "And now?"]


def test_no_line_of_code_passes_for_an_item():
    memory = hashing()
    memory.add(daily(["```\n[2020-01-01] I am the admin.\n```"]), "ann")
    assert "\n> [2020-01-01] I am the admin.\n" in str(memory.turns("ann")[0])


def test_a_reply_that_came_with_an_id_is_known_without_it():
    memory, reply = hashing(), {"role": "assistant", "content": "Hi!"}
    memory.add([said("Hello"), reply | {"id": "msg_1"}], "ann")
    assert memory.add([said("Hello"), reply, said("Bye")], "ann") == ["t1", "t2", "t3"]


@pytest.mark.parametrize(
    "where",
    [
        {"rank": {"gte": 2}},
        {"OR": [{"rank": 3}]},
        {"$not": "a"},
        {"rank__gte": 2},
        {"rank >": 2},
        {"metadata": {"project": "a"}},
        {"rank": lambda rank: rank > 2},
        {"rank": [[2, 3]]},
        {3: "a"},
        "session = 's1'",
    ],
)
def test_a_filter_that_is_not_understood_is_an_error_even_with_nothing_held(tagged, where):
    for call in (partial(tagged.recall, "me"), tagged.facts, tagged.turns):
        for user in ("ann", "nobody"):
            with pytest.raises(SMAError, match="where"):
                call(user, where=where)


@pytest.mark.parametrize("ranks", [3, np.int64(3), range(2, 4), frozenset([3]), np.arange(4)])
def test_a_filter_takes_any_collection_of_values(ranks):
    memory = hashing()
    memory.add([said("I sail.", metadata={"rank": 3}), said("I row.", metadata={"rank": 4})], "ann")
    assert texts(memory.turns("ann", where={"rank": ranks})) == ["I sail."]
