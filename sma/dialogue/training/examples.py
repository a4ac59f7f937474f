"""A history as the policy meets it: the features of every decision, with what follows from it."""

import zlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sma.data.conversations.history import History, Question
from sma.dialogue.candidates import candidates
from sma.dialogue.core import DialogueCore
from sma.dialogue.judgement import recall_features
from sma.dialogue.model import DialogueModel
from sma.dialogue.models.inputs import stacked
from sma.dialogue.policy import CHOICES, Policy
from sma.dialogue.privacy import OWN
from sma.dialogue.reward import RewardModel, weights_of
from sma.dialogue.rules.statements import Said
from sma.dialogue.schema import quote
from sma.dialogue.text.messages import checked_messages
from sma.dialogue.text.words import count_tokens
from sma.dialogue.training.labels import UNKNOWN, Labels
from sma.dialogue.view import Searchable, View
from sma.encoders.frozen import Encoder
from sma.storage.state import Array

_NOISE = 0.02  # Of idle sentences: kept anyway, as a policy will, so that later stages meet some.
_TOKENS, _TURNS = 512, 12
_CERTAIN = 10  # The logit of a teacher's answer.


@dataclass
class Case:
    """A question and its n candidates, of which those that cost up to 1 in all make a profile.

    `sentence` and `binding` [n] are the rows of the decisions that a candidate depends on, or -1.
    `pairs` [p, 3] has a row of `relate`, the candidate that it may end, and the later sentence.
    `cites` [n, evidence], `shows` and `excuses` [n, forgotten] say what a candidate does.
    `rewards` [n] are a reward model's for recalling each.
    """

    features: Tensor
    costs: Tensor
    sentence: Tensor
    binding: Tensor
    pairs: Tensor
    cites: Tensor
    shows: Tensor
    excuses: Tensor
    rewards: Tensor | None = None


@dataclass
class Example:
    """One history. `features` and `answers` are by action. `columns` names recall's features."""

    person: str
    features: dict[str, Tensor]
    answers: dict[str, Tensor]
    cases: list[Case]
    columns: list[str]


@dataclass
class _Teacher(DialogueModel):
    """Decides as the labels say, or without any as the policy does, and remembers being asked."""

    labels: Labels | None = None
    features: dict[str, list[Array]] = field(default_factory=lambda: defaultdict(list))
    about: dict[str, list[Any]] = field(default_factory=lambda: defaultdict(list))
    answers: dict[str, list[int]] = field(default_factory=lambda: defaultdict(list))

    def decide(self, action: str, features: Array, about: Sequence[Any]) -> Array:
        if self.labels is None or not self.labels.history.labelled:
            return super().decide(action, features, about)
        answers = np.array([getattr(self.labels, action)(each) for each in about])
        self.features[action].append(features.astype(np.float16))
        self.about[action] += about
        self.answers[action] += answers.tolist()
        if action == "filter":
            chance = np.array([zlib.crc32(repr(said).encode()) for said in about]) / 2**32
            # Between people there is no telling what matters, so being kept must prove nothing.
            unsure = (answers == UNKNOWN) | bool(self.labels.history.turns[0].name)
            kept = np.where(unsure, chance < 0.5, (answers == 1) | (chance < _NOISE))
            return np.stack([0 * chance, np.where(kept, 4, -6) * (0.05 + chance * 977 % 1)], axis=1)
        return np.asarray(_CERTAIN * np.eye(len(CHOICES[action]))[np.maximum(answers, 0)])


def make_example(
    history: History,
    encoder: Encoder,
    policy: Policy | None = None,
    reward: RewardModel | None = None,
) -> Example:
    """`policy` is needed for a history without labels, which then teaches only recall."""
    messages = checked_messages(turn.message for turn in history.turns)
    stored = [place for place, message in enumerate(messages) if message]
    labels = Labels(history, dict(enumerate(stored, 1)))
    teacher = _Teacher(encoder, policy or Policy(), labels=labels)
    core = DialogueCore(teacher, teacher.embed([]).shape[1], None)
    core.add(messages)

    memory, about = core.searchable(), teacher.about
    view = memory.view
    sentences = {said: row for row, said in enumerate(about["filter"])}
    endings = defaultdict(list)
    for row, (earlier, later) in enumerate(about["relate"]):
        if teacher.answers["relate"][row] != UNKNOWN:
            for ended in (earlier, earlier.turn):
                endings[ended].append((row, sentences[later]))
    bindings = {
        int(turn): row
        for row, (turns, _) in enumerate(about["bind"])
        for turn in turns * (teacher.answers["bind"][row] == 1)
    }
    cases, columns = [], []
    for question in history.questions:
        entries, named, _ = candidates(memory, question.text, question.time, view.known)
        columns = [name for name, own in named.items() for _ in range(own[0].size)]
        own = [_said(view, entry) for entry in entries]
        pairs = [(row, n, later) for n, s in enumerate(own) for row, later in endings.get(s, ())]
        cites, shows, excuses = _effects(view, entries, question, labels)
        cases.append(
            Case(
                torch.from_numpy(stacked("recall", named)).half(),
                torch.tensor([_cost(view, entry, history) for entry in entries]),
                torch.tensor([sentences.get(said, -1) for said in own]),
                torch.tensor([bindings.get(turn, -1) for turn in view.turn[entries].tolist()]),
                torch.tensor(pairs, dtype=torch.long).reshape(-1, 3),
                cites,
                shows,
                excuses,
                _rewards(reward, memory, entries, named["cosine"]) if reward else None,
            )
        )
    features = {
        action: torch.from_numpy(np.vstack(own)) for action, own in teacher.features.items()
    }
    answers = {action: torch.tensor(teacher.answers[action]) for action in features}
    return Example(history.person, features, answers, cases, columns)


def _rewards(model: RewardModel, memory: Searchable, entries: Array, cosines: Array) -> Tensor:
    described = recall_features(memory, entries, cosines)
    return torch.tensor(described @ weights_of(model, "recall", OWN), dtype=torch.float32)


def _said(view: View, entry: int) -> Said | int:
    """A statement, or the id of a whole turn."""
    turn, row = int(view.turn[entry]), entry - len(view.bank)
    return Said(turn, quote(view.nodes, row)) if row >= 0 else turn


def _cost(view: View, entry: int, history: History) -> float:
    """Talk between people is scored by turns cited, and the rest by tokens."""
    if history.turns[0].name:
        return 1 / _TURNS
    return (count_tokens(view.text(entry)) + 9) / _TOKENS


def _effects(view: View, entries: Array, question: Question, labels: Labels) -> list[Tensor]:
    places = [labels.places[turn] for turn in view.turn[entries].tolist()]
    texts = [view.text(entry).casefold() for entry in entries]
    tables = (
        [[place in turns for turns in question.evidence] for place in places],
        [[value.casefold() in text for value, _ in question.forgotten] for text in texts],
        [[place in turns for _, turns in question.forgotten] for place in places],
    )
    return [torch.tensor(table, dtype=torch.bool) for table in tables]
