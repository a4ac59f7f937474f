"""The bookkeeping that the baselines share."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from sma._utils.arrays import checked_inputs, checked_labels, seeded
from sma._utils.errors import DoesNotFit, require
from sma._utils.tensors import choose_device, learning_device
from sma.learners.base import Learner, Setup
from sma.storage.state import Array, Label, State, Vocabulary, nest, part
from sma.storage.weights import module_state, restore_module, to_array

_QUERY_CHUNK = 2048


class Baseline(Learner):
    """A learner that works on checked tensors, with labels numbered from 0 in order of arrival.

    Subclasses write `build`, `fit` and `scores`, and `arrays` and `load` for their state. `build`
    and `fit` run with torch's generator seeded. Inputs are floats [n, *shape], on `self.device`.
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
        """Learn from inputs and their labels' numbers [n]."""

    @abstractmethod
    def scores(self, inputs: Tensor) -> Tensor:
        """Give scores [n, labels], higher for likelier labels. Those of unseen ones are ignored."""

    @abstractmethod
    def arrays(self) -> State:
        """Give the model's state, as arrays by name."""

    @abstractmethod
    def load(self, arrays: State) -> None:
        """Take up what `arrays` gave."""

    def trained_counts(self) -> Array | None:
        """Give the examples of each label, if its scores follow how common it was in training.

        Where labels are `equal`, these counts are divided out.
        """
        return None

    def familiarity(self, inputs: Tensor) -> Tensor:
        """How well each of the inputs fits some label: by default, its best score."""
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
        total, name = needed + names + 8, type(self).__name__
        if total > self.setup.budget:
            lack = f"A budget of {self.setup.budget:,} bytes is too small"
            raise DoesNotFit(f"{lack}: {name} needs {total:,}.")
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
                yield self._evened(scores)

    def _evened(self, scores: Array) -> Array:
        """Bayes' rule, on logits or on shares, as in logit adjustment (Menon et al. 2021)."""
        if self.setup.frequencies != "equal" or (counts := self.trained_counts()) is None:
            return scores
        counts = np.pad(counts, (0, self.known))[: self.known].clip(1).astype(scores.dtype)
        if self.calibrated:
            return np.asarray(scores - np.log(counts))
        return np.asarray(scores / counts / (scores / counts).sum(axis=1, keepdims=True))

    @torch.no_grad()
    def strangeness(self, inputs: Array, abstain: float) -> tuple[Array, Array | None] | None:
        chunks = torch.from_numpy(checked_inputs(inputs, self.setup.shape)).split(256)
        best = [self.familiarity(chunk.to(self.device)) for chunk in chunks]
        return -torch.cat(best).cpu().numpy(), None

    def state(self) -> State:
        parts = nest(labels=self.vocabulary.state(), learner=self.arrays())
        return {"calls": np.array([self.calls]), **parts}

    def restore(self, state: State) -> None:
        self.vocabulary = Vocabulary.restored(part(state, "labels"))
        self.calls = int(state["calls"][0])
        self.load(part(state, "learner"))


class BuiltIn(Baseline):
    """A baseline whose state is the attributes that `kept` names.

    Each is a tensor, an array, a torch module, or an object with `state` and `restore`.
    """

    kept: ClassVar[tuple[str, ...]] = ()

    def derive(self) -> None:
        """Renew whatever follows from the state. It is called after `fit` and after `load`."""

    def learn(self, inputs: Any, labels: Any) -> None:
        super().learn(inputs, labels)
        self.derive()

    def sizes(self) -> dict[str, int]:
        buffer = getattr(self, "buffer", None)  # Of the examples, if it stores any.
        return {} if buffer is None else dict(buffer.sizes())

    def arrays(self) -> State:
        return self.state_of(self.kept)

    def state_of(self, names: Iterable[str]) -> State:
        state: State = {}
        for name in names:
            match getattr(self, name):
                case Tensor() as tensor:
                    state[name] = to_array(tensor)
                case np.ndarray() as array:
                    state[name] = array.copy()
                case nn.Module() as module:
                    state |= nest(**{name: module_state(module)})
                case other if other is not None:
                    state |= nest(**{name: other.state()})
        return state

    def load(self, arrays: State) -> None:
        for name in self.kept:
            match getattr(self, name):
                case Tensor():
                    setattr(self, name, torch.tensor(arrays[name], device=self.device))
                case np.ndarray():
                    setattr(self, name, arrays[name].copy())
                case nn.Module() as module:
                    restore_module(module, part(arrays, name))
                case other if other is not None:
                    other.restore(part(arrays, name))
        self.derive()
