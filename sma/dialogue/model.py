"""The models that all users' memories share: encoder, policy, and perhaps others."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import compress
from typing import Any

import numpy as np
from scipy.special import softmax

from sma._utils.files import cached_array
from sma.dialogue.llm import LLM
from sma.dialogue.marks import ASKING, classifier, marks_of, meant
from sma.dialogue.models.features import sentence_features
from sma.dialogue.models.inputs import stacked
from sma.dialogue.models.reviser import (
    TOPIC,
    Reviser,
    judge_pairs,
    mixing,
    read_claims,
    shipped_reviser,
)
from sma.dialogue.policy import Policy
from sma.dialogue.privacy import BACKGROUND, DETAILS, KINDS, PrivacyPolicy
from sma.dialogue.reward import RewardModel
from sma.dialogue.text.anchors import ANCHORS, likeness, usual_cosine
from sma.dialogue.text.claims import claims
from sma.dialogue.text.words import sentences
from sma.encoders.frozen import Encoder, Remembering
from sma.encoders.sentences import in_role
from sma.storage.state import Array

_CACHES = ContextVar[dict[int, Remembering]]("caches")  # Each thread has its own.
_SUSPECT = 0.1  # The chance of being sensitive above which a turn is read whole too.
_ASKING_FOR_EVERYTHING = (
    "What do you know about me?",
    "Tell me about myself.",
    "What did we talk about?",
    "What did I just say?",
    "What do I like?",
    "user profile, facts and preferences",
    "What about the second one?",
    "Yes, do that.",
    "me",
    "",
)


@dataclass
class DialogueModel:
    """A rule has it as `context.model`. No memory stores it, so no budget counts it."""

    encoder: Encoder
    policy: Policy
    llm: LLM | None = None
    reward: RewardModel | None = None
    reviser: Reviser = field(default_factory=shipped_reviser)

    def embed(self, texts: Sequence[str], role: str = "passage") -> Array:
        """The encoder's vectors [n, width], at unit length. What searches has the role `query`."""
        if not texts:
            return self._anchor_vectors[:0]
        # No tokeniser takes a lone surrogate.
        clean = [text.encode(errors="replace").decode() for text in texts]
        encoder = _CACHES.get({}).get(id(self), self.encoder)
        vectors = in_role(encoder, role)(np.array(clean, dtype=object))
        # A user's encoder may give any length. The others' vectors are left exactly as they are.
        lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
        return np.asarray(
            vectors / np.where((abs(lengths - 1) < 0.01) | (lengths == 0), 1, lengths)
        )

    def embed_turns(self, texts: Sequence[str], users: Array) -> Array:
        """Unit vectors [n, width]. A user's turn has its sentences' mean, by their lengths.

        Its marks and statements need those anyway, so most turns are never encoded whole.
        """
        vectors = np.zeros((len(texts), self._anchor_vectors.shape[1]), np.float32)
        vectors[~users] = self.embed(list(compress(texts, ~users)))
        owners, parts = _sentences_of(texts, users)
        np.add.at(vectors, owners, self.embed(parts) * np.array([*map(len, parts)])[:, None])
        return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9))

    @contextmanager
    def caching(self) -> Iterator[None]:
        """Within it, no text is encoded twice. After it, none is held."""
        token = _CACHES.set({id(self): Remembering(self.encoder)})
        try:
            yield
        finally:
            _CACHES.reset(token)

    @property
    def knows_meaning(self) -> bool:
        """Hashed words have none."""
        return not self.encoder.fingerprint.startswith("hashing")

    def nearness(self, cosines: Array, query: Array) -> Array:
        """Cosines with a query's vector, on a scale where any encoder gives unrelated texts 0."""
        usual = usual_cosine(self._anchor_vectors, query)
        return (cosines - usual) / (1 - usual)

    def asks_about_oneself(self, query: Array) -> float:
        """The `nearness` of a query to the questions that ask about the user and name no topic."""
        return float(self.nearness(self._topicless_vectors @ query, query).max())

    def sensitivities(self, vectors: Array) -> Array:
        """The chance [n, kinds] of each, by meaning."""
        if not self.knows_meaning:
            return np.zeros((len(vectors), len(KINDS)))
        return np.hstack([meant(vectors, weights) for weights in self._classifiers])

    def asks_for_credential(self, query: Array) -> float:
        """The chance, by the meaning of a query's vector."""
        return float(meant(query[None], self._asking)[0, 0]) if self.knows_meaning else 0.0

    def marks(self, policy: PrivacyPolicy, texts: Sequence[str], users: Array) -> Array:
        """Of each text, and if it is one of the `users`' own, of any of its sentences."""
        marks, (owners, parts) = policy.worded(texts), _sentences_of(texts, users)
        chances = self.sensitivities(self.embed_turns(texts, users))
        # "I went in for the scan. It has spread." tells more as a whole than in its parts.
        groups = np.hsplit(chances, [len(DETAILS)])
        suspect = np.max([group.sum(axis=1) for group in groups], axis=0) > _SUSPECT
        chances[suspect] = self.sensitivities(self.embed(list(compress(texts, suspect))))
        marks |= marks_of(texts, chances)
        np.bitwise_or.at(marks, owners, marks_of(parts, self.sensitivities(self.embed(parts))))
        return marks

    def salience(self, text: str) -> float:
        """The filter's chance of keeping the text's best sentence."""
        parts = sentences(text) or [text]
        features = stacked("filter", sentence_features(parts, self.topics(self.embed(parts))))
        return float(softmax(self.policy.logits("filter", features), axis=1)[:, 1].max())

    def claims(self, text: str) -> list[str]:
        return claims(text, self.reviser.cuts)

    def meanings(self, vectors: Array) -> Array:
        """As the reviser takes them."""
        return np.asarray(vectors @ self._to_meaning[:-1] + self._to_meaning[-1])

    def subjects(self, vectors: Array) -> Array:
        """Unit vectors that are near for claims which could revise each other."""
        own = self.meanings(vectors)[:, :TOPIC]
        return np.asarray(own / np.linalg.norm(own, axis=1, keepdims=True).clip(1e-9))

    def stances(self, texts: Sequence[str], vectors: Array) -> Array:
        """The chances [n, STANCES] of these claims."""
        return read_claims(self.reviser, texts, self.meanings(vectors))

    def relations(
        self, texts: Sequence[str], vectors: Array, pairs: Array, adjacent: Array
    ) -> tuple[Array, Array]:
        """The chances [pairs, RELATIONS] of these `pairs` of claims, and the claims' `stances`."""
        cosines = vectors[pairs].prod(axis=1).sum(axis=1)
        usual = self._usual_cosine
        nearness = (cosines - usual) / (1 - usual) * self.knows_meaning
        return judge_pairs(self.reviser, texts, self.meanings(vectors), pairs, nearness, adjacent)

    def topics(self, vectors: Array) -> Array:
        return likeness(vectors, self._anchor_vectors)

    def decide(self, action: str, features: Array, about: Sequence[Any]) -> Array:
        """Logits [n, choices]. `about` says what each row concerns, for a teacher to answer."""
        return self.policy.logits(action, features)

    @cached_property
    def _anchor_vectors(self) -> Array:
        return self.embed(ANCHORS)

    @cached_property
    def _topicless_vectors(self) -> Array:
        return self.embed(_ASKING_FOR_EVERYTHING, "query")

    @cached_property
    def _classifiers(self) -> list[Array]:
        return [classifier(group, self.embed, self._encoder_key) for group in (DETAILS, BACKGROUND)]

    @cached_property
    def _asking(self) -> Array:
        return classifier(ASKING, partial(self.embed, role="query"), self._encoder_key)

    @cached_property
    def _to_meaning(self) -> Array:
        """The weights [width + 1, MEANING] of an affine map, which the cache keeps."""
        of_anchors, width = self.reviser.meaning.numpy(), self._anchor_vectors.shape[1]
        if not self.knows_meaning:
            return np.zeros((width + 1, of_anchors.shape[1]), np.float32)

        def fitted() -> Array:
            mean, mix = mixing(self.embed(self.reviser.anchors))
            return np.asarray(np.vstack([mix, -mean @ mix]) @ of_anchors, np.float32)

        key = json.dumps([self._encoder_key, self.reviser.anchors]).encode() + of_anchors.tobytes()
        return cached_array(f"meaning/{hashlib.sha256(key).hexdigest()[:32]}", fitted)

    @cached_property
    def _usual_cosine(self) -> float:
        return usual_cosine(self._anchor_vectors, self._anchor_vectors.T)

    @cached_property
    def _encoder_key(self) -> str:
        probe = np.rint(100 * self._anchor_vectors[0]).astype(int).tolist()  # It may have changed.
        return f"{self.encoder.fingerprint} {probe}"


def _sentences_of(texts: Sequence[str], chosen: Array) -> tuple[Array, list[str]]:
    """The sentences of the `chosen` texts, and for each the place of its text."""
    split = [sentences(text) or [text] for text in compress(texts, chosen)]
    owners = np.flatnonzero(chosen).repeat(np.fromiter(map(len, split), int))
    return owners, [part for own in split for part in own]
