"""Baselines that predict from the examples that they store."""

from copy import deepcopy
from dataclasses import dataclass
from math import inf
from typing import Annotated, Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from sma._utils.arrays import checked_inputs
from sma.encoders.layers import distort
from sma.learners.base import Bits, Count, Ranged, Weight
from sma.learners.baseline import BuiltIn
from sma.learners.buffer import Reservoir
from sma.learners.network import NetworkLearner, NetworkSettings
from sma.storage.state import Array, Label, state_bytes
from sma.storage.weights import module_state, to_array


@dataclass
class KNNSettings(Ranged):
    bits: Bits = 2
    neighbours: Count = 16
    sharpness: Weight = 30.0
    entropy_coded: bool = False  # Whether stored images are.


class KNN(BuiltIn):
    """The nearest stored examples vote, each with the weight exp(sharpness cosine)."""

    Settings = KNNSettings
    settings: KNNSettings
    one_pass = True
    kept = ("buffer",)

    def build(self) -> None:
        self.buffer = Reservoir(self, 0, "uniform")

    def fit(self, inputs: Tensor, targets: Tensor) -> None:
        self.buffer.add(inputs, targets)

    def derive(self) -> None:
        self._index: tuple[Tensor, Tensor] | None = None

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


@dataclass
class ICaRLSettings(NetworkSettings):
    batch_size: Count = 128
    bits: Bits = 2  # For each coordinate of an exemplar.
    capacity: Annotated[int | None, 1, inf] = None  # Exemplars; as many as fit, unless given.
    entropy_coded: bool = False  # Whether stored images are.


class ICaRL(NetworkLearner):
    """The nearest mean of herded exemplars, in a distilled network (Rebuffi et al. 2017).

    The network trains on the task and all exemplars, with a sigmoid for each label. The old labels'
    targets are the outputs that it had before the task.
    """

    Settings = ICaRLSettings
    settings: ICaRLSettings
    calibrated = False
    kept = ("network", "buffer")

    def build(self) -> None:
        super().build()
        self.buffer = Reservoir(self, state_bytes(module_state(self.network)), "first")

    def loss(self, inputs: Tensor, targets: Tensor) -> Tensor:
        inputs = distort(inputs, self.settings.distortion)
        logits = self.plain_logits(inputs)
        wanted = F.one_hot(targets, logits.shape[1]).float()
        with torch.no_grad():
            wanted[:, self._old] = self._teacher(inputs)[:, self._old].sigmoid()
        return F.binary_cross_entropy_with_logits(logits, wanted, reduction="sum") / len(inputs)

    def fit(self, inputs: Tensor, targets: Tensor) -> None:
        if list(self.backbone().parameters()):  # Or else no feature could change.
            stored, labels = self.buffer.read()
            self._teacher = deepcopy(self.network)
            self._old = labels[~torch.isin(labels, targets)].unique()
            super().fit(torch.cat([inputs, stored]), torch.cat([targets, labels]))
        features, most = self._features(inputs), self.setup.label_exemplars or self.setup.exemplars
        members = [(targets == label).nonzero()[:, 0] for label in targets.unique()]
        chosen = torch.cat([rows[herd(features[rows], most or len(rows))] for rows in members])
        self.buffer.add(inputs[chosen], targets[chosen])

    def derive(self) -> None:
        self._means: Tensor | None = None

    @torch.no_grad()
    def _features(self, inputs: Tensor) -> Tensor:
        return F.normalize(torch.cat([self.backbone()(chunk) for chunk in inputs.split(1024)]))

    def scores(self, inputs: Tensor) -> Tensor:
        if self._means is None:
            stored, labels = self.buffer.read()
            features = self._features(stored)
            sums = features.new_zeros(self.known, features.shape[1]).index_add(0, labels, features)
            self._means = F.normalize(sums)
        return self._features(inputs) @ self._means.T


def herd(features: Tensor, count: int) -> list[int]:
    """Rows of `features` [n, d], each chosen to bring the mean of those so far nearest to all's."""
    centred = (features - features.mean(0)).cpu()
    total, chosen = torch.zeros_like(centred[0]), []
    lengths = centred.square().sum(1)
    for _ in range(min(count, len(centred))):
        chosen.append(int(lengths.addmv(centred, total, alpha=2).argmin()))  # |total + row|^2.
        total += centred[chosen[-1]]
        lengths[chosen[-1]] = torch.inf
    return chosen
