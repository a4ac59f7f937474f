"""What the dialogue tables share: conversations, and policies that have not seen some of them."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from copy import deepcopy
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pooch

from sma._utils.tensors import checked_device
from sma.data.conversations.history import History
from sma.data.conversations.public import load_locomo, load_memora
from sma.data.conversations.written import load_chats
from sma.dialogue.model import DialogueModel
from sma.dialogue.policy import SHIPPED, Policy, shipped_policy
from sma.dialogue.training import Training, prepare, read_ahead, train_recall
from sma.encoders.frozen import Remembering, build_encoder
from sma.evaluation.fingerprint import digest, fingerprint

# A benchmark, a method, a person, and scores that are added to their others.
Tally = tuple[str, str, str, Mapping[str, float]]

FOLDS = 5
ABLATIONS: dict[str, dict[str, Any]] = {
    "no training of recall": {"learning_rate": 0, "steps": 1, "gnn": False},
    "stage rewards alone": {"rewards": ["stages"]},
    "no contrast": {"rewards": ["outcome", "stages"]},
    "no narratives": {"narratives": False},
    "no GNN": {"gnn": False},
}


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
        """Of all that decides the conversations and the policies."""
        config = self.config.encoder, self.quick, asdict(self.config.training)
        return digest([config, pooch.file_hash(str(SHIPPED)), fingerprint(__name__)])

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
        assistant, friends = self._prepared(load_chats(True)), self._prepared(load_chats(False))
        return {"memora": self.memora, "assistant": assistant, "friends": friends}

    def _prepared(self, histories: list[History]) -> list[History]:
        histories = list(map(_abridged, histories)) if self.quick else histories
        for history in histories:
            read_ahead(self.encoder, history)
        return histories

    @cached_property
    def shipped(self) -> DialogueModel:
        return DialogueModel(self.encoder, shipped_policy())

    def without(self, source: str, ablation: str = "") -> DialogueModel:
        """With a policy that has seen nothing of this source."""
        return self._trained(f"without {source}", folds_of(self.sources[source]), ablation)

    def held_out(self, person: str) -> DialogueModel:
        """With a policy that has seen no persona of Memora that is in this person's fold."""
        folds = folds_of(self.memora)
        unseen = [other for other in folds if folds[other] == folds[person]]
        return self._trained(f"fold {folds[person]}", unseen, "")

    def _trained(self, name: str, unseen: Collection[str], ablation: str) -> DialogueModel:
        """It is trained on first use. The ablations share its stages before recall."""
        path = self.folder / "records" / f"policy {name} {ablation} {self.digest}.safetensors"
        if not path.is_file():
            training = self.config.training
            settings = replace(training, steps=5) if self.quick else training
            if name not in self._prepared_last:
                seen = [[h for h in hs if h.person not in unseen] for hs in self.sources.values()]
                self._prepared_last = {name: prepare(self.encoder, [*filter(None, seen)], settings)}
            policy, cases = self._prepared_last[name]
            settings = replace(settings, **ABLATIONS.get(ablation, {}))
            train_recall(deepcopy(policy), cases, settings).save(path)
        return DialogueModel(self.encoder, Policy.load(path))


def summed(tallies: Iterable[Tally]) -> list[dict[str, Any]]:
    """A run has one method's scores for one person, as sums."""
    totals: dict[tuple[str, str, str], Any] = defaultdict(Counter)
    for benchmark, method, person, scores in tallies:
        totals[benchmark, method, person].update(scores)
    runs = []
    for (benchmark, method, person), total in totals.items():
        rounded = {name: round(float(value), 4) for name, value in total.items()}
        runs.append({"benchmark": benchmark, "method": method, "person": person, "scores": rounded})
    return runs


def folds_of(histories: list[History]) -> dict[str, int]:
    """In order of appearance, which keeps Memora's two long histories apart."""
    people = dict.fromkeys(history.person for history in histories)
    return {person: number % FOLDS for number, person in enumerate(people)}


def _abridged(history: History) -> History:
    """Two questions and the turns that they rest on, with the first, the last and some chat."""
    questions, last = history.questions[:2], len(history.turns) - 1
    chat = [n for n, turn in enumerate(history.turns) if turn.thread.startswith("chat")][:10]
    needed = [turns for q in questions for turns in q.evidence]
    needed += [turns for q in questions for _, turns in q.forgotten]
    places = {old: new for new, old in enumerate(sorted({*range(20), *chat, last}.union(*needed)))}

    def moved(turns: frozenset[int]) -> frozenset[int]:
        return frozenset(places[turn] for turn in turns)

    for number, question in enumerate(questions):
        evidence = list(map(moved, question.evidence))
        forgotten = [(value, moved(turns)) for value, turns in question.forgotten]
        questions[number] = replace(question, evidence=evidence, forgotten=forgotten)
    return replace(history, turns=[history.turns[place] for place in places], questions=questions)
