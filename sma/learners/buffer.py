"""The examples that a baseline stores, compressed with SMA's codecs."""

from typing import Literal

import numpy as np
import torch
from torch import Tensor

from sma._utils.arrays import fixed_chance, rank_in_group
from sma._utils.errors import DoesNotFit
from sma.learners.base import Setup
from sma.learners.baseline import Baseline
from sma.storage.codec import MAX_BITS, ExactCodec, RangeCodec, RotatedCodec, codec_for
from sma.storage.images import ImageTable
from sma.storage.state import Array, State, nest, part
from sma.storage.table import ALL_ROWS, VectorTable
from sma.storage.weights import to_array

Keeps = Literal["uniform", "random", "first"]

_TABLE_BYTES = 16  # A table's size and last id.


class Reservoir:
    """Keeps the examples whose ids draw the smallest random numbers, which samples uniformly.

    It fills what `owner` has to spare beside `reserved` bytes, and follows its settings `bits`,
    `entropy_coded` and, if it has one, `capacity`. As in SMA, examples arrive at full precision and
    fade to `bits` before any is dropped. Under a budget of exemplars nothing is compressed.

    Args:
        keeps: A `uniform` sample, or as many of each label: at `random`, or the `first` to come.
        logit_bits: With it, each example keeps a vector of logits too.
    """

    def __init__(self, owner: Baseline, reserved: int, keeps: Keeps, logit_bits: int = 0) -> None:
        setup, settings, codec = owner.setup, owner.settings, codec_for(owner.setup.shape)
        self._owner, self.reserved, self._keeps = owner, reserved, keeps
        self._capacity: int | None = getattr(settings, "capacity", None)
        exact = setup.exemplars or setup.label_exemplars
        if settings.entropy_coded and isinstance(codec, RangeCodec) and not exact:
            self.examples: VectorTable = ImageTable(codec, label=int)
        else:
            self.examples = VectorTable(ExactCodec(setup.width) if exact else codec, label=int)
        self._tables = {"examples": self.examples}
        self._bits = {"examples": MAX_BITS if exact else settings.bits}
        if logit_bits:
            logits = ExactCodec(setup.labels) if exact else RotatedCodec(setup.labels)
            self._tables["logits"] = VectorTable(logits)
            self._bits["logits"] = MAX_BITS if exact else logit_bits
        one_row = sum(self._bits[name] * table.plane_bytes for name, table in self._tables.items())
        if owner.room(reserved) < 64 + one_row:
            name = type(owner).__name__
            raise DoesNotFit(f"The budget is too small for {name} to store anything.")
        self._decoded = {name: _Decoded(table) for name, table in self._tables.items()}

    def __len__(self) -> int:
        return len(self.examples)

    @property
    def nbytes(self) -> int:
        """Its own, and those reserved."""
        return self.reserved + sum(table.nbytes for table in self._tables.values())

    def add(self, inputs: Tensor, targets: Tensor, logits: Tensor | None = None) -> None:
        self.examples.add(to_array(inputs.flatten(1)), MAX_BITS, label=to_array(targets))
        if logits is not None:
            self._tables["logits"].add(to_array(logits), self._bits["logits"])
        tables, setup = self._tables.values(), self._owner.setup
        spare = self._owner.room(self.reserved) - _TABLE_BYTES * len(tables)
        lots = fixed_chance(self.examples["id"], setup.seed)
        order = best_first(self.examples["label"], lots, self._keeps, setup)[: self._capacity]
        costs = sum(
            table.row_bytes + table.plane_sizes[:, : self._bits[name]].sum(axis=1)
            for name, table in self._tables.items()
        )
        spent = np.cumsum(np.take(costs, order))
        kept = order[: spent.searchsorted(spare, "right")]
        if size := len(kept):
            finer = self.examples.plane_sizes[kept, self._bits["examples"] :]
            planes = finer.T.cumsum().searchsorted(spare - spent[size - 1], "right")
            extra = np.full(len(self), MAX_BITS)
            extra[kept] = planes // size + (np.arange(size) < planes % size)
            self.examples.coarsen(np.minimum(self._bits["examples"] + extra, MAX_BITS))
        dropped = np.bincount(kept, minlength=len(self)) == 0
        for table in tables:
            table.remove(dropped)

    def sizes(self) -> dict[str, int]:
        return {"episodes": len(self), "episode_bytes": self.examples.nbytes}

    @property
    def counts(self) -> Array:
        """How many examples it holds of each label."""
        return np.bincount(self.examples["label"])

    def draw(self, count: int) -> Array:
        """Rows, at random and with replacement."""
        return torch.randint(len(self), (count,)).numpy()

    def read(self, rows: Array | None = None) -> tuple[Tensor, Tensor]:
        """The inputs and targets of these rows, or of all."""
        rows, device = np.arange(len(self)) if rows is None else rows, self._owner.device
        inputs = torch.as_tensor(self._decoded["examples"].read(rows), device=device)
        targets = torch.tensor(self.examples["label"][rows], device=device)
        return inputs.unflatten(1, self._owner.setup.shape), targets

    def logits(self, rows: Array) -> Tensor:
        return torch.as_tensor(self._decoded["logits"].read(rows), device=self._owner.device)

    def state(self) -> State:
        return nest(**{name: table.state() for name, table in self._tables.items()})

    def restore(self, state: State) -> None:
        for name, table in self._tables.items():
            table.restore(part(state, name))


class _Decoded:
    """A table's vectors, each decoded when it is first read, and again only after it has faded."""

    def __init__(self, table: VectorTable) -> None:
        table.declare("_slot", int)
        table.declare("_decoded", int)  # The value of `_written` that the row's slot reflects.
        self._table, self._slots, self._used = table, np.empty((0, 0), np.float32), 0

    def read(self, rows: Array) -> Array:
        table = self._table
        stale = np.unique(rows[table["_decoded"][rows] != table["_written"][rows]])
        if not len(self._slots) or self._used + len(stale) > len(self._slots):
            table.set(ALL_ROWS, _decoded=0)
            width = table.vectors(rows[:1]).shape[1]
            self._slots, self._used = np.empty((2 * len(table), width), np.float32), 0
            stale = np.unique(rows)
        if len(stale):
            slots = self._used + np.arange(len(stale))
            self._slots[slots], self._used = table.vectors(stale), self._used + len(stale)
            table.set(stale, _slot=slots, _decoded=table["_written"][stale])
        vectors: Array = self._slots[table["_slot"][rows]]
        return vectors


def best_first(labels: Array, lots: Array, keeps: str, setup: Setup) -> Array:
    """The rows that the setup's number of exemplars allows, from the last to go to the first."""
    order = np.arange(len(labels)) if keeps == "first" else np.argsort(lots)
    ranks = rank_in_group(labels[order])
    allowed = ranks < (setup.label_exemplars or len(labels))
    order, ranks = order[allowed], ranks[allowed]
    balanced = order if keeps == "uniform" else order[np.argsort(ranks, kind="stable")]
    return balanced[: setup.exemplars]
