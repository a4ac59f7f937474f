"""What a release is made from: the private rows, and the little that is taken to be public.

Each row is read by itself. One that cannot be read is left out, and stops nothing.
"""

import re
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from PIL import Image

from sma._utils.arrays import checked_inputs, checked_labels, is_tensor
from sma._utils.errors import SMAError, first_line, look_up, plural, require
from sma.data.own import read_records
from sma.data.own.images import image_records, list_images
from sma.data.own.records import as_known, table_records
from sma.data.own.sheet import DECIMAL_MARKS, Sheet, as_text
from sma.encoders.intake import KINDS, Intake, as_array
from sma.encoders.layout import Layout, Records, plain_name
from sma.encoders.pictures import as_pixels, image_side
from sma.memory.backend import Backend
from sma.memory.classifier import Classifier
from sma.private.splitting import ReleaseOptions, Split, as_list, frame_columns, split_file
from sma.storage.state import Array, Label

T = TypeVar("T")
# Inputs [n], which are `Records` or an array of texts or numbers, their labels, and any layout.
Parsed = tuple[Any, list[Any], Layout | None]

_UNDECODED = re.compile("[\udc80-\udcff]")


class Rows(NamedTuple):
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
    options: ReleaseOptions,
    say: Callable[[str], None],
) -> tuple[Intake, Rows]:
    """From the arguments of `export`. The intake has the encoder and the columns' names alone."""
    held = {str(each.name): (each.engine, each.intake) for each in source.kinds}
    choices = " or ".join(f"--kind {name}" for name in held)
    require(kind or len(held) < 2, f"A release has one kind of input: give {choices} (or kind=).")
    if kind is not None:
        look_up("kind", kind, held or KINDS)
    engine, intake = held[kind or next(iter(held))] if held else (None, source.place(kind)[1])
    require(
        not (engine and engine.model.trains_encoder),
        "This memory trains its own encoder, whose weights come from its rows, so it has no "
        "private release: make one with sma.network=none, or with a frozen encoder.",
    )
    public = engine.vocabulary.labels if engine else []
    if labels is not None:
        require(_is_batch(labels), "Give labels as a list.")
        public = checked_labels(labels, len(labels))  # Even the memory's spelling could tell.
    require(public, "A release needs a list of labels, and there are none.")
    # Sorted, since their order of arrival would tell of the first rows.
    public = [label for _, label in sorted({str(label): label for label in public}.items())]

    shape = engine.shape if engine else None
    if rows is None:
        inputs, given, layout = _held(engine, intake)
    elif isinstance(rows, str | Path):
        inputs, given, layout = _Reader(intake, kind, options).path(Path(rows).expanduser())
    else:
        raw_shape = shape if intake.kind in ("auto", "identity") else None
        inputs, given, layout = _Reader(intake, kind, options, raw_shape).pair(rows)

    numbers = _numbers_of(given, public)
    inputs, numbers = inputs[numbers >= 0], numbers[numbers >= 0]
    require(len(numbers), "No row has a label that is on the list of labels.")
    if strays := len(given) - len(numbers):
        say(f"Left out {plural(strays, 'row')} with a label that is not on the list.")
    intake = _bare(intake, layout, inputs)
    if ranges is not None:
        numeric = intake.kind == "identity"
        if layout:
            numeric = bool(layout.numbers or layout.vectors or layout.dates or layout.codes)
        require(numeric, "Ranges are for columns of numbers, and this memory has none.")
        if isinstance(ranges, str | Path):
            path = Path(ranges).expanduser()
            ranges = read_records(path, options, say, layout=layout, labelled=False).numbers
        else:
            ranges = checked_inputs(ranges, None, precise=True)
        ranges = np.asarray(ranges, dtype=np.float64)
        features: Any = inputs.numbers if isinstance(inputs, Records) else inputs
        fits = ranges.ndim == 2 and len(ranges) > 1 and ranges.shape[1:] == np.shape(features)[1:]
        require(fits, "Ranges are two or more rows with the memory's columns.")
    shape = None if options.declares_columns else shape  # They need not be the memory's.
    return intake, Rows(inputs, numbers, public, shape, ranges)


