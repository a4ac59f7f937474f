import numpy as np
import pytest
from scipy.stats import chi2_contingency

from sma import SyntheticMemory
from sma.consolidation import RULES
from sma.consolidation.reconsolidate import rise
from tests.helpers import assert_same_state


def idle(context):
    """It holds the rule's place, from which the others get their seeds."""


WITHOUT = [idle, *[*RULES][1:]]


def clusters(count, width=24, labels=6, noise=0.7, seed=0):
    random = np.random.default_rng(seed)
    which = random.integers(0, labels, count)
    centres = np.random.default_rng(99).normal(size=(labels, width))
    return centres[which] + noise * random.normal(size=(count, width)), which


def swapped(labels):
    return np.where(labels < 2, 1 - labels, labels)


def taught(points, labels, budget="1MiB", **settings):
    memory = SyntheticMemory(budget, **settings)
    for start in range(0, len(labels), 64):
        memory.observe(points[start : start + 64], labels[start : start + 64])
    return memory


def test_the_rise_is_the_g_test_at_the_best_cut():
    before, since = np.array([0, 1, 0, 0, 0, 0.0]), np.array([0, 0, 1, 1, 0, 1, 1.0])
    gains = rise(before, since)
    table = [[1, 7], [4, 1]]
    assert gains.argmax() == 2
    expected = chi2_contingency(table, correction=False, lambda_="log-likelihood").statistic
    assert 2 * gains[2] == pytest.approx(expected)
    assert not rise(np.ones(5), np.zeros(5)).any()


@pytest.mark.parametrize(
    ("width", "budget", "seed"),
    [(8, "1MiB", 0), (24, "24kB", 0), *((160, "60kB", seed) for seed in range(3))],
)
def test_two_labels_that_swap_are_learned_anew(width, budget, seed):
    points, labels = clusters(1800, width, noise=0.5, seed=seed)
    given = np.concatenate([labels[:1200], swapped(labels[1200:])])
    memory = taught(points[:1500], given[:1500], budget)
    assert (memory.predict(points[1500:]) == given[1500:]).mean() > 0.95
    assert memory.sizes()["reconsolidate.reopened"] >= 2


def test_a_swap_in_wide_vectors_is_found_after_many_new_kinds_of_input():
    points, labels = clusters(6000, 160)
    for start in range(0, 4200, 600):
        columns = np.random.default_rng(start).permutation(160)
        points[start : start + 600] = points[start : start + 600, columns]
    given = np.concatenate([labels[:5400], swapped(labels[5400:])])
    assert "reconsolidate.reopened" not in taught(points[:5400], given[:5400]).sizes()
    memory = taught(points[:5700], given[:5700])
    assert (memory.predict(points[5700:]) == given[5700:]).mean() > 0.95


def set_aside(memory, points):
    """Of each point's own episode, whether it is."""
    return np.array([found.set_aside for (found,) in memory.recall(points, k=1)])


@pytest.mark.parametrize("in_order", [False, True])
def test_what_a_file_contradicts_is_set_aside_unless_it_is_pinned(in_order):
    points, labels = clusters(1400, noise=1.2)
    later = 1000 + (np.argsort(labels[1000:]) if in_order else np.arange(400))
    memory = SyntheticMemory()
    memory.observe(points[:20], labels[:20], pinned=True)
    memory.observe(points[20:1000], labels[20:1000])
    memory.observe(points[later], swapped(labels[later]))
    expected = (labels < 2) & (np.arange(1400) >= 20) & (np.arange(1400) < 1000)
    np.testing.assert_array_equal(set_aside(memory, points), expected)
    assert (memory.sizes()["episodes"], memory.sizes()["set_aside"]) == (1400, expected.sum())
    concepts = [count for _, count in memory.graph().nodes(data="examples") if count]
    assert sum(concepts) <= 1400 - expected.sum()


