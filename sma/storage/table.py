"""A growing table of typed columns."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from sma._utils.errors import SMAError
from sma.storage.state import Array, State

ALL_ROWS = slice(None)
CHUNK = 4096  # Rows worked on at once, where a table may be large.
ID_SPAN = 10**12  # How far apart the ids of a memory's kinds of input start.


class Table:
    """Columns are zero until written. Integer columns hold no negative values.

    The state is as small as the values allow: it leaves out a column that was always zero, and
    holds integers in the narrowest type that they have needed. Columns whose names start with an
    underscore are working forms, which a subclass stores in its own way or not at all.
    """

    key = "_key"  # A column that rises from row to row, and tells a row from all that were.

    def __init__(self, **columns: DTypeLike) -> None:
        self._size = self._capacity = self.last_id = 0
        self._columns: dict[str, Array] = {}
        self._cells: dict[str, int] = {}  # Of each column, in one row.
        self._stored_as: dict[str, np.dtype[Any]] = {}
        self.version = 0  # Rises with every change, which tells caches that they are stale.
        self.removed_at = 0  # The version at which rows last went.
        self._totals: dict[str, int] = {}
        for name, dtype in {self.key: int, "_changed": int, **columns}.items():
            self.declare(name, dtype)

    def declare(self, name: str, dtype: DTypeLike, shape: tuple[int, ...] = ()) -> None:
        """Add a column, unless it exists."""
        if name not in self._columns:
            self._columns[name] = np.zeros((self._capacity, *shape), dtype)
            self._cells[name] = math.prod(shape)

    def drop(self, name: str) -> None:
        """Take a column out of the state."""
        self.set(ALL_ROWS, **{name: 0})
        del self._stored_as[name]

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, name: str) -> Array:
        """A read-only view, good until the table next changes."""
        view = self._columns[name][: self._size]
        view.setflags(write=False)
        return view

    @property
    def columns(self) -> dict[str, Array]:
        return {name: self[name] for name in self._columns}

    def set(self, rows: Array | slice, **values: ArrayLike) -> None:
        for name, value in values.items():
            column = self._columns[name]
            if name[0] != "_":
                self._widen(name, np.asarray(value, dtype=column.dtype))
            column[: self._size][rows] = value
            self._totals.pop(name, None)
        self.version += 1
        self._columns["_changed"][: self._size][rows] = self.version

    def _widen(self, name: str, values: Array) -> None:
        """Store the column in a type that holds these values too."""
        needed, stored = values.dtype, self._stored_as.get(name)
        if needed.kind in "iu":
            # One pass finds both sign and size.
            bits = values.item() if values.size == 1 else int(np.bitwise_or.reduce(values, None))
            if bits < 0:
                raise SMAError(f"The column {name!r} holds no negative integers.")
            if bits >> (0 if stored is None else 8 * stored.itemsize):
                self._stored_as[name] = np.min_scalar_type(bits)
        elif stored is None and np.count_nonzero(values):
            self._stored_as[name] = needed

    def total(self, name: str) -> int:
        if name not in self._totals:
            written = name in self._stored_as or name.startswith("_")
            self._totals[name] = int(self[name].sum()) if written else 0
        return self._totals[name]

    def edition(self, size: int) -> tuple[int, ...]:
        """It changes whenever one of the first `size` rows does."""
        return size, self.removed_at, int(self._columns["_changed"][:size].max(initial=0))

    def reserve(self, size: int) -> None:
        if size > self._capacity:
            self._capacity = max(size, self._capacity * 17 // 16)
            for name in self._columns:
                shape = (self._capacity, *self._columns[name].shape[1:])
                try:  # In place, so that a large column is never held twice.
                    self._columns[name].resize(shape)
                except ValueError:  # Something still has a view of it.
                    self._columns[name] = self._columns[name].copy()
                    self._columns[name].resize(shape, refcheck=False)

    def append(self, size: int, /, **values: ArrayLike) -> Array:
        """Add `size` rows and return their positions."""
        rows = np.arange(self._size, self._size + size)
        self.reserve(self._size + size)
        self._size += size
        totals, keys = dict(self._totals), rows + (self.last_id + 1 + size - self._size)
        self.set(slice(self._size - size, None), **{self.key: keys, **values})
        for name in totals.keys() - self._totals.keys():  # So that no long column is summed again.
            self._totals[name] = totals[name] + int(self._columns[name][rows].sum())
        if size:
            self.last_id = max(self.last_id, int(self._columns[self.key][self._size - 1]))
        return rows

    def extend(self, other: "Table", /, **values: ArrayLike) -> Array:
        """Append a copy of its rows, but for these `values`, with keys that follow this table's."""
        for name, column in other.columns.items():
            self.declare(name, column.dtype, column.shape[1:])
        copied = other.columns
        shift = self.last_id
        rows = self.append(len(other), **copied | {self.key: other[self.key] + shift} | values)
        self.last_id = shift + other.last_id
        return rows

    def remove(self, rows: Array | slice) -> None:
        """Later rows move up, keeping their order."""
        keep = np.ones(self._size, dtype=bool)
        keep[rows] = False
        if keep.all():
            return
        first, size = int(keep.argmin()), int(keep.sum())
        survivors = first + np.flatnonzero(keep[first:])
        for name, column in self._columns.items():
            if name not in self._stored_as and not name.startswith("_"):
                continue
            for start in range(0, len(survivors), CHUNK):  # So that no column is copied whole.
                moved = survivors[start : start + CHUNK]
                column[first + start : first + start + len(moved)] = column[moved]
            column[size : self._size] = 0
        self._size, self._totals = size, {}
        self.removed_at = self.version = self.version + 1

    @property
    def row_bytes(self) -> int:
        """What the stored columns take for one row."""
        return sum([kind.itemsize * self._cells[name] for name, kind in self._stored_as.items()])

    @property
    def nbytes(self) -> int:
        return 8 + self._size * self.row_bytes

    @property
    def stored(self) -> list[str]:
        """The columns that the state holds."""
        return list(self._stored_as)

    def state(self, rows: slice = ALL_ROWS) -> State:
        """With no `rows`, all that remains is the table's layout and counters."""
        columns = {f"column.{n}": self[n][rows].astype(kind) for n, kind in self._stored_as.items()}
        return {"size": np.array([len(self[self.key][rows])]), **columns}

    def restore(self, state: State) -> None:
        self.remove(slice(None))
        self.append(int(state["size"][0]))
        self._stored_as, self._totals = {}, {}
        for key, array in state.items():
            if key.startswith("column."):
                name = key.removeprefix("column.")
                self.declare(name, int if array.dtype.kind == "u" else array.dtype, array.shape[1:])
                self._columns[name][: self._size] = array
                self._stored_as[name] = array.dtype


class Cursor:
    """How far a copy of a table, such as an index or a file, has followed it."""

    def __init__(self, stamp: str = "_changed") -> None:
        """`stamp` is the column with the version at which each row last changed."""
        self._stamp = stamp
        self.version, self.keys = -1, np.zeros(0, dtype=np.int64)

    def changes_in(self, table: Table) -> tuple[Array, Array]:
        """The rows that are new or altered, and the keys of those that went, since `move_to`."""
        gone = self.keys[:0]
        if table.version == self.version:
            return gone, gone
        if table.removed_at > self.version:
            gone = np.setdiff1d(self.keys, table[table.key], assume_unique=True)
        return np.flatnonzero(table[self._stamp] > self.version), gone

    def move_to(self, table: Table) -> None:
        if table.removed_at > self.version or len(table) != len(self.keys):
            self.keys = table[table.key].copy()
        self.version = table.version


class Watcher(Cursor):
    """A cursor that stays with one table."""

    def __init__(self, table: Table, stamp: str = "_changed") -> None:
        super().__init__(stamp)
        self.table = table

    def changes(self) -> tuple[Array, Array]:
        return self.changes_in(self.table)

    def catch_up(self) -> None:
        self.move_to(self.table)
