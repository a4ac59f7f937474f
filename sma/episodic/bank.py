"""The bank of episodes."""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import ArrayLike

from sma._utils.arrays import fixed_chance
from sma.episodic.index import Index
from sma.episodic.search import Search
from sma.storage.codec import Codec, distortion
from sma.storage.images import ImageTable
from sma.storage.state import Array, State
from sma.storage.table import ALL_ROWS
from sma.storage.texts import TextTable
from sma.storage.vectors import VectorTable

KEPT_BACK = 0.25  # The part of the episodes, by their lots, that is kept back to test the readout.
# In the column `aside`. Each higher mark is for what one change of meaning has ousted.
REPLACED = 1

_SMALL_BATCH, _LARGE_BATCH = 64, 256


class EpisodicBank(TextTable):
    """One row for each episode, oldest first.

    Besides its id and vector, an episode has a `label` and a `concept` (0 for none), a count of
    `uses`, a `surprise` from 0 to 255, a `pinned` flag and perhaps a text. A row into which
    `merged` others have gone is a *gist*: the mean of them all. An unlabelled episode may have
    the id of an `inferred` node, whose label it is taken to have. A `fingerprint` tells an input
    that comes again, and an episode is `corrected` if its label has won over another for its input.

    A labelled episode that was contradicted is set `aside`: it has no concept, counts in no
    prediction, and is the first to go when the budget needs room.

    Given `anchors`, the graph's nodes, a vector is stored as its difference from its concept: that
    is shorter than the vector, so the same bits lose less.
    """

    def __init__(
        self,
        codec: Codec,
        anchors: VectorTable | None = None,
        embed: Callable[[Array], Array] | None = None,
        device: torch.device | None = None,
    ) -> None:
        counts = dict.fromkeys(("uses", "surprise", "inferred"), np.int32)
        super().__init__(codec, label=int, concept=int, merged=int, pinned=bool, **counts)
        self.declare("fingerprint", int)
        self.declare("corrected", bool)
        self.declare("aside", np.int32)
        self.anchors, self._embed = anchors, embed
        self._device = device or torch.device("cpu")
        self.consolidated_id = 0
        self.bulk = range(0)  # The ids of the latest large batch, whose order means nothing.
        self.searched_as: Callable[[Array], Array] = np.asarray  # Where distances are measured.
        self.forget_index()

    @property
    def pending(self) -> Array:
        """The rows of the episodes that no consolidation has seen."""
        return np.arange(np.searchsorted(self["id"], self.consolidated_id, "right"), len(self))

    @property
    def in_force(self) -> Array:
        """Which episodes [n] have a label, and are not set aside."""
        return np.asarray((self["label"] > 0) & (self["aside"] == 0))

    def note_batch(self, first_id: int) -> None:
        """The episodes from this id on came as one batch."""
        ids = range(first_id, self.last_id + 1)
        if len(ids) > _SMALL_BATCH and len(ids) >= min(_LARGE_BATCH, self.last_id / 2):
            self.bulk = ids

    def members(self, concept_ids: Array) -> Array:
        """The rows of the episodes of these concepts, oldest first."""
        if not len(concept_ids):
            return np.zeros(0, dtype=np.int64)
        wanted = np.zeros(concept_ids.max() + 2, dtype=bool)
        wanted[concept_ids] = True
        return np.flatnonzero(wanted.take(self["concept"], mode="clip"))

    def vectors(self, rows: Array | slice = slice(None)) -> Array:
        """What is left of the stored vectors: embeddings, or inputs if the encoder is trained."""
        vectors = super().vectors(rows)
        vectors += self.anchor_vectors(rows)
        return vectors

    def embeddings(self, rows: Array | slice = slice(None)) -> Array:
        return self._embed(self.vectors(rows)) if self._embed else self.vectors(rows)

    @property
    def holds_embeddings(self) -> bool:
        """Rather than inputs, whose mean would be no input at all."""
        return self._embed is None

    def shrinkage(self, rows: Array) -> Array:
        """The factor [n, 1] by which an embedding coded whole comes back shorter, on average."""
        lost = distortion(self["bits"][rows]) * (self._embed is None)
        return np.asarray(1 - lost[:, None], dtype=np.float32)

    def full_length(self, rows: Array) -> Array:
        """Embeddings that are right on average, and so noisier than a coarse code's own."""
        anchors = self.anchor_vectors(rows)
        return np.asarray(anchors + (self.embeddings(rows) - anchors) / self.shrinkage(rows))

    def deviations(
        self, rows: Array, centres: Array, owners: Array, bits: Array | None = None
    ) -> Array:
        """How the episodes differ from `centres[owners]`, the centres of their concepts.

        They may be read with fewer `bits` than they have.
        """
        code = self.code(rows, bits)
        if self._embed:
            return np.asarray(self._embed(self.codec.decode(code)) - centres[owners])
        deviations = self.codec.decode(code)
        whole = np.flatnonzero((self["concept"][rows] == 0) | (self.anchors is None))
        deviations[whole] -= (1 - distortion(code.bits[whole, None])) * centres[owners[whole]]
        return deviations

    def lots(self, rows: Array) -> Array:
        """A fixed draw from 0 to 1 for each episode. Those with the lowest test the readout."""
        return fixed_chance(self["id"][rows], seed=-3)

    def edition(self, rows: Array, bits: Array) -> tuple[object, ...]:
        """It changes whenever these episodes may have, as they are read with so many `bits`."""
        others = np.stack([self["merged"][rows], self["concept"][rows]])
        return self._search, *(own.tobytes() for own in (*self.code(rows, bits), others))

    def write(self, rows: Array, vectors: Array, bits: ArrayLike) -> None:
        super().write(rows, vectors - self.anchor_vectors(rows), bits)

    def anchor_vectors(self, rows: Array | slice) -> Array | np.float32:
        concepts = self["concept"][rows]
        if self.anchors is None or not concepts.any():
            return np.float32(0)
        ids, which = np.unique(concepts, return_inverse=True)
        vectors = self.anchors.vectors(self.anchors.rows(ids))
        vectors[ids == 0] = 0
        return vectors[which]

    def search(self, queries: Array, k: int) -> tuple[Array, Array]:
        """Rows and squared distances [n, min(k, len(self))] of the nearest episodes."""
        k = min(k, len(self))
        if not k or not len(queries):
            return np.zeros((len(queries), k), np.int64), np.zeros((len(queries), k), np.float32)
        ids, distances = self.index.search(self.searched_as(queries), k)
        return self.rows(ids), distances

    @property
    def index(self) -> Index:
        return self._search.index(self, lambda rows: self.searched_as(self.embeddings(rows)))

    def forget_index(self) -> None:
        """Have the next search index every episode afresh, as it must once the encoder changes."""
        self._search = Search(self.anchors, self._device)

    @property
    def nbytes(self) -> int:
        return super().nbytes + 8 + 16 * bool(self.bulk)

    def state(self, rows: slice = ALL_ROWS) -> State:
        state = super().state(rows) | {"consolidated_id": np.array([self.consolidated_id])}
        if self.bulk:
            state["bulk"] = np.array([self.bulk.start, self.bulk.stop])
        return state

    def restore(self, state: State) -> None:
        super().restore(state)
        self.consolidated_id = int(state["consolidated_id"][0])
        self.bulk = range(*state.get("bulk", (0, 0)))


class ImageBank(EpisodicBank, ImageTable):
    """A bank of entropy-coded images, for a trainable encoder."""
