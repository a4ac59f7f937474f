"""Rice's code for integers from 0 up: their low bits as they are, and the rest in unary.

Unlike a compressor's, its size is known without coding, which the budget asks for at every change.
"""

import numpy as np

from sma.storage.state import Array

_HEADER = 5  # Bytes: the number of values, and of low bits.


def packed_size(values: Array) -> int:
    return _HEADER + -(-_best(values)[0] // 8)


def packed(values: Array) -> Array:
    size, low = _best(values)
    bits, start = np.zeros(size, np.uint8), low * len(values)
    bits[:start] = (values >> np.arange(low)[:, None]).ravel() & 1
    bits[start + np.cumsum((values >> low) + 1) - 1] = 1
    header = np.frombuffer(len(values).to_bytes(4, "little") + bytes([low]), np.uint8)
    return np.concatenate([header, np.packbits(bits)])


def unpacked(code: Array) -> Array:
    count, low = int.from_bytes(code[:4].tobytes(), "little"), int(code[4])
    lows, unary = np.split(np.unpackbits(code[_HEADER:]), [low * count])
    highs = np.diff(np.flatnonzero(unary), prepend=-1) - 1
    return np.asarray((highs << low) + 2 ** np.arange(low) @ lows.reshape(low, count))


def _best(values: Array) -> tuple[int, int]:
    """The fewest bits in all, and the number of low bits that gives them."""
    usual = max((int(values.sum()) // max(len(values), 1)).bit_length(), 1)
    choices = range(max(usual - 2, 0), usual)
    return min((len(values) * (low + 1) + int((values >> low).sum()), low) for low in choices)
