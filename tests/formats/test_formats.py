"""Files that a release wrote, each with what it held then."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from sma import StoredMemory, SyntheticMemory
from sma.dialogue import ConversationMemory, RewardModel
from sma.evaluation.config import plan
from sma.evaluation.sweep import sweep
from sma.reporting.report import write_report
from sma.storage.snapshot import load_snapshot
from sma.testing import check_rule
from tests.formats.make import (
    KEY,
    PLUGINS,
    RUN,
    answers,
    arithmetic,
    decisions,
    held,
    scores,
    shaped,
)
from tests.helpers import blobs, daily

FORMATS = Path(__file__).parent


@pytest.fixture(autouse=True)
def in_the_checkout(monkeypatch):
    monkeypatch.chdir(FORMATS.parents[1])


def released(*kinds):
    return [f"{version}-{kind}" for version in (1, 2, 3) for kind in kinds]


def recorded(name):
    return json.loads((FORMATS / f"{name}.json").read_bytes())


def as_recorded(found, expected):
    """Without the keys that later releases have added."""
    if isinstance(expected, dict):
        return {key: as_recorded(found[key], own) for key, own in expected.items()}
    if isinstance(expected, list):
        return [as_recorded(*pair) for pair in zip(found, expected, strict=True)]
    return found


@pytest.mark.parametrize("name", released("texts", "table"))
def test_a_file_of_a_released_format_opens_whole_and_goes_on(tmp_path, name):
    expected = recorded(name)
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


def closed(expected):
    """As released, but that a shop is now shown nothing, and church is marked as religion."""
    expected["privacy"]["categories"]["everything"]["audiences"] = None
    for user in ("ann", "bob"):
        for item in expected[user]["items"]:
            if "church" in item["text"]:
                item["sensitive"].insert(0, "religion")
    return expected | {"shown": []}


@pytest.mark.parametrize("name", released("talk", "locked"))
def test_conversations_of_a_released_format_open_whole_and_go_on(tmp_path, name):
    key = KEY if "locked" in name else None
    path = shutil.copy(FORMATS / f"{name}.db", tmp_path)
    with ConversationMemory(path, read_only=True, key=key) as memory:
        expected = recorded(name) if name[0] == "3" else closed(recorded(name))
        assert as_recorded(held(memory), expected) == expected
    with ConversationMemory(path, key=key) as memory:
        said = daily(["I take insulin."])
        assert [memory.add(said, user) for user in ("ann", "bob")] == [["t9"], [None]]
        marks = [turn.sensitive for turn in memory.turns("ann")]
        assert marks[2:4] == [("health",), ("religion", "faith")]
        assert memory.audit("cleo")[-1].reason == "the whole user"


@pytest.mark.parametrize("name", released("vectors", "network", "images", "plugins"))
def test_a_snapshot_of_a_released_format_opens_whole_and_goes_on(name):
    memory = SyntheticMemory.load(FORMATS / f"{name}.safetensors", device="cpu", plugins=PLUGINS)
    found, expected = answers(memory, name), recorded(name)
    # Format 1 had another readout, so it must only be about as right. The queries are very noisy.
    truth = np.repeat(np.arange(6), 3)
    ours, theirs = (np.argmax(each.pop("probabilities"), 1) == truth for each in (found, expected))
    assert ours.sum() >= theirs.sum() - 1
    assert found.pop("bytes") <= expected.pop("bytes") and found == expected
    stored, state = load_snapshot(FORMATS / f"{name}.safetensors", "memory")[1], memory.state()
    for key in (key for key in stored if not key.startswith(("model.gnn.", "model.readout."))):
        now = state[f"model.{key}" if key.startswith("units.") else key]
        np.testing.assert_array_equal(now.ravel(), stored[key].ravel(), err_msg=key)
    points, labels = blobs(7, 30)
    points = shaped(points, name)
    memory.observe(points[labels == 6], ["new"] * 30)
    memory.consolidate()
    assert set(memory.predict(points[labels == 6])) == {"new"}
    assert set(memory.predict(points[labels == 0])) == {"label 0"}


def test_a_policy_of_the_current_design_decides_as_it_did():
    assert decisions(FORMATS / "3-policy.safetensors") == recorded("3-policy")


@pytest.mark.parametrize("name", ["1-policy", "2-policy"])
def test_an_older_policy_opens_and_asks_to_be_trained_again(name):
    with pytest.warns(UserWarning, match="train it again with `sma dialogue train`"):
        assert decisions(FORMATS / f"{name}.safetensors") == recorded(name)


@pytest.mark.parametrize("name", released("reward"))
def test_a_released_reward_model_scores_as_it_did(name):
    model = RewardModel.load(FORMATS / f"{name}.model.json")
    assert scores(model) == pytest.approx(recorded(name))


def test_a_released_rule_keeps_the_invariants():
    check_rule(PLUGINS[0])


@pytest.mark.parametrize("name", released("run"))
def test_released_results_make_a_report(tmp_path, name):
    shutil.copy(FORMATS / f"{name}.results.json", tmp_path / "results.json")
    page = write_report(tmp_path).read_text("utf-8")
    for run in recorded(f"{name}.results")["runs"]:
        assert f"{100 * run['final_accuracy']:.1f}" in page


def test_released_results_come_out_the_same_again(tmp_path):
    """Exactly, on a machine that rounds as the release's did. On another, a few answers differ.

    SMA itself now learns otherwise, so it must only come within the error of these 400 queries.
    """
    slack = 0 if arithmetic() == recorded("1-run")["arithmetic"] else 0.06
    config, jobs = plan(RUN | {"out": str(tmp_path)})
    for run, old in zip(sweep(jobs, config).runs, recorded("1-run.results")["runs"], strict=True):
        assert run.keys() >= old.keys()
        if run["config"]["method"] == "sma":
            assert run["final_accuracy"] > old["final_accuracy"] - 0.04
            continue
        matrices = (np.concatenate(each["accuracy_matrix"]) for each in (run, old))
        np.testing.assert_allclose(*matrices, rtol=0, atol=slack)
        assert run["state_bytes"] == pytest.approx(old["state_bytes"], rel=slack)
