"""The classifier and the training loop of the baselines that use gradients."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sma._utils.errors import look_up
from sma._utils.settings import at_least, within
from sma._utils.tensors import descend
from sma.encoders.layers import build_network, distort
from sma.encoders.networks import check_network
from sma.learners.baseline import Baseline
from sma.storage.modules import module_state, restore_module, round_to_half
from sma.storage.state import State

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
class NetworkSettings:
    network: str = "mlp:256"
    head: str = "linear"
    optimiser: str = "adam"  # Made afresh for each task, so it has no state to count.
    learning_rate: float = 0.003
    epochs: int = 2
    batch_size: int = 32
    dropout: float = 0.0  # Of the features that the head reads.
    masked: bool = True  # Leave the outputs of labels yet to come out of the loss.
    annealed: bool = False  # Lower the learning rate towards zero, epoch by epoch.
    distortion: float = 0.0  # Of images; see `distort`.

    def __post_init__(self) -> None:
        within(self, learning_rate=at_least(0), epochs=at_least(0), batch_size=at_least(1))
        within(self, distortion=(0, 1), dropout=(0, 0.9))
        self.network = check_network(self.network)
        look_up("head", self.head, _HEADS)
        look_up("optimiser", self.optimiser, _OPTIMISERS)


class NetworkLearner(Baseline):
    """A network with one output for each label, whose weights are kept in 16 bits."""

    settings: NetworkSettings
    calibrated = True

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
        settings = self.settings
        optimiser = _OPTIMISERS[settings.optimiser](
            self.network.parameters(), settings.learning_rate, fused=True
        )
        self.network.train()
        for epoch in range(settings.epochs):
            if settings.annealed:
                optimiser.param_groups[0]["lr"] = settings.learning_rate * (
                    1 - epoch / settings.epochs
                )
            for batch in torch.randperm(len(inputs)).split(settings.batch_size):
                descend(optimiser, self.loss(inputs[batch], targets[batch]))
                self.after_step()
        round_to_half(self.network.eval())

    def scores(self, inputs: Tensor) -> Tensor:
        outputs: Tensor = self.network(inputs)
        return outputs

    def backbone(self) -> nn.Module:
        return self.network[0]

    def arrays(self) -> State:
        return module_state(self.network)

    def load(self, arrays: State) -> None:
        restore_module(self.network, arrays)
