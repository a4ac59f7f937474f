"""Files of messages: any table, a request to a chat API, or ChatGPT's export."""

import json
import re
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile, is_zipfile

import numpy as np

from sma._utils.errors import SMAError, first_line, plural, require
from sma.data.messages.checking import TIMES, checked_messages
from sma.data.own import FileOptions
from sma.data.own.formats import read_sheet
from sma.data.own.numbers import numbers_in
from sma.data.own.sheet import Sheet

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


_BODIES = ("messages", "contents")  # Where a request to a chat API has its messages.
_DAY_ZERO, _DAY_NUMBERS = datetime(1899, 12, 30), (10_000, 100_000)  # From 1927 to 2173.
_YEAR_LAST = re.compile(r"\s*(\d\d?)[/-](\d\d?)[/-](\d{4})(?!\d)(.*)")


def read_messages(
    path: Path, encoding: str | None, say: Callable[[str], None]
) -> list[dict[str, Any]]:
    """The rows of a file in any tabular format, checked so that an error can name its row."""
    require(path.is_file(), f"There is no file at {path}.")
    if (exported := read_export(path, say)) is not None:
        return _checked(path, exported)
    expected = {"role", "content", "time", "name", *_BODIES}
    sheet = read_sheet(path, expected, FileOptions(encoding=encoding))
    for key in _BODIES if len(sheet.rows) == 1 else ():
        if isinstance(listed := sheet.columns.get(key, [0])[0], list):
            return _checked(path, listed)
    found = ", ".join(map(repr, list(sheet.columns)[:12]))
    require(
        "role" in sheet.columns and sheet.columns.keys() & {"content", "parts"},
        f"{path} needs role and content, and has {found}.",
    )
    for name in TIMES:
        if name in sheet.columns:
            _read_small_numbers(sheet, name)
            _settle_day_and_month(sheet, name)
    for note in sheet.notes:
        say(f"{path}: {note}.")
    rows = sheet.objects()
    checked_messages(rows, [f"{path}, row {row}" for row in sheet.rows])
    return rows


def _checked(path: Path, listed: list[dict[str, Any]]) -> list[dict[str, Any]]:
    checked_messages(listed, [f"{path}, message {n + 1}" for n in range(len(listed))])
    return listed


def _read_small_numbers(sheet: Sheet, name: str) -> None:
    """As Unix seconds they would be in 1970. A spreadsheet's days or YYYYMMDD are likelier."""
    cells = sheet.columns[name] = list(sheet.columns[name])
    values = numbers_in(cells)
    small = np.abs(values) < 1e8
    dates = small & (values > 19e6) & (values == np.floor(values))
    days = (_DAY_NUMBERS[0] <= values) & (values < _DAY_NUMBERS[1])
    days &= (days == (small & ~dates)).all()  # Seconds from 0 pass through that range too.
    for row in np.flatnonzero(dates):
        cells[row] = str(int(values[row]))
    for row in np.flatnonzero(days):
        cells[row] = _DAY_ZERO + timedelta(seconds=round(values[row] * 86_400))
    if days.any():
        first = f"the first is {cells[days.argmax()]}"
        sheet.notes.append(f"read {name!r} as a spreadsheet's day numbers, so {first}")
    sheet.note("the times of", sheet.rows[small & ~dates & ~days], "are Unix seconds, near 1970")


def _settle_day_and_month(sheet: Sheet, name: str) -> None:
    """01/02/2025 is read only if another date of its column, such as 21/05/2025, shows how."""
    cells = sheet.columns[name] = list(sheet.columns[name])
    matches = {row: _YEAR_LAST.match(str(cell)) for row, cell in enumerate(cells)}
    dates = {row: match.groups() for row, match in matches.items() if match}
    day_first = any(int(first) > 12 for first, *_ in dates.values())
    month_first = any(int(second) > 12 for _, second, *_ in dates.values())
    if day_first == month_first:
        return
    for row, (first, second, year, clock) in dates.items():
        month, day = (second, first) if day_first else (first, second)
        cells[row] = f"{year}/{month}/{day}{clock}"
