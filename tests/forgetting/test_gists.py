import numpy as np
import pytest
from scipy.cluster.hierarchy import fcluster, linkage
from sklearn.metrics import adjusted_rand_score

from sma import StoredMemory, SyntheticMemory
from sma.episodic.bank import EpisodicBank
from sma.forgetting.eviction import merge, ward
from sma.memory.stored import summary_of
from sma.storage.codec import RotatedCodec
from tests.helpers import blobs


def scatter(points, groups):
    return sum(
        np.square(own - own.mean(0)).sum() for own in (points[groups == g] for g in set(groups))
    )


@pytest.mark.parametrize("keep", [1, 6, 25, 59])
def test_ward_loses_about_as_little_as_scipys(keep):
    points = blobs(6, 10)[0]
    ours, theirs = (
        ward(points, np.ones(60), keep),
        fcluster(linkage(points, "ward"), keep, "maxclust"),
    )
    assert len(set(ours)) == keep and (ours <= np.arange(60)).all()
    assert scatter(points, ours) <= 1.05 * scatter(points, theirs)
    assert keep != 6 or adjusted_rand_score(ours, theirs) == 1


@pytest.mark.parametrize(
    ("importance", "ids"), [([0, 0, 0, 0], [1, 3, 4]), ([9, 9, 0, 0], [1, 2, 3])]
)
def test_a_gist_is_its_members_mean_and_importance_keeps_episodes_apart(importance, ids):
    bank, points = EpisodicBank(RotatedCodec(32)), np.outer([1, 2, 10, 12], np.ones(32))
    bank.add(points, 8, concept=1, merged=[2, 0, 0, 0])
    bank.set_texts(np.arange(4), list("abcd"))
    merge(bank, np.arange(4), 1, 1 + np.array(importance), shed=0)
    assert bank["id"].tolist() == ids
    gist, mean, texts = (2, 11, ["a", "b", None]) if importance[0] else (0, 1.25, [None, "c", "d"])
    assert bank.vectors()[gist].mean() == pytest.approx(mean, rel=0.01)
    assert [bank.text(row) for row in range(3)] == texts
    assert (1 + bank["merged"]).sum() == 6


def test_gists_count_every_example_say_so_and_spare_the_pinned(tmp_path):
    texts = [f"word{n % 3} item{n % 41} thing{n}" for n in range(900)]
    with StoredMemory(tmp_path / "m.db", "24kB", encoder="hashing:128") as memory:
        (pinned,) = memory.observe(texts[:1], [0], pinned=True)
        memory.observe(texts[1:], np.arange(1, 900) % 3)
    with StoredMemory(tmp_path / "m.db") as memory:
        held = {own.id: own for own in memory.recall(texts[:1], k=900)[0]}
        assert sum(own.examples for own in held.values()) == 900 > 1.5 * len(held)
        assert (held[pinned].text, held[pinned].examples) == (texts[0], 1)
        for own in held.values():
            assert own.text == (texts[own.id - 1] if own.examples == 1 else None)
            assert (memory.provenance(own.id)[1] is None) == (own.examples > 1)
        gist = max(held.values(), key=lambda own: own.examples)
        memory.erase([gist.id])
        assert sum(own["seen"] for own in summary_of(memory)["labels"]) == 900 - gist.examples


def test_gists_keep_more_than_a_reservoir_does():
    def score(gists, seed):
        random, labels = np.random.default_rng(seed), np.repeat(np.arange(8), 400)
        # The labels share a centre, and each varies along directions of its own.
        directions = random.normal(size=(8, 10, 96))
        points = np.einsum("nk,nkd->nd", random.normal(size=(3200, 10)), directions[labels])
        points += 5 * random.normal(size=points.shape)
        memory = SyntheticMemory("14kB", forgetting={"gists": gists})
        memory.observe(points[::2], labels[::2])
        return (memory.predict(points[1::2]) == labels[1::2]).mean()

    assert np.mean([score(True, seed) - score(False, seed) for seed in range(5)]) > 0.03


def test_wrong_labels_go_and_recalled_episodes_stay_whole():
    points, labels = blobs(4, 500, width=160, noise=0.7)
    order = np.random.default_rng(0).permutation(2000)
    points, labels, wrong = points[order], labels[order].copy(), np.arange(300, 2000, 5)
    labels[wrong] = (labels[wrong] + 1) % 4
    examples = {}
    for name, signals in (("wise", {"use": 1}), ("blind", {})):
        memory = SyntheticMemory("30kB", forgetting={"signals": signals})
        memory.observe(points[:100], labels[:100])
        recalled = [found[0].id for found in memory.recall(points[:10], 1)]
        memory.observe(points[100:], labels[100:])
        bank = memory._engine.bank
        whole = np.isin(recalled, bank["id"][bank["merged"] == 0]).sum()
        examples[name] = whole, 2000 - (1 + bank["merged"]).sum()
    assert examples["wise"][0] == 10 and 200 <= examples["wise"][1] <= 370
    assert examples["blind"][0] < 7 and examples["blind"][1] < 30
