"""From whatever a user passes to checked vectors, by the encoder for its kind of input."""

import warnings
from collections.abc import Mapping
from copy import copy
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from sma._utils.arrays import checked_inputs, checked_labels, is_tensor
from sma._utils.errors import SMAError, look_up, require
from sma._utils.plugins import Offered
from sma.encoders.frozen import ENCODERS, Encoder, Guarded, Probe, build_encoder
from sma.encoders.layout import Layout, Records
from sma.encoders.pictures import image_side, picture_records
from sma.encoders.pretrained import DEFAULT_TEXT_MODEL, text_encoder_for, unreadable_note
from sma.storage.state import Array

# Their order is part of the file format: it decides the episodes' ids.
KINDS = {"text": "texts", "image": "images", "numbers": "numbers"}
PAIR = {"text", "image"}  # These join each other unasked. Beside numbers, they are likelier a slip.
_USUAL_ENCODER = {"image": "image", "numbers": "identity"}
_TAKES = {"text": "text", "hashing": "text", "image": "image"}

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Intake:
    """A frozen encoder by `name`, and the `layout` of the first file learned, if it was a file.

    The first batch settles both. From then on the encoder must have the same `fingerprint`, and
    pass the `probe`. If it is for one kind of input among several, `takes` says which.

    `unadapted` and `standardises` are a pretrained encoder's switches, which an older file sets.
    """

    name: str
    device: str  # A name, which is resolved only when a model needs it.
    layout: Layout | None = None
    fingerprint: str | None = None
    takes: str | None = None
    probe: Probe | None = None
    unadapted: bool = False
    standardises: bool = False
    _built: dict[Any, Encoder] = field(default_factory=dict, compare=False)  # Shared by copies.

    def __post_init__(self) -> None:
        if self.name != "auto":
            object.__setattr__(self, "name", ENCODERS.pin(self.name))
        if self._key not in self._built:
            self._built[self._key] = build_encoder(self._key[0], self.device)

    @property
    def _key(self) -> tuple[str, str | None]:
        """Two encoders of a user's may have one name."""
        name = "text" if self.name == "auto" else self.name
        return name, self.takes if self.kind == "own" else None

    @cached_property
    def kind(self) -> str:
        """`auto`, `own` for a user's encoder, or a built-in one's name, but never `clip`."""
        if self.name != "auto" and not ENCODERS.is_built_in(self.name):
            return "own"
        kind = self.name.partition(":")[0]
        if kind == "clip":
            return "image" if self.takes == "image" else "text"
        return kind

    @cached_property
    def encoder(self) -> Encoder:
        encoder = self._built[self._key]
        require(
            self.fingerprint is None or self.fingerprint == encoder.fingerprint,
            f"This memory was made with the encoder {self.fingerprint}, not {self.name}.",
        )
        if self.kind in PAIR and (self.unadapted or self.standardises):
            encoder = copy(encoder)  # The two share one loaded model.
            vars(encoder).update(unadapted=self.unadapted, standardises=self.standardises)
        encoder = Guarded(encoder, self.probe, self.name) if self.probe else encoder
        # Copies share it too, so that it is probed once.
        variant = self._key, self.unadapted, self.standardises, self.probe
        return self._built.setdefault(variant, encoder)

    @property
    def file_layout(self) -> Layout | None:
        """How to read a file for this memory, if that is known."""
        if self.layout or self.fingerprint is None or self.kind in ("identity", "own"):
            return self.layout
        if self.kind == "image":
            return Layout(image_side=image_side(self.name))
        return Layout(texts=["text"])

    def first_kind(self, shape: Shape | None = None) -> str | None:
        """The kind of input that it takes as a memory's first, whose vectors have this `shape`."""
        return self.takes or kind_taken(self.name, self.layout, shape)

    def for_kind(self, kind: str | None, encoder: Any = "auto") -> "Intake":
        """A new one, which shares the models that this one has loaded."""
        name = _USUAL_ENCODER.get(kind or "", encoder) if encoder == "auto" else encoder
        return Intake(name, self.device, takes=kind, _built=self._built)

    def shares_space(self, other: "Intake") -> bool:
        """Whether one joint encoder gives the vectors of both."""
        joint = self.name.partition(":")[0] == "clip"
        same = joint and self.encoder.fingerprint == other.encoder.fingerprint
        return same and (not (self.probe and other.probe) or self.agrees_with(other))

    def agrees_with(self, other: "Intake") -> bool:
        """Whether two with one fingerprint gave the same vectors, as far as their probes tell."""
        if self.probe and other.probe:
            return self.probe.agrees_with(other.probe)
        probe, unprobed = (self.probe, other) if self.probe else (other.probe, self)
        return probe is None or probe.passes(unprobed.encoder)

    def describe(self) -> dict[str, Any]:
        fields = "name", "fingerprint", "layout", "probe", "unadapted", "standardises"
        described = {name: getattr(self, name) for name in fields}
        described["layout"] = self.layout and asdict(self.layout)
        return described | ({"takes": self.takes} if self.takes else {})

    def restored(self, described: dict[str, Any], offered: Offered) -> "Intake":
        """As described. An encoder that was named here stays, if it is the same under its name.

        A user's encoder must be named here, or be among the plug-ins that were `offered`.
        """
        intake = replace(
            self,
            name=offered(described["name"], ENCODERS) if self.name == "auto" else self.name,
            layout=described["layout"] and Layout.restored(described["layout"]),
            fingerprint=described["fingerprint"],
            takes=described.get("takes"),
            probe=Probe(*map(tuple, described["probe"])) if described["probe"] else None,
            unadapted=described["unadapted"],
            standardises=described["standardises"],
        )
        if intake.name != described["name"] or intake.kind == "own":
            _ = intake.encoder  # Refuse another one now.
        return self if intake == self else intake

    def settled(self, inputs: Any, labels: Any = None) -> "Intake":
        """What it becomes on learning `inputs`, which may be the first, with these `labels` [n]."""
        if self.fingerprint and not self.layout:
            return self
        batch = self._batch(inputs)
        if isinstance(batch, Records) and labels is not None:
            batch = replace(batch, labels=np.array(checked_labels(labels, len(batch)), object))
        if self.fingerprint and self.layout:
            completed = self.layout.completed(self._records(batch)) if len(batch) else self.layout
            return self if completed == self.layout else replace(self, layout=completed)
        layout, usual = None, "identity"
        if isinstance(batch, Records):
            layout = batch.layout.fitted(batch.numbers, batch.labels)
            usual = layout.encoder
        elif self.name == "auto" and isinstance(next(iter(batch), None), str):
            usual = text_encoder_for(text for text in batch if isinstance(text, str))
        intake = replace(self, name=usual if self.name == "auto" else self.name, layout=layout)
        checkpoint = getattr(intake.encoder, "checkpoint", None)
        if checkpoint and Path(checkpoint.name).is_dir():  # To find it from anywhere.
            given, absolute = f":{checkpoint.name}", f":{Path(checkpoint.name).absolute()}"
            intake = replace(intake, name=intake.name.replace(given, absolute, 1))
        return replace(intake, fingerprint=intake.encoder.fingerprint)

    def probed(self, inputs: Any) -> "Intake":
        """With a probe of its encoder. A user's gets fixed inputs of the shape that these have."""
        if self.probe or self.kind in ("auto", "identity"):
            return self
        shape: Shape = ()
        if self.kind == "own":
            records = self._records(self._batch(inputs))
            texts = records.texts if (self.layout or records.layout).embeds_texts else None
            parts = records.images, texts, records.numbers
            shape = next(part.shape[1:] for part in parts if part is not None)
        elif self.layout and self.layout.kind == "numbers":
            return self
        probe = Probe.of(self.encoder, shape)
        self._built[self._key, self.unadapted, self.standardises, probe] = self.encoder  # Passed.
        return replace(self, probe=probe)

    def __call__(self, inputs: Any, shape: Shape | None) -> tuple[Array, list[str] | None]:
        """Vectors [n, *shape], and the texts that they stand for, if any."""
        is_array = isinstance(inputs, np.ndarray) and inputs.ndim > 1
        if is_array and self.kind == "identity" and self.layout is None:
            return checked_inputs(inputs, shape, precise=True), None
        batch = self._batch(inputs)
        if not len(batch):
            shapeless = isinstance(batch, Records) or self.kind == "own"
            return checked_inputs([] if shapeless else batch, shape), None
        records = self._records(batch)
        layout, parts = self.layout or replace(records.layout, scaling=None), []
        if records.images is not None:
            require(_TAKES.get(self.kind) != "text", f"The encoder {self.name} takes no images.")
            images = records.images
            if self.kind in ("image", "own"):
                images = self.encoder(images)
            parts.append(images / np.float32(255) if images.dtype == np.uint8 else images)
        if records.texts is not None and layout.embeds_texts:
            takes_texts = self.kind not in ("identity", "image")
            require(takes_texts, f"The encoder {self.name} takes no texts.")
            parts.append(self.encoder(records.texts))
            english = self.fingerprint == f"text:{DEFAULT_TEXT_MODEL}"
            if english and (note := unreadable_note(records.texts)):
                warnings.warn(f"{note}.", stacklevel=2)
        if records.numbers is not None:
            numbers = layout.scaled(records.numbers)
            gaps = np.isnan(numbers).any(axis=1)
            if gaps.any():
                where = f"{records.file}, row {records.rows[gaps][0]}"
                raise SMAError(f"{where} has a gap, and this memory knows no typical value for it.")
            parts.append(self.encoder(numbers) if self.kind == "own" and not parts else numbers)
        vectors = np.hstack(parts) if len(parts) > 1 else parts[0]
        texts = None if records.texts is None else records.texts.tolist()
        return checked_inputs(vectors, shape, precise=True), texts

    def _batch(self, inputs: Any) -> Any:
        """`Records`, an array or a list. Pillow's pictures are read as their files would be."""
        if isinstance(inputs, str) or not hasattr(inputs, "__len__"):
            raise SMAError("Inputs must be a batch: a list of texts, or an array [n, width].")
        first = inputs[0] if isinstance(inputs, list | tuple) and inputs else None
        if self.kind == "image" and isinstance(first, Image.Image):
            layout = self.file_layout or Layout(image_side=image_side(self.name), greys={})
            return picture_records(inputs, layout)
        # Iterating over a data frame gives its column names.
        return as_array(inputs) if hasattr(inputs, "__array__") else inputs

    def _records(self, batch: Any) -> Records:
        """An array or a list is read as the kind of input that the layout or the encoder takes."""
        if isinstance(batch, Records):
            return batch
        layout, rows = self.layout or Layout(), np.arange(len(batch))
        as_bytes = getattr(batch, "dtype", None) == np.uint8
        if self.kind == "image" or layout.image_side or (self.kind == "own" and as_bytes):
            return Records(layout, rows, images=batch if as_bytes else checked_inputs(batch, None))
        is_text = isinstance(next(iter(batch), None), str)
        textual = is_text if self.kind in ("auto", "own") else self.kind != "identity"
        if layout.embeds_texts if self.layout else textual:
            for row, text in enumerate(batch):
                valid = isinstance(text, str)
                require(valid, f"This memory takes texts, and input {row} is not one.")
            gaps = np.full((len(rows), layout.width), np.nan) if layout.width else None
            texts = np.array(list(batch), dtype=object)
            return Records(self.layout or Layout(texts=["text"]), rows, texts, gaps)
        precise = self.kind != "own"
        if not self.layout:
            return Records(layout, rows, numbers=checked_inputs(batch, None, precise))
        # An array has no place for a table's dates and codes, so those are gaps.
        width = replace(layout, dates=[], codes=[]).width
        numbers = checked_inputs(batch, (width,), precise)
        numbers = np.pad(numbers, ((0, 0), (0, layout.width - width)), constant_values=np.nan)
        return Records(layout, rows, numbers=numbers)


