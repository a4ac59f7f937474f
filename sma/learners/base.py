"""What a learner is."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

import numpy as np

from sma._utils.settings import within
from sma.storage.state import Array, Label, Log, State, state_bytes

if TYPE_CHECKING:
    from torch import nn

Feeding = Literal["batches", "tasks", "stream"]

# The types of settings, each with its closed range.
Count = Annotated[int, 1, math.inf]
Bits = Annotated[int, 1, 8]
Share = Annotated[float, 0, 1]
Weight = Annotated[float, 0, math.inf]


@dataclass(frozen=True)
class Setup:
    """What every learner is told before a stream.

    Attributes:
        shape: Of one input.
        labels: The most labels that will come.
        budget: The most bytes that its state may take, or None for no limit.
        seed: Of all that is random.
        device: `cpu`, `cuda`, `cuda:N` or `mps`.
        exemplars: The most examples that it may store, uncompressed, where there is no `budget`.
        label_exemplars: The same, for each label.
        frequencies: Whether it is tested on labels as common as `observed`, or on `equal` ones.

    >>> Setup(shape=(3, 8, 8), labels=10, budget=2**20).width
    192
    """

    shape: tuple[int, ...]
    labels: int
    budget: int | None = None
    seed: int = 0
    device: str = "cpu"
    exemplars: int | None = None
    label_exemplars: int | None = None
    frequencies: str = "observed"

    @property
    def width(self) -> int:
        """How many numbers one input has."""
        return math.prod(self.shape)


@dataclass
class Ranged:
    """Settings in which a field of the type `Annotated[T, least, most]` must lie in that range."""

    def __post_init__(self) -> None:
        for field in fields(self):
            if limits := getattr(field.type, "__metadata__", None):
                within(self, **{field.name: limits})


class Learner(ABC):
    """Learns from batches of inputs [n, *shape] with string or integer labels [n].

    It is made from a `Setup` and an instance of its `Settings`. To predict or score must change
    nothing in it.

    Attributes:
        Settings: The dataclass of its settings.
        feeding: Whether `learn` wants small `batches`, whole `tasks`, or the whole `stream`.
        one_pass: Whether it reads each example once whatever it is given, so that an online stream
            need not come in small batches.
        budgeted: Whether it is held to the budget.
        reads_texts: Whether, on a benchmark of texts, its inputs and descriptions come as an
            `Embedded`, with the texts beside the vectors.
    """

    Settings: ClassVar[type] = Ranged
    feeding: ClassVar[Feeding] = "tasks"
    one_pass: ClassVar[bool] = False
    budgeted: ClassVar[bool] = True
    reads_texts: ClassVar[bool] = False

    def __init__(self, setup: Setup, settings: Any) -> None:
        self.setup, self.settings = setup, settings

    @abstractmethod
    def learn(self, inputs: Any, labels: Any) -> None:
        """Learn a batch, a task or the stream, as `feeding` says."""

    @abstractmethod
    def predict(self, inputs: Any) -> Array:
        """Give a label [n] for each input, or None for each before any learning."""

    @abstractmethod
    def state(self) -> State:
        """Give all that it needs to go on: arrays by name, whose total size the budget limits."""

    @abstractmethod
    def restore(self, state: State) -> None:
        """Take up the `state()` of a learner with the same setup and settings, to resume a run."""

    @property
    def nbytes(self) -> int:
        """The size of `state()`."""
        return state_bytes(self.state())

    def probabilities(self, inputs: Any) -> tuple[list[Label], Array] | None:
        """Give the labels known and their probabilities [n, labels], if the method has any.

        A run's calibration error is measured from them.
        """
        return None

    def label_scores(self, inputs: Any) -> tuple[list[Label], Array] | None:
        """The labels and scores [n, labels] for `scoring=task`: by default, `probabilities`."""
        return self.probabilities(inputs)

    def describe(self, vectors: Any, parents: Mapping[int, int]) -> None:
        """Learn what the labels mean, in a run with `names=true`. By default, as examples.

        Args:
            vectors: The encoded description of each label, in order, and then of each parent.
            parents: For some labels, the row of their parent.
        """
        self.learn(vectors[: self.setup.labels], np.arange(self.setup.labels))

    def learn_unlabelled(self, inputs: Array) -> None:  # noqa: B027
        """Learn from inputs that have no label. By default they are ignored."""

    def strangeness(self, inputs: Any, abstain: float) -> tuple[Array, Array | None] | None:
        """Give scores [n] that rise the worse an input fits the labels, if the method can.

        With them comes a mask [n] of the inputs that it refuses, or None if it has no threshold.
        `abstain` is the share of the inputs that do fit which may be refused.
        """
        return None

    def themes(self) -> list[list[Label]]:
        """The labels in groups of related ones, if the method finds any."""
        return []

    def backbone(self) -> "nn.Module":
        """The trained network from inputs to features, which transfer probes copy."""
        from torch import nn

        return nn.Flatten()

    def save_memory(self, path: Path, label_names: Sequence[str]) -> None:  # noqa: B027
        """Leave a file for `sma inspect`, if the method has one. `sma run` calls this last of all.

        `label_names` has the name of each label, which the learner knows by its position.
        """

    def sizes(self) -> dict[str, int]:
        """Counts worth logging, such as the examples held, `episodes`, and `episode_bytes`."""
        return {}

    def take_log(self) -> Log:
        """By name, the steps and values logged since the last call, made after each task."""
        return {}
