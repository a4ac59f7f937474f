"""Importance signals. Each gives every episode in the bank a value from 0 to 1."""

import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np

from sma._utils.errors import require
from sma._utils.names import short_name
from sma._utils.plugins import Registry
from sma.consolidation.link import STRAY
from sma.episodic.bank import EpisodicBank
from sma.semantic.graph import SemanticGraph
from sma.storage.state import Array


def plausibility(bank: EpisodicBank) -> Array:
    """0 for an episode that lay so much nearer to another label that its own is probably wrong."""
    return np.asarray(bank["surprise"] < STRAY)


def use(bank: EpisodicBank) -> Array:
    """Rises with the number of times that the episode was recalled."""
    values: Array = bank["uses"] / (bank["uses"] + 1)
    return values


def recency(bank: EpisodicBank) -> Array:
    """Halves each time that as many episodes have arrived as the bank holds."""
    values: Array = np.exp2((bank["id"] - bank.last_id) / len(bank))
    return values


SIGNALS = Registry("signal", {own.__name__: own for own in (plausibility, use, recency)})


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
