"""Kinds of input, and which of a memory's encoders takes which."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from sma._utils.errors import look_up, require
from sma._utils.plugins import Offered
from sma.encoders.frozen import ENCODERS
from sma.encoders.intake import Intake
from sma.encoders.layout import Layout, Records

# Their order is part of the file format: it decides the episodes' ids.
KINDS = {"text": "texts", "image": "images", "numbers": "numbers"}
_USUAL = {"text": "auto", "image": "image", "numbers": "identity"}
_TAKES = {"text": "text", "hashing": "text", "image": "image"}
PAIR = {"text", "image"}  # These join each other unasked. Beside numbers, they are likelier a slip.

Shape = tuple[int, ...]


def kind_of(inputs: Any) -> str | None:
    """Of a batch, by its first input. None if it is empty or no batch."""
    if isinstance(inputs, Records):
        return _kind_of_layout(inputs.layout)
    if len(shape := getattr(inputs, "shape", ())) > 1:
        return _kind_of_shape(tuple(shape[1:]))
    if isinstance(inputs, str) or not (shape or isinstance(inputs, list | tuple)):
        return None
    if isinstance(first := next(iter(inputs), None), str):
        return "text"
    if hasattr(first, "getbands"):  # A picture of Pillow's.
        return "image"
    try:
        return None if first is None else _kind_of_shape(tuple(np.shape(first)))
    except ValueError:  # It is ragged, which the encoder will say.
        return None


def _kind_of_layout(layout: Layout) -> str:
    return "image" if layout.image_side else "text" if layout.embeds_texts else "numbers"


def _kind_of_shape(shape: Shape) -> str:
    coloured = len(shape) == 3 and (shape[0] in (1, 3) or shape[2] == 3)
    return "image" if coloured or (len(shape) == 2 and min(shape) >= 16) else "numbers"


def _taken(name: str, layout: Layout | None, shape: Shape | None) -> str | None:
    """What an encoder takes. None is anything: it is a user's, or has not been chosen yet."""
    if name == "auto" or not ENCODERS.is_built_in(name):
        return None
    if layout:
        return _kind_of_layout(layout)
    return _TAKES.get(name.partition(":")[0], _kind_of_shape(shape) if shape else None)


@dataclass(frozen=True)
class Intakes:
    """The intake of a memory's `first` kind of input, and by kind those of any `others`.

    A `shape` is that of the first kind's vectors, once it is known.
    """

    first: Intake
    others: Mapping[str, Intake] = field(default_factory=dict)

    @classmethod
    def of(cls, encoder: Any, device: str) -> "Intakes":
        """From one encoder, or one for each of some kinds."""
        if isinstance(encoder, str) and encoder.partition(":")[0] == "clip":
            encoder = {"text": encoder, "image": encoder}
        if not isinstance(encoder, Mapping):
            return cls(Intake(encoder, device))
        require(encoder, "Give an encoder for some kind of input, as in {'text': 'hashing'}.")
        blank, named = Intake("auto", device), {}
        for kind, name in encoder.items():
            usual = look_up("kind", kind, _USUAL)
            named[kind] = intake = blank.for_kind(kind, usual if name == "auto" else name)
            suits = _TAKES.get(intake.kind, kind) == kind and (intake.kind, kind) != (
                "identity",
                "text",
            )
            require(suits, f"The encoder {intake.name} takes no {KINDS[kind]}.")
        return cls(named.pop(next(iter(named))), named)

    def first_kind(self, shape: Shape | None) -> str | None:
        return self.first.takes or _taken(self.first.name, self.first.layout, shape)

    def other(self, kind: str | None, shape: Shape | None) -> Intake | None:
        """The intake for this kind, or None if it falls to the first, which may refuse it."""
        if kind is None or kind == (first := self.first_kind(shape)):
            return None
        if kind in self.others:
            return self.others[kind]
        return self.first.for_kind(kind, _USUAL[kind]) if {kind, first} == PAIR else None

    def with_other(self, kind: str, intake: Intake) -> "Intakes":
        return replace(self, others={**self.others, kind: intake})

    def led_by(self, intake: Intake) -> "Intakes":
        """With `intake` first. One that was named for another kind waits for it."""
        was, others = self.first_kind(None), dict(self.others)
        if was and intake.takes not in (None, was):
            others[was] = replace(self.first, takes=was)
        return Intakes(intake, {kind: own for kind, own in others.items() if kind != intake.takes})

    def describe(self) -> dict[str, Any]:
        others = {kind: intake.describe() for kind, intake in self.others.items()}
        return {"encoder": self.first.describe()} | ({"encoders": others} if others else {})

    def restored(
        self, description: Mapping[str, Any], shape: Shape | None, offered: Offered
    ) -> "Intakes":
        """As described. The encoders that are named here must be the file's, kind for kind."""
        stored, others = description["encoder"], description.get("encoders", {})
        layout = stored["layout"] and Layout.restored(stored["layout"])
        kind, own = stored.get("takes") or _taken(stored["name"], layout, shape), self.first
        named, blank = dict(self.others), own.for_kind(None, "auto")
        if (asked := self.first_kind(None)) and (
            own.takes or asked in others or {asked, kind} == PAIR
        ):
            named[asked], own = replace(own, takes=asked), blank
        first = (named.pop(kind, own) if kind else own).restored(stored, offered)
        for name, described in others.items():
            named[name] = named.get(name, blank).restored(described, offered)
        return Intakes(first, named if kind else {})
