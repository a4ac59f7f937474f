"""Running jobs on a Ray cluster, whose nodes may have other devices and files than the driver."""

import hashlib
import logging
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import chdir
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from sma._utils.devices import resolved_device
from sma._utils.errors import SMAError, first_line, plural, require
from sma._utils.files import cache_folder
from sma.evaluation.config import Job, RunConfig

Attempt = Callable[[Job, Path], Any]

# Ray queues a task that no node can take for ever, in case an autoscaler adds one that can.
_WAIT = 60
_WAIT_IF_EMPTY = 900  # A cluster with no CPUs at all must be starting, or scaling up from nothing.


def on_ray(
    attempt: Attempt, jobs: Sequence[Job], folder: Path, config: RunConfig, retries: int
) -> Iterator[tuple[Job, Any]]:
    """Each job as it ends, with what `attempt` gave on a node, or with why it could not run."""
    scheme, client, _ = str(config.address).partition("://")
    require(
        not client,
        f"An address with {scheme}:// is not supported: "
        "run this on a node of the cluster, with the head's address=HOST:PORT or address=auto.",
    )
    try:
        import ray
    except ImportError as error:
        raise SMAError('launcher=ray needs Ray: pip install ".[ray]" in the checkout.') from error
    try:
        ray.init(config.address, log_to_driver=False, logging_level=logging.ERROR)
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
            num_cpus=cpus, num_gpus=gpus, max_retries=retries, scheduling_strategy="SPREAD"
        )(_on_node)
        places, digest = (str(Path.cwd()), str(folder.absolute())), cache(_digest)
        running = {
            task.remote(attempt, job, device, *places, {p: digest(p) for p in _paths(job)}): job
            for job in jobs
        }
        while running:
            _await_node(cpus, gpus, config.wait)
            for finished in ray.wait(list(running), timeout=5)[0]:
                try:
                    outcome = ray.get(finished)
                except ray.exceptions.RayError as error:
                    outcome = f"{first_line(getattr(error, 'cause', None) or error)}."
                yield running.pop(finished), outcome
    finally:
        ray.shutdown()


def _has_node(cpus: int, gpus: int) -> bool:
    import ray

    nodes: Any = ray.nodes
    offers = (node["Resources"] for node in nodes() if node["Alive"])
    return any(own.get("CPU", 0) >= cpus and own.get("GPU", 0) >= gpus for own in offers)


def _await_node(cpus: int, gpus: int, seconds: int | None) -> None:
    if _has_node(cpus, gpus):
        return
    if seconds is None:
        seconds = _WAIT if _has_node(1, 0) else _WAIT_IF_EMPTY
    lack = f"No node of the Ray cluster has {plural(cpus, 'CPU')}{' and a GPU' * gpus}"
    warnings.warn(f"{lack}. Waiting up to {seconds} s for one to join.", stacklevel=1)
    deadline = time.monotonic() + seconds
    while not _has_node(cpus, gpus):
        require(
            time.monotonic() < deadline,
            f"{lack}: change threads= or device=, or give it longer to grow with wait=SECONDS.",
        )
        time.sleep(0.5)


def _on_node(
    attempt: Attempt, job: Job, device: str, cwd: str, out: str, digests: dict[str, str]
) -> Any:
    """Relative paths start from the driver's folder `cwd`, if this node has it."""
    with chdir(cwd if Path(cwd).is_dir() else "."):
        for path, digest in digests.items():
            require(
                _digest(path) == digest,
                f"A Ray node lacks {path}, or has another version of it: "
                f"share or copy it, so that from {cwd} every node finds the same.",
            )
        folder = Path(out)
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError:  # Such as another user's home. Only checkpoints and logs go there.
            folder = cache_folder() / "runs"
        return attempt(replace(job, device=resolved_device(device)), folder)


def _paths(job: Job) -> list[str]:
    """The user's data and model. A node without the model's folder would ask the hub for it."""
    data = [job.stream.benchmark_settings.get(key) for key in ("train", "test")]
    model = str(job.stream.encoder).partition(":")[2]
    named = (*data, model, model.rpartition("@")[0])
    return [name for name in named if name and isinstance(name, str) and Path(name).exists()]


def _digest(name: str) -> str:
    path, digest = Path(name), hashlib.sha256()
    for own in filter(Path.is_file, [path, *sorted(path.rglob("*"), key=Path.as_posix)]):
        with own.open("rb") as file:
            digest.update(own.relative_to(path).as_posix().encode(errors="replace"))
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()
