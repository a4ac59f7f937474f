"""A conversation, with the labels that teach and test a memory of it."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any


@dataclass(frozen=True)
class Change:
    """A turn starts or `ends` the fact called `key`, in words close to `value`."""

    key: str
    value: str
    ends: bool = False
    preference: bool = False


@dataclass(frozen=True)
class Turn:
    """A memory is given only the `message`. Turns of one `thread` belong to one narrative."""

    role: str
    content: str
    time: datetime
    name: str | None = None
    thread: str = ""
    changes: tuple[Change, ...] = ()

    @property
    def message(self) -> dict[str, Any]:
        return {"role": self.role, "content": self.content, "time": self.time, "name": self.name}


@dataclass(frozen=True)
class Question:
    """Turns are given by position. Any one turn of a set in `evidence` stands for that set.

    `forgotten` pairs each value that no longer holds with the turns that ended it. If there are
    `phrases`, each has the words that make its set's turn evidence.
    """

    text: str
    time: datetime
    evidence: list[frozenset[int]]
    forgotten: list[tuple[str, frozenset[int]]] = field(default_factory=list)
    kind: str = ""
    answer: str = ""
    phrases: tuple[str, ...] = ()


@dataclass(frozen=True)
class History:
    """Histories of one `person` share a fold. `labelled` says whether turns have `changes`."""

    person: str
    turns: list[Turn]
    questions: list[Question]
    labelled: bool = True

    @property
    def days(self) -> int:
        return (self.turns[-1].time - self.turns[0].time).days
