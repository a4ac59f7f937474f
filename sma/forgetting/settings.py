"""The settings of forgetting, and the signals that give each episode a value from 0 to 1."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sma._utils.errors import require
from sma._utils.names import short_name
from sma._utils.plugins import Registry
from sma._utils.settings import ALL_OFF, at_least, refuse_removed, within
from sma.consolidation.abstract import STRAY
from sma.episodic.bank import EpisodicBank
from sma.semantic.graph import SemanticGraph
from sma.storage.codec import MAX_BITS
from sma.storage.state import Array


def plausibility(bank: EpisodicBank) -> Array:
    """0 for an episode that lay so much nearer to another label that its own is probably wrong."""
    return np.asarray(bank["surprise"] < STRAY)


def use(bank: EpisodicBank) -> Array:
    """Rises with the number of times that the episode was recalled."""
    return np.asarray(bank["uses"] / (bank["uses"] + 1))


def recency(bank: EpisodicBank) -> Array:
    """Halves each time that as many episodes have arrived as the bank holds."""
    return np.asarray(np.exp2((bank["id"] - bank.last_id) / len(bank)))


SIGNALS = Registry("signal", {"plausibility": plausibility, "use": use, "recency": recency})


class Importance:
    """The weighted sum of the signals. One with a parameter called `graph` is given that too."""

    def __init__(self, weights: Mapping[str, float], settings: Mapping[str, Any]) -> None:
        built = SIGNALS.build_all(list(weights), settings)
        self._signals = [(name, w, built[short_name(name)]) for name, w in weights.items() if w]

    def __call__(self, bank: EpisodicBank, graph: SemanticGraph) -> Array:
        total = np.full(len(bank), 1e-3)  # For an episode that no signal speaks for.
        for name, weight, signal in self._signals:
            sees_graph = "graph" in inspect.signature(signal).parameters
            values = np.asarray(signal(bank, graph=graph) if sees_graph else signal(bank))
            valid = values.shape == total.shape and ((values >= 0) & (values <= 1)).all()
            require(valid, f"The signal {name} must give each episode a value from 0 to 1.")
            total += weight * values
        return total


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
