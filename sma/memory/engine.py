"""The heart of every memory: add episodes, run the rules that are due, and forget."""

import warnings
from collections import deque
from collections.abc import Sequence
from typing import Any, Generic, TypeVar

import numpy as np

from sma._utils.arrays import as_floats, seeded
from sma._utils.errors import DoesNotFit, require
from sma.consolidation.context import NO_IDS, Context
from sma.consolidation.sampling import uniform
from sma.episodic.bank import EpisodicBank, lots_of
from sma.forgetting.eviction import EVICTIONS, PENDING_BITS, Forgetting, crowds, drop_aside
from sma.forgetting.settings import Importance
from sma.memory.settings import CoreSettings
from sma.semantic.graph import LABEL, LARGEST_SHARE, SemanticGraph
from sma.semantic.rules import NO_RULES
from sma.semantic.terms import Terms
from sma.storage.codec import MAX_BITS
from sma.storage.state import Array, State, Vocabulary, nest, part, state_bytes
from sma.storage.table import ALL_ROWS, Table, text_bytes
from sma.storage.weights import Weights

M = TypeVar("M")

MOST_WAITING = 100_000  # Recalled ids that may wait to be counted, and numbers in the log.
_SMALLEST_ALLOWANCE = 4096
_LATEST = 256  # Episodes that show how long the next texts will be.
# Parts of the budget: the most for names, descriptions and pinned episodes; for one text; and for
# new episodes before they are consolidated.
_PROTECTED_SHARE, _TEXT_SHARE, _PENDING_SHARE = 0.2, 0.25, 0.125


