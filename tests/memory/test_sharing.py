"""One memory in several threads, in a pickle, and under many queries."""

import copy
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from sma import StoredMemory, SyntheticMemory
from sma.integrations.sklearn import SMAClassifier
from tests.helpers import assert_same_state, blobs


@pytest.mark.parametrize("stored", [False, True])
def test_threads_may_share_a_memory(tmp_path, stored):
    memory = StoredMemory(tmp_path / "m.db") if stored else SyntheticMemory()

    def work(seed):
        points, labels = blobs(3, 100, seed=seed)
        learned = {}
        for rows in np.split(np.random.default_rng(seed).permutation(300), 15):
            learned |= dict(zip(memory.observe(points[rows], labels[rows]), rows, strict=True))
            assert (memory.predict(points[rows]) == labels[rows]).mean() > 0.8
        return [found.id for (found,) in memory.recall(points[[*learned.values()]], k=1)], [
            *learned
        ]

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(work, range(4)))
    assert all(found == given for found, given in results)
    assert memory.sizes()["episodes"] == len({i for _, given in results for i in given}) == 1200


def counting(context):
    context.state["calls"] = context.state.get("calls", np.zeros(1, int)) + 1


@pytest.mark.parametrize(
    "clone", [copy.deepcopy, lambda memory: pickle.loads(pickle.dumps(memory))]
)
@pytest.mark.parametrize("encoder", ["identity", "hashing"])
def test_a_copy_of_a_used_memory_goes_on_as_the_original_does(clone, encoder):
    inputs, labels = blobs(4, 80, noise=2)
    if encoder == "hashing":
        inputs = [f"word{int(row[0])} other{int(row[1])} row{n}" for n, row in enumerate(inputs)]
    memory = SyntheticMemory("200kB", encoder=encoder, seed=3, extra_rules=[counting])
    memory.observe(inputs[::2], labels[::2])
    memory.consolidate()
    memory.predict(inputs, abstain=0.1), memory.recall(inputs), memory.explain(inputs[:2])
    twin = clone(memory)
    for each in (memory, twin):
        each.observe(inputs[1::2], labels[1::2])
        each.consolidate()
    assert_same_state(memory.state(), twin.state())
    np.testing.assert_allclose(twin.predict_proba(inputs), memory.predict_proba(inputs), atol=1e-5)


def test_a_classifier_pickles_once_it_has_predicted():
    points, labels = blobs(noise=2)
    classifier = SMAClassifier().fit(points, labels)
    expected = classifier.predict(points)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(classifier)).predict(points), expected)


def test_a_stored_memory_refuses_to_be_copied_away_from_its_file(tmp_path):
    with pytest.raises(TypeError, match="open its file again"):
        copy.deepcopy(StoredMemory(tmp_path / "m.db"))


@pytest.mark.parametrize("method", ["predict", "strangeness"])
def test_no_table_of_all_queries_by_all_episodes_is_made(method):
    points, labels = blobs(2, 6000, width=4, noise=3)
    memory = SyntheticMemory(rules=["abstract"])
    memory.observe(points, labels)
    tracemalloc.start()
    getattr(memory, method)(points[::3])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    table_bytes = 4 * 4000 * 6000
    assert 0 < peak < table_bytes / 4
