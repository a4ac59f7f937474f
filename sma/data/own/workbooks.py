"""Spreadsheets: Excel's workbooks and OpenDocument's."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from sma._utils.errors import SMAError, first_line, look_up, require
from sma.data.own.delimited import read_delimited
from sma.data.own.options import FileOptions
from sma.data.own.roles import listed
from sma.data.own.sheet import Sheet, as_text


def read_workbook(
    path: Path, expected: Collection[str], options: FileOptions, headed: bool
) -> Sheet:
    """The sheet that the options name, or else the visible one with the most rows."""
    grids = _grids(path, hidden=options.sheet is not None)
    require(grids, f"{path} is empty.")
    name = options.sheet or max(grids, key=lambda name: sum(map(any, grids[name])))
    columns = zip(*look_up("sheet", name, grids), strict=True)
    filled = [column for column in columns if any(cell != "" for cell in column)]

    # Titles and the header are found as in a TSV file. The cells then get their types back.
    rows = zip(*filled, strict=True)
    text = "\n".join("\t".join(" ".join(as_text(cell).split()) for cell in row) for row in rows)
    sheet = read_delimited(path, text, expected, replace(options, quotes=False), headed, ("\t",))
    for column, cells in zip(sheet.columns, filled, strict=True):
        sheet.columns[column] = [cells[row - 1] for row in sheet.rows]
    if len(grids) > 1 and options.sheet is None:
        others = listed(other for other in grids if other != name)
        sheet.notes.insert(0, f"read the sheet {name!r}; for {others}, give data.sheet=")
    return sheet


def _grids(path: Path, hidden: bool) -> dict[str, list[list[Any]]]:
    """The rows of each sheet that is not empty, from its first row on."""
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            sheets = [
                book.get_sheet_by_name(sheet.name, load_merged_cells=False)
                for sheet in book.sheets_metadata
                if sheet.typ == SheetTypeEnum.WorkSheet
                and (hidden or sheet.visible == SheetVisibleEnum.Visible)
            ]
            return {s.name: s.to_python(skip_empty_area=False) for s in sheets if s.height}
    except CalamineError as error:
        raise SMAError(f"Could not read {path} as a workbook ({first_line(error)}).") from error
