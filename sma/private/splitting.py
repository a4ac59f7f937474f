"""A file or a data frame as separate rows, so that no row has a say in how another is read."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from decimal import Decimal
from pathlib import Path
from typing import Any

from sma._utils.errors import SMAError, first_line, look_up, require
from sma._utils.limits import LONGEST_ROW
from sma.data.own import FileOptions, formats
from sma.data.own.cells import vectors
from sma.data.own.delimited import worksheets
from sma.data.own.sheet import as_text, numbered
from sma.encoders.layout import plain_name

_DELIMITERS = ",", "\t", ";", "|"
_STRICT: dict[str, Any] = {"skipinitialspace": True, "strict": True}
_SUFFIXES = {"ndjson": "jsonl", "tab": "tsv", "xls": "xlsx", "ods": "xlsx", "svm": "libsvm"}

Parse = Callable[[Any], Sequence[Any]]  # Gives the wanted cells of a raw row, or raises ValueError.
Split = tuple[Iterable[tuple[int, Any]], Parse]  # With the raw rows, by their numbers.


@dataclass(kw_only=True)
class ReleaseOptions(FileOptions):
    """`FileOptions`, with what other commands find out by looking at the rows.

    Here nothing that is left as None is worked out from the rows. The columns are the memory's,
    unless some are named as `texts`, `numbers`, `categories` or `vectors`.

    Attributes:
        texts: The columns that make up a row's text.
        numbers: The columns of numbers.
        categories: The columns of categories.
        vectors: The width of each column of vectors, under its name.
        format: `csv`, `tsv`, `json`, `jsonl`, `parquet`, `npz`, `xlsx`, `arff`, `libsvm` or
            `fasttext`. By default, the file's name says.
        delimiter: The character between cells. By default, the header shows it.
        multiline: Whether a quoted cell may go on over several lines. Say true only of a file that
            a CSV library wrote, since one stray quotation mark could swallow other rows.
        day_first: Whether 03/04/2025 is in April.

    Examples:
        >>> ReleaseOptions(numbers=["age"], label="illness", delimiter=";").numbers
        ['age']
    """

    texts: list[str] = field(default_factory=list)
    numbers: list[str] = field(default_factory=list)
    categories: list[str] = field(default_factory=list)
    vectors: dict[str, int] = field(default_factory=dict)
    format: str | None = None
    delimiter: str | None = None
    multiline: bool | None = None
    day_first: bool | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        one = self.delimiter is None or (len(self.delimiter) == 1 and self.delimiter not in '"\r\n')
        require(one, f"data.delimiter must be one character, not {self.delimiter!r}.")
        require(min(self.vectors.values(), default=1) > 0, "A vector's width must be 1 or more.")

    @property
    def declares_columns(self) -> bool:
        return bool(self.texts or self.numbers or self.categories or self.vectors)


def split_file(path: Path, names: list[str], options: ReleaseOptions) -> Split:
    """`names` are the columns to read. `options.vectors` has the widths of those with vectors."""
    suffix = path.suffix.lower().removeprefix(".")
    form = options.format or _SUFFIXES.get(suffix, suffix)
    advice = f"give data.format=, one of {', '.join(_FORMATS)}"
    require(form in _FORMATS, f"A release may not guess the format of {path}: {advice}.")
    return _FORMATS[form](path, names, replace(options, format=form))


def frame_columns(frame: Any, names: list[str]) -> list[list[Any]]:
    """Cells are taken as Python's own values, since one gap can change the type of an array."""
    keys = list(getattr(frame, "column_names", frame.columns))
    header = [numbered(key) if isinstance(key, int) else str(key) for key in keys]
    columns = []
    for key in _by_place("The data frame", header, names)(keys):
        column = frame[key]
        if hasattr(column, "isna"):
            column = column.astype(object).where(~column.isna(), None)
        columns.append(as_list(column))
    return columns


def as_list(values: Any) -> list[Any]:
    for method in ("to_pylist", "to_list", "tolist"):
        if hasattr(values, method):
            return list(getattr(values, method)())
    return list(values)


def _by_place(source: object, header: Sequence[str] | None, names: list[str]) -> Parse:
    """For rows under a header. A name must have one place, or an added column could take it."""
    places, spelled = [], [cell if cell in names else plain_name(cell) for cell in header or ()]
    for name in names:
        if header is None:
            example = "data.label=column_3 data.columns=[column_1,column_2]"
            is_place = re.fullmatch(r"column_[1-9]\d*", name)
            require(is_place, f"With no header, name the columns by their places, as in {example}.")
            places.append(int(name.removeprefix("column_")) - 1)
        else:
            advice = "name its columns with data.label= and data.columns="
            require(name in spelled, f"{source} has no column {name!r}: {advice}.")
            require(spelled.count(name) == 1, f"{source} has several columns called {name!r}.")
            places.append(spelled.index(name))

    def parse(cells: Sequence[Any]) -> list[Any]:
        beyond = header and any(cell.strip() for cell in cells[len(header) :])
        require(not beyond, "it has more cells than the header")
        return [cells[place] if place < len(cells) else "" for place in places]

    return parse


def _by_name(cells: Any, names: list[str]) -> list[Any]:
    require(isinstance(cells, dict), "it is not an object")
    plain = {plain_name(key): cell for key, cell in cells.items()}
    return [cells.get(name, plain.get(name)) for name in names]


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


