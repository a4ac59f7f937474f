"""Other forms of a stream: a fixed order of labels, harder training data, and drift."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.random import Generator

from sma._utils.arrays import rank_in_group
from sma._utils.errors import require
from sma.benchmarks.stream import Stream, Task, shuffled, task_of
from sma.data.dataset import Examples, concatenate
from sma.storage.state import Array

Generate = Callable[[int, int, int], Examples]  # Of a meaning's number, a size and a seed.

_DRIFT_BATCH = 50
_MEANINGS = 4
_RELABELLED = 0.25  # The share of a data set's labels that change places at each change.

# Each row's meaning, from how far through the stream it is [n] and a draw from -1 to 1 [n].
DRIFTS: dict[str, Callable[[Array, Array], Array]] = {
    "sudden": lambda times, draws: _MEANINGS * times,
    "gradual": lambda times, draws: _MEANINGS * times + draws / 4,
    "recurring": lambda times, draws: 6 * times % 2,
    "own": lambda times, draws: 0 * times,
}


def dealt_again(stream: Stream, first_task: int | None, label_order: Any, seed: int) -> Stream:
    """The same examples in as many tasks, with `first_task` labels in the first."""
    arrivals = [np.unique(task.train.labels) for task in stream.tasks]
    count, later = len(stream.label_names), len(stream.tasks) - 1
    require(
        sum(map(len, arrivals)) == count,
        "first_task= and label_order= need a benchmark in which each task brings new labels.",
    )
    random = np.random.default_rng([seed, 3])
    if label_order is None:  # The labels keep the order of their tasks.
        order = np.concatenate([random.permutation(labels) for labels in arrivals])
    else:
        order = ordered_labels(stream.label_names, label_order)
    require(
        first_task is None or (first_task + later <= count and (later or first_task == count)),
        f"{count} labels cannot make {later + 1} tasks with {first_task} in the first: "
        "change first_task= or tasks=, which counts the first task too.",
    )
    hands = np.array_split(order, later + 1)
    if first_task and later:
        hands = [order[:first_task], *np.array_split(order[first_task:], later)]
    train, test = stream.train, stream.test
    return replace(stream, tasks=[task_of(hand, train, test, random) for hand in hands])


def ordered_labels(names: Sequence[str], order: int | Sequence[int | str]) -> Array:
    """Positions in `names`: `sorted`, permuted by a seed, or as listed by name or class index.

    A class index is a label's place in numerical order if all are numbers, and else in `names`.
    """
    numbered = all(name.removeprefix("-").isdecimal() for name in names)
    by_index = np.argsort([int(name) for name in names]) if numbered else np.arange(len(names))
    if order == "sorted":
        return by_index
    if isinstance(order, int):
        return by_index[np.random.RandomState(order).permutation(len(names))]
    given = list(map(str, order))
    if sorted(given) == sorted(names):
        return np.array([names.index(name) for name in given])
    odd = [name for name in (*given, *names) if given.count(name) != 1 or name not in names]
    wanted = f"label_order must list each of the {len(names)} labels once, by name or by index"
    require(sorted(given) == sorted(map(str, range(len(names)))), f"{wanted}: see {odd[:1]}.")
    return by_index[list(map(int, given))]


def blurred(stream: Stream, share: float, random: Generator) -> Stream:
    """A share of each task's examples arrive with later tasks instead, so that labels recur."""
    train, last = stream.train, len(stream.tasks) - 1
    home = np.repeat(np.arange(last + 1), [len(task.train) for task in stream.tasks])
    later = random.integers(np.minimum(home + 1, last), last + 1)
    moved = (random.random(len(train)) < share) & (rank_in_group(train.labels) > 0)
    arrival = np.where(moved, later, home)
    trains = [shuffled(train, arrival == number, random) for number in range(last + 1)]
    return replace(stream, tasks=list(map(Task, trains, [task.test for task in stream.tasks])))


def long_tailed(stream: Stream, ratio: float, random: Generator) -> Stream:
    """Labels, in a random order, keep shares of their examples that fall evenly to 1 / `ratio`."""
    shares = random.permutation(np.geomspace(1, 1 / ratio, len(stream.label_names)))
    counts = np.bincount(_labels(stream), minlength=len(shares))
    return thinned(stream, np.ceil(shares * counts))


