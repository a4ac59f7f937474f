"""The private rows, each read by itself. One that cannot be read is left out, and stops nothing."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from PIL import Image
from torch import Tensor

from sma._utils.arrays import checked_inputs
from sma._utils.errors import SMAError, first_line, plural, require
from sma.data.own.images import image_records, list_images
from sma.data.own.options import DECIMAL_MARKS
from sma.data.own.records import table_records
from sma.data.own.sheet import Sheet, as_text
from sma.encoders.intake import Intake
from sma.encoders.layout import Layout, Records, plain_name
from sma.encoders.pictures import as_pixels
from sma.private.options import ReleaseOptions, image_layout, table_layout
from sma.private.splitting import Request, Split, split_file, split_frame

T = TypeVar("T")


class Parsed(NamedTuple):
    """`inputs` [n] are `Records` by the `layout`, or else an array of texts or of numbers."""

    inputs: Any
    labels: list[Any]
    layout: Layout | None


def read_path(path: Path, intake: Intake, kind: str | None, options: ReleaseOptions) -> Parsed:
    require(path.exists(), f"{path} does not exist.")
    if path.is_dir():
        return _read_folder(path, image_layout(intake, options))
    layout, names = table_layout(intake, kind, options)
    learned = intake.layout.label if intake.layout else None
    label = plain_name(options.label or learned or "label")
    require(label not in names, f"The label {label!r} cannot be an input too.")
    columns = _used_columns(layout, names)
    widths = {columns[name]: width for name, width in layout.vectors.items()}
    split = split_file(path, Request([*columns.values(), label], widths, options))
    parsed = _read_table(path, split, layout, options)
    if intake.fingerprint and not intake.layout and layout.width and not layout.is_mixed:
        # The memory began with arrays, and its release must merge with it.
        return _read_inputs(parsed.inputs.numbers, parsed.labels, intake, kind, options, None)
    return parsed


def read_pair(
    rows: Any,
    intake: Intake,
    kind: str | None,
    options: ReleaseOptions,
    shape: tuple[int, ...] | None,
) -> Parsed:
    """`shape` is that of an input of numbers, if the memory knows it."""
    paired = isinstance(rows, tuple | list) and len(rows) == 2
    paired = paired and all(hasattr(part, "__len__") and not isinstance(part, str) for part in rows)
    require(paired, "Give rows as a file, or as (inputs, labels).")
    inputs, labels = rows[0], _as_list(rows[1])
    require(len(inputs) == len(labels), f"There are {len(inputs)} inputs but {len(labels)} labels.")

    if hasattr(inputs, "columns") and (options.declares_columns or _goes_by_names(inputs, intake)):
        layout, names = table_layout(intake, kind, options)
        cells, _ = split_frame(inputs, list(_used_columns(layout, names).values()))
        labelled = ((number, [*row, labels[number]]) for number, row in cells)
        return _read_table(Path("The data frame"), Split(labelled, list), layout, options)
    require(
        not (intake.layout and intake.layout.width),
        "This memory has learned named columns, so give the rows as a file too, or as a frame.",
    )
    if isinstance(inputs, Tensor):
        inputs = inputs.detach().cpu()
        inputs = inputs.float() if inputs.is_floating_point() and inputs.itemsize < 8 else inputs
    inputs = np.asarray(inputs) if len(getattr(inputs, "shape", ())) > 1 else _as_list(inputs)
    return _read_inputs(inputs, labels, intake, kind, options, shape)


def _as_list(values: Any) -> list[Any]:
    for method in ("to_pylist", "to_list", "tolist"):
        if hasattr(values, method):
            return list(getattr(values, method)())
    return list(values)


def _goes_by_names(frame: Any, intake: Intake) -> bool:
    """A memory that began with arrays knows no names, and takes a frame as an array."""
    if intake.fingerprint:
        return intake.file_layout is not None
    return any(isinstance(key, str) for key in getattr(frame, "column_names", frame.columns))


def _used_columns(layout: Layout, names: list[str]) -> dict[str, str]:
    """Each one's name in the rows. Texts beside vectors are no input."""
    unused = [] if layout.embeds_texts else layout.texts
    pairs = zip(layout.columns, names, strict=True)
    return {column: name for column, name in pairs if column not in unused}


def _each(source: object, rows: Iterable[tuple[Any, Any]], read: Callable[[Any], T]) -> list[T]:
    """What `read` makes of each numbered row that it can read. The user is told of the others."""
    kept, faults = [], []
    for number, row in rows:
        try:
            kept.append(read(row))
        except (ValueError, TypeError, ArithmeticError, RecursionError) as error:
            cause = first_line(SMAError(str(error).rpartition(", row 1: ")[2]))
            faults.append(f"row {number}: {cause}")
    first = f", such as {faults[0]}" if faults else ""
    hint = " A release guesses no data.decimal=." * ("finite number" in first)
    require(kept, f"{source} has no row that can be read{first}.{hint}")
    if faults:
        count = plural(len(faults), "row")
        warnings.warn(f"{source}: left out {count} that cannot be read{first}.{hint}", stacklevel=1)
    return kept


