"""Frozen encoders by name, probes that notice a change in one, and caches of their vectors."""

import hashlib
import json
import re
import unicodedata
import warnings
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import distributions
from pathlib import Path
from threading import RLock
from typing import Any, NamedTuple, Protocol

import numpy as np
import safetensors.numpy

from sma._utils.arrays import checked_inputs, fixed_chance, is_module, seeded
from sma._utils.errors import located, require
from sma._utils.files import cache_folder, write_atomically
from sma._utils.names import code_digests, short_name
from sma._utils.plugins import Registry
from sma.encoders.checkpoints import NotLoaded
from sma.encoders.pretrained import ROLES, ImageEncoder, JointEncoder, TextEncoder, in_role
from sma.storage.state import Array

Track = Callable[[range], Iterable[int]]

_CHUNK, _USERS_BATCH = 2048, 256
_CALLING = RLock()  # Threads share an encoder, and a user's may not expect that.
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


def encode_cached(encoder: Encoder, inputs: Array, track: Track = iter) -> Array:
    """Encode `inputs`, unless sound vectors are cached. `track` may wrap the loop in a bar."""
    kind = "text" if inputs.dtype == object else "image"
    if isinstance(encoder, IdentityEncoder):
        require(kind != "text", "Texts need an encoder such as text or hashing.")
        return inputs
    suits = kind in getattr(encoder, "takes", [kind])
    require(suits, f"The encoder {encoder.fingerprint} does not take this benchmark's inputs.")
    code = repr(code_digests(encoder.name)) if isinstance(encoder, OwnEncoder) else ""
    content = json.dumps(inputs.tolist()).encode() if kind == "text" else inputs.tobytes()
    key = hashlib.sha256(f"{encoder.fingerprint}{code} {inputs.shape}".encode() + content)
    path, entry = cache_folder() / "embeddings" / f"{key.hexdigest()[:32]}.safetensors", {}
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
    starts = track(range(0, len(inputs), _CHUNK))
    chunks = [encoder(inputs[start : start + _CHUNK]) for start in starts]
    vectors = np.ascontiguousarray(np.concatenate(chunks))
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
