"""Noticing that an encoder has changed, whatever changed it, for a memory and for the cache."""

import hashlib
import json
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from importlib.metadata import distributions
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy

from sma._utils.arrays import fixed_chance
from sma._utils.errors import require
from sma._utils.files import cache_folder, write_atomically
from sma.encoders.checkpoints import NotLoaded
from sma.encoders.pretrained import ROLES, in_role
from sma.storage.state import Array

# Stored probes depend on these texts, on the fixed numbers and on the folding. None may change.
_TEXTS = (
    "The quick brown fox jumps over the lazy dog.",
    "Why hasn't my card arrived? I paid Zoë's café $42.50 on 3 March!",
)
_SHAPES = {"text": (), "image": (3, 32, 32)}
_KEPT = 48
# Of their length. Rounding to float16, which is about what a GPU may do, moves them by 0.002.
_TOLERANCE = 0.02
_LIBRARIES = ("torch", "transformers", "sentence-transformers", "tokenizers", "timm", "pillow")


class Probe(NamedTuple):
    """The vectors of fixed inputs, folded to a few `values`.

    A built-in encoder says what it `takes`. A user's gets numbers of this `shape`, or texts if it
    is (). There are no `values` if it takes no such inputs, as a table of known texts would not.
    """

    shape: tuple[int, ...]
    values: tuple[float, ...]

    @classmethod
    def of(cls, encoder: Any, shape: tuple[int, ...]) -> "Probe":
        if hasattr(encoder, "takes"):
            return cls((), _folded(encoder, [_SHAPES[kind] for kind in encoder.takes]))
        with suppress(Exception):
            return cls(shape, _folded(encoder, [shape]))
        return cls(shape, ())

    def agrees_with(self, other: "Probe") -> bool:
        """Whether they differ by no more than another machine's rounding, or cannot be compared."""
        if not (self.values and other.values and self.shape == other.shape):
            return True
        gap = np.linalg.norm(np.subtract(self.values, other.values))
        return bool(gap <= _TOLERANCE * np.linalg.norm(self.values))

    def passes(self, encoder: Any) -> bool:
        if not self.values:
            return True
        now = Probe.of(encoder, self.shape)
        return bool(now.values) and self.agrees_with(now)


def _folded(encoder: Any, shapes: list[tuple[int, ...]]) -> tuple[float, ...]:
    """Signed sums of its vectors, in each distinct role, for two inputs of each shape."""
    outputs = []
    for variant in dict.fromkeys(in_role(encoder, role) for role in ROLES):
        for shape in shapes:
            numbers = fixed_chance(np.arange(2 * np.prod(shape)), 1).reshape(2, *shape)
            inputs = numbers.astype(np.float32) if shape else np.array(_TEXTS, dtype=object)
            outputs.append(variant(inputs).ravel())
    vectors = np.concatenate(outputs)
    places = np.arange(len(vectors))
    signed = np.where(fixed_chance(places, 2) < 0.5, -vectors, vectors)
    return tuple(float(f"{value:.4g}") for value in np.bincount(places % _KEPT, signed, _KEPT))


class Guarded:
    """An encoder that must pass a memory's probe before it first encodes, and no sooner."""

    def __init__(self, encoder: Any, probe: Probe, name: str) -> None:
        self._encoder, self._probe, self.fingerprint = encoder, probe, encoder.fingerprint
        self._name = name if ":" in name else self.fingerprint

    def in_role(self, role: str) -> Any:
        other = in_role(self._passed, role)
        return self if other is self._passed else other

    def __call__(self, inputs: Array) -> Any:
        return self._passed(inputs)

    @cached_property
    def _passed(self) -> Any:
        require(
            self._probe.passes(self._encoder),
            f"The encoder {self._name} no longer gives the vectors that this memory was made with: "
            "restore it as it was, or teach a new memory.",
        )
        return self._encoder


def cached_vectors(key: str, encoder: Any, inputs: Array, encode: Callable[[], Array]) -> Array:
    """Those under `key`, or else what `encode` gives, if they are missing, damaged or stale."""
    path, entry = cache_folder() / "embeddings" / f"{key}.safetensors", {}
    with suppress(OSError, safetensors.SafetensorError):
        entry = safetensors.numpy.load_file(path)
    if {"vectors", "probe"} <= entry.keys():
        try:
            probe = _current_probe(encoder, inputs.shape[1:])
        except NotLoaded as error:
            warnings.warn(f"The cached vectors are used unchecked. {error}", stacklevel=2)
            return entry["vectors"]
        if probe.agrees_with(Probe(probe.shape, tuple(entry["probe"]))):
            return entry["vectors"]
        warnings.warn(
            f"The encoder {encoder.fingerprint} no longer gives the vectors that were cached, "
            "so they are made again. Earlier results came from the old ones.",
            stacklevel=2,
        )
    vectors = np.ascontiguousarray(encode())
    values = np.array(_current_probe(encoder, inputs.shape[1:]).values)
    with suppress(OSError):  # A cache that cannot be written costs only time.
        write_atomically(path, safetensors.numpy.save({"vectors": vectors, "probe": values}))
    return vectors


def _current_probe(encoder: Any, shape: tuple[int, ...]) -> Probe:
    """A model takes seconds to load, so its probe is kept until its files or any code change."""
    files = encoder.checkpoint.files() if hasattr(encoder, "checkpoint") else []
    if not files:
        return Probe.of(encoder, shape)
    stamp: list[Any] = [(file, file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    stamp += [file.read_bytes() for file in sorted(Path(__file__).parent.glob("*.py"))]
    stamp += [package.version for name in _LIBRARIES for package in distributions(name=name)]
    digest = hashlib.sha256(repr((encoder.fingerprint, stamp)).encode()).hexdigest()
    path = cache_folder() / "probes" / f"{digest[:32]}.json"
    with suppress(OSError, ValueError):
        return Probe((), tuple(json.loads(path.read_bytes())))
    probe = Probe.of(encoder, shape)
    with suppress(OSError):
        write_atomically(path, json.dumps(probe.values))
    return probe
