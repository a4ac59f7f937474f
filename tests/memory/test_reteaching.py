import shutil

import numpy as np
import pytest

from sma import SMAError, StoredMemory, SyntheticMemory, merge
from tests.helpers import assert_same_state, blobs

TEXTS = [f"{verb} my {thing}" for verb in ("pay", "block") for thing in ("card", "loan", "bill")]
VERBS = [text.split()[0] for text in TEXTS]


@pytest.mark.parametrize(("width", "budget"), [(2, "1MiB"), (32, "1MiB"), (256, "44kB")])
def test_rows_that_are_taught_again_take_their_new_labels(width, budget):
    points, labels = blobs(4, 150, width, noise=0.1 if width == 2 else 1)
    # With no gists, a tight budget fades the rows to 1 bit, and they must still be known again.
    memory, again = SyntheticMemory(budget, forgetting={"gists": False}), np.arange(0, 600, 30)
    ids = memory.observe(points, labels)
    bank, before = memory._engine.bank, memory.predict(points)
    assert budget == "1MiB" or (bank["bits"][again] == 1).any()
    new = (labels[again] + 1 + np.arange(20) % 3) % 4
    memory.observe(points[again], new)
    assert not np.isin(
        ids[again], [e.id for own in memory.recall(points[again]) for e in own]
    ).any()
    assert budget != "1MiB" or (memory.sizes()["episodes"], memory.sizes()["set_aside"]) == (
        620,
        20,
    )
    for _ in range(2):
        after = memory.predict(points)
        np.testing.assert_array_equal(after[again], new)
        assert np.delete(after == before, again).mean() > 0.95
        memory.consolidate()


def test_a_text_takes_its_latest_label_in_a_stored_memory(tmp_path):
    with StoredMemory(tmp_path / "m.db", encoder="hashing") as memory:
        memory.observe(TEXTS, VERBS)
        memory.consolidate()
    for corrections, label in enumerate(("new", "block", "pay"), 1):
        with StoredMemory(tmp_path / "m.db") as memory:
            memory.observe(TEXTS[:1], [label])
        with StoredMemory(tmp_path / "m.db") as memory:
            assert memory.predict(TEXTS).tolist() == [label, *VERBS[1:]]
            assert memory.explain(TEXTS[:1])[0][0].label == label
            assert memory.recall(TEXTS[:1], k=1)[0][0].label == label
            assert memory.sizes()["episodes"] == 6 + corrections
            assert set(memory.labels) == {label, *VERBS}
            assert memory.predict_proba(TEXTS).shape == (6, len(memory.labels))


def test_a_pinned_label_yields_only_to_a_pinned_one():
    memory = SyntheticMemory(encoder="hashing")
    memory.observe(TEXTS, VERBS, pinned=True)
    memory.observe(TEXTS[:1], ["block"])
    assert memory.predict(TEXTS[:1]).tolist() == ["pay"]
    memory.observe(TEXTS[:1], ["block"], pinned=True)
    assert memory.predict(TEXTS[:1]).tolist() == ["block"]


def test_a_whole_file_may_be_taught_again_with_a_few_labels_put_right():
    points, labels = blobs(3)
    memory, right = SyntheticMemory(), labels.copy()
    right[:3] = 2
    for given in (labels, labels, right):
        memory.observe(points, given)
    np.testing.assert_array_equal(memory.predict(points), right)


def test_a_file_that_has_grown_may_be_taught_again_with_a_few_labels_put_right():
    points, labels = blobs(4)
    memory, right = SyntheticMemory(), labels.copy()
    right[:3] = 2
    memory.observe(points[:80], labels[:80])
    memory.observe(points, right)
    np.testing.assert_array_equal(memory.predict(points), right)


def test_repeats_that_are_scattered_over_small_batches_are_votes():
    random = np.random.default_rng(0)
    rows = random.integers(0, 3, (900, 6)).astype(float)
    labels = (rows[:, 0] + random.normal(size=900) > 1).astype(int)
    memory = SyntheticMemory(rules=["abstract"])
    for batch in np.split(np.arange(900), 75):
        memory.observe(rows[batch], labels[batch])
    assert memory.sizes().get("set_aside", 0) < 15


@pytest.mark.parametrize("batch", [1, 50])
def test_in_a_discrete_table_the_majority_of_equal_rows_wins(batch):
    random = np.random.default_rng(0)
    rows = random.integers(0, 2, (200, 2)).astype(float)
    labels = (rows[:, 0] > 0) ^ (random.random(200) < 0.15)
    memory = SyntheticMemory()
    for start in range(0, 200, batch):
        memory.observe(rows[start : start + batch], 1 * labels[start : start + batch])
    memory.observe([[1.0, 1.0]], [0])
    assert memory.sizes()["episodes"] == 201
    assert memory.predict([[1.0, 1.0], [1, 0], [0, 1]]).tolist() == [1, 1, 0]


def shops(count, seed=0):
    """Texts that repeat, each with one label 7 times in 10 and with another otherwise."""
    random = np.random.default_rng(seed)
    names = np.random.default_rng(99).choice([*"abcdefghijklmnop"], (60, 7))
    which = random.integers(0, 60, count)
    usual = which % 4
    return (
        ["".join(names[shop]) for shop in which],
        (usual + (random.random(count) > 0.7)) % 4,
        usual,
    )


