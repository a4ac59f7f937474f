"""The models that all users' memories share: encoder, policy, and perhaps others."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import compress

import numpy as np
from scipy.special import softmax
from torch import Tensor

from sma._utils.files import cached_array
from sma.dialogue.llm import LLM
from sma.dialogue.marks import ASKING, ORDINARY, classifier, marks_of
from sma.dialogue.policy import IDLES, PASTES, SUBJECT, Policy, floats, padded
from sma.dialogue.privacy import BACKGROUND, DETAILS, PrivacyPolicy
from sma.dialogue.reward import RewardModel
from sma.dialogue.text.words import claims, compared, sentences, wording
from sma.encoders.frozen import Encoder, Remembering
from sma.encoders.pretrained import in_role
from sma.storage.state import Array

_CACHES = ContextVar[dict[int, Remembering]]("caches")  # Each thread has its own.
_SUSPECT = 0.1  # The chance of being sensitive above which a turn is read whole too.
_CAUTION = 2.3  # Logits. To miss what must be heeded is far worse than to heed too much.
_RIDGE = 0.02


@dataclass
class DialogueModel:
    """A rule has it as `context.model`. No memory stores it, so no budget counts it."""

    encoder: Encoder
    policy: Policy
    llm: LLM | None = None
    reward: RewardModel | None = None
    _classifiers: dict[tuple[str, ...], Array] = field(default_factory=dict, init=False)

    def embed(self, texts: Sequence[str], role: str = "passage") -> Array:
        """The encoder's vectors [n, width], at unit length. What searches has the role `query`."""
        if not texts:
            return self._ordinary[:0]
        # No tokeniser takes a lone surrogate.
        clean = [text.encode(errors="replace").decode() for text in texts]
        encoder = _CACHES.get({}).get(id(self), self.encoder)
        vectors = in_role(encoder, role)(np.array(clean, dtype=object))
        # A user's encoder may give any length. The others' vectors are left exactly as they are.
        lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
        lengths[(abs(lengths - 1) < 0.01) | (lengths == 0)] = 1
        return np.asarray(vectors / lengths)

    def embed_turns(self, texts: Sequence[str], users: Array) -> Array:
        """Unit vectors [n, width]. A user's turn has its sentences' mean, by their lengths.

        Its marks and statements need those anyway, so most turns are never encoded whole.
        """
        vectors = np.zeros((len(texts), self._ordinary.shape[1]), np.float32)
        vectors[~users] = self.embed(list(compress(texts, ~users)))
        owners, parts = _sentences_of(texts, users)
        np.add.at(vectors, owners, self.embed(parts) * np.array([*map(len, parts)])[:, None])
        return unit(vectors)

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

    def nearness(self, cosines: Array, vector: Array | None = None) -> Array:
        """Cosines, perhaps with one `vector`, on a scale where any encoder gives strangers 0."""
        usual = self._usual_cosine if vector is None else np.median(self._ordinary @ vector)
        return np.asarray((cosines - min(usual, 0.99)) / (1 - min(usual, 0.99)))

    def sensitivities(self, vectors: Array) -> Array:
        """The chance [n, kinds] of each, by meaning."""
        return np.hstack([self.meant(group, vectors) for group in (DETAILS, BACKGROUND)])

    def meant(self, group: tuple[str, ...], vectors: Array) -> Array:
        """The chance [n, kinds] of each kind in one of the classifiers' groups."""
        if not self.knows_meaning:
            return np.zeros((len(vectors), len(group)))
        if group not in self._classifiers:
            embed = partial(self.embed, role="query" if group == ASKING else "passage")
            self._classifiers[group] = classifier(group, embed, self._encoder_key)
        weights = self._classifiers[group]
        return np.asarray(softmax(vectors @ weights[:-1] + weights[-1], axis=1)[:, :-1])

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

    def claims(self, text: str) -> list[str]:
        return claims(text, self.policy.cuts)

    def meanings(self, vectors: Array) -> Array:
        """As the policy takes them."""
        return np.asarray(vectors @ self._to_meaning[:-1, :-1] + self._to_meaning[-1, :-1])

    def subjects(self, vectors: Array) -> Array:
        """Unit vectors that are near for claims which could revise each other."""
        return unit(self.meanings(vectors)[:, :SUBJECT])

    def read(self, texts: Sequence[str], vectors: Array) -> Tensor:
        grams = padded([wording(text).grams for text in texts])
        return self.policy.read(floats(self.meanings(vectors)), grams)

    def chances(self, action: str, readings: Tensor) -> Array:
        """[n, choices], for one of the actions on a single claim."""
        return np.asarray(self.policy.heads[action](readings).softmax(1))

    def salience(self, readings: Tensor) -> Array:
        """The chance [n] that each claim is worth keeping."""
        return np.asarray(1 - self.chances("filter", readings)[:, [IDLES, PASTES]].sum(axis=1))

    def heeded(self, texts: Sequence[str], vectors: Array) -> Array:
        """Logits [n], above 0 for the claims that belong in the standing profile.

        The network is too sure of itself, and it errs on other claims than a logistic regression
        on the vectors does. Together they take half as many by mistake.
        """
        readings = self.read(texts, vectors)
        logits = np.diff(self.policy.heads["heed"](readings).numpy())[:, 0] / 3 + _CAUTION / 2
        if self.knows_meaning:
            plain = vectors @ self._to_meaning[:-1, -1] + self._to_meaning[-1, -1]
            logits += plain + self.policy.heeding.item() + _CAUTION / 2
        return np.asarray(logits * self.salience(readings))

    def relations(
        self, texts: Sequence[str], vectors: Array, pairs: Array, adjacent: Array
    ) -> tuple[Array, Array]:
        """The chances [pairs, RELATIONS] of these `pairs` of claims, and the claims' stances."""
        cosines = np.vecdot(vectors[pairs[:, 0]], vectors[pairs[:, 1]])
        wordings, readings = list(map(wording, texts)), self.read(texts, vectors)
        comparisons = (compared(wordings[a], wordings[b]) for a, b in pairs.tolist())
        values, overlap = zip(*comparisons, strict=True)
        described = np.column_stack([values, self.nearness(cosines) * self.knows_meaning, adjacent])
        meanings = floats(self.meanings(vectors)[pairs])
        logits = self.policy.relate(meanings, readings[pairs], floats(described), padded(overlap))
        return logits.softmax(1).numpy(), self.chances("filter", readings)

    @cached_property
    def _ordinary(self) -> Array:
        return self.embed(ORDINARY)

    @cached_property
    def _to_meaning(self) -> Array:
        """The weights [width + 1, MEANING + 1] of an affine map, which the cache keeps."""
        of_anchors, width = self.policy.meaning.numpy(), self._ordinary.shape[1]
        if not self.knows_meaning:
            return np.zeros((width + 1, of_anchors.shape[1]), np.float32)

        def fitted() -> Array:
            mean, mix = mixing(self.embed(self.policy.anchors))
            return np.asarray(np.vstack([mix, -mean @ mix]) @ of_anchors, np.float32)

        key = json.dumps([self._encoder_key, self.policy.anchors]).encode() + of_anchors.tobytes()
        return cached_array(f"meaning/{hashlib.sha256(key).hexdigest()[:32]}", fitted)

    @cached_property
    def _usual_cosine(self) -> float:
        return float(np.median(self._ordinary @ self._ordinary.T))

    @cached_property
    def _encoder_key(self) -> str:
        probe = np.rint(100 * self._ordinary[0]).astype(int).tolist()  # It may have changed.
        return f"{self.encoder.fingerprint} {probe}"


def unit(vectors: Array) -> Array:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9))


def mixing(anchor_vectors: Array) -> tuple[Array, Array]:
    """m [width] and M [width, anchors], such that x - m is about ((x - m) M) (anchors - m)."""
    mean = anchor_vectors.mean(axis=0)
    centred = anchor_vectors.astype(float) - mean
    gram = centred @ centred.T
    ridge = _RIDGE * gram.diagonal().mean() + 1e-9
    return mean, np.linalg.solve(gram + ridge * np.eye(len(gram)), centred).T


def _sentences_of(texts: Sequence[str], chosen: Array) -> tuple[Array, list[str]]:
    """The sentences of the `chosen` texts, and for each the place of its text."""
    split = [sentences(text) or [text] for text in compress(texts, chosen)]
    owners = np.flatnonzero(chosen).repeat(np.fromiter(map(len, split), int))
    return owners, [part for parts in split for part in parts]
