"""What each command does with its arguments."""

import inspect
from collections.abc import Mapping, Sequence

from sma.benchmarks import BENCHMARKS
from sma.consolidation import RULES
from sma.errors import SMAError
from sma.evaluation.config import plan, read_options
from sma.evaluation.sweep import Sweep, sweep
from sma.forgetting.signals import SIGNALS
from sma.learners import METHODS
from sma.reporting.comparison import comparison
from sma.reporting.console import print_table
from sma.reporting.figures import curves, save_figure
from sma.reporting.table import Table


def run_comparison(arguments: Sequence[str]) -> None:
    config, jobs = plan(read_options(arguments))
    result = sweep(jobs, config)
    if result.runs:
        result.save(config.folder / "results.json")
        save_figure(curves(result.runs), config.folder / "accuracy.png")
        print(f"Results, the figure and TensorBoard logs are in {config.folder}")
        print_table(comparison(result.runs, result.skipped))
    _raise_failures(result)


def _raise_failures(result: Sweep) -> None:
    if result.failed:
        raise SMAError("\n".join(run["reason"] for run in result.failed))


def print_names() -> None:
    rows = [[name, benchmark.description] for name, benchmark in BENCHMARKS.items()]
    print_table(Table("benchmarks", "Benchmarks", ["Name", "What"], rows, text_columns=2))
    kinds: dict[str, Mapping[str, object]] = {
        "Methods": METHODS,
        "Rules": RULES,
        "Signals": SIGNALS,
    }
    for title, known in kinds.items():
        rows = [[name, (inspect.getdoc(it) or "").partition("\n")[0]] for name, it in known.items()]
        print_table(Table(title, title, ["Name", "What"], rows, text_columns=2))
