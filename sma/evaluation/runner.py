"""One learner on one stream."""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from sma._utils.errors import SMAError, require
from sma.benchmarks.stream import Stream
from sma.data.dataset import Examples, concatenate
from sma.learners.base import Learner
from sma.storage.state import Array, Log, state_bytes

BATCH_SIZE = 32
_COUNTED_EVERY = 10
_TASKS_AT_ONCE = 2**24  # Numbers in the inputs of one call to `predict`.


@dataclass
class History:
    """What has been measured so far. `matrix` and `sizes` have a row for each finished task.

    `learned` and `kept` count each label's right answers: just after their task, and at the end.
    `log` has what the learner's rules logged. `inside` has, for each test inside a task, the number
    of examples learned and the share of the test examples so far that were right.
    """

    matrix: list[list[float | None]] = field(default_factory=list)
    sizes: list[dict[str, int]] = field(default_factory=list)
    task_seconds: list[float] = field(default_factory=list)
    eval_seconds: float = 0.0
    state_bytes: int = 0
    learned: list[int] = field(default_factory=list)
    kept: list[int] = field(default_factory=list)
    log: Log = field(default_factory=dict)
    inside: list[tuple[int, float | None]] = field(default_factory=list)
    truthful: bool = True  # Whether `nbytes` has been the size of the arrays at every count.


def run_stream(
    learner: Learner, stream: Stream, history: History, eval_every: int = 1
) -> Iterator[int]:
    """Go on from where `history` ends, adding to it. Yields the number of tasks finished.

    Every task is tested as soon as it is learned, and all tasks so far after every `eval_every`
    tasks and at the end. With `eval_every` 0, nothing is tested before the end.
    """
    tasks = stream.tasks
    waits = stream.drifts and learner.feeding == "stream"
    require(
        not waits, f"{type(learner).__name__} learns only at the end, so it cannot take drift=."
    )
    for done in range(len(history.matrix) + 1, len(tasks) + 1):
        started = time.process_time() - history.eval_seconds
        for _ in _teach(learner, stream, done, history):
            history.state_bytes = max(history.state_bytes, _within_budget(learner, learner.nbytes))
        history.task_seconds.append(time.process_time() - history.eval_seconds - started)
        _within_exemplars(learner, stream, done)

        started = time.process_time()
        if stream.drifts:
            first = done - 1
        elif done == len(tasks):
            first = 0
        elif not eval_every or learner.feeding == "stream":
            first = done
        else:
            first = done - 1 if done % eval_every else 0
        tests = [task.test for task in tasks[first:done]]
        right = _marked(learner, stream, first, done)
        history.matrix.append([*[None] * first, *map(_share, right)])
        hits = [test.labels[own] for test, own in zip(tests, right, strict=True)]
        if eval_every and learner.feeding != "stream":
            history.learned = _counted(hits[-1], stream, history.learned)
        if done == len(tasks) and not stream.drifts:
            history.kept = _counted(np.concatenate(hits), stream, [])
        history.eval_seconds += time.process_time() - started

        counted = _within_budget(learner, _counted_bytes(learner, history, done == len(tasks)))
        history.state_bytes = max(history.state_bytes, counted)
        history.sizes.append({"bytes": counted, **learner.sizes()})
        for name, points in learner.take_log().items():
            history.log.setdefault(name, []).extend(points)
        yield done


def accuracies(learner: Learner, tests: Sequence[Examples]) -> list[float | None]:
    """The accuracy on each set of examples; None for an empty one."""
    return list(map(_share, _right(learner, tests)))


def _marked(learner: Learner, stream: Stream, start: int, stop: int) -> list[Array]:
    """Which test examples the learner gets right, in each of these tasks."""
    tests = [task.test for task in stream.tasks[start:stop]]
    if stream.heads is None:
        return _right(learner, tests)
    pairs = zip(tests, stream.heads[start:stop], strict=True)
    return [_right_among(learner, test, head) for test, head in pairs]


def _right_among(learner: Learner, test: Examples, head: Array) -> Array:
    if not len(test):
        return np.zeros(0, dtype=bool)
    if (given := learner.label_scores(test.given(learner.reads_texts))) is None:
        raise SMAError(f"For scoring=task, {type(learner).__name__} must define label_scores.")
    labels, scores = np.array(given[0]), given[1]
    return np.asarray(
        labels[np.where(np.isin(labels, head), scores, -np.inf).argmax(1)] == test.labels
    )


