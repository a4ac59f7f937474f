"""`StoredMemory`: a memory that lives in a SQLite file."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from sqlite3 import Connection
from typing import Any, Self

import numpy as np

from sma.core import MemorySettings
from sma.encoders.layout import Records
from sma.errors import SMAError, first_line, require
from sma.inspection import label_counts
from sma.memory import SyntheticMemory, vouched
from sma.settings import fill, parse_budget
from sma.storage.database import FORMAT, Database, damaged
from sma.storage.labels import Label
from sma.storage.mirror import Mirror
from sma.storage.state import Array

_USUAL_BUDGET = "1GiB"
_DESCRIPTION = "description"


class StoredMemory(SyntheticMemory):
    """Opens the memory at `path`, or makes it when it first learns.

    Each call that changes it is one transaction, on the disk when it returns, and each call sees
    what other programs have written. A writer waits for another for up to `wait` seconds. The
    `budget`, `seed`, `encoder` and `settings` are those it was made with: others are refused.
    """

    def __init__(
        self,
        path: str | Path,
        budget: str | int | None = "auto",
        *,
        encoder: str = "auto",
        device: str = "auto",
        seed: int | None = None,
        read_only: bool = False,
        wait: float = 60,
        plugins: Sequence[str] = (),
        **settings: Any,
    ) -> None:
        require(0 <= wait <= 10**6, f"wait is a number of seconds from 0 to a million, not {wait}.")
        own_budget = _USUAL_BUDGET if budget == "auto" else budget
        super().__init__(own_budget, encoder=encoder, device=device, seed=seed or 0, **settings)
        self._asked: dict[str, Any] = {} if budget == "auto" else {"budget": parse_budget(budget)}
        self._asked |= {} if seed is None else {"seed": seed}
        self._asked_settings, self._unused_intake = settings, self._intake
        self._plugins = [*plugins, *self._settings.rules, *self._settings.forgetting.signals]
        self._database = Database(Path(path).expanduser(), read_only=read_only, wait=wait)
        self._mirror = Mirror()
        self._open_transaction: Connection | None = None
        try:
            self._catch_up()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        """Let go of the file, which folds its log into it. A later call opens it again."""
        self._database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def erase(self, ids: Sequence[int] | Array = (), *, labels: Sequence[Label] = ()) -> int:
        """Also rewrites the file, so that no copy of what was erased stays in it."""
        count = super().erase(ids, labels=labels)
        self._database.scrub()
        return count

    def provenance(self, episode: int) -> tuple[str | None, datetime | None]:
        """The file and row that an episode came from, and when it was learned."""
        if not self._database.exists:
            return None, None
        with self._transaction() as connection:
            source, seconds = self._mirror.source_of(connection, int(episode))
        return source, None if seconds is None else datetime.fromtimestamp(seconds, UTC)

    def _summary(self) -> dict[str, Any]:
        layout = self._intake.layout
        return {
            "format": FORMAT,
            "encoder": self._intake.name,
            "columns": layout.columns if layout else [],
            "budget": self._budget,
            "used": self.nbytes,
            "file": self._database.file.stat().st_size,
            **self.sizes(),
            "labels": [] if self._core is None else label_counts(self._core),
        }

    def _learned(self, ids: Array, inputs: Any) -> None:
        places = inputs.places() if isinstance(inputs, Records) else [None] * len(ids)
        self._sources = dict(zip(ids.tolist(), places, strict=True))

    def _count_uses(self, ids: Array) -> None:
        if not self._database.read_only:
            super()._count_uses(ids)

    def _catch_up(self) -> None:
        if self._database.exists:
            with self._transaction():
                pass

    @contextmanager
    def _transaction(self, write: bool = False) -> Iterator[Connection]:
        """Brings this copy up to date. Within it, what other programs write is not seen."""
        if self._open_transaction is not None:
            yield self._open_transaction
            return
        try:
            with self._database.transaction(write=write) as self._open_transaction:
                self._read(self._open_transaction)
                yield self._open_transaction
        finally:
            self._open_transaction = None

    @contextmanager
    def _changing(self) -> Iterator[None]:
        self._sources = {}
        begun = False
        try:
            with self._transaction(write=True) as connection:
                begun = True
                yield
                if self._core is not None or self._mirror.revision:
                    self._write(connection)
        except BaseException:
            if begun:  # The file has gone back to what it was, so this copy must too.
                self._mirror.revision = -1
            raise

    def _write(self, connection: Connection) -> None:
        core, description = self._core, json.dumps(self._description()).encode()
        arrays = {} if core is None else core.state(rows=slice(0))
        arrays[_DESCRIPTION] = np.frombuffer(description, dtype=np.uint8)
        self._mirror.write(connection, arrays, {} if core is None else core.tables)
        self._mirror.note_sources(connection, self._sources)

    def _read(self, connection: Connection) -> None:
        if not self._mirror.is_behind(connection):
            return
        self._core, self._mirror.revision = None, -1
        try:
            arrays = self._mirror.read_arrays(connection)
            if _DESCRIPTION in arrays:
                self._adopt(json.loads(arrays.pop(_DESCRIPTION).tobytes()))
            else:
                self._intake = self._unused_intake
            core = self._restored_core(arrays)
            self._mirror.read_tables(connection, {} if core is None else core.tables)
        except SMAError:
            raise
        except (ValueError, TypeError, LookupError, RuntimeError, AttributeError) as error:
            raise damaged(self._database.path, first_line(error)) from error
        self._core = core

    def _adopt(self, description: dict[str, Any]) -> None:
        path = self._database.path
        stored = vouched(description["settings"], self._plugins, path)
        settings = fill(MemorySettings, stored)
        asked = self._asked | asdict(fill(MemorySettings, stored, self._asked_settings))
        for name, made_with in (description | asdict(settings)).items():
            require(
                asked.get(name, made_with) == made_with,
                f"{path} was made with {name}={made_with}, which cannot change: leave it out.",
            )
        self._budget, self._seed, self._settings = (
            description["budget"],
            description["seed"],
            settings,
        )
        self._intake = self._intake.restored(description["encoder"])
