"""Rivals that keep data in the budget, and train on it afresh when the stream ends."""

import json
import lzma
import math
from dataclasses import dataclass, replace
from math import inf
from typing import Annotated, Any, ClassVar

import numpy as np
import torch
from scipy import sparse
from scipy.special import softmax
from torch import Tensor

from sma._utils.arrays import checked_labels
from sma.encoders.layout import Embedded
from sma.learners.base import Bits, Count, Learner, Setup, Weight
from sma.learners.buffer import Reservoir
from sma.learners.network import JointSettings, NetworkLearner
from sma.semantic.words import PIECE, Words, kinds
from sma.storage.codec import MAX_BITS, RotatedCodec
from sma.storage.state import Array, Label, State, nest, part
from sma.storage.table import VectorTable
from sma.storage.weights import to_array

_COLUMN_BYTES, _FIXED_BYTES = 12, 64  # Beside a row's code, at most; and beside all rows.


@dataclass
class RetrainSettings(JointSettings):
    bits: Bits = 1
    entropy_coded: bool = False  # Whether stored images are.
    balanced: bool = False  # Store as many examples of each label, rather than a uniform sample.


class Retrain(NetworkLearner):
    """Fills the budget with examples, and trains a new network on them (Prabhu et al. 2020).

    The network is not counted, since the examples and the seed regenerate it. It is trained once,
    at the end of a stream, whose sample is the same however the stream is cut into calls.
    """

    Settings = RetrainSettings
    settings: RetrainSettings
    feeding = "stream"
    kept = ("buffer",)

    def build(self) -> None:
        super().build()
        self.buffer = Reservoir(self, 0, "random" if self.settings.balanced else "uniform")

    def fit(self, inputs: Tensor, targets: Tensor) -> None:
        self.buffer.add(inputs, targets)

    def derive(self) -> None:
        if len(self.buffer):
            self.train_afresh(*self.buffer.read())

    def trained_counts(self) -> Array | None:
        return self.buffer.counts


@dataclass
class GaussianSettings(JointSettings):
    network: str = "mlp:512"
    batch_size: Count = 256
    centres: Count = 32  # The most for a label.
    bits: Bits = 4  # For each coordinate of a direction of the covariance, and at least a centre's.
    covariance_share: Annotated[float, 0, 0.9] = 0.3  # Of the budget, at most, for directions.
    noise: Weight = 1.0  # Times the deviations from a centre.
    samples: Count = 128  # For each label, in an epoch.


