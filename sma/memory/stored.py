"""`StoredMemory`: a memory in a SQLite file, which keeps what it erased out of later merges."""

import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

import numpy as np

from sma._utils.errors import SMAError, require
from sma._utils.names import plugins_in
from sma._utils.plugins import Offered, pinned
from sma._utils.settings import fill, parse_budget
from sma._utils.threads import synchronized
from sma.consolidation.context import NO_IDS
from sma.encoders.layout import Records
from sma.memory.backend import Backend, Kind
from sma.memory.contents import summary
from sma.memory.editing import erase, erase_from
from sma.memory.engine import MOST_WAITING
from sma.memory.reteaching import SHORT
from sma.memory.settings import MemorySettings
from sma.memory.synthetic import SyntheticMemory
from sma.storage.database import Database, format_of
from sma.storage.erasures import Erased, Erasures
from sma.storage.persistent import Contents, Persistent, Provenance
from sma.storage.state import Array, Label, State
from sma.storage.table import ALL_ROWS, Table

Origins = dict[int, Provenance]  # By an episode's id.
Identities = dict[int, object]

_USUAL_BUDGET = "1GiB"


@synchronized
class StoredMemory(SyntheticMemory):
    """A `SyntheticMemory` that lives in a SQLite file, which is made when it first learns.

    Each call that changes it is one transaction, which is on the disk when the call returns, and
    each call sees what other programs have written. A file keeps the budget, seed, encoder and
    settings that it was made with. Leave them out, or give the same ones: others are refused.

    Args:
        path: The file.
        budget: As for `SyntheticMemory`. `auto` is the file's, or 1 GiB for a new one.
        encoder: As for `SyntheticMemory`.
        device: `auto`, `cpu`, `cuda`, `cuda:N` or `mps`.
        seed: By default the file's, or 0 for a new one.
        read_only: Whether to refuse every change.
        wait: Seconds to wait for another writer.
        key: A passphrase that encrypts the file.
        plugins: The parts of your own that the file was made with, by name or as objects.
        **settings: The fields of `MemorySettings`. Here `network` is `none` unless given, since
            memories that train their own encoder cannot merge.

    Example:
        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     with StoredMemory(f"{folder}/memory.db", encoder="hashing") as memory:
        ...         ids = memory.observe(["will it rain?"], ["weather"])
        ...     with StoredMemory(f"{folder}/memory.db") as memory:
        ...         memory.labels
        ['weather']
    """

    _backend: "FileBackend"

    def __init__(
        self,
        path: str | Path,
        budget: str | int | None = "auto",
        *,
        encoder: Any = "auto",
        device: str = "auto",
        seed: int | None = None,
        read_only: bool = False,
        wait: float = 60,
        key: str | None = None,
        plugins: Sequence[Any] = (),
        **settings: Any,
    ) -> None:
        size = _USUAL_BUDGET if budget == "auto" else budget
        usual = {"network": "none"} | settings
        super().__init__(size, encoder=encoder, device=device, seed=seed or 0, **usual)
        asked: dict[str, Any] = {} if budget == "auto" else {"budget": parse_budget(budget)}
        asked |= {} if seed is None else {"seed": seed}
        database = Database(Path(path).expanduser(), read_only=read_only, wait=wait, key=key)
        self._backend = FileBackend(database, self._backend, asked | settings, plugins)
        try:
            self._backend.catch_up()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        """Let go of the file, which folds its log into it. A later call opens it again."""
        self._backend.close()

    def __getstate__(self) -> dict[str, Any]:
        raise TypeError("A StoredMemory cannot be pickled or copied: open its file again.")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def erase(self, ids: Sequence[int] | Array = (), *, labels: Sequence[Label] = ()) -> int:
        """Erase as a `SyntheticMemory` does, and rewrite the file so that no copy stays in it.

        What is erased also stays out of a merge with an older copy. You can teach it again.
        """
        backend = self._backend
        with backend.changing():
            before, inputs = _identities(backend.kinds, backend.origins())
            known = backend.kinds[0].engine.vocabulary.labels if backend.kinds else []
            count = super().erase(ids, labels=labels)
            left = {episode for kind in backend.kinds for episode in kind.ids.tolist()}
            gone: list[object] = [before[episode] for episode in before.keys() - left]
            # An input of which no episode is left stays out wherever the other file learned it.
            gone += set(inputs.values()) - {inputs.get(episode) for episode in left}
            gone += [["label", str(label), None] for label in known if label in list(labels)]
            Erasures(backend.database).record("", ((each, None) for each in gone))
        backend.database.scrub()
        return count

    def provenance(self, episode: int) -> tuple[str | None, datetime | None]:
        """Give the file and row (such as `tickets.csv:12`) and the time that an episode came from.

        `episode` is its id. What is not known is None.
        """
        origins = self._backend.origins(int(episode)) if self._backend.database.exists else {}
        source, seconds = origins.get(episode, (None, None))
        return source, None if seconds is None else datetime.fromtimestamp(int(seconds), UTC)


