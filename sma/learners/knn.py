"""Nearest neighbours among stored examples."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from sma._utils.arrays import checked_inputs
from sma._utils.settings import at_least, within
from sma.learners.baseline import Baseline
from sma.learners.buffer import Reservoir
from sma.storage.labels import Label
from sma.storage.modules import to_array
from sma.storage.state import Array, State


@dataclass
class KNNSettings:
    bits: int = 2
    neighbours: int = 16
    sharpness: float = 30.0
    entropy_coded: bool = False  # Whether stored images are.

    def __post_init__(self) -> None:
        within(self, bits=(1, 8), neighbours=at_least(1), sharpness=at_least(0))


class KNN(Baseline):
    """The nearest stored examples vote, each with the weight exp(sharpness cosine)."""

    Settings = KNNSettings
    settings: KNNSettings
    one_pass = True

    def build(self) -> None:
        settings = self.settings
        self.buffer = Reservoir(self, 0, settings.bits, None, entropy_coded=settings.entropy_coded)
        self._index: tuple[Tensor, Tensor] | None = None

    def fit(self, inputs: Tensor, targets: Tensor) -> None:
        self.buffer.add(inputs, targets)
        self._index = None

    def _cosines(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """To every stored example [n, stored], and those examples' labels' numbers."""
        if self._index is None:
            stored, targets = self.buffer.read()
            self._index = F.normalize(stored.flatten(1)), targets
        return F.normalize(inputs.flatten(1)) @ self._index[0].T, self._index[1]

    def familiarity(self, inputs: Tensor) -> Tensor:
        return self._cosines(inputs)[0].topk(min(3, len(self.buffer))).values.mean(1)

    def scores(self, inputs: Tensor) -> Tensor:
        cosines, targets = self._cosines(inputs)
        nearest, rows = cosines.topk(min(self.settings.neighbours, len(targets)))
        votes = cosines.new_zeros(len(inputs), self.known)
        return votes.scatter_add(1, targets[rows], (self.settings.sharpness * nearest).softmax(1))

    def label_scores(self, inputs: Any) -> tuple[list[Label], Array]:
        """Labels without a vote are ranked by their nearest example."""
        labels, votes = super().label_scores(inputs)
        rows = torch.from_numpy(checked_inputs(inputs, self.setup.shape)).to(self.device)
        cosines, targets = self._cosines(rows)
        nearest = cosines.new_full(votes.shape, -1)
        nearest.scatter_reduce_(1, targets.expand_as(cosines), cosines, "amax")
        return labels, np.where(votes > 0, votes, to_array(nearest) - 2)

    def sizes(self) -> dict[str, int]:
        return {"episodes": len(self.buffer)}

    def arrays(self) -> State:
        return self.buffer.state()

    def load(self, arrays: State) -> None:
        self.buffer.restore(arrays)
        self._index = None
