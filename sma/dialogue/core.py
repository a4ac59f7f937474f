"""One user's conversation memory: the shared core, with the rules and signals of dialogue."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import compress
from typing import Any, NamedTuple, TypeVar

import numpy as np

from sma.data.messages.checking import Message
from sma.data.messages.shapes import USER
from sma.dialogue.echoes import LastContext, without_recalled
from sma.dialogue.index import Index
from sma.dialogue.marks import Thread, carried, mark_again, mark_background, passed_on, widened
from sma.dialogue.model import DialogueModel
from sma.dialogue.privacy import PrivacyPolicy, Scope
from sma.dialogue.rules import DialogueContext
from sma.dialogue.schema import NODE_COLUMNS, TURN_COLUMNS, role_and_name
from sma.dialogue.settings import DialogueSettings
from sma.dialogue.view import Searchable, View
from sma.memory.engine import Engine
from sma.storage.labels import Label
from sma.storage.state import Array, State
from sma.storage.texts import text_bytes
from sma.storage.weights import Weights

_CONTEXT = 6  # Messages before a new one whose marks may pass to it, if they are sent again.
_COLUMN_BYTES = 26  # Beyond those of any episode.

ERASED = "it had been erased"

R = TypeVar("R")
_Key = tuple[float, str, str, int]


class Admitted(NamedTuple):
    """Each message's turn, or None if it was not stored; and why any were refused."""

    turns: list[int | None]
    refusals: Counter[str]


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
        own = settings or DialogueSettings()
        super().__init__(model, Weights(), width, budget, own)
        for table, columns in ((self.bank, TURN_COLUMNS), (self.graph.nodes, NODE_COLUMNS)):
            for name, kind in columns.items():
                table.declare(name, kind)
        self.bank.declare("undated", bool)  # Its time is only when it was added.
        self.index = Index(self.bank, self.graph.nodes, model)
        self.common, self._thread = common, Thread()
        self._scope, self._last_context = Scope(), LastContext()  # Of the messages being added.

    def context(self, **fields: Any) -> DialogueContext:
        return DialogueContext(
            **vars(super().context(**fields)),
            index=self.index,
            speakers=self.vocabulary,
            common=self.common,
            scope=self._scope,
            last_context=self._last_context,
        )

    def rule(self, kind: type[R]) -> R | None:
        """The one in use, if any. An edit is judged with its settings."""
        return next((rule for rule in self.rules.values() if isinstance(rule, kind)), None)

    def visible(
        self,
        scope: Scope | None = None,
        as_of: float = np.inf,
        where: Callable[[str], bool] | None = None,
    ) -> View:
        own = self.bank, self.graph, self.vocabulary, self.common
        return View(*own, scope or Scope(), as_of, where)

    def searchable(self, view: View | None = None) -> Searchable:
        return Searchable(view or self.visible(), self.index, self.model)

    @property
    def episode_bytes(self) -> int:
        return super().episode_bytes + _COLUMN_BYTES

    def _headroom(self) -> int:
        """It consolidates after every call, so there is no period to make room for."""
        return self.budget // 100

    @property
    def speakers(self) -> list[str]:
        """Their names, which in the common memory are users'."""
        named = (role_and_name(self.vocabulary, n)[1] for n in range(len(self.vocabulary)))
        return list(dict.fromkeys(filter(None, named)))

    def require_room(self, labels: int, protected_bytes: int = 0, longest_text: int = 0) -> None:
        nodes = self.graph.nodes
        pinned = nodes["text_bytes"][nodes["pinned"]] + self.episode_bytes + nodes.row_bytes
        super().require_room(labels, protected_bytes + int(pinned.sum()), longest_text)

    def add(
        self,
        messages: Sequence[Message | None],
        scope: Scope | None = None,
        last_context: LastContext | None = None,
        erased: Collection[Message] = (),
        undated: Collection[float] = (),
    ) -> Admitted:
        """A message that is held already keeps its turn, and any other that is `erased` gets none.

        `undated` are the times of those that came with none.
        """
        keys = _numbered(
            (m.time.timestamp(), m.speaker, without_recalled(self, m.content)) if m else (0, "", "")
            for m in messages
        )
        held = self._turns_at([key[0] for key in keys])
        pairs = zip(keys, messages, strict=True)
        batch = {key: m for key, m in pairs if m and key[2]}
        refusals, scope = Counter[str](), scope or Scope()
        if (new := np.array([key not in held for key in batch])).any():
            with self.model.caching(), self._adding(scope, last_context or LastContext()):
                times, marks = np.array([key[0] for key in batch]), self._marks(batch, new)
                again = [message in erased for message in batch.values()]
                expires = np.array([message.expires for message in batch.values()])
                reasons = np.where(again, ERASED, scope.refusals(marks, times, expires))
                refusals.update(filter(None, reasons[new]))
                if (allowed := new & (reasons == "")).any():
                    admitted = dict(compress(batch.items(), allowed))
                    held |= self._store(admitted, marks[allowed], undated)
        return Admitted([held.get(key) for key in keys], refusals)

    def mark_again(self, old: PrivacyPolicy, new: PrivacyPolicy) -> None:
        mark_again(old, new, self.bank, self.graph.nodes)
        told, asked = carried(np.array(self._thread[2:]), old, new).tolist()
        self._thread = self._thread._replace(told=told, asked=asked)
        self.fit_budget()

    def mark_background(self) -> None:
        """For one that was stored before SMA knew those kinds. No text is encoded again."""
        indexes = self.index.turns, self.index.nodes
        chances = [self.model.sensitivities(index["vector"]) for index in indexes]
        mark_background(self.bank, self.graph.nodes, *chances)
        told, asked = widened(np.array(self._thread[2:])).tolist()
        self._thread = self._thread._replace(told=told, asked=asked)

    @contextmanager
    def _adding(self, scope: Scope, last_context: LastContext) -> Iterator[None]:
        """The rules see these until the messages are in, and nothing keeps them afterwards."""
        self._scope, self._last_context = scope, last_context
        try:
            yield
        finally:
            self._scope, self._last_context = Scope(), LastContext()

    def _marks(self, batch: dict[_Key, Message], new: Array) -> Array:
        """They are right for the `new` messages."""
        times, texts = np.array([key[0] for key in batch]), [key[2] for key in batch]
        users = np.array([not message.is_reply for message in batch.values()])
        order, near = times.argsort(kind="stable"), new.copy()
        for step in range(1, _CONTEXT + 1):
            near[order[:-step]] |= new[order[step:]]
        marks = np.zeros(len(batch), dtype=int)
        marks[near] = self.model.marks(self._scope.policy, list(compress(texts, near)), users[near])
        marks, self._thread = passed_on(marks, texts, users, times, self._thread)
        return marks

    def _store(
        self, new: dict[_Key, Message], marks: Array, undated: Collection[float]
    ) -> dict[_Key, int]:
        keys, texts = list(new), [key[2] for key in new]
        speakers: list[Label] = [key[1] for key in keys]
        vocabulary = self.vocabulary.extended(speakers)
        self.require_room(0, vocabulary.nbytes, max(text_bytes(k[2] + new[k].note) for k in new))
        self.vocabulary = vocabulary
        ids = self.observe(
            self.model.embed_turns(texts, np.array([not m.is_reply for m in new.values()])),
            np.zeros(len(keys), dtype=int),
            texts,
            pinned=False,
            notes=[message.note for message in new.values()],
            expires=np.array([message.expires for message in new.values()]),
            time=np.array([key[0] for key in keys]),
            zone=np.array([_hours_ahead(new[key]) for key in keys]),
            speaker=vocabulary.numbers(speakers),
            users=np.array([message.role == USER for message in new.values()]),
            marks=marks,
            undated=np.array([key[0] in undated for key in keys]),
        )
        self.consolidate()
        return dict(zip(keys, ids.tolist(), strict=True))

    def _own_state(self) -> State:
        return super()._own_state() | {"thread": np.array(self._thread, dtype=np.int64)}

    def restore(self, state: State) -> None:
        super().restore(state)
        self._thread = Thread(*state["thread"].tolist())

    def _turns_at(self, times: list[float]) -> dict[_Key, int]:
        bank, speakers = self.bank, self.vocabulary.labels
        rows = np.flatnonzero(np.isin(bank["time"], times)).tolist()
        keys = _numbered(
            (bank["time"][row], str(speakers[bank["speaker"][row]]), bank.text(row) or "")
            for row in rows
        )
        return dict(zip(keys, bank["id"][rows].tolist(), strict=True))


def _numbered(said: Iterable[tuple[float, str, str]]) -> list[_Key]:
    """Each time, speaker and text, with its count so far: one day may well hold "Yes" twice."""
    counts, keys = Counter[object](), []
    for each in said:
        counts[each] += 1
        keys.append((*each, counts[each]))
    return keys


def _hours_ahead(message: Message) -> float:
    offset = message.time.utcoffset()
    return offset.total_seconds() / 3600 if offset else 0.0
