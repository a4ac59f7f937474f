import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from sma import SMAError, SyntheticMemory
from sma.storage.state import state_bytes
from tests.helpers import assert_same_state, blobs

TEXTS = ["my card has not arrived", "where is my new card", "will it rain today", "今天会下雨吗"]
TOPICS = ["card", "card", "weather", "天气"]


@pytest.fixture
def memory():
    memory = SyntheticMemory("16KiB", period=50)
    memory.observe(*blobs())
    return memory


@settings(max_examples=12)
@given(
    budget=st.integers(7000, 30_000),
    batches=st.lists(st.integers(1, 150), min_size=1, max_size=6),
    width=st.sampled_from([1, 5, 40]),
    network=st.sampled_from(["none", "mlp:8"]),
)
def test_the_state_never_exceeds_the_budget(budget, batches, width, network):
    random, memory = np.random.default_rng(0), SyntheticMemory(budget, network=network)
    for number, size in enumerate(batches):
        points = random.normal(size=(size, width)) + 3 * number
        memory.observe(points, None if number == 2 else random.integers(12, size=size))
        assert memory.nbytes == state_bytes(memory.state()) <= budget
        memory.recall(points[:2])
        assert memory.nbytes == state_bytes(memory.state()) <= budget


def test_long_texts_count_towards_the_budget():
    memory = SyntheticMemory("20kB", encoder="hashing:64")
    for number in range(12):
        memory.observe([f"word{number} " * 50 * number, "short"], [number % 3, 0])
        assert memory.nbytes == state_bytes(memory.state()) <= 20_000
    assert memory.sizes()["evictions"]


def test_labels_outlive_their_episodes():
    memory = SyntheticMemory("12kB", forgetting={"gists": False})
    ids = memory.observe(*blobs(10, 300))
    memory.consolidate()
    assert memory.sizes()["evictions"] > 1500
    assert memory.erase(ids) == 3000 - memory.sizes()["evictions"]
    points, labels = blobs(10, 20, seed=1)
    assert (memory.predict(points) == labels).all()
    assert memory.recall(points[:1]) == [[]]


def test_episodes_tell_apart_labels_with_one_centre():
    random = np.random.default_rng(0)
    labels = np.arange(600) % 2
    points = random.normal(size=(600, 24)) * np.where(np.arange(24) % 2 == labels[:, None], 1, 0.1)

    def accuracy(*evidence):
        memory = SyntheticMemory(readout={"evidence": ["centre", "lda", "residual", *evidence]})
        memory.observe(points[:400], labels[:400])
        return (memory.predict(points[400:]) == labels[400:]).mean()

    assert accuracy() < 0.7
    assert accuracy("subspace") > 0.95


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
def test_the_scale_of_the_inputs_does_not_matter(scale):
    (points, labels), (others, _) = blobs(each=60), blobs(each=60, seed=1)
    memory = SyntheticMemory()
    memory.observe(scale * points, labels)
    assert (memory.predict(scale * others) == labels).all()


def test_identical_inputs_and_zero_vectors_are_learned():
    memory = SyntheticMemory(period=10)
    memory.observe(np.repeat([[0, 0], [1, 1]], 25, axis=0), ["zero"] * 25 + ["one"] * 25)
    assert memory.predict([[0, 0], [1, 1]]).tolist() == ["zero", "one"]


def test_probabilities_sum_to_one_and_do_not_depend_on_the_batch():
    memory, (points, labels) = SyntheticMemory(period=100), blobs(noise=2)
    memory.observe(points, labels)
    together = memory.predict_proba(points[::10])
    np.testing.assert_allclose(together.sum(1), 1, atol=1e-5)
    alone = [memory.predict_proba(point[None])[0] for point in points[::10]]
    np.testing.assert_allclose(together, alone, atol=1e-3)
    assert (together.argmax(1) == memory.predict(points[::10])).all()


@pytest.mark.parametrize(
    ("inputs", "labels", "message"),
    [
        (np.full((2, 16), np.nan), [0, "new"], "Input 0 holds NaN"),
        (np.array([[0.0] * 16, [np.inf] * 16]), [0, 1], "Input 1 holds NaN, infinity"),
        (np.full((1, 16), 1e300), [0], "beyond"),
        (np.ones((2, 15)), [0, "new"], r"shape \(16,\), not \(15,\)"),
        (np.ones(16), [0], "batch"),
        (np.ones((2, 16)), ["new"], "2 inputs but 1 labels"),
        (np.ones((2, 16)), "ab", "must be a list"),
        (np.ones((2, 16)), ["new", None], "strings or integers"),
        (np.ones((2, 16)), np.array([0.5, np.nan]), "strings or integers"),
        (np.ones((2, 16), dtype=complex), [0, 1], "numbers"),
        ([[1.0] * 16, [1.0]], [0, 1], "numbers"),
        (["a text"], [0], "found text"),
        ("a text", [0], "batch"),
        (np.ones((300, 16)), list(range(300)), "too small"),
    ],
)
def test_bad_input_is_refused_and_changes_nothing(memory, inputs, labels, message):
    before = memory.state()
    with pytest.raises(SMAError, match=message):
        memory.observe(inputs, labels)
    assert_same_state(memory.state(), before)


