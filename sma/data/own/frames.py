"""Data frames of pandas, Polars and Arrow, read by their columns' names as files are."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from sma._utils.arrays import checked_inputs
from sma._utils.errors import require
from sma.data.own.records import table_records, with_findings, with_text_encoder
from sma.data.own.roles import fill_absent, infer_layout, is_prose, is_row_id, listed
from sma.data.own.sheet import Cells, Sheet, numbered
from sma.encoders.intake import Intake
from sma.encoders.layout import Layout, Records, plain_name
from sma.encoders.scaling import Scaling

_FRAME = Path("The data frame")
_SMALLEST, _LARGEST = 1e-15, 1e15  # Of a column that a memory can take unscaled.


def read_frame(inputs: Any, intakes: Sequence[Intake]) -> Any:
    """A data frame as `Records` for the intake whose columns it has. Anything else as it is."""
    if not (own := _columns(inputs)):
        return inputs
    names = dict(zip(_names(own), own, strict=True))
    intake = max(intakes, key=lambda i: len(names.keys() & (i.file_layout or Layout()).columns))
    layout = intake.file_layout
    unnamed = not any(isinstance(name, str) for name in own)
    if not len(inputs) or intake.kind == "image" or (intake.fingerprint and not layout):
        return inputs  # A memory that began with arrays knows no names.
    if layout and unnamed and not names.keys() & layout.columns:
        return inputs
    sheet = Sheet(_FRAME, {}, np.arange(len(inputs)))
    for name, key in names.items():
        sheet.columns[name] = _cells(column := inputs[key])
        if _is_categorical(column):
            sheet.categories.append(name)
    first = layout is None
    if layout:
        _check_names(sheet, layout)
    else:
        layout = _first_layout(sheet, intake)
    if layout.raw:
        records = _raw_records(sheet, layout, precise=intake.kind != "own")
    else:
        present = replace(layout, texts=[name for name in layout.texts if name in names])
        records = table_records(sheet, present, None)
        layout = with_findings(layout, layout, sheet, first)
        if first and intake.kind == "auto":
            layout = with_text_encoder(layout, records)
        records = replace(records, layout=layout, file=str(_FRAME))
    for warning in sheet.warnings:
        warnings.warn(f"{_FRAME}: {warning}.", stacklevel=2)
    return records


def is_frame(inputs: Any) -> bool:
    return bool(_columns(inputs))


def _raw_records(sheet: Sheet, layout: Layout, precise: bool) -> Records:
    """The numbers as their array would have them, but with NaN for a gap."""
    columns = [sheet.columns[name] for name in layout.numbers]
    if all(isinstance(cells, np.ndarray) for cells in columns):
        numbers = np.column_stack(columns)
    else:
        numbers = np.asarray(table_records(sheet, layout, None).numbers)
    gaps = np.isnan(numbers)
    numbers = checked_inputs(np.where(gaps, False, numbers), None, precise)
    numbers[gaps] = np.nan
    if not layout.typical and not gaps.all(axis=0).any():
        layout = replace(layout, typical=Scaling.of(numbers).centres)
    return Records(layout, sheet.rows, None, numbers)


def _columns(inputs: Any) -> list[Any]:
    framed = hasattr(inputs, "columns") and hasattr(inputs, "shape")
    return list(getattr(inputs, "column_names", inputs.columns)) if framed else []


def _is_categorical(column: Any) -> bool:
    kind = column.dtype if hasattr(column, "dtype") else column.type
    return str(kind).lower().startswith(("categor", "enum", "dictionary"))


def _names(own: list[Any]) -> list[str]:
    """Plain, but for those that would then be the same."""
    exact = [numbered(name) if isinstance(name, int | np.integer) else str(name) for name in own]
    twice = sorted({name for name in exact if exact.count(name) > 1} if _repeats(exact) else [])
    require(not twice, f"{_FRAME} has several columns called {listed(twice)}.")
    plain = list(map(plain_name, exact))
    if _repeats(plain):
        return [a if plain.count(a) == 1 else b for a, b in zip(plain, exact, strict=True)]
    return plain


def _repeats(names: list[Any]) -> bool:
    return len(set(names)) < len(names)


def _cells(column: Any) -> Cells:
    if (array := np.asarray(column)).dtype.kind in "biuf":
        return array
    gaps = np.asarray(column.isna() if hasattr(column, "isna") else column.is_null())
    return [None if gap else cell for cell, gap in zip(array, gaps, strict=True)]


def _check_names(sheet: Sheet, layout: Layout) -> None:
    """Any other column of the first file may come along, such as its label."""
    fill_absent(sheet, layout.optional)
    needed = layout.columns if layout.embeds_texts else replace(layout, texts=[]).columns
    known = {*layout.order, *layout.columns} if layout.order else sheet.columns.keys()
    faults = {
        "lacks the columns": [name for name in needed if name not in sheet.columns],
        "has the unknown columns": [name for name in sheet.columns if name not in known],
    }
    found = " and ".join(f"{fault} {listed(names)}" for fault, names in faults.items() if names)
    require(not found, f"{_FRAME} {found}.")


def _is_plain(cells: Cells) -> bool:
    """Whether it has numbers, and a memory can take them as they are."""
    if not isinstance(cells, np.ndarray):
        return False
    size = np.fmax.reduce(np.abs(cells.astype(np.float64)))
    return bool(size == 0 or _SMALLEST < size < _LARGEST)


def _first_layout(sheet: Sheet, intake: Intake) -> Layout:
    """Numbers alone are learned as an array would be. Else all but the rows' ids are inputs."""
    names = list(sheet.columns)
    if not sheet.categories and all(map(_is_plain, sheet.columns.values())):
        return Layout(numbers=names, order=names, raw=True)
    layout = infer_layout(sheet, [name for name in names if not is_row_id(sheet, name)], set())
    doubtful = [name for name in layout.texts if not is_prose(sheet, name)]
    if doubtful and len(names) > 1 and intake.kind == "auto":
        advice = "give any that are categories the type `category`"
        warnings.warn(
            f"The columns {listed(doubtful)} are taken for texts: {advice}.", stacklevel=2
        )
    return replace(layout, order=names)
