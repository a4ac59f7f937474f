"""The days that a text speaks of: "yesterday", "two weeks ago", "in May 2023"."""

import re
from contextlib import suppress
from datetime import date, timedelta
from typing import NamedTuple

from dateutil.relativedelta import relativedelta

_LONG_AGO = 300  # Days. People often tell of a change some months late.
_DAYS = {
    "the day before yesterday": -2, "yesterday": -1, "last night": -1, "today": 0, "tonight": 0,
    "this morning": 0, "tomorrow": 1, "the day after tomorrow": 2,
    "前天": -2, "昨天": -1, "今天": 0, "明天": 1, "后天": 2,
}  # fmt: skip
_COUNTS = {"a": 1, "an": 1, "a couple of": 2} | {
    word: number
    for number, word in enumerate("one two three four five six seven eight nine ten".split(), 1)  # noqa: SIM905
}
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)
_COUNT, _UNIT = rf"\d{{1,3}}|{'|'.join(_COUNTS)}", "day|week|month|year"
_RELATIVE = re.compile(
    rf"(?<![a-z0-9])(?:(?P<day>{'|'.join(_DAYS)})"
    rf"|(?P<ago>{_COUNT}) (?P<past>{_UNIT})s? ago|in (?P<within>{_COUNT}) (?P<future>{_UNIT})s?"
    rf"|(?<!the )(?P<step>last|this|next) (?P<unit>weekend|week|month|year|{'|'.join(_WEEKDAYS)})"
    r")(?![a-z])|(?P<unspaced>[前昨今明后]天)",
    re.ASCII | re.IGNORECASE,
)
_TIMELY = re.compile("day|week|month|year|night|morning|morrow|天")  # A far quicker search.
_YEAR = re.compile(r"\d{4}")
_ABSOLUTE = re.compile(
    rf"\b(?:(?P<before>\d\d?)(?:st|nd|rd|th)? (?:of )?)?(?P<month>{'|'.join(_MONTHS).title()})\b"
    r"(?: (?P<after>\d\d?)(?:st|nd|rd|th)?\b)?(?:,? ?(?P<year>\d{4})\b)?"
    r"|\b(?P<iso>\d{4}-\d\d-\d\d)\b|\b(?:[Ii]n|of|during|since) (?P<alone>(?:19|20)\d\d)\b"
)


class Span(NamedTuple):
    """What `words` mean: the days from `first` to `last`."""

    words: str
    first: date
    last: date

    def __str__(self) -> str:
        days = self.first if self.first == self.last else f"{self.first} to {self.last}"
        return f"{self.words} = {days}"


def relative_dates(text: str, today: date) -> list[Span]:
    """Weeks start on Monday. "Last Friday" is the latest before today, "next" the first after."""
    spans = []
    for match in _RELATIVE.finditer(text) if _TIMELY.search(text.lower()) else ():
        parts = {name: part.lower() for name, part in match.groupdict().items() if part}
        with suppress(ValueError, OverflowError):  # Beyond the calendar.
            spans.append(Span(match[0], *_resolve(parts, today)))
    return spans


def _resolve(parts: dict[str, str], today: date) -> tuple[date, date]:
    if name := parts.get("day") or parts.get("unspaced"):
        return _period("day", today, _DAYS[name])
    if count := parts.get("ago") or parts.get("within"):
        steps = (_COUNTS.get(count) or int(count)) * (-1 if "ago" in parts else 1)
        return _period(parts.get("past") or parts["future"], today, steps)
    unit, step = parts["unit"], ("last", "this", "next").index(parts["step"]) - 1
    if unit == "weekend":
        sunday = _period("week", today, step)[1]
        return sunday - timedelta(1), sunday
    if unit in _WEEKDAYS:
        ahead = _WEEKDAYS.index(unit) - today.weekday()
        return _period("day", today, step * (step * ahead % 7 or 7) if step else ahead)
    return _period(unit, today, step)


def _period(unit: str, today: date, steps: int) -> tuple[date, date]:
    length = relativedelta(**{f"{unit}s": 1})  # type: ignore[arg-type]
    first = {
        "day": today,
        "week": today - timedelta(today.weekday()),
        "month": today.replace(day=1),
        "year": today.replace(month=1, day=1),
    }[unit] + steps * length
    return first, first + length - timedelta(1)


def absolute_dates(text: str, today: date) -> list[Span]:
    """A month with no year is the latest that has begun."""
    spans = []
    for match in _ABSOLUTE.finditer(text):
        with suppress(ValueError, OverflowError):  # Such as 31 June, or 9999-12-31.
            if match["iso"]:
                spans.append(Span(match[0], *_period("day", date.fromisoformat(match["iso"]), 0)))
            elif match["alone"]:
                spans.append(Span(match[0], *_period("year", date(int(match["alone"]), 1, 1), 0)))
            elif match[0] != "May" or match.start():
                month = _MONTHS.index(match["month"].lower()) + 1
                year = int(match["year"] or today.year - (month > today.month))
                day = int(match["before"] or match["after"] or 0)
                first = date(year, month, day or 1)
                spans.append(Span(match[0], *_period("day" if day else "month", first, 0)))
    return spans


def happened(claim: str, said: date) -> Span | None:
    """The past days that a claim speaks of. A month with no year may as well be a future one."""
    dated = absolute_dates(claim, said) if _YEAR.search(claim) else []
    dated = [span for span in dated if _YEAR.search(span.words)]
    return next((span for span in dated + relative_dates(claim, said) if span.last < said), None)


def is_older_news(claim: str, said: date, other: str, other_said: date) -> bool:
    """Such as "I moved to Lyon in 2019", however long after "I live in Paris" it is said."""
    span = happened(claim, said)
    if not span or (other_said - span.last).days <= _LONG_AGO:
        return False
    return "since" not in claim.lower() and not happened(other, other_said)
