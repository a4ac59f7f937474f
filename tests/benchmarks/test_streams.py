import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sma.benchmarks import StreamSettings, build_stream
from sma.benchmarks.stream import class_incremental, permuted
from sma.data.dataset import Examples, concatenate
from tests.helpers import blob_dataset

pytestmark = pytest.mark.usefixtures("blobs_benchmark")


def stream(seed=0, **options):
    return build_stream(StreamSettings("blobs", **options), seed, "cpu")


def joined(built, split="train"):
    return concatenate([getattr(task, split) for task in built.tasks])


def rows(examples):
    return {row.tobytes() for row in examples.inputs}


@given(st.integers(1, 250), st.integers(0, 250), st.integers(0, 9))
def test_every_label_is_dealt_once_and_evenly(tasks, extra, seed):
    labels = np.tile(np.arange(tasks + extra), 2)
    examples = Examples(labels[:, None], np.char.mod("label %d", labels))
    dealt = class_incremental(examples, examples, tasks, seed)
    hands = [set(task.train.labels) for task in dealt.tasks]
    assert sorted(label for hand in hands for label in hand) == list(range(tasks + extra))
    assert max(map(len, hands)) - min(map(len, hands)) <= 1
    assert [set(task.test.labels) for task in dealt.tasks] == hands
    train = joined(dealt)
    assert [dealt.label_names[n] for n in train.labels] == [
        f"label {n}" for n in train.inputs[:, 0]
    ]


def test_the_seed_fixes_the_order():
    np.testing.assert_array_equal(joined(stream(1)).inputs, joined(stream(1)).inputs)
    assert (joined(stream(1)).labels != joined(stream(2)).labels).any()


def test_validation_comes_out_of_the_training_data():
    held = stream(split="validation")
    train, test = rows(joined(held)), rows(joined(held, "test"))
    assert train | test == rows(blob_dataset().train)
    assert (len(train), len(test)) == (11 * 48, 11 * 12)


def test_a_permutation_is_shared_by_a_tasks_splits_and_by_no_other_task():
    images = Examples(np.tile(np.arange(16).reshape(1, 1, 4, 4), (9, 1, 1, 1)), np.arange(9) % 3)
    tasks = permuted(images, images, 3, 0, sizes=(5, 2)).tasks
    assert [(len(task.train), len(task.test)) for task in tasks] == [(5, 2)] * 3
    assert all(rows(task.train) == rows(task.test) for task in tasks)
    assert len(set.union(*(rows(task.train) for task in tasks))) == 3


def test_the_last_quarter_of_the_labels_get_few_shots():
    scarce = stream(shots=2)
    counts = np.bincount(joined(scarce).labels)
    assert sorted(counts) == [2] * 2 + [60] * 9
    assert scarce.scarce == set(np.flatnonzero(counts == 2))
    assert scarce.scarce <= set(scarce.tasks[-1].test.labels)


def test_blur_delays_examples_and_loses_none():
    plain, blurred = stream(), stream(blur=0.3)
    assert rows(joined(blurred)) == rows(joined(plain))
    assert len(blurred.tasks[0].train) / len(plain.tasks[0].train) == pytest.approx(0.7, abs=0.1)
    assert rows(blurred.tasks[0].train) < rows(plain.tasks[0].train)
    assert len(set(blurred.tasks[-1].train.labels)) == 11


def test_the_tail_falls_geometrically():
    counts = np.bincount(joined(stream(imbalance=20)).labels)
    assert sorted(counts, reverse=True) == pytest.approx(60 * 20 ** -np.linspace(0, 1, 11), abs=1)


def test_wrong_labels_are_of_labels_that_have_arrived_and_never_in_the_test_data():
    plain, noisy = stream(), stream(label_noise=0.2)
    assert (joined(plain).labels != joined(noisy).labels).mean() == pytest.approx(0.2, abs=0.04)
    assert set(noisy.tasks[0].train.labels) == set(plain.tasks[0].train.labels)
    np.testing.assert_array_equal(joined(plain, "test").labels, joined(noisy, "test").labels)
