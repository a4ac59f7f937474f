"""The models that all users' memories share: encoder, policy, and perhaps others."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import softmax

from sma.dialogue.cues import CUES, likeness, sentence_features
from sma.dialogue.judgement.reward import RewardModel
from sma.dialogue.llm import LLM
from sma.dialogue.policy import Policy
from sma.dialogue.privacy.marks import KINDS, classifier, meant
from sma.dialogue.words import sentences
from sma.encoders.frozen import Encoder, Remembering
from sma.storage.state import Array


@dataclass
class Mind:
    encoder: Encoder
    policy: Policy
    llm: LLM | None = None
    reward: RewardModel | None = None

    def embed(self, texts: Sequence[str]) -> Array:
        if not texts:
            return self._cue_vectors[:0]
        # No tokeniser takes a lone surrogate.
        clean = [text.encode(errors="replace").decode() for text in texts]
        return self.encoder(np.array(clean, dtype=object))

    @contextmanager
    def remembering(self) -> Iterator[None]:
        """Within it, no text is encoded twice. After it, none is held."""
        bare = self.encoder
        self.encoder = Remembering(bare)
        try:
            yield
        finally:
            self.encoder = bare

    def sensitivities(self, vectors: Array) -> Array:
        """The chance [n, kinds] of each, by meaning, of which hashed words have none."""
        if self.encoder.fingerprint.startswith("hashing"):
            return np.zeros((len(vectors), len(KINDS)))
        return meant(vectors, self._classifier)

    def salience(self, text: str) -> float:
        """The filter's chance of keeping the text's best sentence."""
        parts = sentences(text) or [text]
        features = sentence_features(parts, self.topics(self.embed(parts)))
        return float(softmax(self.policy.logits("filter", features), axis=1)[:, 1].max())

    def topics(self, vectors: Array) -> Array:
        return likeness(vectors, self._cue_vectors)

    def decide(self, action: str, features: Array, about: Sequence[Any]) -> Array:
        """Logits [n, choices]. `about` says what each row concerns, for a teacher to answer."""
        return self.policy.logits(action, features)

    @cached_property
    def _cue_vectors(self) -> Array:
        return self.embed(CUES)

    @cached_property
    def _classifier(self) -> Array:
        return classifier(self.encoder)
