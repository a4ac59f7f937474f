"""A file or a data frame as separate rows, so that no row has a say in how another is read."""

import csv
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

from python_calamine import CalamineError, CalamineWorkbook

from sma._utils.errors import SMAError, first_line, look_up, require
from sma._utils.limits import LONGEST_ROW
from sma.data.own import learning_formats
from sma.data.own.formats import read_sheet
from sma.data.own.numbers import vectors
from sma.data.own.sheet import as_text, numbered
from sma.encoders.layout import plain_name
from sma.private.options import ReleaseOptions

_DELIMITERS = ",", "\t", ";", "|"
_SUFFIXES = {"ndjson": "jsonl", "tab": "tsv", "xls": "xlsx", "ods": "xlsx", "svm": "libsvm"}
_UNDECODED = re.compile("[\udc80-\udcff]")


class Request(NamedTuple):
    """The `names` of the columns to read, and the `widths` of those that hold vectors."""

    names: list[str]
    widths: dict[str, int]
    options: ReleaseOptions


class Split(NamedTuple):
    """Raw `rows` by their numbers. `parse` gives the wanted cells of one, or raises ValueError."""

    rows: Iterable[tuple[int, Any]]
    parse: Callable[[Any], Sequence[Any]]


def split_file(path: Path, request: Request) -> Split:
    suffix = path.suffix.lower().removeprefix(".")
    name = request.options.format or _SUFFIXES.get(suffix, suffix)
    require(
        request.options.format or name in _FORMATS,
        f"A release may not guess the format of {path}: give data.format=, one of "
        f"{', '.join(_FORMATS)}.",
    )
    options = replace(request.options, format=name)
    return look_up("format", name, _FORMATS)(path, request._replace(options=options))


def split_frame(frame: Any, names: list[str]) -> Split:
    """Cells are taken as Python's own values, since one gap can change the type of an array."""
    keys = list(getattr(frame, "column_names", frame.columns))
    header = [numbered(key) if isinstance(key, int) else str(key) for key in keys]
    columns = []
    for place in _places("The data frame", header, names):
        column = frame[keys[place]]
        if hasattr(column, "isna"):
            column = column.astype(object).where(~column.isna(), None)
        columns.append(column.to_pylist() if hasattr(column, "to_pylist") else column.to_list())
    return Split(enumerate(zip(*columns, strict=True)), list)


def _places(source: object, header: Sequence[str], names: list[str]) -> list[int]:
    """Where each name stands. It must have one place, or an added column could take it over."""
    spelled = [cell if cell in names else plain_name(cell) for cell in header]
    for name in names:
        advice = "name its columns with data.label= and data.columns="
        require(name in spelled, f"{source} has no column {name!r}: {advice}.")
        require(spelled.count(name) == 1, f"{source} has several columns called {name!r}.")
    return [spelled.index(name) for name in names]


def _by_name(cells: dict[str, Any], names: list[str]) -> list[Any]:
    plain = {plain_name(key): cell for key, cell in cells.items()}
    return [cells.get(name, plain.get(name)) for name in names]


def _text(path: Path, options: ReleaseOptions) -> str:
    """A byte that cannot be decoded stays in its row, as a surrogate."""
    try:
        text = path.read_bytes().decode(options.encoding or "utf-8", "surrogateescape")
    except (LookupError, UnicodeError) as error:
        raise SMAError(f"Could not decode {path} ({first_line(error)}).") from error
    return text.removeprefix("\ufeff")


def _lines(text: str) -> list[tuple[int, str]]:
    lines = enumerate(re.split("\r\n?|\n", text), 1)
    return [(number, line) for number, line in lines if line.strip()]


def _decoded(line: str) -> str:
    require(not _UNDECODED.search(line), "it is in another encoding, which data.encoding= names")
    return line


def _delimited(path: Path, request: Request) -> Split:
    csv.field_size_limit(max(LONGEST_ROW, csv.field_size_limit()))
    names, options, text = request.names, request.options, _text(path, request.options)
    lines, quoted = _lines(text), options.quotes is not False
    if options.header is False:
        delimiter = options.delimiter or ("\t" if options.format == "tsv" else ",")
        places, width, top = _numbered_places(names), None, 0
    else:
        delimiters = [options.delimiter] if options.delimiter else _DELIMITERS
        candidates = (
            ((number, delimiter), _cells(line, delimiter, quoted))
            for number, line in lines
            if len(line) <= LONGEST_ROW
            for delimiter in delimiters
        )
        (top, delimiter), header = _header(path, candidates, names)
        places, width = _places(path, header, names), len(header)
    lines = [(number, line) for number, line in lines if number > top]

    def picked(cells: list[str]) -> list[str]:
        beyond = width is not None and any(cell.strip() for cell in cells[width:])
        require(not beyond, "it has more cells than the header")
        return [_decoded(cells[place]) if place < len(cells) else "" for place in places]

    if quoted and options.multiline:
        return Split(_records(path, text, top, delimiter), picked)
    if quoted and options.multiline is None:
        _require_single_lines(path, lines, delimiter)
    return Split(lines, lambda line: picked(_cells(line, delimiter, quoted)))


def _header(
    path: Path, candidates: Iterable[tuple[Any, list[str]]], names: list[str]
) -> tuple[Any, list[str]]:
    """The first candidate that has all the names. Rows come below it, so none can change it."""
    for place, cells in candidates:
        if set(names) <= {*cells, *map(plain_name, cells)}:
            return place, cells
    raise SMAError(
        f"{path} has no header with the columns {', '.join(map(repr, names[:12]))}. A release "
        "guesses nothing: give data.label=, data.columns=, data.delimiter=, data.encoding= or "
        "data.header=false."
    )


