"""Growing tables of typed columns, whose rows may also have a compressed vector and a text."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from sma._utils.errors import SMAError
from sma.storage.codec import MAX_BITS, Code, Codec, truncate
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
        copied, shift = other.columns, self.last_id
        for name, column in copied.items():
            self.declare(name, column.dtype, column.shape[1:])
        rows = self.append(len(other), **copied | {self.key: other[self.key] + shift} | values)
        self.last_id = shift + other.last_id
        return rows

    def shifted(self, **shifts: int) -> State:
        """Columns of ids, each raised by its shift for `extend`. A 0 means none, and stays."""
        return {name: self[name] + shift * (self[name] > 0) for name, shift in shifts.items()}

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


class VectorTable(Table):
    """Ids count up from 1 and are never reused, so rows are sorted by id and 0 can mean "none".

    A row's vector has a precision of its own, from 0 to 8 bits a coordinate. The state holds one
    *plane* of `plane_bytes` for each of those bits.
    """

    key = "id"

    def __init__(self, codec: Codec, **columns: DTypeLike) -> None:
        super().__init__(bits=np.int32, scale=np.int32, offset=np.float32, _written=int, **columns)
        self.declare("_coded_at", int)  # As `_written`, but that fading does not count.
        self.declare("_levels", np.uint8, (codec.width,))
        self.codec = codec
        self.plane_bytes = -(-codec.width // 8)
        self.written_at = 0  # The version at which a vector last changed.

    def add(self, vectors: Array, bits: ArrayLike, **columns: ArrayLike) -> Array:
        """Store `vectors` [n, width] and return their ids [n]."""
        code, version = self.codec.encode(vectors, np.full(len(vectors), bits)), self.version + 1
        coded = {"bits": code.bits, "scale": code.scale, "offset": code.offset}
        stamps = {"_written": version, "_coded_at": version}
        rows = self.append(len(vectors), _levels=code.levels, **stamps, **coded, **columns)
        self.written_at = self.version
        self._coded(rows, vectors)
        return self._columns["id"][rows]

    def extend(self, other: Table, /, **values: ArrayLike) -> Array:
        rows = super().extend(other, **values)
        self._set_levels(rows, other["_levels"], other["bits"])
        return rows

    def rows(self, ids: Array) -> Array:
        """Where the rows with these ids, all of which must exist, now stand."""
        return np.searchsorted(self["id"], ids)

    def vectors(self, rows: Array | slice = slice(None)) -> Array:
        return self.codec.decode(self.code(rows))

    def code(self, rows: Array | slice, bits: Array | None = None) -> Code:
        """As stored, or as it would be with fewer `bits`."""
        bits = self["bits"][rows] if bits is None else bits
        return Code(self["_levels"][rows], bits, self["scale"][rows], self["offset"][rows])

    def write(self, rows: Array, vectors: Array, bits: ArrayLike) -> None:
        if len(rows):
            code = self.codec.encode(vectors, np.full(len(rows), bits))
            self.set(rows, scale=code.scale, offset=code.offset, _coded_at=self.version)
            self._set_levels(rows, code.levels, code.bits)
            self._coded(rows, vectors)

    def _coded(self, rows: Array, vectors: Array) -> None:
        """Called when these rows have been given codes of these vectors."""

    def coarsen(self, bits: ArrayLike) -> None:
        """Lower the precision of every row to at most `bits`, one number or one for each row."""
        limits = np.broadcast_to(bits, len(self))
        rows = np.flatnonzero(self["bits"] > limits)
        if len(rows):
            self._set_levels(rows, truncate(self["_levels"][rows], limits[rows]), limits[rows])

    def written_since(self, version: int) -> Array:
        """Which rows [n] have had their vector changed since the table had this version."""
        return self["_written"] > version

    def _set_levels(self, rows: Array | slice, levels: Array, bits: Array) -> None:
        self.set(rows, _levels=levels, bits=bits, _written=self.version + 1)
        self.written_at = self.version

    def packed(self, rows: Array) -> list[bytes]:
        """Each row's planes, the most significant first."""
        levels, sizes = self["_levels"][rows], self["bits"][rows] * self.plane_bytes
        planes = np.hstack([np.packbits(levels & (0x80 >> bit), axis=1) for bit in range(MAX_BITS)])
        return [row[:size].tobytes() for row, size in zip(planes, sizes.tolist(), strict=True)]

    def unpack(self, rows: Array, packed: Sequence[bytes]) -> None:
        """Give these rows, whose `bits` are set, what `packed` gave."""
        bits, whole = self["bits"][rows], MAX_BITS * self.plane_bytes
        if not np.array_equal(list(map(len, packed)), bits * self.plane_bytes):
            raise ValueError("a vector has the wrong length")
        joined = np.frombuffer(b"".join(row.ljust(whole, b"\0") for row in packed), np.uint8)
        levels = np.zeros((len(rows), self.codec.width), dtype=np.uint8)
        for bit, plane in enumerate(np.hsplit(joined.reshape(len(rows), whole), MAX_BITS)):
            levels |= np.unpackbits(plane, axis=1, count=self.codec.width) * np.uint8(0x80 >> bit)
        self._set_levels(rows, levels, bits)

    @property
    def plane_sizes(self) -> Array:
        """The bytes [n, 8] that each plane takes while its row has it."""
        return np.broadcast_to(self.plane_bytes, (len(self), MAX_BITS))

    @property
    def nbytes(self) -> int:
        return super().nbytes + 8 + self._planes_bytes()

    def state(self, rows: slice = ALL_ROWS) -> State:
        planes = self._planes(rows)
        return super().state(rows) | {"last_id": np.array([self.last_id]), "planes": planes}

    def restore(self, state: State) -> None:
        super().restore(state)
        self.last_id = int(state["last_id"][0])
        self._restore_planes(state["planes"])

    def _planes_bytes(self) -> int:
        return self.total("bits") * self.plane_bytes

    def _planes(self, rows: slice) -> Array:
        """[planes, plane_bytes]: the first plane of every row, then the second, and so on."""
        levels, bits = self["_levels"][rows], self["bits"][rows]
        planes = [np.packbits(levels[bits > k] & (0x80 >> k), axis=1) for k in range(MAX_BITS)]
        return np.concatenate(planes)

    def _restore_planes(self, planes: Array) -> None:
        levels = np.zeros_like(self["_levels"])
        for bit in range(MAX_BITS):
            rows = np.flatnonzero(self["bits"] > bit)
            plane, planes = planes[: len(rows)], planes[len(rows) :]
            levels[rows] |= np.unpackbits(plane, axis=1, count=self.codec.width) << (7 - bit)
        self._set_levels(ALL_ROWS, levels, self["bits"])


