"""Running one job, so that a killed run can go on from its last finished task."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from threadpoolctl import threadpool_limits

from sma.benchmarks.build import build_stream
from sma.errors import require
from sma.evaluation.config import Job, file_name
from sma.evaluation.records import TensorBoardLog, describe, summarise
from sma.evaluation.runner import History, run_stream
from sma.learners import Learner
from sma.storage.snapshot import load_snapshot, save_snapshot


def run_job(
    job: Job, folder: Path, on_task: Callable[[int], None] = lambda _: None
) -> dict[str, Any]:
    """The record of a run. Its checkpoint and its logs go under `folder`."""
    stream = build_stream(job.stream, job.seed, job.device)
    checkpoint = folder / "checkpoints" / f"{job.key}.safetensors"
    logs = folder / "tensorboard" / file_name(job.name) / job.key
    with _threads(job.threads), TensorBoardLog(logs) as log:
        learner = job.build_learner(stream.shape, len(stream.label_names))
        history = _resume(checkpoint, job, learner)
        for done in run_stream(learner, stream, history, job.eval_every):
            progress = {"config": job.config, "history": vars(history)}
            save_snapshot(checkpoint, "checkpoint", progress, learner.state())
            log.update(history)
            on_task(done)
        log.update(history)
    checkpoint.unlink()
    return describe(job) | summarise(history, stream)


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
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        with threadpool_limits(count, "blas"):
            yield
    finally:
        torch.set_num_threads(before)
