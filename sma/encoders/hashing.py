"""A text encoder that needs no model and no network."""

import re
import unicodedata
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class HashingEncoder:
    """Signed counts of hashed words and character 4-grams: texts [n] to unit vectors [n, width]."""

    width: int
    takes = ("text",)

    @property
    def fingerprint(self) -> str:
        return f"hashing:{self.width}"

    def __call__(self, texts: NDArray[Any]) -> NDArray[np.float32]:
        vectors = np.zeros((len(texts), self.width), dtype=np.float32)
        for vector, text in zip(vectors, texts, strict=True):
            features = (feature.encode(errors="replace") for feature in _features(text))
            hashes = np.fromiter(map(zlib.crc32, features), dtype=np.int64)
            np.add.at(vector, (hashes >> 1) % self.width, 1 - 2 * (hashes & 1))
        vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
        return vectors


def _features(text: str) -> Iterator[str]:
    for word in re.findall(r"\w+|[^\w\s]", unicodedata.normalize("NFKC", text).casefold()):
        yield word
        padded = f"<{word}>"
        yield from (padded[start : start + 4] for start in range(len(padded) - 3))
        # Scripts written without spaces give long "words", in which single characters carry sense.
        yield from (letter for letter in word if unicodedata.east_asian_width(letter) == "W")
