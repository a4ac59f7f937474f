"""The commands that compare methods and report the results."""

import math
import os
import shlex
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer

from sma._utils.errors import look_up, plural, require
from sma.cli.common import Options, say, show, show_table

app = Typer()

Config = Annotated[list[str] | None, Argument(metavar="[CONFIG.yaml] [KEY=VALUE]...")]
_MOST_WORKERS = 8  # Unless asked for: each takes a gigabyte or two.


@app.command()
def run(options: Config = None) -> None:
    """Compare methods on a benchmark.

    \b
    benchmark=icd10             see `sma list`
    data.train=FILE             your own data instead; also data.test=, data.label=
    methods=[sma,finetune,ewc]  also seeds=[0]
    budget=1MiB                 or none
    device=auto                 or cpu, cuda, mps
    encoder=hashing             works offline; by default, the benchmark's own
    out=runs/BENCHMARK
    ewc.strength=100            any setting of any method
    """
    from sma._utils.settings import parse_budget
    from sma.evaluation.config import plan
    from sma.evaluation.options import read_options
    from sma.evaluation.sweep import sweep
    from sma.reporting.figures import curves, save_figure
    from sma.reporting.results import accumulate, earlier, told_apart
    from sma.reporting.runs import EVERYTHING, frame

    config, jobs = plan(read_options(options or []))
    path = config.folder / "results.json"
    earlier(path)  # Refuse a file that cannot be added to, before any work.
    for note in config.source.notes:
        say(note)
    result = sweep([replace(job, leaves_memory=True) for job in jobs], config)
    if result.runs:
        shared = {"common_budget": parse_budget(config.budget)}
        new = {part: [run | shared for run in runs] for part, runs in vars(result).items()}
        results = accumulate(path, new)
        named = told_apart(results)["runs"]
        stream = named[results["runs"].index(new["runs"][0])]["benchmark"]
        runs = [run for run in named if run["benchmark"] == stream]
        save_figure(curves(frame(runs), EVERYTHING), config.folder / "accuracy.png")
        show(f"Results, the figure and TensorBoard logs are in {config.folder}")
        for job in jobs:
            if (memory := job.memory_file(config.folder)).exists():
                show(f"To see the memory of {job}: sma inspect {shlex.quote(str(memory))}")
        _show_results("results", {"runs": runs, "skipped": []})
        if others := len(named) - len(runs):
            show(f"sma report also shows {plural(others, 'run')} on other streams or budgets.")
    _raise_failures(result.failed)


@app.command()
def sweep(options: Config = None) -> None:
    """Show the effect of settings, on validation data, skipping runs that are done.

    \b
    vary.sma.period=[128,256]       the values of any key of `sma run`
    vary.budget=[64KiB,1MiB]        several keys make a grid
    vary.sma.rules=[[a,b],[a]]      for a key that takes a list
    methods=[sma,slda]              by default, those whose settings vary
    metric=forgetting               by default, the accuracy at the end
    workers=N                       or launcher=ray address=HOST:PORT
    seeds=[0,1,2]                   and any other option of `sma run`
    """
    from sma.evaluation.options import read_options
    from sma.evaluation.sweep import finished, plan_grid
    from sma.reporting.effects import ON_TEST, effect_figures, effect_table
    from sma.reporting.report import write_figure, write_table
    from sma.reporting.results import accumulate, earlier
    from sma.reporting.runs import MEASURES
    from sma.reporting.table import print_table

    keys = read_options(options or [])
    if (metric := keys.pop("metric", None)) is not None:
        look_up("metric", str(metric), MEASURES)
    grid = plan_grid(keys)
    folder = grid.config.folder
    path = folder / f"{grid.name}.json"
    earlier(path)
    for note in grid.config.source.notes:
        say(note)
    if grid.config.split == "test":
        say(f"WARNING. {ON_TEST} Leave out split=test to choose on validation data.")
    jobs = {job.key: job for job in grid.jobs}.values()
    done = sum(bool(finished(job, folder)) for job in jobs)
    say(f"{plural(len(jobs), 'run')} on the {grid.config.split} split, {done} already made.")
    result = grid.run()
    about = {"keys": grid.keys, "fixed": grid.fixed, "metric": metric}
    results = accumulate(path, about | vars(result))
    table = effect_table(grid.name, results)
    write_table(table, folder)
    print_table(table)
    show(f"Wrote {folder / 'tables' / grid.name}.md, .tex and .csv")
    for name, figure in effect_figures(grid.name, results):
        write_figure(name, figure, folder)
        show(f"Wrote {folder / 'figures' / name}.png and .pdf")
    _raise_failures(result.failed)


