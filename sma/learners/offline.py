"""The upper reference: the best of several strong learners, on all the data at once."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from sma._utils.errors import look_up
from sma._utils.settings import fill
from sma.data.dataset import hold_out
from sma.encoders.layout import Embedded
from sma.encoders.networks import image_shape
from sma.learners.base import Learner
from sma.learners.moments import KLDA
from sma.learners.network import Joint
from sma.learners.peers import Batch, Boosting
from sma.learners.retraining import RetrainTerms
from sma.learners.sma import SMA
from sma.storage.state import Array

_HELD_OUT = 0.15
_LEARNERS: dict[str, type[Learner]] = {"joint": Joint, "klda": KLDA, "boosting": Boosting}
_LEARNERS |= {"sma": SMA, "retrain-terms": RetrainTerms}
_NETWORK = {"network": "mlp:1024", "head": "cosine", "dropout": 0.3, "learning_rate": 0.002}
_WIDEST_TABLE = 64  # Beyond it, trees are slow and seldom the best.


@dataclass
class OfflineSettings:
    # Each has a `method` and its settings. By default, those that suit the inputs' shape.
    candidates: list[dict[str, Any]] = field(default_factory=list)

    def __post_init__(self) -> None:
        for candidate in self.candidates:
            _settings(candidate)


def _settings(candidate: dict[str, Any]) -> Any:
    given = {key: value for key, value in candidate.items() if key != "method"}
    method = look_up("candidate's method", str(candidate.get("method")), _LEARNERS)
    return fill(method.Settings, given, prefix="offline.candidates.")


def usual_candidates(shape: tuple[int, ...], texts: bool = False) -> list[dict[str, Any]]:
    third: dict[str, Any] = {"method": "klda", "shrinkage": 0.01}
    if texts:
        third = {"method": "retrain-terms", **_NETWORK, "bits": 8}
    elif image_shape(shape) and len(shape) == 3:
        third = {"method": "joint", **_NETWORK, "network": "conv:32-64-128-256", "distortion": 0.1}
    elif np.prod(shape) <= _WIDEST_TABLE:
        third = {"method": "boosting"}
    return [{"method": "sma"}, {"method": "joint", **_NETWORK}, third]


class Offline(Batch):
    """The upper reference: the best of several strong learners, given all the data and no budget.

    The candidates are compared on a part of the training data, and the winner then learns all of
    it. SMA without a budget is one of them. The state is the examples, which regenerate the rest.
    """

    Settings = OfflineSettings
    settings: OfflineSettings
    reads_texts = True
    kept = (*Batch.kept, "texts")

    def build(self) -> None:
        super().build()
        self.texts = np.frombuffer(b"[]", np.uint8)  # In JSON.

    def learn(self, inputs: Any, labels: Any) -> None:
        self._arriving = list(getattr(inputs, "texts", []))
        super().learn(getattr(inputs, "vectors", inputs), labels)

    def fit(self, inputs: Tensor, targets: Tensor) -> None:
        super().fit(inputs, targets)
        texts = json.loads(self.texts.tobytes()) + self._arriving
        self.texts = np.frombuffer(json.dumps(texts).encode(), np.uint8)

    def _given(self, learner: Learner, rows: Array) -> Any:
        inputs, texts = self.rows.reshape(-1, *self.setup.shape), json.loads(self.texts.tobytes())
        reads = learner.reads_texts and len(texts) == len(inputs)
        return Embedded(inputs, texts)[rows] if reads else inputs[rows]

    def _taught(self, candidate: dict[str, Any], rows: Array) -> Learner:
        setup = replace(self.setup, budget=None, exemplars=None, label_exemplars=None)
        setup = replace(setup, frequencies="observed")  # It evens the winner's scores itself.
        learner = _LEARNERS[candidate["method"]](setup, _settings(candidate))
        learner.learn(self._given(learner, rows), self.targets[rows])
        return learner

    def scores(self, inputs: Any) -> Tensor:
        given = inputs if self.winner.reads_texts else getattr(inputs, "vectors", inputs)
        labels, chances = cast(tuple[list[int], Array], self.winner.probabilities(given))
        return torch.from_numpy(chances[:, np.argsort(labels)])

    def _scored(self, inputs: Any) -> Iterator[Array]:
        if not isinstance(inputs, Embedded):
            yield from super()._scored(inputs)
        elif self.known and len(inputs):
            yield self._evened(self.scores(inputs).numpy())

    def derive(self) -> None:
        if not len(self.targets):
            return
        has_texts = bool(json.loads(self.texts.tobytes()))
        candidates = self.settings.candidates or usual_candidates(self.setup.shape, has_texts)
        best, held = candidates[0], hold_out(self.targets, _HELD_OUT)

        def accuracy(candidate: dict[str, Any]) -> float:
            learner = self._taught(candidate, ~held)
            predicted = learner.predict(self._given(learner, held))
            return float(np.mean(predicted == self.targets[held]))

        if len(candidates) > 1 and held.any():
            best = max(candidates, key=accuracy)
        self.winner = self._taught(best, np.ones_like(held))
