"""Each rival against another implementation of it, or against a case worked by hand."""

import math
from importlib import import_module

import faiss
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy.special import softmax
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from sma._utils.settings import fill
from sma.learners import METHODS, Setup
from sma.learners.exemplars import herd
from sma.learners.remind import ProductQuantiser
from tests.helpers import blobs

INPUTS, LABELS = blobs(labels=4, each=24, width=6, noise=0.8)
QUERIES = blobs(labels=4, each=10, width=6, noise=0.8, seed=1)[0]
X, Y = torch.from_numpy(INPUTS), torch.from_numpy(LABELS)
OLD, NEW = LABELS < 2, LABELS >= 2


def avalanche(module):
    pytest.importorskip("avalanche")
    return import_module(f"avalanche.{module}")


def taught(method, tasks=(OLD, NEW), inputs=INPUTS, labels=LABELS, limits=None, **settings):
    setup = Setup(inputs.shape[1:], len(set(labels)), **limits or {})
    learner = METHODS[method](setup, fill(METHODS[method].Settings, settings))
    for rows in tasks:
        learner.learn(inputs[rows], labels[rows])
    return learner


def scores(learner, queries=QUERIES):
    return torch.from_numpy(learner.label_scores(queries)[1])


def close(ours, theirs, tolerance=1e-4):
    torch.testing.assert_close(ours, theirs, rtol=tolerance, atol=tolerance, check_dtype=False)


def test_herding_chooses_as_avalanches_does():
    theirs = avalanche("training.storage_policy").HerdingSelectionStrategy
    expected = theirs.make_sorted_indices_from_features(None, X[:24])
    assert herd(X[:24], 99) == expected
    assert herd(X[:24], 5) == expected[:5]


def test_icarls_loss_is_avalanches_summed_over_labels():
    learner = taught("icarl", network="mlp:16", learning_rate=0.05)
    theirs = avalanche("training.losses").ICaRLLossPlugin()
    before = taught("icarl", [OLD], network="mlp:16", learning_rate=0.05).network
    theirs.old_classes, theirs.old_logits = [0, 1], before(X).detach()
    close(learner.loss(X, Y), 4 * theirs(learner.network(X), Y))


def test_icarl_keeps_the_first_herded_and_predicts_as_avalanches_nearest_mean():
    learner = taught("icarl", network="none", limits={"exemplars": 12})
    order = avalanche("training.storage_policy").HerdingSelectionStrategy
    theirs, means = avalanche("models").NCMClassifier(), {}
    for label in range(4):
        unit = F.normalize(X[label == Y])
        kept = unit[order.make_sorted_indices_from_features(None, unit)[:3]]
        means[label] = F.normalize(kept.mean(0), dim=0)
    theirs.replace_class_means_dict(means)
    close(scores(learner), 1 - theirs(torch.from_numpy(QUERIES)).square() / 2)


@pytest.mark.parametrize("own_head", [False, True])
def test_lwfs_penalty_is_avalanches(own_head):
    settings = {"strength": 3, "temperature": 1.5, "learning_rate": 0.05, "own_head": own_head}
    learner = taught("lwf", **settings)
    learner.old_labels[0] = 2  # As during the second task.
    theirs = avalanche("training.regularization").LearningWithoutForgetting(3, 1.5)
    theirs.prev_model = taught("lwf", [OLD], **settings).network
    theirs.prev_classes_by_task[0] = {0, 1}
    logits, first = learner.network(X[NEW]), 2 * own_head
    penalty = theirs(X[NEW], logits, learner.network)
    assert penalty > 0.01
    new = F.cross_entropy(logits[:, first:], Y[NEW] - first)
    close(learner.loss(X[NEW], Y[NEW]), new + penalty)


def test_er_aces_loss_is_twice_avalanches(monkeypatch):
    learner, rows = taught("er-ace", epochs=0), np.arange(0, 96, 5)
    stored, labels = learner.buffer.read(rows)
    monkeypatch.setattr(learner, "_replayed", lambda: (stored, labels))
    theirs = avalanche("training.regularization").ACECriterion()
    expected = theirs(learner.network(X[NEW]), Y[NEW], learner.network(stored), labels)
    close(learner.loss(X[NEW], Y[NEW]), 2 * expected)


