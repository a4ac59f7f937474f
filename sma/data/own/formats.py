"""Telling a file's format, and reading the binary ones: Parquet and `.npz`."""

import math
import re
import zipfile
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np

from sma._utils.errors import SMAError, first_line, require
from sma._utils.files import decode
from sma._utils.limits import LONGEST_ROW, WIDEST_VECTOR
from sma.data.own import learning_formats as tools
from sma.data.own.delimited import read_delimited
from sma.data.own.objects import read_json
from sma.data.own.options import FileOptions
from sma.data.own.sheet import Cells, Sheet, column_names, row_error
from sma.data.own.workbooks import read_workbook
from sma.encoders.layout import plain_name

_FORMATS = "CSV, TSV, Excel, JSON, Parquet, ARFF, libsvm, fastText or .npz"
# By how a file starts. Those in a ZIP archive are told by the names of its entries.
_OTHERS = {
    rb"PK\x03\x04.*word/": "a Word document (docx)",
    rb"PK\x03\x04.*data\.pkl": "a PyTorch file",
    rb"PK\x03\x04": "a ZIP archive",
    rb"\x1f\x8b": "a gzip archive",
    rb"BZh\d1AY": "a bzip2 archive",
    rb"\xfd7zXZ": "an xz archive",
    rb"7z\xbc\xaf": "a 7z archive",
    rb"\x28\xb5\x2f\xfd": "a Zstandard archive",
    rb"Rar!\x1a": "a RAR archive",
    rb".{257}ustar[\0 ]": "a tar archive",
    rb"MATLAB \d\.\d MAT": "a MATLAB file (MAT)",
    rb"\x89HDF": "an HDF5 file",
    rb"CDF[\x01\x02\x05]": "a NetCDF file",
    rb"\x80[\x02-\x05]": "a pickle",
    rb"SQLite format 3": "an SQLite database",
    rb"\x93NUMPY": "one NumPy array (npy)",
    rb"ARROW1|FEA1|\xff{4}": "an Arrow or Feather file",
    rb"Obj\x01": "an Avro file",
    rb"\$FL[23]@": "an SPSS file",
    rb"<stata_dta>": "a Stata file",
    rb"%PDF": "a PDF document",
    rb"\x89PNG|\xff\xd8": "an image under another name",
}
_WORKBOOK = re.compile(rb"\xd0\xcf\x11\xe0|PK\x03\x04.*?(xl/work|content\.xml)", re.DOTALL)
_MARKUP = re.compile(r"\s*<(\?xml|!doctype|html|table|[\w:]+( [^<>]*)?>\s*<)", re.IGNORECASE)
_SPACED = re.compile(r" *(\S+ +)?([-+]?[\d.]+(e[-+]?\d+)? +){2,}\S+", re.IGNORECASE)  # Numbers.


