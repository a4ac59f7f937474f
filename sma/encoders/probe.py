"""Fixed inputs whose vectors tell whether an encoder is still the same, whatever changed it."""

from contextlib import nullcontext, suppress
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sma._utils.arrays import fixed_chance
from sma._utils.errors import require
from sma.encoders.own import OwnEncoder
from sma.encoders.sentences import ROLES, in_role

# Stored probes depend on these texts, on the fixed numbers and on the folding. None may change.
_TEXTS = (
    "The quick brown fox jumps over the lazy dog.",
    "Why hasn't my card arrived? I paid Zoë's café $42.50 on 3 March!",
)
_FORMS = {"text": (), "image": (3, 32, 32)}
_KEPT = 48
# Of their length. Rounding to float16, which is about what a GPU may do, moves them by 0.002.
_TOLERANCE = 0.02


class Probe(NamedTuple):
    """The vectors of fixed inputs, folded to a few `values`.

    A user's encoder gets numbers of this `shape`, or texts if it is (). There are no `values` if it
    takes no such inputs, as a table of known texts would not.
    """

    shape: tuple[int, ...]
    values: tuple[float, ...]

    @classmethod
    def of(cls, encoder: Any, shape: tuple[int, ...]) -> "Probe":
        users = isinstance(encoder, OwnEncoder)
        forms = [shape] if users else [_FORMS[kind] for kind in getattr(encoder, "takes", ["text"])]
        batches = list(map(_fixed, forms))
        shape = shape if users else ()
        with suppress(Exception) if users else nullcontext():
            roles = dict.fromkeys(in_role(encoder, role) for role in ROLES)
            vectors = np.concatenate([own(batch).ravel() for own in roles for batch in batches])
            places = np.arange(len(vectors))
            signed = np.where(fixed_chance(places, 2) < 0.5, -vectors, vectors)
            folded = np.bincount(places % _KEPT, signed, _KEPT)
            return cls(shape, tuple(float(f"{value:.4g}") for value in folded))
        return cls(shape, ())

    @classmethod
    def restored(cls, described: Any) -> "Probe | None":
        """From what JSON has made of it."""
        return cls(*map(tuple, described)) if described else None

    def agrees_with(self, other: "Probe") -> bool:
        comparable = self.values and other.values and self.shape == other.shape
        return not comparable or are_close(np.array([self.values]), np.array([other.values]))

    def passes(self, encoder: Any) -> bool:
        if not self.values:
            return True
        now = Probe.of(encoder, self.shape)
        return bool(now.values) and self.agrees_with(now)


def _fixed(shape: tuple[int, ...]) -> NDArray[Any]:
    if not shape:
        return np.array(_TEXTS, dtype=object)
    return fixed_chance(np.arange(2 * np.prod(shape)), 1).reshape(2, *shape).astype(np.float32)


def are_close(ours: NDArray[Any], theirs: NDArray[Any]) -> bool:
    """Whether each row differs by no more than another machine's rounding explains."""
    if ours.shape != theirs.shape:
        return False
    gaps, lengths = (np.linalg.norm(v.reshape(len(v), -1), axis=1) for v in (ours - theirs, ours))
    return bool((gaps <= _TOLERANCE * lengths).all())


class Guarded:
    """An encoder that must pass a memory's probe before it first encodes, and no sooner."""

    def __init__(self, encoder: Any, probe: Probe, name: str) -> None:
        self._encoder, self._probe, self._name = encoder, probe, name

    @property
    def fingerprint(self) -> str:
        return str(self._encoder.fingerprint)

    def in_role(self, role: str) -> Any:
        other = in_role(self._passed, role)
        return self if other is self._passed else other

    def __call__(self, inputs: NDArray[Any]) -> NDArray[np.float32]:
        vectors: NDArray[np.float32] = self._passed(inputs)
        return vectors

    @cached_property
    def _passed(self) -> Any:
        named = self.fingerprint if self._name in ("text", "image", "clip") else self._name
        require(
            self._probe.passes(self._encoder),
            f"The encoder {named} no longer gives the vectors that this memory was made with: "
            "restore it as it was, or teach a new memory.",
        )
        return self._encoder
