"""One user's core, in the file or only in this process."""

from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from typing import Any

from sma.core import MOST_CITED
from sma.dialogue.core import DialogueCore
from sma.dialogue.mind import Mind
from sma.encoders.intake import Intake
from sma.errors import require
from sma.settings import parse_budget
from sma.storage.database import Database
from sma.storage.kept import Contents, Kept
from sma.storage.state import State
from sma.storage.table import Table

_USUAL_BUDGET = "256MiB"


class Account:
    """The `budget` may be `auto`. `cited` has the turns recalled since the last change."""

    def __init__(self, mind: Mind, intake: Intake, budget: str | int | None) -> None:
        self._mind, self._intake, self._asked = mind, intake, budget
        self.core: DialogueCore | None = None
        self.cited: deque[int] = deque(maxlen=MOST_CITED)
        self._forget()

    def _forget(self) -> None:
        self.core, self._used = None, self._intake
        self._budget = parse_budget(_USUAL_BUDGET if self._asked == "auto" else self._asked)

    def reading(self) -> AbstractContextManager[Any]:
        return nullcontext()

    def changing(self) -> AbstractContextManager[Any]:
        return nullcontext()

    def opened(self) -> DialogueCore:
        if self.core is None:
            self._used = self._intake.settled(["text"])
            self.core = self._new_core(self._used(["text"], None)[0].shape[1])
        return self.core

    def _new_core(self, width: int) -> DialogueCore:
        same = self._used.encoder is self._mind.encoder
        mind = self._mind if same else replace(self._mind, encoder=self._used.encoder)
        return DialogueCore(mind, width, self._budget)


class StoredAccount(Kept, Account):
    def __init__(
        self, database: Database, user: str, mind: Mind, intake: Intake, budget: str | int | None
    ) -> None:
        Account.__init__(self, mind, intake, budget)
        Kept.__init__(self, database, user)

    def reading(self) -> AbstractContextManager[Any]:
        return self._transaction() if self._database.exists else nullcontext()

    @contextmanager
    def changing(self) -> Iterator[None]:
        with self._changing():
            last = self.core.bank.last_id if self.core else 0
            yield
            ids = self.core.bank["id"].tolist() if self.core else []
            self._sources = {turn: None for turn in ids if turn > last}

    def _contents(self) -> Contents:
        description = {"budget": self._budget, "encoder": self._used.describe()}
        if self.core is None:
            return Contents(description, {}, {})
        return Contents(description, self.core.state(rows=slice(0)), self.core.tables)

    def _become(self, description: dict[str, Any] | None, arrays: State) -> Mapping[str, Table]:
        self._forget()
        if description is None or not arrays:
            return {}
        made_with = description["budget"]
        require(
            self._asked == "auto" or self._budget == made_with,
            f"This user's memory was made with budget={made_with}, which cannot change.",
        )
        self._budget, self._used = made_with, self._intake.restored(description["encoder"])
        self.core = self._new_core(int(arrays["shape"][0]))
        self.core.restore(arrays)
        return self.core.tables
