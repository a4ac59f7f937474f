"""Files that a release wrote, each with what it held then."""

import json
import shutil
from pathlib import Path

import pytest

from sma import StoredMemory
from sma.dialogue import ConversationMemory
from tests.formats.make import KEY, held
from tests.helpers import daily

FORMATS = Path(__file__).parent


@pytest.mark.parametrize("name", ["1-texts", "1-table"])
def test_a_file_of_a_released_format_opens_whole_and_goes_on(tmp_path, name):
    expected = json.loads((FORMATS / f"{name}.json").read_bytes())
    with StoredMemory(shutil.copy(FORMATS / f"{name}.db", tmp_path)) as memory:
        inputs, labels = expected["inputs"], expected["labels"]
        assert memory.sizes() == expected["sizes"]
        assert memory.predict(inputs).tolist() == labels
        for (found,), episode in zip(memory.recall(inputs, k=1), expected["nearest"], strict=True):
            assert [found.id, found.text, memory.provenance(found.id)[0]] == episode[:3]
            assert found.distance == pytest.approx(episode[3], abs=1e-4)
        memory.observe(inputs, labels)
        memory.consolidate()
        assert memory.predict(inputs).tolist() == labels


@pytest.mark.parametrize(("name", "key"), [("1-talk", None), ("1-locked", KEY)])
def test_conversations_of_a_released_format_open_whole_and_go_on(tmp_path, name, key):
    path = shutil.copy(FORMATS / f"{name}.db", tmp_path)
    with ConversationMemory(path, read_only=True, key=key) as memory:
        assert held(memory) == json.loads((FORMATS / f"{name}.json").read_bytes())
    with ConversationMemory(path, key=key) as memory:
        said = daily(["I take insulin."])
        assert [memory.add(said, user) for user in ("ann", "bob")] == [["t9"], [None]]
        assert [turn.sensitive for turn in memory.turns("ann")][2:4] == [("health",), ("faith",)]
        assert memory.audit("cleo")[-1].reason == "the whole user"
