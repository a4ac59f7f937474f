import os

import numpy as np
import pytest

from sma import SMAError
from sma.storage import snapshot
from sma.storage.snapshot import load_snapshot, save_snapshot
from tests.helpers import assert_same_state

STATE = {"a": np.arange(600, dtype=np.uint16).reshape(20, 30).T, "empty": np.zeros((0, 3), bool)}


@pytest.fixture
def saved(tmp_path):
    save_snapshot(tmp_path / "file", "memory", {"name": "é"}, STATE)
    return tmp_path / "file"


def test_a_failed_save_leaves_the_earlier_file_whole(saved, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(SMAError, match="No space left"):
        save_snapshot(saved, "memory", {}, {})
    description, state = load_snapshot(saved, "memory")
    assert description == {"name": "é"}
    assert_same_state(state, STATE)
    assert list(saved.parent.iterdir()) == [saved]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda content: content[:-7], "Could not read"),
        (lambda content: b"", "Could not read"),
        (lambda content: content[:-1] + b"\xff", "corrupt"),
    ],
)
def test_damage_is_named(saved, damage, message):
    saved.write_bytes(damage(saved.read_bytes()))
    with pytest.raises(SMAError, match=message):
        load_snapshot(saved, "memory")


def test_other_kinds_and_newer_formats_are_refused(saved, monkeypatch):
    with pytest.raises(SMAError, match="not a saved checkpoint"):
        load_snapshot(saved, "checkpoint")
    monkeypatch.setattr(snapshot, "FORMAT", 0)
    with pytest.raises(SMAError, match="newer version"):
        load_snapshot(saved, "memory")
