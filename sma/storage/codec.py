"""Nested scalar quantisers that need no training.

A vector becomes one 8-bit level for each coordinate. The first b bits of a level are the b-bit
code of the same value, so a stored vector can be coarsened without being coded again.
"""

import hashlib
import math
from typing import NamedTuple

import numpy as np
from scipy.fftpack import dct, idct
from scipy.special import ndtr, ndtri

from sma._utils.errors import require
from sma.storage.state import Array

MAX_BITS = 8


class Code(NamedTuple):
    """`levels` [n, width] uint8, of which the first `bits` [n] count; `scale`, `offset` [n]."""

    levels: Array
    bits: Array
    scale: Array
    offset: Array


class RotatedCodec:
    """For embeddings. Random signs and a DCT make the coordinates z nearly Gaussian.

    level = floor(256 Phi(z / (sqrt(3) rms(z)))), the compander with the least squared error at
    high precision, and within 5% of the best quantiser at every precision. A level decodes to the
    Gaussian mean of its bin, times a least-squares scale.
    """

    def __init__(self, width: int) -> None:
        self.width = width
        # From a hash, since stored vectors must outlive any library's random generator.
        noise = np.frombuffer(hashlib.shake_128(b"sma rotation").digest(width), dtype=np.uint8)
        self._signs = np.where(noise & 1, 1, -1).astype(np.float32)

    def encode(self, vectors: Array, bits: Array) -> Code:
        signed = np.multiply(vectors, self._signs, dtype=np.float32)
        rotated = dct(signed, norm="ortho", overwrite_x=True)
        rms = np.sqrt(np.vecdot(rotated, rotated, dtype=np.float64) / self.width)
        require(math.isfinite(rms.sum()), "A vector to be stored is not finite: training diverged.")
        steps = rotated * (_STEPS / np.maximum(rms, 1e-30)).astype(np.float32)[:, None]
        steps += _STEPS * _REACH
        levels = truncate(_COMPANDER.take(steps.astype(np.int32), mode="clip"), bits)
        unit = _values(_GAUSSIAN_MEANS, levels, bits)
        scale = np.vecdot(rotated, unit) / np.maximum(np.vecdot(unit, unit), 1e-30)
        return Code(levels, bits, _pack_scale(scale), np.zeros(len(bits), np.float32))

    def decode(self, code: Code) -> Array:
        rotated = _values(_GAUSSIAN_MEANS, code.levels, code.bits)
        rotated *= _unpack_scale(code.scale)[:, None]
        vectors: Array = idct(rotated, norm="ortho", overwrite_x=True)
        vectors *= self._signs
        return vectors


class RangeCodec:
    """For pixels, which sit mostly at the ends of their range: even steps from least to most."""

    def __init__(self, *shape: int) -> None:
        self.shape, self.width = shape, int(np.prod(shape))

    def encode(self, vectors: Array, bits: Array) -> Code:
        least, span = vectors.min(axis=1), np.ptp(vectors, axis=1)
        shares = (vectors - least[:, None]) / np.maximum(span[:, None], 1e-30)
        levels = truncate(np.rint(255 * shares).astype(np.uint8), bits)
        return Code(levels, bits, _pack_scale(span), least.astype(np.float32))

    def decode(self, code: Code) -> Array:
        shares = _values(_EVEN_STEPS, code.levels, code.bits)
        vectors: Array = shares * _unpack_scale(code.scale)[:, None] + code.offset[:, None]
        return vectors


class ExactCodec:
    """No compression: the levels are the four bytes of each number, and must keep all 8 bits."""

    def __init__(self, numbers: int) -> None:
        self.width = 4 * numbers

    def encode(self, vectors: Array, bits: Array) -> Code:
        levels = np.ascontiguousarray(vectors, dtype="<f4").view(np.uint8)
        return Code(levels, bits, np.zeros(len(bits), np.int64), np.zeros(len(bits), np.float32))

    def decode(self, code: Code) -> Array:
        return np.ascontiguousarray(code.levels).view("<f4").astype(np.float32)


Codec = RotatedCodec | RangeCodec | ExactCodec


def codec_for(shape: tuple[int, ...]) -> Codec:
    """The codec for flattened inputs of this shape: anything but a vector is an image."""
    return RotatedCodec(*shape) if len(shape) == 1 else RangeCodec(*shape)


def truncate(levels: Array, bits: Array) -> Array:
    masked: Array = levels & (0xFF00 >> bits).astype(np.uint8)[:, None]
    return masked


def distortion(bits: Array) -> Array:
    """The expected share of a vector's squared length that `RotatedCodec` loses."""
    return _DISTORTION[bits]


def _values(table: Array, levels: Array, bits: Array) -> Array:
    """`table[bits, levels]`. Under a tight budget most rows have 1 bit, and need no look-up."""
    coarse = bits == 1
    if 2 * np.count_nonzero(coarse) <= len(bits):
        return table.take(levels + (bits << MAX_BITS).astype(np.uint16)[:, None], mode="clip")
    low, high = table[1, [0, -1]]
    values: Array = np.multiply(levels >> 7, high - low, dtype=np.float32)
    values += low
    values[~coarse] = _values(table, levels[~coarse], bits[~coarse])
    return values


def _pack_scale(scale: Array) -> Array:
    """A 16-bit logarithm: finer than 0.2% over the whole range of float32, and exact at 1."""
    logarithm = np.log2(np.maximum(scale, 1e-30), dtype=np.float64)
    return np.where(scale > 1e-30, 256 * logarithm + 32768.5, 0).astype(np.int64)


def _unpack_scale(packed: Array) -> Array:
    return (np.exp2(packed / 256 - 128) * (packed > 0)).astype(np.float32)


def _gaussian_bins(bits: int) -> tuple[Array, Array]:
    """The probability and the mean of each bin, for a standard normal value."""
    edges = 3**0.5 * ndtri(np.linspace(0, 1, 2**bits + 1))
    mass = np.diff(ndtr(edges))
    return mass, -np.diff(np.exp(-(edges**2) / 2)) / np.sqrt(2 * np.pi) / mass


def _by_level(values: list[Array]) -> Array:
    """A table [bits, level] from the 2^bits values of each precision."""
    return np.array([np.repeat(row, 256 // len(row)) for row in values], dtype=np.float32)


# The compander as a table, which is several times faster than Phi: _STEPS entries for each
# standard deviation, out to _REACH on either side.
_STEPS, _REACH = 1024, 6
_GRID = (np.arange(2 * _STEPS * _REACH) + 0.5) / _STEPS - _REACH
_COMPANDER = (256 * ndtr(_GRID / 3**0.5)).astype(np.uint8)

_BINS = [_gaussian_bins(bits) for bits in range(MAX_BITS + 1)]
_GAUSSIAN_MEANS = _by_level([means for _, means in _BINS])
_DISTORTION = np.array([1 - mass @ means**2 for mass, means in _BINS], dtype=np.float32)
_EVEN_STEPS = _by_level([np.linspace(0, 1, 2**bits) for bits in range(MAX_BITS + 1)])