class Engine(Generic[M]):
    """A bank and a graph of one `width`, under one budget. Its holder checks all arguments.

    `model` is what rules get as `context.model`. `weights` has the learned parts that are counted
    and saved, `states` the arrays that each rule or part keeps, and `log` what those have logged.
    """

    def __init__(
        self,
        model: M,
        weights: Weights,
        width: int,
        budget: int | None,
        settings: CoreSettings,
        seed: int = 0,
        covariance_rank: int = 0,
    ) -> None:
        self.model, self.weights, self.settings, self.seed = model, weights, settings, seed
        forgetting = settings.forgetting
        self.shape: tuple[int, ...] = (width,)  # Of one input.
        self.budget = 2**60 if budget is None else budget
        self.limits: tuple[int | None, int | None] = None, None  # Of rows: in all, for each label.
        with seeded(seed):
            name, chosen = settings.eviction, settings.eviction_settings
            policy = EVICTIONS.build_callable(name, chosen, forgetting=forgetting, seed=seed)
        weights.put("eviction", policy)
        allowance = max(self.budget - weights.reserved, 0)
        self.graph = SemanticGraph(width, allowance, settings.graph, covariance_rank)
        self.bank, self.vocabulary = EpisodicBank(self.graph.nodes.codec), Vocabulary()
        self.rules = settings.build_rules()
        self.states: dict[str, State] = {}
        self.log: deque[tuple[int, str, float | None]] = deque(maxlen=MOST_WAITING)
        self.consolidations = self.evictions = 0
        self._importance = Importance(forgetting.signals, forgetting.signal_settings)

    def observe(
        self,
        inputs: Array,
        labels: Array,
        texts: Sequence[str] | None = None,
        pinned: bool = False,
        notes: Sequence[str] | None = None,
        **columns: Array,
    ) -> Array:
        """Store `inputs` [n, *shape] and `labels` [n], counted from 1. Give their ids.

        `end_batch` or `fit_budget` must follow.
        """
        bank, first_id, start = self.bank, self.bank.last_id + 1, 0
        costs = np.full(len(inputs), self.episode_bytes)
        for words in filter(None, (texts, notes)):
            costs += [text_bytes(text) for text in words]
        while start < len(inputs):
            # Up to the episode with which a consolidation falls due.
            rows, room = self._until_due()
            fitting = int(costs[start : start + max(rows, 0)].cumsum().searchsorted(room)) + 1
            chunk = slice(start, start + max(min(rows, fitting), 1))
            given = {name: column[chunk] for name, column in columns.items()}
            vectors = inputs[chunk].reshape(len(inputs[chunk]), -1)
            fine = pinned | self._may_be_asked(labels[chunk])
            bits = np.where(fine, self.settings.bits, self._arrival_bits())
            ids = bank.add(vectors, bits, label=labels[chunk], pinned=pinned, **given)
            if texts is not None:
                bank.set_texts(bank.rows(ids), texts[chunk], notes and notes[chunk])
            if len(ids) >= min(rows, fitting):
                self.consolidate(requested=False)
            start = chunk.stop
        return first_id + np.arange(len(inputs))

    def end_batch(self, first_id: int) -> None:
        """The episodes from this id on were one batch. Run the rules that say they are due."""
        self.bank.note_batch(first_id)
        self._run_rules(periodic=False, batch=range(first_id, self.bank.last_id + 1))
        self.fit_budget()

    def consolidate(self, requested: bool = True, revisit: Array = NO_IDS) -> None:
        """The rules take the concepts in `revisit` to have changed, as those of new episodes."""
        # If only a user's rule may train the network, its first labelled episodes show if one does.
        untrained = not self.bank.holds_embeddings and "represent" not in self.rules
        watched = untrained and not len(self.graph.labelled_rows) and self.bank["label"].any()
        before = part(self.weights.state(), "network") if watched else {}
        self._run_rules(periodic=True, requested=requested, revisit=revisit)
        after = part(self.weights.state(), "network") if watched else {}
        if before and all(np.array_equal(before[name], after[name]) for name in before):
            warnings.warn(
                f"No rule has trained the network {vars(self.settings)['network']}, since `rules` "
                "leaves out represent. To keep the default rules, give your own as extra_rules.",
                stacklevel=2,
            )
        self.bank.consolidated_id = self.bank.last_id
        self.consolidations += 1
        if not self.settings.keep_episodes:
            self.evictions += int((~self.bank["pinned"]).sum())
            self.bank.remove(~self.bank["pinned"])
        self.fit_graph()
        self.fit_budget()

    def _run_rules(self, periodic: bool, **occasion: Any) -> None:
        for number, (name, rule) in enumerate(self.rules.items()):
            due = getattr(rule, "due", None)
            # One that says when it is due is asked after each batch, and on request.
            asked = occasion.get("requested") or not periodic
            if not (asked if due else periodic):
                continue
            seed = self.seed, self.consolidations, number, 0 if periodic else self.bank.last_id
            context = self.context(seed=seed, _owner=f"rules.{name}", **occasion)
            if not due or due(context):
                with seeded(*seed):
                    rule(context)
                self.weights.round()  # Any rule may have trained any part.
                if not self.bank.holds_embeddings:
                    self.clear_caches()
                    self.bank.forget_index()

    def clear_caches(self) -> None:
        self.weights.clear_cache()

    def context(self, **fields: Any) -> Context[M]:
        sampler = self.weights.parts.get("sampler", uniform)
        shared = {"_states": self.states, "_log": self.log.append, "_sampler": sampler}
        return Context(self.bank, self.graph, self.model, self.consolidations, **shared, **fields)

    @property
    def episode_bytes(self) -> int:
        """The most that a new episode takes, without its text."""
        return self.settings.bits * self.bank.plane_bytes + 24

    def _until_due(self) -> tuple[int, int]:
        """How many more episodes, and bytes of them, make a consolidation fall due."""
        pending = self.bank.pending
        taken = len(pending) * self.episode_bytes
        if self.bank.total("text_bytes"):
            taken += int(self.bank["text_bytes"][pending].sum())
        # Training an encoder is dear, and gains from seeing more labels at once.
        room = int(_PENDING_SHARE * self.graph.allowance) * (1 if self.bank.holds_embeddings else 2)
        return self.settings.period - len(pending), room - taken

    def _may_be_asked(self, labels: Array) -> Array:
        """Which new episodes [n] may be spared as questions, and so must arrive finely coded.

        Until it has a concept to be relative to, a code loses a part of the whole vector's length.
        That would make the questions seem stranger than real queries are.
        """
        bank = self.bank
        share = self.settings.forgetting.spared * len(bank) / max(bank.last_id, 1)
        lots = lots_of(bank.last_id + 1 + np.arange(len(labels)))
        is_coarse = bank.anchors is not None and self._arrival_bits() <= PENDING_BITS
        return np.asarray((labels > 0) & (lots < share) & is_coarse)

    def _arrival_bits(self) -> int:
        """The precision of a new episode. In a faded bank, a finer one would fade at once."""
        faded = max(PENDING_BITS, self.settings.forgetting.fewest_bits)
        is_faded = 0 < self.bank.total("bits") <= faded * len(self.bank)
        return min(faded, self.settings.bits) if is_faded else self.settings.bits

    def _headroom(self) -> int:
        """What is freed beyond need: room for the rest of the period, so as to forget seldom."""
        rows, room = self._until_due()
        latest = self.bank["text_bytes"][-_LATEST:]
        text = int(latest.sum()) // max(int(np.count_nonzero(latest)), 1)
        each = self._arrival_bits() * self.bank.plane_bytes + self.bank.row_bytes + text
        wanted = min(rows, room // (self.episode_bytes + text) + 1) * each
        return min(max(wanted, self.budget // 100), self.budget // 8)

    def fit_budget(self) -> None:
        """Forget until the state is within the budget, and the bank within its `limits`."""
        bank, crowded = self.bank, any(crowds(self.bank, *self.limits))
        if self.nbytes <= self.budget and not crowded:
            return
        size, allowed = len(bank), self.budget - self._headroom()
        if crowded and not len(bank.pending):
            self._forgetting().thin(self.limits)
        elif not crowded:
            drop_aside(bank, self.nbytes - self.budget + self.budget // 100)
            if self.nbytes > (allowed if len(bank) == size else self.budget):
                self._forget(allowed)
        self.evictions += size - len(bank)
        if (crowded or self.nbytes > self.budget) and len(bank.pending):
            self.consolidate(requested=False)
        require(self.nbytes <= self.budget, "The rules keep more than the budget can hold.")

    def _forget(self, allowed: int) -> None:
        """Edges and episodes go, in the order of their worth for each byte. Rules go last."""
        bank, graph, forgetting = self.bank, self.graph, self._forgetting()
        if len(graph.terms):
            forgetting.free_edges(self.nbytes - allowed)
        if len(bank) and self.nbytes > allowed:
            forgetting.free_episodes(self.nbytes - allowed)
        # The bank may have had too little to give, or the edges have freed less than expected.
        while self.nbytes > self.budget and len(graph.terms) and not len(bank.pending):
            forgetting.drop_edges(len(graph.terms) // 8 + 1)
        if self.nbytes > self.budget and not len(bank.pending):
            graph.terms, graph.rules = Terms(), NO_RULES

    def _forgetting(self) -> Forgetting:
        """Score the episodes' importance, and have the eviction policy rank them."""
        size, stores = len(self.bank), (self.bank, self.graph, self.settings.forgetting)
        if not size:
            return Forgetting(*stores, NO_IDS, NO_IDS, NO_IDS)
        importance = self._importance(self.bank, self.graph)
        seed = self.seed, self.consolidations, len(self.rules), self.bank.last_id
        policy = self.weights.parts["eviction"]
        with seeded(*seed):
            priorities = as_floats(policy(self.context(seed=seed, _owner="eviction"), importance))
        self.weights.put("eviction", policy)  # It may have trained itself.
        valid = priorities.shape in ((size,), (size, MAX_BITS)) and not np.isnan(priorities).any()
        wanted = f"a number for each episode, or {MAX_BITS} for each"
        require(valid, f"The eviction policy {self.settings.eviction} must give {wanted}.")
        return Forgetting(*stores, self.bank["id"].copy(), importance, priorities)

    def fit_graph(self) -> None:
        """Bring the nodes and the residuals down to the precision that the graph can afford."""
        nodes, bits = self.graph.nodes, self.graph.bits
        rows = np.flatnonzero(nodes["bits"] > bits)
        if len(rows):
            self.context().move_concepts(nodes["id"][rows], nodes.vectors(rows))
        for table in self.weights.tables.values():
            table.coarsen(bits)

    def require_room(self, labels: int, protected_bytes: int = 0, longest_text: int = 0) -> None:
        """Refuse what no amount of forgetting could make room for."""
        too_long = f"A text of {longest_text:,} bytes would take over a quarter of the budget."
        require(longest_text <= _TEXT_SHARE * self.graph.allowance, too_long)
        needed = self.least_bytes(labels, protected_bytes)
        if needed > self.budget:
            raise DoesNotFit(
                f"A budget of {self.budget:,} bytes is too small: SMA needs {needed:,} for its "
                f"model, {labels:,} labels and any descriptions or pinned episodes."
            )

    def least_bytes(self, labels: int, protected_bytes: int) -> int:
        bank, graph = self.bank, self.graph
        described = graph.nodes["text_bytes"][graph.nodes["kind"] == LABEL]
        protected_bytes += int(described.sum()) + len(described) * graph.node_bytes
        if bank.total("pinned"):
            protected_bytes += int((bank["text_bytes"][bank["pinned"]] + self.episode_bytes).sum())
        concepts = (labels + 1) * graph.concept_bytes / LARGEST_SHARE
        allowance = max(concepts, protected_bytes / _PROTECTED_SHARE, _SMALLEST_ALLOWANCE)
        return self.weights.reserved + int(allowance) + 1

    def count_uses(self, ids: Array) -> None:
        """Note that these episodes were recalled. Ids that the bank lacks are passed over."""
        bank = self.bank
        if len(bank) and len(ids):
            ids, times = np.unique(ids, return_counts=True)
            rows = bank.rows(ids).clip(max=len(bank) - 1)
            held = bank["id"][rows] == ids
            bank.set(rows[held], uses=np.minimum(bank["uses"][rows] + times, 255)[held])
            self.fit_budget()

    @property
    def nbytes(self) -> int:
        held = self.bank.nbytes + self.graph.nbytes + self.weights.nbytes + self.vocabulary.nbytes
        return held + state_bytes(self._own_state()) + sum(map(state_bytes, self.states.values()))

    @property
    def tables(self) -> dict[str, Table]:
        nodes, edges = self.graph.nodes, self.graph.edges
        return {"episodes": self.bank, "nodes": nodes, "edges": edges, **self.weights.tables}

    def _own_state(self) -> State:
        counters = np.array([self.consolidations, self.evictions])
        return {"counters": counters, "shape": np.array(self.shape)}

    def state(self, rows: slice = ALL_ROWS) -> State:
        """`rows` are those of each of the `tables`."""
        bank, graph, model = self.bank.state(rows), self.graph.state(rows), self.weights.state(rows)
        parts = nest(bank=bank, graph=graph, model=model, labels=self.vocabulary.state())
        return self._own_state() | nest(**self.states) | parts

    def restore(self, state: State) -> None:
        self.consolidations, self.evictions = state["counters"].tolist()
        self.bank.restore(part(state, "bank"))
        self.graph.restore(part(state, "graph"))
        self.weights.restore(part(state, "model"))
        self.vocabulary = Vocabulary.restored(part(state, "labels"))
        owners = [*(f"rules.{name}" for name in self.rules), "sampler", "eviction", "repeats"]
        self.states = {owner: part(state, owner) for owner in owners}
