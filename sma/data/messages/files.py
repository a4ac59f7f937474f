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
from sma.data.own.cells import numbers_in
from sma.data.own.formats import read_sheet
from sma.data.own.sheet import FileOptions, Sheet, listed

_BODIES = ("messages", "contents")  # Where a request to a chat API has its messages.
_DAY_ZERO, _DAY_NUMBERS = datetime(1899, 12, 30), (10_000, 100_000)  # From 1927 to 2173.
_YEAR_LAST = re.compile(r"\s*(\d\d?)[/-](\d\d?)[/-](\d{4})(?!\d)(.*)")
_EXPORTED = re.compile(r"(?:.*/)?conversations(?:-\d+)?\.json")  # A large export has several.


def read_messages(
    path: Path, encoding: str | None, say: Callable[[str], None]
) -> list[dict[str, Any]]:
    """The messages of a file, checked so that an error can name its place."""
    require(path.is_file(), f"There is no file at {path}.")
    if (exported := _read_export(path, say)) is not None:
        return _checked(path, exported)
    expected = {"role", "content", "time", "name", *_BODIES}
    sheet = read_sheet(path, expected, FileOptions(encoding=encoding))
    for key in _BODIES if len(sheet.rows) == 1 else ():
        if isinstance(body := sheet.columns.get(key, [None])[0], list):
            return _checked(path, body)
    names = sheet.columns.keys()
    usable = "role" in names and names & {"content", "parts"}
    require(usable, f"{path} needs role and content, and has {listed(names, 12)}.")
    for name in filter(names.__contains__, TIMES):
        _settle_times(sheet, name)
    for note in sheet.notes:
        say(f"{path}: {note}.")
    rows = sheet.objects()
    checked_messages(rows, [f"{path}, row {row}" for row in sheet.rows])
    return rows


def _checked(path: Path, messages: list[dict[str, Any]]) -> list[dict[str, Any]]:
    checked_messages(messages, [f"{path}, message {n + 1}" for n in range(len(messages))])
    return messages


def _settle_times(sheet: Sheet, name: str) -> None:
    """Rewrite the times that only their whole column can explain."""
    cells = sheet.columns[name] = list(sheet.columns[name])
    # Small numbers are likelier YYYYMMDD or a spreadsheet's days than Unix seconds in 1970.
    values = numbers_in(cells)
    dates = (values > 19e6) & (values < 1e8) & (values == np.floor(values))
    for row in np.flatnonzero(dates):
        cells[row] = str(int(values[row]))
    small = np.flatnonzero((np.abs(values) < 1e8) & ~dates)
    if len(small) and all(_DAY_NUMBERS[0] <= day < _DAY_NUMBERS[1] for day in values[small]):
        for row in small:
            cells[row] = _DAY_ZERO + timedelta(seconds=round(values[row] * 86_400))
        first = f"the first is {cells[small[0]]}"
        sheet.notes.append(f"read {name!r} as a spreadsheet's day numbers, so {first}")
    else:
        sheet.note("the times of", sheet.rows[small], "are Unix seconds, near 1970")

    # 01/02/2025 is read only if another date, such as 21/05/2025, shows how.
    matches = [_YEAR_LAST.match(str(cell)) for cell in cells]
    day_first = any(int(match[1]) > 12 for match in matches if match)
    month_first = any(int(match[2]) > 12 for match in matches if match)
    for place, match in enumerate(matches):
        if match and day_first != month_first:
            cells[place] = match.expand(r"\3/\2/\1\4" if day_first else r"\3/\1/\2\4")


def _read_export(path: Path, say: Callable[[str], None]) -> list[dict[str, Any]] | None:
    """The messages that each conversation shows, or None if the file is not ChatGPT's export."""
    messages, branched = [], 0
    try:
        if not (contents := _exported_files(path)):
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


def _exported_files(path: Path) -> list[bytes]:
    if is_zipfile(path):
        with ZipFile(path) as archive:
            return [archive.read(n) for n in sorted(archive.namelist()) if _EXPORTED.fullmatch(n)]
    with path.open("rb") as file:
        start = file.read(2**16).replace(b"\0", b"")  # In UTF-16 too.
    is_tree = re.search(rb'"mapping"\s*:\s*\{', start) and b'"author"' in start
    return [path.read_bytes()] if is_tree else []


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
