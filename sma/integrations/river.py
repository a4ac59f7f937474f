"""SMA as a river classifier.

Keys beyond the spare columns share them by a hash, so a large vocabulary wants a text encoder.
"""

import hashlib
import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from river.base import Classifier

from sma._utils.errors import require
from sma._utils.settings import parse_budget
from sma.memory.synthetic import SyntheticMemory
from sma.storage.state import Array

Values = dict[Hashable, float | None]  # None is a gap.

_LARGEST = 1e15
_LEAST_WIDTH, _MOST_SPARE = 16, 1024  # In between, there is a spare column for each KiB of budget.
_CODING_ERROR = 0.2  # Of a column's scale.
_MOST_TIMES = 10  # A larger whole number is more likely a measurement than a word's count.
_USUAL_SHARE, _USUAL_ROWS = 2 / 3, 8  # A key that comes this often is meant to be in every row.


class SMAClassifier(Classifier):
    """A river classifier of numbers and strings, which follows drift in a fixed number of bytes.

    A feature may first come at any time, and a string is a category. A number that is None takes
    its mean so far. So does a missing one, unless it looks like a flag or a word's weight: then it
    is 0.

    Args:
        budget: The most that the memory may hold: bytes, a size such as `"1MiB"`, or None for no
            limit.
        settings: Further keywords for `SyntheticMemory`, such as `{"period": 64}`.
        seed: Of all that is random.

    Attributes:
        memory: The `SyntheticMemory`. Its labels are integers that number the classes in order of
            arrival. When new features outgrow its columns, a wider one takes its place, and is
            taught its episodes.

    Example:
        >>> model = SMAClassifier()
        >>> model.learn_one({"legs": 4, "coat": "fur"}, "cat")
        >>> model.learn_one({"legs": 2, "coat": "feathers"}, "hen")
        >>> model.predict_one({"legs": 2, "coat": "feathers"})
        'hen'
    """

    _multiclass = True

    def __init__(
        self,
        budget: str | int | None = "1MiB",
        settings: dict[str, Any] | None = None,
        seed: int = 0,
    ) -> None:
        require(isinstance(settings, dict | None), "settings must be a dictionary.")
        self.budget, self.settings, self.seed = budget, settings, seed
        size = parse_budget(budget) or 1024 * _MOST_SPARE
        self._columns = _Columns(min(max(size // 1024, _LEAST_WIDTH), _MOST_SPARE))
        self._classes: list[Any] = []
        self.memory = self._new_memory()

    def learn_one(self, x: dict[Any, Any], y: Any) -> None:
        """Learn a number or a string under each feature's name, and a class, which may be new."""
        values = _values(x)
        width = self._columns.width_for(values)
        if self._classes and width > self._columns.width:
            vectors, labels = _held_examples(self.memory)
            wider = self._new_memory()
            wider.observe(np.pad(vectors, ((0, 0), (0, width - vectors.shape[1]))), labels)
            self.memory = wider
        self._columns.learn(values)
        vector = self._columns.vector(values)
        classes = self._classes if y in self._classes else [*self._classes, y]
        self.memory.observe(vector[None], [classes.index(y)])
        self._classes = classes

    def predict_proba_one(self, x: dict[Any, Any], **kwargs: Any) -> dict[Any, float]:
        """Give the probability of each class that the memory knows, which at first is none."""
        if not self._classes:
            return {}
        vector = self._columns.vector(_values(x))
        chances = self.memory.predict_proba(vector[None])[0].astype(float)
        classes = (self._classes[int(label)] for label in self.memory.labels)
        return dict(zip(classes, (chances / chances.sum()).tolist(), strict=True))

    def _new_memory(self) -> SyntheticMemory:
        settings = self.settings or {}
        return SyntheticMemory(self.budget, encoder="identity", seed=self.seed, **settings)


def _held_examples(memory: SyntheticMemory) -> tuple[Array, Array]:
    """The inputs [n, d] and labels [n] of the episodes that are in force."""
    (kind,) = memory._kinds  # noqa: SLF001
    bank, units = kind.engine.bank, kind.engine.model.units
    rows = np.flatnonzero(bank.in_force)
    inputs = units.inverse(bank.vectors(rows))
    if len(units) and len(rows):  # A sparse column must still be seen to be one.
        zeros = np.abs(inputs) < _CODING_ERROR * units.scales
        inputs[zeros & (zeros.mean(axis=0) >= 0.5)] = 0
    return inputs, kind.engine.vocabulary.decode(bank["label"][rows] - 1)


def _values(features: Mapping[Any, Any]) -> Values:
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


class _Columns:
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
