"""Training a network on each task as it comes, or on all at once."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from torch import Tensor

from sma.learners.network import NetworkLearner, NetworkSettings
from sma.storage.modules import to_array
from sma.storage.state import Array, State


class Finetune(NetworkLearner):
    """Trains on each task as it comes, with nothing to protect the earlier ones."""

    Settings: ClassVar[type] = NetworkSettings
    budgeted = False


@dataclass
class CosineFinetuneSettings(NetworkSettings):
    network: str = "none"
    head: str = "cosine"
    optimiser: str = "sgd"
    learning_rate: float = 0.05


class CosineFinetune(Finetune):
    """Fine-tunes only a cosine head, which has no shared layer for later tasks to overwrite."""

    Settings = CosineFinetuneSettings


@dataclass
class JointSettings(NetworkSettings):
    epochs: int = 20
    batch_size: int = 128
    annealed: bool = True


class Joint(Finetune):
    """The same network, given every task at once."""

    Settings = JointSettings
    feeding = "stream"

    def build(self) -> None:
        super().build()
        self.counts = np.zeros(self.setup.labels, np.int64)

    def fit(self, inputs: Tensor, targets: Tensor) -> None:
        super().fit(inputs, targets)
        self.counts += np.bincount(to_array(targets), minlength=len(self.counts))

    def trained_counts(self) -> Array | None:
        return self.counts

    def arrays(self) -> State:
        return super().arrays() | {"counts": self.counts.copy()}

    def load(self, arrays: State) -> None:
        super().load({name: array for name, array in arrays.items() if name != "counts"})
        self.counts = arrays["counts"].copy()
