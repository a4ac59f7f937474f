"""Running jobs, with checkpoints and logs: in this process, in workers or on a Ray cluster."""

import hashlib
import logging
import math
import multiprocessing
import os
import platform
import re
import sys
import threading
import time
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack, chdir, closing, contextmanager, suppress
from dataclasses import replace
from functools import cache, partial
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from sma._utils.errors import SMAError, first_line, plural, require
from sma._utils.files import cache_folder, file_name
from sma._utils.tensors import resolved_device
from sma.benchmarks.build import build_stream
from sma.evaluation.config import Job, RunConfig, learner_type
from sma.evaluation.metrics import forgetting, row_accuracy
from sma.evaluation.runner import History, Run, measure, run_stream
from sma.storage.snapshot import load_snapshot, save_snapshot

Outcome = Run | str  # A record, or why there is none.
Outcomes = Iterator[tuple[Job, Outcome]]

_PACKAGES = "synthetic-memory torch torch-geometric numpy scipy scikit-learn transformers"
_CHECKPOINT_SECONDS = 10.0
_RETRIES = 2  # For a job whose worker is lost. An error in the job itself would only recur.
_WAIT = 60
_WAIT_IF_EMPTY = 900  # A cluster with no CPUs at all must be starting, or scaling up from nothing.


def run_job(job: Job, folder: Path, on_task: Callable[[int], None] = lambda _: None) -> Run:
    """The record of a run. Its checkpoint and its logs go under `folder`."""
    record, stream = describe(job), build_stream(job.stream, job.seed, job.device)
    checkpoint = folder / "checkpoints" / f"{job.key}.safetensors"
    logs = folder / "tensorboard" / file_name(job.name) / job.key
    with limited_threads(job.threads), closing(_TensorBoard(logs)) as board:
        learner = job.build_learner(stream.shape, len(stream.label_names))
        history, saved = History(), -math.inf
        if checkpoint.exists():
            progress, state = load_snapshot(checkpoint, "checkpoint")
            history = History(**progress["history"])
            learner.restore(state)
            board.update(history)
        for done in run_stream(learner, stream, history, job.eval_every):
            if time.monotonic() - saved >= _CHECKPOINT_SECONDS:
                progress = {"config": record["config"], "history": vars(history)}
                save_snapshot(checkpoint, "checkpoint", progress, learner.state())
                saved = time.monotonic()
            board.update(history)
            on_task(done)
        record |= measure(learner, stream, history, job.stream)
        if job.probes and job.stream.source.unseen:
            from sma.evaluation.transfer import errors_by_shots

            probing = job.probe_shots, job.probes, job.seed, job.device
            record["probes"] = errors_by_shots(learner, job.stream.source.unseen(), *probing)
        if job.leaves_memory:
            try:
                learner.save_memory(job.memory_file(folder), stream.label_names)
            except SMAError as error:  # The record is worth more.
                warnings.warn(str(error), stacklevel=1)
    checkpoint.unlink(missing_ok=True)
    return record


def describe(job: Job) -> Run:
    names = {"benchmark": job.stream.title, "method": job.name, "seed": job.seed, "key": job.key}
    budgeted = learner_type(job.method).budgeted
    return names | {"config": job.config, "budgeted": budgeted} | platform_of(job.device)


def platform_of(device: str) -> Run:
    versions, processor, gpu = {"python": platform.python_version()}, platform.machine(), None
    for package in _PACKAGES.split():
        with suppress(PackageNotFoundError):
            versions[package] = version(package)
    with suppress(OSError, IndexError):
        processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0].strip()
    if device.startswith("cuda"):
        import torch

        if torch.cuda.is_available():  # Ray's driver may have no GPU.
            gpu = torch.cuda.get_device_name(device)
    hardware = {"processor": processor, "cores": os.cpu_count(), "gpu": gpu}
    return {"versions": versions, "hardware": hardware}


@contextmanager
def limited_threads(count: int) -> Iterator[None]:
    """For every pool. A library that is first imported meanwhile reads the environment."""
    with ExitStack() as stack:
        if torch := sys.modules.get("torch"):
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(count)
        for name in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
            if name in os.environ:
                stack.callback(os.environ.update, {name: os.environ[name]})
            else:
                stack.callback(os.environ.pop, name)
            os.environ[name] = str(count)
        stack.enter_context(threadpool_limits(count))
        yield