@app.command()
def reproduce(
    arguments: Annotated[list[str] | None, Argument(metavar="[TABLE]... [KEY=VALUE]...")] = None,
    quick: Annotated[bool, Option("--quick", help="Two tasks and two seeds.")] = False,
) -> None:
    """Make the paper's tables, skipping runs that are done.

    \b
    TABLE                headline, main, tables, transfer, knowledge, budget,
                         ablations, robustness, drift, calibration,
                         dialogue, protocols, published; all by default
                         or dialogue-answers, with llm.url=URL llm.model=NAME
    out=runs/reproduce   or runs/quick
    workers=N            one for each core by default; or launcher=ray address=HOST:PORT
    benchmark=intents    make only some of the runs; also methods=[sma,slda]
    """
    from sma._utils.settings import fill
    from sma.evaluation.options import read_options
    from sma.evaluation.reproduce import compact, expected_seconds, plan_tables, table_specs
    from sma.evaluation.sweep import Sweep, sweep

    def publish(name: str, result: Sweep) -> None:
        result.save(folder / f"{name}.json")
        _show_results(name, vars(result))

    names = [word for word in arguments or [] if "=" not in word]
    pairs = [word for word in arguments or [] if "=" in word]
    keys = read_options(["out=runs/quick" if quick else "out=runs/reproduce", *pairs])
    folder, failed = Path(keys["out"]).expanduser(), []
    for name in names:
        look_up("table", name, dict.fromkeys([*table_specs(), "dialogue", "dialogue-answers"]))
    alone = "dialogue-answers" not in names or len(names) == 1
    require(alone, "dialogue-answers has options of its own: make it apart from the other tables.")
    if not names:  # `benchmark` and `methods` choose among the runs on streams.
        chosen = "benchmark" in keys or "methods" in keys
        names = [*table_specs()] if chosen else [*table_specs(), "dialogue"]

    if streams := [name for name in names if name in table_specs()]:
        workers = min(os.cpu_count() or 1, _MOST_WORKERS)
        plans = plan_tables(streams, {"workers": workers} | keys, quick)
        config, jobs = plans[streams[0]][0], [job for _, jobs in plans.values() for job in jobs]
        require(jobs, "No run of these tables has that benchmark and method.")
        remaining, seconds = expected_seconds(jobs, folder)
        minutes = math.ceil(seconds / 60 / config.workers)
        show(f"{remaining} runs to make: about {minutes} min with workers={config.workers}.")
        for name, (config, jobs) in plans.items():
            if jobs:
                result = compact(sweep(jobs, config, for_table=True), matrices=name == "main")
                publish(name, result)
                failed += result.failed
        keys = {key: keys[key] for key in ("out", "device", "encoder") if key in keys}
    keys.pop("workers", None)
    if "dialogue" in names:
        from sma.evaluation.dialogue.reproduce import reproduce_dialogue
        from sma.evaluation.dialogue.study import DialogueConfig, Study

        publish("dialogue", reproduce_dialogue(Study(fill(DialogueConfig, keys), quick), say))
    if "dialogue-answers" in names:
        from sma.evaluation.dialogue.reproduce import AnswersConfig, reproduce_answers

        publish("dialogue-answers", reproduce_answers(fill(AnswersConfig, keys), quick, say))
    report(folder)
    _raise_failures(failed)


@app.command()
def report(folder: Annotated[Path, Argument(metavar="DIR")], options: Options = None) -> None:
    """Turn the result files in a folder into tables, figures and an HTML page.

    \b
    methods=[sma,klda]        only these; also benchmark=NAME
    reference=replay          the row that paired differences are taken from
    metric=overall_accuracy   what tables lead with and figures show
    range=[60,100]            of the figures' axis, in %
    out=FOLDER                by default, DIR
    """
    from sma._utils.settings import fill
    from sma.evaluation.options import read_options
    from sma.reporting.report import write_report
    from sma.reporting.runs import View

    for option in options or []:
        require("=" in option, f"{option!r} is no KEY=VALUE: give one folder, then options.")
    page = write_report(folder, fill(View, read_options(options or [])))
    show(f"Wrote {page}, with tables/ and figures/ beside it.")


@app.command("list")
def list_names() -> None:
    """Name the benchmarks, the methods, and the parts that a memory is made of."""
    from sma.benchmarks.build import BENCHMARK_REGISTRY
    from sma.consolidation import RULE_REGISTRY
    from sma.consolidation.sampling import SAMPLERS
    from sma.encoders.frozen import ENCODERS
    from sma.encoders.networks import NETWORKS
    from sma.evaluation.options import shipped
    from sma.forgetting.eviction import EVICTIONS
    from sma.forgetting.settings import SIGNALS
    from sma.learners import METHOD_REGISTRY
    from sma.prediction.readout import EVIDENCE, GNNS, READOUTS

    texts = {name: path.read_text("utf-8") for name, path in shipped("protocols").items()}
    rows = [(name, text.splitlines()[0].lstrip("# ")) for name, text in texts.items()]
    show_table("Protocols", ["Name", "What"], rows)
    titles = {"gnn": "GNNs", "evidence": "Evidence", "eviction": "Eviction policies"}
    registries = BENCHMARK_REGISTRY, METHOD_REGISTRY, RULE_REGISTRY, SIGNALS, ENCODERS, NETWORKS
    for registry in (*registries, GNNS, EVIDENCE, READOUTS, SAMPLERS, EVICTIONS):
        title = titles.get(registry.kind, f"{registry.kind.title()}s")
        show_table(title, ["Name", "What"], registry.summaries())


def _show_results(name: str, results: dict[str, Any]) -> None:
    from sma.reporting.report import tables
    from sma.reporting.table import print_table

    for table in tables(name, results):
        print_table(table)


def _raise_failures(failed: list[dict[str, Any]]) -> None:
    require(not failed, "\n".join(dict.fromkeys(run["reason"] for run in failed)))
