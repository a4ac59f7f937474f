"""The settings of forgetting."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sma._utils.errors import require
from sma._utils.settings import ALL_OFF, at_least, refuse_removed, within
from sma.forgetting.signals import SIGNALS
from sma.storage.codec import MAX_BITS


@dataclass
class ForgettingSettings:
    """The settings under `forgetting`.

    Attributes:
        signals: Each signal's weight in an episode's importance. Those left out keep theirs, but
            `{}` turns all off.
        signal_settings: Under a signal's name, its own settings.
        chance: With 0 the most important episodes are kept, and with 1 a sample in proportion.
        fewest_bits: An episode is evicted rather than kept more coarsely than this.
        gists: Whether labelled episodes merge into gists before any is evicted.
        spared: The part of the bank's bytes for a sample of episodes that stay finely coded and
            never merge, to serve as questions for the readout.
    """

    signals: dict[str, float] = field(
        default_factory=lambda: {"plausibility": 0.1, "use": 1.0, "recency": 0.0}
    )
    signal_settings: dict[str, Any] = field(default_factory=dict)
    chance: float = 0.25
    fewest_bits: int = 1
    gists: bool = True
    spared: float = 0.08

    def __post_init__(self) -> None:
        within(self, chance=at_least(0), fewest_bits=(1, MAX_BITS), spared=(0, 0.5))
        weights = {name: weight for name, weight in self.signals.items() if name != ALL_OFF}
        for name, weight in weights.items():
            refuse_removed(f"forgetting.signals.{name}")
            require(0 <= weight < np.inf, f"The weight of {name} must be at least 0, not {weight}.")
        self.signals = {SIGNALS.pin(name): weight for name, weight in weights.items()}
        self.signal_settings = SIGNALS.settings_by_name(list(self.signals), self.signal_settings)
        SIGNALS.build_all(list(self.signals), self.signal_settings)
