"""From a user's file or folder to `Records`."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from sma._utils.errors import require
from sma._utils.limits import LONGEST_LABEL, LONGEST_ROW
from sma.data.own.categories import category_features, code_features, seen_values, usual_values
from sma.data.own.dates import date_features
from sma.data.own.formats import read_sheet
from sma.data.own.images import image_records, is_image, list_images
from sma.data.own.labels import label_notes, refuse_lists
from sma.data.own.numbers import numbers, vectors, words_among
from sma.data.own.options import DECIMAL_MARKS, FileOptions
from sma.data.own.roles import infer_layout, label_column, matched, name_by_place, task_column
from sma.data.own.sheet import Sheet, as_text
from sma.encoders.languages import text_encoder_for
from sma.encoders.layout import Layout, Records, plain_name
from sma.encoders.pictures import image_side
from sma.storage.labels import Label
from sma.storage.state import Array

_TOO_MANY_WORDS = 10  # In a column of numbers that has no number.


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

    Raises:
        SMAError: The file is missing, malformed or ambiguous.
    """
    require(path.exists(), f"{path} does not exist.")
    earlier = layout or Layout()
    if pictures := path.is_dir() or is_image(path):
        require(earlier.image_side or not layout, f"{path} holds images, unlike the data learned.")
        sheet, options = list_images(path), FileOptions(white=options.white)
        layout = layout or Layout(image_side=image_side(encoder), greys={})
    else:
        require(not earlier.image_side, f"{path} is no image, unlike the data learned.")
        named = [options.label, options.task, earlier.label, *(options.columns or earlier.columns)]
        expected = {plain_name(name) for name in named if name}
        sheet = read_sheet(path, expected, options, earlier.headed)
        if layout and sheet.delimiter and sheet.headed is False and not options.columns:
            name_by_place(sheet, layout, labelled and not unlabelled)

    label = task = None
    if labelled:
        label = label_column(sheet, options.label, earlier.label, not unlabelled)
        task = task_column(sheet, options.task, earlier.task)
        task = None if task == label else task
    if label and not unlabelled:
        sheet.drop(names_in(sheet, label) == "", "with no label")
        require(len(sheet.rows), f"{path} has no row with a label.")
    first = layout is None
    if layout is None:
        own = infer_layout(sheet, options.columns, {label, task})
        layout = replace(own, label=label, task=task, order=list(sheet.columns))
        layout = replace(layout, headed=sheet.headed is not False)
    else:
        own = layout if pictures else matched(sheet, layout, options.columns, {label, task})
    if pictures:
        records = image_records(sheet, own, options.white, strict=labelled)
        layout = records.layout
    else:
        sheet.notes.append(_summary(sheet, own, label, task))
        records = table_records(sheet, own, DECIMAL_MARKS.get(options.decimal or ""))
        layout = with_findings(layout, own, sheet, first)
        if first and encoder == "auto":
            layout = with_text_encoder(layout, records)
    if labelled:
        records = _with_labels(records, sheet, label, task)
        sheet.notes += label_notes(map(str, as_known(np.asarray(records.labels), known)), known)
    if records.numbers is not None:
        numeric = records.numbers[:, layout.weighing.of_kind("numbers", "vector")]
        gaps = np.isnan(numeric).any(axis=1) & ~records.blank
        sheet.note("typical values fill the gaps in", records.rows[gaps], "of numbers")
    for note in sheet.notes:
        say(f"{path}: {note}.")
    return replace(records, layout=layout, file=path.name)


def _with_labels(records: Records, sheet: Sheet, label: str | None, task: str | None) -> Records:
    tasks = None if task is None else names_in(sheet, task)
    if tasks is not None and "" in tasks:
        raise sheet.error(int((tasks == "").argmax()), f"there is no task under {task!r}")
    labels = names_in(sheet, label) if label else np.full(len(records), "", dtype=object)
    refuse_lists(sheet, str(label), labels)
    records = replace(records, labels=labels, tasks=tasks)
    blank = records.blank
    sheet.note("dropped", records.rows[blank], "with no input")
    require(not blank.all(), f"{sheet.path} has no row with both an input and a label.")
    return records[~blank] if blank.any() else records


def as_known(names: Array, known: Iterable[Label]) -> list[Label]:
    """A file's labels as the `known` ones that they stand for, where there are any.

    Those may be integers. And pandas writes 7 as 7.0 once a column has a gap.
    """
    spellings = {str(label): label for label in known}
    for text, label in list(spellings.items()):
        if whole := re.fullmatch(r"(-?\d+)(\.0)?", text):
            spellings.setdefault(whole[1] if whole[2] else f"{text}.0", label)
    return [spellings.get(name, name) for name in names.tolist()]


