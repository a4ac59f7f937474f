"""River's classifiers for drifting streams, on standardised columns and with no budget."""

from abc import abstractmethod
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sma._utils.errors import require
from sma._utils.settings import at_least, within
from sma.learners.baseline import Baseline
from sma.storage.state import Array, State


class RiverPeer(Baseline):
    """Its state is the rows, since they and the seed regenerate the model with no pickle."""

    feeding = "batches"
    budgeted = False

    @abstractmethod
    def classifier(self) -> Any:
        """One that has learned nothing."""

    def build(self) -> None:
        self.rows = np.zeros((0, self.setup.width), dtype=np.float32)
        self.targets = np.zeros(0, dtype=np.int64)
        self.model = _river("preprocessing").StandardScaler() | self.classifier()

    def fit(self, inputs: Tensor, targets: Tensor) -> None:
        self._learn(inputs.flatten(1).cpu().numpy(), targets.cpu().numpy())

    def _learn(self, rows: Array, targets: Array) -> None:
        self.rows = np.concatenate([self.rows, rows])
        self.targets = np.concatenate([self.targets, targets])
        for row, target in zip(rows.tolist(), targets.tolist(), strict=True):
            self.model.learn_one(dict(enumerate(row)), target)

    def scores(self, inputs: Tensor) -> Tensor:
        said = (
            self.model.predict_proba_one(dict(enumerate(x))) for x in inputs.flatten(1).tolist()
        )
        return torch.tensor([[own.get(label, 0.0) for label in range(self.known)] for own in said])

    def arrays(self) -> State:
        return {"rows": self.rows, "targets": self.targets}

    def load(self, arrays: State) -> None:
        self.build()
        self._learn(arrays["rows"], arrays["targets"])


@dataclass
class WindowSettings:
    window: int = 1000  # How many of the latest rows are kept.
    neighbours: int = 5

    def __post_init__(self) -> None:
        within(self, window=at_least(1), neighbours=at_least(1))


class WindowedNeighbours(RiverPeer):
    """River's nearest neighbours among the latest rows, searched exactly."""

    Settings = WindowSettings

    def classifier(self) -> Any:
        module = _river("neighbors")
        return module.KNNClassifier(
            self.settings.neighbours, module.LazySearch(self.settings.window)
        )


class AdaptiveForest(RiverPeer):
    """River's adaptive random forest (Gomes et al. 2017), with its defaults."""

    def classifier(self) -> Any:
        return _river("forest").ARFClassifier(seed=self.setup.seed)


def _river(module: str) -> Any:
    require(find_spec("river"), "This method needs river: pip install '.[river]' in the checkout.")
    return import_module(f"river.{module}")
