"""A table whose rows each have a stable id and a compressed vector."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from sma.storage.codec import MAX_BITS, Code, Codec, truncate
from sma.storage.state import Array, State
from sma.storage.table import ALL_ROWS, Table


class VectorTable(Table):
    """Ids count up from 1 and are never reused, so rows are sorted by id and 0 can mean "none".

    A row's vector has a precision of its own, from 0 to 8 bits a coordinate. The state holds one
    *plane* of `plane_bytes` for each of those bits.
    """

    key = "id"

    def __init__(self, codec: Codec, **columns: DTypeLike) -> None:
        super().__init__(bits=np.int32, scale=np.int32, offset=np.float32, _written=int, **columns)
        self.declare("_coded_at", int)  # As `_written`, but that fading does not count.
        self.declare("_levels", np.uint8, (codec.width,))
        self.codec = codec
        self.plane_bytes = -(-codec.width // 8)
        self.written_at = 0  # The version at which a vector last changed.

    def add(self, vectors: Array, bits: ArrayLike, **columns: ArrayLike) -> Array:
        """Store `vectors` [n, width] and return their ids [n]."""
        code, version = self.codec.encode(vectors, np.full(len(vectors), bits)), self.version + 1
        coded = {
            "bits": code.bits,
            "scale": code.scale,
            "offset": code.offset,
            "_levels": code.levels,
        }
        rows = self.append(len(vectors), _written=version, _coded_at=version, **coded, **columns)
        self.written_at = self.version
        self._coded(rows, vectors)
        return self._columns["id"][rows]

    def extend(self, other: Table, /, **values: ArrayLike) -> Array:
        rows = super().extend(other, **values)
        self._set_levels(rows, other["_levels"], other["bits"])
        return rows

    def rows(self, ids: Array) -> Array:
        """Where the rows with these ids, all of which must exist, now stand."""
        return np.searchsorted(self["id"], ids)

    def vectors(self, rows: Array | slice = slice(None)) -> Array:
        return self.codec.decode(self.code(rows))

    def code(self, rows: Array | slice, bits: Array | None = None) -> Code:
        """As stored, or as it would be with fewer `bits`."""
        bits = self["bits"][rows] if bits is None else bits
        return Code(self["_levels"][rows], bits, self["scale"][rows], self["offset"][rows])

    def write(self, rows: Array, vectors: Array, bits: ArrayLike) -> None:
        if len(rows):
            code = self.codec.encode(vectors, np.full(len(rows), bits))
            self.set(rows, scale=code.scale, offset=code.offset, _coded_at=self.version)
            self.set(rows, _levels=code.levels, bits=code.bits, _written=self.version + 1)
            self.written_at = self.version
            self._coded(rows, vectors)

    def _coded(self, rows: Array, vectors: Array) -> None:
        """Called when these rows have been given codes of these vectors."""

    def coarsen(self, bits: ArrayLike) -> None:
        """Lower the precision of every row to at most `bits`, one number or one for each row."""
        limits = np.broadcast_to(bits, len(self))
        if len(rows := np.flatnonzero(self["bits"] > limits)):
            self._set_levels(rows, truncate(self["_levels"][rows], limits[rows]), limits[rows])

    def written_since(self, version: int) -> Array:
        """Which rows [n] have had their vector changed since the table had this version."""
        return self["_written"] > version

    def _set_levels(self, rows: Array | slice, levels: Array, bits: Array) -> None:
        self.set(rows, _levels=levels, bits=bits, _written=self.version + 1)
        self.written_at = self.version

    def packed(self, rows: Array) -> list[bytes]:
        """Each row's planes, the most significant first."""
        levels, sizes = self["_levels"][rows], self["bits"][rows] * self.plane_bytes
        planes = np.hstack([np.packbits(levels & (0x80 >> bit), axis=1) for bit in range(MAX_BITS)])
        return [row[:size].tobytes() for row, size in zip(planes, sizes.tolist(), strict=True)]

    def unpack(self, rows: Array, packed: Sequence[bytes]) -> None:
        """Give these rows, whose `bits` are set, what `packed` gave."""
        bits, whole = self["bits"][rows], MAX_BITS * self.plane_bytes
        if not np.array_equal(list(map(len, packed)), bits * self.plane_bytes):
            raise ValueError("a vector has the wrong length")
        joined = np.frombuffer(b"".join(row.ljust(whole, b"\0") for row in packed), np.uint8)
        levels = np.zeros((len(rows), self.codec.width), dtype=np.uint8)
        for bit, plane in enumerate(np.hsplit(joined.reshape(len(rows), whole), MAX_BITS)):
            levels |= np.unpackbits(plane, axis=1, count=self.codec.width) * np.uint8(0x80 >> bit)
        self._set_levels(rows, levels, bits)

    @property
    def plane_sizes(self) -> Array:
        """The bytes [n, 8] that each plane takes while its row has it."""
        return np.broadcast_to(self.plane_bytes, (len(self), MAX_BITS))

    @property
    def nbytes(self) -> int:
        return super().nbytes + 8 + self._planes_bytes()

    def state(self, rows: slice = ALL_ROWS) -> State:
        own = {"last_id": np.array([self.last_id]), "planes": self._planes(rows)}
        return super().state(rows) | own

    def restore(self, state: State) -> None:
        super().restore(state)
        self.last_id = int(state["last_id"][0])
        self._restore_planes(state["planes"])

    def _planes_bytes(self) -> int:
        return self.total("bits") * self.plane_bytes

    def _planes(self, rows: slice) -> Array:
        levels, bits = self["_levels"][rows], self["bits"][rows]
        planes = [np.packbits(levels[bits > k] & (0x80 >> k), axis=1) for k in range(MAX_BITS)]
        return np.concatenate(planes)

    def _restore_planes(self, planes: Array) -> None:
        levels = np.zeros_like(self["_levels"])
        for bit in range(MAX_BITS):
            rows = np.flatnonzero(self["bits"] > bit)
            plane, planes = planes[: len(rows)], planes[len(rows) :]
            levels[rows] |= np.unpackbits(plane, axis=1, count=self.codec.width) << (7 - bit)
        self._set_levels(ALL_ROWS, levels, self["bits"])
