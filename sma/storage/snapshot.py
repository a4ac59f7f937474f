"""A state and a JSON description of it, in one safetensors file."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from sma._utils.errors import SMAError, first_line, require
from sma._utils.files import write_atomically
from sma.storage.migrations import FORMAT
from sma.storage.state import State


def save_snapshot(path: str | Path, kind: str, description: dict[str, Any], state: State) -> None:
    arrays = {name: np.ascontiguousarray(array) for name, array in state.items()}
    header = {"kind": kind, "format": str(FORMAT), "description": json.dumps(description)}
    header["sha256"] = _digest(header["description"], arrays)
    header["layout"] = _layout(arrays)
    try:
        write_atomically(Path(path), safetensors.numpy.save(arrays, header))
    except OSError as error:
        message = f"Could not write {path} ({error.strerror}): any earlier one is kept."
        raise SMAError(message) from error


def load_snapshot(path: str | Path, kind: str | None) -> tuple[dict[str, Any], State]:
    """With no `kind`, any will do."""
    wanted, kind = kind, kind or "state"
    try:
        with safetensors.safe_open(path, "numpy") as file:
            header, names = file.metadata() or {}, file.keys()
            suits = wanted in (None, header.get("kind"))
            require(suits, f"{path} is not a saved {kind}, or is corrupt.")
            readable = header.get("format") in {str(number + 1) for number in range(FORMAT)}
            require(readable, f"{path} needs a newer version of SMA, or is corrupt.")
            state = {name: file.get_tensor(name) for name in names}
    except (OSError, TypeError, safetensors.SafetensorError) as error:
        raise SMAError(f"Could not read {path} as a saved {kind} ({first_line(error)}).") from error
    description = header.get("description", "")
    intact = header.get("sha256") == _digest(description, state)
    intact &= header.get("layout") in (None, _layout(state))  # Format 1 has none.
    require(intact, f"{path} is corrupt: its checksum is wrong.")
    return json.loads(description), state


def is_snapshot(path: Path) -> bool:
    with suppress(OSError, safetensors.SafetensorError), safetensors.safe_open(path, "numpy"):
        return True
    return False


def _layout(state: State) -> str:
    """The same bytes could be read as other numbers."""
    described = [(name, state[name].dtype.str, state[name].shape) for name in sorted(state)]
    return hashlib.sha256(json.dumps(described).encode()).hexdigest()


def _digest(description: str, state: State) -> str:
    digest = hashlib.sha256(description.encode())
    for name in sorted(state):
        digest.update(name.encode() + state[name].tobytes())
    return digest.hexdigest()
