"""The lower and the upper reference."""

from dataclasses import dataclass

from sma.learners.network import NetworkLearner, NetworkSettings


class Finetune(NetworkLearner):
    """Trains on each task as it comes, with nothing to protect the earlier ones."""

    Settings = NetworkSettings
    budgeted = False


@dataclass
class JointSettings(NetworkSettings):
    epochs: int = 20
    batch_size: int = 128
    annealed: bool = True


class Joint(Finetune):
    """The same network, given every task at once."""

    Settings = JointSettings
    feeding = "stream"
