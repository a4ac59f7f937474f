"""Reading result files, and the runs in them."""

import json
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from pathlib import Path
from typing import Any, TypeVar

from numpy.typing import NDArray

from sma._utils.errors import SMAError, first_line, require

Array = NDArray[Any]
Run = dict[str, Any]
K = TypeVar("K", bound=Hashable)


def read_results(path: Path) -> dict[str, Any]:
    try:
        results = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise SMAError(f"Could not read {path} ({first_line(error)}).") from error
    ours = isinstance(results, dict) and isinstance(results.get("runs"), list)
    require(ours and "format" in results, f"{path} is not a result file of SMA.")
    require(results["format"] == 1, f"{path} needs a newer version of SMA.")
    for run in results["runs"]:  # Some stored files have it under this name.
        if isinstance(run, dict) and "plain_accuracy" in run:
            run.setdefault("overall_accuracy", run.pop("plain_accuracy"))
    return {"skipped": [], "failed": []} | dict(results)


def grouped(runs: Iterable[Run], key: Callable[[Run], K]) -> dict[K, list[Run]]:
    groups = defaultdict(list)
    for run in runs:
        groups[key(run)].append(run)
    return dict(groups)


def by(field: str, runs: Iterable[Run]) -> dict[str, list[Run]]:
    return grouped(runs, lambda run: str(run[field]))


def seconds(run: Run) -> float:
    return float(run["train_seconds"] + run["eval_seconds"])


def accuracy(run: Run) -> float:
    return float(run["final_accuracy"])


def paired(
    runs: list[Run], reference: list[Run], measure: Callable[[Run], float | None]
) -> list[float]:
    """Each run's measure, less that of the reference run with the same seed, where both exist."""
    theirs = {run["seed"]: measure(run) for run in reference}
    pairs = ((measure(run), theirs.get(run["seed"])) for run in runs)
    return [own - other for own, other in pairs if own is not None and other is not None]


def seed_range(groups: Iterable[list[Run]]) -> str:
    """How many runs stand behind each cell of a table: `5`, or `3 to 5`."""
    sizes = sorted({len(group) for group in groups})
    return str(sizes[0]) if len(sizes) == 1 else f"{sizes[0]} to {sizes[-1]}"
