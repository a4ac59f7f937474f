"""From a user's file, folder or data frame to `Records`."""

import re
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from sma._utils.arrays import checked_inputs
from sma._utils.errors import require
from sma.data.own import cells, roles
from sma.data.own.formats import read_sheet
from sma.data.own.images import image_records, is_image, list_images
from sma.data.own.sheet import DECIMAL_MARKS, Cells, FileOptions, Sheet, as_text, listed, numbered
from sma.encoders.intake import Intake
from sma.encoders.layout import MOST_VALUES, Layout, Records, plain_name
from sma.encoders.pictures import image_side
from sma.encoders.pretrained import text_encoder_for
from sma.encoders.scaling import Scaling
from sma.storage.state import Array, Label

_FRAME = Path("The data frame")
_SMALLEST, _LARGEST = 1e-15, 1e15  # Of a column that a memory can take unscaled.
_TOO_MANY_WORDS = 10  # In a column of numbers that has no number.
_MOST_REMEMBERED = 1000  # Values of one column.


def read_records(
    path: Path,
    options: FileOptions,
    say: Callable[[str], None],
    *,
    layout: Layout | None = None,
    labelled: bool = True,
    encoder: str = "auto",
    unlabelled: bool = False,
    known: Sequence[Label] = (),
) -> Records:
    """Read a table, or a folder of images, as the commands do.

    Args:
        path: A table in one of the formats that SMA reads, an image, or a folder of images.
        options: The columns, encoding and decimal mark, where they should not be guessed.
        say: A function such as `print`. It is told which columns were used, and which rows were
            left out.
        layout: The `layout` of records read earlier, to read this file in the same way.
        labelled: Whether to read labels. If so, rows with no label or no input are left out. If
            not, such rows stay, and `blank` in the result marks those with no input.
            An image that cannot be read is among them, and `faults` says why.
        encoder: The name of the encoder, which decides the size to which images are scaled. With
            `auto`, the layout's `encoder` suits the language of the texts.
        unlabelled: Whether rows with no label stay too, with an empty one.
        known: The labels learned so far. `say` is told of new ones that are spelt nearly alike.

    Returns:
        The records. They have `texts`, `numbers` or `images`, with their `labels` and `tasks`,
        their `rows` in the file, and the `layout` that was used.
    """
    require(path.exists(), f"{path} does not exist.")
    earlier, pictures = layout or Layout(), path.is_dir() or is_image(path)
    unlike = f"{path} {'holds images' if pictures else 'is no image'}, unlike the data learned."
    require(not layout or pictures == bool(layout.image_side), unlike)
    if pictures:
        sheet, options = list_images(path), FileOptions(white=options.white)
    else:
        named = [options.label, options.task, earlier.label, *(options.columns or earlier.columns)]
        sheet = read_sheet(path, {plain_name(n) for n in named if n}, options, earlier.headed)
        sheet.options = options
        if layout and sheet.delimiter and not sheet.headed and not options.columns:
            roles.name_by_place(sheet, layout, labelled and not unlabelled)

    label = task = labels = tasks = None
    if labelled:
        label = roles.label_column(sheet, options.label, earlier.label, not unlabelled)
        task = roles.find_column(sheet, "task", options.task, earlier.task or "", roles.TASKS)
        task = None if task == label else task
        labels, tasks = _labels_and_tasks(sheet, label, task, unlabelled)
    if pictures:
        layout = layout or Layout(image_side=image_side(encoder), greys={})
        records = image_records(sheet, layout, options.white, strict=labelled)
    else:
        records = _table_as_records(sheet, layout, label, task, encoder == "auto")

    records = replace(records, labels=labels, tasks=tasks, file=path.name)
    if labelled and (blank := records.blank).any():
        sheet.note("dropped", records.rows[blank], "with no input")
        records = records[~blank]
    if labelled:
        require(len(records), f"{path} has no row with both an input and a label.")
        sheet.notes += label_notes(map(str, as_known(np.asarray(records.labels), known)), known)
    if records.numbers is not None:
        numeric = records.numbers[:, records.layout.of_kind("numbers", "vector")]
        gaps = np.isnan(numeric).any(axis=1) & ~records.blank
        sheet.note("typical values fill the gaps in", records.rows[gaps], "of numbers")
    for note in sheet.notes:
        say(f"{path}: {note}.")
    return records