@pytest.mark.parametrize("earlier", [600, 1000, 2000])
@pytest.mark.parametrize("later", [100, 300])
def test_one_later_batch_is_enough_wherever_it_falls(earlier, later):
    points, labels = clusters(earlier + later + 200, labels=3)
    memory = SyntheticMemory()
    memory.observe(points[:earlier], labels[:earlier])
    memory.observe(points[earlier:-200], swapped(labels[earlier:-200]))
    assert (memory.predict(points[-200:]) == swapped(labels[-200:])).mean() > 0.95


def test_a_meaning_that_recurs_brings_its_episodes_back():
    points, labels = clusters(2200)
    given = np.concatenate([labels[:1000], swapped(labels[1000:1800]), labels[1800:]])
    memory = taught(points, given)
    aside = set_aside(memory, points)
    assert not aside[:950].any()
    assert aside[1050:1750][labels[1050:1750] < 2].all()
    asked, truth = clusters(300, seed=1)
    assert (memory.predict(asked) == truth).mean() > 0.97
    memory.consolidate()
    concepts = [count for _, count in memory.graph().nodes(data="examples") if count]
    assert sum(concepts) == 2200 - aside.sum()


def test_what_is_set_aside_goes_first_and_only_when_the_budget_is_full():
    points, labels = clusters(4000)
    given = np.concatenate([labels[:900], swapped(labels[900:])])
    memory, was_full = taught(points[:1280], given[:1280], "64kB"), False
    at_first = memory.sizes()["set_aside"]
    for start in range(1280, 4000, 16):
        memory.observe(points[start : start + 16], given[start : start + 16])
        sizes = memory.sizes()
        if "set_aside" not in sizes:
            break
        was_full |= memory.nbytes > 62_000
        assert sizes["episodes"] - sizes["set_aside"] == start + 16 - at_first
        assert sizes["set_aside"] == at_first or was_full
    assert was_full and "set_aside" not in sizes


def test_the_order_within_one_batch_shows_no_change():
    points, labels = clusters(1500)
    memory = SyntheticMemory()
    memory.observe(points[:1400], np.concatenate([labels[:800], swapped(labels[800:1400])]))
    memory.consolidate()
    memory.observe(points[1400:], labels[1400:])
    assert "set_aside" not in memory.sizes()


def test_nor_does_the_order_within_a_short_file_that_is_then_consolidated():
    points, labels = clusters(1000, width=8, labels=2)
    memory = SyntheticMemory()
    memory.observe(points[:800], labels[:800])
    memory.observe(points[800:], np.concatenate([labels[800:930], swapped(labels[930:])]))
    memory.consolidate()
    assert "set_aside" not in memory.sizes()


def stationary(shape, random, count=1500):
    """Labels that overlap, on a border that never moves."""
    if shape == "blobs":
        return clusters(count, 3, 4, noise=1.2, seed=random.integers(99))
    points = random.normal(size=(count, 6))
    points = points.round().clip(-1, 1)[:, :3] if shape == "discrete" else points
    score = np.square(points[:, :2]).sum(1) - 1.4 if shape == "ring" else 2 * points[:, 0] - 1
    return points, (score + 0.5 * random.normal(size=count) > 0).astype(int)