def _read_table(source: Path, split: Split, layout: Layout, options: ReleaseOptions) -> Parsed:
    """The rows' cells are those of the layout's columns, and then the label."""
    used = layout if layout.embeds_texts else replace(layout, texts=[])
    decimal = DECIMAL_MARKS[options.decimal or "point"]

    def read(row: Any) -> tuple[Records, Any]:
        *cells, label = split.parse(row)
        columns = {name: [cell] for name, cell in zip(used.columns, cells, strict=True)}
        # In a sheet of its own, whatever is worked out from a column is worked out from this row.
        sheet = Sheet(source, dict(columns), np.ones(1, dtype=int))
        records = table_records(sheet, used, decimal)
        if sheet.warnings:
            raise SMAError(sheet.warnings[0])
        require(not records.blank[0], "it has no input")
        if records.numbers is not None:
            checked_inputs(np.nan_to_num(records.numbers), None, precise=True)
        if records.texts is not None:
            _checked_text(records.texts[0])
        return records, label

    found = _each(source, split.rows, read)
    texts = numbers = None
    if used.texts:
        texts = np.concatenate([np.asarray(records.texts) for records, _ in found])
    if used.width:
        numbers = np.vstack([np.asarray(records.numbers) for records, _ in found], dtype=np.float64)
    records = Records(layout, np.arange(len(found)), texts, numbers)
    return Parsed(records, [label for _, label in found], layout)


def _read_folder(path: Path, layout: Layout) -> Parsed:
    sheet = list_images(path)
    records = image_records(sheet, layout, None, strict=False)

    def read(place: int) -> int:
        require(not np.asarray(records.faults)[place], np.asarray(records.faults)[place])
        return place

    kept = _each(path, zip(sheet.rows, range(len(records)), strict=True), read)
    return Parsed(records[np.array(kept)], [sheet.columns["label"][n] for n in kept], layout)


def _read_inputs(
    inputs: Any,
    labels: list[Any],
    intake: Intake,
    kind: str | None,
    options: ReleaseOptions,
    shape: tuple[int, ...] | None,
) -> Parsed:
    """A list of texts, pictures or rows of numbers, or an array."""
    form, layout = _form(inputs, intake, kind), None
    if form == "pictures":
        layout = image_layout(intake, options)
    as_bytes = getattr(inputs, "dtype", None) == np.uint8

    def read(place: int) -> tuple[Any, Any]:
        given = inputs[place]
        if form == "texts":
            return _checked_text(given), labels[place]
        if layout:
            require(isinstance(given, Image.Image), "it is no image")
            return as_pixels(given, layout.image_side, layout.greys), labels[place]
        (row,) = checked_inputs(np.array([np.asarray(given)], dtype=np.float64), shape, True)
        if intake.kind == "image" and not as_bytes:
            require(row.min() >= 0 and row.max() <= 1, "its pixels are not from 0 to 1")
        return given if as_bytes else row, labels[place]

    found = _each("The list of inputs", enumerate(range(len(inputs))), read)
    shapes = {np.shape(row) for row, _ in found if form == "arrays"}
    require(len(shapes) < 2, "The inputs differ in shape: give them as one array.")
    kept: Any = np.array([row for row, _ in found], dtype=object if form == "texts" else None)
    if layout:
        kept = Records(layout, np.arange(len(kept)), images=kept)
    elif form == "texts" and intake.layout:
        layout = Layout(texts=intake.layout.texts)
    elif intake.layout:
        layout = image_layout(intake, options)
    return Parsed(kept, [label for _, label in found], layout)


def _form(inputs: Sequence[Any], intake: Intake, kind: str | None) -> str:
    """`texts`, `pictures` or `arrays`. Where the arguments leave it open, all inputs must agree."""
    if isinstance(inputs, np.ndarray):
        return "arrays"
    if kind == "text" or intake.kind in ("text", "hashing"):
        return "texts"
    if kind == "numbers":
        return "arrays"
    found = {
        "texts": intake.kind in ("auto", "own") and any(isinstance(row, str) for row in inputs),
        "pictures": intake.kind == "image" and any(isinstance(row, Image.Image) for row in inputs),
        "arrays": any(isinstance(row, list | tuple | np.ndarray | Tensor) for row in inputs),
    }
    forms = [form for form, present in found.items() if present]
    require(len(forms) < 2, f"The inputs mix {' and '.join(forms)}: give one sort, or kind=.")
    return forms[0] if forms else "arrays"


def _checked_text(text: Any) -> str:
    require(isinstance(text, str), "it is no text")
    text.encode()  # A tokeniser would refuse half a surrogate pair, and its whole batch with it.
    return str(text)


def label_name(label: Any) -> str:
    """As a file's label is read, so that 7.0 is 7 however the other rows have typed its column."""
    return as_text(label).replace("\u00a0", " ")
