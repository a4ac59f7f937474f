"""Incremental classifier and representation learning, iCaRL (Rebuffi et al. 2017)."""

from copy import deepcopy
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from sma._utils.settings import within
from sma.encoders.layers import distort
from sma.learners.buffer import Reservoir
from sma.learners.network import NetworkLearner, NetworkSettings
from sma.storage.state import State, nest, part, state_bytes

_CHUNK = 1024


@dataclass
class ICaRLSettings(NetworkSettings):
    batch_size: int = 128
    bits: int = 2  # For each coordinate of an exemplar.
    capacity: int | None = None  # Exemplars; as many as fit, unless given.
    entropy_coded: bool = False  # Whether stored images are.

    def __post_init__(self) -> None:
        super().__post_init__()
        within(self, bits=(1, 8), capacity=(1, float("inf")))


class ICaRL(NetworkLearner):
    """Predicts by the nearest mean of herded exemplars, in the features of a distilled network.

    The network trains on the task and all exemplars, with a sigmoid for each label. The old labels'
    targets are the outputs that it had before the task.
    """

    Settings = ICaRLSettings
    settings: ICaRLSettings
    calibrated = False

    def build(self) -> None:
        super().build()
        own, reserved = self.settings, state_bytes(super().arrays())
        self.buffer = Reservoir(
            self, reserved, own.bits, own.capacity, entropy_coded=own.entropy_coded, keeps="first"
        )
        self._means: Tensor | None = None

    def loss(self, inputs: Tensor, targets: Tensor) -> Tensor:
        inputs = distort(inputs, self.settings.distortion)
        logits = self.plain_logits(inputs)
        wanted = F.one_hot(targets, logits.shape[1]).float()
        with torch.no_grad():
            wanted[:, self._old] = self._teacher(inputs)[:, self._old].sigmoid()
        return F.binary_cross_entropy_with_logits(logits, wanted, reduction="sum") / len(inputs)

    def fit(self, inputs: Tensor, targets: Tensor) -> None:
        if any(True for _ in self.backbone().parameters()):  # Or else no feature could change.
            stored, labels = self.buffer.read()
            self._teacher = deepcopy(self.network)
            self._old = labels[~torch.isin(labels, targets)].unique()
            super().fit(torch.cat([inputs, stored]), torch.cat([targets, labels]))
        features, most = self._features(inputs), self.setup.label_exemplars or self.setup.exemplars
        members = [(targets == label).nonzero()[:, 0] for label in targets.unique()]
        chosen = torch.cat([rows[herd(features[rows], most or len(rows))] for rows in members])
        self.buffer.add(inputs[chosen], targets[chosen])
        self._means = None

    @torch.no_grad()
    def _features(self, inputs: Tensor) -> Tensor:
        return F.normalize(torch.cat([self.backbone()(own) for own in inputs.split(_CHUNK)]))

    def scores(self, inputs: Tensor) -> Tensor:
        if self._means is None:
            stored, labels = self.buffer.read()
            features = self._features(stored)
            sums = features.new_zeros(self.known, features.shape[1]).index_add(0, labels, features)
            self._means = F.normalize(sums)
        return self._features(inputs) @ self._means.T

    def sizes(self) -> dict[str, int]:
        return {"episodes": len(self.buffer)}

    def arrays(self) -> State:
        return nest(network=super().arrays(), buffer=self.buffer.state())

    def load(self, arrays: State) -> None:
        super().load(part(arrays, "network"))
        self.buffer.restore(part(arrays, "buffer"))
        self._means = None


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