def _numbers_of(given: list[Any], public: list[Label]) -> Array:
    """Each label's place in the `public` list, or -1."""
    places = {label: place for place, label in enumerate(public)}
    # As a file's label is read, so that 7.0 is 7 however the other rows have typed its column.
    names = [
        label if isinstance(label, str) and label in places else as_text(label).replace("\xa0", " ")
        for label in given
    ]
    known = as_known(np.array(names, dtype=object), public)
    return np.array([places.get(label, -1) for label in known], dtype=int)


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


def _held(engine: Classifier | None, intake: Intake) -> Parsed:
    """Texts are kept as they were given. Vectors are not: their codes depend on the other rows."""
    layout = intake.file_layout
    needs = "so a private release needs the rows themselves: give their file as --rows (or rows=)."
    if engine is None or not (layout and layout.embeds_texts and not layout.width):
        raise SMAError(f"This memory keeps its rows in codes that depend on each other, {needs}")
    bank = engine.bank
    rows = np.flatnonzero(bank["label"])
    # Forgetting, re-teaching and any rule may let one row decide which others go.
    whole = len(bank) == bank.last_id and not engine.evictions and not bank["aside"].any()
    require(whole, f"This memory has forgotten, replaced or erased some rows, {needs}")
    # A merge can bring concepts without their episodes.
    seen = engine.graph.nodes["count"][engine.graph.labelled_rows].sum()
    require(0 < len(rows) >= seen, f"This memory does not hold all that it has learned, {needs}")
    texts = np.array(bank.texts(rows), dtype=object)
    labels = engine.vocabulary.decode(bank["label"][rows] - 1).tolist()
    return texts, labels, Layout(texts=layout.texts) if intake.layout else None


