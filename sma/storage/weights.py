"""The learned parts of a memory, as far as they are counted and saved: in 16 bits or in 8."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from sma._utils.arrays import is_module
from sma._utils.errors import require
from sma.storage.state import Array, State, nest, part, state_bytes
from sma.storage.table import ALL_ROWS, VectorTable

if TYPE_CHECKING:
    from torch import Tensor
    from torch.nn import Module

_POWERS = ":powers"
_RESHAPED = (
    "A rule may train the {0}, but not change its layers, which could then be neither counted "
    "nor loaded: give your own when the memory is made, as {0}=file.py:Name."
)


class Weights:
    """Of those `parts` that are torch modules. Their values may change, but never their shapes.

    A subclass may keep more: arrays of a size that `reserved` allows for, and `tables` that grow.
    Torch is imported only once there is a module.
    """

    def __init__(self) -> None:
        self.parts: dict[str, Any] = {}
        self.tables: dict[str, VectorTable] = {}
        self._shapes: dict[str, dict[str, tuple[int, ...]]] = {}
        self._module_bytes = 0

    def put(self, name: str, new: Any) -> None:
        """Add a part, or replace it with one of the same layers."""
        old = self.parts.get(name, new)
        require(type(new) is type(old), _RESHAPED.format(name))
        if is_module(new):
            if name not in self._shapes:
                self._shapes[name] = _shapes_of(new)
                self._module_bytes += state_bytes(packed(new))
            require(_shapes_of(new) == self._shapes[name], _RESHAPED.format(name))
            _round_module(new)
        self.parts[name] = new

    def swap(self, name: str, new: Any) -> None:
        """Replace a part. One that the memory was not made with could never be loaded."""
        require(name in self.parts, _RESHAPED.format(name))
        self.put(name, new)

    def round(self) -> None:
        """Drop the precision that the state lacks. To be called after anything may have trained."""
        for name in self._shapes:
            self.put(name, self.parts[name])

    def clear_cache(self) -> None:
        """Drop whatever a subclass has worked out from the memory."""

    @property
    def nbytes(self) -> int:
        return self._module_bytes

    @property
    def reserved(self) -> int:
        """The most that it takes without the rows of its `tables`."""
        return self._module_bytes

    def state(self, rows: slice = ALL_ROWS) -> State:
        state = State()
        for name, shapes in self._shapes.items():
            require(_shapes_of(self.parts[name]) == shapes, _RESHAPED.format(name))
            state |= nest(**{name: packed(self.parts[name])})
        return state

    def restore(self, state: State) -> None:
        for name, shapes in self._shapes.items():
            saved = unpacked(part(state, name))
            fits = {key: array.shape or (1,) for key, array in saved.items()} == shapes
            advice = "give the one that the memory was made with, in the same sizes"
            require(fits, f"The saved weights do not fit the {name}: {advice}.")
            restore_module(self.parts[name], saved)


def to_array(tensor: "Tensor") -> Array:
    return tensor.detach().cpu().numpy().copy()


def module_state(module: "Module", dtype: type[np.floating] = np.float16) -> State:
    arrays = {name: to_array(tensor) for name, tensor in module.state_dict().items()}
    return {name: a.astype(dtype) if a.dtype.kind == "f" else a for name, a in arrays.items()}


def restore_module(module: "Module", state: State) -> None:
    import torch

    module.load_state_dict({name: torch.tensor(array) for name, array in state.items()})


def round_to_half(module: "Module") -> None:
    """Drop the precision that a 16-bit state lacks, so nothing is known that is not counted."""
    for tensor in module.state_dict().values():
        if tensor.is_floating_point():
            tensor.copy_(tensor.half())
            advice = "lower the learning rate, or scale the inputs to about 1"
            require(tensor.isfinite().all(), f"Training diverged: {advice}.")


@contextmanager
def training(module: "Module") -> Iterator[None]:
    """Within it the module is in training mode. If that fails, it gets its old weights back."""
    before = module_state(module)
    module.train()
    try:
        yield
        _round_module(module)
    except BaseException:
        restore_module(module, before)
        raise
    finally:
        module.eval()


def _round_module(module: "Module") -> None:
    round_to_half(module)
    if hasattr(module, "eight_bit"):
        restore_module(module, unpacked(packed(module)))


def packed(module: "Module") -> State:
    """One marked `eight_bit` keeps its matrices in 8 bits, with a power of two for each output."""
    state = module_state(module)
    for key in [key for key in state if hasattr(module, "eight_bit") and state[key].ndim > 1]:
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


def _shapes_of(module: "Module") -> dict[str, tuple[int, ...]]:
    """A single number counts as a vector of one, as which a snapshot gives it back."""
    return {key: tuple(tensor.shape) or (1,) for key, tensor in module.state_dict().items()}
