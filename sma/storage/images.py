"""A table of images whose bit planes are coded without loss, each given the planes before it.

Each bit is guessed from the pixels around it, and a range coder stores where the guesses miss. A
plane starts with its own rates of missing, so nothing is trained. Stored images depend on every
number here, so a change needs a new file format.
"""

from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np
from constriction import stream
from numpy.typing import ArrayLike, DTypeLike

from sma.storage.codec import MAX_BITS, RangeCodec
from sma.storage.state import Array
from sma.storage.table import VectorTable

_PIXELS_AT_ONCE = 2**20
_RATES = 1 / np.array([2, 3, 5, 9, 20, 50, 150, 1000])
_KINDS = 4  # Of surroundings, each with a rate: flat, then three degrees of agreement.
_MISS, _RATE = stream.model.Bernoulli(perfect=False), stream.model.Uniform(len(_RATES))


class ImageTable(VectorTable):
    """Each plane is its length in 32-bit words and those words, or else 0 and the plain bits.

    The length takes the fewest of 1, 2 or 4 bytes that can hold the plain plane's. Lengths and
    words are little-endian.
    """

    def __init__(self, codec: RangeCodec, **columns: DTypeLike) -> None:
        super().__init__(codec, **columns)
        self.declare("_planes", object, (MAX_BITS,))
        self.declare("_sizes", np.int32, (MAX_BITS,))
        self._shape = codec.shape
        self._prefix = np.min_scalar_type(self.plane_bytes // 4).itemsize

    @property
    def plane_sizes(self) -> Array:
        return self["_sizes"]

    def coarsen(self, bits: ArrayLike) -> None:
        rows = np.flatnonzero(self["bits"] > bits)
        super().coarsen(bits)
        if len(rows):
            kept = np.arange(MAX_BITS) < self["bits"][rows, None]
            self._keep(rows, np.where(kept, self["_planes"][rows], b""))

    def packed(self, rows: Array) -> list[bytes]:
        return [b"".join(planes) for planes in self["_planes"][rows]]

    def unpack(self, rows: Array, packed: Sequence[bytes]) -> None:
        joined, end, prefix = b"".join(packed), 0, self._prefix
        planes = np.full((len(rows), MAX_BITS), b"", dtype=object)
        for place, bit in np.argwhere(np.arange(MAX_BITS) < self["bits"][rows, None]).tolist():
            words = int.from_bytes(joined[end : end + prefix], "little")
            start, end = end, end + prefix + (4 * words or self.plane_bytes)
            planes[place, bit] = joined[start:end]
        if end != len(joined):
            raise ValueError("an image has the wrong length")
        levels = np.zeros((len(rows), self.codec.width), dtype=np.uint8)
        for bit, places in self._batches(rows):
            shift = MAX_BITS - 1 - bit
            coded = np.array([any(plane[:prefix]) for plane in planes[places, bit]])
            if coded.any():
                payloads = [plane[prefix:] for plane in planes[places[coded], bit]]
                coarser = levels[places[coded]] >> shift >> 1
                levels[places[coded]] = _decode_plane(payloads, coarser, self._shape) << shift
            for place in places[~coded]:
                plain = np.frombuffer(planes[place, bit], np.uint8, offset=prefix)
                levels[place] |= np.unpackbits(plain, count=self.codec.width) << shift
        self._keep(rows, planes)
        self._set_levels(rows, levels, self["bits"][rows])

    def _coded(self, rows: Array, vectors: Array) -> None:
        planes = np.full((len(rows), MAX_BITS), b"", dtype=object)
        for bit, places in self._batches(rows):
            codes = self["_levels"][rows[places]] >> (MAX_BITS - 1 - bit)
            coded, plain = _encode_plane(codes, self._shape), np.packbits(codes & 1, axis=1)
            for place, words, raw in zip(places, coded, plain, strict=True):
                count = len(words) // 4 if len(words) < len(raw) else 0
                length = count.to_bytes(self._prefix, "little")
                planes[place, bit] = length + (words if count else raw.tobytes())
        self._keep(rows, planes)

    def _batches(self, rows: Array) -> Iterator[tuple[int, Array]]:
        """Each bit in turn, with the places among `rows` of some of the images that have it."""
        step = max(_PIXELS_AT_ONCE // self.codec.width, 1)
        for bit in range(MAX_BITS):
            places = np.flatnonzero(self["bits"][rows] > bit)
            for start in range(0, len(places), step):
                yield bit, places[start : start + step]

    def _keep(self, rows: Array, planes: Array) -> None:
        self.set(rows, _planes=planes, _sizes=np.vectorize(len, otypes="i")(planes))

    def _planes_bytes(self) -> int:
        return self.total("_sizes")

    def _planes(self, rows: slice) -> Array:
        return np.frombuffer(b"".join(self["_planes"][rows].flat), dtype=np.uint8)

    def _restore_planes(self, planes: Array) -> None:
        self.unpack(np.arange(len(self)), [planes.tobytes()])


def _encode_plane(codes: Array, shape: tuple[int, ...]) -> list[bytes]:
    """The last bit of `codes` [n, pixels], as whole 32-bit words for each image."""
    places, _ = _scan(shape)
    known = _bordered(codes)
    guesses, kinds = _guess(known, known >> 1, places)
    misses = np.ascontiguousarray((guesses != known[places[0]] & 1).T, dtype=np.int32)
    kinds = np.ascontiguousarray(kinds.T)
    cells = (_KINDS * np.arange(len(codes))[:, None] + kinds) * 2 + misses
    counts = np.bincount(cells.ravel(), minlength=len(codes) * _KINDS * 2).reshape(-1, _KINDS, 2)
    choices = (counts @ np.log([1 - _RATES, _RATES])).argmax(axis=2).astype(np.int32)
    planes = []
    for missed, kind, choice in zip(misses, kinds, choices, strict=True):
        encoder = stream.queue.RangeEncoder()
        encoder.encode(choice, _RATE)
        encoder.encode(missed, _MISS, _RATES[choice].take(kind))
        planes.append(encoder.get_compressed().astype("<u4").tobytes())
    return planes


def _decode_plane(planes: Sequence[bytes], coarser: Array, shape: tuple[int, ...]) -> Array:
    """The `codes` [n, pixels] that gave these planes, from `coarser`, which is `codes >> 1`."""
    words = (np.frombuffer(plane, "<u4").astype(np.uint32) for plane in planes)
    decoders = list(map(stream.queue.RangeDecoder, words))
    before = _bordered(coarser)
    known = before << 1
    try:
        rates = _RATES[[decoder.decode(_RATE, _KINDS) for decoder in decoders]]
        for places in _scan(shape)[1]:
            guesses, kinds = _guess(known, before, places)
            chances = np.ascontiguousarray(np.take_along_axis(rates, kinds.T, axis=1))
            misses = [d.decode(_MISS, rate) for d, rate in zip(decoders, chances, strict=True)]
            known[places[0]] |= guesses != np.array(misses).T
    except AssertionError as error:  # How the decoder refuses words that no encoder gives.
        raise ValueError("an image is damaged") from error
    return known[:-1].T


def _guess(known: Array, coarser: Array, places: Array) -> tuple[Array, Array]:
    """The likelier bit, and the kind of surroundings, of some pixels: [pixels, n] each.

    The neighbours to the west and north have this plane's bit already, and the others do not.
    """
    mid, east, south = coarser[places[[0, 4, 5]]]
    west, north, corner = behind = known[places[1:4]]
    high = (behind > 2 * mid).view(np.int8)
    ahead = np.sign(east - mid) + np.sign(south - mid)
    score = 4 * (high[0] + high[1]) - 2 * high[2] - 3 + 2 * ahead
    flat = (west == north) & (west == corner) & (west >> 1 == mid) & (east == mid) & (south == mid)
    return score > 0, ~flat * (1 + np.minimum(np.abs(score) >> 1, 2))


def _bordered(codes: Array) -> Array:
    """[pixels + 1, n], where the last stands for all that lies outside the image."""
    bordered = np.zeros((codes.shape[1] + 1, len(codes)), dtype=np.int16)
    bordered[:-1] = codes.T
    return bordered


@cache
def _scan(shape: tuple[int, ...]) -> tuple[Array, list[Array]]:
    """Each pixel and five neighbours [6, pixels] in coding order, whole and cut into diagonals.

    No pixel depends on another of its diagonal, so a diagonal is decoded in one step.
    """
    grid = np.arange(np.prod(shape)).reshape(-1, *shape[-2:])
    padded = np.pad(grid, ((0, 0), (1, 1), (1, 1)), constant_values=grid.size)
    steps = (0, 0), (0, 1), (1, 0), (1, 1), (0, -1), (-1, 0)
    places = np.array([np.roll(padded, step, (1, 2))[:, 1:-1, 1:-1].ravel() for step in steps])
    diagonals = np.indices(grid.shape)[1:].sum(axis=0).ravel()
    places = places[:, diagonals.argsort(kind="stable")]
    return places, np.hsplit(places, np.bincount(diagonals).cumsum()[:-1])