def _numbered_places(names: list[str]) -> list[int]:
    require(
        all(re.fullmatch(r"column_[1-9]\d*", name) for name in names),
        "With no header, name the columns by their places, as in data.label=column_3 "
        "data.columns=[column_1,column_2].",
    )
    return [int(name.removeprefix("column_")) - 1 for name in names]


def _cells(line: str, delimiter: str, quoted: bool) -> list[str]:
    """Where a line's quotation marks enclose no cells, they are text."""
    if quoted:
        with suppress(csv.Error):
            return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True, strict=True))
    return line.split(delimiter)


def _require_single_lines(path: Path, lines: list[tuple[int, str]], delimiter: str) -> None:
    """Only the user can tell one row of several lines from several rows with stray marks."""
    odd = [(number, line) for number, line in lines if line.count('"') % 2]
    for number, line in odd[:-1]:
        require(
            not re.search(f'(^|{re.escape(delimiter)}) *"', line),
            f"{path}, row {number}: a quoted cell may go on in the next line. Give "
            "data.multiline=true if a CSV library wrote the file, or data.multiline=false if each "
            "line is a row.",
        )


def _records(path: Path, text: str, top: int, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    lines = re.findall(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", text)[top:]
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for cells in filter(None, reader):
            yield top + reader.line_num, cells
    except csv.Error as error:
        place = f"{path}, row {top + reader.line_num}"
        raise SMAError(f"{place}: it is not CSV as a library writes it ({error}).") from error


def _json(path: Path, request: Request) -> Split:
    # Python refuses an integer of thousands of digits, which would fail a whole array.
    decode = json.JSONDecoder(strict=False, parse_int=Decimal).decode

    def picked(row: Any) -> list[Any]:
        require(isinstance(row, dict), "it is not an object")
        cells = _by_name(row, request.names)
        return [_decoded(cell) if isinstance(cell, str) else cell for cell in cells]

    text = _text(path, request.options)
    if request.options.format == "jsonl" or not text.lstrip().startswith("["):
        return Split(_lines(text), lambda line: picked(decode(line)))
    try:
        return Split(enumerate(decode(text), 1), picked)
    except (ValueError, RecursionError) as error:
        raise SMAError(f"{path} is not valid JSON ({first_line(error)}).") from error


def _columnar(path: Path, request: Request) -> Split:
    """Parquet and `.npz` keep their columns' names apart from the rows."""
    start = b"PAR1" if request.options.format == "parquet" else b"PK\x03\x04"
    with path.open("rb") as file:
        require(file.read(4) == start, f"{path} is not in the format {request.options.format}.")
    columns = read_sheet(path, request.names, None).columns
    _places(path, list(columns), request.names)
    return Split(enumerate(zip(*map(columns.__getitem__, request.names), strict=True), 1), list)


def _workbook(path: Path, request: Request) -> Split:
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            sheets = {name: name for name in book.sheet_names}
            several = f"{path} has several sheets: give data.sheet=."
            require(request.options.sheet or len(sheets) == 1, several)
            name = look_up("sheet", request.options.sheet or next(iter(sheets)), sheets)
            rows = list(enumerate(book.get_sheet_by_name(name).to_python(skip_empty_area=False), 1))
    except CalamineError as error:
        raise SMAError(f"Could not read {path} as a workbook ({first_line(error)}).") from error
    if request.options.header is False:
        places = _numbered_places(request.names)
    else:
        candidates = ((number, list(map(as_text, cells))) for number, cells in rows)
        top, header = _header(path, candidates, request.names)
        places, rows = _places(path, header, request.names), rows[top:]
    return Split(rows, lambda cells: [cells[n] if n < len(cells) else "" for n in places])


def _arff(path: Path, request: Request) -> Split:
    lines = [
        (n, line) for n, line in _lines(_text(path, request.options)) if line.strip()[0] != "%"
    ]
    marks = (n for n, (_, line) in enumerate(lines, 1) if line.lower().split()[0] == "@data")
    top = next(marks, 0)
    header = "".join(f"{line}\n" for _, line in lines[:top])
    _places(path, list(learning_formats.read_arff(path, header).columns), request.names)

    def parse(line: str) -> list[Any]:
        (row,) = learning_formats.read_arff(path, header + _decoded(line)).objects()
        return _by_name(row, request.names)

    return Split(lines[top:], parse)


def _libsvm(path: Path, request: Request) -> Split:
    def parse(line: str) -> list[Any]:
        sheet = learning_formats.read_libsvm(path, line, request.names)
        row = {name: vectors(sheet, name, width)[0] for name, width in request.widths.items()}
        return _by_name(row | {"label": sheet.columns["label"][0]}, request.names)

    require(
        list(request.widths) in (["features"], ["features_from_0"]),
        "Give the width of libsvm's rows, as in data.vectors.features=100, or as "
        "data.vectors.features_from_0=100 if their indices start at 0.",
    )
    lines = _lines(_text(path, request.options))
    return Split([(n, line) for n, line in lines if line.partition("#")[0].strip()], parse)


def _fasttext(path: Path, request: Request) -> Split:
    def parse(line: str) -> list[Any]:
        (row,) = learning_formats.read_fasttext(path, _decoded(line)).objects()
        return _by_name(row, request.names)

    return Split(_lines(_text(path, request.options)), parse)


_FORMATS = {
    "csv": _delimited,
    "tsv": _delimited,
    "json": _json,
    "jsonl": _json,
    "parquet": _columnar,
    "npz": _columnar,
    "xlsx": _workbook,
    "arff": _arff,
    "libsvm": _libsvm,
    "fasttext": _fasttext,
}
