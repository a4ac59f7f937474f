"""Whole data sets' vectors on disk, each with a probe of the encoder that gave them."""

import hashlib
import json
import os
import warnings
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from sma._utils.files import cache_folder, write_atomically
from sma.encoders.checkpoints import NotLoaded
from sma.encoders.probe import Probe

_HUB_VARIABLES = ("HOME", "XDG_CACHE_HOME", "HF_HOME", "HF_HUB_CACHE", "SENTENCE_TRANSFORMERS_HOME")
_LIBRARIES = ("torch", "transformers", "sentence-transformers", "tokenizers", "timm", "pillow")


def cached_vectors(
    key: str, encoder: Any, inputs: NDArray[Any], encode: Callable[[], NDArray[Any]]
) -> NDArray[Any]:
    """Those under `key`, or else what `encode` gives, if they are missing, damaged or stale."""
    path, entry = cache_folder() / "embeddings" / f"{key}.safetensors", {}
    with suppress(OSError, safetensors.SafetensorError):
        entry = safetensors.numpy.load_file(path)
    if {"vectors", "probe"} <= entry.keys():
        try:
            probe = _current(encoder, inputs.shape[1:])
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
    vectors = encode()
    probed = np.array(_current(encoder, inputs.shape[1:]).values)
    with suppress(OSError):  # A cache that cannot be written costs only time.
        content = {"vectors": np.ascontiguousarray(vectors), "probe": probed}
        write_atomically(path, safetensors.numpy.save(content))
    return vectors


def _current(encoder: Any, shape: tuple[int, ...]) -> Probe:
    """Taken once, since `encode_cached` is called for each split."""
    taken: dict[Any, Probe] = vars(encoder).setdefault("_probes", {})
    if (key := (encoder.fingerprint, shape)) not in taken:
        pretrained = hasattr(encoder, "checkpoint")
        taken[key] = _noted(encoder) if pretrained else Probe.of(encoder, shape)
    return taken[key]


def _noted(encoder: Any) -> Probe:
    """A model takes seconds to load, so its probe is kept until something may have changed it."""
    name = hashlib.sha256(f"{encoder.fingerprint} {encoder.checkpoint.name}".encode()).hexdigest()
    path = cache_folder() / "probes" / f"{name[:32]}.json"
    with suppress(OSError, ValueError, KeyError, TypeError):
        note = json.loads(path.read_bytes())
        if note["stamp"] == _stamp(Path(note["folder"])):
            return Probe((), tuple(note["values"]))
    probe = Probe.of(encoder, ())
    if folder := encoder.checkpoint.folder():
        with suppress(OSError):
            note = {"folder": str(folder), "stamp": _stamp(folder), "values": probe.values}
            write_atomically(path, json.dumps(note))
    return probe


def _stamp(model: Path) -> str:
    """Of the `model`'s files, of what says where to look for them, and of the code that runs it."""
    stats = {str(file): file.stat() for file in sorted(model.rglob("*")) if file.is_file()}
    described = (
        [(file, stat.st_size, stat.st_mtime_ns) for file, stat in stats.items()],
        [file.read_bytes() for file in sorted(Path(__file__).parent.glob("*.py"))],
        [os.environ.get(name) for name in _HUB_VARIABLES],
        [found.version for name in _LIBRARIES for found in distributions(name=name)],
    )
    return hashlib.sha256(repr(described).encode()).hexdigest()
