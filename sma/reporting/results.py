"""Result files: reading them, adding the runs of many commands, and telling those apart again."""

import json
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from operator import itemgetter
from pathlib import Path
from typing import Any

from filelock import FileLock

from sma._utils.errors import SMAError, first_line, require
from sma._utils.files import write_atomically
from sma._utils.settings import parse_budget
from sma.evaluation.options import flattened, written
from sma.reporting.table import size

Run = dict[str, Any]
Results = dict[str, Any]

PARTS = ("runs", "skipped", "failed")
_FIELDS = {"benchmark", "method", "seed", "config"}
_MOST_LETTERS = 56  # Of what is added to a name, which also names files.


def read_results(path: Path) -> Results:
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


def earlier(path: Path) -> Results:
    """What `path` holds, if it exists. A file that runs cannot be added to is refused."""
    if not path.exists():
        return {"format": 1} | {part: [] for part in PARTS}
    try:
        results = read_results(path)
        for part in PARTS:
            runs = results[part] if isinstance(results[part], list) else [None]
            whole = all(isinstance(run, dict) and run.keys() >= _FIELDS for run in runs)
            require(whole, f"{path} is damaged.")
    except SMAError as error:
        raise SMAError(f"{error} It was left as it is: move it, or choose another out=.") from error
    return results


def accumulate(path: Path, new: Results) -> Results:
    """Add to a result file, and give all that it then holds. A run replaces only its own record."""

    def attempt(run: Run) -> Hashable:
        return place(run), run["seed"], run.get("common_budget")

    with FileLock(path.with_name(f".{path.name}.lock")):
        old = earlier(path)
        runs = old["runs"] + new["runs"]
        latest = {(attempt(run), json.dumps(run["config"], sort_keys=True)): run for run in runs}
        results = old | new | {"runs": list(latest.values())}
        tried = set(map(attempt, new["runs"] + new["skipped"] + new["failed"]))
        for part in ("skipped", "failed"):  # These stand until the next try, however it is set.
            results[part] = [run for run in old[part] if attempt(run) not in tried] + new[part]
        write_atomically(path, json.dumps(results, separators=(",", ":")) + "\n")
    return results


def place(run: Run) -> str:
    """Its benchmark, its method and, in a sweep, its point."""
    return written([run["benchmark"], run["method"], dict(sorted(run.get("point", {}).items()))])


def grouped(runs: Iterable[Run], key: Callable[[Run], str]) -> dict[str, list[Run]]:
    groups = defaultdict(list)
    for run in runs:
        groups[key(run)].append(run)
    return dict(groups)


def by(field: str, runs: Iterable[Run]) -> dict[str, list[Run]]:
    return grouped(runs, itemgetter(field))


def told_apart(results: Results) -> Results:
    """With benchmarks and methods that share a name, but not a config, named by what differs."""
    parts = {part: list(map(dict, results[part])) for part in ("runs", "skipped")}
    runs = parts["runs"] + parts["skipped"]
    # Records without a common budget are all from one command.
    usual = max((r["config"]["budget"] or 0 for r in runs if "common_budget" not in r), default=0)

    def conditions(run: Run) -> dict[str, Any]:
        config = run["config"]
        stream = json.dumps(config["stream"], ensure_ascii=False)
        files = {name: digest for name, digest in config.get("files", {}).items() if name in stream}
        tests = {key: config[key] for key in ("eval_every", "probes", "probe_shots")}
        budget = _budget(run.get("common_budget", usual))
        return {**config["stream"], **tests, **files, "budget": budget}

    for namesakes in by("benchmark", runs).values():
        _rename(namesakes, "benchmark", conditions)
    return results | {part: methods_apart(renamed) for part, renamed in parts.items()}


def methods_apart(runs: list[Run]) -> list[Run]:
    """Copies, where a method that was run in several ways at one place is named by what differs."""

    def settings(run: Run) -> dict[str, Any]:
        config = run["config"]
        setup = {key: config.get(key) for key in ("method", "version", "code", "device", "threads")}
        setup |= {"budget": _budget(config["budget"]), **config.get("files", {})}
        return {"": config["settings"], **setup}  # A method may have a setting called `device`.

    copies = list(map(dict, runs))
    for namesakes in grouped(copies, place).values():
        _rename(namesakes, "method", settings)
    return copies


def _budget(nbytes: int | None) -> str:
    if not nbytes:
        return "none"
    return size(nbytes).replace(" ", "") if parse_budget(size(nbytes)) == nbytes else str(nbytes)


def _rename(runs: list[Run], field: str, describe: Callable[[Run], dict[str, Any]]) -> None:
    variants = grouped(runs, lambda run: json.dumps(describe(run), sort_keys=True)).values()
    if len(variants) == 1:
        return
    described = [flattened(describe(variant[0])) for variant in variants]
    labels = []
    for values in described:
        keys = [k for k, v in values.items() if any(other.get(k, v) != v for other in described)]
        pairs = ", ".join(f"{key.removeprefix('.')}={written(values[key])}" for key in keys)
        labels.append(pairs[:_MOST_LETTERS] + "..." * (len(pairs) > _MOST_LETTERS))
    for number, (label, variant) in enumerate(zip(labels, variants, strict=True), 1):
        if not label or labels.count(label) > 1:  # Releases differ in which keys they have.
            label = f"{label}, no. {number}".removeprefix(", ")
        for run in variant:
            run[field] += f" ({label})"
