"""What a consolidation rule or a replay sampler is given, and what it must be."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Generic, Protocol

import numpy as np
from typing_extensions import TypeVar

from sma._utils.errors import SMAError
from sma.consolidation.sampling import checked_weights, logged_number, uniform
from sma.episodic.bank import EpisodicBank
from sma.prediction.model import Model
from sma.prediction.view import View
from sma.semantic.graph import SemanticGraph
from sma.storage.codec import distortion
from sma.storage.state import Array, State

NO_IDS = np.zeros(0, dtype=np.int64)

M = TypeVar("M", default=Model)
Losses = Callable[[Array, bool], Array]

_RECODE = 0.125  # An episode is coded again when its concept moves by this part of its error.


@dataclass(frozen=True)
class Context(Generic[M]):
    """What a rule, a sampler or an eviction policy is given.

    Attributes:
        bank: The episodes, as a table: `bank["label"]` is a column.
        graph: The semantic graph, whose `nodes` and `edges` are tables too.
        model: The trained parts. In a conversation memory, its encoder and policy.
        step: How many consolidations the memory has finished.
        requested: Whether a user asked for this consolidation, rather than its falling due.
        batch: For a rule with `due`, the ids of the batch that has just ended, if one has.
    """

    bank: EpisodicBank
    graph: SemanticGraph
    model: M
    step: int = 0
    requested: bool = False
    batch: range = range(0)
    revisit: Array = field(default_factory=NO_IDS.copy)  # Concepts that a merge has brought.
    seed: tuple[int, ...] = (0,)
    _owner: str = ""
    _states: dict[str, State] = field(default_factory=dict)
    _log: Callable[[tuple[int, str, float | None]], None] = lambda entry: None
    _sampler: Callable[[Any, Array], Any] = uniform
    _losses: Losses | None = None

    @cached_property
    def random(self) -> np.random.Generator:
        """A NumPy generator. Like torch's, it is seeded for this call."""
        return np.random.default_rng(self.seed)

    @property
    def state(self) -> State:
        """The part's own arrays, which are saved and count towards the budget."""
        return self._states.setdefault(self._owner, {})

    @cached_property
    def changed(self) -> Array:
        """The ids of the labelled concepts that pending episodes belong to, or a merge brought."""
        rows = self.bank.pending
        ids = np.union1d(self.bank["concept"][rows][self.bank["label"][rows] > 0], self.revisit)
        return ids[ids > 0]

    def log(self, **values: Any) -> None:
        """Send numbers to TensorBoard and to the run's `log`, as in `log(loss=0.3)`."""
        owner = self._owner.removeprefix("rules.")
        for name, value in values.items():
            self._log((self.step, f"{owner}.{name}", logged_number(name, value)))

    def replay_weights(self, rows: Array, losses: Losses | None = None) -> Array:
        """The sampler's relative weights [n] for replaying some `rows` [n]. 0 is never.

        `losses(rows, trial)` answers the sampler's calls of `context.losses`.
        """
        asked = replace(self, _owner="sampler", _losses=losses, seed=(*self.seed, 1))
        return checked_weights(self._sampler(asked, rows) if len(rows) else rows, rows)

    def losses(self, rows: Array, trial: bool = False) -> Array:
        """For a sampler: the loss [n] of some of its `rows`, in the model about to be trained.

        With `trial`, that is after one step on the new episodes alone, which is then taken back.
        """
        if self._losses is None:
            raise SMAError("Only a sampler has `losses`, if its rule gives them to replay_weights.")
        return self._losses(np.asarray(rows), trial)

    def has_grown(self, growth: float) -> bool:
        """Whether the pending episodes end a span in which the stream grew by the part `growth`."""
        before, now = math.log1p(self.bank.consolidated_id), math.log1p(self.bank.last_id)
        return now // math.log1p(growth) > before // math.log1p(growth)

    def view(self: "Context[Model]") -> View:
        """The memory as a readout sees it now."""
        return View.of(self.bank, self.graph, self.model)

    def move_concepts(self, ids: Array, centres: Array) -> None:
        """Give concepts (ascending `ids` [n]) new `centres` [n, d]. Their episodes stay put."""
        bank, nodes = self.bank, self.graph.nodes
        places = nodes.rows(ids)
        before = nodes.vectors(places)
        nodes.write(places, centres, self.graph.bits)
        if bank.anchors is None:
            return
        shifts, rows = before - nodes.vectors(places), bank.members(ids)
        which = ids.searchsorted(bank["concept"][rows])
        # A coarse code cannot express a shift far smaller than its own error, so leave it be.
        errors = distortion(bank["bits"][rows]) * nodes["spread"][places][which]
        stale = (np.vecdot(shifts, shifts)[which] > _RECODE * errors) | bank["pinned"][rows]
        rows, which = rows[stale], which[stale]
        bank.write(rows, bank.vectors(rows) + shifts[which], bank["bits"][rows])

    def assign(self, rows: Array, concept_ids: Array) -> None:
        """Make the episodes in `rows` [n] belong to these concepts [n], or all to one."""
        vectors = self.bank.vectors(rows) if self.bank.anchors is not None else None
        self.bank.set(rows, concept=concept_ids)
        if vectors is not None:
            self.bank.write(rows, vectors, self.bank["bits"][rows])


class Rule(Protocol):
    """A function of a `Context`, or a class with `__call__` whose parameters are its settings.

    It runs at each consolidation, unless it has a method `due(context)`. That is asked after each
    batch and when a user asks for a consolidation, and the rule runs whenever it says so.
    """

    def __call__(self, context: Context[Any], /) -> None: ...
