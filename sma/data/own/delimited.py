"""CSV and TSV, with any usual delimiter, and with titles above the header or no header at all."""

import csv
import io
import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from sma._utils.errors import SMAError
from sma._utils.limits import LONGEST_ROW
from sma.data.own.header import is_header
from sma.data.own.options import FileOptions
from sma.data.own.roles import USUAL_NAMES
from sma.data.own.rows import ONE_COLUMN, Row, read_rows, split_rows
from sma.data.own.sheet import Sheet, column_names, numbered, row_error
from sma.encoders.layout import plain_name

_DELIMITERS = (ONE_COLUMN, "\t", ";", "|", ",")  # In a tie, commas are likeliest within cells.
_TITLE_ROWS, _SAMPLE_ROWS = 30, 60
_NUMERIC = re.compile(r"\s*[-+]?[.,]?\d[\d.,]*(e[-+]?\d+)?\s*", re.IGNORECASE)


def read_delimited(
    path: Path,
    text: str,
    expected: Collection[str],
    options: FileOptions,
    headed: bool,
    delimiters: tuple[str, ...] = _DELIMITERS,
) -> Sheet:
    """`expected` are names that the header is known to have, or should.

    If the rows do not show whether there is a header, `headed` says.
    """
    csv.field_size_limit(max(LONGEST_ROW, csv.field_size_limit()))
    lines = io.StringIO(text, newline="").readlines()
    delimiter, titles, top = _find_header(lines, expected, options.quotes is not False, delimiters)
    sheet = Sheet(path, {}, np.zeros(0, dtype=int), delimiter=delimiter, headed=options.header)
    rows = read_rows(sheet, lines, titles, options.quotes)
    whole = rows
    if top < titles and not sheet.headed:
        with suppress(SMAError):  # Then what is above is a title.
            whole = read_rows(replace(sheet, notes=[]), lines, top, options.quotes)
    if sheet.headed is None:
        known = {*expected, *(USUAL_NAMES if headed else ())}
        for first, *below in (rows, whole):
            if sheet.headed is None:
                sheet.headed = is_header(first.cells, [r.cells for r in below if r.filled], known)
        by_place = any(re.fullmatch(r"column_\d+", name) for name in expected)
        if sheet.headed is None and (by_place or not headed):
            sheet.headed = False
        elif sheet.headed:
            sheet.headed = None
    header = rows[0].cells
    if sheet.headed is False:
        rows, titles = whole, whole[0].start - 1
        if options.header is None:
            sheet.notes.append("read as having no header; if it has one, give data.header=true")
        header = list(map(numbered, range(len(header))))
    else:
        del rows[0]
    above = [row for row, line in enumerate(lines[:titles], 1) if re.search(r"\w", line)]
    sheet.note("skipped", above, "above the table" if sheet.headed is False else "above the header")

    names, body, blank = column_names(path, header), [], []
    for row in rows:
        # That is how an empty cell is written when it is the only one.
        if row.filled or (len(names) == 1 and lines[row.start - 1].strip() == '""'):
            body.append(row)
        elif len(row.cells) > 1:
            blank.append(row.start)
    sheet.note("skipped", blank, "with only empty cells")
    _check_widths(sheet, body, len(names))
    sheet.rows = np.array([row.start for row in body], dtype=int)
    sheet.columns = {name: [row.cells[n] for row in body] for n, name in enumerate(names)}
    if len(names) > 1:
        repeats = np.array([row.cells == header for row in body], dtype=bool)
        sheet.drop(repeats, "repeating the header")
    return sheet


def _check_widths(sheet: Sheet, body: list[Row], width: int) -> None:
    """Refuse a row with too many cells, and fill up one with too few."""
    short, delimiter = [], sheet.delimiter
    for start, _, cells in body:
        if any(cell.strip() for cell in cells[width:]):
            cause = f"it has {len(cells)} cells and the header has {width}"
            advice = f"put quotes around a cell that has {delimiter!r}"
            raise row_error(sheet.path, start, f"{cause}; {advice}")
        if len(cells) < width:
            short.append(start)
            cells += [""] * (width - len(cells))
    sheet.note("the last cells of", short, "are missing, and are taken to be empty")


def _find_header(
    lines: list[str], expected: Collection[str], quoted: bool, delimiters: tuple[str, ...]
) -> tuple[str, int, int]:
    """The delimiter, and how many lines are above the header, and above the first row as wide."""
    best, last_line = [], len(lines)
    for delimiter in delimiters:
        rows: list[Row] = []
        with suppress(SMAError):
            found = split_rows(Path(), lines, delimiter, quoted=quoted, strict=False)
            rows.extend(islice((row for row in found if row.filled), _SAMPLE_ROWS))
        if delimiter == ONE_COLUMN and len(rows) > 1 and _known(rows, 0, expected):
            # A name on its own is the header, unless it is a title right above one.
            last_line = next((r.start for r in rows[1:] if re.search(r"\w", r.cells[0])), last_line)
        candidates = []
        for place, row in enumerate(rows[:_TITLE_ROWS]):
            widths = [len(below.cells) for below in rows[place + 1 :]]
            known = _known(rows, place, expected)
            merit = (
                row.start <= last_line,
                known > 0,
                2 * widths.count(len(row.cells)) >= max(len(widths), 1),
                1 < len(row.cells) < 2 * row.filled,
                known,
            )
            wide = (r for r in rows if len(r.cells) == len(row.cells) and r.filled > 1)
            top = row.start if len(row.cells) > 1 else rows[0].start
            starts = row.start - 1, min(next(wide, row).start, top) - 1
            worded = not all(map(_NUMERIC.fullmatch, row.cells))
            candidates.append((merit, worded, -row.start, starts))
        if candidates:
            merit, _, _, starts = max(candidates)
            best.append((merit, -starts[1], -_DELIMITERS.index(delimiter), delimiter, *starts))
    return max(best)[3:] if best else (",", 0, 0)


def _known(rows: list[Row], place: int, expected: Collection[str]) -> int:
    """How many names a row has. Below one as full as itself, `question` is likelier a label."""
    first = all(above.filled < rows[place].filled for above in rows[:place])
    names = {*expected, "text", "label", *(USUAL_NAMES if first else ())}
    return sum(plain_name(cell) in names for cell in rows[place].cells)
