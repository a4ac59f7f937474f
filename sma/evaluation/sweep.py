"""Many jobs: checked first, then run, and each kept as soon as it ends. And grids of them."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import groupby, product
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from sma._utils.errors import DoesNotFit, SMAError, located, require
from sma._utils.files import file_name, write_atomically
from sma.benchmarks.build import encoded_dataset, preview_stream
from sma.evaluation.config import RUN_OPTIONS, Job, RunConfig, plan
from sma.evaluation.fingerprint import digest
from sma.evaluation.jobs import Outcome, describe, launch
from sma.evaluation.options import merge, written
from sma.evaluation.runner import Run

Key = tuple[str, ...]  # The steps of an option's dotted name.

_OF_COMMAND = ("methods", "seeds", "out", "workers", "launcher", "address", "wait")


@dataclass
class Sweep:
    """`skipped` describes the jobs that did not fit their budget, `failed` those that broke."""

    runs: list[Run] = field(default_factory=list)
    skipped: list[Run] = field(default_factory=list)
    failed: list[Run] = field(default_factory=list)

    def save(self, path: Path) -> None:
        text = json.dumps({"format": 1, **vars(self)}, allow_nan=False, separators=(",", ":"))
        write_atomically(path, text + "\n")


def record_path(key: str, folder: Path) -> Path:
    """All finished work is kept there, with a line for each run. A stream's job makes one run."""
    return folder / "records" / f"{key}.json"


def keep(key: str, folder: Path, runs: Iterable[Run]) -> None:
    lines = (json.dumps(run, allow_nan=False) for run in runs)
    write_atomically(record_path(key, folder), "\n".join(lines))


def kept(key: str, folder: Path) -> list[Run]:
    with suppress(OSError, ValueError):  # A damaged record is made again.
        return list(map(json.loads, record_path(key, folder).read_bytes().splitlines()))
    return []


def finished(job: Job, folder: Path) -> Run | None:
    return next(iter(kept(job.key, folder)), None)


def published(tables: Iterable[str], folder: Path) -> Iterator[Run]:
    """The runs in those of the tables' result files that can be read."""
    for table in tables:
        with suppress(OSError, ValueError, KeyError, TypeError):
            yield from map(dict, json.loads((folder / f"{table}.json").read_bytes())["runs"])


def recover(keys: Iterable[str], tables: Iterable[str], folder: Path) -> None:
    """A clone has the tables' result files but not the records, and need not run them again."""
    missing = {key for key in keys if not kept(key, folder)}
    for key, runs in groupby(published(tables, folder), lambda run: str(run.get("key"))):
        if key in missing:
            missing.remove(key)
            keep(key, folder, runs)


def sweep(jobs: Sequence[Job], config: RunConfig, *, for_table: bool = False) -> Sweep:
    """Run `jobs` in the folder and with the launcher of `config`.

    For a table, runs already done are used again, and a method that does not fit its budget is
    noted rather than refused.
    """
    outcomes: dict[str, Outcome] = {}
    waiting, unfit, previews = [], {}, {}
    for key, job in {job.key: job for job in jobs}.items():
        if for_table and (record := finished(job, config.folder)):
            whole = "settings" in record["config"]  # Unless it came from a compact file.
            outcomes[key] = record if whole else record | {"config": job.config}
            continue
        here = replace(job, device="cpu") if config.launcher == "ray" else job
        if repr(job.stream) not in previews:
            previews[repr(job.stream)] = preview_stream(job.stream, here.device)
        try:  # So that bad settings show before any long work.
            here.build_learner(*previews[repr(job.stream)])
            waiting.append(job)
        except DoesNotFit as error:
            if not for_table:
                raise
            unfit[key] = str(error)
    outcomes |= _run_all(waiting, config)

    result = Sweep()
    for job in jobs:
        if (outcome := outcomes.get(job.key)) is None:
            result.skipped.append(describe(job) | {"reason": unfit[job.key]})
        elif isinstance(outcome, str):
            result.failed.append(describe(job) | {"reason": f"{job}: {outcome}"})
        else:
            result.runs.append(outcome | {"method": job.name})
    return result


