"""What a consolidation rule is given, and what it must be."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Generic, Protocol

import numpy as np
from typing_extensions import TypeVar

from sma._utils.arrays import as_floats
from sma._utils.errors import SMAError, require
from sma.episodic.bank import EpisodicBank
from sma.prediction.model import Model
from sma.prediction.view import View
from sma.semantic.graph import SemanticGraph
from sma.storage.codec import distortion
from sma.storage.state import Array, State

NO_IDS = np.zeros(0, dtype=np.int64)

M = TypeVar("M", default=Model)


@dataclass(frozen=True)
class Context(Generic[M]):
    """What a rule, a sampler or an eviction policy is given.

    Attributes:
        bank: The episodes, as a table: `bank["label"]` is a column.
        graph: The semantic graph, whose `nodes` and `edges` are tables too.
        model: The trained parts: `network`, `gnn`, `readout` and `embed(inputs)`. In a conversation
            memory, its encoder and policy.
        random: A NumPy generator. Like torch's, it is seeded for this call.
        state: The part's own arrays, which are saved and count towards the budget.
        step: How many consolidations the memory has finished.
        requested: Whether a user asked for this consolidation, rather than its falling due.
    """

    bank: EpisodicBank
    graph: SemanticGraph
    model: M
    random: np.random.Generator
    state: State
    _revisit: Array = field(default_factory=NO_IDS.copy)
    step: int = 0
    _log: Callable[[str, float | None], None] = lambda name, value: None
    _sampler: Callable[[Any, Array], Any] = lambda context, rows: np.ones(len(rows))
    requested: bool = False

    def log(self, **values: Any) -> None:
        """Send numbers to TensorBoard and to the `log` of the run in `results.json`.

        Args:
            **values: One number for each name, as in `log(loss=0.3)`. A tensor of one will do.
        """
        for name, value in values.items():
            try:
                number = float(as_floats(value).item())
            except (TypeError, ValueError) as error:
                raise SMAError(f"context.log takes one number for {name}.") from error
            self._log(name, number if math.isfinite(number) else None)

    def replay_weights(self, rows: Array) -> Array:
        """Ask the memory's sampler how often some episodes should be replayed.

        Args:
            rows: Rows [n] of the bank.

        Returns:
            Their relative weights [n]. An episode with the weight 0 is not to be replayed.
        """
        weights = as_floats(self._sampler(self, rows) if len(rows) else rows)
        valid = weights.shape == rows.shape and np.isfinite(weights).all() and (weights >= 0).all()
        require(valid, "The sampler must give each of the rows a finite weight of 0 or more.")
        return weights

    def has_grown(self, growth: float) -> bool:
        """Give a schedule for work that should come more seldom as the stream goes on.

        Args:
            growth: By what part of its length the stream should grow between two times.

        Returns:
            Whether the pending episodes have brought such a time.
        """
        seen = self.bank.consolidated_id, self.bank.last_id
        before, now = (math.log1p(count) // math.log1p(growth) for count in seen)
        return now > before

    def view(self: "Context[Model]") -> View:
        """The memory as a readout sees it now, for a rule that trains one."""
        return View(self.bank, self.graph, self.model)

    @property
    def changed(self) -> Array:
        """The ids of the labelled concepts that pending episodes belong to, or a merge brought."""
        rows = self.bank.pending
        ids = np.union1d(self.bank["concept"][rows][self.bank["label"][rows] > 0], self._revisit)
        return ids[ids > 0]

    def move_concepts(self, ids: Array, centres: Array) -> None:
        """Give concepts new centres, and leave their episodes where they are.

        Args:
            ids: The concepts' ids [n], ascending.
            centres: Their new centres [n, d].
        """
        bank, nodes = self.bank, self.graph.nodes
        stored = nodes.codec.decode(nodes.codec.encode(centres, np.full(len(ids), self.graph.bits)))
        shifts = np.square(stored - nodes.vectors(nodes.rows(ids))).sum(axis=1)
        rows = bank.members(ids[:0] if bank.anchors is None else ids)
        which = np.searchsorted(ids, bank["concept"][rows])
        # A coarse code cannot express a shift far smaller than its own error, so leave it be.
        errors = distortion(bank["bits"][rows]) * nodes["spread"][nodes.rows(ids)][which]
        rows = rows[(shifts[which] > errors * self.graph.settings.recode) | bank["pinned"][rows]]
        vectors = bank.vectors(rows)
        nodes.write(nodes.rows(ids), centres, self.graph.bits)
        bank.write(rows, vectors, bank["bits"][rows])

    def assign(self, rows: Array, concept_ids: Array) -> None:
        """Make episodes belong to other concepts.

        Args:
            rows: Rows [n] of the bank.
            concept_ids: The id of each one's concept, or one id for all.
        """
        vectors = self.bank.vectors(rows)
        self.bank.set(rows, concept=concept_ids)
        if self.bank.anchors is not None:
            self.bank.write(rows, vectors, self.bank["bits"][rows])


class Rule(Protocol):
    """A function of a `Context`, or a class with `__call__` whose parameters are its settings."""

    def __call__(self, context: Context[Any], /) -> None: ...
