"""Cells to dates and times, and those to features."""

import re
from contextlib import suppress
from datetime import date, datetime, time
from typing import Any

import numpy as np
from dateutil import parser

from sma.data.own.numbers import is_missing, mostly
from sma.data.own.sheet import Cells, Sheet, as_text
from sma.storage.state import Array

_EPOCH = datetime(1970, 1, 1)
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_CLOCK = r"\d\d?:\d\d(:\d\d([.,]\d+)?)? ?([ap]m)? ?(z|[a-z]{3,4})? ?([-+]\d\d:?(\d\d)?)?"
_YEAR_LAST = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d)\b")
_DAYS = (
    r"[12]\d{3}[-/.]\d\d?[-/.]\d\d?",
    r"(19|20)\d\d[-/]\d\d",
    r"\d\d?[-/.]\d\d?[-/.][12]\d{3}|\d\d?/\d\d?/\d\d|\d\d\.\d\d\.\d\d|\d\d-\d\d-\d\d",
    rf"(\d\d?(st|nd|rd|th|\.)?[- ]?)?{_MONTH},?[- ]?(\d\d)?\d\d",
    rf"{_MONTH} \d\d?(st|nd|rd|th)?,? \d{{4}}",
)
# dateutil would make a date of nearly anything, so it gets only what has such a form.
_DATE = re.compile(
    rf"([a-z]{{3,9}},? )?({'|'.join(_DAYS)})((t|,? +){_CLOCK})?|{_CLOCK}", re.IGNORECASE
)


def holds_dates(cells: Cells) -> bool:
    return mostly(cells, lambda cell: _moment(cell, day_first=False) is not None, share=0.85)


def date_features(sheet: Sheet, name: str, earlier_day_first: bool | None) -> Array:
    """[n, 9]: days since 1970, then the place in the year, month, week and day on a circle each.

    A row with no date is NaN. The sheet is told if its dates show whether the day comes first.
    """
    cells = sheet.columns[name]
    day_first = _day_first(sheet, name, earlier_day_first)
    moments = [_moment(cell, day_first) for cell in cells]
    unread = [not moment and not is_missing(c) for moment, c in zip(moments, cells, strict=True)]
    sheet.note_values(name, np.flatnonzero(unread), "no dates, and are taken for gaps")
    times = np.array(moments, dtype="datetime64[us]")
    day = np.timedelta64(1, "D")
    days = (times - np.datetime64(_EPOCH)) / day
    turns = [
        (times - times.astype("datetime64[Y]")) / day / 366,
        (times - times.astype("datetime64[M]")) / day / 31,
        np.floor(days) / 7,
        days % 1,
    ]
    circles = [wave(2 * np.pi * turn) for turn in turns for wave in (np.cos, np.sin)]
    return np.column_stack([days, *circles])


def _day_first(sheet: Sheet, name: str, earlier: bool | None) -> bool:
    """Whether 03/04/2025 is in April: as the column's other dates show, or else earlier ones."""
    found = [
        _YEAR_LAST.match(cell.strip()) for cell in sheet.columns[name] if isinstance(cell, str)
    ]
    dates = [match for match in found if match]
    if not dates:
        return False
    if any(int(match[1]) > 12 for match in dates):
        sheet.day_first = True
    elif any(int(match[3]) > 12 for match in dates):
        sheet.day_first = False
    for known in (sheet.day_first, earlier):
        if known is not None:
            return known
    dotted = dates[0][2] == "."
    if not dotted:
        guess = f"{dates[0][0]!r} under {name!r} is read with the month first"
        sheet.warn(f"{guess}; if that is wrong, write the dates as 2025-12-31")
    return dotted


def _moment(cell: Any, day_first: bool) -> datetime | None:
    """As the local clock showed it. A time of day alone is taken to be on the first day of 1970."""
    if not isinstance(cell, str | date | time | np.datetime64):
        return None
    text = as_text(cell)
    if len(text) > 50 or not _DATE.fullmatch(text):
        return None
    with suppress(ValueError):
        return datetime.fromisoformat(text).replace(tzinfo=None)
    day_first = day_first and bool(_YEAR_LAST.match(text))
    with suppress(ValueError, OverflowError):
        return parser.parse(text, default=_EPOCH, dayfirst=day_first, ignoretz=True)
    return None
