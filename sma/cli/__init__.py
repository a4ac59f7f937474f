"""The `sma` command. Commands import what they need when they run, so that help is instant."""

import io
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from sma.errors import SMAError, first_line

app = typer.Typer(
    help="Learning without forgetting: an episodic bank and a semantic graph under one budget.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.command()
def run(
    options: Annotated[
        list[str] | None, typer.Argument(metavar="[CONFIG.yaml] [KEY=VALUE]...")
    ] = None,
) -> None:
    """Compare methods on a benchmark.

    \b
    benchmark=icd10             see `sma list`
    methods=[sma,finetune,ewc]
    seeds=[0]
    budget=1MiB                 or none
    device=auto                 or cpu, cuda
    encoder=hashing             works offline; by default, the benchmark's own
    out=runs/BENCHMARK
    ewc.strength=100            any setting of any method
    """  # fmt: skip
    from sma.cli.commands import run_comparison

    run_comparison(options or [])


@app.command()
def reproduce(
    arguments: Annotated[
        list[str] | None, typer.Argument(metavar="[TABLE]... [KEY=VALUE]...")
    ] = None,
    quick: Annotated[bool, typer.Option("--quick", help="Two tasks and two seeds.")] = False,
) -> None:
    """Make the paper's tables, skipping runs that are done.

    \b
    TABLE                main, claims, transfer, budget, ablations, robustness,
                         themes, calibration; all by default
    out=runs/reproduce   or runs/quick
    workers=N            local processes; one for each core by default
    launcher=ray address=HOST:PORT
    benchmark=intents    make only some of the runs
    methods=[sma,slda]
    """  # fmt: skip
    from sma.cli.commands import reproduce_tables

    reproduce_tables(arguments or [], quick)


@app.command()
def report(folder: Annotated[Path, typer.Argument(metavar="DIR")]) -> None:
    """Turn the result files in a folder into tables, figures and an HTML page."""
    from sma.reporting.report import write_report

    print(f"Wrote {write_report(folder)}, with tables/ and figures/ beside it.")


@app.command("list")
def list_names() -> None:
    """Name the benchmarks, methods, rules and signals."""
    from sma.cli.commands import print_names

    print_names()


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # A terminal that lacks ± still gets its table.
    try:
        app()
    except (SMAError, OSError) as error:
        if os.environ.get("SMA_DEBUG"):
            raise
        sys.exit(f"Error: {error if isinstance(error, SMAError) else f'{first_line(error)}.'}")
