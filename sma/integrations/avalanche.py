"""SMA as an Avalanche strategy, and Avalanche's benchmarks as streams for SMA's runner."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, TensorDataset

from sma._utils.errors import SMAError, require
from sma.benchmarks.stream import Stream, Task
from sma.data.dataset import Examples, concatenate
from sma.memory.synthetic import SyntheticMemory

try:
    from avalanche.benchmarks import benchmark_from_datasets, with_classes_timeline
    from avalanche.benchmarks.utils import as_classification_dataset
    from avalanche.training.templates import SupervisedTemplate
except ImportError as error:
    raise SMAError('This needs Avalanche: pip install ".[avalanche]" in the checkout.') from error

_IMPOSSIBLE = 1e-30  # The probability of a label that was never seen, so that losses stay finite.


class SMAStrategy(SupervisedTemplate):  # type: ignore[misc]
    """An Avalanche strategy that gives each training batch to a memory, once.

    Its outputs are log-probabilities, with a column for each of the benchmark's classes. Before it
    has learned anything, all are equally likely. Avalanche's training metrics score each batch
    just before the memory learns it.

    Args:
        memory: The memory to train. By default it is a new `SyntheticMemory`.
        train_mb_size: How many examples are in a training batch.
        eval_mb_size: How many examples are in a test batch.
        num_classes: How many columns the outputs have. By default it is read from the benchmark.
            Give it if a stream is a generator, whose later classes cannot be seen.
        **keywords: Passed to Avalanche's `SupervisedTemplate`, such as `evaluator` or `plugins`.

    Attributes:
        memory: The memory that is being trained.

    Example:
        >>> from avalanche.training.plugins import EvaluationPlugin
        >>> examples = Examples(np.eye(2, dtype=np.float32), np.arange(2))
        >>> benchmark = benchmark_from_stream(Stream([Task(examples, examples)], ["a", "b"]))
        >>> strategy = SMAStrategy(evaluator=EvaluationPlugin(loggers=[]))
        >>> _ = strategy.train(benchmark.train_stream)
        >>> strategy.memory.predict(examples.inputs).tolist()
        [0, 1]
    """

    def __init__(
        self,
        memory: SyntheticMemory | None = None,
        *,
        train_mb_size: int = 32,
        eval_mb_size: int = 1024,
        num_classes: int | None = None,
        **keywords: Any,
    ) -> None:
        self.memory = SyntheticMemory() if memory is None else memory
        self._num_classes, self._columns = num_classes, 0
        super().__init__(
            model=nn.Identity(),
            optimizer=torch.optim.SGD([torch.zeros(0)]),  # The training loop expects one.
            criterion=nn.NLLLoss(),
            train_mb_size=train_mb_size,
            eval_mb_size=eval_mb_size,
            **keywords,
        )

    def forward(self) -> Tensor:
        labels = np.array(self.memory.labels, dtype=np.int64)
        needed = max(int(labels.max(initial=0)), int(self.mb_y.max())) + 1
        if needed > self._columns:
            columns = self._num_classes or max(needed, _count_classes(self.experience))
            require(needed <= columns, f"num_classes={columns} leaves out the label {needed - 1}.")
            self._columns = columns
        unseen = 0 if len(labels) else 1 / self._columns
        probabilities = np.full((len(self.mb_x), self._columns), unseen, dtype=np.float32)
        probabilities[:, labels] = self.memory.predict_proba(self.mb_x)
        return torch.tensor(probabilities, device=self.device).clamp_min(_IMPOSSIBLE).log()

    def make_optimizer(self, *_: Any, **__: Any) -> None:
        """The memory trains itself."""

    def backward(self) -> None:
        """The memory needs no gradients."""

    def optimizer_step(self) -> None:
        self.memory.observe(self.mb_x, self.mb_y)


def stream_from_benchmark(benchmark: Any) -> Stream:
    """Read an Avalanche classification benchmark into memory, as a stream for SMA's runner.

    Each experience of its `train_stream` is a task, without Avalanche's task labels. If its
    `test_stream` has another number of experiences, each test example goes to the first task that
    trains on its label.
    """
    trains = [_read(experience.dataset) for experience in benchmark.train_stream]
    tests = [_read(experience.dataset) for experience in benchmark.test_stream]
    require(trains and tests, "The benchmark needs a training and a test stream.")
    if len(tests) != len(trains):
        rest, tests = concatenate(tests), []
        for train in trains:
            taught = np.isin(rest.labels, train.labels)
            tests.append(rest[taught])
            rest = rest[~taught]
    names = np.unique(np.concatenate([examples.labels for examples in trains + tests]))
    numbered = [Examples(s.inputs, np.searchsorted(names, s.labels)) for s in trains + tests]
    tasks = list(map(Task, numbered[: len(trains)], numbered[len(trains) :]))
    return Stream(tasks, [str(name) for name in names])


def benchmark_from_stream(stream: Stream) -> Any:
    """Make each task of one of SMA's streams a training and a test experience for Avalanche."""

    def dataset(examples: Examples) -> Any:
        tensors: Any = TensorDataset(torch.tensor(examples.floats()), torch.tensor(examples.labels))
        tensors.targets = examples.labels.tolist()
        return as_classification_dataset(tensors)

    train = [dataset(task.train) for task in stream.tasks]
    test = [dataset(task.test) for task in stream.tasks]
    return with_classes_timeline(benchmark_from_datasets(train=train, test=test))


def _count_classes(experience: Any) -> int:
    """One more than the highest label of its benchmark, or else of its stream. No input is read."""
    experience = experience.logging()  # Avalanche hides the rest of the stream while it trains.
    if (whole := getattr(experience, "origin_experience", None)) is not None:
        return _count_classes(whole)  # It is a piece of an online stream.
    stream = experience.origin_stream
    if listed := getattr(stream.benchmark, "classes_in_experience", None):
        groups = chain.from_iterable(listed[name] for name in listed)
    else:
        known = stream if isinstance(stream, Sequence) else [experience]
        groups = chain(getattr(each.dataset, "targets", ()) for each in known)
    return int(max(chain.from_iterable(filter(None, groups)), default=0)) + 1


def _read(dataset: Any) -> Examples:
    """Through the evaluation transforms, since a random augmentation should not be frozen in."""
    loader = DataLoader(dataset.eval(), 1024, generator=torch.Generator())
    inputs, labels = (torch.cat(column) for column in list(zip(*loader, strict=True))[:2])
    require(labels.dim() == 1 and not labels.is_floating_point(), "Labels must be classes.")
    return Examples(inputs.float().numpy(), labels.numpy())
