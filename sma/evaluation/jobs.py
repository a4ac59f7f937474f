"""Running one job, so that a killed run can go on from its last checkpoint."""

import math
import os
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from sma._utils.errors import SMAError, require
from sma._utils.files import file_name
from sma.benchmarks.build import build_stream
from sma.benchmarks.stream import Stream
from sma.data.dataset import concatenate
from sma.evaluation.config import Job
from sma.evaluation.metrics import adjusted_mutual_information, calibration_error, harmonic_mean
from sma.evaluation.records import TensorBoardLog, describe, summarise
from sma.evaluation.runner import History, accuracies, run_stream
from sma.learners import Learner
from sma.storage.snapshot import load_snapshot, save_snapshot

_CHECKPOINT_SECONDS = 10.0
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")


def run_job(
    job: Job, folder: Path, on_task: Callable[[int], None] = lambda _: None
) -> dict[str, Any]:
    """The record of a run. Its checkpoint and its logs go under `folder`."""
    stream = build_stream(job.stream, job.seed, job.device)
    checkpoint = folder / "checkpoints" / f"{job.key}.safetensors"
    logs = folder / "tensorboard" / file_name(job.name) / job.key
    with _threads(job.threads), TensorBoardLog(logs) as log:
        learner = job.build_learner(stream.shape, len(stream.label_names))
        history, saved = _resume(checkpoint, job, learner), -math.inf
        for done in run_stream(learner, stream, history, job.eval_every):
            if time.monotonic() - saved >= _CHECKPOINT_SECONDS:
                progress = {"config": job.config, "history": vars(history)}
                save_snapshot(checkpoint, "checkpoint", progress, learner.state())
                saved = time.monotonic()
            log.update(history)
            on_task(done)
        log.update(history)
        extras = few_shot_growth(learner, stream) | _transfer(job, learner)
        extras |= _themes(learner, stream) | _calibration(learner, stream)
        extras |= _abstention(learner, stream, job.stream.abstain)
        if job.leaves_memory:
            try:
                learner.save_memory(job.memory_file(folder), stream.label_names)
            except SMAError as error:  # The record is worth more.
                warnings.warn(str(error), stacklevel=1)
    checkpoint.unlink(missing_ok=True)
    return describe(job) | summarise(history, stream) | extras


def _calibration(learner: Learner, stream: Stream) -> dict[str, Any]:
    if stream.drifts or stream.heads:
        return {}
    test = concatenate([task.test for task in stream.tasks])
    if not len(test) or (given := learner.probabilities(test.given(learner.reads_texts))) is None:
        return {}
    labels, probabilities = given
    right = np.array(labels)[probabilities.argmax(axis=1)] == test.labels
    return {
        "calibration_error": calibration_error(probabilities.max(axis=1).tolist(), right.tolist())
    }


def _abstention(learner: Learner, stream: Stream, abstain: float) -> dict[str, Any]:
    if stream.unknown is None:
        return {}
    known = concatenate([task.test for task in stream.tasks])
    inputs = concatenate([known, stream.unknown]).given(learner.reads_texts)
    if (given := learner.strangeness(inputs, abstain)) is None:
        return {}
    from sklearn.metrics import roc_auc_score

    (scores, refused), unknown = given, np.arange(len(given[0])) >= len(known)
    shares = {
        name: None if refused is None else float(refused[rows].mean())
        for name, rows in (("known", ~unknown), ("unknown", unknown))
    }
    return {"abstention": {"auroc": float(roc_auc_score(unknown, scores)), **shares}}


def few_shot_growth(learner: Learner, stream: Stream) -> dict[str, Any]:
    if not stream.scarce:
        return {}
    test = concatenate([task.test for task in stream.tasks])
    scarce = np.isin(test.labels, list(stream.scarce))
    new, old = accuracies(learner, [test[scarce], test[~scarce]])
    return {"few_shot": {"new": new, "old": old, "harmonic": harmonic_mean(new, old)}}


def _themes(learner: Learner, stream: Stream) -> dict[str, Any]:
    pairs = [
        (stream.groups[name], number)
        for number, theme in enumerate(learner.themes() if stream.groups else [])
        for label in theme
        if (name := stream.label_names[int(label)]) in stream.groups
    ]
    if not pairs:
        return {}
    true, found = zip(*pairs, strict=True)
    agreement = adjusted_mutual_information(true, found)
    return {"themes": {"true": len(set(true)), "found": len(set(found)), "agreement": agreement}}


def _transfer(job: Job, learner: Learner) -> dict[str, Any]:
    """Errors by shots. Each seed has probes of its own, the same for every method."""
    if not job.probes or not job.stream.source.unseen:
        return {}
    from sma._utils.tensors import choose_device, learning_device
    from sma.evaluation.transfer import probe_errors

    unseen, device = job.stream.source.unseen(), learning_device(choose_device(job.device))
    probes = range(job.seed * job.probes, (job.seed + 1) * job.probes)
    network = learner.backbone()
    return {
        "probes": {
            str(k): probe_errors(network, unseen, k, probes, device) for k in job.probe_shots
        }
    }


def _resume(checkpoint: Path, job: Job, learner: Learner) -> History:
    if not checkpoint.exists():
        return History()
    progress, state = load_snapshot(checkpoint, "checkpoint")
    same = progress["config"] == job.config
    require(same, f"{checkpoint} comes from another config: delete it, or choose another out=.")
    learner.restore(state)
    return History(**progress["history"])


@contextmanager
def _threads(count: int) -> Iterator[None]:
    """A library that is first imported during the run takes the count from the environment."""
    with ExitStack() as stack:
        if torch := sys.modules.get("torch"):
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(count)
        for name in _THREAD_VARIABLES:
            if name in os.environ:
                stack.callback(os.environ.update, {name: os.environ[name]})
            else:
                stack.callback(os.environ.pop, name)
            os.environ[name] = str(count)
        stack.enter_context(threadpool_limits(count, "blas"))
        yield
