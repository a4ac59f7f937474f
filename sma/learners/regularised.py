"""Baselines that store no example, and hold a network to what it was before each task."""

from copy import deepcopy
from dataclasses import dataclass
from math import inf
from typing import Annotated, Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.func import functional_call, grad, vmap
from torch.nn.utils import parameters_to_vector

from sma.encoders.layers import distort
from sma.learners.base import Count, Share, Weight
from sma.learners.network import CosineHead, NetworkLearner, NetworkSettings


@dataclass
class LwFSettings(NetworkSettings):
    strength: Weight = 1.0
    temperature: Annotated[float, 0.01, inf] = 2.0
    own_head: bool = True  # New examples compete only among their task's labels, or else among all.


class LwF(NetworkLearner):
    """Learning without forgetting (Li and Hoiem 2016).

    It holds the old labels' outputs on new examples to those of the network before this task:
    loss = CE(new) + strength KL(softmax(old logits / T) || softmax(logits / T)), over old labels.
    The paper gives each task a head, so that its cross-entropy pushes no old label down.
    """

    Settings = LwFSettings
    settings: LwFSettings
    budgeted = False
    kept = ("network", "old_labels")

    def build(self) -> None:
        super().build()
        self.old_labels = np.zeros(1, np.int64)

    def loss(self, inputs: Tensor, targets: Tensor) -> Tensor:
        inputs = distort(inputs, self.settings.distortion)
        logits = self.plain_logits(inputs)
        old, heat = int(self.old_labels[0]), self.settings.temperature
        with torch.no_grad():
            taught = (self._teacher(inputs)[:, :old] / heat).softmax(1)
        drift = F.kl_div((logits[:, :old] / heat).log_softmax(1), taught, reduction="batchmean")
        if self.settings.own_head and len(self._head) > 1:  # One label alone would teach nothing.
            logits, targets = logits[:, self._head], torch.searchsorted(self._head, targets)
        return F.cross_entropy(logits, targets) + self.settings.strength * drift

    def fit(self, inputs: Tensor, targets: Tensor) -> None:
        self._teacher, self._head = deepcopy(self.network), targets.unique()
        super().fit(inputs, targets)
        self.old_labels[0] = self.known


@dataclass
class EWCSettings(NetworkSettings):
    strength: Weight = 1000.0
    decay: Share = 1.0
    fisher_examples: Count = 500


class EWC(NetworkLearner):
    """Online elastic weight consolidation (Kirkpatrick et al. 2017; Schwarz et al. 2018).

    It adds (strength / 2) sum F (w - w*)^2 to the loss, w* being the weights before this task.
    After each task, F <- decay F + the diagonal Fisher information on that task.
    """

    Settings = EWCSettings
    settings: EWCSettings
    budgeted = False
    kept = ("network", "fisher")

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


def diagonal_fisher(
    network: nn.Module, inputs: Tensor, targets: Tensor, labels: int, batch_size: int = 250
) -> Tensor:
    """The mean over examples of (d log p(target | input) / dw)^2, for all parameters w in order.

    p is the softmax of the first `labels` outputs. In evaluation mode examples do not interact,
    so one backward pass gives each one's gradient at every layer's output, and the rest is local.
    """
    layers = [layer for layer in network.modules() if list(layer.parameters(recurse=False))]
    totals = [torch.zeros(weights.shape, device=inputs.device) for weights in network.parameters()]
    for batch, wanted in zip(inputs.split(batch_size), targets.split(batch_size), strict=True):
        seen: dict[nn.Module, tuple[Tensor, Tensor]] = {}

        def record(layer: nn.Module, given: Any, output: Tensor, seen: Any = seen) -> None:
            seen[layer] = given[0].detach(), output

        hooks = [layer.register_forward_hook(record) for layer in layers]
        loss = F.cross_entropy(network(batch)[:, :labels], wanted, reduction="sum")
        for hook in hooks:
            hook.remove()
        errors = torch.autograd.grad(loss, [seen[layer][1] for layer in layers])
        squares = [
            square
            for layer, error in zip(layers, errors, strict=True)
            for square in _summed_squares(layer, seen[layer][0], error)
        ]
        totals = [total + square for total, square in zip(totals, squares, strict=True)]
    return torch.cat([total.reshape(-1) for total in totals]) / len(inputs)


def _summed_squares(layer: nn.Module, inputs: Tensor, errors: Tensor) -> list[Tensor]:
    if type(layer) is nn.Linear:
        # An example's gradient is an outer product, whose square is the outer product of squares.
        return [errors.square().T @ inputs.square(), errors.square().sum(0)]
    if type(layer) is CosineHead:
        # For unit vectors x and u = w / |w|, the gradient of cos is (x - cos u) / |w|.
        weight = layer.weight.detach()
        x, u = F.normalize(inputs), F.normalize(weight)
        cosines, squares = x @ u.T, (layer.scale * errors / weight.norm(dim=1)).square()
        crossed = (squares * cosines).T @ x
        radial = (squares * cosines.square()).sum(0)[:, None]
        return [(squares.T @ x.square() - 2 * u * crossed + u.square() * radial).relu()]

    def effect(weights: dict[str, Tensor], one_input: Tensor, error: Tensor) -> Tensor:
        output: Tensor = functional_call(layer, weights, one_input[None])
        return (output[0] * error).sum()

    weights = {name: value.detach().contiguous() for name, value in layer.named_parameters()}
    gradients = vmap(grad(effect), (None, 0, 0))(weights, inputs.contiguous(), errors)
    return [gradient.square().sum(0) for gradient in gradients.values()]
