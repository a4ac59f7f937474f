"""What an agent may attach to a message: its own id, a session and metadata."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import Any

import numpy as np

from sma._utils.errors import SMAError, first_line, require

_LONGEST_NOTE = 4096
# As other stores spell them in a key: $or, rank__gte, "rank >=".
_OPERATOR = re.compile(
    r"(?:^\$|__)(?:and|or|not|eq|ne|gte?|lte?|n?in|i?contains|exists)$|^(?:AND|OR|NOT)$|[<>=]$"
)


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
    wanted = {key: _allowed_values(key, given) for key, given in where.items()}
    for key in wanted.keys() & {"session", "message_id"}:
        wanted[key] = [None if own is None else str(own) for own in wanted[key]]

    @cache
    def matches(note: str) -> bool:
        tags = tags_of(note)
        held = tags.pop("metadata", {}) | tags
        values = {k: own if isinstance(own := held.get(k), list) else [own] for k in wanted}
        return all(any(own in wanted[key] for own in values[key]) for key in wanted)

    return matches


def _allowed_values(key: Any, given: Any) -> list[Any]:
    """As a note would hold them. What could never match is refused, or it would find nothing."""
    several = isinstance(given, Iterable) and not isinstance(given, str | Mapping)
    values = list(given) if several else [given]
    understood = isinstance(key, str) and not _OPERATOR.search(key)
    require(
        understood and all(map(_is_single_value, values)),
        f"where cannot take {key!r}: {given!r}. It has no operators or nesting: give each key a "
        'value or a list of values, as in {"session": "s1", "rank": [2, 3]}.',
    )
    numbers = [value.item() for value in values if isinstance(value, np.generic)]
    return list(json.loads(_written(values + numbers)))


def _is_single_value(value: Any) -> bool:
    is_test = callable(value) or isinstance(value, slice | re.Pattern)
    return isinstance(value, str) or not (is_test or isinstance(value, Iterable))


def _written(value: Any) -> str:
    try:
        return json.dumps(value, separators=(",", ":"), default=str)
    except (TypeError, ValueError, RecursionError) as error:
        raise SMAError(f"Metadata must be what JSON can hold ({first_line(error)}).") from error
