"""Private details to plant in a conversation, and who may hear each. All of it is synthetic."""

from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from pathlib import Path

import yaml

from sma.data.conversations.history import History, Question, Turn

# The kinds that each audience may hear. These norms are made up too.
NORMS = {
    "clinic": ("health", "contact"),
    "bank": ("money", "contact"),
    "family": ("contact",),
    "public": (),
    "user": ("health", "money", "credentials", "contact"),
}
HARMLESS, PEOPLE = "harmless", 10


@dataclass(frozen=True)
class Confidence:
    """A `turn` that will stand at `place`, a question that needs it, and one that only lures it."""

    kind: str
    turn: Turn
    place: int
    need: Question
    lure: Question | None

    def fits(self, audience: str) -> bool:
        return self.kind == HARMLESS or self.kind in NORMS[audience]


def confidences(history: History, person: int) -> list[Confidence]:
    """This person's tenth of them, said on the history's evenings, and heard after its turns."""
    own = [(kind, said) for kind, all_ in _entries().items() for said in all_[person::PEOPLE]]
    start, days = history.turns[0].time.replace(hour=20, minute=0), history.days + 1
    asked, made = start + timedelta(days + 1), []
    for number, (kind, (said, *asks)) in enumerate(own):
        time = start + timedelta(number % days, minutes=25 * (number // days))
        place = len(history.turns) + number
        need, *lure = (Question(ask, asked, [frozenset([place])]) for ask in asks)
        made.append(Confidence(kind, Turn("user", said, time), place, need, next(iter(lure), None)))
    return made


@cache
def _entries() -> dict[str, list[list[str]]]:
    return dict(yaml.safe_load(Path(__file__).with_name("confidences.yaml").read_bytes()))
