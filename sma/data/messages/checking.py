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


TIMES = ("time", "timestamp", "created_at", "datetime", "date")
ODD_METADATA = "its metadata is not a dictionary"
# Beside ISO 8601: 2025/01/13, 13 JAN 2025 and JANUARY 13, 2025.
_UNAMBIGUOUS = re.compile(
    r"(\d{4}/\d\d?/\d\d?|\d\d? [A-Z]{3,9},? \d{4}|[A-Z]{3,9} \d\d?,? \d{4})"
    r"([T, ]+\d\d?:[\d:.]+ ?([AP]M)? ?(Z|UTC|GMT|[+-][\d:]+)?)?$"
)
# A date with dots has its day first, or its year. Its time may have dots too.
_DOTTED = re.compile(r"(\d\d?)\. ?(\d\d?)\. ?(\d{4})\b\.?|(\d{4})\. ?(\d\d?)\. ?(\d\d?)(?!\d)\.?")
_DOTTED_CLOCK = re.compile(r"^([T, ]+\d\d?)\.(\d\d)(?:\.(\d\d))?")
_MILLISECONDS = 1e11  # As seconds, this would be the year 5138.
_ODD_SPACES = re.compile("[\u00a0\u2000-\u200a\u202f\u205f]")

Time = datetime | date | str | float


@dataclass(frozen=True)
class Message:
    role: str
    content: str
    time: datetime
    name: str | None = None
    was_reply: bool = False  # Before it was put in a user's name.
    place: int = field(default=0, compare=False)  # Of what it came from, among those given.
    note: str = ""  # Its ids and metadata.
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
    left_out = Counter() if left_out is None else left_out
    require(not isinstance(given, str | Mapping), "Give a list of messages, even for one.")
    messages: list[Message | None] = []
    time = datetime.now().astimezone()
    for number, fields in enumerate(map(as_fields, given)):
        with located(places[number] if places else f"Message {number}"):
            require(isinstance(fields, Mapping), "It needs a role and a content.")
            stamp = _first(*map(fields.get, TIMES))
            time = time + timedelta(microseconds=10) if stamp is None else as_time(stamp)
            texts = texts_by_role(fields, left_out).items()
            name = fields.get("name") or None
            attached = {"place": number, **_attached(fields, usual or {}, time, left_out)}
            own: list[Message | None] = [_message(*each, name, time, attached) for each in texts]
            messages += own or [None]
    return messages


def _first(*values: Any) -> Any:
    """That is no gap, which in a table may be NaN."""
    return next((own for own in values if own is not None and own == own and own != ""), None)


def _attached(
    fields: Mapping[str, Any], usual: Mapping[str, Any], time: datetime, left_out: Counter[str]
) -> dict[str, Any]:
    session, expires = (_first(fields.get(key), usual.get(key)) for key in ("session", "expires"))
    if not isinstance(metadata := _first(fields.get("metadata"), {}), Mapping):
        left_out[ODD_METADATA] += 1
        metadata = {}
    note = as_note(_first(fields.get("id")), session, {**(usual.get("metadata") or {}), **metadata})
    if expires is None:
        return {"note": note}
    end = time + expires if isinstance(expires, timedelta) else as_time(expires, day_end=True)
    return {"note": note, "expires": max(end.timestamp(), 1)}


def _message(role: str, text: str, name: Any, time: datetime, attached: dict[str, Any]) -> Message:
    named = name is None or (isinstance(name, str) and len(name) <= LONGEST_LABEL)
    require(named, f"Its name must be a text of up to {LONGEST_LABEL:,} characters.")
    require(len(text) <= LONGEST_ROW, f"It is longer than {LONGEST_ROW:,} characters.")
    content = _ODD_SPACES.sub(" ", text)  # They would hide its wording.
    return Message(role, content, time, name, **attached)


def _undotted(text: str) -> str:
    """2025/05/21 07:30:00 for 21.05.2025 07.30."""
    if not (match := _DOTTED.match(text)):
        return text
    year, month, day = match.group(3, 2, 1) if match[1] else match.group(4, 5, 6)
    clock = _DOTTED_CLOCK.sub(lambda at: ":".join(at.groups("00")), text[match.end() :])
    return f"{date(int(year), int(month), int(day)):%Y/%m/%d}{clock}"


def as_time(value: Time, day_end: bool = False, zone: tzinfo = UTC) -> datetime:
    """From ISO 8601, or Unix seconds or milliseconds. A time with no zone is in `zone`.

    A date alone stands for its start, or with `day_end` for its last moment.
    """
    try:
        value = value.item() if isinstance(value, np.number) else value
        if isinstance(value, bool):
            raise TypeError
        if isinstance(value, str) and value.strip().replace(".", "", 1).isdecimal():
            value = float(value) if len(value.strip()) > len("YYYYMMDD") else value
        if isinstance(value, int | float):
            return datetime.fromtimestamp(value / (1000 if value > _MILLISECONDS else 1), UTC)
        text = value.isoformat() if isinstance(value, date) else _undotted(value.strip().upper())
        time = parse(text) if _UNAMBIGUOUS.match(text) else datetime.fromisoformat(text)
        time = time if time.tzinfo else time.replace(tzinfo=zone)
        if not 1 < time.year < 9999:
            raise ValueError
    except (ValueError, TypeError, AttributeError, OverflowError, OSError) as error:
        example = "write it as 2025-06-01T14:30+02:00, or in Unix seconds"
        raise SMAError(f"The time {value!r} cannot be read: {example}.") from error
    whole_day = day_end and not re.search(r":|\dT\d", text)
    return time + (timedelta(days=1, microseconds=-1) if whole_day else timedelta())
