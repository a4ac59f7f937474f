"""Complementary learning systems for experience replay, CLS-ER (Arani et al. 2022)."""

from copy import deepcopy
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sma._utils.settings import at_least, within
from sma.learners.buffer import Reservoir
from sma.learners.replay import Replay, ReplaySettings
from sma.storage.modules import module_state, restore_module, round_to_half
from sma.storage.state import State, nest, part


@dataclass
class CLSERSettings(ReplaySettings):
    network: str = "none"
    head: str = "cosine"
    consistency: float = 0.1
    decay: float | None = 0.95
    plastic_rate: float = 1.0  # The chance that a step updates the plastic average.
    stable_rate: float = 0.9

    def __post_init__(self) -> None:
        super().__post_init__()
        within(self, consistency=at_least(0), decay=(0, 1), plastic_rate=(0, 1), stable_rate=(0, 1))


class CLSER(Replay):
    """Replay with two moving averages of the network, a plastic one and a stable one.

    On stored examples the network is held to the logits of whichever average is surer of the
    true label. The stable one predicts. All three count towards the budget.
    With decay = None there are no averages, and it is plain replay.
    """

    Settings = CLSERSettings
    settings: CLSERSettings

    def build(self) -> None:
        super().build()
        copies = 0 if self.settings.decay is None else 2
        self.averages = nn.ModuleList(deepcopy(self.network) for _ in range(copies))
        self.steps = 0

    def new_buffer(self, network_bytes: int, logit_bits: int = 0) -> Reservoir:
        averaged = self.settings.decay is not None
        return super().new_buffer(network_bytes + (2 * network_bytes + 8) * averaged)

    def loss(self, inputs: Tensor, targets: Tensor) -> Tensor:
        if not (len(self.buffer) and self.averages):
            return super().loss(inputs, targets)
        old_inputs, old_targets = self.buffer.read(self.buffer.draw(self.settings.replayed))
        logits = self.logits(torch.cat([inputs, old_inputs]))
        with torch.no_grad():
            plastic, stable = (net(old_inputs)[:, : logits.shape[1]] for net in self.averages)
            doubts = [F.cross_entropy(z, old_targets, reduction="none") for z in (plastic, stable)]
            taught = torch.where((doubts[0] < doubts[1])[:, None], plastic, stable)
        fit = F.cross_entropy(logits, torch.cat([targets, old_targets]))
        return fit + self.settings.consistency * F.mse_loss(logits[len(inputs) :], taught)

    @torch.no_grad()
    def after_step(self) -> None:
        if self.settings.decay is None:
            return
        self.steps += 1
        decay = min(1 - 1 / self.steps, self.settings.decay)
        rates = self.settings.plastic_rate, self.settings.stable_rate
        for average, rate in zip(self.averages, rates, strict=True):
            if torch.rand(()) < rate:
                for old, new in zip(_floats(average), _floats(self.network), strict=True):
                    old.lerp_(new, 1 - decay)

    def fit(self, inputs: Tensor, targets: Tensor) -> None:
        super().fit(inputs, targets)
        round_to_half(self.averages)

    def scores(self, inputs: Tensor) -> Tensor:
        outputs: Tensor = self.averages[1](inputs) if self.averages else super().scores(inputs)
        return outputs

    def arrays(self) -> State:
        own = {"steps": np.array([self.steps]), **nest(averages=module_state(self.averages))}
        return super().arrays() | (own if self.averages else {})

    def load(self, arrays: State) -> None:
        super().load(arrays)
        if self.averages:
            restore_module(self.averages, part(arrays, "averages"))
            self.steps = int(arrays["steps"][0])


def _floats(network: nn.Module) -> list[Tensor]:
    return [t for t in (*network.parameters(), *network.buffers()) if t.is_floating_point()]