def with_few_shots(stream: Stream, shots: int, plentiful: int | None) -> Stream:
    """Labels after the first `plentiful`, or in the last quarter, keep only `shots` examples."""
    arrivals = list(dict.fromkeys(_labels(stream).tolist()))
    scarce = arrivals[plentiful or len(arrivals) - len(arrivals) // 4 :]
    limits = np.where(np.isin(range(len(stream.label_names)), scarce), shots, np.inf)
    return replace(thinned(stream, limits), scarce=frozenset(scarce))


def thinned(stream: Stream, limits: Array, unlabelled: bool = False) -> Stream:
    """Each label keeps its first `limits` [labels] examples. The rest go, or come `unlabelled`."""
    labels, ends = _labels(stream), np.cumsum([len(task.train) for task in stream.tasks])
    masks = np.split(rank_in_group(labels) < limits[labels], ends[:-1])
    tasks = [
        Task(task.train[kept], task.test, task.train[~kept].floats() if unlabelled else None)
        for task, kept in zip(stream.tasks, masks, strict=True)
    ]
    return replace(stream, tasks=tasks)


def _labels(stream: Stream) -> Array:
    return np.concatenate([task.train.labels for task in stream.tasks])


def mislabelled(stream: Stream, share: float, random: Generator) -> Stream:
    """A share of the examples get another label, drawn from those that have arrived by then."""
    tasks, known = [], np.zeros(0, dtype=np.int64)
    for task in stream.tasks:
        labels, known = task.train.labels, np.union1d(known, task.train.labels)
        steps = random.integers(1, max(len(known), 2), len(labels))
        others = known[(np.searchsorted(known, labels) + steps) % len(known)]
        noisy = np.where(random.random(len(labels)) < share, others, labels)
        tasks.append(Task(replace(task.train, labels=noisy), task.test))
    return replace(stream, tasks=tasks)


def drifting(
    train: Examples, generate: Generate | None, drift: str, tasks: int, seed: int
) -> Stream:
    """Labels change their meaning, in rows from a generator or else from the `train` examples.

    A task learns one small batch and is tested on the next. So a run's `learning_accuracy` is the
    share of rows that were predicted right before they were learned.
    """
    size, random = _DRIFT_BATCH * (tasks + 1), np.random.default_rng([seed, 3])
    meanings = DRIFTS[drift](np.arange(size) / size, random.uniform(-1, 1, size))
    meanings = meanings.astype(int).clip(0, _MEANINGS - 1)
    if generate:
        pools = [generate(n, size, _MEANINGS * seed + n) for n in range(meanings.max() + 1)]
        rows = concatenate(pools)[size * meanings + np.arange(size)]
    else:
        lack = f"{len(train):,} rows cannot fill {tasks + 1} batches of {_DRIFT_BATCH}"
        require(size <= len(train), f"{lack}: lower tasks=.")
        rows = train[:size] if drift == "own" else _of_few_labels(train, size, random)
    names, labels = np.unique(rows.labels, return_inverse=True)
    if not generate:  # Each meaning is the one before, with some labels passed round in a ring.
        tables = np.tile(np.arange(len(names)), (_MEANINGS, 1))
        for meaning in range(1, _MEANINGS):
            ring = random.permutation(len(names))[: max(round(_RELABELLED * len(names)), 2)]
            tables[meaning:, ring] = tables[meaning - 1, np.roll(ring, 1)]
        labels = tables[meanings, labels]
    whole = Examples(rows.inputs, labels, texts=rows.texts)
    batches = [whole[start : start + _DRIFT_BATCH] for start in range(0, size, _DRIFT_BATCH)]
    return Stream([Task(*pair) for pair in pairwise(batches)], list(map(str, names)), drifts=True)


def _of_few_labels(train: Examples, size: int, random: Generator) -> Examples:
    """Random rows of as few labels as it takes, though at least two, so that each comes often."""
    names, counts = np.unique(train.labels, return_counts=True)
    order = random.permutation(len(names))
    needed = max(int(np.cumsum(counts[order]).searchsorted(size)) + 1, 2)
    return shuffled(train, np.isin(train.labels, names[order[:needed]]), random)[:size]
