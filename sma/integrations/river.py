"""SMA as a river classifier.

Keys beyond the spare columns share them by a hash, so a large vocabulary wants a text encoder.
"""

from typing import Any

import numpy as np
from river.base import Classifier

from sma._utils.errors import require
from sma._utils.settings import parse_budget
from sma.integrations.features import Columns, values_of
from sma.memory.synthetic import SyntheticMemory
from sma.storage.state import Array

__all__ = ["SMAClassifier"]

_SPARE_COLUMNS = 16, 1024  # The least and the most. In between, one for each KiB of the budget.
_CODING_ERROR = 0.2  # Of a column's scale.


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
    """

    def __init__(
        self,
        budget: str | int | None = "1MiB",
        settings: dict[str, Any] | None = None,
        seed: int = 0,
    ) -> None:
        require(isinstance(settings, dict | None), "settings must be a dictionary.")
        self.budget, self.settings, self.seed = budget, settings, seed
        size, (least, most) = parse_budget(budget), _SPARE_COLUMNS
        self._columns = Columns(min(max(size // 1024, least), most) if size else most)
        self._classes: list[Any] = []
        self.memory = self._new_memory()

    @property
    def _multiclass(self) -> bool:
        return True

    def learn_one(self, x: dict[Any, Any], y: Any) -> None:
        """Learn one example.

        Args:
            x: A number or a string under each feature's name.
            y: Its class, which may be one not seen before.
        """
        values = values_of(x)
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
        """Give the probability of each class. `predict_one` gives the likeliest, or None.

        Args:
            x: A number or a string under each feature's name.
            **kwargs: Ignored.

        Returns:
            The probability of each class that the memory knows, which at first is none.
        """
        if not self._classes:
            return {}
        vector = self._columns.vector(values_of(x))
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
