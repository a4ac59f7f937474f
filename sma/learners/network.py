"""A classifier that learns by gradients, and the baselines that do no more than train it."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf
from typing import Annotated, ClassVar

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sma._utils.arrays import seeded
from sma._utils.errors import look_up
from sma._utils.tensors import descend
from sma.encoders.layers import build_network, distort
from sma.encoders.networks import check_network
from sma.learners.base import Count, Ranged, Share, Weight
from sma.learners.baseline import BuiltIn
from sma.storage.state import Array
from sma.storage.weights import round_to_half, to_array

_OPTIMISERS: dict[str, Callable[..., torch.optim.Optimizer]] = {
    "adam": torch.optim.Adam,
    "sgd": torch.optim.SGD,
}


class CosineHead(nn.Linear):
    """16 cos(x, w_c): no label can win by the length of its weights, as recent ones tend to."""

    scale = 16

    def __init__(self, width: int, labels: int) -> None:
        super().__init__(width, labels, bias=False)

    def forward(self, features: Tensor) -> Tensor:
        return self.scale * F.linear(F.normalize(features), F.normalize(self.weight))


_HEADS: dict[str, Callable[[int, int], nn.Module]] = {"linear": nn.Linear, "cosine": CosineHead}


@dataclass
class NetworkSettings(Ranged):
    network: str = "mlp:256"
    head: str = "linear"
    optimiser: str = "adam"  # Made afresh for each task, so it has no state to count.
    learning_rate: Weight = 0.003
    epochs: Annotated[int, 0, inf] = 2
    batch_size: Count = 32
    dropout: Annotated[float, 0, 0.9] = 0.0  # Of the features that the head reads.
    masked: bool = True  # Leave the outputs of labels yet to come out of the loss.
    annealed: bool = False  # Lower the learning rate towards zero, epoch by epoch.
    distortion: Share = 0.0  # Of images; see `distort`.

    def __post_init__(self) -> None:
        super().__post_init__()
        self.network = check_network(self.network)
        look_up("head", self.head, _HEADS)
        look_up("optimiser", self.optimiser, _OPTIMISERS)


class NetworkLearner(BuiltIn):
    """A network with one output for each label, whose weights are kept in 16 bits."""

    settings: NetworkSettings
    calibrated = True
    kept: ClassVar[tuple[str, ...]] = ("network",)

    def build(self) -> None:
        self.network = self.new_network()

    def new_network(self) -> nn.Sequential:
        body, width = build_network(self.settings.network, self.setup.shape)
        network = nn.Sequential(body, _HEADS[self.settings.head](width, self.setup.labels))
        round_to_half(network)
        return network.to(self.device).eval()

    @property
    def outputs(self) -> int:
        """How many of the network's outputs take part in training."""
        return self.known if self.settings.masked else self.setup.labels

    def logits(self, inputs: Tensor) -> Tensor:
        """For training: on augmented inputs."""
        return self.plain_logits(distort(inputs, self.settings.distortion))

    def plain_logits(self, inputs: Tensor) -> Tensor:
        body, head = self.network
        features = body(inputs)
        if dropout := self.settings.dropout:
            kept = torch.rand(features.shape) >= dropout
            features = features * kept.to(self.device) / (1 - dropout)
        outputs: Tensor = head(features)
        return outputs[:, : self.outputs]

    def loss(self, inputs: Tensor, targets: Tensor) -> Tensor:
        return F.cross_entropy(self.logits(inputs), targets)

    def after_step(self) -> None:
        """Called each time that the weights have moved."""

    def fit(self, inputs: Tensor, targets: Tensor) -> None:
        settings, rate = self.settings, self.settings.learning_rate
        optimiser = _OPTIMISERS[settings.optimiser](self.network.parameters(), rate, fused=True)
        self.network.train()
        for epoch in range(settings.epochs):
            if settings.annealed:
                optimiser.param_groups[0]["lr"] = rate * (1 - epoch / settings.epochs)
            for batch in torch.randperm(len(inputs)).split(settings.batch_size):
                descend(optimiser, self.loss(inputs[batch], targets[batch]))
                self.after_step()
        round_to_half(self.network.eval())

    def train_afresh(self, inputs: Tensor, targets: Tensor) -> None:
        with seeded(self.setup.seed), torch.enable_grad():
            self.network = self.new_network()
            NetworkLearner.fit(self, inputs, targets)

    def scores(self, inputs: Tensor) -> Tensor:
        outputs: Tensor = self.network(inputs)
        return outputs

    def backbone(self) -> nn.Module:
        return self.network[0]


class Finetune(NetworkLearner):
    """Trains on each task as it comes, with nothing to protect the earlier ones."""

    Settings: ClassVar[type] = NetworkSettings
    budgeted = False


@dataclass
class CosineFinetuneSettings(NetworkSettings):
    network: str = "none"
    head: str = "cosine"
    optimiser: str = "sgd"
    learning_rate: Weight = 0.05


class CosineFinetune(Finetune):
    """Fine-tunes only a cosine head, which has no shared layer for later tasks to overwrite."""

    Settings = CosineFinetuneSettings


@dataclass
class JointSettings(NetworkSettings):
    epochs: Annotated[int, 0, inf] = 20
    batch_size: Count = 128
    annealed: bool = True


class Joint(Finetune):
    """The same network, given every task at once."""

    Settings = JointSettings
    feeding = "stream"
    kept = ("network", "counts")

    def build(self) -> None:
        super().build()
        self.counts = np.zeros(self.setup.labels, np.int64)

    def fit(self, inputs: Tensor, targets: Tensor) -> None:
        super().fit(inputs, targets)
        self.counts += np.bincount(to_array(targets), minlength=len(self.counts))

    def trained_counts(self) -> Array | None:
        return self.counts
