"""The runs behind each table, as configs/tables describes them."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from sma._utils.errors import look_up, require
from sma._utils.files import configs_folder, read_yaml
from sma.benchmarks import BENCHMARKS
from sma.evaluation.config import Job, RunConfig, config_digest, plan
from sma.evaluation.options import merge
from sma.evaluation.sweep import Sweep, finished, keep_record
from sma.learners import METHODS

# Enough to exercise every step, and far too little to quote.
QUICK = {"seeds": [0, 1], "stop_after": 2}
_QUICK_PROBES = 2
_USUAL_SECONDS = 15.0
_BULKY = ("accuracy_matrix", "task_seconds")


def table_specs() -> dict[str, dict[str, Any]]:
    return {path.stem: read_yaml(path) for path in sorted((configs_folder() / "tables").iterdir())}


def table_jobs(table: str, options: Mapping[str, Any], quick: bool) -> tuple[RunConfig, list[Job]]:
    return plan_tables([table], options, quick)[table]


def plan_tables(
    tables: Sequence[str], options: Mapping[str, Any], quick: bool
) -> dict[str, tuple[RunConfig, list[Job]]]:
    """`options` override every experiment's own.

    `benchmark` and `methods` instead choose which of the tables' runs to make now; those already
    made stay in their tables.
    """
    overrides = dict(options)
    benchmark, methods = overrides.pop("benchmark", None), overrides.pop("methods", None)
    require(methods is None or isinstance(methods, list), f"Write methods as a list: [{methods}].")
    plans = {table: _all_jobs(table, overrides, quick) for table in tables}
    if benchmark is not None:
        look_up("benchmark", str(benchmark), BENCHMARKS)
    variants = dict.fromkeys(job.name for _, jobs in plans.values() for job in jobs)
    for method in methods or ():
        look_up("method", str(method), dict.fromkeys([*METHODS, *variants]))

    def wanted(job: Job, folder: Path) -> bool:
        chosen = benchmark in (None, job.stream.benchmark) and (not methods or job.name in methods)
        return chosen or bool(finished(job, folder))

    return {
        table: (config, [job for job in jobs if wanted(job, config.folder)])
        for table, (config, jobs) in plans.items()
    }


def _all_jobs(table: str, overrides: Mapping[str, Any], quick: bool) -> tuple[RunConfig, list[Job]]:
    spec, jobs = look_up("table", table, table_specs()), []
    for experiment in spec["experiments"]:
        layers = merge(spec.get("shared", {}), experiment)
        if quick:
            layers |= QUICK | {"probes": min(layers.get("probes", 0), _QUICK_PROBES)}
        config, planned = plan(merge(layers, overrides))
        jobs += planned
    _recover_records(jobs, config.folder)
    return config, jobs


def _recover_records(jobs: Sequence[Job], folder: Path) -> None:
    """A clone has the tables' result files but not the records, and need not run them again."""
    missing = {config_digest(job.config): job for job in jobs if not finished(job, folder)}
    # `main` goes first, as only it keeps matrices.
    for table in dict.fromkeys(("main", *table_specs()) if missing else ()):
        with suppress(OSError, ValueError, KeyError, TypeError):
            for run in json.loads((folder / f"{table}.json").read_bytes())["runs"]:
                if job := missing.pop(config_digest(run["config"]), None):
                    keep_record(job, folder, run)


def expected_seconds(jobs: Sequence[Job], folder: Path) -> tuple[int, float]:
    """How many of these runs remain, and their CPU time going by configs/seconds.yaml."""
    measured = read_yaml(configs_folder() / "seconds.yaml")
    remaining = {job.key: job for job in jobs if not finished(job, folder)}.values()
    total = 0.0
    for job in remaining:
        whole = measured.get(job.stream.title, {}).get(job.method, _USUAL_SECONDS)
        tasks = job.stream.tasks or 1
        probing = 0.1 * job.probes * sum(job.probe_shots)
        total += 0.5 + probing + whole * min(job.stream.stop_after or tasks, tasks) / tasks
    return len(remaining), total


def compact(result: Sweep, matrices: bool) -> Sweep:
    """Small enough to commit: four decimals, and `matrices` only for the first seed on intents."""
    runs, first_seed = [], min((run["seed"] for run in result.runs), default=0)
    for run in result.runs:
        usual = run["seed"] == first_seed and run["benchmark"] == "intents"
        whole = matrices and usual
        kept = {key: value for key, value in run.items() if whole or key not in _BULKY}
        kept.pop("label_accuracy", None)  # Tables need only its summary, `retention`.
        runs.append(_rounded(kept) | {"config": run["config"]})
    return Sweep(runs, result.skipped, result.failed)


def _rounded(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _rounded(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_rounded(item) for item in value]
    return round(value, 4) if isinstance(value, float) else value
