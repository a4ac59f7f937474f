"""Store what fits and train from scratch on that, as GDumb does (Prabhu et al. 2020)."""

from dataclasses import dataclass

from torch import Tensor

from sma._utils.arrays import seeded
from sma._utils.settings import within
from sma.learners.buffer import Reservoir
from sma.learners.finetune import JointSettings
from sma.learners.network import NetworkLearner
from sma.storage.state import Array, State


@dataclass
class RetrainSettings(JointSettings):
    bits: int = 1
    entropy_coded: bool = False  # Whether stored images are.
    balanced: bool = False  # Store as many examples of each label, rather than a uniform sample.

    def __post_init__(self) -> None:
        super().__post_init__()
        within(self, bits=(1, 8))


class Retrain(NetworkLearner):
    """Fills the budget with compressed examples, and trains a new network on them.

    The network is not counted, since the examples and the seed regenerate it. It is trained once,
    at the end of a stream, whose sample is the same however the stream is cut into calls.
    """

    Settings = RetrainSettings
    settings: RetrainSettings
    feeding = "stream"

    def build(self) -> None:
        super().build()
        own = self.settings
        self.buffer = Reservoir(
            self, 0, own.bits, None, 0, own.entropy_coded, "random" if own.balanced else "uniform"
        )

    def fit(self, inputs: Tensor, targets: Tensor) -> None:
        self.buffer.add(inputs, targets)
        self._retrain()

    def _retrain(self) -> None:
        with seeded(self.setup.seed):
            self.network = self.new_network()
            if len(self.buffer):
                super().fit(*self.buffer.read())

    def trained_counts(self) -> Array | None:
        return self.buffer.counts

    def sizes(self) -> dict[str, int]:
        return {"episodes": len(self.buffer)}

    def arrays(self) -> State:
        return self.buffer.state()

    def load(self, arrays: State) -> None:
        self.buffer.restore(arrays)
        self._retrain()
