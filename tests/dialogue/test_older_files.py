"""A file from before audiences were closed and a background was marked.

The release wrote `older.db` with the text encoder: `POLICY`, and then `SAID` and `SHARED` by Ann.
"""

import shutil
from pathlib import Path

import pytest

from sma import SMAError, merge
from sma.dialogue import ConversationMemory
from tests.helpers import daily

POLICY = {
    "health": {"audiences": ["user", "clinic"]},
    "pets": {"words": ["parrot"]},
    "religion": {"words": ["chapel"], "store": "never"},
}
SAID = {
    "I love jazz.": (),
    "I have asthma.": ("health",),
    "I have a parrot.": ("pets",),
    "I'm Muslim.": ("religion",),
    "Nice weather today. I served two years behind bars. Any film tips?": ("money", "legal"),
}
SHARED = "I voted Labour."


@pytest.fixture
def path(tmp_path):
    return shutil.copy(Path(__file__).with_name("older.db"), tmp_path)


def marks(memory):
    return {turn.text: turn.sensitive for turn in memory.turns("ann")}


def shown(memory, audience):
    items = memory.turns("ann", audience=audience) + memory.facts("ann", audience=audience)
    return {item.text for item in items + memory.turns("ann", audience=audience, common=True)}


@pytest.mark.parametrize("read_only", [True, False])
def test_it_is_closed_but_for_what_its_policy_named_and_has_the_new_marks(path, read_only):
    with ConversationMemory(path, read_only=read_only) as memory:
        assert shown(memory, "shop") == set()
        assert shown(memory, "clinic") == {"I have asthma."}
        assert marks(memory) == SAID
        assert {fact.text: fact.sensitive for fact in memory.facts("ann")}["I'm Muslim."]


def test_the_new_marks_erase_nothing_and_outlast_a_change_and_a_merge(path, tmp_path):
    with ConversationMemory(path) as memory:
        assert memory.expire() == 0
        for common in (False, True):
            memory.add([{"role": "user", "content": "Hello."}], "ann", common=common)
        assert memory.add(daily(["I'm Hindu."]), "ann") == [None]
    merge([path, shutil.copy(Path(__file__).with_name("older.db"), tmp_path / "b")], tmp_path / "c")
    for file in (path, tmp_path / "c"):
        with ConversationMemory(file) as memory:
            assert marks(memory) == SAID | {"Hello.": ()}
            assert SHARED in str(memory.recall("Who voted Labour?", "bob"))


def test_a_policy_that_opens_it_keeps_the_background_closed(path):
    opening = {"everything": {"audiences": "anyone"}, "pets": POLICY["pets"]}
    with ConversationMemory(path) as memory:
        with pytest.raises(SMAError, match="politics is not for the common memory"):
            memory.set_privacy({"categories": opening})
        memory.set_privacy({"categories": opening | {"politics": {"audiences": "user,common"}}})
    with ConversationMemory(path) as memory:
        assert shown(memory, "shop") == {"I love jazz."} and marks(memory) == SAID
