"""A table whose rows may also have a text."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from sma.storage.codec import Codec
from sma.storage.state import Array, State
from sma.storage.table import ALL_ROWS
from sma.storage.vectors import VectorTable


class TextTable(VectorTable):
    def __init__(self, codec: Codec, **columns: DTypeLike) -> None:
        super().__init__(codec, text_bytes=np.int32, _text=object, **columns)

    def set_texts(self, rows: Array, texts: Sequence[str]) -> None:
        encoded = [text.encode(errors="surrogatepass") for text in texts]
        self.set(rows, _text=encoded, text_bytes=[len(text) for text in encoded])

    def text(self, row: int) -> str | None:
        stored = self["_text"][row]
        return stored.decode(errors="surrogatepass") if stored else None

    @property
    def nbytes(self) -> int:
        return super().nbytes + self.total("text_bytes")

    def state(self, rows: slice = ALL_ROWS) -> State:
        texts = b"".join(self["_text"][rows][self["text_bytes"][rows] > 0])
        return super().state(rows) | {"texts": np.frombuffer(texts, dtype=np.uint8)}

    def restore(self, state: State) -> None:
        super().restore(state)
        if len(rows := np.flatnonzero(self["text_bytes"])):
            texts = np.split(state["texts"], np.cumsum(self["text_bytes"][rows]))[:-1]
            self.set(rows, _text=[text.tobytes() for text in texts])


def text_bytes(text: str) -> int:
    return len(text.encode(errors="surrogatepass"))
