"""Users' labels, and the numbers that stand for them."""

import json
from collections.abc import Iterable
from functools import cached_property

import numpy as np

from sma.storage.state import Array, State

Label = str | int


class Vocabulary:
    """Labels, numbered from 0 in order of arrival. It never changes: `extended` gives a new one."""

    def __init__(self, labels: Iterable[Label] = ()) -> None:
        self._numbers = {label: number for number, label in enumerate(dict.fromkeys(labels))}
        self.labels = list(self._numbers)
        self._stored = json.dumps(self.labels, separators=(",", ":")).encode()
        self.nbytes = len(self._stored)

    def __len__(self) -> int:
        return len(self.labels)

    def extended(self, labels: list[Label]) -> "Vocabulary":
        return self if self._numbers.keys() >= set(labels) else Vocabulary(self.labels + labels)

    def numbers(self, labels: list[Label]) -> Array:
        return np.array([self._numbers[label] for label in labels], dtype=np.int64)

    def decode(self, numbers: Array) -> Array:
        """An integer array if all labels are integers, and else the labels as objects."""
        return self._array[numbers]

    @cached_property
    def _array(self) -> Array:
        integers = all(isinstance(label, int) and abs(label) < 2**63 for label in self.labels)
        return np.array(self.labels, dtype=np.int64 if integers else object)

    def state(self) -> State:
        return {"json": np.frombuffer(self._stored, dtype=np.uint8)}

    @classmethod
    def restored(cls, state: State) -> "Vocabulary":
        return cls(json.loads(state["json"].tobytes()))
