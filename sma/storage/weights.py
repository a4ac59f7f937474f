"""The learned parts of a memory, as far as they are counted and saved."""

from typing import Any

from sma._utils.arrays import is_module
from sma._utils.errors import require
from sma.storage.state import State, nest, part, state_bytes
from sma.storage.table import ALL_ROWS, VectorTable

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
            from sma.storage.modules import packed, round_module, shapes_of

            if name not in self._shapes:
                self._shapes[name] = shapes_of(new)
                self._module_bytes += state_bytes(packed(new))
            require(shapes_of(new) == self._shapes[name], _RESHAPED.format(name))
            round_module(new)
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
            from sma.storage.modules import packed, shapes_of

            require(shapes_of(self.parts[name]) == shapes, _RESHAPED.format(name))
            state |= nest(**{name: packed(self.parts[name])})
        return state

    def restore(self, state: State) -> None:
        for name, shapes in self._shapes.items():
            from sma.storage.modules import restore_module, unpacked

            saved = unpacked(part(state, name))
            fits = {key: array.shape or (1,) for key, array in saved.items()} == shapes
            advice = "give the one that the memory was made with, in the same sizes"
            require(fits, f"The saved weights do not fit the {name}: {advice}.")
            restore_module(self.parts[name], saved)
