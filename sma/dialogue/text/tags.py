"""What an agent may attach to a message: its own id, a session and metadata."""

import json
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from sma._utils.errors import SMAError, first_line, require

_LONGEST_NOTE = 4096


def as_note(message_id: Any, session: Any, metadata: Mapping[str, Any] | None) -> str:
    """The JSON that is stored beside a turn and its statements, or "" if there is nothing."""
    ids = {"message_id": message_id, "session": session}
    tags: dict[str, Any] = {name: str(own) for name, own in ids.items() if own is not None}
    tags |= {"metadata": metadata} if metadata else {}
    note = _written(tags) if tags else ""
    require(len(note) <= _LONGEST_NOTE, f"Its ids and metadata are over {_LONGEST_NOTE:,} bytes.")
    return note


def tags_of(note: str) -> dict[str, Any]:
    """As the fields of an `Item`."""
    return dict(json.loads(note or "{}"))


def ids_in(note: str) -> tuple[str | None, str | None]:
    tags = tags_of(note)
    return tags.get("session"), tags.get("message_id")


def matcher(where: Mapping[str, Any]) -> Callable[[str], bool]:
    """A function that says whether a note has one of the values asked for, under every key."""
    require(isinstance(where, Mapping), 'Give where as a dictionary, such as {"session": "s1"}.')
    wanted = {
        key: json.loads(_written(list(own) if isinstance(own, list | tuple | set) else [own]))
        for key, own in where.items()
    }
    for key in wanted.keys() & {"session", "message_id"}:
        wanted[key] = [None if own is None else str(own) for own in wanted[key]]

    @cache
    def matches(note: str) -> bool:
        tags = tags_of(note)
        held = tags.pop("metadata", {}) | tags
        values = {k: own if isinstance(own := held.get(k), list) else [own] for k in wanted}
        return all(any(own in wanted[key] for own in values[key]) for key in wanted)

    return matches


def _written(value: Any) -> str:
    try:
        return json.dumps(value, separators=(",", ":"), default=str)
    except (TypeError, ValueError, RecursionError) as error:
        raise SMAError(f"Metadata must be what JSON can hold ({first_line(error)}).") from error
