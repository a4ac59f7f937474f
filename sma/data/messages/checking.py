"""Messages as OpenAI, Anthropic and Gemini shape them, checked, with their ids and metadata."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta, tzinfo
from functools import cache
from typing import Any

import numpy as np
from dateutil.parser import parse

from sma._utils.errors import SMAError, first_line, located, require
from sma._utils.limits import LONGEST_LABEL, LONGEST_ROW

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

# ChatGPT brackets a widget in private characters. That of an entity stands for its name.
_ENTITY = re.compile('\ue200(?:entity|product_entity)\ue202\\["[^"]*", ?"([^"]*)"[^\ue201]*\ue201')
_LINK = re.compile("\ue200(?:entity|link_title|url|video)\ue202([^\ue201\ue202]*)[^\ue201]*\ue201")
_CITATION = re.compile(
    " ?\ue200[^\ue200\ue201]*\ue201|[\ue200-\ue206]"
    r"| ?【(?:[\d:]+†|oaicite:)[^【】]*】| ?:contentReference\[oaicite:\d+\](?:\{index=\d+\})?"
)
_DATA_URL = re.compile(r"data:[\w/+.;=-]{0,100};base64,[\w+/-]*=*", re.ASCII)
_LONG_RUN = re.compile(r"(?:[\w+/-]{60,}+\r?\n){3,}[\w+/-]*=*|[\w+/-]{200,}=*", re.ASCII)
_OMITTED = "…"
_MEDIA_TYPES = ("mime_type", "mimeType", "media_type")

USER, ASSISTANT, TOOL = "user", "assistant", "tool"
# Why something is left out.
INSTRUCTION, EMPTY = "it is an instruction", "it is empty"
THOUGHT, NOT_TEXT = "it is a model's thinking", "a part of it is not text"
NO_MESSAGE = "it is an item of the API that is no message"

_ROLES = {
    **dict.fromkeys((USER, "human"), USER),
    **dict.fromkeys((ASSISTANT, "ai", "model", "function_call", "reasoning"), ASSISTANT),
    **dict.fromkeys((TOOL, "function", "function_call_output"), TOOL),
    **dict.fromkeys(("system", "developer"), INSTRUCTION),
}
_THOUGHTS = ("thinking", "redacted_thinking", "reasoning")


@dataclass(frozen=True)
class Message:
    role: str
    content: str
    time: datetime
    name: str | None
    is_reply: bool  # An assistant or a tool said it, even if it is later put in a user's name.
    undated: bool  # Its time is the clock's, or that of the turn which it became before.
    note: str  # Its ids and metadata, as the JSON that is stored beside it.
    expires: float  # In Unix seconds, or 0 for never.
    place: int = field(compare=False)  # Of what it came from, among those given.

    @property
    def speaker(self) -> str:
        return json.dumps([self.role, self.name], ensure_ascii=False)


def checked_messages(
    given: Iterable[Any],
    places: list[str] | None = None,
    left_out: Counter[str] | None = None,
    usual: Mapping[str, Any] | None = None,
) -> list[Message]:
    """Without instructions and empty messages. `places` name those given in errors.

    A message with no time comes just after the one before it, or else now. One that has both a
    tool's result and a user's words gives two. `left_out` counts what is not kept, by its reason.
    `usual` has the `session`, `metadata` and `expires` of those that do not give their own.
    """
    left_out, usual = Counter() if left_out is None else left_out, usual or {}
    require(not isinstance(given, str | Mapping), "Give a list of messages, even for one.")
    messages, time, undated = [], datetime.now().astimezone(), True
    for number, fields in enumerate(map(_as_fields, given)):
        with located(places[number] if places else f"Message {number}"):
            require(isinstance(fields, Mapping), "It needs a role and a content.")
            stamp = _first(*map(fields.get, TIMES))
            time = time + timedelta(microseconds=10) if stamp is None else as_time(stamp)
            undated &= stamp is None
            texts, note = _texts_by_role(fields, left_out), _note(fields, usual, left_out)
            expires = _expiry(_first(fields.get("expires"), usual.get("expires")), time)
            name = fields.get("name") or None
            for role, text in texts.items():
                named = name is None or (isinstance(name, str) and len(name) <= LONGEST_LABEL)
                require(named, f"Its name must be a text of up to {LONGEST_LABEL:,} characters.")
                require(len(text) <= LONGEST_ROW, f"It is longer than {LONGEST_ROW:,} characters.")
                said = role, _ODD_SPACES.sub(" ", text), time, name
                messages.append(Message(*said, role != USER, undated, note, expires, number))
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


def _as_fields(given: Any) -> Any:
    """The SDKs' objects are pydantic models."""
    return given.model_dump(exclude_none=True) if hasattr(given, "model_dump") else given


