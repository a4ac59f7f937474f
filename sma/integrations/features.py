"""Dictionaries of features as vectors, whose columns are given out as their keys first come."""

import hashlib
import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from sma._utils.errors import require
from sma.storage.state import Array

# A number under each key, or None for a gap.
Values = dict[Hashable, float | None]

_LARGEST = 1e15
_LEAST_WIDTH = 16
_MOST_TIMES = 10  # A larger whole number is more likely a measurement than a word's count.
_USUAL_SHARE, _USUAL_ROWS = 2 / 3, 8  # A key that comes this often is meant to be in every row.


def values_of(features: Mapping[Any, Any]) -> Values:
    """Each string is a flag under a key of its own."""
    values: Values = {}
    for name, value in features.items():
        if type(value) is float and abs(value) <= _LARGEST:  # Most are, and it is fast.
            values[name] = value
        elif isinstance(value, str):
            values[str, name, str(value)] = 1.0
        elif value is None or (isinstance(value, float | np.floating) and np.isnan(value)):
            values[name] = None
        else:
            usable = isinstance(value, Real | np.bool_) and abs(float(value)) <= _LARGEST
            require(usable, f"The feature {name!r} is {value!r}: give a finite number or a string.")
            values[name] = float(value)
    return values


@dataclass
class _Column:
    """It was given out at the row `since`. Earlier rows have 0 in it, which stands for `origin`."""

    place: int
    since: int
    origin: float
    count: int = 0
    mean: float = 0.0
    weights: int = 0  # How many of its values might be a flag, a count or a TF-IDF weight.
    varies: bool = False


class Columns:
    """The first row's keys get a column each, and so do `spare` later ones. The rest share those.

    `width` grows in steps, and each vector that was made before stays right if it is filled up
    with zeros.
    """

    def __init__(self, spare: int) -> None:
        self.width = 0
        self._spare, self._first_width, self._rows = spare, 0, 0
        self._columns: dict[Hashable, _Column] = {}

    def width_for(self, values: Values) -> int:
        """What `width` becomes on learning these."""
        needed = len(self._columns) + len(self._new_keys(values))
        if not self.width:
            return max(needed, 1)
        if needed <= self.width:
            return self.width
        return min(max(2 * needed, _LEAST_WIDTH), self._first_width + self._spare)

    def learn(self, values: Values) -> None:
        self.width = self.width_for(values)
        self._first_width = self._first_width or self.width
        for key in self._new_keys(values)[: self.width - len(self._columns)]:
            value = values[key] or 0.0
            origin = value if self._rows and not _is_weight(value) else 0.0
            self._columns[key] = _Column(len(self._columns), self._rows, origin)
        for key, given in values.items():
            if given is not None and key in self._columns:
                column = self._columns[key]
                column.varies |= column.count > 0 and given != column.mean
                column.weights += _is_weight(given)
                column.count += 1
                column.mean += (given - column.mean) / column.count
        self._rows += 1

    def vector(self, values: Values) -> Array:
        """[width]. A key that was never learned counts for nothing, until keys share columns."""
        vector = np.zeros(self.width)
        for key, column in self._columns.items():
            value = values.get(key)
            if value is None and (key in values or self._is_measured(column)):
                value = column.mean
            if value is not None:
                vector[column.place] = value - column.origin
        if len(self._columns) == self._first_width + self._spare:
            for key in self._new_keys(values):
                digest = int.from_bytes(hashlib.shake_128(repr(key).encode()).digest(8))
                place, sign = self._first_width + digest // 2 % self._spare, (-1) ** (digest % 2)
                value = values[key] or 0.0
                # A large number would drown the others in its column.
                vector[place] += sign * (value if abs(value) <= 1 else math.asinh(value))
        return vector

    def _new_keys(self, values: Values) -> list[Hashable]:
        """Sorted, since the order within a dictionary means nothing."""
        given = (key for key, value in values.items() if value is not None)
        return sorted((key for key in given if key not in self._columns), key=repr)

    def _is_measured(self, column: _Column) -> bool:
        """Whether a row that lacks it has a gap. Of a flag or a word, that row has none."""
        if 2 * column.weights < column.count:
            return True
        rows = self._rows - column.since
        usual = rows >= _USUAL_ROWS and column.count >= _USUAL_SHARE * rows
        return column.varies and (usual or self.width == self._first_width)


def _is_weight(value: float) -> bool:
    return 0 <= value <= 1 or (value.is_integer() and 0 < value <= _MOST_TIMES)
