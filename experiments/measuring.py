"""What the benchmarks of speed and scale share."""

import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np

from sma._utils.files import write_atomically
from sma.benchmarks.build import StreamSettings, encoded_dataset
from sma.data.dataset import Dataset
from sma.reporting.formats import as_markdown
from sma.reporting.table import Table
from sma.storage.state import Array


@cache
def intents() -> Dataset:
    """Made in another process, so that the text model is no part of this one's memory."""
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(encoded_dataset, StreamSettings("intents"), "cpu").result()


def generated(real: Array, count: int, random: np.random.Generator) -> Array:
    """Unit vectors near `real` ones: each moves up to halfway to another, and by noise of 0.2."""
    first, second = (real[random.integers(len(real), size=count)] for _ in range(2))
    points = first + (second - first) * random.random((count, 1), dtype=np.float32) / 2
    points += random.standard_normal(points.shape, dtype=np.float32) * 0.2 / real.shape[1] ** 0.5
    return points / np.linalg.norm(points, axis=1, keepdims=True)


def seconds(work: Callable[..., object], *arguments: object) -> float:
    """CPU time, which leaves out waiting for the disk."""
    started = time.process_time()
    work(*arguments)
    return time.process_time() - started


def publish(table: Table) -> None:
    write_atomically(Path(f"results/tables/{table.name}.md"), text := as_markdown(table))
    print(text)
