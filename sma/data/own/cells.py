"""Cells to features: numbers, vectors, dates, and the hashed signs of categories and codes."""

import hashlib
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import date, datetime, time
from decimal import Decimal
from functools import cache
from typing import Any, TypeGuard

import numpy as np
from dateutil import parser

from sma._utils.limits import WIDEST_VECTOR
from sma.data.own.sheet import Cells, Sheet, as_text
from sma.encoders.layout import CATEGORY_WIDTH, CODE_WIDTH, Layout
from sma.storage.state import Array

_MISSING = {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "?", "-", "\u2013", "\u2014"}
_MISSING |= {"#div/0!", "#value!", "#ref!", "#num!", "#name?"}  # A spreadsheet's errors.
_SAMPLE = 200
_PLAIN_NUMBER = re.compile(r"-?\d+(\.\d+)?(e[-+]?\d+)?", re.ASCII)
_WRITTEN = r"([-+]?)(?=[D]?\d)([1-9]\d{0,2}(?:[T '\u2019]\d{3})+|\d+)?(?:[D](\d*))?([eE][-+]?\d+)?"
# By the decimal mark D. The other one, T, may stand between thousands.
_NUMBERS = {d: re.compile(_WRITTEN.replace("D", d).replace("T", t)) for d, t in (".,", ",.")}
_NUMPY_NUMBER = re.compile(r"np\.\w+\((.*?)\)")  # As NumPy prints a number in a list.
_DECIMAL = re.compile(r"\+?(-?)0*(\d+?)(?:\.(\d*?)0*|,(\d{1,2}?)0?|,0{4,})?")
_LONGEST_CODE = 1000  # Characters that count.
_LARGEST = 1e15  # Beyond it, a cell such as 12e300 is no number but a code.

_EPOCH = datetime(1970, 1, 1)
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_CLOCK = r"\d\d?:\d\d(:\d\d([.,]\d+)?)? ?([ap]m)? ?(z|[a-z]{3,4})? ?([-+]\d\d:?(\d\d)?)?"
_DAYS = (
    r"[12]\d{3}[-/.]\d\d?[-/.]\d\d?|(19|20)\d\d[-/]\d\d",
    r"\d\d?[-/.]\d\d?[-/.][12]\d{3}|\d\d?/\d\d?/\d\d|\d\d\.\d\d\.\d\d|\d\d-\d\d-\d\d",
    rf"(\d\d?(st|nd|rd|th|\.)?[- ]?)?{_MONTH},?[- ]?(\d\d)?\d\d",
    rf"{_MONTH} \d\d?(st|nd|rd|th)?,? \d{{4}}",
)
# dateutil would make a date of nearly anything, so it gets only what has such a form.
_DATE = re.compile(rf"(?i)([a-z]{{3,9}},? )?({'|'.join(_DAYS)})((t|,? +){_CLOCK})?|{_CLOCK}")
_YEAR_LAST = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d)\b")


def is_missing(cell: Any) -> bool:
    if isinstance(cell, str):
        return cell.strip().lower() in _MISSING
    return cell is None or (isinstance(cell, float | np.floating) and bool(np.isnan(cell)))


def is_numeric(cells: Cells) -> TypeGuard[Array]:
    return isinstance(cells, np.ndarray) and cells.dtype.kind in "biuf"


def is_number(cell: Any) -> bool:
    return any(abs(_number(cell, mark)) < np.inf for mark in ".,")


def is_vector(cell: Any) -> bool:
    if isinstance(cell, str):
        return bool(re.fullmatch(r"\[[-+\s,;.\deEnaif]+\]", _NUMPY_NUMBER.sub(r"\1", cell.strip())))
    return len(_vector(cell)) > 0


