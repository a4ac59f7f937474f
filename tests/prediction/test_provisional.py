import numpy as np
import pytest

from sma import SyntheticMemory
from tests.helpers import blobs


def test_pending_episodes_join_their_concept_at_the_mean_of_all():
    points, labels = blobs(2, each=60)
    memory = SyntheticMemory(period=100)
    memory.observe(points, labels)
    concepts = memory._engine.view.concepts
    assert concepts.counts.tolist() == [60, 60]
    centre = memory._engine.model.units.inverse(concepts.vectors)[1]
    np.testing.assert_allclose(centre, points[60:].mean(axis=0), atol=0.03)


def test_pending_episodes_that_lie_apart_form_a_concept_of_their_own():
    points, _ = blobs(2, each=60)
    memory = SyntheticMemory(period=60)
    memory.observe(points[:80], ["same"] * 80)
    assert memory._engine.view.concepts.counts.tolist() == [60, 20]


def test_the_newest_of_two_labels_with_one_distribution_is_not_favoured():
    random, shares = np.random.default_rng(0), []
    for seed in range(2):
        mixing = random.normal(size=(128, 128)) / np.arange(1, 129)[:, None] ** 0.5
        points = random.normal(size=(5360, 128)) @ mixing
        memory = SyntheticMemory("100kB", period=180, seed=seed)
        memory.observe(points[:4860], np.repeat([0, 1], 2430))
        shares.append(memory.predict_proba(points[4860:])[:, 1].mean())
    assert np.mean(shares) == pytest.approx(0.5, abs=0.1)


def test_a_column_that_only_now_begins_to_vary_does_not_decide():
    random = np.random.default_rng(0)
    points, labels = blobs(5, 160, width=8, noise=0.8)
    points = points @ random.normal(size=(8, 8))  # So that the readout leans on LDA.
    rows, late = random.permutation(800), random.random(800) * (np.arange(800) >= 500)
    points, labels = np.column_stack([points[rows], late]), labels[rows]
    memory = SyntheticMemory()
    memory.observe(points[:500], labels[:500])
    memory.consolidate()
    memory.observe(points[500:530], labels[500:530])
    assert (memory.predict(points[530:]) == labels[530:]).mean() > 0.75
