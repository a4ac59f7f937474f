"""Frozen encoders by name, and the disk cache of what they give for whole data sets."""

import hashlib
import json
from collections.abc import Callable, Iterable
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from sma._utils.arrays import seeded
from sma._utils.errors import require
from sma._utils.plugins import Registry
from sma.encoders.cache import cached_vectors
from sma.encoders.hashing import HashingEncoder
from sma.encoders.own import OwnEncoder
from sma.encoders.pictures import DEFAULT_JOINT_MODEL
from sma.encoders.sentences import TextEncoder, in_role

Track = Callable[[range], Iterable[int]]

_CHUNK = 2048


class Encoder(Protocol):
    @property
    def fingerprint(self) -> str:
        """Differs between any two encoders that give different vectors."""

    def __call__(self, inputs: NDArray[Any], /) -> NDArray[np.float32]: ...


class IdentityEncoder:
    fingerprint = "identity"

    def __call__(self, inputs: NDArray[Any]) -> NDArray[np.float32]:
        return np.array(inputs, dtype=np.float32)


def _identity(argument: str) -> Encoder:
    """Numbers, as they are."""
    return IdentityEncoder()


def _hashing(argument: str) -> Encoder:
    """Texts, offline, as hashed words and character 4-grams: hashing[:WIDTH]."""
    width = argument or "384"
    require(
        width.isdecimal() and int(width) > 0, f"Give a width, as in hashing:384, not {width!r}."
    )
    return HashingEncoder(int(width))


def _text(argument: str, device: str) -> Encoder:
    """Texts, through a sentence-transformers model: text[:MODEL]."""
    return TextEncoder(argument, device)


def _image(argument: str, device: str) -> Encoder:
    """Images, through a Hugging Face or timm model: image[:MODEL[@SIDE]]."""
    from sma.encoders.pretrained import ImageEncoder

    return ImageEncoder(argument, device)


def _clip(argument: str, device: str) -> Encoder:
    """Texts and images in one space, through CLIP or SigLIP: clip[:MODEL]."""
    from sma.encoders.pretrained import JointEncoder

    return JointEncoder(argument or DEFAULT_JOINT_MODEL, device)


ENCODERS = Registry(
    "encoder",
    {"identity": _identity, "hashing": _hashing, "text": _text, "image": _image, "clip": _clip},
    ("argument", "device"),
)


def build_encoder(name: Any, device: str) -> Encoder:
    """A built-in one, such as `text:MODEL` for a hub name or a folder, or a user's."""
    name, settings = ENCODERS.complete(name, {})
    if ENCODERS.is_built_in(name):
        built: Encoder = ENCODERS.build_callable(name, settings, device=device)
        return built
    from sma._utils.tensors import choose_device, learning_device  # Before torch is seeded.

    chosen = learning_device(choose_device(device))
    with seeded(0):  # So that one with random weights is the same whenever it is made.
        encode = ENCODERS.build_callable(name, settings, device=chosen)
    return OwnEncoder(name, encode, settings, chosen)


def encode_cached(encoder: Encoder, inputs: NDArray[Any], track: Track = iter) -> NDArray[Any]:
    """Encode `inputs` once for each model and content. `track` may wrap the loop in a bar."""
    if isinstance(encoder, IdentityEncoder):
        require(inputs.dtype != object, "Texts need an encoder such as text or hashing.")
        return inputs
    textual = inputs.dtype == object
    own = encoder.code if isinstance(encoder, OwnEncoder) else None
    suits = ("text" if textual else "image") in getattr(encoder, "takes", ("text", "image"))
    require(suits, f"The encoder {encoder.fingerprint} does not take this benchmark's inputs.")
    content = json.dumps(inputs.tolist()).encode() if textual else inputs.tobytes()
    described = f"{encoder.fingerprint}{own or ''} {inputs.shape}"
    key = hashlib.sha256(described.encode() + content).hexdigest()

    def encode() -> NDArray[np.float32]:
        starts = track(range(0, len(inputs), _CHUNK))
        return np.concatenate([encoder(inputs[start : start + _CHUNK]) for start in starts])

    return cached_vectors(key[:32], encoder, inputs, encode)


class Remembering:
    """An encoder that has the vectors of what it has `read`, or was asked for before."""

    def __init__(self, encoder: Encoder) -> None:
        self.bare = encoder
        self._vectors: dict[str, NDArray[np.float32]] = {}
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

    def __call__(self, texts: NDArray[Any]) -> NDArray[np.float32]:
        if new := list(dict.fromkeys(text for text in texts if text not in self._vectors)):
            self._vectors |= zip(new, self.bare(np.array(new, dtype=object)), strict=True)
        return np.stack([self._vectors[text] for text in texts])
