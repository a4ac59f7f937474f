"""Encoders whose weights come from the Hugging Face hub or a folder. Each loads on first use."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from sma.errors import SMAError, first_line

DEFAULT_TEXT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"


class TextEncoder:
    """A sentence-transformers model: texts [n] to unit vectors [n, width]."""

    def __init__(self, model: str, device: torch.device) -> None:
        self.model, self.device = model or DEFAULT_TEXT_MODEL, device

    @property
    def fingerprint(self) -> str:
        return f"text:{_identify(self.model)}"

    @cached_property
    def _network(self) -> Any:
        with _loading(self.model, "use encoder=hashing, which works offline"):
            from sentence_transformers import SentenceTransformer

            return SentenceTransformer(self.model, device=str(self.device))

    def __call__(self, texts: NDArray[Any]) -> NDArray[np.float32]:
        vectors = self._network.encode(
            list(texts), batch_size=64, normalize_embeddings=True, show_progress_bar=False
        )
        return np.asarray(vectors, dtype=np.float32)


def _identify(model: str) -> str:
    """A hub model's name, or a digest of a folder's files, which a user may overwrite."""
    folder = Path(model)
    if not folder.is_dir():
        return model
    digest = hashlib.sha256()
    for path in sorted(path for path in folder.rglob("*") if path.is_file()):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


@contextmanager
def _loading(model: str, alternative: str) -> Iterator[None]:
    from transformers.utils import logging

    logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    try:
        yield
    except Exception as error:  # The hub's clients raise a dozen unrelated types.
        raise SMAError(
            f"Could not load the model {model!r} ({first_line(error)}): "
            f"name a folder that holds it, or {alternative}."
        ) from error