def _run_all(jobs: Sequence[Job], config: RunConfig) -> dict[str, Outcome]:
    (config.folder / "records").mkdir(parents=True, exist_ok=True)
    console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
    title = TextColumn("{task.description}", markup=False)
    columns = title, BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    progress = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
    overall, bar = progress.add_task("Runs", total=len(jobs)), progress.add_task("")

    def on_chunk(chunks: range) -> Iterable[int]:
        console.print(f"Encoding {chunks.stop:,} inputs of {job.stream.title}, once.")
        progress.reset(bar, description="Encoding")
        return progress.track(chunks, task_id=bar)

    def on_task(job: Job, done: int) -> None:
        tasks = job.stream.stop_after or job.stream.tasks
        progress.update(bar, description=str(job), completed=done, total=tasks, visible=True)

    outcomes = {}
    with progress:
        if config.launcher == "local":  # Fill the cache of embeddings here, not in every worker.
            for job in {(job.stream.benchmark, job.stream.encoder): job for job in jobs}.values():
                encoded_dataset(job.stream, job.device, on_chunk)
        progress.reset(bar, visible=False)
        for job, outcome in launch(jobs, config.folder, config, on_task):
            outcomes[job.key], verdict = outcome, "failed"
            if not isinstance(outcome, str):
                if outcome["config"]["code"] == job.config["code"]:  # A worker's SMA may differ.
                    keep(job.key, config.folder, [outcome])
                accuracy = outcome["final_accuracy"]
                verdict = "too few tasks tested" if accuracy is None else f"{accuracy:.1%}"
                verdict += f" in {outcome['train_seconds'] + outcome['eval_seconds']:.0f} s"
            console.print(f"{job}: {verdict}")
            progress.reset(bar, visible=False)
            progress.advance(overall)
    return outcomes


@dataclass
class Grid:
    """The runs of `sma sweep`: a job for each point, method and seed."""

    name: str  # The same for sweeps that differ only in their values and seeds.
    config: RunConfig
    keys: list[str]  # What varies.
    fixed: dict[str, Any]  # The other options that were given.
    jobs: list[Job]
    places: dict[str, Run]  # By a job's name: its `method`, its `point`, and if that is `default`.

    def run(self) -> Sweep:
        """Make the runs that are not finished. Each record also has its place."""
        result = sweep(self.jobs, self.config, for_table=True)
        for run in (*result.runs, *result.skipped, *result.failed):
            run |= self.places[run["method"]]
        return result


def plan_grid(options: Mapping[str, Any]) -> Grid:
    """As `plan`, where `vary` has a list of values for each key that varies."""
    given = dict(options)
    axes = dict(_axes(given.pop("vary", None)))
    owners = {  # Of the keys that are a method's settings, and not options of the run.
        key: key[0]
        for key, values in axes.items()
        if key[0] not in RUN_OPTIONS and (len(key) > 1 or isinstance(values[0], Mapping))
    }
    methods = list(dict.fromkeys(owners.values())) or ["sma"]
    shared = {"split": "validation", "seeds": [0, 1, 2], "methods": methods, **given}
    usual: dict[str, dict[str, Any]] = {}
    with suppress(SMAError):  # A setting that varies may have no default.
        usual = {job.name: replace(job, seed=0).config for job in plan(shared)[1]}
    configs, jobs, places = [], {}, {}
    for values in product(*axes.values()):
        chosen = dict(zip(axes, values, strict=True))
        with located(f"With {_named(chosen)}"):
            config, planned = plan(merge(shared, *map(_nested, chosen, values)))
        configs.append(config)
        for owner in sorted(set(owners.values()) - {job.name for job in planned}):
            raise SMAError(f"A setting of {owner} varies, so add it to methods=.")
        for job in planned:
            point = {key: chosen[key] for key in axes if owners.get(key, job.name) == job.name}
            name = f"{job.name} ({_named(point)})" if point else job.name
            jobs[name, job.seed] = replace(job, name=name)
            places[name] = {
                "method": job.name,
                "point": {".".join(key): value for key, value in point.items()},
                "default": replace(job, seed=0).config == usual.get(job.name),
            }
    keys = [".".join(key) for key in axes]
    fixed = {key: value for key, value in given.items() if key not in _OF_COMMAND}
    identity = digest({"keys": sorted(keys), "fixed": usual or fixed})[:6]
    name = f"sweep-{file_name('+'.join(sorted(keys)))}-{identity}"
    return Grid(name, configs[0], keys, fixed, list(jobs.values()), places)


def _axes(vary: Any, key: Key = ()) -> Iterator[tuple[Key, list[Any]]]:
    if isinstance(vary, Mapping) and vary:
        for step, inner in vary.items():
            steps = [step] if ":" in str(step) else str(step).split(".")  # A plug-in has both.
            yield from _axes(inner, (*key, *steps))
        return
    require(key, "Say what varies, as in vary.sma.period=[128,256] or vary.budget=[64KiB,1MiB].")
    name = ".".join(key)
    require(isinstance(vary, list) and vary, f"Give vary.{name} a list of values, as in [a,b].")
    require(key[0] not in (*_OF_COMMAND, "split"), f"{name} cannot vary: give it as {name}=.")
    yield key, vary


def _nested(key: Key, value: Any) -> Any:
    return reduce(lambda inner, step: {step: inner}, reversed(key), value)


def _named(point: Mapping[Key, Any]) -> str:
    return ", ".join(f"{'.'.join(key)}={written(value)}" for key, value in point.items())
