"""Online elastic weight consolidation (Kirkpatrick et al. 2017; Schwarz et al. 2018)."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.utils import parameters_to_vector

from sma._utils.settings import at_least, within
from sma.learners.fisher import diagonal_fisher
from sma.learners.network import NetworkLearner, NetworkSettings
from sma.storage.modules import to_array
from sma.storage.state import State, nest, part


@dataclass
class EWCSettings(NetworkSettings):
    strength: float = 1000.0
    decay: float = 1.0
    fisher_examples: int = 500

    def __post_init__(self) -> None:
        super().__post_init__()
        within(self, strength=at_least(0), decay=(0, 1), fisher_examples=at_least(1))


class EWC(NetworkLearner):
    """Adds (strength / 2) sum F (w - w*)^2 to the loss, w* being the weights before this task.

    After each task, F <- decay F + the diagonal Fisher information on that task.
    """

    Settings = EWCSettings
    settings: EWCSettings
    budgeted = False

    def build(self) -> None:
        super().build()
        self.fisher = torch.zeros_like(self._weights())

    def _weights(self) -> Tensor:
        return parameters_to_vector(weights.contiguous() for weights in self.network.parameters())

    def loss(self, inputs: Tensor, targets: Tensor) -> Tensor:
        penalty = self.fisher @ (self._weights() - self._anchor).square()
        return super().loss(inputs, targets) + self.settings.strength / 2 * penalty

    def fit(self, inputs: Tensor, targets: Tensor) -> None:
        self._anchor = self._weights().detach()
        super().fit(inputs, targets)
        sample = inputs[torch.randperm(len(inputs))[: self.settings.fisher_examples]]
        # The Fisher information is an expectation under the model's own predictions.
        with torch.no_grad():
            drawn = self.scores(sample)[:, : self.outputs].softmax(1).cpu().multinomial(1)[:, 0]
        fisher = diagonal_fisher(self.network, sample, drawn.to(self.device), self.outputs)
        self.fisher = self.settings.decay * self.fisher + fisher

    def arrays(self) -> State:
        return {"fisher": to_array(self.fisher), **nest(network=super().arrays())}

    def load(self, arrays: State) -> None:
        super().load(part(arrays, "network"))
        self.fisher = torch.tensor(arrays["fisher"], device=self.device)
