"""Tables that may have titles above their header, or no header: CSV, TSV and workbooks."""

import csv
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

import numpy as np
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from sma._utils.errors import SMAError, look_up, require
from sma._utils.limits import LONGEST_ROW
from sma.data.own.cells import is_missing, is_number, mostly, numbers_in
from sma.data.own.roles import USUAL_NAMES
from sma.data.own.sheet import Sheet, as_text, listed, numbered, reading, row_error
from sma.encoders.layout import plain_name

Grid = dict[int, list[str]]  # Each row's cells, by the number of its first line.

_ONE_COLUMN = "\x1f"  # As a delimiter.
_DELIMITERS = _ONE_COLUMN, "\t", ";", "|", ","  # In a tie, commas are likeliest within cells.
_QUOTED_CELL = re.compile(r'(?m)(?:^|(?<=\t)) *"(?:[^"]|"")*+"(?=\t|$)')
_TITLE_ROWS, _SAMPLE_ROWS = 30, 60
_SENTENCE = 4  # Words.
_BY_CHANCE = 7  # So many numbers of a row may rise.


def read_delimited(sheet: Sheet, text: str) -> Sheet:
    """The delimiter is the one under which the table has the most convincing first row."""
    csv.field_size_limit(max(LONGEST_ROW, csv.field_size_limit()))
    lines, starts, quotes = [f"{line}\n" for line in text.split("\n")], {}, sheet.options.quotes
    for delimiter in _DELIMITERS:
        sample: Grid = {}
        with suppress(SMAError):
            rows = _split(sheet.path, lines, delimiter, 1, quotes is not False, strict=False)
            sample.update(islice((row for row in rows if _filled(row[1])), _SAMPLE_ROWS))
        starts[delimiter] = _first_row(sample, sheet.expected)
    sheet.delimiter = max(starts, key=lambda delimiter: starts[delimiter][0])
    top = starts[sheet.delimiter][1]
    titles = [row for row, line in enumerate(lines[: top - 1], 1) if re.search(r"\w", line)]
    return _table(sheet, _grid(sheet, lines, top, quotes), titles)


def worksheets(path: Path, hidden: bool) -> dict[str, list[list[Any]]]:
    """The rows of each, under its name. `hidden` says whether to take the hidden ones too."""
    pages = {}
    with reading(path, "a workbook", CalamineError), path.open("rb") as file:
        book = CalamineWorkbook.from_filelike(file)
        for about in book.sheets_metadata:
            shown = hidden or about.visible == SheetVisibleEnum.Visible
            if shown and about.typ == SheetTypeEnum.WorkSheet:
                page = book.get_sheet_by_name(about.name, load_merged_cells=False)
                pages[about.name] = page.to_python(skip_empty_area=False) if page.height else []
    return pages


def read_workbook(sheet: Sheet) -> Sheet:
    """The worksheet that the options name, or else the visible one with the most rows."""
    path, given, sheet.delimiter = sheet.path, sheet.options.sheet, "\t"
    pages = {name: rows for name, rows in worksheets(path, bool(given)).items() if rows}
    require(pages, f"{path} is empty.")
    name = given or max(pages, key=lambda name: sum(map(any, pages[name])))
    if len(pages) > 1 and not given:
        others = listed(other for other in pages if other != name)
        sheet.notes.append(f"read the sheet {name!r}; for {others}, give data.sheet=")

    # The table is found among the cells as texts, which then get their types back.
    columns = zip(*look_up("sheet", name, pages), strict=True)
    filled = [column for column in columns if any(map(as_text, column))]
    require(filled, f"{path} is empty.")
    rows = ([*map(as_text, row)] for row in zip(*filled, strict=True))
    grid = {number: row for number, row in enumerate(rows, 1) if any(row)}
    top = _first_row(dict(islice(grid.items(), _SAMPLE_ROWS)), sheet.expected)[1]
    titles = [row for row in grid if row < top]
    _table(sheet, dict(islice(grid.items(), len(titles), None)), titles)
    for column, cells in zip(sheet.columns, filled, strict=True):
        sheet.columns[column] = [cells[row - 1] for row in sheet.rows]
    return sheet


def _split(
    path: Path, lines: list[str], delimiter: str, top: int, quoted: bool, strict: bool = True
) -> Iterator[tuple[int, list[str]]]:
    """The rows from line `top` on, each with the number of its first line."""
    dialect: dict[str, Any] = {"delimiter": delimiter, "quotechar": '"' if quoted else None}
    reader = csv.reader(lines[top - 1 :], skipinitialspace=True, strict=strict, **dialect)
    start = top
    try:
        for cells in reader:
            if cells and lines[start - 1].strip(" \n"):
                yield start, cells
            start = top + reader.line_num
    except csv.Error as error:
        cause = f"a quotation mark is unpaired or misplaced ({error})"
        raise row_error(path, start, f"{cause}; if it is text, give data.quotes=false") from error


def _grid(sheet: Sheet, lines: list[str], top: int, quotes: bool | None) -> Grid:
    """Unless `quotes` says, a file with tabs or one column may be unquoted, as most are."""
    delimiter, text = sheet.delimiter, "".join(lines[top - 1 :])
    if quotes is not None or not re.search(f'(?m)(^|[{delimiter}]) *"', text):
        return dict(_split(sheet.path, lines, delimiter, top, quotes is not False))
    may_be_text = delimiter in ("\t", _ONE_COLUMN)
    if not (may_be_text and '"' in _QUOTED_CELL.sub("", text)):
        grid = dict(_split(sheet.path, lines, delimiter, top, True))
        joined = [row for row, cells in grid.items() if _joins_rows(cells, lines, row, delimiter)]
        if not (may_be_text and joined and _are_like_the_rest(grid, lines, joined)):
            doubt = "in which quotation marks join lines that look like rows"
            sheet.note("check", joined, f"{doubt}; if they are, give data.quotes=false")
            return grid
    sheet.notes.append("its quotation marks do not enclose cells, so they are read as text")
    return dict(_split(sheet.path, lines, delimiter, top, False))


