"""Telling a file's format by its content, and reading those that name their own columns."""

import io
import json
import math
import re
import zlib
from collections.abc import Collection, Iterator
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import arff
import numpy as np
from numpy.lib import format as npy

from sma._utils.errors import SMAError, first_line, require
from sma._utils.files import decode
from sma._utils.limits import LONGEST_ROW, WIDEST_VECTOR
from sma.data.own.delimited import read_delimited, read_workbook
from sma.data.own.roles import USUAL_NAMES
from sma.data.own.sheet import Cells, FileOptions, Sheet, column_names, listed, reading, row_error
from sma.encoders.layout import plain_name

_FORMATS = "CSV, TSV, Excel, JSON, Parquet, ARFF, libsvm, fastText or .npz"
_OTHER_FORMATS = {
    rb"\x1f\x8b": "a gzip archive",
    rb"BZh\d1AY|\xfd7zXZ|7z\xbc\xaf|\x28\xb5\x2f\xfd|Rar!\x1a|.{257}ustar[\0 ]": "an archive",
    rb"MATLAB \d\.\d MAT": "a MATLAB file",
    rb"\x89HDF": "an HDF5 file",
    rb"\x80[\x02-\x05]": "a pickle",
    rb"SQLite format 3": "an SQLite database",
    rb"\x93NUMPY": "one NumPy array (npy)",
    rb"%PDF": "a PDF document",
}
_WORKBOOK = re.compile(rb"(?s)\xd0\xcf\x11\xe0|PK\x03\x04.*?(xl/work|content\.xml)")
_MARKUP = re.compile(r"(?i)\s*<(\?xml|!doctype|html|table|[\w:]+( [^<>]*)?>\s*<)")
_SPACED_NUMBERS = re.compile(r"(?i) *(\S+ +)?([-+]?[\d.]+(e[-+]?\d+)? +){2,}\S+")
_ARFF_TYPE = re.compile(
    r"""(?i)(@attribute (?:'.*?'|".*?"|\S+)) *(?:(integer|real|numeric)|date)\b.*"""
)
_LIBSVM_ROW = re.compile(r"([-+\d.,e]+(\s+|$))?(qid:\d+\s+)?(\d+:\S+\s*)*")
_LABEL_FIRST = re.compile(r"([A-Z][A-Z_]+|\w+(?:[:_]\w+)+|[-+]?\d\d?) +([^\t]*[^\W\d][^\t]*)")
_FASTTEXT_LABEL = re.compile(r"(?:^|\s+)__label__([^\s,]+)(?:\s*,)?")
_MOST_CELLS = 2**29


def read_sheet(
    path: Path, expected: Collection[str], options: FileOptions | None, headed: bool = True
) -> Sheet:
    """`expected` are names that it should have. If its rows show no header, `headed` decides."""
    sheet = Sheet(path, options=options or FileOptions(), expected=expected, headed=headed)
    with path.open("rb") as file:
        start = file.read(4 * LONGEST_ROW)
    if start.startswith(b"PAR1"):
        return _read_parquet(path)
    if _WORKBOOK.match(start):
        return read_workbook(sheet)
    if start.startswith(b"PK\x03\x04"):
        return _read_arrays(path)
    for signature, name in _OTHER_FORMATS.items():
        if re.match(signature, start, re.DOTALL):
            raise _refusal(path, name)
    text, guess = decode(path.read_bytes(), path, sheet.options.encoding)
    sheet = _read_text(sheet, text.replace("\r\n", "\n").replace("\r", "\n"))
    if guess:
        sheet.notes.insert(0, f"read as {guess}; if that is wrong, give data.encoding=")
    return sheet