ORDERS = {
    "shuffled": lambda points, labels: np.arange(len(labels)),
    "by label": lambda points, labels: np.argsort(labels, kind="stable"),
    "by column": lambda points, labels: np.argsort(points[:, 0], kind="stable"),
    "by label and column": lambda points, labels: np.lexsort((points[:, 0], labels)),
    "twice so": lambda points, labels: np.lexsort(
        (points[:, 0], labels, 2 * np.arange(len(labels)) // len(labels))
    ),
}


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("shape", ["blobs", "ring", "plane", "discrete"])
def test_a_memory_with_room_keeps_every_row_of_stationary_data(shape, order):
    random = np.random.default_rng([len(shape), len(order)])
    points, labels = stationary(shape, random)
    rows = ORDERS[order](points, labels)
    sizes = np.rint(2 ** random.uniform(0, 9, 200)).astype(int).cumsum()
    memory = SyntheticMemory(rules=["reconsolidate", "abstract"])
    for batch in np.split(rows, sizes[sizes < len(rows)]):
        memory.observe(points[batch], labels[batch])
    assert memory.sizes()["episodes"] == len(rows)
    assert memory.sizes().get("set_aside", 0) < 0.05 * len(rows)


def test_a_curved_border_is_no_drift_however_long_the_stream():
    random = np.random.default_rng(0)
    points = random.normal(size=(24_000, 10))
    labels = np.square(points[:, :2]).sum(1) + 0.3 * random.normal(size=24_000) > 1.39
    memory = SyntheticMemory(rules=["reconsolidate", "abstract"])
    for batch in np.split(np.arange(24_000), 12):
        memory.observe(points[batch], labels[batch].astype(int))
    assert not memory.take_log()


@pytest.mark.parametrize("batch", [100, 2000])
def test_a_table_sorted_by_label_and_column_is_learned_as_well_as_a_shuffled_one(batch):
    points, labels = clusters(4000, 12, 5, noise=2.2)
    scores = []
    for rows in (np.arange(2000), np.lexsort((points[:2000, 0], labels[:2000]))):
        memory = SyntheticMemory()
        for part in np.split(rows, 2000 // batch):
            memory.observe(points[part], labels[part])
        memory.consolidate()
        scores.append((memory.predict(points[2000:]) == labels[2000:]).mean())
    assert scores[1] > scores[0] - 0.03


def test_a_boundary_that_flips_is_noticed_though_no_mean_moves():
    points = np.random.default_rng(0).random((3000, 2))
    labels = (2 * points).astype(int).sum(1) % 2
    labels[1536:] = 1 - labels[1536:]
    memory = taught(points[:2400], labels[:2400])
    assert (memory.predict(points[2400:]) == labels[2400:]).mean() > 0.9


def test_what_the_stream_has_not_come_back_to_is_kept():
    points, which = clusters(1600, labels=3)
    labels = np.array([0, 0, 1])[which]
    later = 1000 + np.flatnonzero(which[1000:] > 0)
    memory = taught(points[:1000], labels[:1000])
    memory.observe(points[later], np.ones(len(later), int))
    asked, truth = clusters(300, labels=3, seed=1)
    assert (memory.predict(asked) == (truth > 0)).mean() > 0.97


def sorted_and_overlapping():
    points, labels = clusters(1600, 3, 2, noise=1.5)
    order = np.argsort(labels, kind="stable")
    return points[order], labels[order]


def in_runs_that_recur():
    points, labels = clusters(1600, 3, 2, noise=1.5)
    order = np.lexsort((labels, np.arange(1600) // 800))
    return points[order], labels[order]


def wrong_labels_from_half_way():
    (points, labels), random = clusters(1600, labels=3), np.random.default_rng(1)
    wrong = (random.random(1600) < 0.2) & (np.arange(1600) > 800)
    return points, (labels + wrong * random.integers(1, 3, 1600)) % 3


def a_new_label_on_top_of_an_old_one():
    points, labels = clusters(1600)
    points[1000:] = points[1000:] * 0.7 + points[labels == 0].mean(0)
    labels[1000:] = 6
    return points, labels


def the_same_labels_with_their_columns_permuted():
    points, labels = clusters(1600)
    points[1000:] = points[1000:, np.random.default_rng(1).permutation(24)]
    return points, labels


@pytest.mark.parametrize(
    "stream",
    [
        sorted_and_overlapping,
        in_runs_that_recur,
        wrong_labels_from_half_way,
        a_new_label_on_top_of_an_old_one,
        the_same_labels_with_their_columns_permuted,
    ],
)
def test_without_drift_the_rule_changes_nothing(stream):
    assert_same_state(taught(*stream()).state(), taught(*stream(), rules=WITHOUT).state())


def test_a_loaded_memory_reopens_as_the_saved_one_does(tmp_path):
    points, labels = clusters(1000)
    memory = taught(points[:700], labels[:700])
    memory.save(tmp_path / "memory")
    loaded = SyntheticMemory.load(tmp_path / "memory")
    for each in (memory, loaded):
        each.observe(points[700:], swapped(labels[700:]))
    assert memory.take_log()["reconsolidate.faded"]
    assert_same_state(memory.state(), loaded.state())
