"""Keeping an index in step with a table of vectors."""

from collections.abc import Callable

import numpy as np
import torch

from sma.episodic.index import Index, new_index
from sma.storage.state import Array
from sma.storage.table import CHUNK, Watcher
from sma.storage.vectors import VectorTable


class Search:
    """The index is built at the first search, and again whenever it no longer suits the table.

    `embeddings` gives the vectors to index for some rows. If there are `anchors`, those depend on
    the row of `anchors` whose id is in the table's column `concept`.
    """

    def __init__(
        self,
        table: VectorTable,
        embeddings: Callable[[Array], Array],
        anchors: VectorTable | None,
        device: torch.device,
    ) -> None:
        self._table, self._embeddings = table, embeddings
        self._anchors, self._device = anchors, device
        self._watcher, self._anchors_at = Watcher(table, "_written"), 0
        self._index: Index | None = None

    @property
    def index(self) -> Index:
        table, index, self._index = self._table, self._index, None  # None if it is interrupted.
        changed = max(table.written_at, table.removed_at) > self._watcher.version
        if index is not None and (changed or self._anchors_written_at != self._anchors_at):
            index = index if self._update(index) else None
        if index is None:
            index = new_index(len(table), self._embeddings, self._device)
            self._add(index, np.arange(len(table)))
        self._index = index
        return index

    @property
    def _anchors_written_at(self) -> int:
        return 0 if self._anchors is None else self._anchors.written_at

    def _update(self, index: Index) -> bool:
        """Whether the index could take the changes, and still suits."""
        table, (rows, gone) = self._table, self._watcher.changes()
        if self._anchors is not None:
            moved = self._anchors["id"][self._anchors.written_since(self._anchors_at)]
            rows = np.union1d(rows, np.flatnonzero(np.isin(table["concept"], moved)))
        if not index.suits(len(table), len(rows)):
            return False
        ids = table["id"][rows]
        index.remove(np.concatenate([gone, ids[ids <= self._watcher.keys[-1]]]))
        self._add(index, rows)
        return index.suits(len(table), 0)

    def _add(self, index: Index, rows: Array) -> None:
        for start in range(0, len(rows), CHUNK):
            chunk = rows[start : start + CHUNK]
            index.add(self._table["id"][chunk], self._embeddings(chunk))
        self._watcher.catch_up()
        self._anchors_at = self._anchors_written_at
