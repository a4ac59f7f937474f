"""A table whose rows may also have a text, and a note that is stored right after it."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from sma.storage.codec import Codec
from sma.storage.state import Array, State
from sma.storage.table import ALL_ROWS
from sma.storage.vectors import VectorTable


class TextTable(VectorTable):
    def __init__(self, codec: Codec, **columns: DTypeLike) -> None:
        super().__init__(codec, text_bytes=np.int32, note_bytes=np.int32, _text=object, **columns)

    def set_texts(
        self, rows: Array, texts: Sequence[str], notes: Sequence[str] | None = None
    ) -> None:
        """Each row keeps its note, unless `notes` are given. `text_bytes` counts both."""
        if notes is None:
            notes = list(map(self.note, rows)) if self.total("note_bytes") else [""] * len(texts)
        encoded = [
            (a + b).encode(errors="surrogatepass") for a, b in zip(texts, notes, strict=True)
        ]
        self.set(rows, _text=encoded, text_bytes=list(map(len, encoded)))
        self.set(rows, note_bytes=list(map(text_bytes, notes)))

    def text(self, row: int) -> str | None:
        if not (stored := self._columns["_text"][row]):
            return None
        own: bytes = stored[: len(stored) - self._columns["note_bytes"][row]]
        return own.decode(errors="surrogatepass")

    def texts(self, rows: Array) -> list[str]:
        """With "" for a row that has none."""
        return [self.text(row) or "" for row in rows.tolist()]

    def note(self, row: int) -> str:
        size = self._columns["note_bytes"][row]
        return (
            str(self._columns["_text"][row][-size:].decode(errors="surrogatepass")) if size else ""
        )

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
