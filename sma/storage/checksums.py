"""Checksums of a file's rows, which triggers keep in step with every write.

The rows of a table fall into groups, such as those of one memory. `checksums` has the sum of each
group's CRC-32s. So a write costs what it changes, and a row that is lost or comes back shows too.
"""

import zlib
from collections.abc import Iterable
from sqlite3 import Connection

OWNED = ("arrays", "episodes", "nodes", "edges", "residuals", "uses", "contexts")
# The column by which each table's rows are grouped, and looked up.
GROUPS = dict.fromkeys(OWNED, "memory") | {"memories": "owner", "settings": "name"}
GROUPS |= dict.fromkeys(("consents", "audit", "erasures"), "user")
_BLOCK = 64  # Episodes are also summed by blocks of ids, so that one is cheap to check.
_ADD = (
    "INSERT INTO checksums VALUES ({}, {}) "
    "ON CONFLICT (name, part, block) DO UPDATE SET total = total + excluded.total;"
)
_ROWS_DIFFER = "rows of its table `{}` do not match their checksum"


class Mismatch(Exception):
    """Its message is the cause, to which `Database` adds the file's name."""


def checksum(*cells: object) -> int:
    """Zeros at the end do not count, so a new column changes no row's checksum."""
    row = [(zlib.crc32(cell),) if type(cell) is bytes else cell for cell in cells]
    while row and row[-1] == 0:
        row.pop()
    return zlib.crc32(repr(row).encode())


def columns(connection: Connection, table: str) -> list[str]:
    """Empty if there is no such table, as a file of format 1 has no `checksums`."""
    return [row[1] for row in connection.execute(f"PRAGMA table_info({table})")]


def quoted(column: str) -> str:
    return '"' + column.replace('"', '""') + '"'


def check(connection: Connection, table: str, group: object, near: int | None = None) -> None:
    """Before a group's rows are read, or with None all rows. `near` is the id of one episode."""
    if not columns(connection, "checksums"):
        return
    ways, sums = [f"WHERE {GROUPS[table]} = :part"], "AND part = :part"
    if group is None:  # SQLite may read them with or without the index.
        ways, sums = ["NOT INDEXED", f"ORDER BY {GROUPS[table]}"], ""
    elif near is not None:
        ways[0] += f" AND id BETWEEN :block * {_BLOCK} AND (:block + 1) * {_BLOCK} - 1"
        sums += " AND block = :block"
    values = {"part": group, "block": (near or 0) // _BLOCK}
    query = f"SELECT ifnull(sum(total), 0) FROM checksums WHERE name = '{table}' {sums}"
    (stored,) = connection.execute(query, values).fetchone()
    for way in ways:
        rows = connection.execute(f"SELECT {_sum(connection, table)} FROM {table} {way}", values)
        if sum(each for (each,) in rows) != stored:
            raise Mismatch(_ROWS_DIFFER.format(table))


def check_schema(connection: Connection) -> None:
    query = "SELECT total FROM checksums WHERE name = 'schema'"
    stored = columns(connection, "checksums") and connection.execute(query).fetchall()
    if stored != [(_schema(connection),)]:
        raise Mismatch("the definitions of its tables do not match their checksum")


def check_file(connection: Connection) -> bool:
    """SQLite's own check of the structure, and then every sum. Returns whether there are sums."""
    query = "SELECT CAST(integrity_check AS BLOB) FROM pragma_integrity_check LIMIT 1"
    (verdict,) = connection.execute(query).fetchone()
    if verdict != b"ok":
        raise Mismatch(verdict.decode(errors="replace").split("***\n")[-1].splitlines()[0])
    if not columns(connection, "checksums"):
        return False
    for table in GROUPS:
        stored = f"SELECT * FROM checksums WHERE name = '{table}'"
        both = f"{stored} UNION ALL {_totals(connection, table)}"
        unpaired = f"SELECT 1 FROM ({both}) GROUP BY part, block, total HAVING count(*) != 2"
        if connection.execute(unpaired).fetchall():
            raise Mismatch(_ROWS_DIFFER.format(table))
    return True


def seal(connection: Connection, tables: Iterable[str] = GROUPS) -> None:
    """Store the checksums of these tables, which have none, and that of all definitions."""
    for table in tables:
        connection.execute(f"INSERT INTO checksums {_totals(connection, table)}")
    connection.execute("REPLACE INTO checksums VALUES ('schema', '', 0, ?)", [_schema(connection)])


def watch(connection: Connection, tables: Iterable[str] = GROUPS) -> None:
    """Make this connection's triggers for the columns that the tables now have."""
    for table in tables:
        old = _key(table, "old")
        add = _ADD.format(_key(table, "new"), _sum(connection, table, "new"))
        subtract = _ADD.format(old, "-" + _sum(connection, table, "old"))
        # A group's name may be a user's, so it goes with the last row.
        tidy = f"DELETE FROM checksums WHERE total = 0 AND (name, part, block) = ({old});"
        bodies = {"INSERT": add, "UPDATE": subtract + add + tidy, "DELETE": subtract + tidy}
        for event, body in bodies.items():
            trigger = f"{table}_{event} AFTER {event} ON main.{table}"
            connection.execute(f"DROP TRIGGER IF EXISTS temp.{table}_{event}")
            connection.execute(f"CREATE TEMP TRIGGER {trigger} BEGIN {body} END")


def add_column(connection: Connection, table: str, column: str) -> None:
    connection.execute(f"ALTER TABLE {table} ADD COLUMN {quoted(column)} DEFAULT 0")
    seal(connection, [])
    watch(connection, [table])


def _totals(connection: Connection, table: str) -> str:
    """SQL for the rows that `checksums` should have for a table."""
    return f"SELECT {_key(table, table)}, sum({_sum(connection, table)}) FROM {table} GROUP BY 2, 3"


def _key(table: str, row: str) -> str:
    """SQL for the name, part and block under which a row is summed."""
    block = f"{row}.id / {_BLOCK}" if table == "episodes" else "0"
    return f"'{table}', ifnull({row}.{GROUPS[table]}, ''), {block}"


def _sum(connection: Connection, table: str, row: str = "") -> str:
    """SQL for a row's checksum. Texts go in hex, since Python takes only valid UTF-8."""
    cells = (f"{row or table}.{quoted(column)}" for column in columns(connection, table))
    texts = (f"CASE typeof({cell}) WHEN 'text' THEN hex({cell}) ELSE {cell} END" for cell in cells)
    return f"checksum({', '.join(texts)})"


def _schema(connection: Connection) -> int:
    query = "SELECT CAST(sql AS BLOB) FROM sqlite_master WHERE type = 'table' AND name = ?"
    definitions = [sql for name in sorted(GROUPS) for (sql,) in connection.execute(query, [name])]
    return checksum(*definitions)
