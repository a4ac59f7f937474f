"""The `sma` command. Commands import what they need when they run, so that help is instant."""

import atexit
import gc
import io
import os
import sys
import warnings
from pathlib import Path
from typing import Annotated

import typer

from sma._utils.errors import SMAError, first_line, printable, require
from sma.cli import dialogue, reward
from sma.cli.arguments import File, Json, Memory, Options

app = typer.Typer(
    help="Learning without forgetting: an episodic bank and a semantic graph under one budget.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(dialogue.app, name="dialogue")
app.add_typer(reward.app, name="reward")


@app.command()
def run(
    options: Annotated[
        list[str] | None, typer.Argument(metavar="[CONFIG.yaml] [KEY=VALUE]...")
    ] = None,
) -> None:
    """Compare methods on a benchmark.

    \b
    benchmark=icd10             see `sma list`
    data.train=FILE             your own data instead; also data.test=, data.label=
    methods=[sma,finetune,ewc]
    seeds=[0]
    budget=1MiB                 or none
    device=auto                 or cpu, cuda, mps
    encoder=hashing             works offline; by default, the benchmark's own
    out=runs/BENCHMARK
    ewc.strength=100            any setting of any method
    """  # fmt: skip
    from sma.cli.commands import run_comparison

    run_comparison(options or [])


@app.command()
def sweep(
    options: Annotated[
        list[str] | None, typer.Argument(metavar="[CONFIG.yaml] [KEY=VALUE]...")
    ] = None,
) -> None:
    """Show the effect of settings, on validation data, skipping runs that are done.

    \b
    vary.sma.period=[128,256]       the values of any key of `sma run`
    vary.budget=[64KiB,1MiB]        several keys make a grid
    vary.sma.rules=[[a,b],[a]]      for a key that takes a list
    methods=[sma,slda]              by default, those whose settings vary
    seeds=[0,1,2]
    metric=forgetting               by default, the accuracy at the end
    workers=N                       or launcher=ray address=HOST:PORT
    benchmark=intents               and any other option of `sma run`
    """  # fmt: skip
    from sma.cli.sweeps import sweep_settings

    sweep_settings(options or [])


@app.command()
def reproduce(
    arguments: Annotated[
        list[str] | None, typer.Argument(metavar="[TABLE]... [KEY=VALUE]...")
    ] = None,
    quick: Annotated[bool, typer.Option("--quick", help="Two tasks and two seeds.")] = False,
) -> None:
    """Make the paper's tables, skipping runs that are done.

    \b
    TABLE                main, tables, transfer, knowledge, budget,
                         ablations, robustness, drift, themes, calibration,
                         dialogue, protocols, published; all by default
                         or dialogue-answers, with llm.url=URL llm.model=NAME
    out=runs/reproduce   or runs/quick
    workers=N            local processes; one for each core by default
    launcher=ray address=HOST:PORT
    benchmark=intents    make only some of the runs
    methods=[sma,slda]
    """  # fmt: skip
    from sma.cli.commands import reproduce_tables

    reproduce_tables(arguments or [], quick)


@app.command()
def report(folder: Annotated[Path, typer.Argument(metavar="DIR")], options: Options = None) -> None:
    """Turn the result files in a folder into tables, figures and an HTML page.

    \b
    methods=[sma,klda]        only these; also benchmark=NAME
    reference=replay          the row that paired differences are taken from
    metric=overall_accuracy   what tables lead with and figures show
    range=[60,100]            of the figures' axis, in %
    out=FOLDER                by default, DIR
    """  # fmt: skip
    from sma.cli import reports

    reports.report(folder, options or [])


@app.command()
def learn(
    memory: Memory,
    file: File,
    options: Options = None,
    skip: Annotated[int, typer.Option(min=0, help="Rows that a stopped run has stored.")] = 0,
    unlabelled: Annotated[
        bool, typer.Option("--unlabelled", help="Store rows that have no label too.")
    ] = False,
) -> None:
    """Teach a stored memory a file or a folder of images. The first use makes the memory.

    \b
    data.label=COLUMN    if it has no usual name; also data.task=, data.columns=[A,B]
    encoder=hashing      works offline; by default, the one that suits the data
    budget=1GiB
    sma.period=256       any setting of the memory
    wait=60              seconds to wait for another writer
    """  # fmt: skip
    from sma.cli import memories

    memories.learn(memory, file, options or [], skip, unlabelled)


@app.command()
def describe(memory: Memory, file: File, options: Options = None) -> None:
    """Tell a stored memory what labels mean, from the columns label, description and parent."""
    from sma.cli import knowledge

    knowledge.describe(memory, file, options or [])


@app.command()
def discover(
    memory: Memory,
    options: Options = None,
    k: Annotated[int, typer.Option("--k", min=1, help="Examples of each cluster.")] = 5,
    smallest: Annotated[int, typer.Option(min=1, help="The fewest rows in a cluster.")] = 5,
    as_json: Json = False,
) -> None:
    """Show clusters of unlabelled rows that fit no label, so that you can name them."""
    from sma.cli import knowledge

    knowledge.discover(memory, options or [], k, smallest, as_json)


@app.command()
def predict(
    memory: Memory,
    file: File,
    options: Options = None,
    abstain: Annotated[
        float,
        typer.Option(help="Leave empty what fits no label, and about this share of what does."),
    ] = 0.0,
) -> None:
    """Print CSV with a prediction and a confidence for each row of a file."""
    from sma.cli import memories

    memories.predict(memory, file, options or [], abstain)


@app.command(context_settings={"ignore_unknown_options": True})  # A query may start with a minus.
def recall(
    memory: Memory,
    query: Annotated[str, typer.Argument(metavar="QUERY")],
    options: Options = None,
    k: Annotated[int, typer.Option("--k", min=1, help="How many episodes.")] = 5,
    kind: Annotated[
        str | None, typer.Option(help="What to recall: text or image. By default, like the query.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Show the episodes nearest a text, an image file, or numbers such as 5.1,3.5."""
    from sma.cli import memories

    memories.recall(memory, query, options or [], k, as_json, kind)


@app.command()
def inspect(
    memory: Memory,
    options: Options = None,
    as_json: Json = False,
    check: Annotated[
        bool, typer.Option("--check", help="Look for damage in the whole file instead.")
    ] = False,
    html: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a page to explore it on instead.")
    ] = None,
) -> None:
    """Show what a stored or saved memory holds."""
    if html:
        require(not (check or as_json), "--html goes with neither --check nor --json.")
        from sma.cli import exploring

        exploring.explore(memory, options or [], html)
        return
    if check:
        from sma.cli import checking

        checking.check(memory, options or [], as_json)
        return
    from sma.cli import memories

    memories.inspect(memory, options or [], as_json)


@app.command()
def erase(
    memory: Memory,
    options: Options = None,
    ids: Annotated[
        list[int] | None,
        typer.Option("--id", min=1, max=2**62, help="An episode, as recall shows."),
    ] = None,
    labels: Annotated[list[str] | None, typer.Option("--label", help="A whole label.")] = None,
) -> None:
    """Remove episodes or labels from a stored memory for good. Both options may be repeated."""
    from sma.cli import memories

    memories.erase(memory, options or [], ids or [], labels or [])


@app.command()
def rename(
    memory: Memory,
    old: Annotated[str, typer.Argument(metavar="OLD")],
    new: Annotated[str, typer.Argument(metavar="NEW")],
    options: Options = None,
) -> None:
    """Give a label another name. If a label has that name already, the two become one."""
    from sma.cli import memories

    memories.rename(memory, old, new, options or [])


@app.command()
def merge(
    paths: Annotated[list[str], typer.Argument(metavar="MEMORY")],
    out: Annotated[Path, typer.Option(help="A new file.")],
    semantic_only: Annotated[
        bool, typer.Option("--semantic-only", help="Take concepts, and no episode or text.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Join stored memories, of labels or of conversations, and report their conflicts.

    \b
    budget=auto          after the files; by default the largest of theirs
    """  # fmt: skip
    from sma.cli import memories

    memories.merge(paths, out, semantic_only, as_json)


@app.command()
def export(
    memory: Memory,
    epsilon: Annotated[float, typer.Option(help="Above 0. Less is more private.")],
    options: Options = None,
    delta: Annotated[float, typer.Option(help="The chance that the bound fails.")] = 1e-6,
    out: Annotated[
        Path | None, typer.Option(help="A new file. By default, a.private.db for a.db.")
    ] = None,
    rows: Annotated[
        Path | None, typer.Option(help="The labelled rows, unless MEMORY holds all as texts.")
    ] = None,
    labels: Annotated[
        Path | None, typer.Option(help="The public labels, one a line. By default, MEMORY's.")
    ] = None,
    ranges: Annotated[
        Path | None, typer.Option(help="Public rows of numbers, such as the lowest and highest.")
    ] = None,
    kind: Annotated[
        str | None, typer.Option(help="text, image or numbers, if MEMORY holds several.")
    ] = None,
) -> None:
    """Write a graph-only memory that is differentially private for each example.

    \b
    data.label=COLUMN    how to read the rows, of which nothing is guessed; also
                         data.format=, data.decimal=, data.encoding=, data.multiline=
    data.numbers=[A,B]   columns to use instead of MEMORY's; also data.texts=, data.categories=
    """  # fmt: skip
    from sma.cli import releases

    releases.export(memory, options or [], epsilon, delta, out, rows, labels, ranges, kind)


@app.command("list")
def list_names() -> None:
    """Name the benchmarks, the methods, and the parts that a memory is made of."""
    from sma.cli.listing import print_names

    print_names()


def main() -> None:
    # Importing torch and its kin makes a million objects that never die. Searching them for
    # cycles, again and again and once more at the exit, took a third of that time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    for stream, errors in ((sys.stdout, "replace"), (sys.stderr, "backslashreplace")):
        if isinstance(stream, io.TextIOWrapper) and stream.isatty():
            stream.reconfigure(errors=errors)  # A terminal that lacks ± still gets its table.
        elif isinstance(stream, io.TextIOWrapper):  # Windows would use a code page, and add \r.
            stream.reconfigure(encoding="utf-8", errors=errors, newline="\n")
    warnings.formatwarning = lambda message, *_: f"Warning: {printable(str(message))}\n"
    try:
        app()
    except (SMAError, OSError) as error:
        if os.environ.get("SMA_DEBUG"):
            raise
        cause = str(error) if isinstance(error, SMAError) else f"{first_line(error)}."
        sys.exit(f"Error: {printable(cause)}")
