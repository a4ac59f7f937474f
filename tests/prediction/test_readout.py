import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier, NearestCentroid
from speed import Data

from sma import SyntheticMemory
from tests.helpers import blobs


def taught(points, labels, **settings):
    memory = SyntheticMemory(**settings)
    memory.observe(points, labels)
    memory.consolidate()
    return memory


def checkerboard():
    points = np.random.default_rng(0).random((2600, 2))
    return points, (4 * points).astype(int).sum(1) % 2


def plane():
    random = np.random.default_rng(0)
    points = random.normal(size=(2600, 16))
    return points @ random.normal(size=(16, 16)), (points[:, 0] + points[:, 1] > 0) * 1


@pytest.mark.parametrize("by_label", [False, True])
@pytest.mark.parametrize(
    ("problem", "peer", "kinds"),
    [
        (checkerboard, KNeighborsClassifier(10), {"nearest"}),
        (plane, LogisticRegression(C=100, max_iter=1000), {"lda", "residual"}),
    ],
)
def test_it_finds_the_evidence_that_suits_the_problem(problem, peer, kinds, by_label):
    points, labels = problem()
    order = np.argsort(labels[:2000] * by_label, kind="stable")
    memory, right = taught(points[order], labels[order]), labels[2000:]
    expected = peer.fit(points[:2000], labels[:2000]).score(points[2000:], right)
    assert (memory.predict(points[2000:]) == right).mean() > expected - 0.025
    deciding = [best.decided_by for best, *_ in memory.explain(points[2000:2100])]
    assert max(set(deciding), key=deciding.count) in kinds


@pytest.mark.parametrize("budget", ["256MiB", "24kB"])
def test_probabilities_come_near_the_true_ones(budget):
    queries, excesses = blobs(8, 100, noise=2, seed=1)[0], []
    truth = softmax(-cdist(queries, blobs(8, 1, noise=0)[0], "sqeuclidean") / 8, axis=1)
    for seed in range(0, 16, 2):
        found = taught(*blobs(8, 400, noise=2, seed=seed), budget=budget).predict_proba(queries)
        assert np.abs(found - truth).sum(1).mean() / 2 < 0.12
        excesses.append(found.max(1).mean() - truth.max(1).mean())
    assert np.abs(excesses).mean() < 0.04


@pytest.mark.parametrize("frequencies", ["equal", "observed"])
def test_the_reasons_add_up_to_the_odds(frequencies):
    points, labels = (own[20:] for own in blobs(5, 60, noise=2))
    memory = taught(points, labels, readout={"frequencies": frequencies})
    pairs = [own for own in memory.explain(points[:60], k=2) if len(own) == 2 and own[1].reasons]
    assert len(pairs) > 30
    for best, second in pairs:
        odds = np.log(best.probability / second.probability)
        assert sum(best.reasons.values()) == pytest.approx(odds, abs=0.02)
    assert any(best.reasons["frequency"] for best, _ in pairs) == (frequencies == "observed")


@pytest.mark.parametrize("kind", ["subspace", "nearest"])
def test_a_kind_of_evidence_that_is_left_out_is_not_heard(kind):
    points, labels = (own[:150] for own in checkerboard())
    memory = taught(points, labels, readout={"evidence": ["centre", kind]})
    explained = memory.explain(points[:20])
    heard = {name for best, *_ in explained for name, own in best.reasons.items() if own}
    assert heard & {"subspace", "nearest"} == {kind}


@pytest.mark.parametrize("edges", ["none", "shuffled"])
def test_messages_between_contenders_reach_the_prediction(edges):
    points, labels = blobs(6, 100, noise=2.5)
    rate = {"replay": {"gnn_learning_rate": 1}}
    memory = taught(points, labels, gnn="torch_geometric.nn:SAGEConv", rule_settings=rate)
    usual, memory._engine.model.settings.edges = memory.predict_proba(points), edges
    assert np.abs(memory.predict_proba(points) - usual).max() > 1e-3


@pytest.mark.parametrize("width", [16, 160])
def test_what_is_cached_never_changes_a_prediction(width):
    points, labels = blobs(6, 150, width, noise=width**0.5 / 2)
    order, memory = (
        np.random.default_rng(0).permutation(900),
        SyntheticMemory(6000 + 120 * width, period=70),
    )
    for batch in np.split(order, 20):
        ids = memory.observe(points[batch], labels[batch])
        memory.erase(ids[:1])
        (fresh := SyntheticMemory(6000 + 120 * width, period=70)).restore(memory.state())
        np.testing.assert_array_equal(*(own.predict_proba(points[::30]) for own in (memory, fresh)))
    assert memory.sizes()["evictions"]


def test_consolidating_a_sorted_stream_leaves_its_last_label_no_advantage():
    leads = []
    for seed in range(16):
        random, labels = np.random.default_rng(seed), np.repeat([0, 1], [1000, 500])
        points = random.normal(size=(1500, 3)) + [1.3, 0, 0] * labels[:, None]
        peer, border = LogisticRegression().fit(points, labels), random.normal(size=(200, 3))
        border[:, 0] -= peer.decision_function(border) / peer.coef_[0, 0]
        memory = taught(points, labels, readout={"frequencies": "observed"})
        leads.append(memory.predict_proba(border)[:, 1].mean() - 0.5)
    assert abs(np.mean(leads)) < 0.012


def shuffled(labels, width, count, noise, seed):
    random = np.random.default_rng(seed)
    targets = random.permutation(count) % labels
    centres = np.random.default_rng(9).normal(size=(labels, width))
    return centres[targets] + noise * random.normal(size=(count, width)), targets


def accuracy_in_batches(memory, train, test):
    for start in range(0, len(train[0]), 64):
        memory.observe(*(column[start : start + 64] for column in train))
    return np.mean(memory.predict(test[0]) == test[1])


def test_a_thousand_overlapping_labels_are_told_apart_nearly_as_well_as_by_lda():
    data = Data(width=16, labels=1000, rows=10_000)
    best = LinearDiscriminantAnalysis().fit(*data.train()).score(*data.test())
    assert accuracy_in_batches(SyntheticMemory(), data.train(), data.test()) > best - 0.05


def test_a_few_pending_strays_do_not_take_the_queries_of_faded_labels():
    train, test = shuffled(100, 384, 2000, 4.5, seed=0), shuffled(100, 384, 1000, 4.5, seed=1)
    # Centres of 3 bits cannot match exact means, but must keep much of their accuracy.
    best = NearestCentroid().fit(*train).score(*test)
    assert accuracy_in_batches(SyntheticMemory(136_000), train, test) > 0.45 * best
