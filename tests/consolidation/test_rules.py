import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist
from scipy.stats import hmean

from sma._utils.settings import fill
from sma.memory.classifier import ClassifierCore
from sma.memory.settings import MemorySettings
from sma.semantic.concepts import Concepts
from sma.semantic.graph import CONFUSED, SIMILAR
from sma.storage.labels import Vocabulary
from tests.helpers import blobs


def taught(points, labels, budget=None, **settings):
    """In the points' own units, so that what it holds can be compared with them."""
    settings = {"standardise": False} | settings
    core = ClassifierCore(
        points.shape[1:], budget, fill(MemorySettings, settings), 0, torch.device("cpu")
    )
    core.vocabulary = Vocabulary(range(labels.max() + 1))
    core.observe(points.astype(np.float32), labels + 1, None, False)
    core.consolidate()
    return core


def accuracy(core, points, labels):
    chances = core.view.label_probabilities(core.model.embed(points), len(core.vocabulary))
    return (chances.argmax(1) == labels).mean()


def test_concepts_hold_the_statistics_of_all_examples_and_episodes_stay_put():
    points, labels = blobs(4, 100, width=64)
    order = np.random.default_rng(0).permutation(400)
    core = taught(points[order], labels[order], period=60)
    nodes = core.graph.nodes
    assert sorted(nodes["label"]) == [1, 2, 3, 4]
    for row, label in enumerate(nodes["label"] - 1):
        own = points[labels == label]
        assert nodes["count"][row] == 100
        np.testing.assert_allclose(nodes.vectors()[row], own.mean(0), atol=0.05)
        assert nodes["spread"][row] == pytest.approx(own.var(0).sum(), rel=0.01)
    assert core.graph.covariance.spread == pytest.approx(64 * 0.3**2, rel=0.03)
    np.testing.assert_allclose(core.bank.vectors(), points[order], atol=0.06)


@pytest.mark.parametrize("period", [40, 1000])
def test_a_label_gets_a_concept_for_each_of_its_clusters(period):
    points, clusters = blobs(6, 40, width=32)
    core = taught(points, clusters % 2, period=period)
    assert core.graph.nodes["count"].tolist() == [40] * 6


def test_concepts_merge_when_the_graph_is_full_and_no_example_is_uncounted():
    points, clusters = blobs(60, 16, width=32, noise=0.1)
    core = taught(points, clusters % 2, budget=7000)
    assert 2 < len(core.graph.nodes) == core.graph.capacity < 60
    assert core.graph.nodes["count"].sum() == 960
    assert np.isin(core.bank["concept"], core.graph.nodes["id"]).all()
    assert np.isin(core.graph.edges["source"], core.graph.nodes["id"]).all()


def test_edges_renewed_a_few_at_a_time_are_the_nearest_neighbours():
    core = taught(*blobs(30, 10, noise=0.1), period=20, graph={"neighbours": 3, "whitening": 0})
    graph, concepts = core.graph, Concepts.of(core.graph)
    nearest = np.argsort(cdist(concepts.vectors, concepts.vectors))[:, 1:4]
    found = [set(graph.neighbours(np.array([node]), SIMILAR)) for node in concepts.ids]
    assert sum(set(concepts.ids[n]) == f for n, f in zip(nearest, found, strict=True)) >= 29


def test_confusion_is_counted_and_the_mistaken_are_surprising():
    points, labels = blobs(3, 30)
    points[90 - 3 :] = points[0] / 2 + points[:30].mean(0) / 2
    points[80] = (points[:30].mean(0) + points[60:].mean(0)) / 2
    core = taught(points, labels)
    edges, rows = core.graph.edges, core.graph.links(CONFUSED)
    assert (edges["source"][rows].tolist(), edges["target"][rows].tolist()) == ([1], [3])
    assert edges["weight"][rows] in (3, 4)
    assert core.bank["surprise"].argmax() == 80


