"""The commands on a conversation memory."""

import json
import os
import re
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, Typer

from sma._utils.errors import look_up, plural, require
from sma.cli import common
from sma.cli.common import File, Json, Memory, Options, read_keys, say, show, show_json, show_table

if TYPE_CHECKING:
    from sma.dialogue import ConversationMemory

app = Typer(name="dialogue", help="The long-term memory of an agent.", no_args_is_help=True)

User = Annotated[str, Option("--user", help="Whose memory.")]
Id = Annotated[str, Argument(metavar="ID")]
Ids = Annotated[list[str] | None, Option("--id", help="An item; may be repeated. By default, all.")]
Common = Annotated[bool, Option("--common", help="The memory that all users share.")]
Audience = Annotated[str, Option(help="Who will see it. The policy says what others may see.")]
Text = Annotated[str, Argument(metavar="TEXT")]
Off = Annotated[bool, Option("--off", help="Unpin.")]
Out = Annotated[Path | None, Option(help="A new file, instead of printing.")]
_MOST_IDS = 6


@dataclass
class _Data:
    encoding: str | None = None


_KEYS = common.OPENING | {"policy": str | None, "reward": str | None, "data": _Data}


def _open(
    path: Path, options: Options, user: str = "", reading: bool = False, creating: bool = False
) -> "ConversationMemory":
    """It warns of an unknown `user`. Even `reading` writes to the audit log, if it can."""
    from sma._utils.settings import fill
    from sma.dialogue import ConversationMemory
    from sma.dialogue.llm import LLMOptions
    from sma.dialogue.rules import DialogueSettings

    require(creating or path.exists(), f"{path} does not exist: `sma dialogue add` makes it.")
    for option in options or []:
        require(not re.fullmatch(r"c?[tfn]\d+", option), f"Name an item as --id {option}.")
    keys = read_keys(options, **_KEYS, llm=LLMOptions)
    settings, llm, _ = keys.pop("sma", {}), keys.pop("llm").built(), keys.pop("data")
    fill(DialogueSettings, settings, prefix="sma.")  # So that an error names the whole key.
    writable = os.access(path, os.W_OK) and os.access(path.resolve().parent, os.W_OK)
    keys |= {"read_only": reading and not writable, "key": os.environ.get("SMA_KEY")}
    memory = ConversationMemory(path, llm=llm, **keys, **settings)
    if user and user not in memory.users():
        say(f"{path} holds nothing for the user {user!r}.")
    return memory


