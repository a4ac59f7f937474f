"""ChatGPT's export: `conversations.json`, or the zip file that it comes in."""

import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile, is_zipfile

from sma._utils.errors import SMAError, first_line, plural

_MEMBER = re.compile(r"(?:.*/)?conversations(?:-\d+)?\.json")  # A large export has several.
_TREE = re.compile(rb'"mapping"\s*:\s*\{')


def read_export(path: Path, say: Callable[[str], None]) -> list[dict[str, Any]] | None:
    """The messages that each conversation shows, or None if the file is no such export."""
    messages, branched = [], 0
    try:
        if not (contents := _contents(path)):
            return None
        for loaded in map(json.loads, contents):
            for conversation in loaded if isinstance(loaded, list) else [loaded]:
                shown = list(_shown(conversation))
                messages += shown
                nodes = conversation["mapping"].values()
                branched += sum(bool(node.get("message")) for node in nodes) - len(shown)
    except (ValueError, LookupError, TypeError, AttributeError, BadZipFile) as error:
        cause = f"{type(error).__name__}: {first_line(error)}"
        raise SMAError(f"{path} is a damaged export of ChatGPT ({cause}).") from error
    if branched:
        say(f"{path}: left out {plural(branched, 'message')} that an edit or a retry replaced.")
    return messages


def _contents(path: Path) -> list[bytes]:
    if is_zipfile(path):
        with ZipFile(path) as archive:
            return [archive.read(n) for n in sorted(archive.namelist()) if _MEMBER.fullmatch(n)]
    with path.open("rb") as file:
        start = file.read(2**16).replace(b"\0", b"")  # In UTF-16 too.
    return [path.read_bytes()] if _TREE.search(start) and b'"author"' in start else []


def _shown(conversation: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """A conversation is a tree, of which the user sees the way to its `current_node`."""
    nodes, way = conversation["mapping"], dict[str, Any]()
    name = conversation.get("current_node") or next(reversed(nodes), "")
    while name in nodes and name not in way:
        way[name], name = nodes[name].get("message"), nodes[name].get("parent")
    time = conversation.get("create_time")
    for message in filter(None, reversed(way.values())):
        content, time = message["content"], message.get("create_time") or time
        hidden = (message.get("metadata") or {}).get("is_visually_hidden_from_conversation")
        thought = content.get("content_type") in ("thoughts", "reasoning_recap")
        yield {
            "role": "system" if hidden else message["author"]["role"],
            "content": content.get("parts") or [content | {"thought": thought}] * bool(content),
            "time": time,
            "id": message.get("id"),
            "session": conversation.get("conversation_id") or conversation.get("id"),
        }
