"""Transfer probes: how fast a learner's representation picks up labels that it never saw."""

from copy import deepcopy

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sma._utils.arrays import seeded
from sma._utils.tensors import choose_device, descend, learning_device
from sma.data.dataset import Examples
from sma.learners.base import Learner
from sma.learners.network import CosineHead

WAYS = 10
_QUERIES = 10
_STEPS, _RATE = 20, 0.002  # Of fine-tuning every weight, starting from the class means.


def errors_by_shots(
    learner: Learner, unseen: Examples, shots: list[int], count: int, seed: int, device: str
) -> dict[str, dict[str, list[float]]]:
    """Each seed has `count` probes of its own, the same for every method."""
    network, probes = learner.backbone(), range(seed * count, (seed + 1) * count)
    place = learning_device(choose_device(device))
    return {str(k): probe_errors(network, unseen, k, probes, place) for k in shots}


def probe_errors(
    network: nn.Module, unseen: Examples, shots: int, probes: range, device: torch.device
) -> dict[str, list[float]]:
    """The error on each numbered probe, with class means and with fine-tuning as the readout.

    A probe is `shots` examples of each of 10 labels to learn from, and 10 more of each to test on.
    Its number alone decides them, so every network meets the same probes. `network` is not changed.
    """
    names, owners = np.unique(unseen.labels, return_inverse=True)
    errors: dict[str, list[float]] = {"means": [], "finetuned": []}
    for number in probes:
        with seeded(number) as random:
            labels = random.choice(len(names), WAYS, replace=False)
            rows = np.stack([random.permutation(np.flatnonzero(owners == c)) for c in labels])
            support, queries = (
                torch.as_tensor(unseen[chosen.ravel()].floats(), device=device)
                for chosen in (rows[:, _QUERIES : _QUERIES + shots], rows[:, :_QUERIES])
            )
            classifier = _with_class_means(deepcopy(network).eval(), support)
            errors["means"].append(_error(classifier, queries))
            optimiser = torch.optim.Adam(classifier.train().parameters(), _RATE, fused=True)
            for _ in range(_STEPS):
                descend(optimiser, F.cross_entropy(classifier(support), _targets(support)))
            errors["finetuned"].append(_error(classifier.eval(), queries))
    return errors


@torch.no_grad()
def _with_class_means(network: nn.Module, support: Tensor) -> nn.Module:
    means = F.normalize(network(support)).unflatten(0, (WAYS, -1)).mean(1)
    head = CosineHead(means.shape[1], WAYS).to(means.device)
    head.weight.copy_(F.normalize(means))
    return nn.Sequential(network, head)


@torch.no_grad()
def _error(classifier: nn.Module, queries: Tensor) -> float:
    return int((classifier(queries).argmax(1) != _targets(queries)).sum()) / len(queries)


def _targets(inputs: Tensor) -> Tensor:
    return torch.arange(WAYS, device=inputs.device).repeat_interleave(len(inputs) // WAYS)
