"""Nearest neighbours by squared Euclidean distance. An index is a cache, never state."""

import ctypes
import math
import sys
import threading
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from sma._utils.arrays import smallest, squared_distances
from sma._utils.tensors import resolved_device
from sma.storage.state import Array
from sma.storage.table import Table

# On macOS, FAISS's OpenMP runtime can crash beside torch's.
EXACT_UP_TO = math.inf if sys.platform == "darwin" else 50_000
_PROBES, _SAMPLE_PER_LIST = 24, 40  # Lists that a query searches; vectors that train each.
_MARGIN = 0.1  # Of a coordinate's range in the sample, added on either side.
_TURNOVER, _STRAYS = 0.4, 0.02  # Of the vectors at training: more of either calls for another.
_MOST_ON_GPU, _TRIM_EVERY = 2048, 8192  # FAISS's limit on k; vectors added between trims.
_GPU_LOCK = threading.Lock()  # FAISS lets only one thread at a time use a GPU's resources.


class ExactIndex:
    def __init__(self, width: int) -> None:
        self.rows = Table(_id=int)
        self.rows.declare("_vector", np.float32, (width,))

    def suits(self, size: int, arriving: int) -> bool:
        """Whether it should hold `size` vectors, `arriving` of which it has yet to be given."""
        return size <= EXACT_UP_TO

    def add(self, ids: Array, vectors: Array) -> None:
        self.rows.append(len(ids), _id=ids, _vector=vectors)

    def remove(self, ids: Array) -> None:
        self.rows.remove(np.isin(self.rows["_id"], ids))

    def search(self, queries: Array, k: int) -> tuple[Array, Array]:
        """Ids and squared distances [n, k], nearest first."""
        vectors, ids, distances = self.rows["_vector"], [], []
        for chunk in np.array_split(queries, len(queries) // 128 + 1):
            nearest = smallest(squared_distances(chunk, vectors), k)
            ids.append(self.rows["_id"][nearest])
            for rows, query in zip(nearest, chunk, strict=True):  # Free of the expansion's error.
                distances.append(np.square(vectors[rows] - query).sum(axis=1))
        return np.vstack(ids), np.array(distances)


class InvertedIndex:
    """FAISS's inverted lists of 8-bit codes, trained on a `sample` [m, d] of `size` vectors.

    The quantiser would clip a vector outside the ranges that it was trained on, and no number of
    probes mends that. Such *strays* are searched exactly, until there are enough to train again.
    With a GPU build of FAISS, a copy of the lists is searched on the GPU.
    """

    def __init__(self, size: int, sample: Array, device: str) -> None:
        import faiss

        width, kind = sample.shape[1], faiss.ScalarQuantizer.QT_8bit
        lists: Any = faiss.IndexIVFScalarQuantizer(  # Its stubs lack what takes NumPy's arrays.
            faiss.IndexFlatL2(width), width, math.isqrt(size), kind, faiss.METRIC_L2, False
        )
        lists.nprobe, lists.sq.rangestat_arg, lists.cp.min_points_per_centroid = _PROBES, _MARGIN, 1
        lists.train(sample)
        self.lists = lists
        self._least, self._span = faiss.vector_to_array(lists.sq.trained).reshape(2, width)
        self._strays, self._trained_for, self._added = ExactIndex(width), size, 0
        name, _, number = resolved_device(device if faiss.get_num_gpus() else "cpu").partition(":")
        self._gpu = int(number or 0) if name == "cuda" else None
        self._copy: Any = None

    def suits(self, size: int, arriving: int) -> bool:
        fresh = self._added + arriving <= (1 + _TURNOVER) * self._trained_for
        covered = len(self._strays.rows) <= max(_STRAYS * self._trained_for, EXACT_UP_TO // 5)
        return fresh and covered and size > EXACT_UP_TO // 2

    def add(self, ids: Array, vectors: Array) -> None:
        stray = ((vectors < self._least) | (vectors > self._least + self._span)).any(axis=1)
        self.lists.add_with_ids(vectors[~stray], ids[~stray])
        self._strays.add(ids[stray], vectors[stray])
        self._added, self._copy = self._added + len(ids), None
        # Lists grow by doubling, and glibc would keep all that they have outgrown.
        if self._added % _TRIM_EVERY < len(ids) and sys.platform == "linux":
            getattr(ctypes.CDLL(None), "malloc_trim", int)(0)

    def remove(self, ids: Array) -> None:
        if len(ids):
            self.lists.remove_ids(ids)
            self._strays.remove(ids)
            self._copy = None

    def search(self, queries: Array, k: int) -> tuple[Array, Array]:
        import faiss

        gpu = self._gpu
        if gpu is None or k > _MOST_ON_GPU:
            distances, ids = self.lists.search(queries, k)
        else:
            with _GPU_LOCK:
                if self._copy is None:
                    self._copy = faiss.index_cpu_to_gpu(_resources(gpu), gpu, self.lists)
                distances, ids = self._copy.search(queries, k)
        short = np.flatnonzero(ids[:, -1] < 0)
        if len(short):  # The probed lists held fewer than k.
            every = faiss.SearchParametersIVF()
            every.nprobe = self.lists.nlist
            distances[short], ids[short] = self.lists.search(queries[short], k, params=every)
        stray_ids, stray_distances = self._strays.search(queries, k)
        ids, distances = np.hstack([ids, stray_ids]), np.hstack([distances, stray_distances])
        best = smallest(distances, k)
        return np.take_along_axis(ids, best, 1), np.take_along_axis(distances, best, 1)


Index = ExactIndex | InvertedIndex


def new_index(size: int, vectors_at: Callable[[Array], Array], device: str) -> Index:
    """An empty index fit for `size` vectors, any of which `vectors_at` gives by position."""
    if size <= EXACT_UP_TO:
        return ExactIndex(vectors_at(np.arange(1)).shape[1])
    rows = np.random.default_rng(0).permutation(size)[: _SAMPLE_PER_LIST * math.isqrt(size)]
    return InvertedIndex(size, np.vstack([*map(vectors_at, np.array_split(rows, 16))]), device)


@cache
def _resources(gpu: int) -> Any:
    """A GPU's resources, which indexes share, since they reserve up to a gigabyte or more."""
    import faiss

    return faiss.StandardGpuResources()
