"""What the dialogue tables share: conversations, their folds, and a policy for each fold."""

from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pooch

from sma._utils.devices import checked_device
from sma.data.conversations.history import History
from sma.data.conversations.locomo import load_locomo
from sma.data.conversations.memora import load_memora
from sma.dialogue.model import DialogueModel
from sma.dialogue.policy import SHIPPED, Policy
from sma.dialogue.training.corpus import texts_of
from sma.dialogue.training.examples import Example, make_example
from sma.dialogue.training.shipped import INVENTED, open_examples
from sma.dialogue.training.train import Training, train
from sma.encoders.frozen import Remembering, build_encoder
from sma.evaluation.config import config_digest

FOLDS = 5
WHOLE = "cross-validated"
VARIANTS: dict[str, dict[str, Any]] = {
    WHOLE: {},
    "outcome reward alone": {"rewards": ["outcome"]},
    "with stage rewards": {"rewards": ["outcome", "stages"]},
    "no narratives": {"narratives": False},
    "no GNN": {"gnn": False},
}
_VERSION = 2  # Raise it when a change outdates the results, unless it changes the shipped policy.


@dataclass
class DialogueConfig:
    """`methods` chooses which runs to make now. Those already made stay in the tables."""

    out: str = "runs/reproduce"
    encoder: str = "text"
    device: str = "auto"
    methods: list[str] | None = None
    training: Training = field(default_factory=Training)


@dataclass(eq=False)
class Study:
    config: DialogueConfig
    quick: bool = False

    @property
    def folder(self) -> Path:
        return Path(self.config.out).expanduser()

    @cached_property
    def digest(self) -> str:
        """Of all that decides the results."""
        shipped = pooch.file_hash(str(SHIPPED))
        own = {"encoder": self.config.encoder, "quick": self.quick, "shipped": shipped}
        return config_digest(asdict(self.config.training) | own | {"version": _VERSION})[:12]

    @cached_property
    def encoder(self) -> Remembering:
        return Remembering(build_encoder(self.config.encoder, checked_device(self.config.device)))

    @cached_property
    def locomo(self) -> list[History]:
        return self._prepared(load_locomo())

    @cached_property
    def memora(self) -> list[History]:
        return self._prepared(load_memora())

    def _prepared(self, histories: list[History]) -> list[History]:
        histories = list(map(_abridged, histories)) if self.quick else histories
        for history in histories:
            self.encoder.read(texts_of(history))
        return histories

    @cached_property
    def folds(self) -> dict[str, int]:
        """By conversation or persona, whatever the period."""
        return folds_of(self.locomo) | folds_of(self.memora)

    @cached_property
    def shipped(self) -> DialogueModel:
        return DialogueModel(self.encoder, Policy.load(SHIPPED))

    def held_out(self, person: str, variant: str = WHOLE) -> DialogueModel:
        return DialogueModel(self.encoder, Policy.load(self.policy_file(person, variant)))

    def policy_file(self, person: str, variant: str = WHOLE) -> Path:
        """Of a policy that has seen nobody in this person's fold. It is trained on first use."""
        fold = self.folds[person]
        path = self.folder / "records" / f"policy-{variant}-{fold}-{self.digest}.safetensors"
        if not path.is_file():
            changes: dict[str, Any] = VARIANTS[variant] | ({"steps": 10} if self.quick else {})
            seen = [[x for x in own if self.folds.get(x.person) != fold] for own in self._examples]
            train(seen, replace(self.config.training, **changes)).save(path)
        return path

    @cached_property
    def _examples(self) -> list[list[Example]]:
        locomo = [make_example(each, self.encoder, self.shipped.policy) for each in self.locomo]
        return [*open_examples(self.encoder, self.memora, 2 if self.quick else INVENTED), locomo]


def folds_of(histories: list[History]) -> dict[str, int]:
    return {person: n % FOLDS for n, person in enumerate(sorted({h.person for h in histories}))}


def _abridged(history: History) -> History:
    """Two questions and the turns that they rest on, with the first, the last and some chat."""
    questions, last = history.questions[:2], len(history.turns) - 1
    chat = [n for n, turn in enumerate(history.turns) if turn.thread.startswith("chat")][:10]
    needed = [turns for q in questions for turns in q.evidence]
    needed += [turns for q in questions for _, turns in q.forgotten]
    places = {old: new for new, old in enumerate(sorted({*range(20), *chat, last}.union(*needed)))}

    def moved(turns: frozenset[int]) -> frozenset[int]:
        return frozenset(places[turn] for turn in turns)

    return replace(
        history,
        turns=[history.turns[place] for place in places],
        questions=[
            replace(
                question,
                evidence=list(map(moved, question.evidence)),
                forgotten=[(value, moved(turns)) for value, turns in question.forgotten],
            )
            for question in questions
        ],
    )