def read_sheet(
    path: Path, expected: Collection[str], options: FileOptions | None, headed: bool = True
) -> Sheet:
    """The format is told by the content, so a file may have any name.

    `expected` are names that it should have. If it is not `headed`, it likelier has none.
    """
    options = options or FileOptions()
    with path.open("rb") as file:
        content = file.read(4 * LONGEST_ROW + 1)
        if content.startswith(b"PAR1"):
            return _read_parquet(path)
        if _WORKBOOK.match(content):
            return read_workbook(path, expected, options, headed)
        if content.startswith(b"PK\x03\x04"):
            return _read_arrays(path)
        _refuse_others(path, content)
        if len(content) > 4 * LONGEST_ROW and b"\n" not in content and b"\r" not in content:
            raise row_error(path, 1, f"it is longer than {LONGEST_ROW:,} characters")
        text, guess = decode(content + file.read(), path, options.encoding)
    require(re.search(r"[^\s,;|\"]", text), f"{path} is empty.")
    require(text[:1000].count("\0") < 5 + len(text[:1000]) // 10, f"{path} is not {_FORMATS}.")
    for row, line in enumerate(re.finditer(r"[^\r\n]*(?:\r\n?|\n|$)", text), 1):
        if line.end() - line.start() > LONGEST_ROW:
            raise row_error(path, row, f"it is longer than {LONGEST_ROW:,} characters")
    sheet = _read_text(path, text, expected, options, headed)
    if guess:
        sheet.notes.insert(0, f"read as {guess}; if that is wrong, give data.encoding=")
    return sheet


def _read_text(
    path: Path, text: str, expected: Collection[str], options: FileOptions, headed: bool
) -> Sheet:
    suffix, lines = path.suffix.lower(), re.sub("\r\n?", "\n", text)
    if tools.ARFF.match(lines) or suffix == ".arff":
        return tools.read_arff(path, lines)
    if re.match(r'\s*(\[\s*)?\{\s*["}]', text) or suffix in (".jsonl", ".json"):
        return read_json(path, text, expected)
    if tools.is_fasttext(lines):
        return tools.read_fasttext(path, lines)
    if tools.is_libsvm(lines):
        return tools.read_libsvm(path, lines, expected)
    if _MARKUP.match(text) or suffix in (".xml", ".html"):
        raise _refusal(path, "XML or HTML")
    if suffix in (".yaml", ".yml", ".toml"):
        raise _refusal(path, "TOML" if suffix == ".toml" else "YAML")
    if _SPACED.fullmatch(lines.rstrip().rpartition("\n")[2]) and not re.search("[,;|\t]", text):
        text = re.sub(r"(?<=\S) +(?=\S)", "\t", lines)
    elif not (expected and headed) and tools.is_label_first(lines):
        return tools.read_label_first(path, lines)
    return read_delimited(path, text, expected, options, headed)


def _refuse_others(path: Path, start: bytes) -> None:
    for signature, name in _OTHERS.items():
        if re.match(signature, start, re.DOTALL):
            raise _refusal(path, name)


def _refusal(path: Path, name: str) -> SMAError:
    advice = "unpack it" if name.endswith("archive") else "save its table as CSV"
    return SMAError(f"{path} is not {_FORMATS}, but {name}: {advice}.")


def _read_parquet(path: Path) -> Sheet:
    import pyarrow as pa
    import pyarrow.parquet

    def cells(column: Any) -> Cells:
        kind = column.type
        if pa.types.is_floating(kind):
            return np.asarray(column)
        listed = hasattr(kind, "value_field") and pa.types.is_floating(kind.value_type)
        return list(column.to_numpy() if listed else column.to_pylist())

    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            names = column_names(path, file.schema_arrow.names)
            table = file.read()
        columns = dict(zip(names, map(cells, table.columns), strict=True))
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise SMAError(f"Could not read {path} as Parquet ({first_line(error)}).") from error
    return Sheet(path, columns, np.arange(1, len(table) + 1))


def _read_arrays(path: Path) -> Sheet:
    """An array [n] is a column, and one with more axes is a column of vectors."""
    try:
        with np.load(path, allow_pickle=False) as file:
            entries = file.zip.namelist()
            if not all(entry.endswith(".npy") for entry in entries):
                _refuse_others(path, b"PK\x03\x04" + " ".join(entries).encode())
            for entry in entries:
                _check_array(path, file.zip, entry)
            arrays = dict(zip(column_names(path, file.files), file.values(), strict=True))
    except SMAError:
        raise
    except (OSError, ValueError, EOFError, MemoryError, zipfile.error, zipfile.zlib.error) as error:  # type: ignore[attr-defined]
        raise SMAError(f"Could not read {path} as .npz ({first_line(error)}).") from error
    if arrays.keys() == {"arr_0", "arr_1"}:
        arrays = {"x": arrays["arr_0"], "y": arrays["arr_1"]}
    # Beside its rows, such a file often has the names of the classes or features.
    arrays = {n: a for n, a in arrays.items() if a.ndim and not n.endswith(("names", "classes"))}
    lengths = {len(array) for array in arrays.values()}
    found = ", ".join(f"{name} has {len(array):,}" for name, array in arrays.items())
    require(len(lengths) == 1, f"The arrays in {path} must have the same number of rows: {found}.")
    columns: dict[str, Cells] = {}
    for name, array in arrays.items():
        width = math.prod(array.shape[1:])
        columns[name] = array.reshape(len(array), width) if width > 1 else array.ravel()
    return Sheet(path, columns, np.arange(1, lengths.pop() + 1))


def _check_array(path: Path, archive: Any, entry: str) -> None:
    """From its header alone."""
    with archive.open(entry) as file:
        old = np.lib.format.read_magic(file) == (1, 0)
        read = np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0
        shape, _, kind = read(file)
    name, width = plain_name(entry.removesuffix(".npy")), math.prod(shape[1:])
    require(
        not kind.hasobject, f"{path}: {name} is pickled; save it with .astype(str) or as numbers."
    )
    require(
        width <= WIDEST_VECTOR, f"{path}: {name} is {width:,} wide; the limit is {WIDEST_VECTOR:,}."
    )
