"""The bank of episodes."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from sma._utils.arrays import fixed_chance, squared_distances
from sma.episodic.index import Index, new_index
from sma.storage.codec import Codec, distortion
from sma.storage.images import ImageTable
from sma.storage.state import Array, State
from sma.storage.table import ALL_ROWS, CHUNK, Cursor, TextTable, VectorTable

KEPT_BACK = 0.25  # The part of the episodes, by their lots, that is kept back to test the readout.
REPLACED = 1  # In the column `aside`. Each higher mark is for what one change of meaning ousted.
EQUAL = 4e-4  # Squared distance, over squared length, within which two codes of 8 bits lie.

_SMALL_BATCH, _LARGE_BATCH = 64, 256
_FINE = 4  # Bits. A coarser code would fit the input's neighbours too.
_RECODINGS = 4  # A code may have been made again from itself, and lost as much each time.
_EARLY, _EARLY_LOSS = 16, 0.005  # While rows are so few, each changes the units and every code.
_COARSEST = 0.5  # Of its squared length: the most that any code is taken to have lost.


def lots_of(ids: Array) -> Array:
    return fixed_chance(ids, seed=-3)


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
    is shorter than the vector, so the same bits lose less. Given `embed`, the bank stores inputs,
    and embeds them when they are read.
    """

    def __init__(
        self,
        codec: Codec,
        anchors: VectorTable | None = None,
        embed: Callable[[Array], Array] | None = None,
        device: str = "cpu",
    ) -> None:
        counts = dict.fromkeys(("uses", "surprise", "inferred", "aside"), np.int32)
        flags = dict.fromkeys(("pinned", "corrected"), bool)
        super().__init__(codec, label=int, concept=int, merged=int, **counts, **flags)
        self.declare("fingerprint", int)
        self.anchors, self._embed, self._device = anchors, embed, device
        self.holds_embeddings = embed is None
        self.consolidated_id = 0
        self.bulk = range(0)  # The ids of the latest large batch, whose order means nothing.
        self.searched_as: Callable[[Array], Array] = np.asarray  # Where distances are measured.
        self._index: Index | None = None
        self._indexed, self._anchors_at = Cursor("_written"), 0

    @property
    def pending(self) -> Array:
        """The rows of the episodes that no consolidation has seen."""
        return np.arange(self["id"].searchsorted(self.consolidated_id, "right"), len(self))

    @property
    def in_force(self) -> Array:
        """Which episodes [n] have a label, and are not set aside."""
        return np.asarray((self["label"] > 0) & (self["aside"] == 0))

    @property
    def loose(self) -> Array:
        """The rows of the episodes that are in force, and have no concept yet."""
        rows = (self["concept"] == 0).nonzero()[0]
        return np.asarray(rows[(self["label"][rows] > 0) & (self["aside"][rows] == 0)])

    def note_batch(self, first_id: int) -> None:
        """The episodes from this id on came as one batch."""
        ids = range(first_id, self.last_id + 1)
        is_large = len(ids) > _SMALL_BATCH and len(ids) >= min(_LARGE_BATCH, self.last_id / 2)
        if is_large and self["label"][self["id"].searchsorted(first_id) :].any():
            self.bulk, self.version = ids, self.version + 1

    def members(self, concept_ids: Array) -> Array:
        """The rows of the episodes of these concepts, oldest first."""
        wanted = np.zeros(concept_ids.max(initial=0) + 2, dtype=bool)
        wanted[concept_ids] = True
        return np.flatnonzero(wanted.take(self["concept"], mode="clip"))

    def lots(self, rows: Array) -> Array:
        """A fixed draw from 0 to 1 for each episode. Those with the lowest test the readout."""
        return lots_of(self["id"][rows])

    def add(self, vectors: Array, bits: ArrayLike, **columns: ArrayLike) -> Array:
        ids = super().add(vectors, bits, **columns)
        if self.anchors is not None and "concept" in columns:
            self.write(self.rows(ids), vectors, bits)
        return ids

    def write(self, rows: Array, vectors: Array, bits: ArrayLike) -> None:
        super().write(rows, vectors - self.anchor_vectors(rows), bits)

    def vectors(self, rows: Array | slice = ALL_ROWS) -> Array:
        """What is left of the stored vectors: embeddings, or inputs if the encoder is trained."""
        vectors = super().vectors(rows)
        vectors += self.anchor_vectors(rows)
        return vectors

    def embeddings(self, rows: Array | slice = ALL_ROWS) -> Array:
        return self._embed(self.vectors(rows)) if self._embed else self.vectors(rows)

    def shrinkage(self, rows: Array) -> Array:
        """The factor [n] by which a code gives back a shorter vector, on average."""
        return np.asarray(1 - distortion(self["bits"][rows]) * self.holds_embeddings)

    def unbiased(self, rows: Array, bits: Array | None = None) -> tuple[Array, Array]:
        """Embeddings [n, d] that are right on average, and the squared error [n] of each.

        They may be read with fewer `bits` than they have.
        """
        if not self.holds_embeddings:
            return self.embeddings(rows), np.zeros(len(rows), np.float32)
        code = self.code(rows, bits)
        lost, points = distortion(code.bits), self.codec.decode(code)
        points /= 1 - lost[:, None]
        errors = lost * np.vecdot(points, points)
        points += self.anchor_vectors(rows)
        return points, errors

    def anchor_vectors(self, rows: Array | slice) -> Array | np.float32:
        concepts = self["concept"][rows]
        if self.anchors is None or not concepts.any():
            return np.float32(0)
        vectors = self.anchors.vectors(self.anchors.rows(concepts))
        vectors[concepts == 0] = 0
        return vectors

    def could_be(self, rows: Array, embeddings: Array, slack: float = EQUAL) -> Array:
        """Whether the episode in each of the `rows` [n] could be a code of that embedding."""
        lost = np.minimum(_RECODINGS * distortion(self["bits"][rows]), _COARSEST)
        lost += _EARLY_LOSS * (self["id"][rows] <= _EARLY)
        coded, gaps = embeddings - self.anchor_vectors(rows), embeddings - self.vectors(rows)
        allowed = lost * np.vecdot(coded, coded) + slack * np.vecdot(embeddings, embeddings)
        return np.asarray(np.vecdot(gaps, gaps) <= allowed)

    def corrections(self, queries: Array) -> tuple[Array, Array]:
        """The positions of the `queries` that were taught again with another label, and rows."""
        rows = np.flatnonzero(self["corrected"] if self.total("corrected") else [])
        rows = rows[(self["bits"][rows] >= _FINE) & (self["merged"][rows] == 0)]
        if not len(rows):
            return rows, rows
        points = self.vectors(rows)
        distances = squared_distances(points, queries)
        bounds = _COARSEST * np.vecdot(points, points)[:, None] + 1  # These spare most the test.
        asked = np.flatnonzero((distances < bounds).any(axis=0))
        nearest = rows[distances[:, asked].argmin(axis=0)]
        same = self.could_be(nearest, queries[asked], slack=1e-5)  # No fingerprint vouches here.
        return asked[same], nearest[same]

    def search(self, queries: Array, k: int) -> tuple[Array, Array]:
        """Rows and squared distances [n, min(k, len(self))] of the nearest episodes."""
        k = min(k, len(self))
        if not k or not len(queries):
            return np.zeros((len(queries), k), np.int64), np.zeros((len(queries), k), np.float32)
        ids, distances = self.index.search(self.searched_as(queries), k)
        return self.rows(ids), distances

    @property
    def index(self) -> Index:
        """The search index. It is built at the first search, and again once it no longer suits."""
        index, self._index = self._index, None  # None if this is interrupted.
        if index is not None:
            rows, gone = self._indexed.changes_in(self)
            if self.anchors is not None and self.anchors.written_at > self._anchors_at:
                moved = self.anchors["id"][self.anchors.written_since(self._anchors_at)]
                rows = np.union1d(rows, self.members(moved))
        if index is None or not index.suits(len(self), len(rows)):
            index = None  # So that the old one is freed first.
            index, rows = new_index(len(self), self._searched, self._device), np.arange(len(self))
        else:
            ids = self["id"][rows]
            index.remove(np.concatenate([gone, ids[ids <= self._indexed.keys[-1]]]))
        for chunk in (rows[start : start + CHUNK] for start in range(0, len(rows), CHUNK)):
            index.add(self["id"][chunk], self._searched(chunk))
        self._indexed.move_to(self)
        self._index, self._anchors_at = index, self.anchors.written_at if self.anchors else 0
        return index

    def _searched(self, rows: Array) -> Array:
        return self.searched_as(self.embeddings(rows))

    def forget_index(self) -> None:
        """Have the next search index every episode afresh, as it must once the encoder changes."""
        self._index = None

    @property
    def nbytes(self) -> int:
        return super().nbytes + 8 + 16 * bool(self.bulk)

    def state(self, rows: slice = ALL_ROWS) -> State:
        state = super().state(rows) | {"consolidated_id": np.array([self.consolidated_id])}
        # An empty array says at no cost how the codes are to be read.
        flags = {
            "anchored": self.anchors is not None,
            "entropy_coded": isinstance(self, ImageTable),
        }
        state |= {name: np.zeros(0, np.uint8) for name in flags if flags[name]}
        if self.bulk:
            state["bulk"] = np.array([self.bulk.start, self.bulk.stop])
        return state

    def restore(self, state: State) -> None:
        super().restore(state)
        self.consolidated_id = int(state["consolidated_id"][0])
        self.bulk = range(*state.get("bulk", (0, 0)))


class ImageBank(EpisodicBank, ImageTable):
    """A bank of entropy-coded images, for a trainable encoder."""
