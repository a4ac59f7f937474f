"""What the benchmarks of speed and scale share.

Scripts import this under other checkouts too, so it imports `sma` only where it is called.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from sma.data.dataset import Dataset
    from sma.reporting.table import Table

HERE = Path(__file__).resolve().parents[1]
TABLES = Path("results/tables")


@cache
def intents() -> "Dataset":
    """Made in another process, so that the text model is no part of this one's memory."""
    from sma.benchmarks.build import StreamSettings, encoded_dataset

    with ProcessPoolExecutor(1) as pool:
        return pool.submit(encoded_dataset, StreamSettings("intents"), "cpu").result()


def generated(real: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """Unit vectors near `real` ones: each moves up to halfway to another, and by noise of 0.2."""
    first, second = (real[random.integers(len(real), size=count)] for _ in range(2))
    points = first + (second - first) * random.random((count, 1), dtype=np.float32) / 2
    points += random.standard_normal(points.shape, dtype=np.float32) * 0.2 / real.shape[1] ** 0.5
    return points / np.linalg.norm(points, axis=1, keepdims=True)


def timed(work: Callable[..., Any], *arguments: object) -> tuple[float, Any]:
    """CPU time, with that of child processes but without waiting for the disk, and the result."""

    def clock() -> float:
        usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
        return sum(usage.ru_utime + usage.ru_stime for usage in usages)

    started = clock()
    result = work(*arguments)
    return clock() - started, result


def seconds(work: Callable[..., object], *arguments: object) -> float:
    return timed(work, *arguments)[0]


def ask(checkout: Path, script: str, *arguments: object) -> Any:
    """The `answer` of a script, run with a checkout's `sma` on one thread, in an empty folder."""
    environment = os.environ | {"PYTHONPATH": str(checkout.resolve()), "CUDA_VISIBLE_DEVICES": ""}
    environment |= {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL")}
    command = [sys.executable, Path(script).resolve(), "--answer", json.dumps(arguments)]
    with tempfile.TemporaryDirectory() as folder:
        if subprocess.run(command, env=environment, cwd=folder).returncode:
            sys.exit(f"Measuring {arguments[0]} failed in {checkout}.")
        return json.loads(Path(folder, "answer.json").read_text())


def answer(measure: Callable[..., object]) -> None:
    """If `ask` started this process, give it the result of `measure`, and exit."""
    if sys.argv[1:2] == ["--answer"]:
        checkout, spec = Path(os.environ["PYTHONPATH"]), find_spec("sma")
        if spec is None or spec.origin != str(checkout / "sma" / "__init__.py"):
            sys.exit(f"Python does not take sma from {checkout}.")
        Path("answer.json").write_text(json.dumps(measure(*json.loads(sys.argv[2]))))
        sys.exit()


def publish(table: "Table", folder: Path = TABLES) -> None:
    from sma.reporting.table import as_markdown

    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{table.name}.md").write_text(text := as_markdown(table), encoding="utf-8")
    print(text)