class GaussianReplay(NetworkLearner):
    """Keeps k-means centres of each label and one covariance, and trains a network on samples.

    The covariance within clusters is D'D + v I, for as many leading directions D as fit. The
    network is not counted, since the state and the seed regenerate it.
    """

    Settings = GaussianSettings
    settings: GaussianSettings
    feeding = "stream"
    kept = ("centres", "directions", "moments")

    def build(self) -> None:
        super().build()
        width, codec = self.setup.width, RotatedCodec(self.setup.width)
        self.centres = VectorTable(codec, label=int, count=int)
        self.directions = VectorTable(codec)
        self.moments = np.zeros(2)  # The variance v, and the covariance's degrees of freedom.
        self._row_bytes = self.settings.bits * self.centres.plane_bytes + _COLUMN_BYTES
        spare = min(self.room(_FIXED_BYTES + self.setup.labels * self._row_bytes), 2**60)
        self._rank = min(int(self.settings.covariance_share * spare / self._row_bytes), width)

    def fit(self, inputs: Tensor, targets: Tensor) -> None:
        """Clusters each label's new examples together with its centres so far."""
        from sklearn.cluster import KMeans

        table, (variance, freedom) = self.centres, self.moments
        points = np.vstack([table.vectors(), to_array(inputs.flatten(1))])
        labels = np.append(table["label"], to_array(targets))
        weights = np.append(table["count"], np.ones(len(inputs), int))
        directions, identity = self.directions.vectors(), np.eye(self.setup.width)
        scatter = freedom * (directions.T @ directions + variance * identity)
        rows = min(self.room(_FIXED_BYTES), 2**60) // self._row_bytes - self._rank
        table.remove(np.ones(len(table), bool))
        for label, most in enumerate(self._shares(np.bincount(labels), int(rows))):
            members, counts = points[labels == label], weights[labels == label]
            clusters = min(most, len(np.unique(members, axis=0)))
            means = KMeans(clusters, random_state=self.setup.seed).fit(members, None, counts)
            deviations = members - means.cluster_centers_[means.labels_]
            scatter += deviations.T @ (counts[:, None] * deviations)
            sizes = np.bincount(means.labels_, counts, clusters)
            table.add(means.cluster_centers_, MAX_BITS, label=label, count=sizes)
        self._keep_covariance(scatter, max(weights.sum() - len(table), 1))
        # The centres keep as many bits as fit.
        excess = table.nbytes + self.directions.nbytes + self.moments.nbytes - self.room(0)
        lost = math.ceil(max(excess, 0) / table.plane_bytes)
        table.coarsen(MAX_BITS - (lost + np.arange(len(table))) // len(table))

    def _shares(self, sizes: Array, rows: int) -> Array:
        """The centres of each label: as many for all, where it has the examples, up to `rows`."""
        most = self.settings.centres
        while most > 1 and np.minimum(sizes, most).sum() > rows:
            most -= 1
        return np.asarray(np.minimum(sizes, most))

    def _keep_covariance(self, scatter: Array, freedom: int) -> None:
        variances, axes = np.linalg.eigh(scatter / freedom)
        dropped, leading = np.split(variances.clip(0), [len(variances) - self._rank])
        variance = dropped.mean() if len(dropped) else 0
        directions = axes[:, len(dropped) :] * np.sqrt((leading - variance).clip(0))
        self.directions.remove(np.ones(len(self.directions), bool))
        self.directions.add(directions.T.astype(np.float32), self.settings.bits)
        self.moments = np.array([variance, freedom], float)

    def derive(self) -> None:
        if not len(table := self.centres):
            return
        # Every label gets as many samples, and each of its centres a share by its count.
        chances = table["count"] / np.bincount(table["label"], table["count"])[table["label"]]
        copies = np.ceil(chances * self.settings.samples).astype(int)
        centres = torch.as_tensor(table.vectors().repeat(copies, 0), device=self.device)
        self._directions = torch.as_tensor(self.directions.vectors(), device=self.device)
        self.train_afresh(centres, torch.tensor(table["label"].repeat(copies), device=self.device))

    def loss(self, inputs: Tensor, targets: Tensor) -> Tensor:
        """`inputs` are centres, to which fresh noise is added."""
        noise = torch.randn(len(inputs), self._rank).to(self.device) @ self._directions
        noise += torch.randn(inputs.shape).to(self.device) * self.moments[0] ** 0.5
        samples = inputs + self.settings.noise * noise
        return super().loss(samples.unflatten(1, self.setup.shape), targets)

    def scores(self, inputs: Tensor) -> Tensor:
        """With the log of each label's count, which its samples did not show."""
        counts = torch.tensor(self.trained_counts(), device=self.device)
        return super().scores(inputs)[:, : self.known] + counts.log().float()

    def trained_counts(self) -> Array:
        return np.bincount(self.centres["label"], self.centres["count"])


_PIECE_WEIGHT = 0.5


@dataclass
class LexicalSettings(JointSettings):
    text_share: Annotated[float, 0, 0.9] = 0.2  # Of the budget, for compressed texts.
    term_weight: Weight = 9.0  # The logits for a unit of the SVM's margin.
    penalty: Annotated[float, 1e-6, inf] = 3.0  # The SVM's C.


@dataclass
class RetrainTermsSettings(LexicalSettings, RetrainSettings):
    pass


@dataclass
class GaussianTermsSettings(GaussianSettings, LexicalSettings):
    pass


class RetrainTerms(Learner):
    """As `retrain`, but a part of the budget holds a sample of the texts, compressed together.

    An SVM is trained on their terms' tf-idf, and its margins are added to the network's logits.
    Neither model is counted, since the examples regenerate both.
    """

    Settings: ClassVar[type] = RetrainTermsSettings
    Vectors: ClassVar[type[NetworkLearner]] = Retrain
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
        self.vectors = self.Vectors(replace(self.setup, budget=budget), self.settings)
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
            for label, text in sorted((pairs[n] for n in order[:count]), key=lambda pair: pair[1]):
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
            votes = self._svm.decision_function(self._features(Words(inputs.texts), len(inputs)))
            margins = np.full(logits.shape, -1.0)
            margins[:, self._svm.classes_] = votes if votes.ndim > 1 else np.outer(votes, [-1, 1])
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


class GaussianTerms(RetrainTerms):
    """As `retrain-terms`, with `gaussian-replay` for the vectors."""

    Settings = GaussianTermsSettings
    Vectors = GaussianReplay