class _TensorBoard:
    """Keeps a folder's event file in step with a history, replacing an earlier run's."""

    def __init__(self, folder: Path) -> None:
        from tensorboard.summary.writer.event_file_writer import EventFileWriter

        for stale in folder.glob("events.out.tfevents.*"):
            stale.unlink()
        self._writer: Any = EventFileWriter(str(folder), flush_secs=5)
        self._tasks, self._logged = 0, Counter[str]()
        self.close = self._writer.close

    def update(self, history: History) -> None:
        for done in range(self._tasks + 1, len(history.matrix) + 1):
            matrix, sizes = history.matrix[:done], history.sizes[done - 1]
            scalars = {"accuracy": row_accuracy(matrix[-1]), "forgetting": forgetting(matrix)}
            self._write(done, scalars | {f"memory/{name}": sizes[name] for name in sizes})
        self._tasks = len(history.matrix)
        for name, points in history.log.items():
            for step, value in points[self._logged[name] :]:
                self._write(step, {f"log/{name}": math.nan if value is None else value})
            self._logged[name] = len(points)

    def _write(self, step: int, scalars: dict[str, Any]) -> None:
        from tensorboard.compat.proto.event_pb2 import Event

        values = [{"tag": tag, "simple_value": x} for tag, x in scalars.items() if x is not None]
        self._writer.add_event(Event(wall_time=time.time(), step=step, summary={"value": values}))


def launch(
    jobs: Sequence[Job], folder: Path, config: RunConfig, on_task: Callable[[Job, int], None]
) -> Outcomes:
    """Each job with its outcome, as it ends. Only jobs in this process call `on_task`."""
    if config.launcher == "ray" and jobs:
        return _on_ray(jobs, folder, config)
    if min(config.workers, len(jobs)) > 1:
        return _in_processes(jobs, folder, config.workers)
    return ((job, _attempt(job, folder, partial(on_task, job))) for job in jobs)


def _attempt(job: Job, folder: Path, on_task: Callable[[int], None] = lambda _: None) -> Outcome:
    try:
        return run_job(job, folder, on_task)
    except SMAError as error:
        return str(error)
    except Exception as error:  # One failed run must not lose the rest.
        if os.environ.get("SMA_DEBUG"):
            raise
        return f"{type(error).__name__}: {first_line(error)} (SMA_DEBUG=1 shows where)."


def _in_processes(jobs: Sequence[Job], folder: Path, workers: int) -> Outcomes:
    """Each worker has a pool to itself, since a pool that loses one process fails all its jobs."""
    waiting = [(job, 0) for job in reversed(jobs)]
    idle: list[ProcessPoolExecutor] = []
    running: dict[Future[Outcome], tuple[Job, int, ProcessPoolExecutor]] = {}
    spawn, others = multiprocessing.get_context("spawn"), set(multiprocessing.active_children())
    try:
        while waiting or running:
            while waiting and len(running) < workers:
                job, losses = waiting.pop()
                pool = idle.pop() if idle else ProcessPoolExecutor(1, spawn, _die_with_parent)
                try:
                    running[pool.submit(_attempt, job, folder)] = job, losses, pool
                except BrokenProcessPool:  # Its worker was lost between two jobs.
                    waiting.append((job, losses))
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                job, losses, pool = running.pop(future)
                if not isinstance(future.exception(), BrokenProcessPool):
                    idle.append(pool)
                    yield job, future.result()
                elif losses < _RETRIES:
                    waiting.append((job, losses + 1))
                else:
                    yield job, f"Its worker was lost {losses + 1} times: is memory short?"
    finally:
        for pool in idle:
            pool.shutdown()
        for process in set(multiprocessing.active_children()) - others:
            process.kill()


