"""CSV and TSV, with any usual delimiter, and with titles above the header."""

import csv
import io
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np

from sma.data.own.sheet import Sheet, column_names, counted, plain_name, row_error
from sma.errors import SMAError
from sma.limits import LONGEST_ROW

_ONE_COLUMN = "\x1f"
_DELIMITERS = (_ONE_COLUMN, ",", "\t", ";", "|")
_TITLE_ROWS, _SAMPLE_ROWS = 30, 60
_NUMERIC = re.compile(r"\s*[-+]?[\d.,]*\d[\d.,]*(e[-+]?\d+)?\s*", re.IGNORECASE)


def read_delimited(path: Path, text: str, expected: Collection[str]) -> Sheet:
    """`expected` are names that a header is likely to have."""
    csv.field_size_limit(max(LONGEST_ROW, csv.field_size_limit()))
    delimiter, titles = _find_header(text[: 4 * LONGEST_ROW], expected)
    try:
        parsed = list(_rows(path, text, delimiter, titles))
    except SMAError:
        if delimiter not in ("\t", _ONE_COLUMN):
            raise
        # Most programs that write these do not quote, so a quotation mark is only a character.
        parsed = list(_rows(path, text, delimiter, titles, quoted=False))
    (_, header), *body = parsed
    names = column_names(path, header)
    sheet = Sheet(path, {}, np.array([row for row, _ in body], dtype=int), delimiter=delimiter)
    for row, cells in body:
        if any(cell.strip() for cell in cells[len(names) :]):
            cause = f"it has {len(cells)} cells and the header has {len(names)}"
            raise row_error(path, row, f"{cause}; put quotes around a cell that has {delimiter!r}")
        cells += [""] * (len(names) - len(cells))
    sheet.columns = {name: [cells[n] for _, cells in body] for n, name in enumerate(names)}
    lines = islice(io.StringIO(text, newline=""), titles)
    if above := [row for row, line in enumerate(lines, 1) if re.search(r"\w", line)]:
        sheet.notes.append(f"skipped {counted(above)} above the header")
    if len(names) > 1:
        sheet.drop(np.array([cells == header for _, cells in body], bool), "repeating the header")
    return sheet


def _rows(
    path: Path,
    text: str,
    delimiter: str,
    skipped: int = 0,
    quoted: bool = True,
    strict: bool = True,
) -> Iterator[tuple[int, list[str]]]:
    """The number of the line on which each row starts, and its cells. Blank rows are left out."""
    reader = csv.reader(
        islice(io.StringIO(text, newline=""), skipped, None),
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=strict,
    )
    line = skipped + 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                yield line, cells
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise row_error(
            path, line, f"a quotation mark is unpaired or misplaced ({error})"
        ) from error


def _find_header(text: str, expected: Collection[str]) -> tuple[str, int]:
    """The delimiter, and the number of lines above the header."""
    candidates = []
    for delimiter in _DELIMITERS:
        rows: list[tuple[int, list[str]]] = []
        with suppress(SMAError):
            rows.extend(islice(_rows(Path(), text, delimiter, strict=False), _SAMPLE_ROWS))
        for place, (line, cells) in enumerate(rows[:_TITLE_ROWS]):
            widths = [len(below) for _, below in rows[place + 1 :]]
            merit = (
                sum(plain_name(cell) in expected for cell in cells),
                2 * widths.count(len(cells)) >= max(len(widths), 1),
                len(cells) > 1 and 2 * sum(bool(cell.strip()) for cell in cells) > len(cells),
                not all(map(_NUMERIC.fullmatch, cells)),
                -line,
            )
            candidates.append((merit, -_DELIMITERS.index(delimiter), delimiter, line - 1))
    return max(candidates)[2:] if candidates else (",", 0)
