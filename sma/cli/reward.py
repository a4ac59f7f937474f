"""The commands under `sma reward`. They import what they need when they run."""

from pathlib import Path
from typing import Annotated

import typer

from sma.cli.arguments import Options

app = typer.Typer(
    help="A model of which memory decisions people prefer.",
    no_args_is_help=True,
    rich_markup_mode=None,
)

_Pairs = Annotated[Path, typer.Argument(metavar="PAIRS")]


@app.command()
def train(
    pairs: _Pairs, model: Annotated[Path, typer.Argument(metavar="MODEL")], options: Options = None
) -> None:
    """Fit a model to JSON Lines of context, chosen and rejected, and save it as JSON.

    \b
    encoder=text device=auto     for decisions that are given by their text
    """  # fmt: skip
    from sma.cli import rewards

    rewards.train(pairs, model, options or [])


@app.command()
def show(model: Annotated[str, typer.Argument(metavar="[MODEL]")] = "shipped") -> None:
    """Print a model's weights, by default the shipped one's."""
    from sma.cli import rewards

    rewards.show(model)


@app.command()
def pairs(out: _Pairs, options: Options = None) -> None:
    """Write the synthetic pairs that the shipped model learned from."""
    from sma.cli import rewards

    rewards.write_pairs(out, options or [])
