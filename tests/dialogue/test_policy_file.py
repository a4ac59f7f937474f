"""A policy is used only with the features that it was trained on."""

import re

import numpy as np
import pytest

from sma import SMAError
from sma.dialogue import ConversationMemory
from sma.dialogue.models import features, inputs
from sma.dialogue.policy import SHIPPED, Policy
from sma.storage.snapshot import load_snapshot, save_snapshot


@pytest.fixture
def saved(tmp_path):
    Policy.load(SHIPPED).save(path := tmp_path / "mine.safetensors")
    return path


@pytest.fixture
def changing(monkeypatch, saved):
    """For changes to the features that are made after the policy was saved."""
    inputs.policy_inputs.cache_clear()
    yield monkeypatch
    inputs.policy_inputs.cache_clear()


def refusal(path):
    with pytest.raises(SMAError, match=re.escape(str(path))) as caught:
        ConversationMemory(encoder="hashing", policy=path)
    return str(caught.value)


@pytest.mark.parametrize(
    ("owner", "name", "value", "cause"),
    [
        (features, "_HASHED", 256, "'filter' (its feature 'hashed words' has 512 values, not 256)"),
        (
            features,
            "hashed",
            lambda text, width: len(text),
            "'hashed words' was computed differently",
        ),
        (inputs, "ANCHORS", inputs.ANCHORS[::-1], "'topics' was computed differently"),
        (inputs, "MARKER_PATTERNS", ["other"], "'markers' was computed differently"),
        (inputs, "CLAUSE_PATTERNS", [], "'relate' (its feature 'comparison' was computed"),
        (inputs, "MATCHES", ("bm25", "dense", "cover"), "'dense' in the place of 'bm25'"),
        (inputs, "MATCHES", ("dense", "tf-idf", "cover"), "'recall' (it takes the feature 'bm25',"),
        (inputs, "MATCHES", (*inputs.MATCHES, "new"), "lacks the feature 'new'"),
    ],
)
def test_changed_features_are_refused_by_name(saved, changing, owner, name, value, cause):
    changing.setattr(owner, name, value)
    assert cause in refusal(saved)
    assert cause in refusal(SHIPPED)  # Its file has only widths.


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda widths: widths | {"bind": 7}, "'bind' (it takes 7 values, not 103)"),
        (lambda widths: {"filter": widths["filter"]}, "'store' (it lacks that action)"),
        (lambda widths: {"features": {"filter": 3}}, "another kind of policy"),
    ],
)
def test_a_file_made_for_other_inputs_is_refused(tmp_path, change, cause):
    widths, state = load_snapshot(SHIPPED, "policy")
    save_snapshot(path := tmp_path / "other.safetensors", "policy", change(widths), state)
    assert cause in refusal(path)


def test_a_saved_policy_lists_its_features_and_keeps_its_weights(saved):
    (description, state), (widths, old) = (load_snapshot(p, "policy") for p in (saved, SHIPPED))
    assert {a: inputs.width_of(own) for a, own in description["features"].items()} == widths
    assert all(np.array_equal(state[name], old[name]) for name in old)
    Policy.load(saved)


def test_features_that_the_list_lacks_never_reach_the_policy():
    with pytest.raises(SMAError, match="features of bind"):
        inputs.stacked("bind", {"cosine": np.zeros((1, 103))})
