"""The runs behind each table, as configs/tables describes them."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from sma._utils.errors import look_up, require
from sma._utils.files import configs_folder, read_yaml
from sma.benchmarks import BENCHMARKS
from sma.evaluation.config import Job, RunConfig, plan
from sma.evaluation.options import merge, shipped
from sma.evaluation.sweep import Sweep, finished, published, record_path, recover
from sma.learners import METHODS

Plan = tuple[RunConfig, list[Job]]

_USUAL_SECONDS = 15.0
_UNREAD = ("label_accuracy", "task_seconds", "themes", "log")  # By any report.
# Of what is only drawn or glanced at. The rest keep six, as p-values rest on small differences.
_DECIMALS = dict.fromkeys(("accuracy_matrix", "train_seconds", "eval_seconds"), 2)
_DECIMALS |= dict.fromkeys(("accuracy_curve", "overall_curve", "online_curve"), 3)


def table_specs() -> dict[str, dict[str, Any]]:
    return {name: read_yaml(path) for name, path in shipped("tables").items()}


def plan_tables(tables: Sequence[str], options: Mapping[str, Any], quick: bool) -> dict[str, Plan]:
    """`options` override every experiment's own.

    `benchmark` and `methods` instead choose which of the tables' runs to make now; those already
    made stay in their tables.
    """
    overrides, specs = dict(options), table_specs()
    benchmark, methods = overrides.pop("benchmark", None), overrides.pop("methods", None)
    require(methods is None or isinstance(methods, list), f"Write methods as a list: [{methods}].")
    if benchmark is not None:
        look_up("benchmark", str(benchmark), BENCHMARKS)
    plans = {table: _plan(look_up("table", table, specs), overrides, quick) for table in tables}
    every_job = [job for _, jobs in plans.values() for job in jobs]
    for method in methods or ():
        look_up("method", str(method), dict.fromkeys([*METHODS, *(job.name for job in every_job)]))

    folder = plans[tables[0]][0].folder
    # `main` goes first, as it keeps the most. It draws curves, so a record without one will not do.
    recover((job.key for job in every_job), dict.fromkeys(["main", *specs]), folder)
    for job in plans["main"][1] if "main" in plans else ():
        if "accuracy_curve" not in (finished(job, folder) or {}):
            record_path(job.key, folder).unlink(missing_ok=True)

    def wanted(job: Job) -> bool:
        chosen = benchmark in (None, job.stream.benchmark) and (not methods or job.name in methods)
        return chosen or bool(finished(job, folder))

    return {table: (config, [*filter(wanted, jobs)]) for table, (config, jobs) in plans.items()}


def _plan(spec: Mapping[str, Any], overrides: Mapping[str, Any], quick: bool) -> Plan:
    jobs = []
    for experiment in spec["experiments"]:
        options = merge(spec.get("shared", {}), experiment)
        if quick:  # Enough to exercise every step, and far too little to quote.
            options.update(seeds=[0, 1], stop_after=2, probes=min(options.get("probes", 0), 2))
        config, planned = plan(merge(options, overrides))
        jobs += planned
    return config, jobs


def expected_seconds(jobs: Sequence[Job], folder: Path) -> tuple[int, float]:
    """How many of these runs remain, and their CPU time going by the results in a checkout."""
    measured: dict[tuple[str, str], float] = {}
    for run in published(shipped("tables"), configs_folder().parent / "results"):
        measured[run["benchmark"], run["method"]] = run["train_seconds"] + run["eval_seconds"]
    remaining = {job.key: job for job in jobs if not finished(job, folder)}
    total = 0.0
    for job in remaining.values():
        whole = measured.get((job.stream.title, job.name), _USUAL_SECONDS)
        tasks, probing = job.stream.tasks or 1, 0.1 * job.probes * sum(job.probe_shots)
        total += 0.5 + probing + whole * min((job.stream.stop_after or tasks) / tasks, 1)
    return len(remaining), total


def compact(result: Sweep, matrices: bool) -> Sweep:
    """Small enough to commit: rounded, and without what no report reads.

    Curves are drawn only for protocols and for the table with `matrices`, which keeps a few of
    those. Only the first seed's runs have their whole config, and say where they ran.
    """
    runs, first_seed = [], min((run["seed"] for run in result.runs), default=0)
    mapped = [
        run
        for run in sorted(result.runs, key=lambda run: -(run["final_accuracy"] or 0))
        if matrices and (run["benchmark"], run["seed"]) == ("intents", first_seed)
    ]
    leaders = [run["method"] for run in mapped if None not in run["accuracy_curve"]][:5]
    for run in result.runs:
        config, dropped = dict(run["config"]), list(_UNREAD)
        if run not in mapped or run["method"] not in (*leaders, "sma", "finetune", "ewc"):
            dropped += ["accuracy_matrix"]
        if not (matrices or config["stream"]["protocol"]):
            dropped += ["accuracy_curve", "overall_curve"]
        if run["seed"] != first_seed:
            dropped += ["versions", "hardware"]
            config["stream"] = {k: v for k, v in config["stream"].items() if v is not None}
            del config["settings"]
        rounded = {k: _rounded(v, _DECIMALS.get(k, 6)) for k, v in run.items() if k not in dropped}
        runs.append(rounded | {"config": config})
    return Sweep(runs, result.skipped, result.failed)


def _rounded(value: Any, decimals: int) -> Any:
    if isinstance(value, dict):
        return {key: _rounded(item, decimals) for key, item in value.items()}
    if isinstance(value, list):
        return [_rounded(item, decimals) for item in value]
    return round(value, decimals) if isinstance(value, float) else value
