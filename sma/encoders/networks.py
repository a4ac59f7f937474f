"""Choosing a trainable encoder by name, which needs no torch. `layers` builds them."""

import math
from typing import Any

import numpy as np

from sma._utils.errors import require
from sma._utils.plugins import Deferred, Registry
from sma.storage.state import Array


def image_shape(shape: tuple[int, ...]) -> tuple[int, ...] | None:
    """Channels, height and width, if `auto` takes inputs of this shape for images."""
    channels, sides = math.prod(shape[:-2]), shape[-2:]
    suits = len(sides) == 2 and channels <= 4 and 16 <= min(sides) <= max(sides) <= 64
    return (channels, *sides) if suits else None


def are_pictures(inputs: Array) -> bool:
    """Whether neighbouring values are more alike than any two, which a convolution relies on."""
    if inputs.ndim < 3 or min(inputs.shape[-2:]) < 2:
        return False
    sample = inputs[:256].astype(np.float64)
    steps = sum(np.square(np.diff(sample, axis=axis)).mean() for axis in (-2, -1)) / 4
    return bool(steps <= 0.9 * sample.var(axis=(-2, -1)).mean())


def chosen_network(name: str, budget: int | None, trainable: bool) -> str:
    """`auto` gives way where nothing would train it, or where it would take half of the budget.

    Files store `auto` itself, so a change in what it stands for needs a new file format.
    """
    affordable = budget is None or budget >= 200_000
    return "none" if name == "auto" and not (trainable and affordable) else name


def layer_sizes(kind: str, argument: str) -> list[int]:
    valid = all(size.isdecimal() and int(size) > 0 for size in argument.split("-"))
    require(valid, f"Give the sizes of the layers, as in {kind}:64-64, not '{kind}:{argument}'.")
    return [int(size) for size in argument.split("-")]


_BUILT_IN = {name: f"sma.encoders.layers:{name}" for name in ("auto", "none", "mlp", "conv")}
NETWORKS = Registry("network", Deferred[Any](_BUILT_IN), ("argument", "shape"), factories=True)


def check_network(name: str) -> str:
    """The name, pinned. A built-in one's sizes are checked now, before any input is seen."""
    name = NETWORKS.pin(name)
    kind, _, argument = name.partition(":")
    if NETWORKS.is_built_in(name) and argument:
        layer_sizes(kind, argument)
    return name
