"""`sma inspect --html`."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sma._utils.errors import printable, require
from sma._utils.files import write_atomically
from sma.cli.memories import open_memory, saved_memory
from sma.evaluation.options import read_settings
from sma.memory.contents import contents, shown
from sma.memory.stored import backend_of
from sma.reporting.console import say
from sma.reporting.explorer import explorer_page, left_out


def explore(path: Path, arguments: Sequence[str], out: Path) -> None:
    file, page, options = path.expanduser(), out.expanduser().resolve(), read_settings(arguments)
    _require_free(page, out, file.resolve())
    if (memory := saved_memory(file, options)) is not None:
        (held, graph), encrypted = contents(memory._backend, {}), False  # noqa: SLF001
    else:
        held, graph, encrypted = _read_stored(path, options)
    held |= {"name": shown(file.name), "file": file.stat().st_size, "encrypted": encrypted}
    write_atomically(page, explorer_page(held, graph))
    if encrypted:
        warning = f"{path} is encrypted, but {out} is not: whoever has it can read its texts."
        warnings.warn(warning, stacklevel=1)
    if note := left_out(held):
        say(note)
    print(printable(f"Wrote {out}: open it in a browser."))


def _read_stored(path: Path, options: dict[str, Any]) -> tuple[dict[str, Any], Any, bool]:
    with open_memory(path, options, read_only=True) as memory:
        backend = backend_of(memory)
        database = backend.database
        with backend.transaction() as connection:
            others = database.rows("memories", None, "SELECT 1 FROM memories WHERE owner != ''")
            require(
                backend.kinds or not others,
                f"{path} is a conversation memory, and --html shows only a memory of labels: "
                f"`sma dialogue list {path} --user NAME` shows what it holds of one user.",
            )
            sources = backend.mirror.sources(connection) if backend.kinds else {}
            return *contents(backend, sources), database.encrypted


def _require_free(page: Path, named: Path, memory: Path) -> None:
    """An earlier page may be replaced, and nothing else."""
    own = [Path(f"{memory}{ending}") for ending in ("", "-wal", "-shm", "-journal")]
    same = page.exists() and memory.exists() and page.samefile(memory)
    require(not same and page not in own, f"{named} is the memory's own file: name another page.")
    require(
        not named.expanduser().exists()
        or (
            page.is_file() and (page.suffix.lower() in (".html", ".htm") or not page.stat().st_size)
        ),
        f"{named} exists and is not an .html file, so it is left alone: name another page.",
    )