def table_records(sheet: Sheet, layout: Layout, decimal: str | None) -> Records:
    """`layout` has the sheet's own names for its columns."""
    parts = zip(*(texts_in(sheet, name, LONGEST_ROW) for name in layout.texts), strict=True)
    texts = np.array(["\n".join(filter(None, row)) for row in parts], dtype=object)
    if layout.scaling or layout.raw:
        for name in layout.numbers:
            _blank_words(sheet, name)
    blocks = [numbers(sheet, layout.numbers, decimal, layout.decimal)] if layout.numbers else []
    for name in layout.categories:
        blocks.append(category_features(texts_in(sheet, name, LONGEST_ROW), layout.as_spelt))
    blocks += [vectors(sheet, name, width) for name, width in layout.vectors.items()]
    blocks += [date_features(sheet, name, layout.day_first) for name in layout.dates]
    marks = decimal or (",." if (sheet.decimal or layout.decimal) == "," else ".,")
    blocks += [code_features(sheet.columns[name], marks) for name in layout.codes]
    return Records(
        layout, sheet.rows, texts if layout.texts else None, np.hstack(blocks) if blocks else None
    )


def _blank_words(sheet: Sheet, name: str) -> None:
    """The first rows had only numbers here, so the memory has no place for a word."""
    cells = sheet.columns[name]
    words = words_among(cells)
    if len(words) and len(words) < max(len(cells), _TOO_MANY_WORDS):
        sheet.note_values(name, words, "no numbers, and are taken for gaps")
        unread = set(words.tolist())
        sheet.columns[name] = [None if row in unread else cell for row, cell in enumerate(cells)]


def with_findings(layout: Layout, matching: Layout, sheet: Sheet, first: bool) -> Layout:
    """With what a sheet has shown, once it has been read by a `matching` layout."""
    seen = {}
    names = [*layout.categories, *layout.codes], [*matching.categories, *matching.codes]
    for name, here in zip(*names, strict=True):
        if name in layout.seen or (first and (name in layout.categories or _recurs(sheet, here))):
            digests = seen_values(sheet, here, layout.seen.get(name))
            if digests is not None:
                seen[name] = digests
    pairs = zip(layout.categories, matching.categories, strict=True)
    values = {name: usual_values(sheet.columns[here], layout.as_spelt) for name, here in pairs}
    day_first = sheet.day_first if layout.day_first is None else layout.day_first
    return replace(
        layout,
        seen=seen,
        values=values,
        day_first=day_first,
        decimal=layout.decimal or sheet.decimal,
    )


def _recurs(sheet: Sheet, name: str) -> bool:
    """Where most values come only once, as tickets do, a new one is no news."""
    values = list(filter(None, map(as_text, sheet.columns[name])))
    return len(set(values)) <= 0.7 * len(values)


def with_text_encoder(layout: Layout, records: Records) -> Layout:
    if records.texts is None or not layout.embeds_texts:
        return layout
    return replace(layout, text_encoder=text_encoder_for(records.texts))


def names_in(sheet: Sheet, column: str) -> Array:
    """Labels or tasks. A space that does not break looks like any other, and must match one."""
    names = texts_in(sheet, column, LONGEST_LABEL)
    return np.array([name.replace("\u00a0", " ") for name in names], dtype=object)


def texts_in(sheet: Sheet, name: str, longest: int) -> Array:
    cells = sheet.columns[name]
    for row, cell in enumerate(cells):
        if isinstance(cell, list | dict | np.ndarray):
            raise sheet.error(row, f"{name!r} holds several values, where one is needed")
        if isinstance(cell, str | bytes) and len(cell) > longest:
            raise sheet.error(row, f"the cell under {name!r} is longer than {longest:,} characters")
    return np.array([as_text(cell) for cell in cells], dtype=object)


def _summary(sheet: Sheet, layout: Layout, label: str | None, task: str | None) -> str:
    used = {*layout.columns, label, task}
    roles: dict[str, Sequence[str | None]] = {
        "label": [label],
        "task": [task],
        "text": layout.texts,
        "numbers": layout.numbers,
        "categories": layout.categories,
        "vectors": list(layout.vectors),
        "dates": layout.dates,
        "codes": layout.codes,
        "unused": [name for name in sheet.columns if name not in used],
    }
    return "; ".join(
        f"{role} {', '.join(map(repr, names[:6]))}"
        + f" and {len(names) - 6:,} more" * (len(names) > 6)
        for role, names in roles.items()
        if any(names)
    )