def _read_text(sheet: Sheet, text: str) -> Sheet:
    path, expected, lines = sheet.path, sheet.expected, _lines(text)
    require(re.search(r'[^\s,;|"]', text), f"{path} is empty.")
    require(text[:1000].count("\0") < 5 + len(text[:1000]) // 10, f"{path} is not {_FORMATS}.")
    suffix = path.suffix.lower()
    is_json = suffix in (".jsonl", ".json") or re.match(r'\s*(\[\s*)?\{\s*["}]', text)
    if is_json and (len(lines) == 1 or re.match(r"\s*(\[|\{\s*\n)", text)):
        return _read_json(path, {1: text}, expected)  # One value, whose lines are no rows.
    for row, line in lines.items():
        if len(line) > LONGEST_ROW:
            raise row_error(path, row, f"it is longer than {LONGEST_ROW:,} characters")
    if is_json:
        return _read_json(path, lines, expected)
    if suffix == ".arff" or re.match(r"(?i)(\s*%.*\n)*\s*@relation\s", text):
        return read_arff(path, text)
    if _FASTTEXT_LABEL.search(lines[min(lines)]):
        return read_fasttext(path, text)
    if _is_libsvm(text):
        return read_libsvm(path, text, expected)
    if suffix in (".xml", ".html") or _MARKUP.match(text):
        raise _refusal(path, "XML or HTML")
    if _SPACED_NUMBERS.fullmatch(lines[max(lines)]) and not re.search("[,;|\t]", text):
        text = re.sub(r"(?<=\S) +(?=\S)", "\t", text)
    elif not (expected and sheet.headed) and _is_label_first(lines.values()):
        sheet = Sheet(path, notes=["read the first word of each line as its label"], headed=False)
        return sheet.fill(("label", "text"), {n: x.split(maxsplit=1) for n, x in lines.items()})
    return read_delimited(sheet, text)


def _lines(text: str) -> dict[int, str]:
    """Those that are not blank, by their numbers."""
    return {row: line for row, line in enumerate(map(str.strip, text.split("\n")), 1) if line}


def _refusal(path: Path, name: str) -> SMAError:
    advice = "unpack it" if name.endswith("archive") else "save its table as CSV"
    return SMAError(f"{path} is not {_FORMATS}, but {name}: {advice}.")


def _read_parquet(path: Path) -> Sheet:
    import pyarrow as pa
    import pyarrow.parquet

    def cells(column: Any) -> Cells:
        if pa.types.is_floating(column.type):
            return np.asarray(column)
        nested = hasattr(column.type, "value_field")
        of_floats = nested and pa.types.is_floating(column.type.value_type)
        return list(column.to_numpy() if of_floats else column.to_pylist())

    with reading(path, "Parquet", pa.ArrowException), pyarrow.parquet.ParquetFile(path) as file:
        names, table = column_names(path, file.schema_arrow.names), file.read()
        columns = dict(zip(names, map(cells, table.columns), strict=True))
    return Sheet(path, columns, np.arange(1, len(table) + 1))


def _read_arrays(path: Path) -> Sheet:
    """In an `.npz` file, an array [n] is a column, and one with more axes a column of vectors."""
    with reading(path, ".npz", MemoryError, BadZipFile, zlib.error), np.load(path) as file:
        for entry in file.zip.namelist():
            if not entry.endswith(".npy"):
                raise _refusal(path, "a ZIP archive")
            header, where = file.zip.open(entry), f"{path}: {entry.removesuffix('.npy')}"
            old = npy.read_magic(header) == (1, 0)
            read = npy.read_array_header_1_0 if old else npy.read_array_header_2_0
            shape, _, kind = read(header)
            require(not kind.hasobject, f"{where} is pickled; save it as numbers or .astype(str).")
            too_wide = f"{where} has the shape {shape}; a row's limit is {WIDEST_VECTOR:,} numbers."
            require(math.prod(shape[1:]) <= WIDEST_VECTOR, too_wide)
        names = ["x", "y"] if file.files == ["arr_0", "arr_1"] else column_names(path, file.files)
        arrays = dict(zip(names, file.values(), strict=True))
    columns: dict[str, Cells] = {}
    for name, array in arrays.items():
        # Beside its rows, such a file often has the names of the classes or features.
        if array.ndim and not name.endswith(("names", "classes")):
            width = math.prod(array.shape[1:])
            columns[name] = array.reshape(len(array), width) if width > 1 else array.ravel()
    lengths = set(map(len, columns.values()))
    sizes = ", ".join(f"{name} has {len(cells):,}" for name, cells in columns.items())
    require(len(lengths) == 1, f"The arrays in {path} must have the same number of rows: {sizes}.")
    return Sheet(path, columns, np.arange(1, lengths.pop() + 1))


class _Spelled(float):
    """A number such as 1.10, which as the name of a task is not 1.1."""

    def __init__(self, spelling: str) -> None:
        self.spelling = spelling

    def __str__(self) -> str:
        return self.spelling


_JSON = json.JSONDecoder(
    strict=False, parse_float=lambda text: _Spelled(text) if text[-1] == "0" else float(text)
)


def _read_json(path: Path, sources: dict[int, str], expected: Collection[str]) -> Sheet:
    """An object on each line, one array of objects, or one object that is or holds rows."""
    sheet, objects = Sheet(path), {}
    for row, source in sources.items():
        try:
            objects[row] = _JSON.decode(source)
        except (ValueError, RecursionError) as error:
            cause = f"it is not valid JSON ({getattr(error, 'msg', first_line(error))})"
            raise row_error(path, row + getattr(error, "lineno", 1) - 1, cause) from error
    if len(objects) == 1:
        (only,) = objects.values()
        if isinstance(only, dict) and not _is_row(path, only, expected):
            only = _nested_rows(sheet, only, {*expected, *USUAL_NAMES})
        objects = dict(enumerate(only, 1)) if isinstance(only, list) else objects

    names_of = cache(partial(column_names, path))
    for row, fields in objects.items():
        if not isinstance(fields, dict):
            raise row_error(path, row, 'it is not an object such as {"text": ..., "label": ...}')
        objects[row] = dict(zip(names_of(tuple(fields)), fields.values(), strict=True))
    for name in column_names(path, dict.fromkeys(chain(*objects.values()))):
        sheet.columns[name] = [fields.get(name) for fields in objects.values()]
    sheet.rows = np.array(list(objects), dtype=int)
    return sheet


def _is_row(path: Path, fields: dict[str, Any], expected: Collection[str]) -> bool:
    by_column = {*map(type, fields.values())} == {dict} and not any(_lists(fields, ""))
    require(not by_column, f'{path} is laid out by column: save it with orient="records".')
    flat = [plain_name(key) for key, value in fields.items() if not isinstance(value, dict | list)]
    named = any(plain_name(key) in expected for key in fields) or USUAL_NAMES.intersection(flat)
    return bool(named) or len(flat) == len(fields)


def _nested_rows(sheet: Sheet, outer: dict[str, Any], names: set[str]) -> list[Any]:
    """The one list of objects within it, or the one whose objects have known names."""
    lists = dict(_lists(outer, ""))
    places = [place for place in lists if names & {*map(plain_name, lists[place][0])}] or [*lists]
    holds = f"several lists of rows ({listed(places)})" if places else "no list of rows"
    advice = "save it as JSON Lines, with an object for each row"
    require(len(places) == 1, f"{sheet.path} is nested JSON with {holds}: {advice}.")
    sheet.notes.append(f"read the rows under {places[0]!r}")
    return lists[places[0]]


def _lists(outer: dict[str, Any], above: str) -> Iterator[tuple[str, list[Any]]]:
    for key, value in outer.items():
        if isinstance(value, dict):
            yield from _lists(value, f"{above}{key}.")
        elif isinstance(value, list) and value and isinstance(value[0], dict):
            yield above + key, value


def read_arff(path: Path, text: str) -> Sheet:
    lines = [line.strip() for line in text.split("\n")]
    start = next((n for n, line in enumerate(lines, 1) if line.lower().startswith("@data")), 0)
    # The library wants spaces, cuts integers short, and knows neither dates nor ranges.
    header = "\n".join(lines[:start]).replace("\t", " ")
    header = _ARFF_TYPE.sub(lambda match: f"{match[1]} {'real' if match[2] else 'string'}", header)
    try:
        content = arff.load(iter(header.split("\n") + lines[start:]))
    except (arff.ArffException, ValueError) as error:
        # Its own messages fail on a row that has a percent sign.
        cause = re.sub(r",? (at|in) line %d", "", getattr(error, "message", "")).rstrip(".")[:200]
        row = getattr(error, "line", 1)
        raise row_error(path, row, f"it is not valid ARFF ({cause or error})") from error
    kinds = dict(content["attributes"])
    nominal = [plain_name(name) for name, kind in kinds.items() if isinstance(kind, list)]
    rows = [n for n, line in enumerate(lines[start:], start + 1) if line[:1] not in ("", "%")]
    sheet = Sheet(path, categories=nominal)
    return sheet.fill(kinds, dict(zip(rows, content["data"], strict=True)))


def _is_libsvm(text: str) -> bool:
    rows = list(_lines(re.sub("#.*", "", text[:200_000])).values())[:20]
    paired = any(re.search(r"\d:[-+.\d]+\s+\d+:|^\S+ +\d+:", row) for row in rows)
    return paired and bool(_LIBSVM_ROW.fullmatch(rows[0]))


def read_libsvm(path: Path, text: str, expected: Collection[str]) -> Sheet:
    """The vector's name says where its indices start, so that a later file is read alike."""
    from sklearn.datasets import load_svmlight_file

    lines = _lines(re.sub("#.*", "", text))
    labelled = (f"nan {line}" if ":" in line.split()[0] else line for line in lines.values())
    file = io.BytesIO("\n".join(labelled).encode())
    try:
        features, labels = load_svmlight_file(file, zero_based=True)
    except (ValueError, OverflowError) as error:
        row = list(lines)[file.getvalue().count(b"\n", 0, file.tell() - 1)]
        cause = f"it is not one label and libsvm's index:value pairs ({first_line(error)})"
        raise row_error(path, row, cause) from error
    count, width = features.shape
    require(
        width <= WIDEST_VECTOR and count * width <= _MOST_CELLS,
        f"{path} has {count:,} rows of {width:,} libsvm features, too many to hold densely: "
        "split it, or reduce the features first.",
    )
    from_0 = "features_from_0" in expected or ("features" not in expected and 0 in features.indices)
    dense = features[:, 0 if from_0 else 1 :].astype(np.float32).toarray()
    columns = {"label": labels, "features_from_0" if from_0 else "features": dense}
    return Sheet(path, columns, np.array(list(lines)), sparse=True)


def read_fasttext(path: Path, text: str) -> Sheet:
    rows = {}
    for row, line in _lines(text).items():
        labels = list(dict.fromkeys(_FASTTEXT_LABEL.findall(line)))
        rows[row] = labels if len(labels) > 1 else "".join(labels), _FASTTEXT_LABEL.sub("", line)
    return Sheet(path, headed=False).fill(("label", "text"), rows)


def _is_label_first(lines: Collection[str]) -> bool:
    """Whether each line starts with one of a few words that no sentence would, as in TREC."""
    if not all(map(_LABEL_FIRST.fullmatch, lines)):
        return False
    delimited = any(all(mark in line for line in lines) for mark in ",;|")
    return not delimited and 2 * len({line.split()[0] for line in lines}) <= len(lines)
