"""Data sets, dealt into streams of tasks."""

from dataclasses import dataclass

import numpy as np

from sma.data.dataset import Examples
from sma.errors import require


@dataclass(frozen=True)
class Task:
    train: Examples
    test: Examples


@dataclass(frozen=True)
class Stream:
    """Tasks whose labels are positions in `label_names`."""

    tasks: list[Task]
    label_names: list[str]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.tasks[0].train.inputs.shape[1:]


def class_incremental(train: Examples, test: Examples, tasks: int, seed: int) -> Stream:
    """Deal the labels to tasks as evenly as they go. The seed fixes label and example order."""
    names = np.unique(train.labels)
    require(tasks <= len(names), f"{len(names)} labels cannot fill {tasks} tasks: lower tasks=.")
    require(np.isin(test.labels, names).all(), "The test split has labels that training lacks.")
    random = np.random.default_rng(seed)
    train, test = (Examples(s.inputs, np.searchsorted(names, s.labels)) for s in (train, test))
    hands = np.array_split(random.permutation(len(names)), tasks)
    # `array_split` puts the larger hands first, which would tie a task's size to its age.
    dealt = [
        Task(
            train[random.permutation(np.flatnonzero(np.isin(train.labels, hands[hand])))],
            test[np.isin(test.labels, hands[hand])],
        )
        for hand in random.permutation(tasks)
    ]
    return Stream(dealt, [str(name) for name in names])
