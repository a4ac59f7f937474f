"""Ways to make a class-incremental stream harder. They change training data only."""

from dataclasses import replace

import numpy as np

from sma._utils.arrays import rank_in_group
from sma.benchmarks.stream import Stream, Task
from sma.data.dataset import concatenate
from sma.storage.state import Array


def blurred(stream: Stream, share: float, random: np.random.Generator) -> Stream:
    """A share of each task's examples arrive with later tasks instead, so that labels recur."""
    train = concatenate([task.train for task in stream.tasks])
    home = np.repeat(np.arange(len(stream.tasks)), [len(task.train) for task in stream.tasks])
    last = len(stream.tasks) - 1
    later = random.integers(np.minimum(home + 1, last), last + 1)
    moved = (random.random(len(train)) < share) & (rank_in_group(train.labels) > 0)
    arrival = np.where(moved, later, home)
    tasks = [
        Task(train[random.permutation(np.flatnonzero(arrival == number))], task.test)
        for number, task in enumerate(stream.tasks)
    ]
    return replace(stream, tasks=tasks)


def long_tailed(stream: Stream, ratio: float, random: np.random.Generator) -> Stream:
    """Labels, in a random order, keep shares of their examples that fall evenly to 1 / `ratio`."""
    shares = random.permutation(np.geomspace(1, 1 / ratio, len(stream.label_names)))
    return _limited(stream, np.ceil(shares * _counts(stream)))


def with_few_shots(stream: Stream, shots: int, plentiful: int | None = None) -> Stream:
    """Labels after the first `plentiful`, or in the last quarter, keep only `shots` examples."""
    arrivals = list(dict.fromkeys(_labels(stream).tolist()))
    scarce = arrivals[plentiful or len(arrivals) - len(arrivals) // 4 :]
    limits = _counts(stream)
    limits[scarce] = shots
    return replace(_limited(stream, limits), scarce=frozenset(scarce))


def mislabelled(stream: Stream, share: float, random: np.random.Generator) -> Stream:
    """A share of the examples get another label, drawn from those that have arrived by then."""
    tasks, known = [], np.zeros(0, dtype=np.int64)
    for task in stream.tasks:
        labels, known = task.train.labels, np.union1d(known, task.train.labels)
        steps = random.integers(1, max(len(known), 2), len(labels))
        others = known[(np.searchsorted(known, labels) + steps) % len(known)]
        noisy = np.where(random.random(len(labels)) < share, others, labels)
        tasks.append(Task(replace(task.train, labels=noisy), task.test))
    return replace(stream, tasks=tasks)


def thinned(stream: Stream, labelled: int, keep_rest: bool) -> Stream:
    """Only the first few examples of each label keep it. The rest lose it, or are left out."""
    ends = np.cumsum([len(task.train) for task in stream.tasks])
    kept = np.split(rank_in_group(_labels(stream)) < labelled, ends[:-1])
    tasks = [
        Task(task.train[own], task.test, task.train[~own].floats() if keep_rest else None)
        for task, own in zip(stream.tasks, kept, strict=True)
    ]
    return replace(stream, tasks=tasks)


def _limited(stream: Stream, limits: Array) -> Stream:
    """Each label keeps only as many of its first examples as `limits` [labels] allows."""
    labels = _labels(stream)
    ends = np.cumsum([len(task.train) for task in stream.tasks])
    kept = np.split(rank_in_group(labels) < limits[labels], ends[:-1])
    tasks = [Task(task.train[k], task.test) for task, k in zip(stream.tasks, kept, strict=True)]
    return replace(stream, tasks=tasks)


def _labels(stream: Stream) -> Array:
    return np.concatenate([task.train.labels for task in stream.tasks])


def _counts(stream: Stream) -> Array:
    return np.bincount(_labels(stream), minlength=len(stream.label_names))