@app.command()
def add(
    path: Memory,
    file: File,
    user: User,
    options: Options = None,
    shared: Common = False,
    anew: Annotated[bool, Option("--anew", help="Store even what was erased.")] = False,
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
    """
    from sma.data.messages.files import read_messages
    from sma.dialogue.core import ERASED
    from sma.dialogue.schema import turn_number

    messages = read_messages(file, read_keys(options, **_KEYS, llm=dict)["data"].encoding, say)
    with _open(path, options, creating=True) as memory:
        ids = memory.add(messages, user, common=shared, anew=anew)
        facts = memory.facts(user, common=shared)
    for reason, count in ids.left_out.items():
        advice = " --anew stores them." if reason == ERASED else ""
        say(f"{file}: left out {count:,}, as {reason}.{advice}")
    turns = sorted(set(filter(None, ids)), key=turn_number)
    numbers = f", as turns {turns[0]} to {turns[-1]}" if turns else ""
    show(f"The memory has {len(turns):,} of the {len(ids):,} messages{numbers}.")
    whose = "in common" if shared else f"for {user}"
    show(f"Facts and preferences that hold {whose}: {len(facts):,}.")


@app.command(context_settings=common.ANY_TEXT)
def recall(
    path: Memory,
    query: common.Query,
    user: User,
    options: Options = None,
    tokens: Annotated[int, Option(min=0, help="The most for the whole context.")] = 512,
    audience: Audience = "user",
    private: Annotated[bool, Option("--private", help="Leave out the common memory.")] = False,
    as_of: Annotated[str | None, Option(help="What held at this date or time.")] = None,
    history: Annotated[bool, Option("--history", help="Also what has ended.")] = False,
    as_json: Json = False,
) -> None:
    """Print the context for a query: facts, preferences and turns, with their dates."""
    from sma.dialogue.privacy import plain, read_policy

    how: dict[str, Any] = {"private": private, "as_of": as_of, "history": history}
    with _open(path, options, user, reading=True) as memory:
        items = list(memory.recall(query, user, tokens=tokens, audience=audience, **how))
        if not read_policy(memory.privacy()).opens_to(plain(audience, "An audience")):
            say(f"The policy shows {audience!r} nothing: `sma dialogue privacy --set` can open it.")
    if as_json:
        show_json(items)
    elif items:
        show("\n".join(map(str, items)))


@app.command()
def serve(
    path: Memory,
    user: User,
    options: Options = None,
    audience: Audience = "user",
    changes: Annotated[
        bool, Option("--allow-changes", help="Let another audience add, correct and erase.")
    ] = False,
) -> None:
    """Serve one user's memory to an MCP host, over standard input and output."""
    from sma.integrations.mcp import memory_server

    require(user and audience.strip(), "Neither --user nor --audience may be empty.")
    # A host waits only seconds for the handshake, so the first tool to be called opens the memory.
    closing, loading = ExitStack(), Lock()
    load = cache(lambda: closing.enter_context(_open(path, options, creating=True)))

    def memory() -> "ConversationMemory":
        with loading:  # Tools are called side by side.
            return load()

    with closing:
        memory_server(memory, user, audience, allow_changes=changes).run()


@app.command("list")
def list_items(
    path: Memory, user: User, options: Options = None, shared: Common = False, as_json: Json = False
) -> None:
    """Print a user's facts, turns and narratives, with their ids."""
    with _open(path, options, "" if shared else user, reading=True) as memory:
        items = memory.facts(user, history=True, common=shared) + memory.turns(user, common=shared)
        narratives = [] if shared else memory.narratives(user)
    if as_json:
        show_json([*items, *narratives])
        return
    for item in items:
        notes = [item.kind, *item.sensitive, *(["pinned"] if item.pinned else [])]
        show(f"{item.id:<6} {', '.join(notes):<18} {item}")
    for narrative in narratives:
        show(f"{narrative.id:<6} {'narrative':<18} {narrative}")


@app.command()
def view(path: Memory, item: Id, user: User, options: Options = None) -> None:
    """Print all that is held of one item, as JSON."""
    with _open(path, options, reading=True) as memory:
        show_json(memory.view(user, item))


@app.command(context_settings=common.ANY_TEXT)
def edit(path: Memory, item: Id, text: Text, user: User, options: Options = None) -> None:
    """Give a fact or a turn a new text."""
    with _open(path, options) as memory:
        memory.edit(user, item, text)
    show(f"Edited {item}.")


@app.command()
def pin(
    path: Memory, user: User, options: Options = None, ids: Ids = None, off: Off = False
) -> None:
    """Keep items from being forgotten for want of room."""
    with _open(path, options) as memory:
        require(user in memory.users(), f"{path} holds nothing for the user {user!r}.")
        memory.pin(user, ids, pinned=not off)
    what = ", ".join(ids) if ids else f"all that is held of {user}"
    show(f"Unpinned {what}." if off else f"Pinned {what}.")


@app.command()
def export(
    path: Memory, user: User, options: Options = None, ids: Ids = None, out: Out = None
) -> None:
    """Give all that is held of a user, as JSON."""
    from sma._utils.files import remove_abandoned, write_atomically

    if out:
        remove_abandoned(out)
        require(not out.exists(), f"{out} exists: name a new file.")
    with _open(path, options, user, reading=True) as memory:
        content = json.dumps(memory.export(user, ids), indent=1)
    if out:
        write_atomically(out, content + "\n")
    show(f"Wrote {out}." if out else content)


@app.command()
def erase(path: Memory, user: User, options: Options = None, ids: Ids = None) -> None:
    """Erase a whole user, or with --id some of their items, for good."""
    with _open(path, options) as memory:
        known = user in memory.users() or memory.audit(user)
        memory.erase(user, ids or ...)
    require(known, f"{path} holds nothing for the user {user!r}.")
    show(f"Erased {', '.join(ids)}." if ids else f"Erased all that is held of {user}.")


@app.command()
def consent(
    path: Memory,
    user: User,
    options: Options = None,
    give: Annotated[list[str] | None, Option(help="A category, such as health.")] = None,
    withdraw: Annotated[list[str] | None, Option(help="Erases what needed it.")] = None,
) -> None:
    """Show or record what a user consents to have stored."""
    decisions = dict.fromkeys(give or [], True) | dict.fromkeys(withdraw or [], False)
    with _open(path, options, "" if give else user, not decisions, creating=bool(give)) as memory:
        policy = memory.privacy()["categories"]
        rules = {name: look_up("category", name.strip().casefold(), policy) for name in decisions}
        for category, given in decisions.items():
            memory.consent(user, category, given=given)
            if (store := rules[category]["store"]) != "consent":
                say(f"This changes nothing that is stored: the policy has {category} as {store}.")
        show(f"{user} consents to: {', '.join(memory.consents(user)) or 'nothing'}.")


@app.command()
def privacy(
    path: Memory,
    options: Options = None,
    policy: Annotated[Path | None, Option("--set", help="A policy in YAML.")] = None,
    erase: Annotated[bool, Option("--erase", help="Let it erase what it forbids.")] = False,
) -> None:
    """Show or replace the file's privacy policy."""
    import yaml

    for option in options or []:
        require("=" in option, f"To make {option} the policy, give --set {option}.")
    require(policy or not erase, "--erase goes with --set POLICY.")
    with _open(path, options, reading=not policy, creating=bool(policy)) as memory:
        if policy:
            memory.set_privacy(policy, erase=erase)
        print(yaml.safe_dump(memory.privacy(), sort_keys=False, default_flow_style=None), end="")


@app.command()
def expire(path: Memory, options: Options = None) -> None:
    """Erase what is older than the privacy policy allows."""
    with _open(path, options) as memory:
        show(f"Erased {plural(memory.expire(), 'expired item')}.")


@app.command()
def audit(
    path: Memory,
    options: Options = None,
    user: Annotated[str | None, Option(help="By default, everyone.")] = None,
    since: Annotated[str | None, Option(help="A date or time.")] = None,
    as_json: Json = False,
) -> None:
    """Print what was stored, changed, recalled and erased, and why."""
    with _open(path, options, reading=True) as memory:
        events = memory.audit(user, since=since)
    if as_json:
        show_json(events)
        return
    rows = []
    for event in events:
        rest = len(event.items) - _MOST_IDS
        ids = " ".join(event.items[:_MOST_IDS]) + (f" and {rest:,} more" if rest > 0 else "")
        rows.append([f"{event.time:%F %T}", event.user, event.action, ids, event.reason])
    show_table("Audit log", ["Time, UTC", "User", "Action", "Items", "Why"], rows)