def test_er_ace_stores_a_task_only_after_training_and_yet_learns_its_one_label(monkeypatch):
    learner, held = taught("er-ace", [LABELS < 3], epochs=20, replayed=32), set()
    monkeypatch.setattr(learner, "after_step", lambda: held.add(len(learner.buffer)))
    learner.learn(INPUTS[LABELS == 3], LABELS[LABELS == 3])
    assert held == {72} and len(learner.buffer) == 96
    assert (learner.predict(QUERIES[30:]) == 3).mean() > 0.5


def test_gaussian_replay_keeps_the_clusters_and_their_shared_covariance():
    random, centres = np.random.default_rng(0), 30 * np.eye(6, dtype="f")[:4]
    mixing, clusters = random.normal(size=(6, 6)).astype("f"), np.arange(4000) % 4
    inputs = centres[clusters] + random.normal(size=(4000, 6)).astype("f") @ mixing
    halves = slice(1000), slice(1000, None)  # So every label comes back.
    learner = taught("gaussian-replay", halves, inputs, clusters // 2, centres=2, bits=8)
    kept = learner.centres.vectors()
    np.testing.assert_allclose(kept[kept.argmax(1).argsort()], centres, atol=0.5)
    assert learner.centres["count"].tolist() == [1000] * 4
    directions = learner.directions.vectors()
    np.testing.assert_allclose(directions.T @ directions, mixing.T @ mixing, atol=0.6)
    assert learner.predict(centres).tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize("common", [False, True])
def test_fecam_scores_as_avalanches_which_shrinks_twice(common):
    inputs, queries = (np.abs(own) * np.arange(1, 7, dtype="f") for own in (INPUTS, QUERIES))
    halves = [np.arange(96) % 2 == half for half in (0, 1)]  # So every label comes back.
    settings = {"power": 0.5, "shrinkage": 3, "off_diagonal": 3, "common": common}
    ours = scores(taught("fecam", halves, inputs, **settings), queries).square()
    module = avalanche("models.fecam")
    theirs, features = module.FeCAMClassifier(covnorm=not common), torch.from_numpy(inputs).sqrt()
    covariances = module.compute_covariance(features, Y)
    if common:
        covariances = dict.fromkeys(covariances, sum(covariances.values()) / 4)
    theirs.replace_class_means_dict(module.compute_means(features, Y))
    theirs.replace_class_cov_dict(theirs.apply_cov_transforms(covariances))
    unit = theirs.class_covs[0].diagonal().mean()
    with pytest.warns(UserWarning, match="copy construct"):
        close(ours, -unit * theirs(torch.from_numpy(queries)))


@pytest.mark.parametrize(("bits", "zeros"), [(3, 0), (5, 0), (5, 0.8)])
def test_the_quantisers_error_is_near_faisss(bits, zeros):
    random = np.random.default_rng(0)
    vectors = (random.normal(size=(1500, 64)) * (random.random((1500, 64)) >= zeros)).astype("f")
    ours, theirs = ProductQuantiser(64, 4, bits), faiss.ProductQuantizer(64, 16, bits)
    np.testing.assert_array_equal(ours.decode(ours.encode(vectors)), vectors)
    ours.train(vectors, 0)
    theirs.train(vectors)
    assert ours.encode(vectors).shape == (1500, theirs.code_size)
    error = np.square(ours.decode(ours.encode(vectors)) - vectors).mean()
    ratio = error / np.square(theirs.decode(theirs.compute_codes(vectors)) - vectors).mean()
    assert ratio < 1.1


def test_remind_mixes_inputs_and_losses_in_one_proportion(monkeypatch):
    inputs, labels = np.eye(2, dtype="f"), np.arange(2)
    learner = taught("remind", [labels], inputs, labels, head="linear", replayed=1, epochs=0)
    learner.network[1].load_state_dict({"weight": 4 * torch.eye(2), "bias": torch.zeros(2)})
    draws = iter([(torch.eye(2)[[n]], torch.tensor([n])) for n in (0, 1)])
    monkeypatch.setattr(learner, "_draw", lambda count: next(draws))
    monkeypatch.setattr(torch.distributions.Beta, "sample", lambda *_: torch.tensor([0.75]))
    # The mixture (0.75, 0.25) has the logits (3, 1), and the new example has (0, 0).
    mixed = 0.75 * math.log(1 + math.exp(-2)) + 0.25 * math.log(1 + math.exp(2))
    loss = learner.loss(torch.zeros(1, 2), torch.tensor([0]))
    assert loss.item() == pytest.approx((math.log(2) + mixed) / 2)


def test_remind_drops_examples_of_the_fullest_label():
    tasks = np.flatnonzero(OLD)[:26], NEW  # 24, 2, 24 and 24 of each label.
    learner = taught("remind", tasks, limits={"exemplars": 17})
    assert np.bincount(learner.stored["label"]).tolist() == [5, 2, 5, 5]


def test_teen_by_hand():
    inputs = np.array([[2, 0, 0], [2, 0, 0], [0, 1, 0], [0, 1, 0], [3, 0, 4]], dtype="f")
    settings = {"few": 1, "own_share": 0.25, "sharpness": math.log(4 / 3) / 0.6}
    learner = taught("teen", [slice(None)], inputs, np.array([0, 0, 1, 1, 2]), **settings)
    # Cosines of 0.6 and 0 weigh the two known labels 4 to 3, so (0.8, 0.6, 0) is borrowed.
    moved = F.normalize(torch.tensor([0.6 + 0.15, 0.45, 0.2]), dim=0)
    close(scores(learner, np.eye(3)).T, torch.cat([torch.eye(3)[:2], moved[None]]))


@pytest.mark.parametrize(
    ("method", "special", "contained"),
    [
        ("derpp", {"alpha": 0, "beta": None}, "replay"),
        ("lwf", {"strength": 0, "own_head": False}, "finetune"),
    ],
)
def test_a_special_case_is_the_method_that_it_contains(method, special, contained):
    expected = scores(taught(contained))
    close(scores(taught(method, **special)), expected, 0.01)
    assert (scores(taught(method)) - expected).abs().max() > 0.05


@pytest.mark.parametrize("order", [1, -1])
def test_offline_takes_the_better_candidate(order):
    inputs = np.random.default_rng(0).uniform(-1, 1, (500, 2)).astype("f")
    labels = np.where(inputs.prod(1) > 0, "like", "unlike")  # No line parts these.
    line, kernel = {"network": "none"}, {"features": 64, "frequency": 2}
    candidates = [{"method": "joint", **line}, {"method": "klda", **kernel}][::order]

    def accuracy(method, **settings):
        learner = taught(method, [slice(300)], inputs, labels, **settings)
        return np.mean(learner.predict(inputs[300:]) == labels[300:])

    best = accuracy("offline", candidates=candidates)
    assert best == accuracy("klda", **kernel) > accuracy("joint", **line) + 0.2


def test_sldas_probabilities_are_scikit_learns():
    peer = LinearDiscriminantAnalysis(solver="lsqr").fit(INPUTS, LABELS)
    # It divides the scatter by n, and we by n - labels.
    theirs = softmax(peer.decision_function(QUERIES) * 92 / 96, axis=1)
    assert ((theirs > 0.1) & (theirs < 0.9)).any()
    ours = taught("slda", shrinkage=1e-8).probabilities(QUERIES)[1]
    np.testing.assert_allclose(ours, theirs, atol=1e-4)


def test_a_buffer_reads_what_its_table_holds_as_rows_fade_and_go():
    replay = METHODS["replay"]
    learner = replay(Setup((24,), 5, 4000), replay.Settings(network="none", replayed=4, epochs=1))
    random = np.random.default_rng(0)
    for _ in range(30):
        learner.learn(random.normal(size=(40, 24)), random.integers(5, size=40))
        rows = random.integers(len(learner.buffer), size=50)
        assert np.allclose(learner.buffer.read(rows)[0], learner.buffer.examples.vectors(rows))
    assert len(learner.buffer) < 600