def _right(learner: Learner, tests: Sequence[Examples]) -> list[Array]:
    if len(tests) > 1 and sum(test.inputs.size for test in tests) > _TASKS_AT_ONCE:
        half = len(tests) // 2
        return _right(learner, tests[:half]) + _right(learner, tests[half:])
    if not any(map(len, tests)):
        return [np.zeros(0, dtype=bool)] * len(tests)
    together = concatenate(tests)
    right = learner.predict(together.given(learner.reads_texts)) == together.labels
    return np.split(right, np.cumsum([len(test) for test in tests])[:-1])


def _share(right: Array) -> float | None:
    return int(right.sum()) / len(right) if len(right) else None


def _counted(labels: Array, stream: Stream, before: list[int]) -> list[int]:
    return list(
        np.add(np.bincount(labels, minlength=len(stream.label_names)), before or 0).tolist()
    )


def _teach(learner: Learner, stream: Stream, done: int, history: History) -> Iterator[None]:
    """Give the learner the task with this number, from 1. Yields after each call."""
    if done == 1 and stream.descriptions is not None:
        learner.describe(stream.descriptions.given(learner.reads_texts), stream.parents)
        yield
    if learner.feeding != "stream":
        yield from _teach_task(learner, stream, done, history)
    elif done == len(stream.tasks):
        whole = concatenate([task.train for task in stream.tasks])
        learner.learn(whole.given(learner.reads_texts), whole.labels)
        yield
    if (unlabelled := stream.tasks[done - 1].unlabelled) is not None:
        for start in range(0, len(unlabelled), BATCH_SIZE):
            learner.learn_unlabelled(unlabelled[start : start + BATCH_SIZE])
            yield


def _teach_task(learner: Learner, stream: Stream, done: int, history: History) -> Iterator[None]:
    train, size = stream.tasks[done - 1].train, _batch_size(learner, stream)
    before = sum(len(task.train) for task in stream.tasks[: done - 1])
    # Tests fall between batches, so that they change nothing in what is learned.
    unit = stream.online or 1
    shares = np.arange(1, stream.eval_inside + 1) / (stream.eval_inside + 1)
    stops = {int(share * len(train) / unit) * unit for share in shares} - {0}
    for start, stop in pairwise([0, *sorted(stops), len(train)]):
        for first in range(start, stop, size or len(train) or 1):
            batch = train[first : min(first + (size or stop), stop)]
            learner.learn(batch.given(learner.reads_texts), batch.labels)
            yield
        if stop in stops:
            started = time.process_time()
            right = _marked(learner, stream, 0, done)
            history.inside.append((before + stop, _share(np.concatenate(right))))
            history.eval_seconds += time.process_time() - started


def _batch_size(learner: Learner, stream: Stream) -> int | None:
    """None stands for all the examples up to the next test."""
    if stream.online:
        return None if learner.one_pass else stream.online
    # Exemplars are counted between tasks, so every learner may hold the current one.
    counted = learner.setup.exemplars or learner.setup.label_exemplars
    return BATCH_SIZE if learner.feeding == "batches" and not counted else None


def _within_exemplars(learner: Learner, stream: Stream, done: int) -> None:
    most, each = learner.setup.exemplars or math.inf, learner.setup.label_exemplars
    if each:
        tasks = stream.tasks[:done]
        labels = len(np.unique(np.concatenate([task.train.labels for task in tasks])))
        most = min(most, each * (labels + (tasks[-1].unlabelled is not None)))
    held = learner.sizes().get("episodes", 0)
    require(
        held <= most, f"{type(learner).__name__} holds {held:,} exemplars, and may hold {most:,}."
    )


def _counted_bytes(learner: Learner, history: History, last: bool) -> int:
    """`nbytes` is the learner's own word for it, so the arrays are counted as well.

    That is slow. While its word holds, it is done only after every tenth task and the last.
    """
    claimed = learner.nbytes
    if history.truthful and len(history.sizes) % _COUNTED_EVERY and not last:
        return claimed
    counted = state_bytes(learner.state())
    history.truthful &= counted == claimed
    return counted


def _within_budget(learner: Learner, nbytes: int) -> int:
    budget = learner.setup.budget
    require(
        budget is None or not learner.budgeted or nbytes <= budget,
        f"{type(learner).__name__} holds {nbytes:,} bytes, over its budget of {budget or 0:,}.",
    )
    return nbytes