@dataclass
class _Reader:
    """Reads rows by what is public. `shape` is that of an input of numbers, if it is known."""

    intake: Intake
    kind: str | None
    options: ReleaseOptions
    shape: tuple[int, ...] | None = None

    def path(self, path: Path) -> Parsed:
        require(path.exists(), f"{path} does not exist.")
        if path.is_dir():
            layout, sheet = self._image_layout(), list_images(path)
            records = image_records(sheet, layout, None, strict=False)
            faults = zip(sheet.rows, np.asarray(records.faults), strict=True)
            _each(path, faults, lambda fault: require(not fault, fault))  # To tell the user.
            readable = ~records.blank
            return records[readable], list(compress(sheet.columns["label"], readable)), layout
        intake, (layout, names) = self.intake, self._table_layout()
        label = plain_name(self.options.label or (intake.layout and intake.layout.label) or "label")
        require(label not in names.values(), f"The label {label!r} cannot be an input too.")
        widths = {names[column]: width for column, width in layout.vectors.items()}
        wanted = [*(names[column] for column in _used(layout).columns), label]
        split = split_file(path, wanted, replace(self.options, vectors=widths))
        records, labels, _ = self._table(path, split, layout)
        if intake.fingerprint and not intake.layout and layout.width and not layout.is_mixed:
            # The memory began with arrays, and its release must merge with it.
            return self._inputs(records.numbers, labels)
        return records, labels, layout

    def pair(self, rows: Any) -> Parsed:
        paired = isinstance(rows, tuple | list) and len(rows) == 2 and all(map(_is_batch, rows))
        require(paired, "Give rows as a file, or as (inputs, labels).")
        intake, inputs, labels = self.intake, rows[0], as_list(rows[1])
        counts = f"There are {len(inputs)} inputs but {len(labels)} labels."
        require(len(inputs) == len(labels), counts)
        keys = getattr(inputs, "column_names", getattr(inputs, "columns", ()))
        # A memory that began with arrays knows no names, and takes a frame as an array.
        named = intake.file_layout if intake.fingerprint else any(isinstance(k, str) for k in keys)
        if hasattr(inputs, "columns") and (named or self.options.declares_columns):
            layout, names = self._table_layout()
            columns = frame_columns(inputs, [names[column] for column in _used(layout).columns])
            split = enumerate(zip(*columns, labels, strict=True)), list
            return self._table(Path("The data frame"), split, layout)
        if intake.layout and intake.layout.width:
            raise SMAError("This memory has learned named columns: give a file, or a data frame.")
        is_array = len(getattr(inputs, "shape", ())) > 1
        return self._inputs(as_array(inputs) if is_array else as_list(inputs), labels)

    def _table(self, source: Path, split: Split, layout: Layout) -> Parsed:
        """The rows' cells are those of the layout's used columns, and then the label."""
        (rows, parse), used = split, _used(layout)

        def read(row: Any) -> tuple[Any, Any, Any]:
            *cells, label = parse(row)
            undecoded = any(_UNDECODED.search(x) for x in (*cells, label) if isinstance(x, str))
            require(not undecoded, "it is in another encoding, which data.encoding= names")
            columns: Any = {name: [cell] for name, cell in zip(used.columns, cells, strict=True)}
            # In a sheet of its own, what is worked out from a column is worked out from this row.
            sheet = Sheet(source, columns, np.ones(1, dtype=int))
            records = table_records(sheet, used, DECIMAL_MARKS[self.options.decimal or "point"])
            if sheet.warnings:
                raise SMAError(sheet.warnings[0])
            require(not records.blank[0], "it has no input")
            if records.numbers is not None:
                checked_inputs(np.nan_to_num(records.numbers), None, precise=True)
            text = None if records.texts is None else _checked_text(records.texts[0])
            return text, records.numbers, label

        texts, blocks, labels = zip(*_each(source, rows, read), strict=True)
        words = np.array(texts, dtype=object) if used.texts else None
        numbers = np.vstack(blocks, dtype=np.float64) if used.width else None
        return Records(layout, np.arange(len(labels)), words, numbers), list(labels), layout

    def _inputs(self, inputs: Any, labels: list[Any]) -> Parsed:
        """A list of texts, pictures or rows of numbers, or an array."""
        form, known = self._form(inputs), self.intake.layout
        layout = Layout(texts=known.texts) if known else None
        if form == "pictures" or (known and form == "arrays"):
            layout = self._image_layout()
        as_bytes = getattr(inputs, "dtype", None) == np.uint8

        def read(pair: tuple[Any, Any]) -> tuple[Any, Any]:
            given, label = pair
            if form == "texts":
                return _checked_text(given), label
            if layout and form == "pictures":
                require(isinstance(given, Image.Image), "it is no image")
                return as_pixels(given, layout.image_side, layout.greys), label
            (row,) = checked_inputs(np.array([np.asarray(given)], np.float64), self.shape, True)
            if self.intake.kind == "image" and not as_bytes:
                require(row.min() >= 0 and row.max() <= 1, "its pixels are not from 0 to 1")
            return given if as_bytes else row, label

        pairs = enumerate(zip(inputs, labels, strict=True))
        rows, kept_labels = zip(*_each("The list of inputs", pairs, read), strict=True)
        alike = form != "arrays" or len(set(map(np.shape, rows))) == 1
        require(alike, "The inputs differ in shape: give them as one array.")
        kept: Any = np.array(rows, dtype=object if form == "texts" else None)
        if layout and form == "pictures":
            kept = Records(layout, np.arange(len(kept)), images=kept)
        return kept, list(kept_labels), layout

    def _form(self, inputs: Any) -> str:
        """`texts`, `pictures` or `arrays`. Where the arguments leave it open, all must agree."""
        encoder, forms = self.intake.kind, set()
        if isinstance(inputs, np.ndarray):
            return "arrays"
        if self._takes_texts() or self.kind == "numbers":
            return "texts" if self._takes_texts() else "arrays"
        for row in inputs:
            if isinstance(row, str) and encoder in ("auto", "own"):
                forms.add("texts")
            elif isinstance(row, Image.Image) and encoder == "image":
                forms.add("pictures")
            elif isinstance(row, list | tuple | np.ndarray) or is_tensor(row):
                forms.add("arrays")
        mixed = " and ".join(sorted(forms))
        require(len(forms) < 2, f"The inputs mix {mixed}: give one sort, or kind=.")
        return mixed or "arrays"

    def _takes_texts(self) -> bool:
        return self.kind == "text" or self.intake.kind in ("text", "hashing")

    def _image_layout(self) -> Layout:
        """Without `white`, each deep image has the range of its type."""
        known, white = self.intake.file_layout, self.options.white
        require(not known or known.image_side, "These rows are images, unlike the data learned.")
        greys = {"integers": [0, white], "floats": [0, white]} if white else None
        side = known.image_side if known else image_side(self.intake.name)
        return Layout(image_side=side, greys=greys)

    def _table_layout(self) -> tuple[Layout, dict[str, str]]:
        """The release's columns, and the name that each has in the rows."""
        known, options = self.intake.file_layout, self.options
        require(not known or not known.image_side, "The data learned were images, unlike these.")
        chosen = [plain_name(name) for name in options.columns or []]
        if options.declares_columns:
            kinds = options.texts, options.numbers, options.categories
            texts, numbers, categories = (list(map(plain_name, names)) for names in kinds)
            widths = {plain_name(name): width for name, width in options.vectors.items()}
            layout = Layout(texts, numbers, categories, widths, day_first=options.day_first)
            once = len(set(layout.columns)) == len(layout.columns) and not chosen
            require(once, "Name each column once, by its kind, without data.columns.")
        elif known:
            mark = "A release takes no decimal mark from rows: give data.decimal=comma or point."
            require(options.decimal or known.decimal != ",", mark)
            order = "A release guesses no order of dates: give data.day_first=true or false."
            require(options.day_first is not None or known.day_first is None, order)
            # Field by field, so that nothing comes along but the columns' names, kinds and widths.
            public = "texts", "numbers", "categories", "vectors", "dates", "codes", "as_spelt"
            layout = Layout(**{n: getattr(known, n) for n in public}, day_first=options.day_first)
        elif self._takes_texts():
            layout = Layout(texts=chosen or ["text"])
        else:
            require(
                chosen and (self.kind == "numbers" or self.intake.kind == "identity"),
                "A release may not learn its columns from the rows: name them with data.texts=, "
                "data.numbers=, data.categories= or data.vectors= (or with ReleaseOptions).",
            )
            layout = Layout(numbers=chosen)
        columns = layout.columns
        names = chosen if chosen and set(chosen) != set(columns) else columns
        wanted = f"data.columns must name the columns for {', '.join(columns)}."
        require(len(names) == len(columns), wanted)
        return layout, dict(zip(columns, names, strict=True))


