"""Messages as chat APIs have them, checked, with the ids and metadata attached to them."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta, tzinfo
from functools import cache
from typing import Any

import numpy as np
from dateutil.parser import parse

from sma._utils.errors import SMAError, first_line, located, require
from sma._utils.limits import LONGEST_LABEL, LONGEST_ROW
from sma.data.messages.shapes import USER, as_fields, texts_by_role

Time = datetime | date | str | float

TIMES = ("time", "timestamp", "created_at", "datetime", "date")
# Beside ISO 8601: 2025/01/13, 13 JAN 2025 and JANUARY 13, 2025.
_UNAMBIGUOUS = re.compile(
    r"(\d{4}/\d\d?/\d\d?|\d\d? [A-Z]{3,9},? \d{4}|[A-Z]{3,9} \d\d?,? \d{4})"
    r"([T, ]+\d\d?:[\d:.]+ ?([AP]M)? ?(Z|UTC|GMT|[+-][\d:]+)?)?$"
)
# A date with dots has its day first, or its year. Its time may have dots too.
_UNDOTTED = {
    r"^(\d\d?)\. ?(0?[1-9]|1[012])\. ?(\d{4})\b\.?": r"\3/\2/\1",
    r"^(\d{4})\. ?(0?[1-9]|1[012])\. ?(\d\d?)(?!\d)\.?": r"\1/\2/\3",
    r"^(\d{4}/[\d/]+[T, ]+\d\d?)\.(\d\d)\.(\d\d)": r"\1:\2:\3",
    r"^(\d{4}/[\d/]+[T, ]+\d\d?)\.(\d\d)": r"\1:\2",
}
_MILLISECONDS = 1e11  # As seconds, this would be the year 5138.
_ODD_SPACES = re.compile("[\u00a0\u2000-\u200a\u202f\u205f]")  # They would hide a text's wording.
_LONGEST_NOTE = 4096
# As other stores spell them in a key: $or, rank__gte, "rank >=".
_OPERATOR = re.compile(
    r"(?:^\$|__)(?:and|or|not|eq|ne|gte?|lte?|n?in|i?contains|exists)$|^(?:AND|OR|NOT)$|[<>=]$"
)


@dataclass(frozen=True)
class Message:
    role: str
    content: str
    time: datetime
    name: str | None = None
    was_reply: bool = False  # Before it was put in a user's name.
    place: int = field(default=0, compare=False)  # Of what it came from, among those given.
    note: str = ""  # Its ids and metadata, as the JSON that is stored beside it.
    expires: float = 0  # In Unix seconds, or 0 for never.

    @property
    def is_reply(self) -> bool:
        return self.was_reply or self.role != USER

    @property
    def speaker(self) -> str:
        return json.dumps([self.role, self.name], ensure_ascii=False)


def checked_messages(
    given: Iterable[Any],
    places: list[str] | None = None,
    left_out: Counter[str] | None = None,
    usual: Mapping[str, Any] | None = None,
) -> list[Message | None]:
    """None stands for an instruction or an empty message. `places` name them in errors.

    A message with no time comes just after the one before it, or else now. One that has both a
    tool's result and a user's words gives two. `left_out` counts what is not kept, by its reason.
    `usual` has the `session`, `metadata` and `expires` of those that do not give their own.
    """
    left_out, usual = Counter() if left_out is None else left_out, usual or {}
    require(not isinstance(given, str | Mapping), "Give a list of messages, even for one.")
    messages: list[Message | None] = []
    time = datetime.now().astimezone()
    for number, fields in enumerate(map(as_fields, given)):
        with located(places[number] if places else f"Message {number}"):
            require(isinstance(fields, Mapping), "It needs a role and a content.")
            stamp = _first(*map(fields.get, TIMES))
            time = time + timedelta(microseconds=10) if stamp is None else as_time(stamp)
            texts, note = texts_by_role(fields, left_out), _note(fields, usual, left_out)
            expires = _expiry(_first(fields.get("expires"), usual.get("expires")), time)
            name = fields.get("name") or None
            for role, text in texts.items():
                named = name is None or (isinstance(name, str) and len(name) <= LONGEST_LABEL)
                require(named, f"Its name must be a text of up to {LONGEST_LABEL:,} characters.")
                require(len(text) <= LONGEST_ROW, f"It is longer than {LONGEST_ROW:,} characters.")
                content = _ODD_SPACES.sub(" ", text)
                messages.append(Message(role, content, time, name, False, number, note, expires))
            if not texts:
                messages.append(None)
    return messages


def _first(*values: Any) -> Any:
    """That is no gap, which in a table may be NaN."""
    return next((value for value in values if value == value and value not in (None, "")), None)


def _note(fields: Mapping[str, Any], usual: Mapping[str, Any], left_out: Counter[str]) -> str:
    session = _first(fields.get("session"), usual.get("session"))
    ids = {"message_id": _first(fields.get("id")), "session": session}
    tags: dict[str, Any] = {name: str(value) for name, value in ids.items() if value is not None}
    if not isinstance(metadata := _first(fields.get("metadata"), {}), Mapping):
        left_out["its metadata is not a dictionary"] += 1
        metadata = {}
    if metadata or usual.get("metadata"):
        tags["metadata"] = {**(usual.get("metadata") or {}), **metadata}
    note = _as_json(tags) if tags else ""
    require(len(note) <= _LONGEST_NOTE, f"Its ids and metadata are over {_LONGEST_NOTE:,} bytes.")
    return note


def _expiry(given: Time | timedelta | None, time: datetime) -> float:
    if given is None:
        return 0
    end = time + given if isinstance(given, timedelta) else as_time(given, day_end=True)
    return max(end.timestamp(), 1)


def as_time(value: Time, day_end: bool = False, zone: tzinfo = UTC) -> datetime:
    """From ISO 8601, or Unix seconds or milliseconds. A time with no zone is in `zone`.

    A date alone stands for its start, or with `day_end` for its last moment.
    """
    value = value.item() if isinstance(value, np.number) else value
    text = value.isoformat() if isinstance(value, date) else str(value).strip().upper()
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    try:
        if is_number or (text.replace(".", "", 1).isdecimal() and len(text) > len("YYYYMMDD")):
            number = float(text)
            return datetime.fromtimestamp(number / (1000 if number > _MILLISECONDS else 1), UTC)
        for pattern, undotted in _UNDOTTED.items() if "." in text[:5] else ():
            text = re.sub(pattern, undotted, text)
        time = parse(text) if _UNAMBIGUOUS.match(text) else datetime.fromisoformat(text)
        require(1 < time.year < 9999, "Its year is out of range.")
    except (ValueError, OverflowError, OSError) as error:
        example = "write it as 2025-06-01T14:30+02:00, or in Unix seconds"
        raise SMAError(f"The time {value!r} cannot be read: {example}.") from error
    if day_end and not re.search(r":|\dT\d", text):
        time += timedelta(days=1, microseconds=-1)
    return time if time.tzinfo else time.replace(tzinfo=zone)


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

    @cache
    def matches(note: str) -> bool:
        tags = tags_of(note)
        tags = tags.pop("metadata", {}) | tags
        for key, allowed in wanted.items():
            held = tags[key] if isinstance(tags.get(key), list) else [tags.get(key)]
            if not any(value in allowed for value in held):
                return False
        return True

    return matches


def _allowed_values(key: Any, given: Any) -> list[Any]:
    """As a note would hold them. What could never match is refused, or it would find nothing."""
    several = isinstance(given, Iterable) and not isinstance(given, str | Mapping)
    values = list(given) if several else [given]
    others = (value for value in values if not isinstance(value, str))
    tests = any(callable(x) or isinstance(x, Iterable | slice | re.Pattern) for x in others)
    require(
        isinstance(key, str) and not _OPERATOR.search(key) and not tests,
        f"where cannot take {key!r}: {given!r}. It has no operators or nesting: give each key a "
        'value or a list of values, as in {"session": "s1", "rank": [2, 3]}.',
    )
    if key in ("session", "message_id"):
        return [None if value is None else str(value) for value in values]
    numbers = [value.item() for value in values if isinstance(value, np.generic)]
    return list(json.loads(_as_json(values + numbers)))


def _as_json(value: Any) -> str:
    try:
        return json.dumps(value, separators=(",", ":"), default=str)
    except (TypeError, ValueError, RecursionError) as error:
        raise SMAError(f"Metadata must be what JSON can hold ({first_line(error)}).") from error
