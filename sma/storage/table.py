"""A growing table of typed columns."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from sma.errors import require
from sma.storage.state import Array, State


class Table:
    """Columns are zero until written. Integer columns hold no negative values.

    The state is as small as the values allow: it leaves out a column that was always zero, and
    holds integers in the narrowest type that they have needed. Columns whose names start with an
    underscore are working forms, which a subclass stores in its own way or not at all.
    """

    def __init__(self, **columns: DTypeLike) -> None:
        self._size = self._capacity = 0
        self._columns: dict[str, Array] = {}
        self._stored_as: dict[str, np.dtype[Any]] = {}
        self.version = 0  # Rises with every change, which tells caches that they are stale.
        for name, dtype in columns.items():
            self.declare(name, dtype)

    def declare(self, name: str, dtype: DTypeLike, shape: tuple[int, ...] = ()) -> None:
        """Add a column, unless it exists."""
        if name not in self._columns:
            self._columns[name] = np.zeros((self._capacity, *shape), dtype)

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, name: str) -> Array:
        """A read-only view, good until the table next changes."""
        view = self._columns[name][: self._size]
        view.flags.writeable = False
        return view

    def set(self, rows: Array | slice, **values: ArrayLike) -> None:
        for name, value in values.items():
            column = self._columns[name]
            array = np.asarray(value, dtype=column.dtype)
            if not name.startswith("_") and array.any():
                needed = column.dtype
                if needed.kind in "iu":
                    require(array.min() >= 0, f"The column {name!r} holds no negative integers.")
                    needed = np.min_scalar_type(array.max())
                self._stored_as[name] = np.promote_types(self._stored_as.get(name, needed), needed)
            column[: self._size][rows] = array
        self.version += 1

    def append(self, size: int, /, **values: ArrayLike) -> Array:
        """Add `size` rows and return their positions."""
        rows = np.arange(self._size, self._size + size)
        if self._size + size > self._capacity:
            self._capacity = max(self._size + size, self._capacity * 3 // 2)
            for name, column in self._columns.items():
                self._columns[name] = np.zeros((self._capacity, *column.shape[1:]), column.dtype)
                self._columns[name][: self._size] = column[: self._size]
        self._size += size
        self.set(rows, **values)
        return rows

    def remove(self, rows: Array | slice) -> None:
        """Later rows move up, keeping their order."""
        keep = np.ones(self._size, dtype=bool)
        keep[rows] = False
        if keep.all():
            return
        first, size = int(keep.argmin()), int(keep.sum())
        for column in self._columns.values():
            column[first:size] = column[first : self._size][keep[first:]]
            column[size : self._size] = 0
        self._size = size
        self.version += 1

    @property
    def row_bytes(self) -> int:
        """What the stored columns take for one row."""
        return sum(
            dtype.itemsize * int(np.prod(self._columns[name].shape[1:]))
            if self._columns[name].ndim > 1
            else dtype.itemsize
            for name, dtype in self._stored_as.items()
        )

    @property
    def nbytes(self) -> int:
        return 8 + self._size * self.row_bytes

    def state(self) -> State:
        columns = {f"column.{n}": self[n].astype(dtype) for n, dtype in self._stored_as.items()}
        return {"size": np.array([self._size]), **columns}

    def restore(self, state: State) -> None:
        self.remove(slice(None))
        self._stored_as = {}
        self.append(int(state["size"][0]))
        for key, array in state.items():
            if key.startswith("column."):
                name = key.removeprefix("column.")
                self.declare(name, int if array.dtype.kind == "u" else array.dtype, array.shape[1:])
                self._columns[name][: self._size] = array
                self._stored_as[name] = array.dtype
