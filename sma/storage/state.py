"""States, which are flat dictionaries of arrays, and the labels that their numbers stand for."""

import json
from collections.abc import Iterable
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
State: TypeAlias = dict[str, Array]
Log: TypeAlias = dict[str, list[tuple[int, float | None]]]  # Steps and values, by name.
Label = str | int


def state_bytes(state: State) -> int:
    return sum(array.nbytes for array in state.values())


def nest(**parts: State) -> State:
    """One state from several: `nest(bank={"id": a})` is `{"bank.id": a}`."""
    return {f"{name}.{key}": array for name, state in parts.items() for key, array in state.items()}


def part(state: State, name: str) -> State:
    """What `nest` was given under `name`."""
    prefix = f"{name}."
    return {key[len(prefix) :]: array for key, array in state.items() if key.startswith(prefix)}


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
