"""Frozen encoders by name, those that need no model, and caches of their vectors."""

import hashlib
import json
import re
import unicodedata
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from threading import RLock
from typing import Any, Protocol

import numpy as np

from sma._utils.arrays import checked_inputs, is_module, seeded
from sma._utils.errors import located, require
from sma._utils.names import code_digests, short_name
from sma._utils.plugins import Registry
from sma.encoders.pretrained import ImageEncoder, JointEncoder, TextEncoder, in_role
from sma.encoders.probe import cached_vectors
from sma.storage.state import Array

Track = Callable[[range], Iterable[int]]

_CHUNK, _USERS_BATCH = 2048, 256
_CALLING = RLock()  # Threads share an encoder, and a user's may not expect that.


class Encoder(Protocol):
    @property
    def fingerprint(self) -> str:
        """Differs between any two encoders that give different vectors."""

    def __call__(self, inputs: Array, /) -> Array: ...


class IdentityEncoder:
    """Numbers, as they are."""

    fingerprint = "identity"

    def __call__(self, inputs: Array) -> Array:
        return np.array(inputs, dtype=np.float32)


@dataclass(frozen=True)
class HashingEncoder:
    """Signed counts of hashed words and character 4-grams: texts [n] to unit vectors [n, width]."""

    width: int
    takes = ("text",)

    @property
    def fingerprint(self) -> str:
        return f"hashing:{self.width}"

    def __call__(self, texts: Array) -> Array:
        vectors = np.zeros((len(texts), self.width), dtype=np.float32)
        for vector, text in zip(vectors, texts, strict=True):
            features = (feature.encode(errors="replace") for feature in _features(text))
            hashes = np.fromiter(map(zlib.crc32, features), dtype=np.int64)
            np.add.at(vector, (hashes >> 1) % self.width, 1 - 2 * (hashes & 1))
        vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
        return vectors


def _features(text: str) -> Iterator[str]:
    for word in re.findall(r"\w+|[^\w\s]", unicodedata.normalize("NFKC", text).casefold()):
        yield word
        padded = f"<{word}>"
        yield from (padded[start : start + 4] for start in range(len(padded) - 3))
        # Scripts written without spaces give long "words", in which single characters carry sense.
        yield from (letter for letter in word if unicodedata.east_asian_width(letter) == "W")


def _hashing(argument: str) -> Encoder:
    """Texts, offline, as hashed words and character 4-grams: hashing[:WIDTH]."""
    width = argument or "384"
    require(width.isdecimal() and int(width), f"Give a width, as in hashing:384, not {width!r}.")
    return HashingEncoder(int(width))


class OwnEncoder:
    """A user's, which takes a list of texts or an array. A torch module gets a tensor.

    Its fingerprint covers its name, settings and weights, and any `fingerprint` of its own. It
    leaves out the code: a probe notices the edits that change the vectors, and lets the rest by.
    """

    def __init__(self, name: str, settings: Mapping[str, Any], device: str) -> None:
        from sma._utils.tensors import choose_device, learning_device  # Before torch is seeded.

        self.name, self._settings = name, settings
        self._device = learning_device(choose_device(device))
        with seeded(0):  # So that one with random weights is the same whenever it is made.
            self._encode = ENCODERS.build_callable(name, settings, device=self._device)
        if is_module(self._encode):
            self._encode.to(self._device).eval()

    @cached_property
    def fingerprint(self) -> str:
        from torch.nn.parameter import is_lazy

        owner = getattr(self._encode, "__self__", self._encode)  # Of a method, as `model.encode`.
        described = sorted(self._settings.items()), getattr(owner, "fingerprint", None)
        digest = hashlib.sha256(repr(described).encode())
        for tensor in owner.state_dict().values() if is_module(owner) else ():
            if not is_lazy(tensor):
                digest.update(tensor.cpu().float().numpy().tobytes())
        return f"{short_name(self.name)}@{digest.hexdigest()[:12]}"

    def __call__(self, inputs: Array) -> Array:
        import torch

        vectors = []
        for batch in np.split(inputs, range(_USERS_BATCH, len(inputs), _USERS_BATCH)):
            given: Any = batch.tolist() if batch.dtype == object else batch.astype(np.float32)
            if batch.dtype == np.uint8:
                given /= 255
            if batch.dtype != object and is_module(self._encode):
                given = torch.as_tensor(given, device=self._device)
            with _CALLING, torch.no_grad():
                output = self._encode(given)
            with located(f"What the encoder {self.name} gave"):
                vectors.append(checked_inputs(output, None))
                rows = len(vectors[-1])
                require(rows == len(batch), f"It has {rows} rows, not {len(batch)}.")
        return np.concatenate(vectors)


_MODELS = {"text": TextEncoder, "image": ImageEncoder, "clip": JointEncoder}
ENCODERS = Registry(
    "encoder", {"identity": IdentityEncoder, "hashing": _hashing, **_MODELS}, ("argument", "device")
)


def build_encoder(name: Any, device: str) -> Encoder:
    """A built-in one, such as `text:MODEL` for a hub name or a folder, or a user's."""
    name, settings = ENCODERS.complete(name, {})
    if not ENCODERS.is_built_in(name):
        return OwnEncoder(name, settings, device)
    encoder: Encoder = ENCODERS.build_callable(name, settings, device=device)
    return encoder


def encode_cached(encoder: Encoder, inputs: Array, track: Track = iter) -> Array:
    """Encode `inputs` once for each model and content. `track` may wrap the loop in a bar."""
    kind = "text" if inputs.dtype == object else "image"
    if isinstance(encoder, IdentityEncoder):
        require(kind != "text", "Texts need an encoder such as text or hashing.")
        return inputs
    suits = kind in getattr(encoder, "takes", [kind])
    require(suits, f"The encoder {encoder.fingerprint} does not take this benchmark's inputs.")
    code = repr(code_digests(encoder.name)) if isinstance(encoder, OwnEncoder) else ""
    content = json.dumps(inputs.tolist()).encode() if kind == "text" else inputs.tobytes()
    key = hashlib.sha256(f"{encoder.fingerprint}{code} {inputs.shape}".encode() + content)

    def encode() -> Array:
        starts = track(range(0, len(inputs), _CHUNK))
        return np.concatenate([encoder(inputs[start : start + _CHUNK]) for start in starts])

    return cached_vectors(key.hexdigest()[:32], encoder, inputs, encode)


class Remembering:
    """An encoder that has the vectors of what it has `read`, or was asked for before."""

    def __init__(self, encoder: Encoder) -> None:
        self.bare = encoder
        self._vectors: dict[str, Array] = {}
        self._roles: dict[str, Remembering] = {}

    @property
    def fingerprint(self) -> str:
        return self.bare.fingerprint

    def in_role(self, role: str) -> "Remembering":
        other = in_role(self.bare, role)
        return self if other is self.bare else self._roles.setdefault(role, Remembering(other))

    def read(self, texts: Iterable[str]) -> None:
        ordered = sorted(set(texts), key=lambda text: (len(text), text))
        vectors = encode_cached(self.bare, np.array(ordered, dtype=object))
        self._vectors |= zip(ordered, vectors, strict=True)

    def __call__(self, texts: Array) -> Array:
        if new := list(dict.fromkeys(text for text in texts if text not in self._vectors)):
            self._vectors |= zip(new, self.bare(np.array(new, dtype=object)), strict=True)
        return np.stack([self._vectors[text] for text in texts])
