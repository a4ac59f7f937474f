"""A table of images whose planes are entropy-coded.

A plane's length takes the fewest of 1, 2 or 4 bytes that can hold the plain plane's. Lengths and
words are little-endian.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from sma.storage.codec import MAX_BITS, RangeCodec
from sma.storage.entropy import decode_plane, encode_plane
from sma.storage.state import Array
from sma.storage.vectors import VectorTable

_PIXELS_AT_ONCE = 2**20


class ImageTable(VectorTable):
    """Each plane is its length in 32-bit words and those words, or else 0 and the plain bits."""

    def __init__(self, codec: RangeCodec, **columns: DTypeLike) -> None:
        super().__init__(codec, _coded=object, **columns)
        self.declare("_sizes", np.int32, (MAX_BITS,))
        self._shape = codec.shape
        self._prefix = np.min_scalar_type(self.plane_bytes // 4).itemsize

    @property
    def plane_sizes(self) -> Array:
        return self["_sizes"]

    def _coded(self, rows: Array, vectors: Array) -> None:
        for chunk in self._chunks(rows):
            planes: list[list[bytes]] = [[] for _ in chunk]
            levels, precision = self["_levels"][chunk], self["bits"][chunk]
            for bit in range(precision.max()):
                which = np.flatnonzero(precision > bit)
                codes = levels[which] >> (MAX_BITS - 1 - bit)
                coded, plain = encode_plane(codes, self._shape), np.packbits(codes & 1, axis=1)
                for place, words, raw in zip(which, coded, plain, strict=True):
                    count = len(words) // 4 if len(words) < len(raw) else 0
                    prefix = count.to_bytes(self._prefix, "little")
                    planes[place].append(prefix + (words if count else raw.tobytes()))
            self._keep(chunk, planes)

    def coarsen(self, bits: ArrayLike) -> None:
        rows = np.flatnonzero(self["bits"] > bits)
        super().coarsen(bits)
        if len(rows):
            self._keep(rows, self._split(self.packed(rows), self["bits"][rows]))

    def packed(self, rows: Array) -> list[bytes]:
        return list(self["_coded"][rows])

    def unpack(self, rows: Array, packed: Sequence[bytes]) -> None:
        planes = self._split(packed, self["bits"][rows])
        if [sum(map(len, own)) for own in planes] != list(map(len, packed)):
            raise ValueError("an image has the wrong length")
        self._keep(rows, planes)
        for chunk in self._chunks(np.arange(len(rows))):
            levels = self._decoded([planes[place] for place in chunk])
            self._set_levels(rows[chunk], levels, self["bits"][rows[chunk]])

    def _decoded(self, images: list[list[bytes]]) -> Array:
        levels, start = np.zeros((len(images), self.codec.width), dtype=np.uint8), self._prefix
        for bit in range(MAX_BITS):
            planes = {place: own[bit] for place, own in enumerate(images) if len(own) > bit}
            coded = {place: plane[start:] for place, plane in planes.items() if any(plane[:start])}
            shift = MAX_BITS - 1 - bit
            if places := list(coded):
                coarser = levels[places] >> shift >> 1
                levels[places] = decode_plane(list(coded.values()), coarser, self._shape) << shift
            for place in planes.keys() - coded.keys():
                raw = np.frombuffer(planes[place], np.uint8, self.plane_bytes, start)
                levels[place] |= np.unpackbits(raw, count=self.codec.width) << shift
        return levels

    def _keep(self, rows: Array, images: list[list[bytes]]) -> None:
        sizes = [[*map(len, planes), *[0] * (MAX_BITS - len(planes))] for planes in images]
        if images:
            self.set(rows, _coded=[b"".join(planes) for planes in images], _sizes=sizes)

    def _split(self, packed: Sequence[bytes], bits: Array) -> list[list[bytes]]:
        """The first `bits` planes of each image."""
        return [list(self._cut(*each)) for each in zip(packed, bits.tolist(), strict=True)]

    def _cut(self, packed: bytes, count: int) -> Iterator[bytes]:
        end = 0
        for _ in range(count):
            words = int.from_bytes(packed[end : end + self._prefix], "little")
            start, end = end, end + self._prefix + (4 * words or self.plane_bytes)
            if end > len(packed):
                raise ValueError("an image has the wrong length")
            yield packed[start:end]

    def _chunks(self, rows: Array) -> list[Array]:
        step = max(_PIXELS_AT_ONCE // self.codec.width, 1)
        return [rows[start : start + step] for start in range(0, len(rows), step)]

    def _planes_bytes(self) -> int:
        return self.total("_sizes")

    def _planes(self, rows: slice) -> Array:
        return np.frombuffer(b"".join(self["_coded"][rows]), dtype=np.uint8)

    def _restore_planes(self, planes: Array) -> None:
        rest = self._cut(planes.tobytes(), self.total("bits"))
        packed = [b"".join([next(rest) for _ in range(bits)]) for bits in self["bits"].tolist()]
        self.unpack(np.arange(len(self)), packed)