def _labels_and_tasks(
    sheet: Sheet, label: str | None, task: str | None, unlabelled: bool
) -> tuple[Array, Array | None]:
    """Rows with no label are dropped from the sheet, unless they may stay `unlabelled`."""
    labels = sheet.names(label) if label else np.full(len(sheet.rows), "", dtype=object)
    # Lists, as Python or JSON prints them. Intervals such as `[0, 10]` are labels like any other.
    distinct = set(labels.tolist()) - {""}
    if all(re.fullmatch(r"(?s)\[.*\]|\(.*\)|\{.*\}", name) for name in distinct):
        quoted = any(name[1] in "'\"" for name in distinct)
        if quoted or len({name.count(",") for name in distinct}) > 1:
            longest = np.argmax([len(name) for name in labels])
            raise sheet.error(longest, f"{label!r} holds several values, where one is needed")
    if not unlabelled:
        require(distinct, f"{sheet.path} has no row with a label.")
        sheet.drop(labels == "", "with no label")
        labels = labels[labels != ""]
    tasks = sheet.names(task) if task else None
    if tasks is not None and "" in tasks:
        raise sheet.error((tasks == "").argmax(), f"there is no task under {task!r}")
    return labels, tasks


def _table_as_records(
    sheet: Sheet, earlier: Layout | None, label: str | None, task: str | None, auto: bool
) -> Records:
    """By the `earlier` layout, or else by its own, which may choose an `auto` encoder."""
    chosen, taken = sheet.options.columns, {label, task}
    layout = earlier or replace(roles.infer_layout(sheet, chosen, taken), label=label, task=task)
    if earlier:
        roles.rename_columns(sheet, layout, chosen, taken)
        for name in roles.absent_columns(sheet, layout):
            roles.find_column(sheet, "columns", name)  # Its error lists the sheet's columns.
    columns = {"label": [label] if label else [], "task": [task] if task else []}
    columns["text"] = [name for name in layout.texts if name in sheet.columns]
    for kind in ("numbers", "categories", "vectors", "dates", "codes"):
        columns[kind] = getattr(layout, kind)
    used = {*layout.columns, *taken}
    columns["unused"] = [name for name in sheet.columns if name not in used]
    sheet.notes.append("; ".join(f"{role} {listed(x)}" for role, x in columns.items() if x))
    records = table_records(sheet, layout, DECIMAL_MARKS.get(sheet.options.decimal or ""))
    return _with_findings(records, sheet, choose_encoder=auto and not earlier)


def table_records(sheet: Sheet, layout: Layout, decimal: str | None) -> Records:
    """The joined texts [n] and the features [n, width] of the layout's columns."""
    parts = [sheet.texts(name) for name in layout.texts if name in sheet.columns]
    joined = ["\n".join(filter(None, row)) for row in zip(*parts, strict=True)]
    for name in layout.numbers if layout.scaling or layout.raw else []:
        # The first rows had only numbers here, so the memory has no place for a word.
        words = cells.words_among(sheet.columns[name])
        if 0 < len(words) < max(len(sheet.rows), _TOO_MANY_WORDS):
            sheet.warn_of_values(name, words, "no numbers, and are taken for gaps")
            column = sheet.columns[name] = list(sheet.columns[name])
            for row in words:
                column[row] = None
    blocks = []
    if layout.numbers:
        blocks.append(cells.number_features(sheet, layout.numbers, decimal, layout.decimal))
    blocks += [cells.category_features(sheet.texts(n), layout.as_spelt) for n in layout.categories]
    blocks += [cells.vectors(sheet, name, width) for name, width in layout.vectors.items()]
    blocks += [cells.date_features(sheet, name, layout.day_first) for name in layout.dates]
    marks = decimal or (",." if (sheet.decimal or layout.decimal) == "," else ".,")
    blocks += [cells.code_features(sheet.columns[name], marks) for name in layout.codes]
    texts = np.array(joined, dtype=object) if parts else None
    return Records(layout, sheet.rows, texts, np.hstack(blocks) if blocks else None)


def _with_findings(records: Records, sheet: Sheet, choose_encoder: bool) -> Records:
    """With a layout that knows what the sheet has shown. The user is told of new values."""
    layout, seen, usual = records.layout, {}, {}
    for name, earlier in layout.seen.items():
        values = [as_text(cell) for cell in sheet.columns[name]]
        # A digest has only 16 bits, so it keeps no value.
        digests = {v: int.from_bytes(cells.digest(cells.plain_value(v), 2)) for v in {*values} if v}
        if earlier:
            unseen = set(digests.values()).difference(earlier)
            rows = [row for row, value in enumerate(values) if digests.get(value) in unseen]
            sheet.warn_of_values(name, rows, "unlike any value learned so far")
        if len(every := {*earlier, *digests.values()}) <= _MOST_REMEMBERED:
            seen[name] = sorted(every)
    for name in layout.categories:
        counts = Counter[str]()
        for value, count in Counter(map(as_text, sheet.columns[name])).items():
            counts[value.casefold() if layout.as_spelt else cells.plain_value(value)] += count
        # A value that comes only once would tell of its row, and of no rule.
        usual[name] = [value for value, n in counts.most_common(MOST_VALUES) if n > 1 and value]
    if choose_encoder and records.texts is not None and layout.embeds_texts:
        layout = replace(layout, text_encoder=text_encoder_for(records.texts))
    day_first = sheet.day_first if layout.day_first is None else layout.day_first
    decimal = layout.decimal or sheet.decimal
    layout = replace(layout, seen=seen, values=usual, day_first=day_first, decimal=decimal)
    return replace(records, layout=layout)


