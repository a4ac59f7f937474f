"""What a learner is, and the bookkeeping that the baselines share."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np
import torch
from torch import Tensor, nn

from sma._utils.arrays import checked_inputs, checked_labels, seeded
from sma._utils.errors import DoesNotFit, require
from sma._utils.tensors import choose_device, learning_device
from sma.storage.labels import Label, Vocabulary
from sma.storage.state import Array, Log, State, nest, part, state_bytes

_QUERY_CHUNK = 2048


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
        version: It rises whenever the method's results change, so that old records are not reused.
    """

    Settings: ClassVar[type] = NoSettings
    feeding: ClassVar[Literal["batches", "tasks", "stream"]] = "tasks"
    one_pass: ClassVar[bool] = False
    budgeted: ClassVar[bool] = True
    version: ClassVar[int] = 1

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

    def describe(self, vectors: Array, parents: Mapping[int, int]) -> None:
        """Learn what the labels mean, in a run with `names=true`. By default, as examples.

        Args:
            vectors: The encoded description of each label, in order, and then of each parent.
            parents: For some labels, the row of their parent.
        """
        self.learn(vectors[: self.setup.labels], np.arange(self.setup.labels))

    def learn_unlabelled(self, inputs: Array) -> None:  # noqa: B027
        """Learn from inputs [n, *shape] that have no label. By default they are ignored."""

    def strangeness(self, inputs: Array, abstain: float) -> tuple[Array, Array | None] | None:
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

    def backbone(self) -> nn.Module:
        """The trained network from inputs to features, which transfer probes copy."""
        return nn.Flatten()

    def sizes(self) -> dict[str, int]:
        """Counts worth logging. `episodes` is the number of examples held."""
        return {}

    def take_log(self) -> Log:
        """By name, the steps and values logged since the last call, made after each task."""
        return {}


class Baseline(Learner):
    """A learner that works on checked tensors, with labels numbered from 0 in order of arrival.

    Subclasses write `build`, `fit` and `scores`, and `arrays` and `load` for their state. `build`
    and `fit` run with torch's generator seeded.
    """

    makes_room: ClassVar[bool] = True  # Whether it can shrink when labels have long names.
    calibrated: ClassVar[bool] = False  # Whether the softmax of its scores is a probability.

    def __init__(self, setup: Setup, settings: Any) -> None:
        super().__init__(setup, settings)
        self.device = learning_device(choose_device(setup.device))
        self.vocabulary, self.calls = Vocabulary(), 0
        with seeded(setup.seed):
            self.build()

    @abstractmethod
    def build(self) -> None:
        """Make the untrained model, from `self.setup` and `self.settings`."""

    @abstractmethod
    def fit(self, inputs: Tensor, targets: Tensor) -> None:
        """Learn.

        Args:
            inputs: Floats [n, *shape], on `self.device`.
            targets: Their labels' numbers [n].
        """

    @abstractmethod
    def scores(self, inputs: Tensor) -> Tensor:
        """Score each label.

        Args:
            inputs: Floats [n, *shape], on `self.device`.

        Returns:
            Scores [n, labels], higher for likelier labels. Those of labels to come are ignored.
        """

    @abstractmethod
    def arrays(self) -> State:
        """Give the model's state.

        Returns:
            Arrays by name.
        """

    @abstractmethod
    def load(self, arrays: State) -> None:
        """Take up a state.

        Args:
            arrays: What `arrays` gave.
        """

    def trained_counts(self) -> Array | None:
        """Say how common its scores take each label to be, if they follow what it trained on.

        Returns:
            The examples of each label, or None. Where labels are `equal`, they are divided out.
        """
        return None

    def familiarity(self, inputs: Tensor) -> Tensor:
        """How well each of the inputs [n, *shape] fits some label: by default, its best score."""
        return self.scores(inputs)[:, : self.known].amax(1)

    @property
    def known(self) -> int:
        """How many labels have been seen."""
        return len(self.vocabulary)

    def room(self, needed: int) -> float:
        """The bytes left beside `needed` and the labels' names; infinite with no budget."""
        if self.setup.budget is None:
            return float("inf")
        names = max(self.vocabulary.nbytes, Vocabulary(range(self.setup.labels)).nbytes)
        if (total := needed + names + 8) > self.setup.budget:
            raise DoesNotFit(
                f"A budget of {self.setup.budget:,} bytes is too small: "
                f"{type(self).__name__} needs {total:,}."
            )
        return self.setup.budget - total

    def learn(self, inputs: Any, labels: Any) -> None:
        array = checked_inputs(inputs, self.setup.shape)
        given = checked_labels(labels, len(array))
        if not given:
            return
        vocabulary, most = self.vocabulary.extended(given), self.setup.labels
        require(len(vocabulary) <= most, f"This learner was set up for at most {most} labels.")
        if vocabulary is not self.vocabulary and self.setup.budget and not self.makes_room:
            total = self.nbytes - self.vocabulary.nbytes + vocabulary.nbytes
            require(total <= self.setup.budget, "The budget is too small for these labels' names.")
        self.vocabulary, self.calls = vocabulary, self.calls + 1
        targets = torch.from_numpy(vocabulary.numbers(given)).to(self.device)
        with seeded(self.setup.seed, self.calls), torch.enable_grad():
            self.fit(torch.from_numpy(array).to(self.device), targets)

    def predict(self, inputs: Any) -> Array:
        best = [scores.argmax(1) for scores in self._scored(inputs)]
        return self.vocabulary.decode(np.concatenate(best)) if best else np.full(len(inputs), None)

    def label_scores(self, inputs: Any) -> tuple[list[Label], Array]:
        scores = [*self._scored(inputs)] or [np.zeros((len(inputs), self.known))]
        return list(self.vocabulary.labels), np.concatenate(scores)

    def probabilities(self, inputs: Any) -> tuple[list[Label], Array] | None:
        if not self.calibrated:
            return None
        labels, scores = self.label_scores(inputs)
        return labels, torch.from_numpy(scores).softmax(1).numpy()

    @torch.no_grad()
    def _scored(self, inputs: Any) -> Iterator[Array]:
        array = checked_inputs(inputs, self.setup.shape)
        if self.known and len(array):
            for chunk in torch.from_numpy(array).split(_QUERY_CHUNK if array.ndim == 2 else 256):
                scores = self.scores(chunk.to(self.device))[:, : self.known].cpu().numpy()
                yield self._evened(scores) if self.setup.frequencies == "equal" else scores

    def _evened(self, scores: Array) -> Array:
        """Bayes' rule, on logits or on shares, as in logit adjustment (Menon et al. 2021)."""
        if (counts := self.trained_counts()) is None:
            return scores
        counts = np.pad(counts, (0, self.known))[: self.known].clip(1).astype(scores.dtype)
        if self.calibrated:
            return np.asarray(scores - np.log(counts))
        return np.asarray(scores / counts / (scores / counts).sum(axis=1, keepdims=True))

    @torch.no_grad()
    def strangeness(self, inputs: Array, abstain: float) -> tuple[Array, Array | None] | None:
        chunks = torch.from_numpy(checked_inputs(inputs, self.setup.shape)).split(256)
        best = [self.familiarity(own.to(self.device)) for own in chunks]
        return -torch.cat(best).cpu().numpy(), None

    def state(self) -> State:
        own = nest(labels=self.vocabulary.state(), learner=self.arrays())
        return {"calls": np.array([self.calls]), **own}

    def restore(self, state: State) -> None:
        self.vocabulary = Vocabulary.restored(part(state, "labels"))
        self.calls = int(state["calls"][0])
        self.load(part(state, "learner"))
