"""One user's conversation memory: the shared engine, with the rules and signals of dialogue."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from datetime import timedelta
from itertools import compress
from typing import Any, TypeVar

import numpy as np

from sma.data.messages.checking import USER, Message
from sma.dialogue.index import Index
from sma.dialogue.marks import Thread, passed_on
from sma.dialogue.model import DialogueModel
from sma.dialogue.privacy import Scope
from sma.dialogue.rules import DialogueSettings
from sma.dialogue.schema import NODE_COLUMNS, TURN_COLUMNS, rows_with, speaker_names
from sma.dialogue.view import DialogueContext, View
from sma.memory.engine import Engine
from sma.storage.state import Array, Label, State
from sma.storage.table import text_bytes
from sma.storage.weights import Weights

ERASED = "it had been erased"
_CONTEXT = 6  # Messages before a new one whose marks may pass to it, if they are sent again.
_COLUMN_BYTES = 26  # Beyond those of any episode.
_HOUR = timedelta(hours=1)

R = TypeVar("R")
# Each message's turn, or None if it was not stored; and why any were refused.
Admitted = tuple[list[int | None], Counter[str]]


class DialogueCore(Engine[DialogueModel]):
    """A `common` one has no narratives, so that no text in it has more than one author."""

    def __init__(
        self,
        model: DialogueModel,
        width: int,
        budget: int | None,
        settings: DialogueSettings | None = None,
        common: bool = False,
    ) -> None:
        super().__init__(model, Weights(), width, budget, settings or DialogueSettings())
        for table, columns in ((self.bank, TURN_COLUMNS), (self.graph.nodes, NODE_COLUMNS)):
            for name, kind in columns.items():
                table.declare(name, kind)
        self.index = Index(self.bank, self.graph.nodes, model)
        self.common, self.thread = common, Thread()
        self._writer: dict[str, Any] = {}  # What the rules know of them, only during `add`.

    def context(self, scope: Scope | None = None, **fields: Any) -> DialogueContext:
        fields = vars(super().context(**fields)) | {"scope": scope or Scope()} | self._writer
        fields |= {"index": self.index, "speakers": self.vocabulary, "common": self.common}
        return DialogueContext(**fields)

    def rule(self, kind: type[R]) -> R | None:
        """The one in use, if any. An edit is judged with its settings."""
        return next((rule for rule in self.rules.values() if isinstance(rule, kind)), None)

    def visible(
        self,
        scope: Scope | None = None,
        as_of: float = np.inf,
        where: Callable[[str], bool] | None = None,
    ) -> View:
        return View(self.context(scope), as_of, where)

    @property
    def episode_bytes(self) -> int:
        return super().episode_bytes + _COLUMN_BYTES

    def _headroom(self) -> int:
        """It consolidates after every call, so there is no period to make room for."""
        return self.budget // 100

    @property
    def speakers(self) -> list[str]:
        """Their names, which in the common memory are users'."""
        return list(dict.fromkeys(filter(None, speaker_names(self.vocabulary))))

    def require_room(self, labels: int, protected_bytes: int = 0, longest_text: int = 0) -> None:
        nodes = self.graph.nodes
        pinned = nodes["text_bytes"][nodes["pinned"]] + self.episode_bytes + nodes.row_bytes
        super().require_room(labels, protected_bytes + int(pinned.sum()), longest_text)

    def add(
        self,
        messages: Sequence[Message],
        scope: Scope | None = None,
        recalled: Mapping[str, int] | None = None,
        erased: Collection[Message] = (),
    ) -> Admitted:
        """A message that is held already keeps its turn. Any other that is `erased` gets none."""
        bank, scope, refusals = self.bank, scope or Scope(), Counter[str]()
        keys = numbered((m.time.timestamp(), m.speaker, m.content) for m in messages)
        batch = {key: m for key, m in zip(keys, messages, strict=True) if m.content}
        times = np.array([message.time.timestamp() for message in batch.values()])
        rows = rows_with(bank, "time", times)
        speakers = [self.vocabulary.labels[number] for number in bank["speaker"][rows]]
        held = numbered(zip(bank["time"][rows], speakers, bank.texts(rows), strict=True))
        turns = dict(zip(held, bank["id"][rows].tolist(), strict=True))
        if (new := np.array([key not in turns for key in batch])).any():
            with self.model.caching():
                marks = self._marks(list(batch.values()), times, new, scope)
                expires = np.array([message.expires for message in batch.values()])
                reasons = scope.refusals(marks, times, expires)
                reasons[[message in erased for message in batch.values()]] = ERASED
                refusals.update(filter(None, reasons[new]))
                if (allowed := new & (reasons == "")).any():
                    self._writer = {"scope": scope, "recalled": recalled or {}}
                    try:
                        ids = self._store(list(compress(batch.values(), allowed)), marks[allowed])
                    finally:
                        self._writer = {}
                    turns |= zip(compress(batch, allowed), ids.tolist(), strict=True)
        return [turns.get(key) for key in keys], refusals

    def _marks(self, messages: list[Message], times: Array, new: Array, scope: Scope) -> Array:
        """They are right for the `new` messages."""
        texts, users = [m.content for m in messages], np.array([not m.is_reply for m in messages])
        order, near = times.argsort(kind="stable"), new.copy()
        for step in range(1, _CONTEXT + 1):
            near[order[:-step]] |= new[order[step:]]
        marks = np.zeros(len(messages), dtype=int)
        marks[near] = self.model.marks(scope.policy, list(compress(texts, near)), users[near])
        marks, self.thread = passed_on(marks, texts, users, times, self.thread)
        return marks

    def _store(self, messages: list[Message], marks: Array) -> Array:
        texts, speakers = [m.content for m in messages], list[Label](m.speaker for m in messages)
        vocabulary = self.vocabulary.extended(speakers)
        longest = max(text_bytes(m.content + m.note) for m in messages)
        self.require_room(0, vocabulary.nbytes, longest)
        self.vocabulary = vocabulary
        ids = self.observe(
            self.model.embed_turns(texts, np.array([not m.is_reply for m in messages])),
            np.zeros(len(messages), dtype=int),
            texts,
            pinned=False,
            notes=[m.note for m in messages],
            expires=np.array([m.expires for m in messages]),
            time=np.array([m.time.timestamp() for m in messages]),
            zone=np.array([(m.time.utcoffset() or timedelta()) / _HOUR for m in messages]),
            speaker=vocabulary.numbers(speakers),
            users=np.array([m.role == USER for m in messages]),
            marks=marks,
            undated=np.array([m.undated for m in messages]),
        )
        self.consolidate()
        return ids

    def _own_state(self) -> State:
        return super()._own_state() | {"thread": np.array(self.thread, dtype=np.int64)}

    def restore(self, state: State) -> None:
        super().restore(state)
        self.thread = Thread(*state["thread"].tolist())


def numbered(said: Iterable[object]) -> list[tuple[object, int]]:
    """Each time, speaker and text, with its count so far: one day may well hold "Yes" twice."""
    counts, keys = Counter[object](), []
    for each in said:
        counts[each] += 1
        keys.append((each, counts[each]))
    return keys
