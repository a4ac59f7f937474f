import numpy as np
import pytest
import torch
import torch.nn.functional as F
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsClassifier, NearestCentroid

from sma import SMAError
from sma._utils.settings import fill
from sma.learners import METHODS, Setup
from sma.learners.regularised import diagonal_fisher
from tests.helpers import bars, blobs

TRAIN, TEST = blobs(6, 80, noise=2.5), blobs(6, 80, noise=2.5, seed=1)


def make(method, shape=(16,), labels=6, budget=None, **settings):
    return METHODS[method](Setup(shape, labels, budget), fill(METHODS[method].Settings, settings))


def streamed(learner, points, labels, size=50):
    for start in range(0, len(labels), size):
        learner.learn(points[start : start + size], labels[start : start + size])
    return learner


@pytest.mark.parametrize("batch_size", [1, 4, 100])
@pytest.mark.parametrize(("network", "head"), [("mlp:7-5", "linear"), ("conv:3-4", "cosine")])
def test_the_fisher_equals_a_loop_over_examples(network, head, batch_size):
    torch.manual_seed(0)
    model = make("ewc", (2, 5, 5), network=network, head=head).network
    inputs, targets = torch.randn(11, 2, 5, 5), torch.randint(4, (11,))
    squares = []
    for one, target in zip(inputs, targets, strict=True):
        loss = F.cross_entropy(model(one[None])[:, :4], target[None])
        gradients = torch.autograd.grad(loss, list(model.parameters()))
        squares.append(torch.cat([gradient.reshape(-1) for gradient in gradients]) ** 2)
    fisher = diagonal_fisher(model, inputs, targets, 4, batch_size)
    torch.testing.assert_close(fisher, torch.stack(squares).mean(0), rtol=1e-3, atol=1e-5)


def test_ewc_without_its_penalty_is_finetuning_and_with_it_forgets_less():
    points, labels = blobs(4, 100, width=30, noise=1)
    tasks = [points[:, np.random.default_rng(task).permutation(30)] for task in range(6)]

    def first_task_accuracy(method, **settings):
        learner = make(method, (30,), network="mlp:24", learning_rate=0.02, **settings)
        for task in tasks:
            learner.learn(task, labels)
        return (learner.predict(tasks[0]) == labels).mean()

    plain = first_task_accuracy("finetune")
    assert first_task_accuracy("ewc", strength=0) == plain
    assert first_task_accuracy("ewc", strength=300) > plain + 0.1


@pytest.mark.parametrize(
    ("method", "settings", "peer"),
    [
        ("ncm", {"metric": "euclidean", "normalise": False}, NearestCentroid()),
        ("slda", {"shrinkage": 1e-6}, LinearDiscriminantAnalysis()),
    ],
)
def test_streamed_baselines_agree_with_scikit_learn(method, settings, peer):
    ours = streamed(make(method, **settings), *TRAIN).predict(TEST[0])
    assert (
        ours == peer.fit(*TRAIN).predict(TEST[0])
    ).mean() > 0.98  # The rest are near ties, rounded.


def test_knn_agrees_with_scikit_learn_but_for_ties_that_its_rounding_decides():
    ours = streamed(make("knn", bits=8, neighbours=1), *TRAIN).predict(TEST[0])
    peer = KNeighborsClassifier(1, metric="cosine").fit(*TRAIN)
    distances, _ = peer.kneighbors(TEST[0], 2)
    clear = distances[:, 1] - distances[:, 0] > 0.01
    assert clear.mean() > 0.7 and (ours == peer.predict(TEST[0]))[clear].all()


def test_ranpac_is_ridge_regression_on_its_features():
    learner = streamed(make("ranpac", features=60), *TRAIN)
    train, test = (learner.features(torch.tensor(points)).numpy() for points, _ in (TRAIN, TEST))
    peer = Ridge(0.01 * np.square(train).sum(0).mean(), fit_intercept=False)
    expected = peer.fit(train, np.eye(6)[TRAIN[1]]).predict(test)
    np.testing.assert_allclose(learner.scores(torch.tensor(TEST[0])), expected, atol=0.02)


def test_klda_features_approximate_the_gaussian_kernel():
    points = F.normalize(torch.tensor(TEST[0][::40]))
    features = make("klda", features=3000, frequency=1.5).features(points)
    kernel = torch.exp(-(1.5**2) * torch.cdist(points, points) ** 2 / 2)
    torch.testing.assert_close(features @ features.T * 2 / 3000, kernel, atol=0.07, rtol=0)


def test_the_reservoir_is_uniform_however_the_stream_is_cut():
    points, labels = blobs(6, 3000)
    kept = [
        streamed(make("knn", budget=36_000), points, labels, size).buffer.read()[1]
        for size in (300, 18_000)
    ]
    assert torch.equal(*kept)
    assert kept[0].bincount().tolist() == pytest.approx([len(kept[0]) / 6] * 6, rel=0.2)


@pytest.mark.parametrize("method", ["replay", "replay-cosine", "derpp", "cls-er"])
def test_replay_remembers_what_finetuning_forgets(method):
    def accuracy(name):
        learner = make(name, learning_rate=0.03, epochs=12, masked=False)
        streamed(learner, *blobs(6, 80, noise=0.7), size=160)
        points, labels = blobs(6, 80, noise=0.7, seed=1)
        return (learner.predict(points) == labels).mean()

    assert accuracy("finetune") < 0.6
    assert accuracy(method) > 0.85


def test_cls_er_without_averages_is_replay():
    shared = {"network": "none", "head": "linear", "budget": 6000}
    plain = streamed(make("replay", **shared), *TRAIN)
    ours = streamed(make("cls-er", decay=None, **shared), *TRAIN)
    assert len(ours.buffer) == len(plain.buffer)
    torch.testing.assert_close(ours.network.state_dict(), plain.network.state_dict())
    (again := make("cls-er", decay=None, **shared)).restore(ours.state())
    assert (again.predict(TRAIN[0]) == plain.predict(TRAIN[0])).all()


def test_a_store_with_room_to_spare_spends_it_on_precision():
    learner = streamed(make("knn", budget=6000, bits=1), *TRAIN)
    assert len(learner.buffer) == 480
    assert 5950 < learner.nbytes <= 6000


@pytest.mark.parametrize(
    ("method", "name", "value"),
    [("joint", "epochs", -1), ("derpp", "capacity", 0), ("gaussian-terms", "text_share", 1)],
)
def test_a_setting_outside_its_range_is_refused(method, name, value):
    with pytest.raises(SMAError, match=f"{name} must be"):
        make(method, **{name: value})


def test_names_too_long_for_the_budget_are_refused():
    learner = make("klda", budget=9000)
    with pytest.raises(SMAError, match="too small"):
        learner.learn(TRAIN[0][:1], ["long name " * 50])
    assert learner.predict(TRAIN[0][:1]).tolist() == [None]


@pytest.mark.parametrize("method", ["knn", "retrain", "replay", "derpp"])
def test_entropy_coding_fills_the_same_budget_with_more_images(method):
    settings = {"bits": 1} | ({} if method == "knn" else {"network": "conv:2-2-2", "epochs": 0})
    plain, coded = (
        streamed(
            make(method, (1, 24, 24), 4, 6000, entropy_coded=on, **settings),
            *bars(500, (1, 24, 24)),
        )
        for on in (False, True)
    )
    assert len(coded.buffer) > 2 * len(plain.buffer)
    assert 5800 < coded.nbytes <= 6000
