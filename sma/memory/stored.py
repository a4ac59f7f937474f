"""`StoredMemory`: a memory that lives in a SQLite file."""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

from sma._utils.settings import parse_budget
from sma._utils.threads import synchronized
from sma.memory.erased import identities, input_identities, label_identities
from sma.memory.file_backend import FileBackend
from sma.memory.kinds import label_counts
from sma.memory.synthetic import SyntheticMemory
from sma.storage.database import Database, format_of
from sma.storage.erasures import Erasures
from sma.storage.labels import Label
from sma.storage.state import Array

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
    """

    _backend: FileBackend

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
        own_budget = _USUAL_BUDGET if budget == "auto" else budget
        usual = {"network": "none"} | settings
        super().__init__(own_budget, encoder=encoder, device=device, seed=seed or 0, **usual)
        asked: dict[str, Any] = {} if budget == "auto" else {"budget": parse_budget(budget)}
        asked |= {} if seed is None else {"seed": seed}
        database = Database(Path(path).expanduser(), read_only=read_only, wait=wait, key=key)
        self._backend = FileBackend(database, self._backend, asked, settings, plugins)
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
        """Remove episodes or whole labels, and rewrite the file so that no copy stays in it.

        They also stay out of a merge with an older copy. You can teach them again.

        Args:
            ids: Episodes, by the ids that `observe` and `recall` give.
            labels: Labels, which go with their episodes, concepts and names.

        Returns:
            How many episodes were removed.
        """
        backend = self._backend
        with backend.changing(), backend.transaction() as connection:
            before = identities(backend.kinds, backend.mirror.sources(connection))
            known = list(backend.core.vocabulary.labels) if backend.core else []
            count = super().erase(ids, labels=labels)
            left = {own for k in backend.kinds for own in (k.core.bank["id"] + k.base).tolist()}
            gone: list[object] = [before[own] for own in before.keys() - left]
            # An input of which no episode is left stays out wherever the other file learned it.
            inputs = input_identities(before)
            gone += set(inputs.values()) - {inputs.get(episode) for episode in left}
            gone += label_identities(label for label in known if label in list(labels))
            Erasures(backend.database).record("", ((each, None) for each in gone))
        backend.database.scrub()
        return count

    def provenance(self, episode: int) -> tuple[str | None, datetime | None]:
        """Say where an episode came from.

        Args:
            episode: Its id.

        Returns:
            Its file and row, such as `tickets.csv:12`, and when it was learned. Each is None if it
            is not known.
        """
        if not self._backend.database.exists:
            return None, None
        with self._backend.transaction() as connection:
            source, seconds = self._backend.mirror.source_of(connection, int(episode))
        return source, None if seconds is None else datetime.fromtimestamp(int(seconds), UTC)


def observe_part(
    memory: StoredMemory, inputs: Any, labels: Array | None, earlier: int, last: bool
) -> None:
    """Learn some rows of a file, which is one batch. So many of its rows came `earlier`."""
    memory._observe(inputs, labels, False, earlier, last)  # noqa: SLF001


def backend_of(memory: StoredMemory) -> FileBackend:
    """For SMA's own commands and for merging, which need more than users do."""
    return memory._backend  # noqa: SLF001


def summary_of(memory: StoredMemory) -> dict[str, Any]:
    """What `sma inspect` shows."""
    backend = backend_of(memory)
    with backend.transaction() as connection:
        layout, kinds = backend.intake.layout, backend.kinds
        each = [
            {
                "kind": kind.name,
                "encoder": kind.intake.name,
                "used": kind.core.nbytes,
                "episodes": len(kind.core.bank),
                "concepts": len(kind.core.graph.concept_rows),
            }
            for kind in kinds
        ]
        return {
            "format": format_of(connection),
            "encoder": backend.intake.name,
            "columns": layout.columns if layout else [],
            "budget": backend.budget,
            "used": memory.nbytes,
            "file": backend.database.file.stat().st_size,
            **memory.sizes(),
            **({"kinds": each} if len(each) > 1 else {}),
            "labels": label_counts(kinds),
        }
