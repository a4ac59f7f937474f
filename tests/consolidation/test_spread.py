import numpy as np
from sklearn.datasets import make_moons

from sma import StoredMemory, SyntheticMemory, merge
from tests.helpers import assert_same_state, blobs

POINTS, LABELS = blobs(10, 61, 160, noise=2.4)
FIRST = np.arange(len(LABELS)) % 61 == 0
TEST = blobs(10, 40, 160, noise=2.4, seed=1)


def seeded(memory=None):
    memory = memory or SyntheticMemory()
    memory.observe(POINTS[FIRST], LABELS[FIRST])
    return memory


def accuracy(memory):
    return np.mean(memory.predict(TEST[0]) == TEST[1])


def episodes(memory, like=POINTS):
    return sorted(memory.recall(like[:1], k=10_000)[0], key=lambda own: own.id)


def test_unlabelled_rows_help_labels_with_one_example():
    memory = seeded()
    before = accuracy(memory)
    memory.observe(np.random.default_rng(0).permutation(POINTS[~FIRST]))
    assert before < 0.7 and accuracy(memory) > before + 0.2
    assert memory.explain(TEST[0][:1])[0][0].decided_by == "unlabelled"


def test_they_change_no_answer_where_labels_have_plenty():
    memories = SyntheticMemory(standardise=False), SyntheticMemory(standardise=False)
    for memory in memories:
        memory.observe(POINTS, LABELS)
        memory.consolidate()
    memories[1].observe(blobs(20, 20, 160, seed=2)[0])
    np.testing.assert_allclose(*(own.predict_proba(TEST[0]) for own in memories), atol=1e-4)


def test_labels_follow_the_graph_where_centres_would_mislead():
    points, labels = make_moons(400, noise=0.04, random_state=0)
    given = np.concatenate([np.flatnonzero(labels == label)[:6] for label in (0, 1)])
    memory = SyntheticMemory(rule_settings={"spread": {"reach": 0.99}})
    memory.observe(points[given], labels[given])
    assert np.mean(memory.predict(points) == labels) < 0.93
    memory.observe(points)
    memory.consolidate()
    assert np.mean([own.inferred for own in episodes(memory, points)[12:]] == labels) > 0.98


def test_inferred_labels_are_marked_and_given_ones_stay():
    memory = seeded()
    memory.observe(POINTS[1:2], [7])  # It lies among the zeros.
    memory.observe(POINTS[~FIRST][1:])
    memory.consolidate()
    found = episodes(memory)
    assert [(own.label, own.inferred) for own in found[:11]] == [(n, None) for n in [*range(10), 7]]
    assert all(own.label is None and own.inferred is not None for own in found[11:])
    assert sum(own.examples for own in memory.explain(POINTS[:1], k=1)[0]) <= 2


def test_a_loaded_memory_goes_on_alike_within_its_budget(tmp_path):
    memory = seeded(SyntheticMemory("40kB"))
    memory.observe(POINTS[:400])
    memory.save(tmp_path / "saved")
    loaded = SyntheticMemory.load(tmp_path / "saved")
    for own in (memory, loaded):
        own.observe(np.tile(POINTS, (2, 1)))
    assert_same_state(memory.state(), loaded.state())
    assert memory.sizes()["evictions"] and memory.nbytes <= 40_000


def test_unlabelled_rows_do_not_crowd_out_labelled_ones():
    memory = SyntheticMemory("90kB")
    memory.observe(POINTS, LABELS)
    memory.observe(blobs(10, 250, 160, noise=2.4, seed=2)[0])
    bank = memory._engine.bank
    given = bank["label"] > 0
    assert memory.sizes()["evictions"] and given.sum() == len(POINTS)
    assert bank["bits"][given].min() >= 2


def test_erasing_takes_back_what_was_inferred():
    memory = seeded()
    before = accuracy(memory)
    ids = memory.observe(POINTS[~FIRST])
    memory.consolidate()
    memory.erase([1])
    assert 0 not in memory.labels and 0 not in {own.inferred for own in episodes(memory)}
    memory.erase(ids)
    assert "inferred" not in dict(memory.graph().nodes(data="kind")).values()
    assert accuracy(memory) <= before


def test_nothing_is_inferred_where_no_episode_is_kept():
    memory = seeded(SyntheticMemory(keep_episodes=False))
    memory.observe(POINTS)
    assert "inferred" not in dict(memory.graph().nodes(data="kind")).values()


def test_a_merge_keeps_what_was_inferred(tmp_path):
    paths = [tmp_path / name for name in ("a.db", "b.db")]
    for path, half in zip(paths, (LABELS < 5, LABELS >= 5), strict=True):
        with StoredMemory(path) as memory:
            memory.observe(POINTS[FIRST & half], LABELS[FIRST & half])
            memory.observe(POINTS[~FIRST & half])
    merge(paths, tmp_path / "both.db")
    with StoredMemory(tmp_path / "both.db") as memory:
        guesses = [own.inferred for own in episodes(memory) if own.label is None]
        assert np.mean(guesses == LABELS[~FIRST]) > 0.8 and accuracy(memory) > 0.8
