import numpy as np
import pytest

from sma import SyntheticMemory
from tests.helpers import blobs


def learned(budget, points, labels, **settings):
    memory = SyntheticMemory(budget, period=50, **settings)
    ids = memory.observe(points, labels)
    memory.consolidate()
    return memory, ids


@pytest.mark.parametrize("budget", ["1MiB", "256MiB"])
@pytest.mark.parametrize("erased", [1, 39])
def test_a_concept_becomes_the_mean_of_its_other_examples(budget, erased):
    points, labels = blobs(2)
    memory, ids = learned(budget, points, labels)
    assert memory.erase(ids[:erased]) == erased
    concepts = memory._engine.view.concepts
    assert concepts.counts.tolist() == [40 - erased, 40]
    centre = memory._engine.model.units.inverse(concepts.vectors)[0]
    np.testing.assert_allclose(centre, points[erased:40].mean(axis=0), atol=0.05)


def test_an_outlier_leaves_a_concept_whose_other_episodes_are_forgotten():
    points, labels = blobs(2)
    points[0] += 8
    memory = SyntheticMemory(keep_episodes=False, standardise=False)
    ids = memory.observe(points[:1], labels[:1], pinned=True)
    memory.observe(points[1:], labels[1:])
    memory.consolidate()
    memory.erase(ids)
    centre = memory._engine.view.concepts.vectors[0]
    np.testing.assert_allclose(centre, points[1:40].mean(axis=0), atol=0.04)


def test_a_small_covariance_loses_the_direction_of_an_erased_episode():
    points, labels = blobs(2)
    points[:, 0] = 0
    points[3, 0] = 2
    memory, ids = learned("256MiB", points, labels, standardise=False)
    assert np.linalg.norm(memory._engine.graph.covariance.factor[:, 0]) > 0.1
    memory.erase(ids[3:4])
    assert np.linalg.norm(memory._engine.graph.covariance.factor[:, 0]) < 0.02


@pytest.mark.parametrize("by_label", [True, False])
def test_a_label_goes_with_its_last_example_and_the_others_stay_right(by_label):
    (points, labels), names = blobs(4), np.array(["a", "secret", "c", "d"])
    memory, ids = learned("1MiB", points, names[labels])
    assert (memory.erase(labels=["secret", "?"]) if by_label else memory.erase(ids[40:80])) == 40
    assert memory.labels == ["a", "c", "d"]
    assert b"secret" not in b"".join(array.tobytes() for array in memory.state().values())
    assert memory.sizes()["nodes"] == 3
    assert (memory.predict(points) == names[labels])[labels != 1].all()
    memory.observe(points[40:80], ["again"] * 40)
    memory.consolidate()
    assert set(memory.predict(points[40:80])) == {"again"}


def test_a_memory_with_everything_erased_can_learn_again():
    points, labels = blobs(3)
    memory, ids = learned("1MiB", points, labels)
    memory.erase(ids)
    assert (memory.labels, memory.predict(points[:1]).tolist()) == ([], [None])
    assert memory.observe(points, labels)[0] == 121
    assert (memory.predict(points) == labels).all()


@pytest.mark.parametrize("others", [0, 5])
def test_the_units_keep_no_value_of_an_erased_row(others):
    points, labels = blobs(2, 3)
    memory = SyntheticMemory()
    ids = memory.observe(points[:1], labels[:1])
    memory.observe(points[1 : 1 + others], labels[1 : 1 + others])
    assert others or np.array_equal(memory.state()["model.units.centres"], points[0])
    memory.erase(ids)
    assert not np.isin(memory.state()["model.units.centres"], points[0]).any()