def mostly(cells: Cells, test: Callable[[Any], object], share: float = 0.5) -> bool:
    """Whether over that share of the filled cells pass, so that a stray one changes nothing."""
    sample = cells[:: len(cells) // _SAMPLE + 1]
    if any(map(is_missing, sample)):
        present = [cell for cell in cells if not is_missing(cell)]
        sample = present[:: len(present) // _SAMPLE + 1]
    return sum(bool(test(cell)) for cell in sample) > share * len(sample)


def numbers_in(cells: Cells, marks: str = ".,") -> Array:
    """Each cell under the first decimal mark that reads it: NaN for a gap, infinity for a word."""
    if is_numeric(cells) and cells.ndim == 1:
        return cells.astype(np.float64)
    with suppress(TypeError, ValueError):  # NumPy reads most columns at once, but also 2024_01.
        if not re.search("_" if marks[0] == "." else "[_.]", "".join(cells)):
            return np.array(cells, dtype=np.float64)
    values = np.array([_number(cell, marks[0]) for cell in cells], dtype=np.float64)
    for mark in marks[1:]:
        unread = np.flatnonzero(np.isinf(values))
        values[unread] = [_number(cells[row], mark) for row in unread]
    return values


def words_among(cells: Cells) -> list[int]:
    """The positions of the cells that are neither numbers nor gaps."""
    return [] if is_numeric(cells) else np.flatnonzero(np.isinf(numbers_in(cells))).tolist()


def number_features(sheet: Sheet, names: list[str], given: str | None, known: str | None) -> Array:
    """[n, len(names)], with NaN for a gap. The sheet gets the decimal mark that they show.

    Unless a mark is `given`, a column that reads both ways, as 1,234 does, follows the file's
    other columns, or else the mark that is `known` from an earlier file.
    """
    shown = {}
    for name in names:
        readings = _marked_numbers(sheet.columns[name])
        shown[name] = given or next((marks[0] for _, marks in readings if len(marks) == 1), None)
    marks = set(shown.values()) - {None}
    sheet.decimal = marks.pop() if len(marks) == 1 else None
    features = np.zeros((len(sheet.rows), len(names)))
    for place, name in enumerate(names):
        mark = shown[name] or sheet.decimal or _likely_mark(sheet, name, known)
        features[:, place] = numbers_in(sheet.columns[name], mark)
        for row in np.flatnonzero(np.isinf(features[:, place])):
            cause = f"{_cell(sheet, name, row)} is not a finite number"
            raise sheet.error(row, f"{cause}; mend it, or choose others with data.columns=")
    return features


def _marked_numbers(cells: Cells) -> Iterator[tuple[int, list[str]]]:
    """The position of each text with a point or a comma, and the decimal marks that read it."""
    for row, cell in enumerate([] if is_numeric(cells) else cells):
        if isinstance(cell, str) and ("." in cell or "," in cell):
            yield row, [mark for mark in ".," if abs(_number(cell, mark)) < np.inf]


def _likely_mark(sheet: Sheet, name: str, known: str | None) -> str:
    """For a column that shows none. Files with semicolons come from where commas are usual."""
    row = next((row for row, marks in _marked_numbers(sheet.columns[name]) if marks), None)
    if row is None:
        return "."
    cell, shown = sheet.columns[name][row], _cell(sheet, name, row)
    if known:
        read = f"{shown} is read as {_number(cell, known):g}"
        sheet.notes.append(f"{read}, as in the data learned; if not, give data.decimal=")
        return known
    if ("," in cell) != (sheet.delimiter == ";"):
        advice = "give data.decimal=comma or data.decimal=point"
        raise sheet.error(row, f"{shown} may have decimals or thousands; {advice}")
    if "," in cell:
        sheet.decimal = ","
    return sheet.decimal or "."


def _number(cell: Any, mark: str) -> float:
    if mark == "." and isinstance(cell, str) and _PLAIN_NUMBER.fullmatch(cell):
        return float(cell)
    if is_missing(cell):
        return np.nan
    if isinstance(cell, int | float | np.integer | np.floating | np.bool_ | Decimal):
        return np.inf if isinstance(cell, int) and abs(cell) > 1e300 else float(cell)
    text = unicodedata.normalize("NFKC", cell) if isinstance(cell, str) else ""
    text = re.sub(r"[$€£¥%]", "", text).replace("\u2212", "-").strip().replace("- ", "-")
    if text[:1] + text[-1:] == "()":  # As accountants write a negative.
        text = "-" + text[1:-1]
    if text.lower() in ("true", "false"):
        return float(text.lower() == "true")
    if not (match := _NUMBERS[mark].fullmatch(text)):
        return np.inf
    sign, whole, fraction, power = match.groups("")
    digits = re.sub(r"\D", "", whole)
    return float(f"{sign}0{digits}.{fraction}{power}")


def _cell(sheet: Sheet, name: str, row: int | np.integer) -> str:
    text = str(sheet.columns[name][row])
    return f"{text[:40] + '...' * (len(text) > 40)!r} under {name!r}"


def vectors(sheet: Sheet, name: str, width: int | None = None) -> Array:
    """[n, width], with a row of NaN where there is none. The first sets an unknown `width`."""
    cells = sheet.columns[name]
    if sheet.sparse and width and is_numeric(cells):
        beyond = sheet.rows[cells[:, width:].any(axis=1)]
        sheet.note("left out features of", beyond, "that are beyond those learned")
        cells = np.pad(cells[:, :width], ((0, 0), (0, max(width - cells.shape[1], 0))))
    stacked = is_numeric(cells) and cells.ndim == 2 and width in (None, cells.shape[1])
    features = np.asarray(cells) if stacked else _stack(sheet, name, width)
    for row in np.flatnonzero(np.isinf(features).any(axis=1)):
        raise sheet.error(row, f"the vector under {name!r} is not finite")
    return features.astype(np.promote_types(features.dtype, np.float32), copy=False)


def _stack(sheet: Sheet, name: str, width: int | None) -> Array:
    cells = sheet.columns[name]
    present = {row: _vector(cell) for row, cell in enumerate(cells) if not is_missing(cell)}
    for row, vector in present.items():
        width = width or min(len(vector), WIDEST_VECTOR)
        if not len(vector):
            fault = "was cut short" if "..." in str(cells[row]) else "is not a list of numbers"
            raise sheet.error(row, f"{_cell(sheet, name, row)} {fault}")
        if len(vector) != width:
            wanted = f"{width:,}" + ", which is the limit" * (width == WIDEST_VECTOR)
            raise sheet.error(row, f"{name!r} has {len(vector):,} numbers, not {wanted}")
    features = np.full((len(cells), width or 1), np.nan, dtype=np.float32)
    with np.errstate(over="ignore"):
        for row, vector in present.items():
            features[row] = vector
    return features


@cache
def _number_pattern(mark: str) -> re.Pattern[str]:
    thousands = "[" + ("," if mark == "." else ".") + " '\u2019]"
    whole = rf"[1-9]\d{{0,2}}(?:{thousands}\d{{3}})+|\d+"
    return re.compile(rf"([-+]?)(?=[{mark}]?\d)({whole})?(?:[{mark}](\d*))?([eE][-+]?\d+)?")


def _vector(cell: Any) -> Array:
    """From a list, or from one printed between brackets. Anything else gives an empty one."""
    if isinstance(cell, str) and cell.strip()[:1] + cell.strip()[-1:] == "[]":
        inner = _NUMPY_NUMBER.sub(r"\1", cell.strip()[1:-1])
        cell = inner.split("," if "," in inner else None)
    if isinstance(cell, list | np.ndarray):
        with suppress(TypeError, ValueError, OverflowError):
            return np.asarray(cell, dtype=np.float64).ravel()
    return np.zeros(0)


def date_features(sheet: Sheet, name: str, known_day_first: bool | None) -> Array:
    """[n, 9]: days since 1970, then the place in the year, month, week and day on a circle each.

    A row with no date is NaN. The sheet is told if its dates show whether the day comes first.
    """
    cells, day_first = sheet.columns[name], _day_first(sheet, name, known_day_first)
    moments = [as_moment(cell, day_first) for cell in cells]
    unread = [row for row, cell in enumerate(cells) if not (moments[row] or is_missing(cell))]
    sheet.warn_of_values(name, unread, "no dates, and are taken for gaps")
    times, day = np.array(moments, dtype="datetime64[us]"), np.timedelta64(1, "D")
    days = (times - np.datetime64(_EPOCH)) / day
    in_year = (times - times.astype("datetime64[Y]")) / day / 366
    in_month = (times - times.astype("datetime64[M]")) / day / 31
    turns = in_year, in_month, np.floor(days) / 7, days % 1
    circles = [wave(2 * np.pi * turn) for turn in turns for wave in (np.cos, np.sin)]
    return np.column_stack([days, *circles])


def _day_first(sheet: Sheet, name: str, known: bool | None) -> bool:
    """Whether 03/04/2025 is in April: as the column's other dates show, or else earlier ones."""
    texts = (cell.strip() for cell in sheet.columns[name] if isinstance(cell, str))
    dates = list(filter(None, map(_YEAR_LAST.match, texts)))
    if any(int(match[1]) > 12 or int(match[3]) > 12 for match in dates):
        sheet.day_first = any(int(match[1]) > 12 for match in dates)
    known = known if sheet.day_first is None else sheet.day_first
    if known is not None or not dates:
        return bool(known)
    if dates[0][2] != ".":
        guess = f"{dates[0][0]!r} under {name!r} is read with the month first"
        sheet.warn(f"{guess}; if that is wrong, write the dates as 2025-12-31")
    return dates[0][2] == "."


def as_moment(cell: Any, day_first: bool = False) -> datetime | None:
    """As the local clock showed it. A time of day alone is taken to be on the first day of 1970."""
    text = as_text(cell) if isinstance(cell, str | date | time | np.datetime64) else ""
    if len(text) <= 50 and _DATE.fullmatch(text):
        with suppress(ValueError):
            return datetime.fromisoformat(text).replace(tzinfo=None)
        day_first = day_first and bool(_YEAR_LAST.match(text))
        with suppress(ValueError, OverflowError):
            return parser.parse(text, default=_EPOCH, dayfirst=day_first, ignoretz=True)
    return None


def plain_value(value: str) -> str:
    """One spelling for `2`, `02` and `2.0`, and one for `New York.` and `new_york`."""
    plain = " ".join(unicodedata.normalize("NFKC", value).casefold().split())
    if number := _DECIMAL.fullmatch(plain):
        sign, whole, after_point, after_comma = number.groups()
        fraction = (after_point or after_comma or "").rstrip("0")
        return f"{sign}{whole}.{fraction}" if fraction else f"{sign}{whole}"
    return re.sub(r"(?<=[^\W\d_])[-_](?=[^\W\d_])", " ", plain.rstrip(".") or plain)


def category_features(values: Array, as_spelt: bool) -> Array:
    """[n, CATEGORY_WIDTH], with NaN for an empty value. `as_spelt`, only case is ignored.

    The signs come from a hash, so a value that is first seen later needs no new column.
    """
    distinct, which = np.unique(values, return_inverse=True)
    signs = _signs(map(str.casefold if as_spelt else plain_value, distinct), CATEGORY_WIDTH)
    signs[distinct == ""] = np.nan
    return np.asarray(signs[which])


def code_features(cells: Cells, marks: str) -> Array:
    """[n, 1 + CODE_WIDTH]: the cell as a number or NaN, then the signs of its parts together.

    The parts are the whole, its words and runs of digits, and its form with every digit as 0. So
    `QX 3249` is like `QX 2252`, and unlike `353812`. An empty cell is NaN throughout.
    Of the decimal `marks`, the first that reads the most cells is taken.
    """
    values = ["" if is_missing(cell) else as_text(cell)[:_LONGEST_CODE] for cell in cells]
    distinct, which = np.unique(np.array(values, dtype=object), return_inverse=True)
    features = np.full((len(distinct), 1 + CODE_WIDTH), np.nan)
    unbracketed = ["" if ")" in value else value for value in distinct]  # A code (3) is not -3.
    readings = (numbers_in(unbracketed, mark) for mark in marks)
    numbers = min(readings, key=lambda reading: np.isinf(reading).sum())
    features[:, 0] = np.where(np.abs(numbers) < _LARGEST, numbers, np.nan)
    for row in np.flatnonzero(distinct != ""):
        value = plain_value(distinct[row])
        parts = {value, *re.findall(r"[^\W\d_]+|\d+", value), re.sub(r"\d", "0", value)}
        features[row, 1:] = _signs(parts, CODE_WIDTH).sum(axis=0) / len(parts) ** 0.5
    return np.asarray(features[which])


def known_signs(layout: Layout) -> Iterator[tuple[str, slice, Array]]:
    """Each category whose values are kept, its places among the features, and the values' signs."""
    parts = (places for kind, places in layout.parts if kind == "category")
    for name, places in zip(layout.categories, parts, strict=True):
        if values := layout.values.get(name):
            yield name, places, _signs(values, CATEGORY_WIDTH)


def _signs(values: Iterable[str], width: int) -> Array:
    digests = np.frombuffer(b"".join(digest(value, width) for value in values), np.uint8)
    return np.where(digests & 1, 1.0, -1.0).reshape(-1, width)


def digest(value: str, size: int) -> bytes:
    return hashlib.shake_128(value.encode(errors="surrogatepass")).digest(size)
