"""Experience replay from a reservoir (Chaudhry et al. 2019)."""

from dataclasses import dataclass
from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor

from sma._utils.settings import at_least, within
from sma.learners.buffer import Reservoir
from sma.learners.network import NetworkLearner, NetworkSettings
from sma.storage.state import Array, State, nest, part, state_bytes


@dataclass
class ReplaySettings(NetworkSettings):
    bits: int = 2  # For each coordinate of a stored example.
    capacity: int | None = None  # Examples stored; as many as fit, unless given.
    replayed: int = 128  # Stored examples added to each batch.
    entropy_coded: bool = False  # Whether stored images are.
    balanced: bool = False  # Store as many examples of each label, rather than a uniform sample.

    def __post_init__(self) -> None:
        super().__post_init__()
        within(self, bits=(1, 8), replayed=at_least(1), capacity=at_least(1))


class Replay(NetworkLearner):
    """Trains on each batch together with examples drawn from a uniform sample of the past."""

    Settings: ClassVar[type] = ReplaySettings
    settings: ReplaySettings

    def build(self) -> None:
        super().build()
        self.buffer = self.new_buffer(state_bytes(super().arrays()))

    def new_buffer(self, network_bytes: int, logit_bits: int = 0) -> Reservoir:
        own = self.settings
        return Reservoir(
            self,
            network_bytes,
            own.bits,
            own.capacity,
            logit_bits,
            own.entropy_coded,
            "random" if own.balanced else "uniform",
        )

    def loss(self, inputs: Tensor, targets: Tensor) -> Tensor:
        if len(self.buffer):
            old_inputs, old_targets = self.buffer.read(self.buffer.draw(self.settings.replayed))
            inputs, targets = torch.cat([inputs, old_inputs]), torch.cat([targets, old_targets])
        return F.cross_entropy(self.logits(inputs), targets)

    def fit(self, inputs: Tensor, targets: Tensor) -> None:
        super().fit(inputs, targets)
        self.remember(inputs, targets)

    def remember(self, inputs: Tensor, targets: Tensor) -> None:
        self.buffer.add(inputs, targets)

    @property
    def nbytes(self) -> int:
        return self.buffer.nbytes + self.vocabulary.nbytes + 8

    def trained_counts(self) -> Array | None:
        return self.buffer.counts

    def sizes(self) -> dict[str, int]:
        return {"episodes": len(self.buffer)}

    def arrays(self) -> State:
        return nest(network=super().arrays(), buffer=self.buffer.state())

    def load(self, arrays: State) -> None:
        super().load(part(arrays, "network"))
        self.buffer.restore(part(arrays, "buffer"))


@dataclass
class CosineReplaySettings(ReplaySettings):
    network: str = "none"
    head: str = "cosine"


class CosineReplay(Replay):
    """Replay with one prototype for each label, compared by cosine."""

    Settings = CosineReplaySettings