def _delimited(path: Path, names: list[str], options: ReleaseOptions) -> Split:
    def cells(line: str, delimiter: str) -> list[str]:
        """Where a line's quotation marks enclose no cells, they are text."""
        if options.quotes is not False:
            with suppress(csv.Error):
                return list(next(csv.reader([line], delimiter=delimiter, **_STRICT)))
        return line.split(delimiter)

    csv.field_size_limit(max(LONGEST_ROW, csv.field_size_limit()))
    text, top, header = _text(path, options), 0, None
    lines, delimiter = _lines(text), options.delimiter or ("\t" if options.format == "tsv" else ",")
    if options.header is not False:
        candidates = (
            ((number, mark), cells(line, mark))
            for number, line in lines
            if len(line) <= LONGEST_ROW
            for mark in options.delimiter or _DELIMITERS
        )
        (top, delimiter), header = _header(path, candidates, names)
    pick, lines = _by_place(path, header, names), [(n, line) for n, line in lines if n > top]
    if options.quotes is not False and options.multiline:
        return _multiline_rows(path, text, top, delimiter), pick
    if options.quotes is not False and options.multiline is None:
        # Only the user can tell one row of several lines from several rows with stray marks.
        for number, line in [(n, line) for n, line in lines if line.count('"') % 2][:-1]:
            require(
                not re.search(f'(^|{re.escape(delimiter)}) *"', line),
                f"{path}, row {number}: a quoted cell may go on in the next line. Give "
                "data.multiline=true if a CSV library wrote the file, or data.multiline=false if "
                "each line is a row.",
            )
    return lines, lambda line: pick(cells(line, delimiter))


def _multiline_rows(path: Path, text: str, top: int, delimiter: str) -> Iterator[tuple[int, Any]]:
    lines = io.StringIO(text, newline="").readlines()[top:]
    reader = csv.reader(lines, delimiter=delimiter, **_STRICT)
    try:
        for cells in filter(None, reader):
            yield top + reader.line_num, cells
    except csv.Error as error:
        place = f"{path}, row {top + reader.line_num}"
        raise SMAError(f"{place}: it is not CSV as a library writes it ({error}).") from error


def _json(path: Path, names: list[str], options: ReleaseOptions) -> Split:
    # Python refuses an integer of thousands of digits, which would fail a whole array.
    decode, text = json.JSONDecoder(strict=False, parse_int=Decimal).decode, _text(path, options)
    if options.format == "jsonl" or not text.lstrip().startswith("["):
        return _lines(text), lambda line: _by_name(decode(line), names)
    try:
        return enumerate(decode(text), 1), lambda row: _by_name(row, names)
    except (ValueError, RecursionError) as error:
        raise SMAError(f"{path} is not valid JSON ({first_line(error)}).") from error


def _columnar(path: Path, names: list[str], options: ReleaseOptions) -> Split:
    """Parquet and `.npz` keep their columns' names apart from the rows."""
    start = b"PAR1" if options.format == "parquet" else b"PK\x03\x04"
    with path.open("rb") as file:
        require(file.read(4) == start, f"{path} is not in the format {options.format}.")
    columns = formats.read_sheet(path, names, None).columns
    wanted = _by_place(path, list(columns), names)(list(columns.values()))
    return enumerate(zip(*wanted, strict=True), 1), list


def _workbook(path: Path, names: list[str], options: ReleaseOptions) -> Split:
    pages = worksheets(path, hidden=True)
    require(options.sheet or len(pages) == 1, f"{path} has several sheets: give data.sheet=.")
    rows = list(enumerate(look_up("sheet", options.sheet or next(iter(pages)), pages), 1))
    top, header = 0, None
    if options.header is not False:
        top, header = _header(path, ((n, list(map(as_text, row))) for n, row in rows), names)
    return rows[top:], _by_place(path, header, names)


def _arff(path: Path, names: list[str], options: ReleaseOptions) -> Split:
    lines = [(n, line) for n, line in _lines(_text(path, options)) if line.strip()[0] != "%"]
    keywords = [line.lower().split()[0] for _, line in lines]
    top = keywords.index("@data") + 1 if "@data" in keywords else 0
    header, read = "".join(f"{line}\n" for _, line in lines[:top]), formats.read_arff
    _by_place(path, list(read(path, header).columns), names)  # To refuse a column that it lacks.
    return lines[top:], lambda line: _by_name(read(path, header + line).objects()[0], names)


def _libsvm(path: Path, names: list[str], options: ReleaseOptions) -> Split:
    def parse(line: str) -> list[Any]:
        sheet = formats.read_libsvm(path, line, names)
        row = {name: vectors(sheet, name, width)[0] for name, width in options.vectors.items()}
        return _by_name(row | {"label": sheet.columns["label"][0]}, names)

    require(
        list(options.vectors) in (["features"], ["features_from_0"]),
        "Give the width of libsvm's rows, as in data.vectors.features=100, or as "
        "data.vectors.features_from_0=100 if their indices start at 0.",
    )
    lines = _lines(_text(path, options))
    return [(n, line) for n, line in lines if line.partition("#")[0].strip()], parse


def _fasttext(path: Path, names: list[str], options: ReleaseOptions) -> Split:
    read = formats.read_fasttext
    return _lines(_text(path, options)), lambda line: _by_name(read(path, line).objects()[0], names)


_FORMATS = {"csv": _delimited, "tsv": _delimited, "json": _json, "jsonl": _json, "xlsx": _workbook}
_FORMATS |= {"parquet": _columnar, "npz": _columnar}
_FORMATS |= {"arff": _arff, "libsvm": _libsvm, "fasttext": _fasttext}
