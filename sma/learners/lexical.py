"""A rival that reads SMA's own terms: a network on the vectors, and a linear SVM on the terms."""

import json
import lzma
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import softmax

from sma._utils.arrays import checked_labels
from sma._utils.settings import at_least, within
from sma.encoders.layout import Embedded
from sma.learners.base import Learner, Setup
from sma.learners.retrain import Retrain, RetrainSettings
from sma.semantic.words import PIECE, Words, kinds
from sma.storage.labels import Label
from sma.storage.state import Array, State, nest, part

_PIECE_WEIGHT = 0.5


@dataclass
class LexicalSettings(RetrainSettings):
    text_share: float = 0.2  # Of the budget, for compressed texts.
    term_weight: float = 9.0  # The logits for a unit of the SVM's margin.
    penalty: float = 3.0  # The SVM's C.

    def __post_init__(self) -> None:
        super().__post_init__()
        within(self, text_share=(0, 0.9), term_weight=at_least(0), penalty=at_least(1e-6))


class RetrainTerms(Learner):
    """As `retrain`, but a part of the budget holds a sample of the texts, compressed together.

    An SVM is trained on their terms' tf-idf, and its margins are added to the network's logits.
    Neither model is counted, since the examples regenerate both.
    """

    Settings = LexicalSettings
    settings: LexicalSettings
    feeding = "stream"
    reads_texts = True

    def __init__(self, setup: Setup, settings: LexicalSettings) -> None:
        super().__init__(setup, settings)
        self._room = int(settings.text_share * (setup.budget or 2**60))
        self._start(with_texts=False)
        self._train(np.zeros(0, np.uint8))

    def _start(self, with_texts: bool) -> None:
        """Where no texts come, the vectors have the whole budget."""
        budget = self.setup.budget and self.setup.budget - self._room * with_texts
        self.vectors = Retrain(replace(self.setup, budget=budget), self.settings)
        self._has_texts = with_texts

    def learn(self, inputs: Any, labels: Any) -> None:
        if not self.vectors.known:
            self._start(isinstance(inputs, Embedded))
        self.vectors.learn(getattr(inputs, "vectors", inputs), labels)
        if self._has_texts and isinstance(inputs, Embedded):
            pairs = zip(checked_labels(labels, len(inputs)), inputs.texts, strict=True)
            self._train(self._packed([*self._pairs, *pairs]))

    def _packed(self, pairs: list[tuple[Label, str]]) -> Array:
        """As many as fit, chosen at random. They compress best in order of label."""
        order, count = np.random.default_rng(self.setup.seed).permutation(len(pairs)), len(pairs)
        while count:
            by_label: dict[Label, list[str]] = {}
            for label, text in sorted((pairs[n] for n in order[:count]), key=lambda own: own[1]):
                by_label.setdefault(label, []).append(text)
            if len(code := lzma.compress(json.dumps([*by_label.items()]).encode())) <= self._room:
                return np.frombuffer(code, np.uint8)
            count = int(count * self._room / len(code) * 0.99)
        return np.zeros(0, np.uint8)

    def _train(self, code: Array) -> None:
        self._code, self._svm = code, None
        listed = json.loads(lzma.decompress(code.tobytes())) if len(code) else []
        self._pairs = [(label, text) for label, texts in listed for text in texts]
        if len(listed) > 1 and len((words := Words([text for _, text in self._pairs])).terms):
            from sklearn.svm import LinearSVC

            self._terms, counts = np.unique(words.terms, return_counts=True)
            self._weights = np.log(len(self._pairs) / counts) + 1
            self._weights[kinds(self._terms) == PIECE] *= _PIECE_WEIGHT
            numbers = self.vectors.vocabulary.numbers([label for label, _ in self._pairs])
            svm = LinearSVC(C=self.settings.penalty, tol=0.01, random_state=self.setup.seed)
            self._svm = svm.fit(self._features(words, len(numbers)), numbers)

    def _features(self, words: Words, count: int) -> Any:
        from sklearn.preprocessing import normalize

        places = self._terms.searchsorted(words.terms).clip(max=len(self._terms) - 1)
        weights = self._weights[places] * (self._terms[places] == words.terms)
        cells = words.owners.astype(np.int32), places.astype(np.int32)
        return normalize(sparse.csr_array((weights, cells), (count, len(self._terms))))

    def label_scores(self, inputs: Any) -> tuple[list[Label], Array]:
        labels, logits = self.vectors.label_scores(getattr(inputs, "vectors", inputs))
        if self._svm and isinstance(inputs, Embedded) and len(inputs):
            found = self._svm.decision_function(self._features(Words(inputs.texts), len(inputs)))
            margins = np.full(logits.shape, -1.0)
            margins[:, self._svm.classes_] = found if found.ndim > 1 else np.outer(found, [-1, 1])
            logits = logits + self.settings.term_weight * margins
        return labels, logits

    def probabilities(self, inputs: Any) -> tuple[list[Label], Array]:
        labels, logits = self.label_scores(inputs)
        return labels, softmax(logits, axis=1) if logits.size else logits

    def predict(self, inputs: Any) -> Array:
        labels, logits = self.label_scores(inputs)
        if not labels:
            return np.full(len(logits), None)
        return self.vectors.vocabulary.decode(logits.argmax(axis=1))

    def sizes(self) -> dict[str, int]:
        return self.vectors.sizes() | {"texts": len(self._pairs)}

    def state(self) -> State:
        texts = {"texts": self._code.copy()} if self._has_texts else {}
        return nest(vectors=self.vectors.state()) | texts

    def restore(self, state: State) -> None:
        self._start("texts" in state)
        self.vectors.restore(part(state, "vectors"))
        self._train(state.get("texts", np.zeros(0, np.uint8)))
