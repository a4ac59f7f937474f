"""The Synthetic Memory Architecture: learning without forgetting."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from sma._utils.errors import SMAError

if TYPE_CHECKING:
    from sma.encoders.layout import Embedded
    from sma.memory.recall import Discovery, Episode, Evidence
    from sma.memory.stored import StoredMemory
    from sma.memory.synthetic import SyntheticMemory
    from sma.merging import merge
    from sma.private import export

__all__ = [
    "Discovery",
    "Embedded",
    "Episode",
    "Evidence",
    "SMAError",
    "StoredMemory",
    "SyntheticMemory",
    "export",
    "merge",
]
_HOMES = {
    "Discovery": "sma.memory.recall",
    "Embedded": "sma.encoders.layout",
    "Episode": "sma.memory.recall",
    "Evidence": "sma.memory.recall",
    "StoredMemory": "sma.memory.stored",
    "SyntheticMemory": "sma.memory.synthetic",
    "export": "sma.private",
    "merge": "sma.merging",
}


def __getattr__(name: str) -> Any:
    # The memory imports torch, which `sma --help` should not wait for.
    if name in _HOMES:
        return getattr(import_module(_HOMES[name]), name)
    raise AttributeError(f"module 'sma' has no attribute {name!r}")
