"""What a finished run leaves behind: its record, and TensorBoard logs."""

import math
import os
import platform
import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from itertools import accumulate
from pathlib import Path
from statistics import fmean
from typing import Any

from sma.benchmarks.stream import Stream
from sma.evaluation import metrics
from sma.evaluation.config import Job
from sma.evaluation.runner import History

_PACKAGES = (
    *("synthetic-memory", "torch", "torch-geometric", "numpy", "scipy"),
    *("scikit-learn", "transformers"),
)


def describe(job: Job) -> dict[str, Any]:
    return {
        "benchmark": job.stream.title,
        "method": job.name,
        "seed": job.seed,
        "config": job.config,
        "budgeted": job.learner_type.budgeted,
        **platform_of(job.device),
    }


def platform_of(device: str) -> dict[str, Any]:
    versions = {"python": platform.python_version()} | _versions()
    return {"versions": versions, "hardware": _hardware(device)}


def summarise(history: History, stream: Stream) -> dict[str, Any]:
    examples = sum(len(task.train) for task in stream.tasks)
    held = history.sizes[-1].get("episodes")
    return {
        **{metric.__name__: metric(history.matrix) for metric in metrics.METRICS},
        **({"final_accuracy": metrics.learning_accuracy(history.matrix)} if stream.drifts else {}),
        **_by_example(history, stream),
        "state_bytes": history.state_bytes,
        "labels": len(stream.label_names),
        "kept_share": None if held is None else held / examples,
        "train_seconds": sum(history.task_seconds),
        "eval_seconds": history.eval_seconds,
        "task_seconds": history.task_seconds,
        "accuracy_curve": [
            row[-1] if stream.drifts else metrics.row_accuracy(row) for row in history.matrix
        ],
        "accuracy_matrix": history.matrix,
        **_by_label(history, stream),
        **({"log": history.log} if history.log else {}),
    }


def _by_example(history: History, stream: Stream) -> dict[str, Any]:
    sizes = [len(task.test) for task in stream.tasks]
    curve = [None] if stream.drifts else metrics.overall_curve(history.matrix, sizes)
    found = {"overall_accuracy": curve[-1]}
    if stream.drifts:
        return found
    ends = accumulate(len(task.train) for task in stream.tasks)
    points = [*map(tuple, history.inside), *zip(ends, curve, strict=True)]
    online = sorted((examples, value) for examples, value in points if value is not None)
    return found | {
        "incremental_accuracy": metrics.incremental_accuracy(history.matrix, sizes),
        "overall_curve": curve,
        # Rows dealt as evenly as they go differ by one.
        "equal_tasks": max(sizes) <= 1.01 * min(sizes) + 1,
        **(
            {
                "online_curve": list(map(list, online)),
                "online_accuracy": fmean(value for _, value in online),
            }
            if history.inside
            else {}
        ),
    }


def _by_label(history: History, stream: Stream) -> dict[str, Any]:
    asked = Counter(label for task in stream.tasks for label in task.test.labels.tolist())
    kept, learned = (
        {str(stream.label_names[n]): right[n] / asked[n] for n in sorted(asked) if right}
        for right in (history.kept, history.learned)
    )
    return {"label_accuracy": kept, "retention": metrics.retention(kept, learned)} if kept else {}


@dataclass
class TensorBoardLog:
    """Keeps a folder's event file in step with a history, replacing an earlier run's."""

    folder: Path

    def __enter__(self) -> "TensorBoardLog":
        from tensorboard.summary.writer.event_file_writer import EventFileWriter

        for stale in self.folder.glob("events.out.tfevents.*"):
            stale.unlink()
        self._writer: Any = EventFileWriter(str(self.folder), flush_secs=5)
        self._written, self._logged = 0, Counter[str]()
        return self

    def update(self, history: History) -> None:
        for done in range(self._written + 1, len(history.matrix) + 1):
            accuracy = metrics.row_accuracy(history.matrix[done - 1])
            scalars = {f"memory/{name}": size for name, size in history.sizes[done - 1].items()}
            quality = {
                "accuracy": accuracy,
                "forgetting": metrics.forgetting(history.matrix[:done]),
            }
            self._write(done, {k: v for k, v in (quality | scalars).items() if v is not None})
        self._written = len(history.matrix)
        for name, points in history.log.items():
            for step, value in points[self._logged[name] :]:
                self._write(step, {f"log/{name}": math.nan if value is None else value})
            self._logged[name] = len(points)

    def _write(self, step: int, scalars: Mapping[str, float]) -> None:
        from tensorboard.compat.proto.event_pb2 import Event

        values = [{"tag": name, "simple_value": value} for name, value in scalars.items()]
        self._writer.add_event(Event(wall_time=time.time(), step=step, summary={"value": values}))

    def __exit__(self, *_: object) -> None:
        self._writer.close()


def _versions() -> dict[str, str]:
    versions = {}
    for package in _PACKAGES:
        try:
            versions[package] = version(package)
        except PackageNotFoundError:
            continue
    return versions


def _hardware(device: str) -> dict[str, Any]:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return {
        "processor": names[0] if names else platform.machine(),
        "cores": os.cpu_count(),
        "gpu": _gpu_name(device) if device.startswith("cuda") else None,
    }


def _gpu_name(device: str) -> str | None:
    import torch

    # Ray's driver may have none.
    return torch.cuda.get_device_name(device) if torch.cuda.is_available() else None