class FileBackend(Persistent, Backend):
    """The memory in `database`, or else one like `blank`.

    A file is refused unless it was made with any budget, seed and settings that are `asked`.
    """

    def __init__(
        self, database: Database, blank: Backend, asked: dict[str, Any], plugins: Sequence[Any]
    ) -> None:
        Backend.__init__(self, blank.budget, blank.seed, blank.settings, blank.intakes)
        Persistent.__init__(self, database)
        self._blank, self._asked = blank, asked
        require(isinstance(plugins, list | tuple), "Give plugins as a list.")
        self._plugins = [*map(pinned, plugins), *plugins_in(asdict(self.settings))]
        self._recalled: deque[int] = deque(maxlen=MOST_WAITING)

    def current(self) -> list[Kind]:
        self.catch_up()
        return self.kinds

    @contextmanager
    def changing(self) -> Iterator[None]:
        with super().changing():
            versions = {kind.engine: kind.engine.bank.version for kind in self.kinds}
            if self._recalled:
                super().count_uses(np.array(self._recalled))
            self._recalled.clear()
            with Backend.changing(self):
                yield
            for _, _, engine, base in self.kinds:
                bank = engine.bank
                if bank.total("merged"):  # A gist comes from no one row.
                    gists = bank.written_since(versions.get(engine, 0)) & (bank["merged"] > 0)
                    self.sources |= dict.fromkeys((bank["id"][gists] + base).tolist(), (None, None))

    def note_origin(self, ids: Array, inputs: Any) -> None:
        places = inputs.places() if isinstance(inputs, Records) else [None] * len(ids)
        now = time.time()
        self.sources = {i: (place, now) for i, place in zip(ids.tolist(), places, strict=True)}

    def origins(self, episode: int | None = None) -> Origins:
        """By id, where and when one `episode` came from, or all."""
        with self.transaction() as connection:
            return self.mirror.sources(connection, episode) if self.kinds else {}

    def count_uses(self, ids: Array) -> None:
        if not self.database.read_only:  # They wait for the next change, so recall only reads.
            self._recalled.extend(ids.tolist())

    def state(self, rows: slice = ALL_ROWS) -> State:
        self._store_uses()
        return super().state(rows)

    def close(self) -> None:
        self._store_uses()
        self.database.close()

    def _store_uses(self) -> None:
        if self._recalled:
            with suppress(SMAError), self.changing():  # Counts of uses are not worth an error.
                pass

    @property
    def _tables(self) -> dict[str, Table]:
        return {
            f"{name}+{kind.base}": table
            for kind in self.kinds
            for name, table in kind.engine.tables.items()
        }

    def _contents(self) -> Contents:
        return Contents(self.description(), super().state(slice(0)), self._tables)

    def _become(self, description: dict[str, Any] | None, arrays: State) -> Mapping[str, Table]:
        self.kinds, self.intakes = [], self._blank.intakes
        if description is not None:
            self.load(description, arrays, Offered(self._plugins, self.database.path))
            self._require_as_asked(description)
        return self._tables

    def _require_as_asked(self, description: dict[str, Any]) -> None:
        path, stored = self.database.path, asdict(self.settings)
        given = {name: value for name, value in self._asked.items() if name in stored}
        try:
            asked = self._asked | (asdict(fill(MemorySettings, stored, given)) if given else {})
        except SMAError:  # Another part was asked for, which the stored one's settings do not suit.
            alone = asdict(self._blank.settings)
            asked = self._asked | {name: alone[name] for name in given}
        for name, made_with in (description | stored).items():
            refusal = f"{path} was made with {name}={made_with}, which cannot change: leave it out."
            require(asked.get(name, made_with) == made_with, refusal)


