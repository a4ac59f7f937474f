"""SMA as a river classifier."""

from collections import defaultdict, deque
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from river.base import Classifier

from sma._utils.errors import require
from sma._utils.settings import parse_budget
from sma.integrations.features import Columns, values_of
from sma.memory.synthetic import SyntheticMemory
from sma.storage.state import Array

__all__ = ["SMAClassifier"]

_SPARE_COLUMNS = 16, 1024  # The least and the most. In between, one for each KiB of the budget.
_RECENT_SHARE = 1 / 8  # Of the budget.
_KEPT_OF_EACH_LABEL = 8
_BATCH = 32  # Small enough for a wider memory to see the drift among the recent rows.
_CELL = np.dtype([("column", np.uint32), ("value", np.float32)])


class SMAClassifier(Classifier):
    """A river classifier of numbers and strings, which follows drift in a fixed number of bytes.

    A feature may first come at any time, and a string is a category. A number that is None takes
    its mean so far. So does a missing one, unless it looks like a flag or a word's weight: then it
    is 0.

    Args:
        budget: The most that the memory and the recent rows may hold: bytes, a size such as
            `"1MiB"`, or None for no limit.
        settings: Further keywords for `SyntheticMemory`, such as `{"period": 64}`. Labels are taken
            to be as common as they were observed to be, unless `readout` says otherwise.
        seed: Of all that is random.

    Attributes:
        memory: The `SyntheticMemory`. Its labels are integers that number the classes in order of
            arrival. When new features outgrow its columns, a wider one takes its place, and is
            taught the recent rows.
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
        self._recent = _RecentRows(int(size * _RECENT_SHARE) if size else None)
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
            wider = self._new_memory()
            for vectors, labels in self._recent.batches(width):
                wider.observe(vectors, labels)
            self.memory = wider
        self._columns.learn(values)
        vector = self._columns.vector(values)
        classes = self._classes if y in self._classes else [*self._classes, y]
        self.memory.observe(vector[None], [classes.index(y)])
        self._classes = classes
        self._recent.add(vector, classes.index(y))
        if not self._columns.can_grow:
            self._recent.clear()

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
        given, size = dict(self.settings or {}), parse_budget(self.budget)
        readout = given.pop("readout", {})
        readout = readout if isinstance(readout, dict) else {"name": readout}
        return SyntheticMemory(
            size and size - int(size * _RECENT_SHARE),
            encoder="identity",
            seed=self.seed,
            readout={"frequencies": "observed"} | readout,
            **given,
        )


class _Row(NamedTuple):
    step: int
    label: int
    cells: bytes  # Those that are not 0.


class _RecentRows:
    """The latest rows that fit in `room` bytes. A label's last few go only after all others."""

    def __init__(self, room: int | None) -> None:
        self._room, self._used, self._steps = room, 0, 0
        self._by_label: dict[int, deque[_Row]] = defaultdict(deque)

    def add(self, vector: Array, label: int) -> None:
        (columns,) = np.nonzero(vector)
        cells = np.rec.fromarrays([columns, vector[columns]], dtype=_CELL).tobytes()
        self._by_label[label].append(_Row(self._steps, label, cells))
        self._steps += 1
        self._used += len(cells) + _CELL.itemsize
        while self._room is not None and self._used > self._room:
            queues = list(self._by_label.values())
            ample = [queue for queue in queues if len(queue) > _KEPT_OF_EACH_LABEL]
            oldest = min(ample, key=lambda queue: queue[0].step) if ample else max(queues, key=len)
            self._used -= len(oldest.popleft().cells) + _CELL.itemsize

    def clear(self) -> None:
        self._by_label.clear()
        self._used = 0

    def batches(self, width: int) -> Iterator[tuple[Array, list[int]]]:
        """Vectors [n, width] and their labels, the oldest first."""
        rows = sorted(row for queue in self._by_label.values() for row in queue)
        for start in range(0, len(rows), _BATCH):
            batch = rows[start : start + _BATCH]
            vectors = np.zeros((len(batch), width))
            for vector, row in zip(vectors, batch, strict=True):
                cells = np.frombuffer(row.cells, _CELL)
                vector[cells["column"]] = cells["value"]
            yield vectors, [row.label for row in batch]
