"""A user's replay sampler, as the baseline `replay` asks it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sma._utils.errors import require
from sma._utils.names import short_name
from sma.consolidation.context import SAMPLERS, checked_weights, logged_number
from sma.learners.buffer import Reservoir
from sma.storage.modules import to_array
from sma.storage.state import Array, Log, State, nest, part


@dataclass
class Trial:
    """A network as it is, and as one step of plain SGD on the incoming examples would leave it."""

    network: nn.Module
    outputs: int  # How many take part in the loss.
    learning_rate: float
    incoming: tuple[Tensor, Tensor]

    @torch.no_grad()
    def losses(self, inputs: Tensor, targets: Tensor, stepped: bool) -> Tensor:
        return self._losses(self._stepped if stepped else {}, inputs, targets)

    @cached_property
    def _stepped(self) -> dict[str, Tensor]:
        weights = {name: w for name, w in self.network.named_parameters() if w.requires_grad}
        with torch.enable_grad():
            loss = self._losses({}, *self.incoming).mean()
            slopes = torch.autograd.grad(loss, list(weights.values()), materialize_grads=True)
        pairs = zip(weights.items(), slopes, strict=True)
        return {name: weight - self.learning_rate * slope for (name, weight), slope in pairs}

    def _losses(self, weights: dict[str, Tensor], inputs: Tensor, targets: Tensor) -> Tensor:
        """As in a test, so that no dropout blurs the comparison and no running statistic moves."""
        self.network.eval()
        try:
            logits = torch.func.functional_call(self.network, weights, (inputs,))
        finally:
            self.network.train()
        return F.cross_entropy(logits[:, : self.outputs], targets, reduction="none")


class Bank:
    """The stored examples' columns `label`, counted from 1, and `id`."""

    def __init__(self, buffer: Reservoir) -> None:
        self._table = buffer.examples

    def __len__(self) -> int:
        return len(self._table)

    def __getitem__(self, column: str) -> Array:
        require(column in ("label", "id"), f"A baseline's bank has label and id, not {column!r}.")
        return np.asarray(self._table[column] + (column == "label"), dtype=np.int64)


@dataclass
class ReplayContext:
    """What a sampler is given before each gradient step of the baseline `replay`.

    Attributes:
        bank: The stored examples, with the columns `label`, counted from 1, and `id`.
        random: A NumPy generator, seeded for this call.
        state: The sampler's own arrays, which are saved and count towards the budget.
        step: How many times the sampler has been asked before.
    """

    bank: Bank
    random: np.random.Generator
    state: State
    step: int
    _buffer: Reservoir
    _trial: Trial
    _log: Callable[[str, float | None], None]

    def losses(self, rows: Array, trial: bool = False) -> Array:
        """Give the cross-entropy of some stored examples. This changes nothing.

        Args:
            rows: Rows [n] of the bank.
            trial: Whether to measure after a trial gradient step on the incoming examples alone.

        Returns:
            Their losses [n].
        """
        if not len(rows):
            return np.zeros(0, np.float32)
        return to_array(self._trial.losses(*self._buffer.read(np.asarray(rows)), trial))

    def log(self, **values: Any) -> None:
        """Send numbers to TensorBoard and to the `log` of the run in `results.json`.

        Args:
            **values: One number for each name, as in `log(loss=0.3)`.
        """
        for name, value in values.items():
            self._log(name, logged_number(name, value))


class Sampling:
    """The sampler of this `name`, with what it keeps from one step to the next."""

    def __init__(self, name: str, settings: Mapping[str, Any], seed: int) -> None:
        self._sampler = SAMPLERS.build_callable(name, settings)
        self._name, self._seed, self._step = short_name(name), seed, 0
        self._state: State = {}
        self._log: Log = {}

    def draw(self, count: int, buffer: Reservoir, trial: Trial) -> Array:
        """So many rows, with replacement and by their weights. None if all weights are 0."""
        rows, random = np.arange(len(buffer)), np.random.default_rng([self._seed, self._step])
        context = ReplayContext(
            Bank(buffer), random, self._state, self._step, buffer, trial, self._note
        )
        weights = checked_weights(self._sampler(context, rows.copy()), rows)
        for name, array in context.state.items():
            numbers = isinstance(array, np.ndarray) and array.dtype.kind in "biuf"
            require(numbers, f"context.state[{name!r}] must be a NumPy array of numbers.")
        self._state, self._step = context.state, self._step + 1
        return random.choice(rows, count, p=weights / weights.sum()) if weights.any() else rows[:0]

    def _note(self, name: str, value: float | None) -> None:
        self._log.setdefault(f"{self._name}.{name}", []).append((self._step, value))

    def take_log(self) -> Log:
        log, self._log = self._log, {}
        return log

    def state(self) -> State:
        own = {name: array.copy() for name, array in self._state.items()}
        return {"step": np.array([self._step]), **nest(own=own)}

    def restore(self, state: State) -> None:
        self._step = int(state["step"][0])
        self._state = {name: array.copy() for name, array in part(state, "own").items()}