Intakes = dict[str | None, Intake]  # Under None that of a memory's first kind, then any others.


def named_intakes(encoder: Any, device: str) -> Intakes:
    """From one encoder, or one for each of some kinds."""
    if isinstance(encoder, str) and encoder.partition(":")[0] == "clip":
        encoder = {"text": encoder, "image": encoder}
    if not isinstance(encoder, Mapping):
        return {None: Intake(encoder, device)}
    require(encoder, "Give an encoder for some kind of input, as in {'text': 'hashing'}.")
    blank, named = Intake("auto", device), Intakes()
    for kind, name in encoder.items():
        look_up("kind", kind, KINDS)
        intake = named[kind if named else None] = blank.for_kind(kind, name)
        suits = _TAKES.get(intake.kind, kind) == kind
        suits &= (intake.kind, kind) != ("identity", "text")
        require(suits, f"The encoder {intake.name} takes no {KINDS[kind]}.")
    return named


def as_array(inputs: Any) -> Array:
    if is_tensor(inputs):
        narrow = inputs.is_floating_point() and inputs.itemsize < 4  # NumPy has no bfloat16.
        inputs = (inputs.float() if narrow else inputs).detach().cpu()
    return np.asarray(inputs)


def kind_of(inputs: Any) -> str | None:
    """Of a batch, by its first input. None if it is empty or no batch."""
    if isinstance(inputs, Records):
        return inputs.layout.kind
    shape = tuple(getattr(inputs, "shape", ()))
    if len(shape) > 1:
        return _kind_of_shape(shape[1:])
    first = next(iter(inputs), None) if shape or isinstance(inputs, list | tuple) else None
    if isinstance(first, str | Image.Image):
        return "text" if isinstance(first, str) else "image"
    try:
        return None if first is None else _kind_of_shape(np.shape(first))
    except ValueError:  # It is ragged, which the encoder will say.
        return None


def _kind_of_shape(shape: Shape) -> str:
    coloured = len(shape) == 3 and (shape[0] in (1, 3) or shape[2] == 3)
    return "image" if coloured or (len(shape) == 2 and min(shape) >= 16) else "numbers"


def kind_taken(encoder: str, layout: Layout | None, shape: Shape | None) -> str | None:
    """None is anything: the encoder is a user's, or has not been chosen yet."""
    if not ENCODERS.is_built_in(encoder):
        return None
    if layout:
        return layout.kind
    return _TAKES.get(encoder.partition(":")[0], _kind_of_shape(shape) if shape else None)
