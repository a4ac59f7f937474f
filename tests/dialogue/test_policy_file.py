"""A policy's file: this version's is used, and an earlier one's gives way to the shipped policy."""

import re
from copy import deepcopy

import pytest

from sma import SMAError
from sma.dialogue import ConversationMemory
from sma.dialogue.policy import IDLES, SHIPPED, shipped_policy
from sma.storage.snapshot import load_snapshot, save_snapshot
from tests.helpers import daily


def test_a_saved_policy_is_the_one_that_decides(tmp_path):
    deaf = deepcopy(shipped_policy())
    deaf.heads["filter"].bias[IDLES] += 100
    deaf.save(path := tmp_path / "deaf.safetensors")
    for policy, facts in ((path, 0), (None, 1)):
        memory = ConversationMemory(encoder="hashing", policy=policy)
        memory.add(daily(["I work at Acme."]), "ann")
        assert len(memory.facts("ann")) == facts


@pytest.mark.parametrize("lacking", ["judge.0.weight", "anchors"])
def test_a_file_that_lacks_a_part_is_refused_by_name(tmp_path, lacking):
    parts = ({k: v for k, v in own.items() if k != lacking} for own in load_snapshot(SHIPPED, None))
    save_snapshot(path := tmp_path / "other.safetensors", "policy", *parts)
    with pytest.raises(SMAError, match=f"{re.escape(str(path))} is another kind of policy"):
        ConversationMemory(encoder="hashing", policy=path)
