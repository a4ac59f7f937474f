"""Cells to fixed signs from a hash, so that a value which is first seen later needs no column."""

import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np

from sma.data.own.numbers import is_missing, numbers_among_words
from sma.data.own.sheet import Cells, Sheet, as_text
from sma.encoders.layout import CATEGORY_WIDTH, CODE_WIDTH, MOST_VALUES, Layout
from sma.storage.state import Array

_DECIMAL = re.compile(r"\+?(-?)0*(\d+?)(?:\.(\d*?)0*|,(\d{1,2}?)0?|,0{4,})?")
_LONGEST_CODE = 1000  # Characters that count.
_LARGEST = 1e15  # Beyond it, a cell such as 12e300 is no number but a code.
_MOST_REMEMBERED = 1000  # Values of one column.


def plain_value(value: str) -> str:
    """One spelling for `2`, `02` and `2.0`, and one for `New York.` and `new_york`."""
    plain = " ".join(unicodedata.normalize("NFKC", value).casefold().split())
    if number := _DECIMAL.fullmatch(plain):
        sign, whole, after_point, after_comma = number.groups()
        fraction = (after_point or after_comma or "").rstrip("0")
        return f"{sign}{whole}.{fraction}" if fraction else f"{sign}{whole}"
    return re.sub(r"(?<=[^\W\d_])[-_](?=[^\W\d_])", " ", plain.rstrip(".") or plain)


def category_features(values: Array, as_spelt: bool) -> Array:
    """[n, CATEGORY_WIDTH], with NaN for an empty value. `as_spelt`, only case is ignored."""
    distinct, which = np.unique(values, return_inverse=True)
    signs = _signs(map(str.casefold if as_spelt else plain_value, distinct), CATEGORY_WIDTH)
    signs[distinct == ""] = np.nan
    return np.asarray(signs[which])


def code_features(cells: Cells, marks: str) -> Array:
    """[n, 1 + CODE_WIDTH]: the cell as a number or NaN, then the signs of its parts together.

    So `QX 3249` is like `QX 2252`, and unlike `353812`. An empty cell is NaN throughout.
    `marks` are the decimal marks that the numbers may have, the likelier first.
    """
    values = ["" if is_missing(cell) else as_text(cell)[:_LONGEST_CODE] for cell in cells]
    distinct, which = np.unique(np.array(values, dtype=object), return_inverse=True)
    features = np.full((len(distinct), 1 + CODE_WIDTH), np.nan)
    numbers = numbers_among_words(list(distinct), marks)
    features[:, 0] = np.where(np.abs(numbers) < _LARGEST, numbers, np.nan)
    for row, value in zip(features, distinct, strict=True):
        if value:
            parts = _parts(plain_value(value))
            row[1:] = _signs(parts, CODE_WIDTH).sum(axis=0) / len(parts) ** 0.5
    return np.asarray(features[which])


def seen_values(sheet: Sheet, name: str, earlier: list[int] | None) -> list[int] | None:
    """The digests of a column's values and the `earlier` ones, or None if there are too many.

    The user is told of values that are new. A digest has only 16 bits, so it keeps no value.
    """
    values = [as_text(cell) for cell in sheet.columns[name]]
    digests = {value: int.from_bytes(_hash(plain_value(value), 2)) for value in {*values} - {""}}
    seen = set(earlier or [])
    if seen:
        new = [row for row, value in enumerate(values) if value and digests[value] not in seen]
        sheet.note_values(name, new, "unlike any value learned so far")
    seen.update(digests.values())
    return sorted(seen) if len(seen) <= _MOST_REMEMBERED else None


def usual_values(cells: Cells, as_spelt: bool) -> list[str]:
    """The commonest first. One that comes only once would tell of its row, and of no rule."""
    counts = Counter[str]()
    for value, count in Counter(map(as_text, cells)).items():
        counts[value.casefold() if as_spelt else plain_value(value)] += count
    return [value for value, count in counts.most_common(MOST_VALUES) if count > 1 and value]


def known_signs(layout: Layout) -> Iterator[tuple[str, slice, Array]]:
    """Each category whose values are kept, its places among the features, and the values' signs."""
    parts = (places for kind, places in layout.weighing.parts if kind == "category")
    for name, places in zip(layout.categories, parts, strict=True):
        if values := layout.values.get(name):
            yield name, places, _signs(values, CATEGORY_WIDTH)


def _parts(value: str) -> set[str]:
    """The whole, its words and runs of digits, and its form with every digit as 0."""
    return {value, *re.findall(r"[^\W\d_]+|\d+", value), re.sub(r"\d", "0", value)}


def _signs(values: Iterable[str], width: int) -> Array:
    digests = np.frombuffer(b"".join(_hash(value, width) for value in values), np.uint8)
    return np.where(digests & 1, 1.0, -1.0).reshape(-1, width)


def _hash(value: str, size: int) -> bytes:
    return hashlib.shake_128(value.encode(errors="surrogatepass")).digest(size)