def test_a_refused_first_batch_does_not_fix_the_width():
    memory = SyntheticMemory("8kB")
    with pytest.raises(SMAError, match="too small"):
        memory.observe(np.ones((1, 20_000)), [0])
    memory.observe([[1.0, 2.0]], ["fits"])
    assert memory.labels == ["fits"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"perod": 3}, "did you mean 'period'"),
        ({"period": 0}, "period must be at least 1"),
        ({"period": "often"}, "Bad value for period"),
        ({"rules": ["abstrakt"]}, "did you mean 'abstract'"),
        ({"rule_settings": {"replay": {"step": 1}}}, "did you mean 'rule_settings.replay.steps'"),
        ({"forgetting": {"signals": {"recensy": 1}}}, "did you mean 'recency'"),
        ({"readout": {"doubt": float("nan")}}, "doubt must be between 0 and 1"),
        ({"readout": {"vote": 0}}, "readout.vote was removed: CHANGELOG.md"),
        ({"readout": {"evidence": ["description"]}}, "was removed: CHANGELOG.md"),
        ({"rule_settings": {"replay": {"dreams": 0}}}, "replay.dreams was removed"),
        ({"gnn": "rivalry"}, "gnn=rivalry was removed"),
        ({"budget": "lots"}, "not a size"),
        ({"encoder": "hashin"}, "did you mean 'hashing'"),
        ({"network": "mlp:wide"}, "sizes of the layers"),
        ({"device": "cuda:99"}, "no device"),
    ],
)
def test_bad_settings_are_refused_at_once(arguments, message):
    with pytest.raises(SMAError, match=message):
        SyntheticMemory(**arguments)


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    "convert",
    [
        lambda points: points.astype(np.float64),
        lambda points: points.astype(">f4"),
        read_only,
        np.asfortranarray,
        lambda points: points[::-1].repeat(2, axis=1)[::-1, ::2],
        np.ndarray.tolist,
        lambda points: torch.tensor(points, requires_grad=True),
    ],
)
def test_any_kind_of_array_gives_the_same_memory(memory, convert):
    other, (points, labels) = SyntheticMemory("16KiB", period=50), blobs()
    with torch.no_grad():
        other.observe(convert(points), labels)
    assert_same_state(other.state(), memory.state())
    assert (other.predict(convert(points)) == labels).all()


def test_recall_gives_only_what_exists():
    memory = SyntheticMemory(encoder="hashing")
    assert memory.recall(["anything"]) == [[]]
    ids = memory.observe(TEXTS, TOPICS)
    (found,) = memory.recall(["今天会下雨吗"], k=50)
    assert sorted(episode.id for episode in found) == ids.tolist()
    assert (found[0].text, found[0].label) == ("今天会下雨吗", "天气")
    assert memory.erase([found[0].id, 999]) == 1
    assert memory.recall(["new card"], k=50)[0][0].text == TEXTS[1]
    assert "今天".encode() not in memory.state()["bank.texts"].tobytes()
    assert memory.recall([], k=3) == []
    assert memory.predict([]).shape == (0,)


def test_unlabelled_episodes_are_recalled_but_never_predicted():
    memory, (points, labels) = SyntheticMemory(period=30), blobs()
    memory.observe(points[:100])
    assert memory.predict(points[:2]).tolist() == [None, None]
    memory.observe(points[200:], labels[200:])
    assert set(memory.predict(points)) == {5}
    assert memory.recall(points[:1], k=1)[0][0].label is None


def test_pinned_and_recalled_episodes_survive():
    memory, (points, labels) = SyntheticMemory("8kB", forgetting={"gists": False}), blobs(4, 500)
    (pinned,) = memory.observe(points[:1], labels[:1], pinned=True)
    ids = memory.observe(points[1:60], labels[1:60])
    for _ in range(5):
        memory.recall(points[59:60], k=1)
    memory.observe(points[60:], labels[60:])
    assert memory.erase([pinned]) == memory.erase(ids[-1:]) == 1
    assert memory.erase(ids) < 40
    with pytest.raises(SMAError, match="pinned"):
        memory.observe(points[:200], labels[:200], pinned=True)


