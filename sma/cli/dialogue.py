"""The commands under `sma dialogue`. Like the others, they import what they need when they run."""

from pathlib import Path
from typing import Annotated

import typer

from sma.cli.arguments import File, Json, Memory, Options

app = typer.Typer(
    help="The long-term memory of a conversational agent.",
    no_args_is_help=True,
    rich_markup_mode=None,
)

_User = Annotated[str, typer.Option("--user", help="Whose memory.")]


@app.command()
def add(memory: Memory, file: File, user: _User, options: Options = None) -> None:
    """Store messages: JSON Lines of role, content, and optionally time and name.

    \b
    encoder=text         or text:MODEL; hashing works offline
    budget=256MiB        for each user
    policy=FILE          from `sma dialogue train`
    llm.url=URL llm.model=NAME   with any key in SMA_LLM_KEY
    wait=60              seconds to wait for another writer
    """  # fmt: skip
    from sma.cli import conversations

    conversations.add(memory, file, user, options or [])


@app.command(context_settings={"ignore_unknown_options": True})  # A query may start with a minus.
def recall(
    memory: Memory,
    query: Annotated[str, typer.Argument(metavar="QUERY")],
    user: _User,
    options: Options = None,
    tokens: Annotated[int, typer.Option(min=0, help="The most for the whole context.")] = 512,
    as_of: Annotated[str | None, typer.Option(help="What held at this date or time.")] = None,
    history: Annotated[bool, typer.Option("--history", help="Also what has ended.")] = False,
    as_json: Json = False,
) -> None:
    """Print the context for a query: facts, preferences and turns, with their dates."""
    from sma.cli import conversations

    conversations.recall(memory, query, user, options or [], tokens, as_of, history, as_json)


@app.command()
def train(
    policy: Annotated[Path, typer.Argument(metavar="POLICY")], options: Options = None
) -> None:
    """Train a policy as the shipped one was, and save it.

    \b
    encoder=text device=auto
    training.steps=2000  also training.seed=, training.rewards=[outcome,stages,contrast]
    """  # fmt: skip
    from sma.cli import conversations

    conversations.train_policy(policy, options or [])
