"""A user's replay sampler, as the baseline `replay` asks it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from sma._utils.errors import require
from sma._utils.names import short_name
from sma.consolidation.sampling import SAMPLERS, checked_weights, logged_number
from sma.learners.buffer import Reservoir
from sma.learners.network import NetworkLearner
from sma.storage.state import Array, Log, State, nest, part
from sma.storage.weights import to_array


@dataclass
class Bank:
    """The stored examples' columns `label`, counted from 1, and `id`."""

    buffer: Reservoir

    def __len__(self) -> int:
        return len(self.buffer)

    def __getitem__(self, column: str) -> Array:
        require(column in ("label", "id"), f"A baseline's bank has label and id, not {column!r}.")
        return np.asarray(self.buffer.examples[column] + (column == "label"), dtype=np.int64)


@dataclass
class ReplayContext:
    """What a sampler is given before each gradient step of the baseline `replay`.

    Attributes:
        bank: The stored examples.
        random: A NumPy generator, seeded for this call.
        state: The sampler's own arrays, which are saved and count towards the budget.
        step: How many times the sampler has been asked before.
    """

    bank: Bank
    random: np.random.Generator
    state: State
    step: int
    _learner: NetworkLearner
    _incoming: tuple[Tensor, Tensor]
    logged: list[tuple[str, float | None]] = field(default_factory=list)

    def losses(self, rows: Array, trial: bool = False) -> Array:
        """Give the cross-entropy [n] of these rows [n] of the bank. This changes nothing.

        With `trial`, it is measured after a step of plain SGD on the incoming examples alone.
        """
        if not len(rows):
            return np.zeros(0, np.float32)
        weights = self._stepped if trial else {}
        with torch.no_grad():
            return to_array(self._losses(weights, *self.bank.buffer.read(np.asarray(rows))))

    def log(self, **values: Any) -> None:
        """Send numbers to TensorBoard and to the run's `log`, as in `log(loss=0.3)`."""
        self.logged += [(name, logged_number(name, value)) for name, value in values.items()]

    @cached_property
    def _stepped(self) -> dict[str, Tensor]:
        network, rate = self._learner.network, self._learner.settings.learning_rate
        weights = {name: w for name, w in network.named_parameters() if w.requires_grad}
        with torch.enable_grad():
            loss = self._losses({}, *self._incoming).mean()
            slopes = torch.autograd.grad(loss, list(weights.values()), materialize_grads=True)
        pairs = zip(weights.items(), slopes, strict=True)
        return {name: weight.detach() - rate * slope for (name, weight), slope in pairs}

    def _losses(self, weights: dict[str, Tensor], inputs: Tensor, targets: Tensor) -> Tensor:
        """As in a test, so that no dropout blurs the comparison and no running statistic moves."""
        network = self._learner.network.eval()
        try:
            logits = torch.func.functional_call(network, weights, (inputs,))
        finally:
            network.train()
        return F.cross_entropy(logits[:, : self._learner.outputs], targets, reduction="none")


class Sampling:
    """The sampler of this `name`, with what it keeps from one step to the next."""

    def __init__(self, name: str, settings: Mapping[str, Any]) -> None:
        self._sampler = SAMPLERS.build_callable(name, settings)
        self._name, self._step = short_name(name), 0
        self._state: State = {}
        self._log: Log = {}

    def draw(
        self, count: int, learner: NetworkLearner, bank: Bank, incoming: tuple[Tensor, Tensor]
    ) -> Array:
        """So many rows, with replacement and by their weights. None if all weights are 0."""
        rows, random = np.arange(len(bank)), np.random.default_rng([learner.setup.seed, self._step])
        context = ReplayContext(bank, random, self._state, self._step, learner, incoming)
        weights = checked_weights(self._sampler(context, rows.copy()), rows)
        for name, array in context.state.items():
            numbers = isinstance(array, np.ndarray) and array.dtype.kind in "biuf"
            require(numbers, f"context.state[{name!r}] must be a NumPy array of numbers.")
        for name, value in context.logged:
            self._log.setdefault(f"{self._name}.{name}", []).append((self._step, value))
        self._state, self._step = context.state, self._step + 1
        return random.choice(rows, count, p=weights / weights.sum()) if weights.any() else rows[:0]

    def take_log(self) -> Log:
        log, self._log = self._log, {}
        return log

    def state(self) -> State:
        arrays = {name: array.copy() for name, array in self._state.items()}
        return {"step": np.array([self._step]), **nest(own=arrays)}

    def restore(self, state: State) -> None:
        self._step = int(state["step"][0])
        self._state = {name: array.copy() for name, array in part(state, "own").items()}