def _is_batch(given: object) -> bool:
    return hasattr(given, "__len__") and not isinstance(given, str)


def _used(layout: Layout) -> Layout:
    """Texts beside vectors are no input."""
    return layout if layout.embeds_texts else replace(layout, texts=[])


def _each(source: object, rows: Iterable[tuple[Any, Any]], read: Callable[[Any], T]) -> list[T]:
    """What `read` makes of each numbered row that it can read. The user is told of the others."""
    kept, faults = [], []
    for number, row in rows:
        try:
            kept.append(read(row))
        except (ValueError, TypeError, LookupError, ArithmeticError, RecursionError) as error:
            cause = first_line(SMAError(str(error).rpartition(", row 1: ")[2]))
            faults.append(f"row {number}: {cause}")
    first = f", such as {faults[0]}" if faults else ""
    hint = " A release guesses no data.decimal=." * ("finite number" in first)
    require(kept, f"{source} has no row that can be read{first}.{hint}")
    if faults:
        count = plural(len(faults), "row")
        warnings.warn(f"{source}: left out {count} that cannot be read{first}.{hint}", stacklevel=1)
    return kept


def _checked_text(text: Any) -> str:
    require(isinstance(text, str), "it is no text")
    text.encode()  # A tokeniser would refuse half a surrogate pair, and its whole batch with it.
    return str(text)
