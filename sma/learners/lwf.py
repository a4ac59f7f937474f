"""Learning without forgetting, LwF (Li and Hoiem 2016)."""

from copy import deepcopy
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from sma._utils.settings import at_least, within
from sma.encoders.layers import distort
from sma.learners.network import NetworkLearner, NetworkSettings
from sma.storage.state import State, nest, part


@dataclass
class LwFSettings(NetworkSettings):
    strength: float = 1.0
    temperature: float = 2.0
    own_head: bool = True  # New examples compete only among their task's labels, or else among all.

    def __post_init__(self) -> None:
        super().__post_init__()
        within(self, strength=at_least(0), temperature=at_least(0.01))


class LwF(NetworkLearner):
    """Holds the old labels' outputs on new examples to those of the network before this task.

    loss = CE(new) + strength KL(softmax(old logits / T) || softmax(logits / T)), over old labels.
    The paper gives each task a head, so that its cross-entropy pushes no old label down.
    """

    Settings = LwFSettings
    settings: LwFSettings
    budgeted = False

    def build(self) -> None:
        super().build()
        self.old_labels = 0

    def loss(self, inputs: Tensor, targets: Tensor) -> Tensor:
        inputs = distort(inputs, self.settings.distortion)
        logits, old, heat = self.plain_logits(inputs), self.old_labels, self.settings.temperature
        with torch.no_grad():
            taught = (self._teacher(inputs)[:, :old] / heat).softmax(1)
        drift = F.kl_div((logits[:, :old] / heat).log_softmax(1), taught, reduction="batchmean")
        if self.settings.own_head and len(self._head) > 1:  # One label alone would teach nothing.
            logits, targets = logits[:, self._head], torch.searchsorted(self._head, targets)
        return F.cross_entropy(logits, targets) + self.settings.strength * drift

    def fit(self, inputs: Tensor, targets: Tensor) -> None:
        self._teacher, self._head = deepcopy(self.network), targets.unique()
        super().fit(inputs, targets)
        self.old_labels = self.known

    def arrays(self) -> State:
        return {"old_labels": np.array([self.old_labels]), **nest(network=super().arrays())}

    def load(self, arrays: State) -> None:
        super().load(part(arrays, "network"))
        self.old_labels = int(arrays["old_labels"][0])
