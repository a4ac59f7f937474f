import numpy as np
import pytest

from sma import Embedded
from sma._utils.settings import fill
from sma.learners import METHODS, Setup
from sma.storage.state import state_bytes


def notes(count, seed):
    random = np.random.default_rng(seed)
    labels = random.integers(0, 3, count)
    texts = [f"{random.integers(10**9)} {['glacier', 'savanna', 'delta'][k]}" for k in labels]
    return Embedded(random.normal(size=(count, 8)).astype(np.float32), texts), labels


@pytest.mark.parametrize(("method", "budget"), [("retrain-terms", 6000), ("offline", None)])
def test_a_rival_learns_from_the_texts_within_its_budget(method, budget):
    kind, (queries, answers) = METHODS[method], notes(100, 1)
    learner, twin = (kind(Setup((8,), 3, budget), fill(kind.Settings)) for _ in range(2))
    learner.learn(*notes(600, 0))
    assert np.mean(learner.predict(queries) == answers) > 0.95
    assert state_bytes(learner.state()) <= (budget or np.inf)
    assert budget is None or 50 < learner.sizes()["texts"] < 600
    twin.restore(learner.state())
    np.testing.assert_allclose(twin.probabilities(queries)[1], learner.probabilities(queries)[1])
