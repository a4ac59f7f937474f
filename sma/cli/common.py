"""What the commands share: arguments, the reading of KEY=VALUE pairs, and printing."""

import json
import sys
from collections.abc import Sequence
from dataclasses import asdict, fields, is_dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from sma._utils.errors import printable, require, unknown

Memory = Annotated[Path, Argument(metavar="MEMORY")]
File = Annotated[Path, Argument(metavar="FILE")]
Query = Annotated[str, Argument(metavar="QUERY")]
Options = Annotated[list[str] | None, Argument(metavar="[KEY=VALUE]...")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
ANY_TEXT = {"ignore_unknown_options": True}  # For a command whose text may start with a minus.

# The types of keys. Their defaults are those of the function that they are passed to.
LOADING: dict[str, Any] = {"device": str, "plugins": list}
OPENING = LOADING | {"budget": object, "encoder": str | dict, "wait": int | float, "sma": dict}


def read_keys(options: Options, **types: Any) -> dict[str, Any]:
    """The keys that were given. A key whose type is a dataclass always gets one, filled in."""
    from sma._utils.settings import fill
    from sma.evaluation.options import read_options

    for option in options or []:  # A command's other arguments may have spilled into them.
        require(not option.startswith("--"), f"There is no option {option}: see --help.")
        expected = "=" in option or option.endswith((".yaml", ".yml"))
        require(expected, f"{option!r} is no KEY=VALUE: give one file, and quotes around a query.")
    given, groups, known = read_options(options or []), {}, list(types)
    for key, schema in types.items():
        if isinstance(schema, type) and is_dataclass(schema):
            groups[key] = fill(schema, given.pop(key, {}), prefix=f"{key}.")
            known += [f"{key}.{field.name}" for field in fields(schema)]
    for key, value in given.items():
        if key not in types:
            raise unknown("key", str(key), known)
        require(isinstance(value, types[key]), f"Bad value for {key}: {value!r}.")
    return given | groups


def show(text: object) -> None:
    print(printable(str(text)), flush=True)


def say(note: str) -> None:
    print(printable(note), file=sys.stderr)


def show_json(content: object) -> None:
    def plain(value: Any) -> object:
        return value.isoformat() if hasattr(value, "isoformat") else asdict(value)

    print(json.dumps(content, indent=1, default=plain))


def show_table(title: str, header: list[str], rows: Sequence[Any], numeric: int = 0) -> None:
    """Print a table, unless it is empty. Its last `numeric` columns are aligned to the right."""
    from sma.reporting.table import Table, print_table

    def written(cell: object, column: int) -> str:
        if column >= words and isinstance(cell, int):
            return f"{cell:,}"
        return "" if cell is None else str(cell)

    words = len(header) - numeric
    if rows:
        cells = [list(map(written, row, range(len(header)))) for row in rows]
        print_table(Table(title, title, header, cells, text_columns=words))
