"""One owner's core, in its part of the file."""

import json
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import asdict, dataclass, field, replace
from sqlite3 import Connection
from typing import Any

from sma._utils.errors import SMAError, require
from sma._utils.plugins import Offered
from sma._utils.settings import fill, parse_budget
from sma.dialogue.core import DialogueCore
from sma.dialogue.model import DialogueModel
from sma.dialogue.privacy import KINDS
from sma.dialogue.settings import DialogueSettings
from sma.encoders.intake import Intake
from sma.storage.database import COMMON, Database
from sma.storage.migrations import FORMAT
from sma.storage.persistent import Contents, Persistent
from sma.storage.state import State
from sma.storage.table import Table

_USUAL_BUDGET = "256MiB"


@dataclass(frozen=True)
class Options:
    """What a file was opened with, for all of its owners."""

    model: DialogueModel
    intake: Intake
    budget: str | int | None  # It may be `auto`.
    asked: Mapping[str, Any]  # The settings that the caller gave.
    settings: DialogueSettings  # Those over the defaults, for a new owner.
    plugins: Sequence[str]
    # Stored settings, with any conflict. Owners mostly have the same, and checking them is slow.
    checked: dict[str, tuple[DialogueSettings, str]] = field(default_factory=dict)
    models: dict[int, DialogueModel] = field(default_factory=dict)  # For owners' own encoders.


class StoredCore(Persistent):
    """It has no `core` until its owner's first message."""

    settings: DialogueSettings
    _conflict: str

    def __init__(self, database: Database, owner: str, options: Options) -> None:
        super().__init__(database, owner)
        self.owner, self._options, self._common = owner, options, owner == COMMON
        self.core: DialogueCore | None = None
        self._reset()

    def reading(self) -> AbstractContextManager[Any]:
        return self.transaction() if self.database.exists else nullcontext()

    @contextmanager
    def changing(self, last: int | None = None) -> Iterator[None]:
        """`last` is the id of the last turn that the file has known, if the core has later ones."""
        with super().changing():
            if last is None:
                last = self.core.bank.last_id if self.core else 0
            yield
            ids, now = self.core.bank["id"].tolist() if self.core else [], int(time.time())
            self.sources = {turn: (None, now) for turn in ids if turn > last}

    def opened(self) -> DialogueCore:
        """The core that is to learn, which is made if need be."""
        if self.core is None:
            self.intake = self._options.intake.settled(["text"]).probed(["text"])
            self.core = self._new_core(self.intake(["text"], None)[0].shape[1])
        elif self._conflict:
            whose = "The common memory" if self._common else "This user's memory"
            raise SMAError(
                f"{whose} was made with {self._conflict}, which cannot change: leave it out."
            )
        return self.core

    def copy(self, other: "StoredCore", budget: int | None) -> DialogueCore:
        """Become what `other` is, which has a core."""
        self.intake, self.settings, self.budget = other.intake, other.settings, budget
        theirs = other.opened()
        self.core = self._new_core(theirs.graph.width)
        self.core.restore(theirs.state())
        return self.core

    def delete(self) -> None:
        with self.database.transaction(write=True) as connection:
            self.mirror.delete(connection)

    def _reset(self) -> None:
        options = self._options
        self.core, self.intake, self.settings = None, options.intake, options.settings
        self.budget = parse_budget(_USUAL_BUDGET if options.budget == "auto" else options.budget)
        self._conflict = ""  # A stored setting for which the caller has asked another value.
        self._lacks_marks = False

    def _new_core(self, width: int) -> DialogueCore:
        model, encoder = self._options.model, self.intake.encoder
        if encoder is not model.encoder:
            model = self._options.models.setdefault(id(encoder), replace(model, encoder=encoder))
        return DialogueCore(model, width, self.budget, self.settings, self._common)

    def _contents(self) -> Contents:
        description = {
            "budget": self.budget,
            "encoder": self.intake.describe(),
            "settings": asdict(self.settings),
            "marks": KINDS,
            "format": FORMAT,
        }
        if self.core is None:
            return Contents(description, {}, {})
        return Contents(description, self.core.state(rows=slice(0)), self.core.tables)

    def _become(self, description: dict[str, Any] | None, arrays: State) -> Mapping[str, Table]:
        self._reset()
        if description is None or not arrays:
            return {}
        self._adopt(description)
        self.core = self._new_core(int(arrays["shape"][0]))
        self.core.restore(arrays)
        return self.core.tables

    def _read(self, connection: Connection) -> None:
        """An older file gets its marks here, and keeps them from its next change on."""
        super()._read(connection)
        if self.core and self._lacks_marks:
            self.core.mark_background()
            self._lacks_marks = False

    def _adopt(self, description: dict[str, Any]) -> None:
        self._lacks_marks = not description["marks"]
        options, made_with = self._options, description["budget"]
        require(
            options.budget == "auto" or self._common or self.budget == made_with,
            f"This user's memory was made with budget={made_with}, which cannot change.",
        )
        offered = Offered(options.plugins, self.database.path)
        self.budget = made_with
        self.intake = options.intake.restored(description["encoder"], offered)
        if (key := json.dumps(description.get("settings"))) not in options.checked:
            settings = DialogueSettings.stored(description["settings"], offered)
            options.checked[key] = settings, _conflict(asdict(settings), options)
        self.settings, self._conflict = options.checked[key]


class InertCore(StoredCore):
    """Opened without its plug-ins, only so that entries can be removed, which runs none of them.

    Its description, and the arrays that its plug-ins keep, are written back as they were.
    """

    def _become(self, description: dict[str, Any] | None, arrays: State) -> Mapping[str, Table]:
        self._description, self._arrays = description or {}, arrays
        return super()._become(description, arrays)

    def _adopt(self, description: dict[str, Any]) -> None:
        self.budget, self.settings = description["budget"], DialogueSettings(rules=[])

    def _contents(self) -> Contents:
        _, arrays, tables = super()._contents()
        return Contents(self._description, self._arrays | arrays, tables)


def _conflict(stored: dict[str, Any], options: Options) -> str:
    try:
        asked = asdict(fill(DialogueSettings, stored, options.asked)) if options.asked else {}
    except SMAError:  # Another part was asked for, and the stored one's settings do not suit it.
        asked = {key: own for key, own in asdict(options.settings).items() if key in options.asked}
    return next((f"{key}={stored[key]}" for key in asked if asked[key] != stored[key]), "")
