"""What a release is made from: the private rows, and the little that is taken to be public."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from sma._utils.arrays import checked_inputs, checked_labels
from sma._utils.errors import SMAError, look_up, plural, require
from sma.data.own import read_records
from sma.data.own.records import as_known
from sma.encoders.intake import Intake
from sma.encoders.kinds import KINDS
from sma.encoders.layout import Layout, Records
from sma.memory.backend import Backend
from sma.memory.classifier import Classifier
from sma.private.options import ReleaseOptions
from sma.private.reading import Parsed, label_name, read_pair, read_path
from sma.storage.labels import Label
from sma.storage.state import Array

Say = Callable[[str], None]


@dataclass(frozen=True)
class Rows:
    """`inputs` [n] and their `numbers` [n] in the list of `labels`. Only those two are private.

    `shape` is that of an encoded input, if it is known. `ranges` [m, k] are public rows of numbers.
    """

    inputs: Any
    numbers: Array
    labels: list[Label]
    shape: tuple[int, ...] | None
    ranges: Array | None


def gather(
    source: Backend,
    kind: str | None,
    rows: Any,
    labels: Sequence[Label] | None,
    ranges: Any,
    reading: ReleaseOptions,
    say: Say,
) -> tuple[Intake, Rows]:
    """From the arguments of `export`. The intake has the encoder and the columns' names alone."""
    engine, intake = _one_kind(source, kind)
    require(
        not (engine and engine.model.trains_encoder),
        "This memory trains its own encoder, whose weights come from its rows, so it has no "
        "private release: make one with sma.network=none, or with a frozen encoder.",
    )
    public = _public_labels(labels, engine.vocabulary.labels if engine else [])
    shape = engine.shape if engine else None
    if rows is None:
        parsed = _held(engine, intake)
    elif isinstance(rows, str | Path):
        parsed = read_path(Path(rows).expanduser(), intake, kind, reading)
    else:
        as_given = intake.kind in ("auto", "identity")
        parsed = read_pair(rows, intake, kind, reading, shape if as_given else None)

    numbers = _numbers_of(parsed.labels, public)
    listed = np.flatnonzero(numbers >= 0)
    require(len(listed), "No row has a label that is on the list of labels.")
    if strays := len(numbers) - len(listed):
        say(f"Left out {plural(strays, 'row')} with a label that is not on the list.")
    inputs = parsed.inputs[listed]

    if reading.declares_columns:  # They need not be the memory's.
        shape = None
    intake = _bare(intake, parsed.layout, inputs)
    if ranges is not None:
        ranges = _ranges(ranges, intake, inputs, reading, say)
    return intake, Rows(inputs, numbers[listed], public, shape, ranges)


def _numbers_of(given: list[Any], public: list[Label]) -> Array:
    """Each label's place in the `public` list, or -1."""
    places = {label: place for place, label in enumerate(public)}
    names = [
        label if isinstance(label, str) and label in places else label_name(label)
        for label in given
    ]
    known = as_known(np.array(names, dtype=object), public)
    return np.array([places.get(label, -1) for label in known], dtype=int)


def _one_kind(source: Backend, kind: str | None) -> tuple[Classifier | None, Intake]:
    held = {str(own.name): (own.engine, own.intake) for own in source.kinds}
    if kind is None:
        choices = " or ".join(f"--kind {name}" for name in held)
        require(len(held) < 2, f"A release has one kind of input: give {choices} (or kind=).")
        return next(iter(held.values()), (None, source.intake))
    look_up("kind", kind, held or KINDS)
    return held[kind] if held else (None, source.place(kind)[1])


def _public_labels(given: Sequence[Label] | None, known: list[Label]) -> list[Label]:
    """Sorted, since their order of arrival would tell of the first rows."""
    if given is not None:
        require(hasattr(given, "__len__") and not isinstance(given, str), "Give labels as a list.")
        known = checked_labels(given, len(given))  # Even the memory's spelling of one could tell.
    require(known, "A release needs a list of labels, and there are none.")
    return [label for _, label in sorted({str(label): label for label in known}.items())]


def _held(engine: Classifier | None, intake: Intake) -> Parsed:
    """Texts are kept as they were given. Vectors are not: their codes depend on the other rows."""
    layout = intake.file_layout
    needs = "so a private release needs the rows themselves: give their file as --rows (or rows=)."
    if engine is None or not (layout and layout.embeds_texts and not layout.width):
        raise SMAError(
            f"This memory keeps its rows only in codes that depend on each other, {needs}"
        )
    bank = engine.bank
    rows = np.flatnonzero(bank["label"])
    # Forgetting, re-teaching and any rule may let one row decide which others go.
    whole = len(bank) == bank.last_id and not engine.evictions and not bank["aside"].any()
    require(whole, f"This memory has forgotten, replaced or erased some rows, {needs}")
    # A merge can bring concepts without their episodes.
    seen = engine.graph.nodes["count"][engine.graph.labelled_rows].sum()
    require(0 < len(rows) >= seen, f"This memory does not hold all that it has learned, {needs}")
    names = engine.vocabulary.labels
    texts = np.array([bank.text(row) or "" for row in rows.tolist()], dtype=object)
    labels = [names[number - 1] for number in bank["label"][rows]]
    return Parsed(texts, labels, Layout(texts=layout.texts) if intake.layout else None)


def _ranges(ranges: Any, intake: Intake, inputs: Any, reading: ReleaseOptions, say: Say) -> Array:
    layout = intake.layout
    numeric = intake.kind == "identity"
    if layout:
        numeric = bool(layout.numbers or layout.vectors or layout.dates or layout.codes)
    require(numeric, "Ranges are for columns of numbers, and this memory has none.")
    if isinstance(ranges, str | Path):
        path = Path(ranges).expanduser()
        ranges = read_records(path, reading, say, layout=layout, labelled=False).numbers
    else:
        ranges = checked_inputs(ranges, None, precise=True)
    numbers: Any = inputs.numbers if isinstance(inputs, Records) else inputs
    width = np.shape(numbers)[1:]
    require(
        np.ndim(ranges) == 2 and len(ranges) > 1 and ranges.shape[1:] == width,
        "Ranges are two or more rows with the memory's columns, such as the lowest and highest.",
    )
    return np.asarray(ranges, dtype=np.float64)


def _bare(intake: Intake, layout: Layout | None, inputs: Any) -> Intake:
    """With its encoder settled unseen, as `auto` would choose a model by the texts' language."""
    name = intake.name
    if name == "auto":
        name = layout.encoder if layout else "text" if inputs.dtype == object else "identity"
    intake = replace(intake, name=name, layout=None).settled([])
    intake = replace(intake, layout=layout)
    if intake.kind != "own":
        intake = intake.probed([])
    encoding = intake.fingerprint, intake.takes, intake.probe, intake.unadapted, intake.standardises
    return Intake(intake.name, intake.device, layout, *encoding)
