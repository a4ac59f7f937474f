"""The `sma` command. Commands import what they need when they run, so that help is instant."""

import atexit
import gc
import io
import os
import sys
import warnings

from typer import Typer

from sma._utils.errors import SMAError, first_line, printable
from sma.cli import dialogue, experiments, files, memories, training

app = Typer(
    help="Learning without forgetting: an episodic bank and a semantic graph under one budget.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for group in (experiments.app, memories.app, files.app, dialogue.app, training.app):
    app.add_typer(group)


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
