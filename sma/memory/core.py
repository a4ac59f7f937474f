"""What every memory shares: the bank, the graph, and the schedule of consolidation and eviction."""

import math
from collections import ChainMap, deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, Generic, TypeVar

import numpy as np
import torch

from sma._utils.arrays import as_floats, seeded
from sma._utils.errors import DoesNotFit, require
from sma.consolidation import Context
from sma.consolidation.abstract import fit_capacity
from sma.consolidation.context import NO_IDS
from sma.episodic.bank import EpisodicBank
from sma.forgetting.eviction import Importance, drop_aside, forget
from sma.forgetting.policies import EVICTIONS
from sma.memory.settings import CoreSettings
from sma.semantic.graph import SemanticGraph, concept_bytes
from sma.storage.codec import MAX_BITS
from sma.storage.labels import Vocabulary
from sma.storage.state import Array, State, nest, part, state_bytes
from sma.storage.table import ALL_ROWS, Table
from sma.storage.texts import text_bytes
from sma.storage.vectors import VectorTable
from sma.storage.weights import Weights

M = TypeVar("M")

MOST_CITED = 100_000  # Recalled ids that may wait for `count_uses`.
_MOST_LOGGED = 100_000  # Numbers that may wait to be taken from the log.
_UNLIMITED = 2**60
_SMALLEST_ALLOWANCE = 4096
_PROTECTED_SHARE = 0.2  # Of the budget: the most for names, descriptions and pinned episodes.
_TEXT_SHARE = 0.25  # Of the budget: the most for one text.


