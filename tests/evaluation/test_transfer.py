import numpy as np
import torch
from torch import nn

from sma.data.dataset import Examples
from sma.evaluation.transfer import probe_errors
from tests.helpers import blobs

CPU = torch.device("cpu")


def test_probes_reward_a_representation_that_drops_noise_and_leave_it_unchanged():
    signal, labels = blobs(15, 20, width=12, noise=0.05)
    noise = 4 * np.random.default_rng(0).normal(size=(300, 30))
    unseen = Examples(np.hstack([signal, noise]).astype(np.float32), labels)
    network = nn.Linear(42, 12, bias=False)
    network.weight.data = torch.eye(12, 42)
    assert probe_errors(network, unseen, 1, range(3), CPU)["means"] == [0, 0, 0]
    assert torch.equal(network.weight, torch.eye(12, 42))
    raw = probe_errors(nn.Flatten(), unseen, 1, range(3), CPU)
    assert min(raw["means"] + raw["finetuned"]) > 0.5
    assert probe_errors(nn.Flatten(), unseen, 1, range(2, 3), CPU)["means"] == raw["means"][2:]


def test_no_query_is_among_the_examples_learned():
    points = np.random.default_rng(0).normal(size=(200, 300)).astype(np.float32)
    errors = probe_errors(nn.Flatten(), Examples(points, np.arange(200) % 10), 10, range(3), CPU)
    assert min(errors["means"] + errors["finetuned"]) > 0.75
