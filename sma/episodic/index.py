"""Nearest neighbours by squared Euclidean distance. An index is a cache, never state."""

import sys
from typing import Any

import numpy as np
import torch

from sma.storage.state import Array
from sma.tensors import squared_distances


class FaissIndex:
    """Exact search in FAISS."""

    def __init__(self, width: int) -> None:
        import faiss

        self._index: Any = faiss.IndexIDMap(faiss.IndexFlatL2(width))

    def add(self, ids: Array, vectors: Array) -> None:
        self._index.add_with_ids(vectors, ids)

    def remove(self, ids: Array) -> None:
        self._index.remove_ids(ids)

    def search(self, queries: Array, k: int) -> tuple[Array, Array]:
        distances, ids = self._index.search(queries, k)
        return ids, distances


class TorchIndex:
    """The same search without FAISS, whose OpenMP runtime can crash beside torch's on macOS."""

    def __init__(self, width: int) -> None:
        self._ids, self._vectors = np.zeros(0, np.int64), torch.zeros(0, width)

    def add(self, ids: Array, vectors: Array) -> None:
        self._ids = np.concatenate([self._ids, ids])
        self._vectors = torch.cat([self._vectors, torch.from_numpy(vectors)])

    def remove(self, ids: Array) -> None:
        keep: Array = np.flatnonzero(~np.isin(self._ids, ids))
        self._ids, self._vectors = self._ids[keep], self._vectors[keep]

    def search(self, queries: Array, k: int) -> tuple[Array, Array]:
        nearest = [
            squared_distances(chunk, self._vectors).topk(k, largest=False)
            for chunk in torch.from_numpy(queries).split(1024)
        ]
        rows = torch.cat([found.indices for found in nearest]).numpy()
        return self._ids[rows], torch.cat([found.values for found in nearest]).numpy()


Index = FaissIndex | TorchIndex


def new_index(width: int) -> Index:
    return TorchIndex(width) if sys.platform == "darwin" else FaissIndex(width)
