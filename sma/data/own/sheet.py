"""What every format is read into: named columns of cells, not yet interpreted."""

import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from sma._utils.errors import SMAError, first_line, look_up, plural, require
from sma._utils.limits import LONGEST_LABEL, LONGEST_ROW, MOST_COLUMNS
from sma.encoders.layout import plain_name
from sma.storage.state import Array

Cells: TypeAlias = list[Any] | Array
DECIMAL_MARKS = {"point": ".", "comma": ",", ".": ".", ",": ","}


@dataclass
class FileOptions:
    """How to read a file. Whatever is left as None is worked out from the file.

    Attributes:
        label: The name of the label column.
        task: The name of the task column.
        columns: The names of the columns that make up the input.
        encoding: The encoding of a text file, such as `cp1251`.
        decimal: The decimal mark: `point` or `comma`.
        header: Whether a CSV or TSV file has a header. If not, its columns are called `column_1`,
            `column_2` and so on.
        quotes: Whether quotation marks enclose cells in such a file. If not, they are text.
        sheet: The name of the sheet to read in a workbook.
        white: The grey that is white in images of more than 8 bits. With 0, each image has the
            range of its type.

    Examples:
        >>> FileOptions(label="team", columns=["title", "price"], decimal="comma").label
        'team'
    """

    label: str | None = None
    task: str | None = None
    columns: list[str] | None = None
    encoding: str | None = None
    decimal: str | None = None
    header: bool | None = field(default=None, kw_only=True)
    quotes: bool | None = field(default=None, kw_only=True)
    sheet: str | None = field(default=None, kw_only=True)
    white: float | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        look_up("decimal mark", self.decimal or "point", DECIMAL_MARKS)
        require(0 <= (self.white or 0) < float("inf"), "data.white must be a grey such as 4095.")


@dataclass
class Sheet:
    """`rows` [n] say where each row stands in the file. `notes` are for the user to hear."""

    path: Path
    columns: dict[str, Cells] = field(default_factory=dict)
    rows: Array = field(default_factory=lambda: np.zeros(0, dtype=int))
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)  # The notes on cells that may be misread.
    categories: list[str] = field(default_factory=list)  # The columns that are declared so.
    delimiter: str = ""
    headed: bool = True  # Whether it names its columns. Until it is read, whether it likely does.
    options: FileOptions = field(default_factory=FileOptions)
    expected: Collection[str] = ()  # Names that its columns should have.
    sparse: bool = False  # Whether its vectors may leave out their last zeros.
    decimal: str | None = None  # The decimal mark, once its numbers have shown it.
    day_first: bool | None = None  # Whether 03/04/2025 is in April, once its dates have shown it.

    def fill(self, header: Collection[str], rows: Mapping[int, Sequence[Any]]) -> "Sheet":
        """Take the cells of some rows, which are given by their numbers."""
        names = enumerate(column_names(self.path, header))
        self.columns = {name: [row[place] for row in rows.values()] for place, name in names}
        self.rows = np.array(list(rows), dtype=int)
        return self

    def objects(self) -> list[dict[str, Any]]:
        """Each row's cells by name."""
        rows = zip(*self.columns.values(), strict=True)
        return [dict(zip(self.columns, cells, strict=True)) for cells in rows]

    def texts(self, name: str, longest: int = LONGEST_ROW) -> Array:
        cells = self.columns[name]
        for row, cell in enumerate(cells):
            if isinstance(cell, list | dict | np.ndarray):
                raise self.error(row, f"{name!r} holds several values, where one is needed")
            if isinstance(cell, str | bytes) and len(cell) > longest:
                raise self.error(row, f"{name!r} has a cell longer than {longest:,} characters")
        return np.array([as_text(cell) for cell in cells], dtype=object)

    def names(self, column: str) -> Array:
        """Labels or tasks. A space that does not break looks like any other, and must match one."""
        texts = self.texts(column, LONGEST_LABEL)
        return np.array([text.replace("\u00a0", " ") for text in texts], dtype=object)

    def drop(self, unwanted: Array, reason: str) -> None:
        if unwanted.any():
            self.note("dropped", self.rows[unwanted], reason)
            kept = np.flatnonzero(~unwanted)
            self.rows = self.rows[kept]
            for name, cells in self.columns.items():
                self.columns[name] = (
                    cells[kept] if isinstance(cells, np.ndarray) else [cells[row] for row in kept]
                )

    def error(self, position: int | np.integer, cause: str) -> SMAError:
        return row_error(self.path, self.rows[position], cause)

    def note(self, before: str, rows: Array | Sequence[int], after: str) -> None:
        if len(rows):
            self.notes.append(f"{before} {counted(rows)} {after}")

    def warn(self, note: str) -> None:
        self.notes.append(note)
        self.warnings.append(note)

    def warn_of_values(self, name: str, positions: list[int], what: str) -> None:
        """Name the values that a column has at these positions, and say `what` they are."""
        if positions:
            values = listed(dict.fromkeys(as_text(self.columns[name][row]) for row in positions))
            rows = counted(self.rows[positions])
            self.warn(f"under {name!r}, the values {values} in {rows} are {what}")


def row_error(path: Path, row: object, cause: str) -> SMAError:
    return SMAError(f"{path}, row {row}: {cause}.")


@contextmanager
def reading(path: Path, what: str, *errors: type[Exception]) -> Iterator[None]:
    """Turns a library's `errors`, and those of any damaged file, into ours."""
    errors += OSError, ValueError, EOFError
    try:
        yield
    except SMAError:
        raise
    except errors as error:
        raise SMAError(f"Could not read {path} as {what} ({first_line(error)}).") from error


def counted(rows: Array | Sequence[object], what: str = "row") -> str:
    """As in "4 rows (2, 7, 9, ...)"."""
    first = ", ".join(map(str, rows[:3])) + ", ..." * (len(rows) > 3)
    return f"{plural(len(rows), what)} ({first})"


def listed(names: Iterable[str], most: int = 6) -> str:
    shown = [repr(name[:40]) for name in names]
    return ", ".join(shown[:most]) + f" and {len(shown) - most:,} more" * (len(shown) > most)


def numbered(place: int | np.integer) -> str:
    """The name of a column that has none."""
    return f"column_{place + 1}"


def column_names(path: Path, header: Collection[str]) -> list[str]:
    too_many = f"{path} has {len(header):,} columns, and the limit is {MOST_COLUMNS:,}."
    require(len(header) <= MOST_COLUMNS, too_many)
    names = [plain_name(name) or f"unnamed:_{place}" for place, name in enumerate(header)]
    for name, times in Counter(names).most_common(1):
        require(times == 1, f"{path} has {times} columns called {name!r}: rename all but one.")
    return names


def as_text(cell: Any) -> str:
    """The integer 7, the float 7.0 and the text " 7" all give "7"."""
    if isinstance(cell, str):
        text = cell.strip("\0").strip().replace("\r\n", "\n").replace("\r", "\n")
        return unicodedata.normalize("NFC", text)
    if isinstance(cell, bytes):
        return as_text(cell.decode(errors="replace"))
    if isinstance(cell, float | np.floating) and float(cell).is_integer():
        return str(int(cell))
    is_nan = isinstance(cell, float | np.floating) and cell != cell
    return "" if cell is None or is_nan else str(cell)
