"""Whole data sets' vectors on disk, each with a probe of the encoder that gave them."""

import hashlib
import json
import multiprocessing
import os
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from sma._utils.files import cache_folder, write_atomically
from sma.encoders.checkpoints import NotLoaded
from sma.encoders.probe import Probe

_SAMPLE = 4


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
    """Taken once. Workers inherit it with the environment, and so need not load the model."""
    named = f"{encoder.fingerprint} {getattr(encoder, 'code', '')} {shape}"
    key = f"_SMA_PROBE_{hashlib.sha256(named.encode()).hexdigest()[:16]}"
    taken: dict[str, Probe] = vars(encoder).setdefault("_probes", {})
    if key not in taken:
        inherited = multiprocessing.parent_process() and os.environ.get(key)
        taken[key] = Probe.restored(json.loads(inherited or "null")) or Probe.of(encoder, shape)
        os.environ[key] = json.dumps(taken[key])
    return taken[key]
