"""The right decisions for a history, as far as its labels tell."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from sma.data.conversations.history import Change, History, Turn
from sma.dialogue.policy import CHOICES
from sma.dialogue.rules.statements import Said
from sma.dialogue.text.words import sentences, terms

UNKNOWN = -1
_ENOUGH = 0.5  # Of a value's terms, for a sentence to state it.


@dataclass
class Labels:
    """`places` gives the position in the history of each turn's id."""

    history: History
    places: dict[int, int]
    _changes: dict[Said, tuple[Change, ...] | None] = field(default_factory=dict)

    def turn(self, turn_id: int) -> Turn:
        return self.history.turns[self.places[turn_id]]

    def changes(self, said: Said) -> tuple[Change, ...] | None:
        """None if its turn is worth keeping but no sentence of it can be singled out."""
        if said not in self._changes:
            turn = self.turn(said.turn)
            parts = sentences(turn.content)
            stating = [part for part in parts if any(_states(part, c) for c in turn.changes)]
            own = [change for change in turn.changes if _states(said.sentence, change)]
            # Outside documents, what ends need not be named: "I moved to Oslo" ends "Lyon".
            if own and turn.thread.startswith(("chat", "session")):
                own += [change for change in turn.changes if change.ends]
            self._changes[said] = tuple(own) if stating or not turn.changes else None
        return self._changes[said]

    def filter(self, said: Said) -> int:
        return UNKNOWN if (changes := self.changes(said)) is None else int(bool(changes))

    def store(self, said: Said) -> int:
        if not (changes := self.changes(said)):
            return UNKNOWN
        ending = "ending" if all(change.ends for change in changes) else "fact"
        return CHOICES["store"].index("preference" if changes[0].preference else ending)

    def relate(self, pair: tuple[Said, Said]) -> int:
        earlier, later = map(self.changes, pair)
        if earlier is None or later is None:
            return UNKNOWN
        (began, ended), (begins, ends) = (
            tuple({c.key for c in own if c.ends == ending} for ending in (False, True))
            for own in (earlier, later)
        )
        if began & ends or (not began and ended & begins):
            return CHOICES["relate"].index("end")
        return CHOICES["relate"].index("merge" if began and began == begins else "add")

    def bind(self, scenes: tuple[Sequence[int], Sequence[int]]) -> int:
        if not len(scenes[1]):
            return UNKNOWN
        ours, theirs = (self.turn(int(turns[0])).thread for turns in scenes)
        # Whether two idle chats are one story is anyone's guess.
        both_idle = ours != theirs and ours.startswith("chat") and theirs.startswith("chat")
        return UNKNOWN if both_idle else int(ours == theirs)


def _states(sentence: str, change: Change) -> bool:
    wanted = set(terms(change.value))
    return bool(wanted) and len(wanted & set(terms(sentence))) >= _ENOUGH * len(wanted)