def is_frame(inputs: Any) -> bool:
    return hasattr(inputs, "shape") and len(getattr(inputs, "columns", ())) > 0


def read_frame(inputs: Any, intakes: Sequence[Intake]) -> Any:
    """A pandas, Polars or Arrow table as `Records`, for the intake whose columns it has.

    Anything else is given back as it is, and so is a frame for a memory that knows no names.
    """
    if not is_frame(inputs):
        return inputs
    keys = _frame_keys(inputs)
    intake = max(intakes, key=lambda i: len(keys.keys() & (i.file_layout or Layout()).columns))
    earlier = intake.file_layout
    named = any(isinstance(key, str) for key in keys.values())
    by_place = not (named or keys.keys() & earlier.columns) if earlier else intake.fingerprint
    if by_place or not len(inputs) or intake.kind == "image":
        return inputs
    sheet = Sheet(_FRAME, {}, np.arange(len(inputs)))
    for name, key in keys.items():
        sheet.columns[name] = _frame_cells(column := inputs[key])
        kind = str(column.dtype if hasattr(column, "dtype") else column.type)
        if kind.lower().startswith(("categor", "enum", "dictionary")):
            sheet.categories.append(name)
    if earlier:  # Any other column of the first file may come along, such as its label.
        lacking, allowed = roles.absent_columns(sheet, earlier), {*earlier.order, *earlier.columns}
        unknown = [name for name in keys if earlier.order and name not in allowed]
        faults = {"lacks the columns": lacking, "has the unknown columns": unknown}
        causes = " and ".join(f"{fault} {listed(x)}" for fault, x in faults.items() if x)
        require(not causes, f"{_FRAME} {causes}.")
    layout = earlier or _frame_layout(sheet, intake)
    if layout.raw:
        records = _raw_records(sheet, layout, precise=intake.kind != "own")
    else:
        records = replace(table_records(sheet, layout, None), file=str(_FRAME))
        records = _with_findings(records, sheet, not earlier and intake.kind == "auto")
    for warning in sheet.warnings:
        warnings.warn(f"{_FRAME}: {warning}.", stacklevel=2)
    return records


def _frame_keys(frame: Any) -> dict[str, Any]:
    """Its columns' keys by their names, which are plain unless they would then be the same."""
    keys = list(getattr(frame, "column_names", frame.columns))
    exact = [numbered(key) if isinstance(key, int | np.integer) else str(key) for key in keys]
    twice = [name for name, count in Counter(exact).items() if count > 1]
    require(not twice, f"{_FRAME} has several columns called {listed(twice)}.")
    plain = list(map(plain_name, exact))
    counts = Counter(plain)
    names = (a if counts[a] == 1 else b for a, b in zip(plain, exact, strict=True))
    return dict(zip(names, keys, strict=True))


def _frame_cells(column: Any) -> Cells:
    array = np.asarray(column)
    if cells.is_numeric(array):
        return array
    gaps = np.asarray(column.isna() if hasattr(column, "isna") else column.is_null())
    return [None if gap else cell for cell, gap in zip(array, gaps, strict=True)]


def _frame_layout(sheet: Sheet, intake: Intake) -> Layout:
    """Numbers alone are learned as an array would be. Else all but the rows' ids are inputs."""
    names, columns = list(sheet.columns), sheet.columns.values()
    if not sheet.categories and all(map(cells.is_numeric, columns)):
        sizes = (np.fmax.reduce(np.abs(cells.numbers_in(column))) for column in columns)
        if all(size == 0 or _SMALLEST < size < _LARGEST for size in sizes):
            return Layout(numbers=names, order=names, raw=True)
    inputs = [name for name in names if not roles.is_row_id(name, sheet.columns[name])]
    layout = roles.infer_layout(sheet, inputs, set())
    doubtful = [name for name in layout.texts if not roles.is_prose(sheet.columns[name])]
    if doubtful and len(names) > 1 and intake.kind == "auto":
        advice = "give any that are categories the type `category`"
        sheet.warn(f"the columns {listed(doubtful)} are taken for texts; {advice}")
    return layout