class Core(Generic[M]):
    """A memory of vectors of one `width`. It trusts its arguments: its holder checks them.

    `model` is what rules get as `context.model`. Those of its `parts` that are torch modules, and
    its `tables`, are counted and saved, and a subclass may keep `reserved` bytes more. `states` has
    the arrays that each rule or part keeps, and `log` the step, name and value of what they logged.
    """

    def __init__(
        self,
        model: M,
        width: int,
        budget: int | None,
        settings: CoreSettings,
        seed: int,
        device: torch.device,
        parts: dict[str, Any] | None = None,
        tables: Mapping[str, VectorTable] | None = None,
        reserved: int = 0,
    ) -> None:
        self.model, self.settings, self.seed = model, settings, seed
        self.shape: tuple[int, ...] = (width,)
        self.budget = _UNLIMITED if budget is None else budget
        with seeded(seed):
            eviction = EVICTIONS.build_callable(
                settings.eviction,
                settings.eviction_settings,
                forgetting=settings.forgetting,
                seed=seed,
            )
        self._parts = ChainMap(parts or {}, {"eviction": eviction})
        self._importance, self._tables = Importance(settings.forgetting), tables or {}
        self.weights = Weights(self._parts)
        self._fixed_bytes = (
            self.weights.nbytes + reserved + sum(own.nbytes for own in self._tables.values())
        )
        allowance = max(self.budget - self._fixed_bytes, 0)
        self.graph = SemanticGraph(width, allowance, settings.graph, device)
        self.bank = EpisodicBank(self.graph.nodes.codec, device=device)
        self.vocabulary = Vocabulary()
        self.rules = settings.build_rules()
        owners = [*(f"rules.{name}" for name in self.rules), "sampler", "eviction"]
        self.states: dict[str, State] = {owner: {} for owner in owners}
        self.log: deque[tuple[int, str, float | None]] = deque(maxlen=_MOST_LOGGED)
        self.consolidations = self.evictions = 0

    def require_room(self, labels: int, protected_bytes: int = 0, longest_text: int = 0) -> None:
        """Refuse what no amount of forgetting could make room for."""
        require(
            longest_text <= _TEXT_SHARE * self.graph.allowance,
            f"A text of {longest_text:,} bytes would take over a quarter of the budget.",
        )
        if (needed := self.least_bytes(labels, protected_bytes)) > self.budget:
            raise DoesNotFit(
                f"A budget of {self.budget:,} bytes is too small: SMA needs {needed:,} for its "
                f"model, {labels:,} labels and any descriptions or pinned episodes."
            )

    def least_bytes(self, labels: int, protected_bytes: int) -> int:
        bank, protected_bytes = self.bank, protected_bytes + self.graph.knowledge_bytes
        if bank.total("pinned"):
            protected_bytes += int((bank["text_bytes"][bank["pinned"]] + self.episode_bytes).sum())
        concepts = (labels + 1) * concept_bytes(self.graph.width, self.graph.settings)
        allowance = max(
            concepts / self.graph.settings.largest_share, protected_bytes / _PROTECTED_SHARE
        )
        return self._fixed_bytes + int(max(allowance, _SMALLEST_ALLOWANCE)) + 1

    def resize(self, budget: int) -> None:
        """Live within another budget, as a core that shares one must."""
        graph, before = self.graph, self.nbytes
        self.budget, graph.allowance = budget, budget - self._fixed_bytes
        rank = int(graph.settings.covariance_share * graph.allowance) // (2 * graph.width)
        if (spare := len(graph.covariance.factor) - rank) > 0:  # The least directions come first.
            graph.covariance = replace(graph.covariance, factor=graph.covariance.factor[spare:])
        fit_capacity(self.context())  # type: ignore[arg-type]
        self.fit_graph()
        if self.nbytes != before:
            self._outdate()
        self.fit_budget()

    @property
    def episode_bytes(self) -> int:
        """The most that a new episode takes, without its text."""
        return self.settings.bits * self.bank.plane_bytes + 24

    def observe(
        self,
        inputs: Array,
        labels: Array,
        texts: Sequence[str] | None,
        pinned: bool,
        notes: Sequence[str] | None = None,
        **columns: Array,
    ) -> Array:
        """`inputs` [n, *shape], with `labels` [n] counted from 1. Returns the episodes' ids."""
        bank, first_id = self.bank, self.bank.last_id + 1
        costs = np.full(len(inputs), self.episode_bytes)
        if texts is not None:
            costs += [text_bytes(text) for text in texts]
        if notes is not None:
            costs += [text_bytes(note) for note in notes]
        spent = np.cumsum(costs)
        self._outdate()
        start = 0
        while start < len(inputs):
            # Up to the episode with which a consolidation falls due.
            room = self._pending_room() + spent[start] - costs[start]
            due = min(
                start + self.settings.period - len(bank.pending), spent.searchsorted(room) + 1
            )
            chunk = slice(start, max(int(due), start + 1))
            vectors = inputs[chunk].reshape(-1, math.prod(self.shape))
            own = {name: values[chunk] for name, values in columns.items()}
            ids = bank.add(vectors, self.settings.bits, label=labels[chunk], pinned=pinned, **own)
            if texts is not None:
                bank.set_texts(bank.rows(ids), texts[chunk], notes and notes[chunk])
            if self._is_due():
                self.consolidate()
            self.fit_budget()
            start = chunk.stop
        return first_id + np.arange(len(inputs))

    def _is_due(self) -> bool:
        return len(self.bank.pending) >= self.settings.period or self._pending_room() <= 0

    def _pending_room(self) -> int:
        pending = self.bank["text_bytes"][self.bank.pending] + self.episode_bytes
        return int(self.settings.pending_share * self.graph.allowance) - int(pending.sum())

    def consolidate(self, revisit: Array = NO_IDS) -> None:
        """The rules take the concepts in `revisit` to have changed, as those of new episodes."""
        self._outdate()
        requested = not len(revisit) and not self._is_due() and not self._overflows()
        for number, (name, rule) in enumerate(self.rules.items()):
            with self._calling(f"rules.{name}", number, revisit=revisit) as context:
                rule(replace(context, requested=requested))
        self.weights.round()
        self.bank.consolidated_id = self.bank.last_id
        self.consolidations += 1
        if not self.settings.keep_episodes:
            self.evictions += int((loose := ~self.bank["pinned"]).sum())
            self.bank.remove(loose)
        self.fit_graph()
        self.fit_budget()

    def context(self, revisit: Array = NO_IDS) -> Context[M]:
        """For changes that no rule makes."""
        random = np.random.default_rng(self.seed)
        return Context(self.bank, self.graph, self.model, random, {}, revisit, self.consolidations)

    @contextmanager
    def _calling(self, owner: str, *seed: int, revisit: Array = NO_IDS) -> Iterator[Context[M]]:
        with seeded(self.seed, self.consolidations, *seed) as random, torch.enable_grad():
            context = self._owned(replace(self.context(revisit), random=random), owner)
            yield replace(context, _sampler=self._sample) if "sampler" in self._parts else context

    def _owned(self, context: Context[M], owner: str) -> Context[M]:
        log = partial(self._note, owner.removeprefix("rules."))
        return replace(context, state=self.states[owner], _log=log)

    def _sample(self, context: Context[M], rows: Array) -> Any:
        return self._parts["sampler"](self._owned(context, "sampler"), rows)

    def _note(self, owner: str, name: str, value: float | None) -> None:
        self.log.append((self.consolidations, f"{owner}.{name}", value))

    def fit_graph(self) -> None:
        nodes, bits = self.graph.nodes, self.graph.bits
        if len(rows := np.flatnonzero(nodes["bits"] > bits)):
            self.context().move_concepts(nodes["id"][rows], nodes.vectors(rows))
        for table in self._tables.values():
            table.coarsen(bits)

    def _overflows(self) -> bool:
        return self.nbytes > self.budget

    def fit_budget(self) -> None:
        if self.nbytes <= self.budget:
            return
        self._outdate()
        settings = self.settings.forgetting
        allowed = int((1 - settings.headroom) * self.budget)
        self.evictions += drop_aside(self.bank, self.nbytes - allowed)
        if len(self.bank) and (excess := self.nbytes - allowed) > 0:
            importance = self._importance(self.bank, self.graph)
            self.evictions += forget(
                self.bank, excess, self._priorities(importance), importance, settings
            )
        if self.nbytes > self.budget and len(self.bank.pending):
            self.consolidate()
        require(self.nbytes <= self.budget, "The rules keep more than the budget can hold.")

    def _priorities(self, importance: Array) -> Array:
        size, policy = len(self.bank), self._parts["eviction"]
        with self._calling("eviction", len(self.rules), self.bank.last_id) as context:
            given = policy(context, importance)
        if isinstance(policy, torch.nn.Module):
            self.weights.round()
        priorities = as_floats(given)
        require(
            priorities.shape in ((size,), (size, MAX_BITS)) and not np.isnan(priorities).any(),
            f"The eviction policy {self.settings.eviction} must give a number for each episode, or "
            f"{MAX_BITS} for each.",
        )
        return priorities

    def count_uses(self, ids: Array) -> None:
        """Of episodes, some of which may have gone."""
        if len(bank := self.bank):
            ids, times = np.unique(ids, return_counts=True)
            rows = bank.rows(ids).clip(max=len(bank) - 1)
            held = bank["id"][rows] == ids
            bank.set(rows[held], uses=np.minimum(bank["uses"][rows] + times, 255)[held])
            self.fit_budget()

    def changed(self) -> None:
        """To be called after the bank or the graph was changed from outside."""
        self._outdate()
        self.fit_budget()

    def _outdate(self) -> None:
        """Called before any change, for a subclass to drop what it has derived."""

    @property
    def nbytes(self) -> int:
        parts = self.bank, self.graph, self.weights, self.vocabulary
        tables = sum(table.nbytes for table in self._tables.values())
        return sum(part.nbytes for part in parts) + tables + state_bytes(self._own_state())

    @property
    def tables(self) -> dict[str, Table]:
        graph = self.graph
        return {"episodes": self.bank, "nodes": graph.nodes, "edges": graph.edges, **self._tables}

    def _own_state(self) -> State:
        counters = np.array([self.consolidations, self.evictions])
        return {"counters": counters, "shape": np.array(self.shape), **nest(**self.states)}

    def state(self, rows: slice = ALL_ROWS) -> State:
        """`rows` are those of each of the `tables`."""
        tables = {name: table.state(rows) for name, table in self._tables.items()}
        return self._own_state() | nest(
            bank=self.bank.state(rows),
            graph=self.graph.state(rows),
            model=self.weights.state() | nest(**tables),
            labels=self.vocabulary.state(),
        )

    def restore(self, state: State) -> None:
        self._outdate()
        self.consolidations, self.evictions = state["counters"].tolist()
        self.bank.restore(part(state, "bank"))
        self.graph.restore(part(state, "graph"))
        self.weights.restore(part(state, "model"))
        for name, table in self._tables.items():
            table.restore(part(state, f"model.{name}"))
        self.vocabulary = Vocabulary.restored(part(state, "labels"))
        self.states = {owner: part(state, owner) for owner in self.states}