class TextTable(VectorTable):
    """A row may also have a text, and a note that is stored right after it."""

    def __init__(self, codec: Codec, **columns: DTypeLike) -> None:
        super().__init__(codec, text_bytes=np.int32, note_bytes=np.int32, _text=object, **columns)

    def set_texts(
        self, rows: Array, texts: Sequence[str], notes: Sequence[str] | None = None
    ) -> None:
        """Each row keeps its note, unless `notes` are given. `text_bytes` counts both."""
        if notes is None:
            notes = list(map(self.note, rows)) if self.total("note_bytes") else [""] * len(texts)
        pairs = zip(texts, notes, strict=True)
        encoded = [(text + note).encode(errors="surrogatepass") for text, note in pairs]
        self.set(rows, _text=encoded, text_bytes=list(map(len, encoded)))
        self.set(rows, note_bytes=list(map(text_bytes, notes)))

    def text(self, row: int) -> str | None:
        stored, noted = self._columns["_text"][row], self._columns["note_bytes"][row]
        return str(stored[: len(stored) - noted], errors="surrogatepass") if stored else None

    def texts(self, rows: Array) -> list[str]:
        """With "" for a row that has none."""
        return [self.text(row) or "" for row in rows.tolist()]

    def note(self, row: int) -> str:
        noted = self._columns["note_bytes"][row]
        return str(self._columns["_text"][row][-noted:], errors="surrogatepass") if noted else ""

    @property
    def nbytes(self) -> int:
        return super().nbytes + self.total("text_bytes")

    def state(self, rows: slice = ALL_ROWS) -> State:
        texts = b"".join(self["_text"][rows][self["text_bytes"][rows] > 0])
        return super().state(rows) | {"texts": np.frombuffer(texts, dtype=np.uint8)}

    def restore(self, state: State) -> None:
        super().restore(state)
        rows = np.flatnonzero(self["text_bytes"])
        if len(rows):
            texts = np.split(state["texts"], np.cumsum(self["text_bytes"][rows]))[:-1]
            self.set(rows, _text=[text.tobytes() for text in texts])


def text_bytes(text: str) -> int:
    return len(text.encode(errors="surrogatepass"))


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
