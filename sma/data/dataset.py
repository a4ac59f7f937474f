"""A labelled data set and its splits."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sma._utils.arrays import as_arrays
from sma.encoders.layout import Embedded


@dataclass(frozen=True)
class Examples:
    """Inputs with their labels. Index it with a mask, row numbers or a slice to take some rows.

    Attributes:
        inputs: An array [n, ...] of vectors or images, or an array [n] of objects for texts.
        labels: An array [n] of strings or integers.
        features: Numbers [n, k] that are appended to each input once it is encoded.
        tasks: The number of each example's task [n], where the data fixes the tasks.
        texts: The texts [n] that the inputs were encoded from, if they were.

    Examples:
        >>> Examples(np.eye(3), np.array(["a", "b", "a"]))[1:].labels.tolist()
        ['b', 'a']
    """

    inputs: NDArray[Any]
    labels: NDArray[Any]
    features: NDArray[Any] | None = None
    tasks: NDArray[Any] | None = None
    texts: NDArray[Any] | None = None

    @staticmethod
    def of(dataset: Any) -> "Examples":
        """Read a torch `Dataset` or `DataLoader` of inputs with their labels.

        Pillow's images become bytes [n, channels, height, width].
        """
        return Examples(*as_arrays(dataset))

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: NDArray[Any] | slice) -> "Examples":
        parts = self.features, self.tasks, self.texts
        extras = (None if part is None else part[rows] for part in parts)
        return Examples(self.inputs[rows], self.labels[rows], *extras)

    def floats(self) -> NDArray[Any]:
        """Give the inputs as a learner gets them. Bytes are pixels, and come to lie from 0 to 1."""
        return self.inputs / np.float32(255) if self.inputs.dtype == np.uint8 else self.inputs

    def given(self, with_texts: bool) -> NDArray[Any] | Embedded:
        """Give the `floats`, or `with_texts` an `Embedded` of them and any texts."""
        if with_texts and self.texts is not None:
            return Embedded(self.floats(), self.texts.tolist())
        return self.floats()


@dataclass(frozen=True)
class Dataset:
    """The training and test examples of a benchmark.

    Attributes:
        train: The training examples.
        test: The test examples.
        validation: A mask over `train`. During tuning, these rows are held back and take the
            place of `test`. `hold_out` makes such a mask.
        groups: The true coarse group of each label, where the data set has groups. The memory's
            themes are scored against them.
        descriptions: What each label means, in words, for runs that set `names=true`.
        unknown: Inputs that fit no label, for validation and for the test.

    Examples:
        >>> rows = Examples(np.eye(12), np.arange(12) % 2)
        >>> data = Dataset(rows[:10], rows[10:], hold_out(rows.labels[:10], 0.2))
        >>> len(data.train[data.validation])
        2
    """

    train: Examples
    test: Examples
    validation: NDArray[np.bool_]
    groups: dict[str, str] = field(default_factory=dict)
    descriptions: dict[str, str] = field(default_factory=dict)
    unknown: tuple[Examples, Examples] | None = None


def concatenate(parts: Sequence[Examples]) -> Examples:
    inputs = np.concatenate([part.inputs for part in parts])
    labels = np.concatenate([part.labels for part in parts])
    texts = [part.texts for part in parts if part.texts is not None]
    return Examples(inputs, labels, texts=np.concatenate(texts) if texts else None)


def text_examples(pairs: Sequence[tuple[str, str]]) -> Examples:
    """Examples from (text, label) pairs."""
    texts = np.array([text for text, _ in pairs], dtype=object)
    return Examples(texts, np.array([label for _, label in pairs]))


def hold_out(
    labels: NDArray[Any], share: float, families: Sequence[str] | None = None
) -> NDArray[np.bool_]:
    """Choose a `share` of each label's rows for a test or validation split, as a mask [n].

    Rows of one label that have one name among the `families` [n], such as copies of a text, are all
    chosen or all left, so a label may get less than its share. The choice follows a hash, not a
    random generator, so no library upgrade can move it.
    """
    members: dict[Any, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for row, label in enumerate(labels.tolist()):
        members[label][str(row) if families is None else families[row]].append(row)
    held = np.zeros(len(labels), dtype=bool)
    for by_family in members.values():
        room = round(share * sum(map(len, by_family.values())))
        for family in sorted(by_family, key=lambda x: sha256(f"{share} {x}".encode()).digest()):
            if len(rows := by_family[family]) <= room:
                held[rows] = True
                room -= len(rows)
    return held


def split_dataset(
    examples: Examples, test: float, validation: float, families: Sequence[str] | None = None
) -> Dataset:
    """Hold out the share `test` of the examples, and the share `validation` of the rest."""
    held = hold_out(examples.labels, test, families)
    train, kept = examples[~held], families and list(compress(families, ~held))
    return Dataset(train, examples[held], hold_out(train.labels, validation, kept))
