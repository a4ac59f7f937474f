"""Squared per-example gradients, without a backward pass for each example."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.func import functional_call, grad, vmap

from sma.learners.network import CosineHead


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
        crossed, own = (squares * cosines).T @ x, (squares * cosines.square()).sum(0)[:, None]
        return [(squares.T @ x.square() - 2 * u * crossed + u.square() * own).relu()]

    def effect(weights: dict[str, Tensor], one_input: Tensor, error: Tensor) -> Tensor:
        output: Tensor = functional_call(layer, weights, one_input[None])
        return (output[0] * error).sum()

    weights = {name: value.detach().contiguous() for name, value in layer.named_parameters()}
    gradients = vmap(grad(effect), (None, 0, 0))(weights, inputs.contiguous(), errors)
    return [gradient.square().sum(0) for gradient in gradients.values()]
