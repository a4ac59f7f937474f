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
_Id = Annotated[str, typer.Argument(metavar="ID")]
_Ids = Annotated[
    list[str] | None,
    typer.Option("--id", help="An item, as list shows; may be repeated. By default, all."),
]
_Common = Annotated[bool, typer.Option("--common", help="The memory that all users share.")]
_ANY_TEXT = {"ignore_unknown_options": True}  # It may start with a minus.


@app.command()
def add(
    memory: Memory,
    file: File,
    user: _User,
    options: Options = None,
    common: _Common = False,
    anew: Annotated[bool, typer.Option("--anew", help="Store even what was erased.")] = False,
) -> None:
    """Store messages: rows of role, content, and optionally time and name; or ChatGPT's export.

    \b
    encoder=text         or text:MODEL; hashing works offline
    budget=256MiB        for each user
    policy=FILE          from `sma dialogue train`
    reward=FILE          from `sma reward train`, or shipped
    llm.url=URL llm.model=NAME   with any key in SMA_LLM_KEY
    wait=60              seconds to wait for another writer
    sma.KEY=VALUE        a setting, such as sma.extra_rules=[file.py:Name]
    plugins=[NAME]       your own parts that the memory was made with
    """  # fmt: skip
    from sma.cli import conversations

    conversations.add(memory, file, user, options or [], common, anew)


@app.command(context_settings=_ANY_TEXT)
def recall(
    memory: Memory,
    query: Annotated[str, typer.Argument(metavar="QUERY")],
    user: _User,
    options: Options = None,
    tokens: Annotated[int, typer.Option(min=0, help="The most for the whole context.")] = 512,
    audience: Annotated[
        str, typer.Option(help="Who will see it. Others get only what the policy opens to them.")
    ] = "user",
    private: Annotated[
        bool, typer.Option("--private", help="Leave out the common memory.")
    ] = False,
    as_of: Annotated[str | None, typer.Option(help="What held at this date or time.")] = None,
    history: Annotated[bool, typer.Option("--history", help="Also what has ended.")] = False,
    as_json: Json = False,
) -> None:
    """Print the context for a query: facts, preferences and turns, with their dates."""
    from sma.cli import conversations

    how = {"audience": audience, "private": private, "as_of": as_of, "history": history}
    conversations.recall(memory, query, user, options or [], as_json, tokens=tokens, **how)


@app.command()
def serve(
    memory: Memory,
    user: _User,
    options: Options = None,
    audience: Annotated[str, typer.Option(help="Who will see what the tools give.")] = "user",
    allow_changes: Annotated[
        bool, typer.Option("--allow-changes", help="Let another audience add, correct and erase.")
    ] = False,
) -> None:
    """Serve one user's memory to an MCP host, over standard input and output."""
    from sma.cli import serving

    serving.serve(memory, user, audience, allow_changes, options or [])


@app.command("list")
def list_items(
    memory: Memory,
    user: _User,
    options: Options = None,
    common: _Common = False,
    as_json: Json = False,
) -> None:
    """Print a user's facts, turns and narratives, with their ids."""
    from sma.cli import controls

    controls.list_items(memory, user, options or [], common, as_json)


@app.command()
def view(memory: Memory, item: _Id, user: _User, options: Options = None) -> None:
    """Print all that is held of one item, as JSON."""
    from sma.cli import controls

    controls.view(memory, item, user, options or [])


@app.command(context_settings=_ANY_TEXT)
def edit(
    memory: Memory,
    item: _Id,
    text: Annotated[str, typer.Argument(metavar="TEXT")],
    user: _User,
    options: Options = None,
) -> None:
    """Give a fact or a turn a new text."""
    from sma.cli import controls

    controls.edit(memory, item, text, user, options or [])


@app.command()
def pin(
    memory: Memory,
    user: _User,
    options: Options = None,
    ids: _Ids = None,
    off: Annotated[bool, typer.Option("--off", help="Unpin.")] = False,
) -> None:
    """Keep items from being forgotten for want of room."""
    from sma.cli import controls

    controls.pin(memory, user, ids, not off, options or [])


@app.command()
def export(
    memory: Memory,
    user: _User,
    options: Options = None,
    ids: _Ids = None,
    out: Annotated[Path | None, typer.Option(help="A new file, instead of printing.")] = None,
) -> None:
    """Give all that is held of a user, as JSON."""
    from sma.cli import controls

    controls.export(memory, user, ids, out, options or [])


@app.command()
def erase(memory: Memory, user: _User, options: Options = None, ids: _Ids = None) -> None:
    """Erase a whole user, or with --id some of their items, for good."""
    from sma.cli import controls

    controls.erase(memory, user, ids, options or [])


@app.command()
def consent(
    memory: Memory,
    user: _User,
    options: Options = None,
    give: Annotated[list[str] | None, typer.Option(help="A category, such as health.")] = None,
    withdraw: Annotated[list[str] | None, typer.Option(help="Erases what needed it.")] = None,
) -> None:
    """Show or record what a user consents to have stored."""
    from sma.cli import controls

    controls.consent(memory, user, give or [], withdraw or [], options or [])


@app.command()
def privacy(
    memory: Memory,
    options: Options = None,
    policy: Annotated[Path | None, typer.Option("--set", help="A policy in YAML.")] = None,
    erase: Annotated[bool, typer.Option("--erase", help="Let it erase what it forbids.")] = False,
) -> None:
    """Show or replace the file's privacy policy."""
    from sma.cli import controls

    controls.privacy(memory, policy, erase, options or [])


@app.command()
def expire(memory: Memory, options: Options = None) -> None:
    """Erase what is older than the privacy policy allows."""
    from sma.cli import controls

    controls.expire(memory, options or [])


@app.command()
def audit(
    memory: Memory,
    options: Options = None,
    user: Annotated[str | None, typer.Option("--user", help="By default, everyone.")] = None,
    since: Annotated[str | None, typer.Option(help="A date or time.")] = None,
    as_json: Json = False,
) -> None:
    """Print what was stored, changed, recalled and erased, and why."""
    from sma.cli import controls

    controls.audit(memory, user, since, options or [], as_json)


@app.command()
def train(
    policy: Annotated[Path, typer.Argument(metavar="POLICY")], options: Options = None
) -> None:
    """Train a policy as the shipped one was, and save it.

    \b
    encoder=text device=auto
    reward=FILE          a reward model, or shipped, as a further reward
    training.steps=2000  also training.seed=, training.rewards=[outcome,stages,contrast]
    """  # fmt: skip
    from sma.cli import conversations

    conversations.train_policy(policy, options or [])