def assert_split_70_to_30(memory):
    texts, _, usual = shops(300, seed=9)
    assert (memory.predict(texts) == usual).mean() > 0.8
    assert memory.predict_proba(texts).max(1).mean() == pytest.approx(0.7, abs=0.12)


@pytest.mark.parametrize("batch", [1, 16, 400])
def test_texts_that_repeat_with_split_labels_all_count(batch):
    texts, labels, _ = shops(1200)
    memory = SyntheticMemory(encoder="hashing:64")
    for start in range(0, 1200, batch):
        memory.observe(texts[start : start + batch], labels[start : start + batch])
    memory.consolidate()
    assert memory.sizes()["episodes"] == 1200
    assert memory.sizes().get("set_aside", 0) < 12
    assert_split_70_to_30(memory)


def test_a_single_correction_takes_effect_where_repeats_are_ordinary():
    texts, labels, _ = shops(600)
    memory = SyntheticMemory(encoder="hashing:64")
    memory.observe(texts, labels)
    memory.observe(["a new shop"], [0])
    memory.observe(["a new shop"], [1])
    memory.observe(texts[:1], [7])
    assert memory.predict(["a new shop", texts[0]]).tolist() == [1, 7]


def test_a_correction_settles_an_input_that_had_two_labels():
    memory = SyntheticMemory(encoder="hashing")
    memory.observe([*TEXTS, TEXTS[0], TEXTS[0]], [*VERBS, "pay", "block"])
    memory.observe(TEXTS[:1], ["block"])
    assert memory.predict(TEXTS).tolist() == ["block", *VERBS[1:]]


def test_a_merge_keeps_honest_repeats(tmp_path):
    for seed in (0, 1):
        with StoredMemory(tmp_path / f"{seed}.db", encoder="hashing:64") as memory:
            memory.observe(*shops(600, seed)[:2])
    report = merge([tmp_path / "0.db", tmp_path / "1.db"], tmp_path / "both.db")
    with StoredMemory(tmp_path / "both.db") as memory:
        assert (memory.sizes()["episodes"], report.conflicts) == (1200, [])
        assert_split_70_to_30(memory)


@pytest.mark.parametrize("order", [1, -1])
def test_a_merge_with_an_older_copy_keeps_a_correction_and_each_row_once(tmp_path, order):
    texts, labels, _ = shops(300)
    files = [tmp_path / "now.db", tmp_path / "copy.db"]
    with StoredMemory(files[0], encoder="hashing:64") as memory:
        memory.observe(texts, labels)
    shutil.copy(*files)
    with StoredMemory(files[0]) as memory:
        memory.observe(texts[:1], [7])
    merge(files[::order], tmp_path / "both.db")
    with StoredMemory(tmp_path / "both.db") as memory:
        assert (memory.sizes()["episodes"], memory.predict(texts[:1])[0]) == (301, 7)


@pytest.mark.parametrize(("first", "settings"), [(None, {}), (VERBS, {"reteach": False})])
def test_nothing_is_set_aside_without_a_rival_label_or_the_setting(first, settings):
    memory = SyntheticMemory(encoder="hashing", **settings)
    memory.observe(TEXTS, first)
    memory.observe(TEXTS, VERBS[::-1])
    assert memory.sizes()["episodes"] == 12 and "set_aside" not in memory.sizes()


@pytest.mark.parametrize("width", [16, 160])
@pytest.mark.parametrize(
    ("changes", "names"),
    [({"a": "z"}, "zbc"), ({"a": "b", "b": "a"}, "bac"), ({"a": "c"}, "cbc"), ({}, "abc")],
)
def test_labels_are_renamed_swapped_and_joined(width, changes, names):
    points, labels = blobs(3, width=width)
    memory = SyntheticMemory(period=50)
    memory.observe(points, np.array([*"abc"])[labels])
    memory.rename(changes)
    assert memory.labels == [*dict.fromkeys(names)]
    for _ in range(2):
        np.testing.assert_array_equal(memory.predict(points), np.array([*names])[labels])
        memory.consolidate()


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({0: "x", 7: "y"}, "no label 7"),
        ({0: None}, "[Ll]abel"),
        ({0: ""}, "empty"),
        ([0, 1], "dictionary"),
        ({0: "x" * 50_000}, "too small"),
    ],
)
def test_a_bad_rename_changes_nothing(changes, cause):
    memory = SyntheticMemory("64kB")
    memory.observe(*blobs(3))
    before = memory.state()
    with pytest.raises(SMAError, match=cause):
        memory.rename(changes)
    assert_same_state(memory.state(), before)


@pytest.mark.parametrize("width", [2, 8, 384])
def test_a_correction_among_the_first_rows_outlasts_the_changes_of_units(width):
    points, labels = blobs(3, 20, width, noise=0.2)
    points = points * np.logspace(-2, 2, width)
    memory, order = SyntheticMemory(), np.arange(60).reshape(3, 20).T.reshape(60, 1)
    for step, row in enumerate(order):
        memory.observe(points[row], labels[row])
        if step == 2:
            memory.observe(points[20:21], [2])
    assert memory.predict(points[20:21]).tolist() == [2]
