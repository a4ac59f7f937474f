"""What each command does with its arguments."""

import math
import os
import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from sma._utils.errors import SMAError, look_up, plural, require
from sma._utils.settings import fill, parse_budget
from sma.evaluation.config import plan
from sma.evaluation.options import read_options
from sma.evaluation.reproduce import compact, expected_seconds, plan_tables, table_specs
from sma.evaluation.sweep import Sweep, sweep
from sma.reporting.accumulated import accumulate, earlier, told_apart
from sma.reporting.console import print_table, say
from sma.reporting.figures import curves, save_figure
from sma.reporting.report import tables, write_report
from sma.reporting.results import Run, by

_DIALOGUE, _ANSWERS = "dialogue", "dialogue-answers"
_MOST_WORKERS = 8  # Unless asked for: each takes a gigabyte or two.


def run_comparison(arguments: Sequence[str]) -> None:
    config, jobs = plan(read_options(arguments))
    earlier(path := config.folder / "results.json")
    for note in config.source.notes:
        say(note)
    result = sweep([replace(job, leaves_memory=True) for job in jobs], config)
    if result.runs:
        shared = {"common_budget": parse_budget(config.budget)}
        new = {part: [run | shared for run in runs] for part, runs in vars(result).items()}
        results = accumulate(path, new)
        named = told_apart(results)["runs"]
        runs = by("benchmark", named)[named[results["runs"].index(new["runs"][0])]["benchmark"]]
        save_figure(curves(runs), config.folder / "accuracy.png")
        print(f"Results, the figure and TensorBoard logs are in {config.folder}")
        for job in jobs:
            if (memory := job.memory_file(config.folder)).exists():
                print(f"To see the memory of {job}: sma inspect {shlex.quote(str(memory))}")
        for table in tables("results", {"runs": runs, "skipped": []}):
            print_table(table)
        if others := len(named) - len(runs):
            print(f"sma report also shows {plural(others, 'run')} on other streams or budgets.")
    raise_failures(result.failed)


def reproduce_tables(arguments: Sequence[str], quick: bool) -> None:
    names = [argument for argument in arguments if "=" not in argument]
    options = read_options([argument for argument in arguments if "=" in argument])
    options = {"out": "runs/quick" if quick else "runs/reproduce", **options}
    for name in names:
        look_up("table", name, dict.fromkeys([*table_specs(), _DIALOGUE, _ANSWERS]))
    if not names:  # `benchmark` and `methods` choose among the runs on streams.
        names = [*table_specs(), *[_DIALOGUE] * options.keys().isdisjoint(["benchmark", "methods"])]
    require(
        _ANSWERS not in names or len(names) == 1,
        f"{_ANSWERS} has options of its own: make it apart from the other tables.",
    )
    streams = [name for name in names if name not in (_DIALOGUE, _ANSWERS)]
    failed = _reproduce_streams(streams, options, quick) if streams else []
    shared = ("out", "device", "encoder") if len(names) > 1 else options.keys() - {"workers"}
    for name, reproduce in {_DIALOGUE: _reproduce_dialogue, _ANSWERS: _reproduce_answers}.items():
        if name in names:
            reproduce({key: options[key] for key in shared if key in options}, quick)
    folder = Path(options["out"]).expanduser()
    print(f"Wrote {write_report(folder)}, with tables/ and figures/ beside it.")
    raise_failures(failed)


def _reproduce_streams(names: list[str], options: dict[str, Any], quick: bool) -> list[Run]:
    """Returns the runs that failed."""
    options = {"workers": min(os.cpu_count() or 1, _MOST_WORKERS), **options}
    plans = plan_tables(names, options, quick)
    config, failed = plans[names[0]][0], []
    jobs = [job for _, own in plans.values() for job in own]
    require(jobs, "No run of these tables has that benchmark and method.")
    remaining, seconds = expected_seconds(jobs, config.folder)
    minutes = math.ceil(seconds / 60 / config.workers)
    print(
        f"{remaining} runs to make: about {minutes} min with workers={config.workers}.", flush=True
    )
    for name, (config, jobs) in plans.items():
        if jobs:
            result = compact(sweep(jobs, config, for_table=True), matrices=name == "main")
            _publish(name, result, config.folder)
            failed += result.failed
    return failed


def _reproduce_dialogue(options: dict[str, Any], quick: bool) -> None:
    from sma.evaluation.dialogue.reproduce import reproduce_dialogue
    from sma.evaluation.dialogue.study import DialogueConfig, Study

    study = Study(fill(DialogueConfig, options), quick)
    _publish(_DIALOGUE, reproduce_dialogue(study, say), study.folder)


def _reproduce_answers(options: dict[str, Any], quick: bool) -> None:
    from sma.evaluation.dialogue.answers import AnswersConfig, reproduce_answers

    config = fill(AnswersConfig, options)
    _publish(_ANSWERS, reproduce_answers(config, quick, say), Path(config.out).expanduser())


def _publish(name: str, result: Sweep, folder: Path) -> None:
    result.save(folder / f"{name}.json")
    for table in tables(name, vars(result)):
        print_table(table)


def raise_failures(failed: list[Run]) -> None:
    if failed:
        raise SMAError("\n".join(dict.fromkeys(run["reason"] for run in failed)))