def test_a_loaded_memory_goes_on_exactly_as_the_saved_one(tmp_path):
    memory = SyntheticMemory("30kB", encoder="hashing:128", period=3, seed=4)
    memory.observe(TEXTS, TOPICS)
    memory.save(tmp_path / "memory")
    loaded = SyntheticMemory.load(tmp_path / "memory")
    for each in (memory, loaded):
        each.observe(["card lost", "snow tomorrow", "hello"], ["card", "weather", 7])
    assert_same_state(loaded.state(), memory.state())
    assert loaded.recall(["snow"]) == memory.recall(["snow"])


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
@pytest.mark.parametrize("network", ["none", "mlp:32"])
def test_a_memory_learned_on_cuda_opens_on_the_cpu(tmp_path, network):
    memory, (points, labels) = SyntheticMemory(device="cuda", period=50, network=network), blobs()
    memory.observe(points, labels)
    memory.save(tmp_path / "memory")
    for each in (memory, SyntheticMemory.load(tmp_path / "memory", device="cpu")):
        assert (each.predict(points) == labels).all()


@pytest.mark.parametrize("each", [50, 400])
def test_overlapping_gaussians_in_few_dimensions_come_near_the_bayes_rate(each):
    memory, (points, labels) = SyntheticMemory(), blobs(6, 300, noise=2, seed=1)
    memory.observe(*blobs(6, each, noise=2))
    centres = blobs(6, 1, noise=0)[0]
    bayes = (np.square(points[:, None] - centres).sum(2).argmin(1) == labels).mean()
    assert (memory.predict(points) == labels).mean() > bayes - 0.08


def test_long_texts_start_a_consolidation_rather_than_push_out_all_else():
    memory = SyntheticMemory("60kB", encoder="hashing:32")
    notes = memory.observe([f"note {number}" for number in range(100)], [0] * 100)
    memory.consolidate()
    for number in range(30):
        memory.observe([f"essay{number} " * 400], [1])
    assert memory.erase(notes) > 5
    with pytest.raises(SMAError, match="quarter of the budget"):
        memory.observe(["x" * 20_000], [1])


def test_pinned_episodes_stay_put_when_their_concept_loses_precision():
    memory, (points, labels) = SyntheticMemory("64KiB"), blobs(150, 5, width=64, noise=0.1)
    memory.observe(points[:5], labels[:5], pinned=True)
    memory.consolidate()
    memory.observe(points[5:], labels[5:])
    assert max(found.distance for (found,) in memory.recall(points[:5], k=1)) < 0.02


def test_a_diverged_encoder_is_rolled_back():
    memory = SyntheticMemory(network="conv:4", period=32)
    images = np.random.default_rng(0).uniform(size=(32, 1, 4, 4))
    with pytest.raises(SMAError, match="scale the inputs"):
        memory.observe(1e5 * images, np.arange(32) % 2)
    assert all(np.isfinite(array).all() for array in memory.state().values())


def test_an_unlabelled_episode_changes_no_prediction():
    memory = SyntheticMemory(keep_episodes=False, period=120)
    memory.observe(*blobs(noise=2))
    queries = blobs(noise=2, seed=1)[0]
    before = memory.predict_proba(queries)
    memory.observe(queries[:1])
    np.testing.assert_allclose(memory.predict_proba(queries), before, atol=1e-6)


def test_the_largest_graph_share_leaves_room_for_edges():
    memory = SyntheticMemory("64KiB", graph={"share": 0.7})
    memory.observe(*blobs(270, 4, width=80))
    memory.consolidate()
    assert memory.nbytes <= 2**16


def test_a_query_vastly_far_out_gets_finite_probabilities():
    memory, (points, labels) = SyntheticMemory(period=120), blobs()
    memory.observe(1e-6 * points, labels)
    assert memory.predict_proba(1e14 * points[:5]).sum(1) == pytest.approx(1, abs=1e-4)


def test_the_nearest_tell_apart_labels_with_one_centre_and_one_shape():
    points = np.random.default_rng(0).normal(size=(800, 2))
    labels = (np.square(points).sum(1) > 1.4).astype(int)
    one_concept = {"abstract": {"separation": 1e9, "novelty": 1e9}, "replay": {"steps": 0}}

    def accuracy(*evidence):
        readout = {"evidence": ["centre", "lda", "residual", *evidence]}
        memory = SyntheticMemory(readout=readout, rule_settings=one_concept)
        memory.observe(points[:400], labels[:400])
        return (memory.predict(points[400:]) == labels[400:]).mean()

    assert accuracy() < 0.7 < 0.85 < accuracy("nearest")
