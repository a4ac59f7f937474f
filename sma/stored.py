"""`StoredMemory`: a memory that lives in a SQLite file."""

import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

import numpy as np

from sma.core import MOST_CITED, MemorySettings
from sma.encoders.layout import Records
from sma.errors import SMAError, require
from sma.inspection import label_counts
from sma.memory import SyntheticMemory, vouched
from sma.settings import fill, parse_budget
from sma.storage.database import FORMAT, Database
from sma.storage.kept import Contents, Kept
from sma.storage.labels import Label
from sma.storage.state import Array, State
from sma.storage.table import Table

_USUAL_BUDGET = "1GiB"


class StoredMemory(Kept, SyntheticMemory):
    """Opens the memory at `path`, or makes it when it first learns.

    Each call that changes it is one transaction, on the disk when it returns, and each call sees
    what other programs have written. A writer waits for another for up to `wait` seconds. The
    `budget`, `seed`, `encoder` and `settings` are those it was made with: others are refused.
    With a `key`, the file is encrypted.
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
        key: str | None = None,
        plugins: Sequence[str] = (),
        **settings: Any,
    ) -> None:
        own_budget = _USUAL_BUDGET if budget == "auto" else budget
        SyntheticMemory.__init__(
            self, own_budget, encoder=encoder, device=device, seed=seed or 0, **settings
        )
        self._asked: dict[str, Any] = {} if budget == "auto" else {"budget": parse_budget(budget)}
        self._asked |= {} if seed is None else {"seed": seed}
        self._cited: deque[int] = deque(maxlen=MOST_CITED)
        self._asked_settings, self._unused_intake = settings, self._intake
        self._plugins = [*plugins, *self._settings.rules, *self._settings.forgetting.signals]
        file = Path(path).expanduser()
        Kept.__init__(self, Database(file, read_only=read_only, wait=wait, key=key))
        try:
            self._catch_up()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        """Let go of the file, which folds its log into it. A later call opens it again."""
        if self._cited:
            with suppress(SMAError), self._changing():  # Counts of uses are not worth an error.
                pass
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
        now = int(time.time())
        self._sources = {i: (place, now) for i, place in zip(ids.tolist(), places, strict=True)}

    def _count_uses(self, ids: Array) -> None:
        if not self._database.read_only:  # They wait for the next change, so recall only reads.
            self._cited.extend(ids.tolist())

    @contextmanager
    def _changing(self) -> Iterator[None]:
        with super()._changing():
            if self._cited and self._core is not None:
                self._core.count_uses(np.array(self._cited))
            self._cited.clear()
            yield

    def _contents(self) -> Contents:
        if (core := self._core) is None:
            return Contents(self._description(), {}, {})
        return Contents(self._description(), core.state(rows=slice(0)), core.tables)

    def _become(self, description: dict[str, Any] | None, arrays: State) -> Mapping[str, Table]:
        self._core = None
        if description is None:
            self._intake = self._unused_intake
        else:
            self._adopt(description)
        self._core = self._restored_core(arrays)
        return {} if self._core is None else self._core.tables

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