def _texts_by_role(fields: Mapping[str, Any], left_out: Counter[str]) -> dict[str, str]:
    """There are two if a user's message also carries a tool's result, which is not their word."""
    if _is_other_item(fields):
        left_out[NO_MESSAGE] += 1
        return {}
    named = fields.get("role") or fields.get("type") or (USER if "parts" in fields else None)
    role = _ROLES.get(str(named).strip().lower(), "")
    require(role, f"Its role is {fields.get('role')!r}, not user, assistant, tool or system.")
    if role == INSTRUCTION:
        left_out[INSTRUCTION] += 1
        return {}
    given = map(fields.get, ("content", "parts", "output", "refusal"))
    content = next((each for each in given if each is not None), None)
    require(content is not None or role != USER, "It has no content.")
    require(
        content is None or isinstance(content, list | tuple | str | int | float),
        "Its content must be a text or a list of parts.",
    )
    is_part = named in ("function_call", "reasoning")  # The Responses API lists these alone.
    old_call = {"function": fields["function_call"]} if fields.get("function_call") else None
    parts = [fields] if is_part else [content, fields.get("tool_calls"), old_call]
    said, before = dict[str, list[str]](), left_out.total()
    for speaker, piece in _pieces(parts, role, left_out):
        text = _written(piece, left_out) if speaker == TOOL else piece
        text = _LINK.sub(r"\1", _ENTITY.sub(r"\1", text))
        said.setdefault(speaker, []).append(_CITATION.sub("", text))
    texts = {who: "\n".join(pieces) for who, pieces in said.items() if "".join(pieces).strip()}
    if not texts and left_out.total() == before:
        left_out[EMPTY] += 1
    return texts


def _is_other_item(fields: Mapping[str, Any]) -> bool:
    """The Responses API has dozens of kinds, such as `web_search_call`, and keeps adding more."""
    given = {key for key, value in fields.items() if value is not None}
    if given == {"id"}:  # A reference to an item need not name its type.
        return True
    kind = str(fields.get("type") or "message").strip().lower()
    if kind == "message" or kind in _ROLES or given & {"content", "parts", "text"}:
        return False
    return "role" not in given or "tools" in given


def _pieces(part: Any, role: str, left_out: Counter[str]) -> Iterator[tuple[str, str]]:
    part = _as_fields(part)
    if isinstance(part, list | tuple):
        for each in part:
            yield from _pieces(each, role, left_out)
    elif not isinstance(part, Mapping):
        if part not in (None, ""):
            yield role, str(part)
    elif part.get("thought") or part.get("type") in _THOUGHTS:
        left_out[THOUGHT] += 1
    elif (text := part.get("text", part.get("refusal"))) is not None:
        yield from _pieces(text, role, left_out)
    elif part.get("type") == "tool_result":
        yield from _pieces(part.get("content"), TOOL, left_out)
    elif result := _as_fields(part.get("function_response") or part.get("functionResponse")):
        yield TOOL, _written(result, left_out)
    elif call := _call(part, left_out):
        yield role, call
    else:
        left_out[NOT_TEXT] += 1


def _call(part: Mapping[str, Any], left_out: Counter[str]) -> str | None:
    """A call of a tool, as in `weather({"city": "Oslo"})`."""
    inner = (part.get(key) for key in ("function", "function_call", "functionCall"))
    call = _as_fields(next(filter(None, inner), part))
    if not isinstance(call, Mapping) or not call.get("name"):
        return None
    keys = [key for key in ("arguments", "args", "input") if call.get(key) is not None]
    if not keys and call is part:
        return None
    return f"{call['name']}({_written(call[keys[0]], left_out) if keys else ''})"


def _written(value: Any, left_out: Counter[str]) -> str:
    kept = _without_files(value)
    if kept != value:
        left_out[NOT_TEXT] += 1
    return kept if isinstance(kept, str) else json.dumps(kept, ensure_ascii=False, default=str)


def _without_files(value: Any) -> Any:
    """A tool's arguments or result, with an ellipsis for each file that it holds."""
    if isinstance(value, bytes):
        return _OMITTED
    if isinstance(value, str):
        return _LONG_RUN.sub(_unless_base64, _DATA_URL.sub(_OMITTED, value))
    if isinstance(value, list):
        return [_without_files(each) for each in value]
    if not isinstance(value, Mapping):
        return value
    kept = {key: _without_files(each) for key, each in value.items()}
    media = str(next((value[key] for key in _MEDIA_TYPES if key in value), ""))
    if media and re.fullmatch(r"[\w+/=-]+", str(value.get("data", "")), re.ASCII):
        kept["data"] = _OMITTED
    return kept


def _unless_base64(run: re.Match[str]) -> str:
    """A rule of dashes, a long number or a path is no file."""
    mixed = re.search("[A-Z]", run[0]) and re.search(r"[a-z]", run[0])
    return _OMITTED if mixed else run[0]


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
