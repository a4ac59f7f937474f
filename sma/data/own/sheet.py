"""What every file format is read into: named columns of cells, not yet interpreted."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from sma._utils.errors import SMAError, plural
from sma._utils.limits import MOST_COLUMNS
from sma.encoders.layout import plain_name
from sma.storage.state import Array

Cells: TypeAlias = list[Any] | Array


@dataclass
class Sheet:
    """`rows` [n] say where each row stands in the file. `notes` are for the user to hear.

    The `warnings` are those of the notes that tell of cells which may have been misread.
    Some formats declare `categories` or a `label`. A `sparse` one leaves out its vectors' zeros.
    """

    path: Path
    columns: dict[str, Cells]
    rows: Array
    notes: list[str] = field(default_factory=list)
    delimiter: str = ""
    decimal: str | None = None
    headed: bool | None = True  # None if its first row is only taken to be a header.
    categories: list[str] = field(default_factory=list)
    label: str | None = None
    sparse: bool = False
    day_first: bool | None = None
    warnings: list[str] = field(default_factory=list)

    def error(self, position: int, cause: str) -> SMAError:
        return row_error(self.path, self.rows[position], cause)

    def objects(self) -> list[dict[str, Any]]:
        """Each row's cells by name."""
        rows = zip(*self.columns.values(), strict=True)
        return [dict(zip(self.columns, cells, strict=True)) for cells in rows]

    def note(self, before: str, rows: Array | Sequence[int], after: str) -> None:
        if len(rows):
            self.notes.append(f"{before} {counted(rows)} {after}")

    def warn(self, note: str) -> None:
        self.notes.append(note)
        self.warnings.append(note)

    def note_values(self, name: str, positions: Array | Sequence[int], what: str) -> None:
        """Name the values that a column has at these positions, and say `what` they are."""
        if len(positions):
            values = dict.fromkeys(as_text(self.columns[name][row])[:40] for row in positions)
            shown = ", ".join(map(repr, list(values)[:6])) + ", ..." * (len(values) > 6)
            where = counted(self.rows[np.asarray(positions)])
            self.warn(f"under {name!r}, the values {shown} in {where} are {what}")

    def drop(self, unwanted: Array, reason: str) -> None:
        if not unwanted.any():
            return
        self.note("dropped", self.rows[unwanted], reason)
        kept = np.flatnonzero(~unwanted)
        self.rows = self.rows[kept]
        self.columns = {
            name: cells[kept] if isinstance(cells, np.ndarray) else [cells[row] for row in kept]
            for name, cells in self.columns.items()
        }


def row_error(path: Path, row: object, cause: str) -> SMAError:
    return SMAError(f"{path}, row {row}: {cause}.")


def counted(rows: Array | Sequence[object], what: str = "row") -> str:
    """As in "4 rows (2, 7, 9, ...)"."""
    first = ", ".join(map(str, rows[:3])) + ", ..." * (len(rows) > 3)
    return f"{plural(len(rows), what)} ({first})"


def numbered(place: int | np.integer) -> str:
    """The name of a column that has none."""
    return f"column_{place + 1}"


def column_names(path: Path, header: Sequence[str]) -> list[str]:
    if len(header) > MOST_COLUMNS:
        raise SMAError(f"{path} has {len(header):,} columns, and the limit is {MOST_COLUMNS:,}.")
    names = [plain_name(name) or f"unnamed:_{place}" for place, name in enumerate(header)]
    for name, times in Counter(names).items():
        if times > 1:
            raise SMAError(f"{path} has {times} columns called {name!r}: rename all but one.")
    return names


def as_text(cell: Any) -> str:
    """The integer 7, the float 7.0 and the text " 7" all give "7"."""
    if isinstance(cell, str):
        return unicodedata.normalize(
            "NFC", cell.strip("\0").strip().replace("\r\n", "\n").replace("\r", "\n")
        )
    if isinstance(cell, bytes):
        return as_text(cell.decode(errors="replace"))
    if isinstance(cell, float | np.floating) and (cell != cell or float(cell).is_integer()):
        return "" if cell != cell else str(int(cell))
    return "" if cell is None else str(cell)