def backend_of(memory: StoredMemory) -> FileBackend:
    """The backend, for SMA's commands and for merging, which need more than users do."""
    return memory._backend  # noqa: SLF001


def summary_of(memory: StoredMemory) -> dict[str, Any]:
    backend = backend_of(memory)
    with backend.transaction() as connection:
        return {"format": format_of(connection)} | summary(backend, backend.database.file)


def _identities(kinds: Sequence[Kind], origins: Origins) -> tuple[Identities, Identities]:
    """What tells each episode in any file, and what tells its input, where there is such a thing.

    The id itself would not: a merge changes ids, and keeps one of the rows that two files learned.
    """
    episodes, inputs = Identities(), Identities()
    for _, _, engine, base in kinds:
        bank, names = engine.bank, engine.names
        columns = (bank[name].tolist() for name in ("id", "fingerprint", "merged", "label"))
        for row, (episode, fingerprint, merged, label) in enumerate(zip(*columns, strict=True)):
            source, learned = origins.get(base + episode, (None, None))
            # A short fingerprint, or none, is shared by chance.
            telling = fingerprint if fingerprint > SHORT and not merged else None
            content, name = bank.text(row) or telling, str(names[label]) if merged else ""
            weak = learned, fingerprint or source or episode, merged, name
            episodes[base + episode] = source, content or weak
            if content:
                inputs[base + episode] = "input", content, None
    return episodes, inputs


def leave_out(kinds: Sequence[Kind], origins: Origins, erased: Erased) -> tuple[int, int]:
    """Erase what was learned before it was `erased` elsewhere. Counts episodes and labels."""

    def erased_at(identity: object) -> float:
        return max((each.time for each in erased.of(identity)), default=-np.inf)

    labels, count = kinds[0].engine.vocabulary.labels, 0
    ends = {label: erased_at(["label", str(label), None]) for label in labels}
    episodes, inputs = _identities(kinds, origins)
    times = {episode: erased_at(identity) for episode, identity in episodes.items()}
    for episode, identity in inputs.items():
        times[episode] = max(times[episode], erased_at(identity))
    taught_again: set[Label] = set()
    for kind in kinds:
        engine, names = kind.engine, kind.engine.vocabulary.labels
        bank, nodes = engine.bank, engine.graph.nodes
        ids, until = kind.ids.tolist(), np.array([-np.inf, *map(ends.get, names)])
        learned = np.array([origins.get(i, (None, None))[1] or 0 for i in ids])
        old = learned <= np.fmax([times[i] for i in ids], until[bank["label"]])
        taught_again |= {names[number - 1] for number in bank["label"][~old] if number}
        # The concepts of an erased label stand for its forgotten episodes too.
        stale = (until[nodes["label"]] > 0) & ~np.isin(nodes["id"], bank["concept"][~old])
        kept = names if len(kinds) > 1 else []
        count += erase(engine, np.flatnonzero(old), NO_IDS, kept, nodes["id"][stale])
    gone = [label for label in labels if ends[label] > 0 and label not in taught_again]
    erase_from(kinds, NO_IDS, gone)
    return count, len(labels) - len(kinds[0].engine.vocabulary)
