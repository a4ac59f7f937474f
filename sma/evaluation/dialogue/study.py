"""What the dialogue tables share: conversations, and policies that have not seen some of them."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pooch

from sma._utils.devices import checked_device
from sma.data.conversations.chats import load_chats
from sma.data.conversations.history import History
from sma.data.conversations.locomo import load_locomo
from sma.data.conversations.memora import load_memora
from sma.dialogue.model import DialogueModel
from sma.dialogue.policy import SHIPPED, Policy, shipped_policy
from sma.dialogue.training import Training, prepare, read_ahead, train_recall
from sma.encoders.frozen import Remembering, build_encoder
from sma.evaluation.config import config_digest

FOLDS = 5
LEFT_OUT, CROSS_VALIDATED = "its data left out", "cross-validated"
ABLATIONS: dict[str, dict[str, Any]] = {
    "no training of recall": {"learning_rate": 0, "steps": 1, "gnn": False},
    "stage rewards alone": {"rewards": ["stages"]},
    "no contrast": {"rewards": ["outcome", "stages"]},
    "no narratives": {"narratives": False},
    "no GNN": {"gnn": False},
}
_VERSION = 3  # Raise it when a change outdates the results, unless it changes the shipped policy.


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
    _prepared_last: dict[str, Any] = field(default_factory=dict)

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

    @cached_property
    def sources(self) -> dict[str, list[History]]:
        """Those that a policy may learn from."""
        chats = {"assistant": load_chats(True), "friends": load_chats(False)}
        return {"memora": self.memora} | {name: self._prepared(own) for name, own in chats.items()}

    def _prepared(self, histories: list[History]) -> list[History]:
        histories = list(map(_abridged, histories)) if self.quick else histories
        for history in histories:
            read_ahead(self.encoder, history)
        return histories

    @cached_property
    def folds(self) -> dict[str, int]:
        """By conversation or persona, whatever the period."""
        found = map(folds_of, [self.locomo, *self.sources.values()])
        return {person: fold for own in found for person, fold in own.items()}

    @cached_property
    def shipped(self) -> DialogueModel:
        return DialogueModel(self.encoder, shipped_policy())

    def without(self, source: str, ablation: str = "") -> DialogueModel:
        """With a policy that has seen nothing of this source."""
        people = {history.person for history in self.sources[source]}
        return self._trained(f"without {source}", people.__contains__, ablation)

    def held_out(self, person: str) -> DialogueModel:
        """With a policy that has seen no persona of Memora that is in this person's fold."""
        fold, personas = self.folds[person], folds_of(self.memora)
        return self._trained(f"fold {fold}", lambda other: personas.get(other) == fold, "")

    def _trained(self, name: str, is_unseen: Callable[[str], bool], ablation: str) -> DialogueModel:
        """It is trained on first use. The ablations share its stages before recall."""
        path = self.folder / "records" / f"policy {name} {ablation} {self.digest}.safetensors"
        if not path.is_file():
            settings = (
                replace(self.config.training, steps=5) if self.quick else self.config.training
            )
            if name not in self._prepared_last:
                seen = [
                    [h for h in own if not is_unseen(h.person)] for own in self.sources.values()
                ]
                self._prepared_last = {name: prepare(self.encoder, [*filter(None, seen)], settings)}
            policy, cases = self._prepared_last[name]
            settings = replace(settings, **ABLATIONS.get(ablation, {}))
            train_recall(deepcopy(policy), cases, settings).save(path)
        return DialogueModel(self.encoder, Policy.load(path))


def folds_of(histories: list[History]) -> dict[str, int]:
    """In order of appearance, which keeps Memora's two long histories apart."""
    return {own: n % FOLDS for n, own in enumerate(dict.fromkeys(h.person for h in histories))}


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
