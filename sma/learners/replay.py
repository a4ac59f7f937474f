"""Experience replay from a reservoir (Chaudhry et al. 2019)."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor

from sma._utils.errors import require
from sma._utils.settings import at_least, within
from sma.consolidation.sampling import SAMPLERS
from sma.learners.buffer import Reservoir
from sma.learners.network import NetworkLearner, NetworkSettings
from sma.learners.sampling import Sampling, Trial
from sma.storage.state import Array, Log, State, nest, part, state_bytes


@dataclass
class ReplaySettings(NetworkSettings):
    bits: int = 2  # For each coordinate of a stored example.
    capacity: int | None = None  # Examples stored; as many as fit, unless given.
    replayed: int = 128  # Stored examples added to each batch.
    entropy_coded: bool = False  # Whether stored images are.
    balanced: bool = False  # Store as many examples of each label, rather than a uniform sample.
    sampler: str = "uniform"  # It says how often each stored example is replayed.
    sampler_settings: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        super().__post_init__()
        within(self, bits=(1, 8), replayed=at_least(1), capacity=at_least(1))
        self.sampler, self.sampler_settings = SAMPLERS.complete(self.sampler, self.sampler_settings)


class Replay(NetworkLearner):
    """Trains on each batch together with examples drawn from a uniform sample of the past."""

    Settings: ClassVar[type] = ReplaySettings
    settings: ReplaySettings

    def build(self) -> None:
        super().build()
        own, self.sampling = self.settings, None
        if own.sampler != "uniform":
            # A subclass with a loss of its own draws its examples in its own way.
            require(type(self).loss is Replay.loss, f"{type(self).__name__} takes no sampler.")
            self.sampling = Sampling(own.sampler, own.sampler_settings, self.setup.seed)
        self.buffer = self.new_buffer(state_bytes(self._model_arrays()))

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
        if len(self.buffer) and len(rows := self._replayed_rows(inputs, targets)):
            old_inputs, old_targets = self.buffer.read(rows)
            inputs, targets = torch.cat([inputs, old_inputs]), torch.cat([targets, old_targets])
        return F.cross_entropy(self.logits(inputs), targets)

    def _replayed_rows(self, inputs: Tensor, targets: Tensor) -> Array:
        if self.sampling is None:
            return self.buffer.draw(self.settings.replayed)
        trial = Trial(self.network, self.outputs, self.settings.learning_rate, (inputs, targets))
        return self.sampling.draw(self.settings.replayed, self.buffer, trial)

    def fit(self, inputs: Tensor, targets: Tensor) -> None:
        super().fit(inputs, targets)
        if self.sampling:  # Its state may have grown, and the examples then make room.
            self.buffer.reserved = state_bytes(self._model_arrays())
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

    def take_log(self) -> Log:
        if self.sampling is None:
            return {}
        log, self.sampling.log = self.sampling.log, {}
        return log

    def _model_arrays(self) -> State:
        return nest(
            network=super().arrays(), sampler=self.sampling.state() if self.sampling else {}
        )

    def arrays(self) -> State:
        return self._model_arrays() | nest(buffer=self.buffer.state())

    def load(self, arrays: State) -> None:
        super().load(part(arrays, "network"))
        self.buffer.restore(part(arrays, "buffer"))
        if self.sampling:
            self.sampling.restore(part(arrays, "sampler"))
            self.buffer.reserved = state_bytes(self._model_arrays())


@dataclass
class CosineReplaySettings(ReplaySettings):
    network: str = "none"
    head: str = "cosine"


class CosineReplay(Replay):
    """Replay with one prototype for each label, compared by cosine."""

    Settings = CosineReplaySettings
