"""What a learner is."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np

from sma.storage.state import Array, Label, Log, State, state_bytes

if TYPE_CHECKING:
    from torch import nn

Feeding = Literal["batches", "tasks", "stream"]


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
class NoSettings:
    pass


class Learner(ABC):
    """Learns from batches of inputs [n, *shape] with string or integer labels [n].

    Args:
        setup: What it is told about the stream.
        settings: An instance of its `Settings`.

    Attributes:
        Settings: The dataclass of its settings.
        feeding: Whether `learn` wants small `batches`, whole `tasks`, or the whole `stream`.
        one_pass: Whether it reads each example once whatever it is given, so that an online stream
            need not come in small batches.
        budgeted: Whether it is held to the budget.
        reads_texts: Whether, on a benchmark of texts, its inputs and descriptions come as an
            `Embedded`, with the texts beside the vectors.
    """

    Settings: ClassVar[type] = NoSettings
    feeding: ClassVar[Feeding] = "tasks"
    one_pass: ClassVar[bool] = False
    budgeted: ClassVar[bool] = True
    reads_texts: ClassVar[bool] = False

    def __init__(self, setup: Setup, settings: Any) -> None:
        self.setup, self.settings = setup, settings

    @abstractmethod
    def learn(self, inputs: Any, labels: Any) -> None:
        """Learn a batch, a task or the stream, as `feeding` says.

        Args:
            inputs: Numbers [n, *shape].
            labels: Strings or integers [n].
        """

    @abstractmethod
    def predict(self, inputs: Any) -> Array:
        """Classify a batch. This must change nothing.

        Args:
            inputs: Numbers [n, *shape].

        Returns:
            A label [n] for each input, or None for each before any learning.
        """

    @abstractmethod
    def state(self) -> State:
        """Give all that the learner needs in order to go on.

        Returns:
            Arrays by name, whose summed size is what the budget limits.
        """

    @abstractmethod
    def restore(self, state: State) -> None:
        """Become what another learner was, as when a run is resumed.

        Args:
            state: The `state()` of one with the same setup and settings.
        """

    @property
    def nbytes(self) -> int:
        """The size of `state()`."""
        return state_bytes(self.state())

    def probabilities(self, inputs: Any) -> tuple[list[Label], Array] | None:
        """Say how likely each label is, if the method can. This must change nothing.

        Args:
            inputs: Numbers [n, *shape].

        Returns:
            The labels known and their probabilities [n, labels], from which a run's calibration
            error is measured. By default it is None, and the run has no such error.
        """
        return None

    def label_scores(self, inputs: Any) -> tuple[list[Label], Array] | None:
        """Rank every label, as `scoring=task` needs. This must change nothing.

        Args:
            inputs: Numbers [n, *shape].

        Returns:
            The labels known and their scores [n, labels]. By default, the `probabilities`.
        """
        return self.probabilities(inputs)

    def describe(self, vectors: Any, parents: Mapping[int, int]) -> None:
        """Learn what the labels mean, in a run with `names=true`. By default, as examples.

        Args:
            vectors: The encoded description of each label, in order, and then of each parent.
            parents: For some labels, the row of their parent.
        """
        self.learn(vectors[: self.setup.labels], np.arange(self.setup.labels))

    def learn_unlabelled(self, inputs: Array) -> None:  # noqa: B027
        """Learn from inputs [n, *shape] that have no label. By default they are ignored."""

    def strangeness(self, inputs: Any, abstain: float) -> tuple[Array, Array | None] | None:
        """Say how badly each input fits the labels, if the method can. This must change nothing.

        Args:
            inputs: Numbers [n, *shape].
            abstain: The share of the inputs that do fit which may be refused.

        Returns:
            Scores [n], higher for stranger inputs, and a mask [n] of those that it refuses, or None
            in place of the mask if it has no threshold.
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

        Args:
            path: Where to write it.
            label_names: The name of each label, which the learner knows by its position.
        """

    def sizes(self) -> dict[str, int]:
        """Counts worth logging, such as the examples held, `episodes`, and `episode_bytes`."""
        return {}

    def take_log(self) -> Log:
        """By name, the steps and values logged since the last call, made after each task."""
        return {}
