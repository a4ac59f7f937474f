"""One learner on one stream, and all that is measured of it."""

import math
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from statistics import fmean
from typing import Any

import numpy as np

from sma._utils.errors import SMAError, require
from sma.benchmarks.build import StreamSettings
from sma.benchmarks.stream import Stream
from sma.data.dataset import Examples, concatenate
from sma.evaluation import metrics
from sma.learners.base import Learner
from sma.storage.state import Array, Log, state_bytes

Run = dict[str, Any]  # The record of a run, or a part of it.

BATCH_SIZE = 32
_COUNTED_EVERY = 10
_NUMBERS_AT_ONCE = 2**24  # In the inputs of one call to `predict`.


@dataclass
class History:
    """What has been measured so far. `matrix` and `sizes` have a row for each finished task.

    `learned` and `kept` count each label's right answers: just after their task, and at the end.
    `log` has what the learner's rules logged. `inside` has, for each test inside a task, the number
    of examples learned and the share of the test examples so far that were right.

    >>> metrics.final_accuracy(History(matrix=[[1.0], [0.5, 1.0]]).matrix)
    0.75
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
    name, waits = type(learner).__name__, learner.feeding == "stream"
    if waits and stream.drifts:
        raise SMAError(f"{name} learns only at the end, so it cannot take drift=.")
    for done in range(len(history.matrix) + 1, len(stream.tasks) + 1):
        started, last = time.process_time() - history.eval_seconds, done == len(stream.tasks)
        for _ in _teach(learner, stream, done, history):
            _check_bytes(learner, learner.nbytes, history)
        history.task_seconds.append(time.process_time() - history.eval_seconds - started)
        _check_exemplars(learner, stream, done)

        along = eval_every and not waits  # Whether tasks are tested as they end.
        first = done - 1 if along or stream.drifts else done
        if not stream.drifts and (last or (along and done % eval_every == 0)):
            first = 0
        right = _test(learner, stream, slice(first, done), history)
        history.matrix.append([*[None] * first, *map(_share, right)])
        if along:
            hits = _hits_by_label(stream, done - 1, right[-1:])
            history.learned = (hits + (history.learned or 0)).tolist()
        if last and not stream.drifts:
            history.kept = _hits_by_label(stream, 0, right).tolist()

        # `nbytes` is the learner's own word. To count its arrays is slow, so while that word holds
        # they are counted only after every tenth task and the last.
        nbytes = claimed = learner.nbytes
        if last or not history.truthful or len(history.sizes) % _COUNTED_EVERY == 0:
            nbytes = state_bytes(learner.state())
            history.truthful &= nbytes == claimed
        _check_bytes(learner, nbytes, history)
        history.sizes.append({"bytes": nbytes, **learner.sizes()})
        for series, points in learner.take_log().items():
            history.log.setdefault(series, []).extend(points)
        yield done


def _teach(learner: Learner, stream: Stream, done: int, history: History) -> Iterator[None]:
    """Give the learner the task with this number, from 1. Yields after each call."""
    if done == 1 and stream.descriptions is not None:
        learner.describe(stream.descriptions.given(learner.reads_texts), stream.parents)
        yield
    if learner.feeding != "stream":
        batches = _batches(learner, stream, done, history)
    else:
        batches = iter([stream.train] if done == len(stream.tasks) else [])
    for batch in batches:
        learner.learn(batch.given(learner.reads_texts), batch.labels)
        yield
    if (unlabelled := stream.tasks[done - 1].unlabelled) is not None:
        for start in range(0, len(unlabelled), BATCH_SIZE):
            learner.learn_unlabelled(unlabelled[start : start + BATCH_SIZE])
            yield


def _batches(learner: Learner, stream: Stream, done: int, history: History) -> Iterator[Examples]:
    """Of one task. The tests inside it fall between batches, so they change nothing learned."""
    train, unit = stream.tasks[done - 1].train, stream.online or 1
    # Exemplars are counted between tasks, so every learner may hold the current one.
    counted = learner.setup.exemplars or learner.setup.label_exemplars
    size = len(train) or 1
    if stream.online and not learner.one_pass:
        size = stream.online
    elif not stream.online and learner.feeding == "batches" and not counted:
        size = BATCH_SIZE
    before = sum(len(task.train) for task in stream.tasks[: done - 1])
    shares = np.arange(1, stream.eval_inside + 1) / (stream.eval_inside + 1)
    stops = {int(share * len(train) / unit) * unit for share in shares} - {0}
    for start, stop in pairwise([0, *sorted(stops), len(train)]):
        for first in range(start, stop, size):
            yield train[first : min(first + size, stop)]
        if stop in stops:
            right = _test(learner, stream, slice(done), history)
            history.inside.append((before + stop, _share(np.concatenate(right))))


def _check_bytes(learner: Learner, nbytes: int, history: History) -> None:
    name, budget = type(learner).__name__, learner.setup.budget
    if learner.budgeted and budget is not None and nbytes > budget:
        raise SMAError(f"{name} holds {nbytes:,} bytes, over its budget of {budget:,}.")
    history.state_bytes = max(history.state_bytes, nbytes)


def _check_exemplars(learner: Learner, stream: Stream, done: int) -> None:
    most, each = learner.setup.exemplars or math.inf, learner.setup.label_exemplars
    if each:
        tasks = stream.tasks[:done]
        labels = len(np.unique(np.concatenate([task.train.labels for task in tasks])))
        most = min(most, each * (labels + (tasks[-1].unlabelled is not None)))
    name, held = type(learner).__name__, learner.sizes().get("episodes", 0)
    require(held <= most, f"{name} holds {held:,} exemplars, and may hold {most:,}.")


def _test(learner: Learner, stream: Stream, tasks: slice, history: History) -> list[Array]:
    """Which test examples the learner gets right, in each of these tasks. The time is noted."""
    started, tests = time.process_time(), [task.test for task in stream.tasks[tasks]]
    if stream.heads is None:
        right = _right(learner, tests)
    else:
        pairs = zip(tests, stream.heads[tasks], strict=True)
        right = [_right_among(learner, test, head) for test, head in pairs]
    history.eval_seconds += time.process_time() - started
    return right


def _right(learner: Learner, tests: Sequence[Examples]) -> list[Array]:
    if len(tests) > 1 and sum(test.inputs.size for test in tests) > _NUMBERS_AT_ONCE:
        half = len(tests) // 2
        return _right(learner, tests[:half]) + _right(learner, tests[half:])
    if not any(map(len, tests)):
        return [np.zeros(0, dtype=bool)] * len(tests)
    together = concatenate(tests)
    right = learner.predict(together.given(learner.reads_texts)) == together.labels
    return np.split(right, np.cumsum([len(test) for test in tests])[:-1])


def _right_among(learner: Learner, test: Examples, head: Array) -> Array:
    if not len(test):
        return np.zeros(0, dtype=bool)
    if (given := learner.label_scores(test.given(learner.reads_texts))) is None:
        raise SMAError(f"For scoring=task, {type(learner).__name__} must define label_scores.")
    labels = np.array(given[0])
    best = np.where(np.isin(labels, head), given[1], -np.inf).argmax(axis=1)
    return np.asarray(labels[best] == test.labels)


def _share(right: Array) -> float | None:
    return int(right.sum()) / len(right) if len(right) else None


def _hits_by_label(stream: Stream, first: int, right: list[Array]) -> Array:
    """How many answers are right for each label [labels], in the tasks from `first` on."""
    hits = [stream.tasks[number].test.labels[mask] for number, mask in enumerate(right, first)]
    return np.bincount(np.concatenate(hits), minlength=len(stream.label_names))


def measure(learner: Learner, stream: Stream, history: History, settings: StreamSettings) -> Run:
    """The results of a finished run, under the keys that docs/reference.md lists."""
    matrix, final = history.matrix, history.sizes[-1]
    examples = sum(len(task.train) for task in stream.tasks)
    record: Run = {metric.__name__: metric(matrix) for metric in metrics.METRICS}
    record |= {
        "state_bytes": history.state_bytes,
        "labels": len(stream.label_names),
        "kept_share": final["episodes"] / examples if "episodes" in final else None,
        "train_seconds": sum(history.task_seconds),
        "eval_seconds": history.eval_seconds,
        "task_seconds": history.task_seconds,
        "accuracy_matrix": matrix,
    }
    if stream.drifts:
        record |= {"final_accuracy": record["learning_accuracy"], "overall_accuracy": None}
        record["accuracy_curve"] = [row[-1] for row in matrix]
    else:
        record["accuracy_curve"] = list(map(metrics.row_accuracy, matrix))
        record |= _by_example(stream, history) | _by_label(stream, history)
    if settings.exemplars or settings.label_exemplars:
        record["other_bytes"] = final["bytes"] - final.get("episode_bytes", 0)
    if history.log:
        record["log"] = history.log
    record |= few_shot_growth(learner, stream) | _themes(learner, stream)
    return record | _calibration(learner, stream) | _abstention(learner, stream, settings.abstain)


def _by_example(stream: Stream, history: History) -> Run:
    sizes = [len(task.test) for task in stream.tasks]
    curve = metrics.overall_curve(history.matrix, sizes)
    record: Run = {
        "overall_accuracy": curve[-1],
        "incremental_accuracy": metrics.incremental_accuracy(history.matrix, sizes),
        "overall_curve": curve,
        "equal_tasks": max(sizes) <= 1.01 * min(sizes) + 1,  # Rows dealt evenly differ by one.
    }
    if history.inside:
        ends = accumulate(len(task.train) for task in stream.tasks)
        points = [*history.inside, *zip(ends, curve, strict=True)]
        online = sorted([examples, share] for examples, share in points if share is not None)
        record |= {"online_curve": online, "online_accuracy": fmean(share for _, share in online)}
    return record


def _by_label(stream: Stream, history: History) -> Run:
    asked = Counter(label for task in stream.tasks for label in task.test.labels.tolist())
    kept, learned = (
        {str(stream.label_names[n]): hits[n] / asked[n] for n in sorted(asked) if hits}
        for hits in (history.kept, history.learned)
    )
    return {"label_accuracy": kept, "retention": metrics.retention(kept, learned)} if kept else {}


def few_shot_growth(learner: Learner, stream: Stream) -> Run:
    if not stream.scarce:
        return {}
    test = stream.test
    scarce = np.isin(test.labels, list(stream.scarce))
    new, old = map(_share, _right(learner, [test[scarce], test[~scarce]]))
    return {"few_shot": {"new": new, "old": old, "harmonic": metrics.harmonic_mean(new, old)}}


def _themes(learner: Learner, stream: Stream) -> Run:
    themes = enumerate(learner.themes() if stream.groups else [])
    theme_of = {stream.label_names[int(label)]: n for n, theme in themes for label in theme}
    names = [name for name in theme_of if name in stream.groups]
    if not names:
        return {}
    true, found = [stream.groups[name] for name in names], [theme_of[name] for name in names]
    agreement = metrics.adjusted_mutual_information(true, found)
    return {"themes": {"true": len(set(true)), "found": len(set(found)), "agreement": agreement}}


def _calibration(learner: Learner, stream: Stream) -> Run:
    if stream.drifts or stream.heads or not len(test := stream.test):
        return {}
    if (given := learner.probabilities(test.given(learner.reads_texts))) is None:
        return {}
    labels, probabilities = given
    right = np.array(labels)[probabilities.argmax(axis=1)] == test.labels
    error = metrics.calibration_error(probabilities.max(axis=1).tolist(), right.tolist())
    return {"calibration_error": error}


def _abstention(learner: Learner, stream: Stream, abstain: float) -> Run:
    if stream.unknown is None:
        return {}
    asked = concatenate([stream.test, stream.unknown])
    if (given := learner.strangeness(asked.given(learner.reads_texts), abstain)) is None:
        return {}
    from sklearn.metrics import roc_auc_score

    (scores, refused), unknown = given, np.arange(len(asked)) >= len(asked) - len(stream.unknown)
    shares = {
        name: None if refused is None else float(refused[rows].mean())
        for name, rows in (("known", ~unknown), ("unknown", unknown))
    }
    return {"abstention": {"auroc": float(roc_auc_score(unknown, scores)), **shares}}
