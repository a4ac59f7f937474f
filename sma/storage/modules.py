"""Torch modules as states, in 16 bits or in 8."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import nn

from sma._utils.errors import require
from sma.storage.state import Array, State

_POWERS = ":powers"


class EightBit(nn.Sequential):
    """Its matrices and kernels are kept in 8 bits, with a power of two for each output."""


def to_array(tensor: torch.Tensor) -> Array:
    return tensor.detach().cpu().numpy().copy()


def module_state(module: nn.Module, dtype: type[np.floating] = np.float16) -> State:
    arrays = {name: to_array(tensor) for name, tensor in module.state_dict().items()}
    return {name: a.astype(dtype) if a.dtype.kind == "f" else a for name, a in arrays.items()}


def restore_module(module: nn.Module, state: State) -> None:
    module.load_state_dict({name: torch.tensor(array) for name, array in state.items()})


def round_to_half(module: nn.Module) -> None:
    """Drop the precision that a 16-bit state lacks, so nothing is known that is not counted."""
    for tensor in module.state_dict().values():
        if tensor.is_floating_point():
            tensor.copy_(tensor.half())
            advice = "lower the learning rate, or scale the inputs to about 1"
            require(tensor.isfinite().all(), f"Training diverged: {advice}.")


@contextmanager
def training(module: nn.Module) -> Iterator[None]:
    """Within it the module is in training mode. If that fails, it gets its old weights back."""
    before = module_state(module)
    module.train()
    try:
        yield
        round_module(module)
    except BaseException:
        restore_module(module, before)
        raise
    finally:
        module.eval()


def round_module(module: nn.Module) -> None:
    round_to_half(module)
    if isinstance(module, EightBit):
        restore_module(module, unpacked(packed(module)))


def packed(module: nn.Module) -> State:
    state = module_state(module)
    for key in [key for key in state if isinstance(module, EightBit) and state[key].ndim > 1]:
        values = state[key].astype(np.float64)
        peaks = np.abs(values).max(axis=tuple(range(1, values.ndim)), keepdims=True)
        # A peak becomes 64 to 127, so what was rounded gets the same power again.
        powers = np.frexp(peaks / 127.5)[1].clip(min=-24)
        state[key] = np.rint(np.ldexp(values, -powers)).astype(np.int8)
        state[key + _POWERS] = powers.astype(np.int8)
    return state


def unpacked(state: State) -> State:
    return {
        key: np.ldexp(array, state[key + _POWERS]) if key + _POWERS in state else array
        for key, array in state.items()
        if not key.endswith(_POWERS)
    }


def shapes_of(module: nn.Module) -> dict[str, tuple[int, ...]]:
    """A single number counts as a vector of one, as which a snapshot gives it back."""
    return {key: tuple(tensor.shape) or (1,) for key, tensor in module.state_dict().items()}
