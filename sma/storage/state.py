"""Helpers for states, which are flat dictionaries of arrays."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
State: TypeAlias = dict[str, Array]
Log: TypeAlias = dict[str, list[tuple[int, float | None]]]  # Steps and values, by name.


def state_bytes(state: State) -> int:
    return sum(array.nbytes for array in state.values())


def nest(**parts: State) -> State:
    """One state from several: `nest(bank={"id": a})` is `{"bank.id": a}`."""
    return {f"{name}.{key}": array for name, state in parts.items() for key, array in state.items()}


def part(state: State, name: str) -> State:
    """What `nest` was given under `name`."""
    prefix = f"{name}."
    return {key[len(prefix) :]: array for key, array in state.items() if key.startswith(prefix)}