def _die_with_parent() -> None:
    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _on_ray(jobs: Sequence[Job], folder: Path, config: RunConfig) -> Outcomes:
    scheme, client, _ = str(config.address).partition("://")
    advice = "run this on a node of the cluster, with the head's address=HOST:PORT or address=auto"
    require(not client, f"An address with {scheme}:// is not supported: {advice}.")
    try:
        import ray

        ray.init(config.address, log_to_driver=False, logging_level=logging.ERROR)
    except ImportError as error:
        raise SMAError('launcher=ray needs Ray: pip install ".[ray]" in the checkout.') from error
    except (OSError, RuntimeError, ValueError) as error:
        cause = first_line(error)
        raise SMAError(f"No Ray cluster answers at {config.address} ({cause}).") from error
    try:
        cpus, device = max(job.threads for job in jobs), config.device
        _await_node(cpus, int(device.startswith("cuda")), config.wait)
        if device == "auto" and not _has_node(cpus, 1):
            device = "cpu"  # A worker may see a GPU that is not Ray's to give.
        gpus = int(device not in ("cpu", "mps"))
        # Not by `options`: Ray then reuses a worker that is bound to another run's GPU.
        task: Any = ray.remote(
            num_cpus=cpus, num_gpus=gpus, max_retries=_RETRIES, scheduling_strategy="SPREAD"
        )(_on_node)
        where, digest = (device, str(Path.cwd()), str(folder.absolute())), cache(_digest)
        running = {}
        for job in jobs:
            running[task.remote(job, *where, {path: digest(path) for path in _paths(job)})] = job
        while running:
            _await_node(cpus, gpus, config.wait)
            for ended in ray.wait(list(running), timeout=5)[0]:
                try:
                    outcome = ray.get(ended)
                except ray.exceptions.RayError as error:
                    outcome = f"{first_line(getattr(error, 'cause', None) or error)}."
                yield running.pop(ended), outcome
    finally:
        ray.shutdown()


def _has_node(cpus: int, gpus: int) -> bool:
    import ray

    nodes: Any = ray.nodes
    offers = (node["Resources"] for node in nodes() if node["Alive"])
    return any(offer.get("CPU", 0) >= cpus and offer.get("GPU", 0) >= gpus for offer in offers)


def _await_node(cpus: int, gpus: int, seconds: int | None) -> None:
    """Ray itself would wait for ever, in case an autoscaler adds a node that can take the run."""
    if _has_node(cpus, gpus):
        return
    if seconds is None:
        seconds = _WAIT if _has_node(1, 0) else _WAIT_IF_EMPTY
    lack = f"No node of the Ray cluster has {plural(cpus, 'CPU')}{' and a GPU' * gpus}"
    warnings.warn(f"{lack}. Waiting up to {seconds} s for one to join.", stacklevel=1)
    deadline = time.monotonic() + seconds
    advice = "change threads= or device=, or give it longer to grow with wait=SECONDS"
    while not _has_node(cpus, gpus):
        require(time.monotonic() < deadline, f"{lack}: {advice}.")
        time.sleep(0.5)


def _on_node(job: Job, device: str, cwd: str, out: str, digests: dict[str, str]) -> Outcome:
    """A node has its own devices and files. Relative paths start from `cwd`, if it has that."""
    with chdir(cwd if Path(cwd).is_dir() else "."):
        advice = f"share or copy it, so that from {cwd} every node finds the same"
        for path, digest in digests.items():
            lack = f"A Ray node lacks {path}, or has another version of it"
            require(_digest(path) == digest, f"{lack}: {advice}.")
        folder = Path(out)
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError:  # Such as another user's home. Only checkpoints and logs go there.
            folder = cache_folder() / "runs"
        return _attempt(replace(job, device=resolved_device(device)), folder)


def _paths(job: Job) -> list[str]:
    """The user's data and model. A node without the model's folder would ask the hub for it."""
    data = [job.stream.benchmark_settings.get(key) for key in ("train", "test")]
    model = str(job.stream.encoder).partition(":")[2]
    named = (*data, model, model.rpartition("@")[0])
    return [name for name in named if name and isinstance(name, str) and Path(name).exists()]


def _digest(name: str) -> str:
    root, digest = Path(name), hashlib.sha256()
    for path in filter(Path.is_file, [root, *sorted(root.rglob("*"), key=Path.as_posix)]):
        with path.open("rb") as file:
            digest.update(path.relative_to(root).as_posix().encode(errors="replace"))
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()
