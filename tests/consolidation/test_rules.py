import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.stats import hmean

from sma import SyntheticMemory
from sma.semantic.concepts import Concepts
from sma.semantic.graph import CONFUSED, SIMILAR
from tests.helpers import blobs


def taught(points, labels, budget=None, **settings):
    """In the points' own units, so that what it holds can be compared with them."""
    memory = SyntheticMemory(budget, standardise=False, **settings)
    memory.observe(points, labels)
    memory.consolidate()
    return memory


def held(*data, **settings):
    return taught(*data, **settings)._engine


def accuracy(memory, points, labels):
    return (memory.predict(points) == labels).mean()


def test_concepts_hold_the_statistics_of_all_examples_and_episodes_stay_put():
    points, labels = blobs(4, 100, width=64)
    order = np.random.default_rng(0).permutation(400)
    engine = held(points[order], labels[order], period=60)
    nodes = engine.graph.nodes
    assert sorted(nodes["label"]) == [1, 2, 3, 4]
    for row, label in enumerate(engine.vocabulary.decode(nodes["label"] - 1)):
        own = points[labels == label]
        assert nodes["count"][row] == 100
        np.testing.assert_allclose(nodes.vectors()[row], own.mean(0), atol=0.05)
        assert nodes["spread"][row] == pytest.approx(own.var(0).sum(), rel=0.01)
    assert engine.graph.covariance.spread == pytest.approx(64 * 0.3**2, rel=0.03)
    np.testing.assert_allclose(engine.bank.vectors(), points[order], atol=0.06)


@pytest.mark.parametrize("period", [40, 1000])
def test_a_label_gets_a_concept_for_each_of_its_clusters(period):
    points, clusters = blobs(6, 40, width=32)
    engine = held(points, clusters % 2, period=period)
    assert engine.graph.nodes["count"].tolist() == [40] * 6


def test_concepts_merge_when_the_graph_is_full_and_no_example_is_uncounted():
    points, clusters = blobs(60, 16, width=32, noise=0.1)
    engine = held(points, clusters % 2, budget=7000)
    assert 2 < len(engine.graph.nodes) == engine.graph.capacity < 60
    assert engine.graph.nodes["count"].sum() == 960
    assert np.isin(engine.bank["concept"], engine.graph.nodes["id"]).all()
    assert np.isin(engine.graph.edges["source"], engine.graph.nodes["id"]).all()


def test_similar_edges_come_from_the_nearest_neighbours():
    engine = held(*blobs(30, 10, noise=0.1), period=20, graph={"neighbours": 3, "whitening": 0})
    graph, concepts = engine.graph, Concepts.of(engine.graph)
    nearest = np.argsort(cdist(concepts.vectors, concepts.vectors))[:, 1:4]
    found = [set(graph.neighbours(np.array([node]), SIMILAR)) for node in concepts.ids]
    assert sum(set(concepts.ids[n]) == f for n, f in zip(nearest, found, strict=True)) >= 29


def test_confusion_is_counted_and_the_mistaken_are_surprising():
    points, labels = blobs(3, 30)
    points[90 - 3 :] = points[0] / 2 + points[:30].mean(0) / 2
    points[80] = (points[:30].mean(0) + points[60:].mean(0)) / 2
    engine = held(points, labels)
    edges, rows = engine.graph.edges, engine.graph.links(CONFUSED)
    assert (edges["source"][rows].tolist(), edges["target"][rows].tolist()) == ([1], [3])
    assert edges["weight"][rows] in (3, 4)
    surprises = engine.bank["surprise"]
    assert surprises[:80].max() < 10 and 60 < surprises[80] < 200 and surprises[87:].min() == 224


def test_replay_learns_what_centres_cannot_tell():
    random = np.random.default_rng(0)
    labels = np.arange(1200) % 2
    # The labels differ along x - y, and both stretch far along x + y.
    points = 3 * random.normal(size=(1200, 1)) + 0.2 * random.normal(size=(1200, 2))
    points = (points + np.outer(labels, [1.5, 0])).astype(np.float32)
    found = {}

    def read(context):
        groups, queries = context.view().groups, context.model.embed(points[800:])
        logits = groups.residual_inputs(queries) @ context.model.residuals.of(groups.first_ids).T
        found["centres"] = cdist(queries, groups.centres).argmin(axis=1)
        found["residuals"] = logits.argmax(axis=1)

    rules = {"replay": {"steps": 12}, "abstract": {"separation": 1e9, "novelty": 1e9}}
    plain = {"graph": {"whitening": 0}, "extra_rules": [read]}
    taught(points[:800], labels[:800], period=100, rule_settings=rules, **plain)
    by_centres, by_residuals = (np.mean(own == labels[800:]) for own in found.values())
    assert by_centres < 0.7 < 0.85 < by_residuals


def test_a_label_of_one_example_gets_its_due():
    points, labels = blobs(30, 40, width=48, noise=1.6)
    keep = (labels < 22) | (np.arange(1200) % 40 == 0)
    queries, answers = blobs(30, 40, 48, 1.6, seed=1)
    memory, new = taught(points[keep], labels[keep], period=40), answers >= 22
    means = np.stack([points[keep & (labels == label)].mean(0) for label in range(30)])
    by_means = cdist(queries, means).argmin(1) == answers
    ours = [accuracy(memory, queries[own], answers[own]) for own in (new, ~new)]
    assert hmean(ours) > hmean([by_means[new].mean(), by_means[~new].mean()]) + 0.2


def test_consolidating_labels_with_one_example_does_not_cost_them():
    points, labels = blobs(30, 40, width=48, noise=1.2)
    test_points, test_labels = (part[22 * 200 :] for part in blobs(30, 200, 48, 1.2, seed=1))
    memory = taught(points[: 22 * 40], labels[: 22 * 40], period=40)
    memory.observe(points[22 * 40 :: 40], labels[22 * 40 :: 40])
    before = accuracy(memory, test_points, test_labels)
    memory.consolidate()
    assert accuracy(memory, test_points, test_labels) > before - 0.03


def test_without_a_bank_only_concepts_remain():
    memory = taught(*blobs(), period=100, keep_episodes=False)
    assert (memory.sizes()["episodes"], memory.sizes()["evictions"]) == (0, 240)
    assert sum(count or 0 for _, count in memory.graph().nodes(data="examples")) == 240
    assert accuracy(memory, *blobs(seed=1)) == 1


def test_under_a_tight_budget_codes_lose_only_what_lies_within_a_concept():
    points, labels = blobs(4, 400, width=64)
    bank = held(points, labels, budget=36_000).bank
    assert np.median(bank["bits"]) <= 2
    assert np.square(bank.vectors() - points[bank["id"] - 1]).mean() < 0.4 * 0.3**2


def test_concepts_follow_a_trained_encoder():
    points, labels = blobs(5, 60, noise=0.6)
    memory, untrained = (
        taught(points, labels, network="mlp:32", period=60),
        SyntheticMemory(network="mlp:32"),
    )
    untrained.reserve((16,), 5)
    engine = memory._engine
    embeddings, concepts = engine.model.embed(points), Concepts.of(engine.graph)
    assert np.abs(embeddings - untrained._engine.model.embed(points)).max() > 0.1
    for concept, centre in zip(concepts.ids, concepts.vectors, strict=True):
        own = embeddings[engine.bank["concept"] == concept]
        np.testing.assert_allclose(centre, own.mean(0), atol=0.01)
    assert accuracy(memory, *blobs(5, 60, noise=0.6, seed=1)) > 0.95
