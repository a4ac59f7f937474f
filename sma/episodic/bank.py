"""The bank of episodes."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from sma.episodic.index import Index, new_index
from sma.storage.codec import Codec, distortion
from sma.storage.state import Array, State
from sma.storage.vectors import VectorTable

_CHUNK = 8192


class EpisodicBank(VectorTable):
    """One row for each episode, oldest first.

    Besides its id and vector, an episode has a `label` and a `concept` (0 for none), a count of
    `uses`, a `surprise` from 0 to 255, a `pinned` flag and perhaps a text. Given `anchors`, the
    graph's nodes, a vector is stored as its difference from its concept: that is shorter than the
    vector, so the same bits lose less.
    """

    def __init__(
        self,
        codec: Codec,
        anchors: VectorTable | None = None,
        embed: Callable[[Array], Array] | None = None,
    ) -> None:
        super().__init__(
            codec, label=int, concept=int, uses=int, surprise=int, pinned=bool, text_bytes=int
        )
        self.declare("_text", object)
        self.anchors, self._embed = anchors, embed
        self.consolidated_id = 0
        self.forget_index()

    @property
    def pending(self) -> Array:
        """The rows of the episodes that no consolidation has seen."""
        return np.arange(np.searchsorted(self["id"], self.consolidated_id, "right"), len(self))

    def vectors(self, rows: Array | slice = slice(None)) -> Array:
        """What is left of the stored vectors: embeddings, or inputs if the encoder is trained."""
        vectors = super().vectors(rows)
        vectors += self._anchor_vectors(rows)
        return vectors

    def embeddings(self, rows: Array | slice = slice(None)) -> Array:
        return self._embed(self.vectors(rows)) if self._embed else self.vectors(rows)

    def shrinkage(self, rows: Array) -> Array:
        """The factor [n, 1] by which an embedding coded whole comes back shorter, on average."""
        lost = distortion(self["bits"][rows]) * (self._embed is None)
        return np.asarray(1 - lost[:, None], dtype=np.float32)

    def deviations(self, rows: Array, centres: Array, owners: Array) -> Array:
        """How the episodes differ from `centres[owners]`, the centres of their concepts."""
        if self.anchors is None:
            return np.asarray(self.embeddings(rows) - self.shrinkage(rows) * centres[owners])
        deviations, loose = super().vectors(rows), self["concept"][rows] == 0
        deviations[loose] -= self.shrinkage(rows[loose]) * centres[owners[loose]]
        return deviations

    def faded(self, deviations: Array, rows: Array, bits: int) -> Array:
        """The `deviations` of these episodes, as they will be when none has over `bits`."""
        if self._embed is None and len(fine := np.flatnonzero(self["bits"][rows] > bits)):
            code = self.codec.encode(deviations[fine], np.full(len(fine), bits))
            deviations[fine] = self.codec.decode(code)
        return deviations

    def write(self, rows: Array, vectors: Array, bits: ArrayLike) -> None:
        super().write(rows, vectors - self._anchor_vectors(rows), bits)

    def _anchor_vectors(self, rows: Array | slice) -> Array | np.float32:
        concepts = self["concept"][rows]
        if self.anchors is None or not concepts.any():
            return np.float32(0)
        ids, which = np.unique(concepts, return_inverse=True)
        vectors = self.anchors.vectors(self.anchors.rows(ids))
        vectors[ids == 0] = 0
        return vectors[which]

    def set_texts(self, rows: Array, texts: Sequence[str]) -> None:
        encoded = [text.encode(errors="surrogatepass") for text in texts]
        self.set(rows, _text=encoded, text_bytes=[len(text) for text in encoded])

    def text(self, row: int) -> str | None:
        stored = self["_text"][row]
        return stored.decode(errors="surrogatepass") if stored else None

    def search(self, queries: Array, k: int) -> tuple[Array, Array]:
        """Rows and squared distances [n, min(k, len(self))] of the nearest episodes."""
        k = min(k, len(self))
        if not k or not len(queries):
            return np.zeros((len(queries), k), np.int64), np.zeros((len(queries), k), np.float32)
        ids, distances = self._current_index(queries.shape[1]).search(queries, k)
        return self.rows(ids), distances

    def forget_index(self) -> None:
        """Have the next search index every episode afresh, as it must once the encoder changes."""
        self._index: Index | None = None
        self._indexed_ids, self._indexed_versions = np.zeros(0, np.int64), (-1, -1)

    def _current_index(self, width: int) -> Index:
        index = self._index = self._index or new_index(width)
        versions = self.version, 0 if self.anchors is None else self.anchors.version
        if versions != self._indexed_versions:
            stale = self.written_since(self._indexed_versions[0])
            if self.anchors is not None:
                moved = self.anchors["id"][self.anchors.written_since(self._indexed_versions[1])]
                stale |= np.isin(self["concept"], moved)
            gone = np.setdiff1d(self._indexed_ids, self["id"][~stale], assume_unique=True)
            if len(gone):
                index.remove(gone)
            rows = np.flatnonzero(stale)
            for start in range(0, len(rows), _CHUNK):
                chunk = rows[start : start + _CHUNK]
                index.add(self["id"][chunk], self.embeddings(chunk))
            self._indexed_ids, self._indexed_versions = self["id"].copy(), versions
        return index

    @property
    def nbytes(self) -> int:
        return super().nbytes + 8 + int(self["text_bytes"].sum())

    def state(self) -> State:
        texts = b"".join(self["_text"][self["text_bytes"] > 0])
        return super().state() | {
            "consolidated_id": np.array([self.consolidated_id]),
            "texts": np.frombuffer(texts, dtype=np.uint8),
        }

    def restore(self, state: State) -> None:
        super().restore(state)
        self.consolidated_id = int(state["consolidated_id"][0])
        rows = np.flatnonzero(self["text_bytes"])
        texts = np.split(state["texts"], np.cumsum(self["text_bytes"][rows]))[:-1]
        self.set(rows, _text=[text.tobytes() for text in texts])


def text_bytes(text: str) -> int:
    return len(text.encode(errors="surrogatepass"))