def test_replay_learns_what_centres_cannot_tell():
    random = np.random.default_rng(0)
    labels = np.arange(1200) % 2
    # The labels differ along x - y, and both stretch far along x + y.
    points = 3 * random.normal(size=(1200, 1)) + 0.2 * random.normal(size=(1200, 2))
    points = (points + np.outer(labels, [1.5, 0])).astype(np.float32)

    def score(steps):
        rules = {"replay": {"steps": steps}, "abstract": {"separation": 1e9, "novelty": 1e9}}
        plain = {"readout": {"evidence": ["residual"], "least_odds": 0}, "graph": {"whitening": 0}}
        core = taught(points[:800], labels[:800], period=100, rule_settings=rules, **plain)
        return accuracy(core, points[800:], labels[800:])

    assert score(0) < 0.7 < 0.85 < score(12)


def test_a_label_of_one_example_gets_its_due():
    points, labels = blobs(30, 40, width=48, noise=1.6)
    keep = (labels < 22) | (np.arange(1200) % 40 == 0)
    queries, answers = blobs(30, 40, 48, 1.6, seed=1)
    core, new = taught(points[keep], labels[keep], period=40), answers >= 22
    means = np.stack([points[keep & (labels == label)].mean(0) for label in range(30)])
    by_means = cdist(queries, means).argmin(1) == answers
    ours = [accuracy(core, queries[own], answers[own]) for own in (new, ~new)]
    assert hmean(ours) > hmean([by_means[new].mean(), by_means[~new].mean()]) + 0.2


def test_consolidating_labels_with_one_example_does_not_cost_them():
    points, labels = blobs(30, 40, width=48, noise=1.2)
    test_points, test_labels = (part[22 * 200 :] for part in blobs(30, 200, 48, 1.2, seed=1))
    core = taught(points[: 22 * 40], labels[: 22 * 40], period=40)
    core.vocabulary = Vocabulary(range(30))
    core.observe(points[22 * 40 :: 40], labels[22 * 40 :: 40] + 1, None, False)
    before = accuracy(core, test_points, test_labels)
    core.consolidate()
    assert accuracy(core, test_points, test_labels) > before - 0.03


def test_without_a_bank_only_concepts_remain():
    core = taught(*blobs(), period=100, keep_episodes=False)
    assert (len(core.bank), core.evictions, core.graph.nodes["count"].sum()) == (0, 240, 240)
    assert accuracy(core, *blobs(seed=1)) == 1


def test_anchored_codes_lose_less_to_the_same_bits():
    points, labels = blobs(4, 400, width=64)

    def error(anchored):
        core = taught(points, labels, budget=36_000, anchored=anchored)
        return np.square(core.bank.vectors() - points[core.bank["id"] - 1]).mean()

    assert error(True) < error(False) / 3


def test_concepts_follow_a_trained_encoder():
    points, labels = blobs(5, 60, noise=0.6)
    core = taught(points, labels, network="mlp:32", period=60)
    untrained = ClassifierCore((16,), None, core.settings, 0, torch.device("cpu"))
    embeddings, concepts = core.model.embed(points), Concepts.of(core.graph)
    assert np.abs(embeddings - untrained.model.embed(points)).max() > 0.1
    for concept, centre in zip(concepts.ids, concepts.vectors, strict=True):
        own = embeddings[core.bank["concept"] == concept]
        np.testing.assert_allclose(centre, own.mean(0), atol=0.01)
    assert accuracy(core, *blobs(5, 60, noise=0.6, seed=1)) > 0.95


def test_coarse_codes_of_whole_vectors_still_give_true_centres():
    points, labels = blobs(2, 400, width=128)
    core = taught(
        points, labels, budget=16_000, rules=[], forgetting={"spared": 0, "pending_bits": 1}
    )
    assert core.bank["bits"].max() <= 2
    for centre, own in zip(core.view.concepts.vectors, np.split(points, 2), strict=True):
        assert centre @ own.mean(0) / np.square(own.mean(0)).sum() == pytest.approx(1, abs=0.06)
