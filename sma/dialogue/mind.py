"""The models that all users' memories share: encoder, policy, and perhaps an LLM."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from sma.dialogue.cues import CUES, likeness
from sma.dialogue.llm import LLM
from sma.dialogue.policy import Policy
from sma.encoders.frozen import Encoder
from sma.storage.state import Array


@dataclass
class Mind:
    encoder: Encoder
    policy: Policy
    llm: LLM | None = None

    def embed(self, texts: Sequence[str]) -> Array:
        if not texts:
            return self._cue_vectors[:0]
        # No tokeniser takes a lone surrogate.
        clean = [text.encode(errors="replace").decode() for text in texts]
        return self.encoder(np.array(clean, dtype=object))

    def topics(self, vectors: Array) -> Array:
        return likeness(vectors, self._cue_vectors)

    def decide(self, action: str, features: Array, about: Sequence[Any]) -> Array:
        """Logits [n, choices]. `about` says what each row concerns, for a teacher to answer."""
        return self.policy.logits(action, features)

    @cached_property
    def _cue_vectors(self) -> Array:
        return self.embed(CUES)
