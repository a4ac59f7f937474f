"""The vectors of a history's texts, encoded once and kept on the disk."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sma.data.conversations.history import History
from sma.dialogue.words import sentences
from sma.encoders.frozen import Encoder, encode_cached


class Remembering:
    """An encoder that has the vectors of what it has `read`, or was asked for before."""

    def __init__(self, encoder: Encoder) -> None:
        self.bare = encoder
        self._vectors: dict[str, NDArray[np.float32]] = {}

    @property
    def fingerprint(self) -> str:
        return self.bare.fingerprint

    def read(self, texts: Iterable[str]) -> None:
        ordered = sorted(set(texts), key=lambda text: (len(text), text))
        vectors = encode_cached(self.bare, np.array(ordered, dtype=object))
        self._vectors |= zip(ordered, vectors, strict=True)

    def __call__(self, texts: NDArray[Any]) -> NDArray[np.float32]:
        if new := list(dict.fromkeys(text for text in texts if text not in self._vectors)):
            self._vectors |= zip(new, self.bare(np.array(new, dtype=object)), strict=True)
        return np.stack([self._vectors[text] for text in texts])


def texts_of(*histories: History) -> list[str]:
    turns = [turn for history in histories for turn in history.turns]
    parts = [part for turn in turns if turn.role == "user" for part in sentences(turn.content)]
    questions = [question.text for history in histories for question in history.questions]
    return [*(turn.content for turn in turns), *parts, *questions]
