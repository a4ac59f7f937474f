"""A labelled data set and its splits."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Examples:
    """`inputs` [n, ...] are texts, images or vectors; `labels` [n] are strings or integers.

    `features` [n, k] follow an input once it is encoded. `tasks` [n] number the task of each.
    """

    inputs: NDArray[Any]
    labels: NDArray[Any]
    features: NDArray[Any] | None = None
    tasks: NDArray[Any] | None = None

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: NDArray[Any] | slice) -> "Examples":
        extras = (None if part is None else part[rows] for part in (self.features, self.tasks))
        return Examples(self.inputs[rows], self.labels[rows], *extras)

    def floats(self) -> NDArray[Any]:
        """The inputs as a learner gets them. Bytes are pixels, and are scaled to [0, 1]."""
        return self.inputs / np.float32(255) if self.inputs.dtype == np.uint8 else self.inputs


@dataclass(frozen=True)
class Dataset:
    """`validation` [len(train)] marks the training rows that stand in for `test` during tuning.

    `groups` maps a label to its true coarse group, where the data set has them.
    """

    train: Examples
    test: Examples
    validation: NDArray[np.bool_]
    groups: dict[str, str] = field(default_factory=dict)


def concatenate(parts: Sequence[Examples]) -> Examples:
    inputs = np.concatenate([part.inputs for part in parts])
    return Examples(inputs, np.concatenate([part.labels for part in parts]))


def text_examples(pairs: Sequence[tuple[str, str]]) -> Examples:
    """Examples from (text, label) pairs."""
    texts = np.array([text for text, _ in pairs], dtype=object)
    return Examples(texts, np.array([label for _, label in pairs]))


def hold_out(
    labels: NDArray[Any], share: float, families: Sequence[str] | None = None
) -> NDArray[np.bool_]:
    """Mark `share` of each label's rows, keeping rows of one family on one side.

    The choice follows a hash, not a random generator, so no library upgrade can move it.
    """
    members: dict[Any, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for row, label in enumerate(labels.tolist()):
        members[label][str(row) if families is None else families[row]].append(row)
    held = np.zeros(len(labels), dtype=bool)
    for by_family in members.values():
        room = round(share * sum(map(len, by_family.values())))
        for family in sorted(by_family, key=lambda name: _digest(f"{share} {name}")):
            if len(rows := by_family[family]) <= room:
                held[rows] = True
                room -= len(rows)
    return held


def _digest(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()