def _joins_rows(cells: list[str], lines: list[str], row: int, delimiter: str) -> bool:
    """Whether a row has several lines, each with enough delimiters to be a row."""
    spanned = lines[row - 1 : row + "".join(cells).count("\n")]
    return len(spanned) > 1 and all(x.count(delimiter) == len(cells) - 1 > 0 for x in spanned)


def _are_like_the_rest(grid: Grid, lines: list[str], joined: list[int]) -> bool:
    """Whether no other row of a TSV file is quoted, and both ends of a joined one fit a column."""
    rest = [lines[row - 1] for row in grid.keys() - set(joined)]
    values = {pair for cells in grid.values() for pair in enumerate(cells)}  # Places and cells.
    ends = joined[0], joined[0] + "".join(grid[joined[0]]).count("\n")
    alike = all(values.intersection(enumerate(lines[end - 1][:-1].split("\t"))) for end in ends)
    return len(rest) > 1 and alike and not any('"' in line for line in rest)


def _first_row(sample: Grid, expected: Collection[str]) -> tuple[tuple[float, ...], int]:
    """How convincing the likeliest first row of the table is, and its number."""
    rows, merits = list(sample.values()), {}
    for place, (number, row) in enumerate(islice(sample.items(), _TITLE_ROWS)):
        below, filled = rows[place + 1 :], _filled(row)
        # Below a row as full as its own, a usual name such as `question` is likelier a label.
        fullest = all(_filled(above) < filled for above in rows[:place])
        names = {*expected, "text", "label", *(USUAL_NAMES if fullest else ())}
        named = any(plain_name(cell) in names for cell in row) and _is_header(row, below, names)
        regular = 2 * sum(len(other) == len(row) for other in below) >= max(len(below), 1)
        rank = place + 1.5 * (filled == 1)  # A name on its own is a title, right above a header.
        merits[number] = bool(named), regular, named or filled > 1, -rank, len(row) > 1
    top = max(merits, key=merits.__getitem__, default=1)
    return merits.get(top, ()), top


def _is_header(first: list[str], below: list[list[str]], names: Collection[str]) -> bool | None:
    """Each column votes on whether its first cell is like the rest. None is a tie.

    The likely `names` count only where they are not among a column's values.
    """
    rows = [row for row in below[:: len(below) // 2000 + 1] if row != first]
    votes, numeric = 0, []
    for place, cell in enumerate(first):
        if is_missing(cell):
            continue
        if is_number(cell) and plain_name(cell) not in names:
            numeric.append(cell)
            continue
        column = [row[place].strip() for row in rows if place < len(row)]
        if is_number(cell):
            votes += 1
        elif cell.strip() in column:
            votes -= 1
        elif plain_name(cell) in ("label", "class", "target"):
            return True
        elif mostly(column, is_number) or 0 < 2 * len(set(column)) <= len(column):
            votes += 2  # A word above numbers, or one that a column of few values never takes.
        else:
            votes += 1 if plain_name(cell) in names else -(len(cell.split()) >= _SENTENCE)
    # Columns may be numbered, or named by rising years or wavelengths.
    steps = {b - a for a, b in pairwise(numbers_in(numeric))}
    even = len(steps) == 1 and (len(numeric) > 2 or numeric == ["0", "1"])
    if steps and min(steps) > 0 and (even or len(numeric) > _BY_CHANCE):
        votes += not votes
    else:
        votes -= sum(1 if cell.strip().isdecimal() else 2 for cell in numeric)
    return votes > 0 if votes else None


def _table(sheet: Sheet, grid: Grid, titles: list[int]) -> Sheet:
    """Fill the sheet from a grid that starts at the table's first row."""
    require(grid, f"{sheet.path} is empty.")
    top, first = next(iter(grid.items()))
    # A lone empty cell is a row, since a blank line is not in the grid.
    body = {row: cells for row, cells in grid.items() if len(first) == 1 or _filled(cells)}
    is_header, expected, headed = sheet.options.header, sheet.expected, sheet.headed
    if is_header is None:
        names = {*expected, *(USUAL_NAMES if headed else ())}
        is_header = _is_header(first, list(body.values())[1:], names)
    by_place = any(re.fullmatch(r"column_\d+", name) for name in expected)
    sheet.headed = headed and not by_place if is_header is None else is_header
    if not sheet.headed and sheet.options.header is None:
        sheet.notes.append("read as having no header; if it has one, give data.header=true")
    sheet.note("skipped", titles, "above the header" if sheet.headed else "above the table")
    sheet.note("skipped", [row for row in grid if row not in body], "with only empty cells")
    if sheet.headed:
        body.pop(top, None)

    short = [row for row, cells in body.items() if len(cells) < len(first)]
    sheet.note("the last cells of", short, "are missing, and are taken to be empty")
    for row, cells in body.items():
        if _filled(cells[len(first) :]):
            cause = f"it has {len(cells)} cells and the header has {len(first)}"
            advice = f"put quotes around a cell that has {sheet.delimiter!r}"
            raise row_error(sheet.path, row, f"{cause}; {advice}")
        cells += [""] * (len(first) - len(cells))
    sheet.fill(first if sheet.headed else [*map(numbered, range(len(first)))], body)
    if sheet.headed and len(first) > 1:
        sheet.drop(np.array([cells == first for cells in body.values()]), "repeating the header")
    return sheet


def _filled(cells: list[str]) -> int:
    return sum(map(bool, map(str.strip, cells)))
