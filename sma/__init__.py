"""The Synthetic Memory Architecture: learning without forgetting."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from sma.errors import SMAError

if TYPE_CHECKING:
    from sma.inspection import Episode, Evidence
    from sma.memory import SyntheticMemory
    from sma.merging import merge
    from sma.stored import StoredMemory

__all__ = ["Episode", "Evidence", "SMAError", "StoredMemory", "SyntheticMemory", "merge"]
_HOMES = {"StoredMemory": "sma.stored", "merge": "sma.merging"}


def __getattr__(name: str) -> Any:
    # The memory imports torch, which `sma --help` should not wait for.
    if name in __all__:
        return getattr(import_module(_HOMES.get(name, "sma.memory")), name)
    raise AttributeError(f"module 'sma' has no attribute {name!r}")
