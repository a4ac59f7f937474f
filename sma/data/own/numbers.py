"""Cells to numbers and vectors, with a decimal point or a decimal comma."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from decimal import Decimal
from functools import cache
from typing import Any

import numpy as np

from sma._utils.limits import WIDEST_VECTOR
from sma.data.own.sheet import Cells, Sheet
from sma.storage.state import Array

_MISSING = {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "?", "-", "\u2013", "\u2014"}
_MISSING |= {"#div/0!", "#value!", "#ref!", "#num!", "#name?"}  # A spreadsheet's errors.
_UNITS = re.compile(r"[$€£¥%]")
_WRAPPED = re.compile(r"np\.\w+\((.*?)\)")  # As NumPy prints a number in a list.
_PLAIN = re.compile(r"-?\d+(\.\d+)?(e[-+]?\d+)?", re.ASCII)
_SAMPLE = 200


def is_missing(cell: Any) -> bool:
    if isinstance(cell, str):
        return cell.strip().lower() in _MISSING
    return cell is None or (isinstance(cell, float | np.floating) and bool(np.isnan(cell)))


def holds_vectors(cells: Cells) -> bool:
    return mostly(cells, _looks_like_vector)


def holds_numbers(cells: Cells) -> bool:
    return mostly(cells, lambda cell: any(_number(cell, mark) is not None for mark in ".,"))


def words_among(cells: Cells) -> Array:
    """The positions of the cells that are neither numbers nor missing."""
    if _are_plain(cells):
        return np.zeros(0, dtype=int)
    return np.flatnonzero([_is_word(cell) for cell in cells])


def _are_plain(cells: Cells) -> bool:
    """Whether NumPy can read them all at once, as it can most columns of numbers."""
    if isinstance(cells, np.ndarray):
        return cells.dtype.kind in "biuf"
    return set(map(type, cells)) == {str} and all(map(_PLAIN.fullmatch, cells))


def _is_word(cell: Any) -> bool:
    return not is_missing(cell) and all(_number(cell, mark) is None for mark in ".,")


def numbers_in(cells: Cells) -> Array:
    """Under whichever mark reads them, with infinity for a word."""
    point = _column(cells, ".")
    return np.where(np.isinf(point), _column(cells, ","), point)


def numbers_among_words(cells: Cells, marks: str) -> Array:
    """Under the first of the `marks` that reads the most of them, with infinity for a word."""
    return min((_column(cells, mark) for mark in marks), key=lambda read: np.isinf(read).sum())


def mostly(cells: Cells, test: Callable[[Any], bool], share: float = 0.5) -> bool:
    """So that a stray cell does not change the column's kind."""
    sample = cells[:: len(cells) // _SAMPLE + 1]
    if any(map(is_missing, sample)):
        present = [cell for cell in cells if not is_missing(cell)]
        sample = present[:: len(present) // _SAMPLE + 1]
    return sum(map(test, sample)) > share * len(sample)


def _looks_like_vector(cell: Any) -> bool:
    if isinstance(cell, str):
        return bool(re.fullmatch(r"\[[-+\s,;.\deEnaif]+\]", _WRAPPED.sub(r"\1", cell.strip())))
    return _vector(cell) is not None


def numbers(sheet: Sheet, names: list[str], decimal: str | None, earlier: str | None) -> Array:
    """[n, len(names)], with NaN for what is missing. The sheet gets the mark that they show.

    A column whose cells can be read both ways, such as 1,234, follows the file's other columns,
    or else the mark of an `earlier` file.
    """
    readings = [_readings(sheet.columns[name], decimal or ".,") for name in names]
    fitting = [[mark for mark in own if not np.isinf(own[mark]).any()] for own in readings]
    usual = {fits[0] for fits in fitting if len(fits) == 1}
    sheet.decimal = next(iter(usual)) if len(usual) == 1 else None
    values = np.zeros((len(sheet.rows), len(names)))
    for place, (name, own, fits) in enumerate(zip(names, readings, fitting, strict=True)):
        cells = sheet.columns[name]
        if not fits:
            row = int(np.isinf(min(own.values(), key=lambda v: np.isinf(v).sum())).argmax())
            cause = f"{_shown(cells[row])} under {name!r} is not a finite number"
            raise sheet.error(row, f"{cause}; mend it, or choose others with data.columns=")
        mark = fits[0]
        if len(fits) > 1 and (differ := np.abs(own["."] - own[","]) > 0).any():
            row = int(differ.argmax())
            if sheet.decimal:
                mark = sheet.decimal
            elif earlier:
                mark = earlier
                read = f"{_shown(cells[row])} under {name!r} is read as {own[mark][row]:g}"
                sheet.notes.append(f"{read}, as in the data learned; if not, give data.decimal=")
            elif "," in cells[row] and sheet.delimiter == ";":
                mark = sheet.decimal = ","
            elif "," in cells[row] or sheet.delimiter == ";":
                cause = f"{_shown(cells[row])} under {name!r} may have decimals or thousands"
                raise sheet.error(row, f"{cause}; give data.decimal=comma or data.decimal=point")
        values[:, place] = own[mark]
    return values


def _readings(cells: Cells, marks: str) -> dict[str, Array]:
    """The column under each mark. The second is left out if it fails where the first does not."""
    first, others = _column(cells, marks[0]), marks[1:]
    if others and not np.isinf(first).any() and np.isinf(_column(cells[:_SAMPLE], others)).any():
        others = ""
    return {marks[0]: first} | {mark: _column(cells, mark) for mark in others}


def vectors(sheet: Sheet, name: str, width: int | None = None) -> Array:
    """[n, width], with a row of NaN where there is none. The first sets an unknown `width`."""
    cells = sheet.columns[name]
    if sheet.sparse and width and isinstance(cells, np.ndarray):
        beyond = sheet.rows[cells[:, width:].any(axis=1)]
        sheet.note("left out features of", beyond, "that are beyond those learned")
        cells = np.pad(cells[:, :width], ((0, 0), (0, max(width - cells.shape[1], 0))))
    if not (isinstance(cells, np.ndarray) and cells.ndim == 2 and cells.dtype.kind in "biuf"):
        found = [
            None if is_missing(cell) else _checked(sheet, name, row)
            for row, cell in enumerate(cells)
        ]
        width = width or next((len(vector) for vector in found if vector is not None), 1)
        cells = np.full((len(found), width), np.nan, dtype=np.float32)
        for row, vector in enumerate(found):
            if vector is not None:
                _require_width(sheet, name, row, len(vector), width)
                with np.errstate(over="ignore"):
                    cells[row] = vector
    if len(cells):
        _require_width(sheet, name, 0, cells.shape[1], width or cells.shape[1])
    if (infinite := np.isinf(cells).any(axis=1)).any():
        raise sheet.error(int(infinite.argmax()), f"the vector under {name!r} is not finite")
    return cells.astype(np.promote_types(cells.dtype, np.float32), copy=False)


def _require_width(sheet: Sheet, name: str, row: int, width: int, wanted: int) -> None:
    if width != wanted:
        raise sheet.error(row, f"the vector under {name!r} has {width:,} numbers, not {wanted:,}")


def _checked(sheet: Sheet, name: str, row: int) -> Array:
    vector = _vector(cell := sheet.columns[name][row])
    if vector is None:
        fault = "was cut short in saving" if "..." in str(cell) else "is not a list of numbers"
        raise sheet.error(row, f"{_shown(cell)} under {name!r} {fault}")
    if len(vector) > WIDEST_VECTOR:
        raise sheet.error(row, f"the vector under {name!r} is wider than {WIDEST_VECTOR:,}")
    return vector


def _vector(cell: Any) -> Array | None:
    """From a list, or from one printed between brackets."""
    if isinstance(cell, str) and cell.strip()[:1] + cell.strip()[-1:] == "[]":
        inner = _WRAPPED.sub(r"\1", cell.strip()[1:-1])
        cell = inner.split("," if "," in inner else None)
    if not isinstance(cell, list | np.ndarray) or not len(cell):
        return None
    try:
        return np.asarray(cell, dtype=np.float64).ravel()
    except (TypeError, ValueError, OverflowError):
        return None


def _column(cells: Cells, mark: str) -> Array:
    """NaN for a missing cell, and infinity for one that is no number."""
    if isinstance(cells, np.ndarray) and cells.dtype.kind in "biuf" and cells.ndim == 1:
        return cells.astype(np.float64)
    if isinstance(cells, list) and _are_plain(cells) and (mark == "." or "." not in "".join(cells)):
        return np.array(cells, dtype=np.float64)
    parsed: Iterable[float | None] = (np.nan if is_missing(c) else _number(c, mark) for c in cells)
    return np.array([np.inf if value is None else value for value in parsed], dtype=np.float64)


def _number(cell: Any, mark: str) -> float | None:
    if mark == "." and isinstance(cell, str) and _PLAIN.fullmatch(cell):
        return float(cell)
    if isinstance(cell, int | float | np.integer | np.floating | np.bool_ | Decimal):
        return float(cell) if not isinstance(cell, int) or abs(cell) < 1e300 else None
    if not isinstance(cell, str):
        return None
    text = (
        _UNITS.sub("", unicodedata.normalize("NFKC", cell))
        .replace("\u2212", "-")
        .strip()
        .replace("- ", "-")
    )
    if text.lower() in ("true", "false"):
        return float(text.lower() == "true")
    if not (match := _pattern(mark).fullmatch(text)):
        return None
    whole = re.sub(r"\D", "", match["whole"] or "0")
    return float(f"{match['sign']}{whole}.{match['part'] or 0}{match['power'] or ''}")


@cache
def _pattern(mark: str) -> re.Pattern[str]:
    group = "[" + ("," if mark == "." else ".") + " '\u2019]"
    whole = rf"(?P<whole>[1-9]\d{{0,2}}(?:{group}\d{{3}})+|\d+)?"
    return re.compile(
        rf"(?P<sign>[-+]?)(?=[{mark}]?\d){whole}(?:[{mark}](?P<part>\d*))?(?P<power>[eE][-+]?\d+)?"
    )


def _shown(cell: Any) -> str:
    return repr(text if len(text := str(cell)) <= 40 else f"{text[:40]}...")
