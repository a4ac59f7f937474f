"""Which labels come in which task, where a protocol fixes that.

A class index is a label's place in numerical order if all labels are numbers, and otherwise its
place in the data set's list.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from sma._utils.errors import require
from sma.benchmarks.stream import Stream, Task
from sma.data.dataset import concatenate
from sma.storage.state import Array


def dealt_again(stream: Stream, first_task: int | None, label_order: Any, seed: int) -> Stream:
    """The same examples in as many tasks, with `first_task` labels in the first.

    Without a `label_order`, the labels keep the order of their tasks.
    """
    arrivals = [np.unique(task.train.labels) for task in stream.tasks]
    count, later = len(stream.label_names), len(stream.tasks) - 1
    require(
        sum(map(len, arrivals)) == count,
        "first_task= and label_order= need a benchmark in which each task brings new labels.",
    )
    random = np.random.default_rng([seed, 3])
    if label_order is None:
        order = np.concatenate([random.permutation(own) for own in arrivals])
    else:
        order = ordered_labels(stream.label_names, label_order)
    if first_task is None:
        hands = np.array_split(order, later + 1)
    else:
        require(
            first_task + later <= count and (later or first_task == count),
            f"{count} labels cannot make {later + 1} tasks with {first_task} in the first: "
            "change first_task= or tasks=, which counts the first task too.",
        )
        hands = [order[:first_task], *np.array_split(order[first_task:], later or 1)][: later + 1]
    train = concatenate([task.train for task in stream.tasks])
    test = concatenate([task.test for task in stream.tasks])
    tasks = [
        Task(
            train[random.permutation(np.flatnonzero(np.isin(train.labels, hand)))],
            test[np.isin(test.labels, hand)],
        )
        for hand in hands
    ]
    return replace(stream, tasks=tasks)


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
    indices = [str(index) for index in range(len(names))]
    if sorted(given) == sorted(indices) and sorted(given) != sorted(names):
        return by_index[list(map(int, given))]
    odd = [name for name in (*given, *names) if given.count(name) != 1 or name not in names]
    require(
        not odd,
        f"label_order must list each of the {len(names)} labels once, by name or by index: "
        f"see {odd[:1]}.",
    )
    return np.array([names.index(name) for name in given])
