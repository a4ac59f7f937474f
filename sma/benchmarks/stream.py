"""Data sets, dealt into streams of tasks."""

from dataclasses import dataclass, field, replace

import numpy as np
from numpy.random import Generator

from sma._utils.errors import require
from sma.data.dataset import Examples, concatenate
from sma.storage.state import Array


@dataclass(frozen=True)
class Task:
    """One step of a stream.

    Attributes:
        train: The examples that a learner is given at this step.
        test: The examples on which this task is scored, now and after later tasks.
        unlabelled: Inputs that follow the examples, in a run that sets `labelled=`.

    >>> examples = Examples(np.eye(2), np.array([0, 1]))
    >>> len(Task(train=examples, test=examples[:1]).test)
    1
    """

    train: Examples
    test: Examples
    unlabelled: Array | None = None


@dataclass(frozen=True)
class Stream:
    """The tasks of a benchmark, in the order in which a learner meets them.

    Attributes:
        tasks: The tasks. Their labels are integers: positions in `label_names`.
        label_names: The name of each label.
        scarce: The labels that arrive with few examples, in a run that sets `shots=`.
        groups: The true coarse group of each label's name, where the data set has groups.
        descriptions: With `names=true`, the encoded description of each label, and then of each
            group.
        parents: The row in `descriptions` of each label's group.
        unknown: With `abstain=`, inputs that fit no label.
        drifts: Whether labels change their meaning, so that a task is tested only once.
        heads: With `scoring=task`, the labels among which each task's examples are classified.
        online: The size of the batches in which every learner gets the examples, if it has one.
        eval_inside: How many tests to make inside each task.

    >>> examples = Examples(np.eye(2), np.array([0, 1]))
    >>> Stream([Task(train=examples, test=examples)], ["cat", "dog"]).shape
    (2,)
    """

    tasks: list[Task]
    label_names: list[str]
    scarce: frozenset[int] = frozenset()
    groups: dict[str, str] = field(default_factory=dict)
    descriptions: Examples | None = None
    parents: dict[int, int] = field(default_factory=dict)
    unknown: Examples | None = None
    drifts: bool = False
    heads: list[Array] | None = None
    online: int | None = None
    eval_inside: int = 0

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one input, such as `(384,)` for a vector."""
        return self.tasks[0].train.inputs.shape[1:]

    @property
    def train(self) -> Examples:
        """The training examples of all tasks."""
        return concatenate([task.train for task in self.tasks])

    @property
    def test(self) -> Examples:
        """The test examples of all tasks."""
        return concatenate([task.test for task in self.tasks])


def class_incremental(
    train: Examples, test: Examples, tasks: int, seed: int, *, in_order: bool = False
) -> Stream:
    """Deal the labels to tasks as evenly as they go. The seed fixes label and example order."""
    train, test, names = _numbered(train, test)
    require(tasks <= len(names), f"{len(names)} labels cannot fill {tasks} tasks: lower tasks=.")
    random = np.random.default_rng(seed)
    order = np.arange if in_order else random.permutation
    hands = np.array_split(order(len(names)), tasks)
    # `array_split` puts the larger hands first, which would tie a task's size to its age.
    return Stream([task_of(hands[hand], train, test, random) for hand in order(tasks)], names)


def mixed(train: Examples, test: Examples, tasks: int, seed: int) -> Stream:
    """Deal the rows to tasks at random, so that labels arrive together and nothing drifts."""
    whole, random = class_incremental(train, test, 1, seed), np.random.default_rng([seed, 2])
    trains, tests = (
        [split[rows] for rows in np.array_split(random.permutation(len(split)), tasks)]
        for split in (whole.train, whole.test)
    )
    return Stream(list(map(Task, trains, tests)), whole.label_names)


def as_given(train: Examples, test: Examples, tasks: int, seed: int) -> Stream:
    """The tasks that the examples name. A test example with none goes to its label's first."""
    homes, test_homes, random = np.asarray(train.tasks), test.tasks, np.random.default_rng(seed)
    train, test, names = _numbered(train, test)
    if test_homes is None:
        first = np.full(len(names), tasks)
        np.minimum.at(first, train.labels, homes)
        test_homes = first[test.labels]
    trains = {task: shuffled(train, homes == task, random) for task in np.unique(homes)}
    return Stream([Task(trains[task], test[test_homes == task]) for task in trains], names)


def permuted(
    train: Examples, test: Examples, tasks: int, seed: int, *, sizes: tuple[int, int]
) -> Stream:
    """Every task has all labels, its own order of the pixels, and `sizes` images of each split."""
    train, test, names = _numbered(train, test)
    random = np.random.default_rng(seed)

    def sample(split: Examples, size: int, pixels: Array) -> Examples:
        chosen = split[random.permutation(len(split))[:size]]
        inputs = chosen.inputs.reshape(len(chosen), -1).take(pixels, axis=1)
        return Examples(inputs.reshape(chosen.inputs.shape), chosen.labels)

    orders = (random.permutation(train.inputs[0].size) for _ in range(tasks))
    dealt = [Task(sample(train, sizes[0], o), sample(test, sizes[1], o)) for o in orders]
    return Stream(dealt, names)


def task_of(labels: Array, train: Examples, test: Examples, random: Generator) -> Task:
    """The task that has all the examples of these labels."""
    taught = shuffled(train, np.isin(train.labels, labels), random)
    return Task(taught, test[np.isin(test.labels, labels)])


def shuffled(examples: Examples, mask: Array, random: Generator) -> Examples:
    """Those under the mask, in a random order."""
    return examples[random.permutation(np.flatnonzero(mask))]


def _numbered(train: Examples, test: Examples) -> tuple[Examples, Examples, list[str]]:
    """The splits with each label as a position among the names, and those names."""
    names = np.unique(train.labels)
    require(np.isin(test.labels, names).all(), "The test split has labels that training lacks.")
    train = replace(train, labels=np.searchsorted(names, train.labels), tasks=None)
    test = replace(test, labels=np.searchsorted(names, test.labels), tasks=None)
    return train, test, [str(name) for name in names]
