"""A replay sampler in the baseline `replay`."""

import json
from copy import deepcopy

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from sma import SMAError
from sma._utils.settings import fill
from sma.evaluation.config import plan
from sma.evaluation.jobs import run_job
from sma.learners import METHODS, Setup
from sma.storage.state import state_bytes
from tests.helpers import bars, blobs

MIR = """
from dataclasses import dataclass
import numpy as np

@dataclass
class MIR:
    top: int = 8

    def __call__(self, context, rows):
        candidates = context.random.permutation(rows)[:50]
        rise = context.losses(candidates, trial=True) - context.losses(candidates)
        context.log(top=self.top)
        return np.isin(rows, candidates[np.argsort(-rise)[: self.top]])
"""


def made(sampler, setup=None, method="replay", **settings):
    kind = METHODS[method]
    return kind(
        setup or Setup((16,), 4, 24_000), fill(kind.Settings, {"sampler": sampler} | settings)
    )


def same(first, second):
    return first.keys() == second.keys() and all(np.array_equal(first[k], second[k]) for k in first)


def test_losses_are_those_of_a_step_worked_apart():
    (points, labels), found = blobs(3, 10), []

    def spy(context, rows):
        found.extend([context.losses(rows), context.losses(rows[::-2], trial=True)])
        found.append(context.bank["label"])
        return np.ones(len(rows))

    learner = made(spy, Setup((16,), 4, exemplars=100), epochs=1, learning_rate=0.1)
    learner.learn(points[:20], labels[:20])
    network = deepcopy(learner.network)
    learner.learn(points[20:], labels[20:])

    def losses(rows):
        logits = network(torch.tensor(points[rows], dtype=torch.float32))[:, :3]
        return F.cross_entropy(logits, torch.tensor(labels[rows]), reduction="none")

    before = losses(slice(20)).detach()
    losses(slice(20, None)).mean().backward()
    torch.optim.SGD(network.parameters(), 0.1).step()
    after = losses(slice(20)).detach().numpy()
    np.testing.assert_allclose(found[0], before, atol=1e-5)
    np.testing.assert_allclose(found[1], after[::-2], atol=1e-5)
    assert np.abs(found[1] - found[0][::-2]).max() > 0.01
    assert found[2].tolist() == (labels[:20] + 1).tolist()


def test_a_trial_leaves_the_training_as_it_was():
    def even(context, rows):
        return np.ones(len(rows))

    def trying(context, rows):
        context.losses(rows, trial=True), context.losses(rows)
        return np.ones(len(rows))

    (images, labels), states = bars(48, (1, 8, 8)), []
    for sampler in (even, trying):
        learner = made(sampler, Setup((1, 8, 8), 4, 50_000), network="conv:4-8", dropout=0.2)
        learner.learn(images[:24], labels[:24])
        learner.learn(images[24:], labels[24:])
        states.append(learner.state())
    assert same(*states)


@pytest.mark.parametrize("favoured", [1, 2, None])
def test_only_what_has_weight_is_replayed(favoured):
    points, labels = blobs(3, 40)
    learner = made(lambda context, rows: context.bank["label"][rows] == favoured, epochs=30)
    learner.learn(points[:80], labels[:80])
    learner.learn(points[:80], np.full(80, 2))  # Only replay can hold an old label against this.
    assert set(learner.predict(points[:80])) - {2} == ({favoured - 1} if favoured else set())


def test_its_state_is_counted_and_restored():
    def hoarding(context, rows):
        context.state["draws"] = np.append(
            context.state.get("draws", []), context.random.random(20)
        )
        return 1 + context.state["draws"][rows % 20] * context.step

    points, labels = blobs(4, 200)
    first, second = made(hoarding), made(hoarding)
    for rows in np.split(np.arange(600), 3):
        first.learn(points[rows], labels[rows])
        assert first.nbytes == state_bytes(first.state()) <= 24_000
    assert first.state()["learner.sampling.own.draws"].nbytes > 4000
    second.restore(first.state())
    assert second.nbytes == first.nbytes
    for learner in (first, second):
        learner.learn(points[600:], labels[600:])
    assert same(first.state(), second.state())


def test_bad_weights_are_refused():
    learner, data = made(lambda context, rows: -np.ones(len(rows))), blobs(2, 5)
    learner.learn(*data)
    with pytest.raises(SMAError, match="finite weight of 0 or more"):
        learner.learn(*data)


@pytest.mark.parametrize("method", ["derpp", "er-ace", "cls-er"])
def test_a_method_that_draws_in_its_own_way_refuses_one(method):
    with pytest.raises(SMAError, match="takes no sampler"):
        made(lambda context, rows: rows, Setup((16,), 4), method)


@pytest.mark.usefixtures("blobs_benchmark")
def test_mir_runs_from_a_file_with_its_settings(tmp_path):
    (tmp_path / "mine.py").write_text(MIR)
    own = {"sampler": f"{tmp_path}/mine.py:MIR", "sampler_settings": {"top": 5}}
    (job,) = plan({"benchmark": "blobs", "methods": ["replay"], "replay": own})[1]
    record = json.loads(json.dumps(run_job(job, tmp_path)))
    assert record["log"]["MIR.top"][:2] == [[0, 5], [1, 5]]
    assert record["config"]["files"]
