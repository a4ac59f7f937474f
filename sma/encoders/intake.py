"""From whatever a user passes to checked vectors."""

import warnings
from copy import copy
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from sma._utils.arrays import checked_inputs, checked_labels, is_tensor
from sma._utils.errors import SMAError, require
from sma._utils.plugins import Offered
from sma.encoders.frozen import ENCODERS, Encoder, build_encoder
from sma.encoders.languages import text_encoder_for, unreadable_note
from sma.encoders.layout import Layout, Records
from sma.encoders.pictures import are_pillow, image_side, picture_records
from sma.encoders.probe import Guarded, Probe
from sma.encoders.sentences import DEFAULT_TEXT_MODEL
from sma.storage.state import Array


@dataclass(frozen=True)
class Intake:
    """A frozen encoder by `name`, and the `layout` of the first file learned, if it was a file.

    The first batch settles both. From then on the encoder must have the same `fingerprint`, and
    pass the `probe`. If it is for one kind of input among several, `takes` says which.

    `unadapted` and `standardises` are the encoder's own switches, which a stored memory may set.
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
            name = "text" if self.name == "auto" else self.name
            self._built[self._key] = build_encoder(name, self.device)

    @property
    def _key(self) -> str:
        """Two encoders of a user's may have one name."""
        name = "text" if self.name == "auto" else self.name
        return f"{name} {self.takes}" if self.kind == "own" else name

    @property
    def _switches(self) -> tuple[str, ...]:
        return ("unadapted",) * self.unadapted + ("standardises",) * self.standardises

    def for_kind(self, kind: str | None, encoder: Any) -> "Intake":
        """A new one, which shares the models that this one has loaded."""
        return Intake(encoder, self.device, takes=kind, _built=self._built)

    def shares_space(self, other: "Intake") -> bool:
        """Whether one joint encoder gives the vectors of both."""
        joint = self.name.partition(":")[0] == "clip"
        same = joint and self.encoder.fingerprint == other.encoder.fingerprint
        return same and (not (self.probe and other.probe) or self.agrees_with(other))

    @cached_property
    def kind(self) -> str:
        """`auto`, the name of a built-in encoder, or `own` for a user's.

        A joint encoder acts as `text` or as `image`.
        """
        ours = self.name == "auto" or ENCODERS.is_built_in(self.name)
        kind = self.name.partition(":")[0] if ours else "own"
        return ("image" if self.takes == "image" else "text") if kind == "clip" else kind

    @cached_property
    def encoder(self) -> Encoder:
        encoder = self._built[self._key]
        require(
            self.fingerprint is None or self.fingerprint == encoder.fingerprint,
            f"This memory was made with the encoder {self.fingerprint}, not {self.name}.",
        )
        if switches := [name for name in self._switches if hasattr(encoder, name)]:
            encoder = copy(encoder)  # The two share one loaded model.
            vars(encoder).update(dict.fromkeys(switches, True))
        encoder = Guarded(encoder, self.probe, self.name) if self.probe else encoder
        return self._built.setdefault((self._key, self._switches, self.probe), encoder)

    def agrees_with(self, other: "Intake") -> bool:
        """Whether two with one fingerprint gave the same vectors, as far as their probes tell."""
        if self.probe and other.probe:
            return self.probe.agrees_with(other.probe)
        probe, unprobed = (self.probe, other) if self.probe else (other.probe, self)
        return probe is None or probe.passes(unprobed.encoder)

    @property
    def file_layout(self) -> Layout | None:
        """How to read a file for this memory, if that is known."""
        if self.layout or self.fingerprint is None or self.kind in ("identity", "own"):
            return self.layout
        return (
            Layout(image_side=image_side(self.name)) if self.kind == "image" else Layout(["text"])
        )

    def describe(self) -> dict[str, Any]:
        layout = self.layout and asdict(self.layout)
        described: dict[str, Any] = {
            "name": self.name,
            "fingerprint": self.fingerprint,
            "layout": layout,
        }
        described |= {
            "probe": self.probe,
            "unadapted": self.unadapted,
            "standardises": self.standardises,
        }
        return described | ({"takes": self.takes} if self.takes else {})

    def restored(self, described: dict[str, Any], offered: Offered | None = None) -> "Intake":
        """As described. An encoder that was named here stays, if it is the same under its name.

        A user's encoder must be named here, or be among the plug-ins that were `offered`.
        """
        offered = offered or Offered([], "This memory")
        layout = described["layout"] and Layout.restored(described["layout"])
        name = offered(described["name"], ENCODERS) if self.name == "auto" else self.name
        intake = replace(
            self,
            name=name,
            layout=layout,
            fingerprint=described["fingerprint"],
            takes=described.get("takes"),
            probe=Probe.restored(described["probe"]),
            unadapted=described["unadapted"],
            standardises=described["standardises"],
        )
        if name != described["name"] or intake.kind == "own":
            intake.encoder  # noqa: B018  Refuse another one now.
        return self if intake == self else intake

    def settled(self, inputs: Any, labels: Any = None) -> "Intake":
        """What it becomes on learning `inputs`, which may be the first, with these `labels` [n]."""
        if self.fingerprint is not None and self.layout is None:
            return self
        inputs = self._read_pictures(inputs)
        if isinstance(inputs, Records) and labels is not None:
            checked = np.array(checked_labels(labels, len(inputs)), dtype=object)
            inputs = replace(inputs, labels=checked)
        if self.fingerprint is not None:
            if self.layout is None or not len(inputs := _batch(inputs)):
                return self
            if not isinstance(inputs, Records):
                inputs = replace(self._as_records(inputs), layout=self.layout)
            completed = self.layout.completed(inputs)
            return self if completed == self.layout else replace(self, layout=completed)
        layout, usual = None, "identity"
        if isinstance(inputs, Records):
            layout = inputs.layout.fitted(inputs.numbers, inputs.labels)
            usual = layout.encoder
        elif self.name == "auto" and _are_texts(batch := _batch(inputs)):
            usual = text_encoder_for(text for text in batch if isinstance(text, str))
        intake = replace(self, name=usual if self.name == "auto" else self.name, layout=layout)
        checkpoint = getattr(intake.encoder, "checkpoint", None)
        if checkpoint and (folder := Path(checkpoint.name)).is_dir():  # To find it from anywhere.
            name = intake.name.replace(f":{checkpoint.name}", f":{folder.absolute()}", 1)
            intake = replace(intake, name=name)
        return replace(intake, fingerprint=intake.encoder.fingerprint)

    def probed(self, inputs: Any) -> "Intake":
        """With a probe of its encoder. A user's gets fixed inputs of the form that these have."""
        if self.probe or self.kind in ("auto", "identity"):
            return self
        layout, own = self.layout, self.kind == "own"
        if layout and not (layout.embeds_texts or layout.image_side or own):
            return self
        probe = Probe.of(self.encoder, self._form(inputs) if own else ())
        self._built[self._key, self._switches, probe] = self.encoder  # It has just passed.
        return replace(self, probe=probe)

    def _form(self, inputs: Any) -> tuple[int, ...]:
        """The shape of one input as the encoder gets it."""
        inputs = _batch(self._read_pictures(inputs))
        records = inputs if isinstance(inputs, Records) else self._as_records(inputs)
        texts = records.texts if (self.layout or records.layout).embeds_texts else None
        given = (part for part in (records.images, texts, records.numbers) if part is not None)
        return next(given).shape[1:]

    def __call__(
        self, inputs: Any, shape: tuple[int, ...] | None
    ) -> tuple[Array, list[str] | None]:
        """Vectors [n, *shape], and the texts that they stand for, if any."""
        if self.kind == "identity" and self.layout is None and _is_table(inputs):
            return checked_inputs(inputs, shape, precise=True), None
        if not len(inputs := _batch(self._read_pictures(inputs))):
            shapeless = isinstance(inputs, Records) or self.kind == "own"
            return checked_inputs([] if shapeless else inputs, shape), None
        records = inputs if isinstance(inputs, Records) else self._as_records(inputs)
        layout, parts = self.layout or replace(records.layout, scaling=None), []
        if records.images is not None:
            parts.append(self._encode_images(records.images))
        if records.texts is not None and layout.embeds_texts:
            require(
                self.kind not in ("identity", "image"), f"The encoder {self.name} takes no texts."
            )
            parts.append(self.encoder(records.texts))
            english = self.fingerprint == f"text:{DEFAULT_TEXT_MODEL}"
            if english and (note := unreadable_note(records.texts)):
                warnings.warn(f"{note}.", stacklevel=2)
        if records.numbers is not None:
            fills = layout.scaling or layout.typical
            if not fills and (gaps := np.isnan(records.numbers).any(axis=1)).any():
                where = f"{records.file}, row {records.rows[gaps][0]}"
                raise SMAError(f"{where} has a gap, and this memory knows no typical value for it.")
            numbers = layout.scaled(records.numbers)
            parts.append(self.encoder(numbers) if self.kind == "own" and not parts else numbers)
        vectors = checked_inputs(
            np.hstack(parts) if len(parts) > 1 else parts[0], shape, precise=True
        )
        return vectors, None if records.texts is None else records.texts.tolist()

    def _read_pictures(self, inputs: Any) -> Any:
        """Pillow's pictures as `sma learn` would read their files, if the encoder resizes them."""
        if self.kind != "image" or not are_pillow(inputs):
            return inputs
        layout = self.file_layout or Layout(image_side=image_side(self.name), greys={})
        return picture_records(inputs, layout)

    def _as_records(self, inputs: Any) -> Records:
        layout, rows = self.layout, np.arange(len(inputs))
        as_bytes = getattr(inputs, "dtype", None) == np.uint8
        pixels = self.kind == "own" and as_bytes
        if self.kind == "image" or pixels or (layout and layout.image_side):
            return Records(
                Layout(), rows, images=inputs if as_bytes else checked_inputs(inputs, None)
            )
        textual = _are_texts(inputs) if self.kind in ("auto", "own") else self.kind != "identity"
        if not (layout.embeds_texts if layout else textual):
            return Records(Layout(), rows, numbers=self._numbers(inputs))
        for row, text in enumerate(inputs):
            require(isinstance(text, str), f"This memory takes texts, and input {row} is not one.")
        gaps = np.full((len(rows), layout.width), np.nan) if layout and layout.width else None
        return Records(Layout(texts=["text"]), rows, np.array(list(inputs), dtype=object), gaps)

    def _numbers(self, inputs: Any) -> Array:
        """An array has no place for a table's dates and codes, so those are gaps."""
        layout, precise = self.layout, self.kind != "own"
        if layout is None:
            return checked_inputs(inputs, None, precise)
        width = replace(layout, dates=[], codes=[]).width
        numbers = checked_inputs(inputs, (width,), precise)
        return np.pad(numbers, ((0, 0), (0, layout.width - width)), constant_values=np.nan)

    def _encode_images(self, images: Array) -> Array:
        require(self.kind not in ("text", "hashing"), f"The encoder {self.name} takes no images.")
        if self.kind in ("image", "own"):
            return self.encoder(images)
        return images / np.float32(255) if images.dtype == np.uint8 else images


def _batch(inputs: Any) -> Any:
    if isinstance(inputs, str) or not hasattr(inputs, "__len__"):
        raise SMAError("Inputs must be a batch: a list of texts, or an array [n, width].")
    if is_tensor(inputs):
        inputs = inputs.detach().cpu()
        return (
            inputs.float() if inputs.is_floating_point() and inputs.itemsize < 8 else inputs
        ).numpy()
    # Iterating over a data frame gives its column names.
    return np.asarray(inputs) if hasattr(inputs, "__array__") else inputs


def _is_table(inputs: Any) -> bool:
    return isinstance(inputs, np.ndarray) and inputs.ndim > 1


def _are_texts(inputs: Any) -> bool:
    return isinstance(next(iter(inputs), None), str)