def _raw_records(sheet: Sheet, layout: Layout, precise: bool) -> Records:
    """The numbers as their array would have them, but with NaN for a gap."""
    columns = [sheet.columns[name] for name in layout.numbers]
    if all(map(cells.is_numeric, columns)):
        numbers = np.column_stack(columns)
    else:
        numbers = np.asarray(table_records(sheet, layout, None).numbers)
    gaps = np.isnan(numbers)
    numbers = checked_inputs(np.where(gaps, False, numbers), None, precise)
    numbers[gaps] = np.nan
    if not layout.typical and not gaps.all(axis=0).any():
        layout = replace(layout, typical=Scaling.of(numbers).centres)
    return Records(layout, sheet.rows, None, numbers)


def read_descriptions(
    path: Path, options: FileOptions, say: Callable[[str], None]
) -> tuple[dict[str, str], dict[str, str]]:
    """Each label's description, and its parent, from a table with a row for each label."""
    require(path.is_file(), f"{path} is not a file.")
    labels = "label", "class category intent", "name"
    texts = "description", "text", "definition meaning title"
    parents = "parent", "parents parent_label"
    sheet = read_sheet(path, " ".join(labels + texts + parents).split(), options)
    label = roles.find_column(sheet, "label", options.label, *labels)
    text = roles.find_column(sheet, "columns", next(iter(options.columns or []), None), *texts)
    parent = roles.find_column(sheet, "parent", None, *parents)
    usage = "the columns label and description, and perhaps parent"
    require(label and (text or parent) and len(sheet.rows), f"{path} must have {usage}.")
    blank = [""] * len(sheet.rows)
    columns = sheet.texts(text) if text else blank, sheet.names(parent) if parent else blank
    rows: dict[str, list[str]] = {}
    for row, (name, *said) in enumerate(zip(sheet.names(str(label)), *columns, strict=True)):
        if not name or not any(said):
            fault = f"the description of {name!r} is empty" if name else "there is no label"
            raise sheet.error(row, fault)
        if rows.setdefault(name, said) != said:
            raise sheet.error(row, f"{name!r} has another row that says something else")
    for note in sheet.notes:
        say(f"{path}: {note}.")
    descriptions = {name: description for name, (description, _) in rows.items() if description}
    return descriptions, {name: above for name, (_, above) in rows.items() if above}


def as_known(names: Array, known: Iterable[Label]) -> list[Label]:
    """A file's labels as the `known` ones that they stand for, where there are any.

    Those may be integers. And pandas writes 7 as 7.0 once a column has a gap.
    """
    spellings = {str(label): label for label in known}
    for text, label in list(spellings.items()):
        if whole := re.fullmatch(r"(-?\d+)(\.0)?", text):
            spellings.setdefault(whole[1] if whole[2] else f"{text}.0", label)
    return [spellings.get(name, name) for name in names.tolist()]


def label_notes(labels: Iterable[str], known: Iterable[Label]) -> list[str]:
    """About those of a file's `labels` that are not `known`, and look like others."""
    old = [str(label) for label in known]
    every = dict.fromkeys(filter(None, [*old, *labels]))
    new, notes = every.keys() - set(old), []
    spellings: dict[str, list[str]] = {}
    for label in every:
        spellings.setdefault(cells.plain_value(label.rstrip(".,;:!")), []).append(label)
    if twins := [same for same in spellings.values() if len(same) > 1 and new.intersection(same)]:
        shown = "; ".join(" and ".join(map(repr, same)) for same in twins[:6])
        more = "; ..." * (len(twins) > 6)
        notes.append(f"these labels are spelt nearly alike, but count as different: {shown}{more}")
    for label in sorted(new):
        parts = re.split(r"\s*[,;|]\s*", label)
        if len(parts) > 1 and all(part in every for part in parts):
            return [*notes, f"a row has only one label, so {label!r} is a label of its own"]
    return notes


def in_task_order(tasks: Array) -> list[str]:
    """The distinct tasks: by number if they are numbered, and else as they first appear."""
    names = list(dict.fromkeys(tasks.tolist()))
    stems = {name.rstrip("0123456789.") for name in names}
    is_numbered = len(stems) == 1 and stems.isdisjoint(names)
    natural = sorted(names, key=lambda name: [*map(int, re.findall(r"\d+", name))])
    # Beside 1.9, 1.10 is a version, since no fraction is written so. So is a 1.11 that follows it.
    ends_in_zero = any(re.search(r"\.[1-9]\d*0$", name) for name in names)
    if not (ends_in_zero or (stems == {""} and names == natural)):
        with suppress(ValueError):
            return sorted(names, key=float)
    return natural if is_numbered else names
