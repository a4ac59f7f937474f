"""Training a policy, stage by stage. It learns only from data whose licence allows any use."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import torch

from sma._utils.arrays import seeded
from sma._utils.errors import look_up
from sma._utils.settings import at_least, within
from sma._utils.tensors import descend
from sma.data.conversations import threads as talk
from sma.data.conversations.history import History
from sma.dialogue.candidates import named_speakers
from sma.dialogue.model import DialogueModel
from sma.dialogue.policy import COLUMNS, Policy
from sma.dialogue.reward import RewardModel
from sma.dialogue.text.words import sentences
from sma.dialogue.training.lessons import history_lessons, thread_lessons
from sma.dialogue.training.reading import ANCHORS, train_cuts, train_reading
from sma.dialogue.training.recalling import (
    Case,
    case_of,
    in_own_words,
    recall_loss,
    remembered,
    train_binding,
)
from sma.encoders.frozen import Remembering
from sma.encoders.hashing import HashingEncoder
from sma.storage.modules import round_to_half

_REWARDS = ("outcome", "stages", "contrast")
_LONG = 5000  # Turns. To learn binding from more would take minutes, and add little.
_ALL_THREADS = 400  # Steps.
_BRIDGING = 4.0  # Logits. It is fixed, since links are too rare to hold it up against the decay.
_QUESTIONS = 4  # From each source, in one step.


@dataclass
class Training:
    """`steps` are those of recall. The stages before it take three times as many."""

    steps: int = 2000
    learning_rate: float = 0.01
    decay: float = 1.0  # Towards plain fusion. With less, recall does worse on other kinds of chat.
    rewards: list[str] = field(default_factory=lambda: list(_REWARDS))
    narratives: bool = True  # Whether recall sees scenes and narratives.
    gnn: bool = True  # Whether it sees any message at all.
    seed: int = 0

    def __post_init__(self) -> None:
        within(self, steps=at_least(1), learning_rate=(0, 1), decay=at_least(0), seed=at_least(0))
        for name in self.rewards:
            look_up("reward", name, dict.fromkeys(_REWARDS))


def read_ahead(encoder: Remembering, history: History) -> None:
    """Through the cache, most of the texts that a memory of it will encode."""
    parts = [own for t in history.turns if t.role == "user" for own in sentences(t.content)]
    encoder.read(
        [*(t.content for t in history.turns), *parts, *(q.text for q in history.questions)]
    )


def prepare(
    encoder: Remembering,
    sources: Sequence[Sequence[History]],
    settings: Training,
    reward: RewardModel | None = None,
) -> tuple[Policy, list[list[Case]]]:
    """What `train_recall` takes, from the model-written threads and the histories of `sources`."""
    threads = talk.written_threads()[:: _thinning(settings)]
    policy = trained_reader(encoder, threads, sources, settings)
    return policy, cases_of(policy, encoder, threads, sources, settings, reward)


def trained_reader(
    encoder: Remembering,
    threads: Sequence[talk.Thread],
    sources: Sequence[Sequence[History]],
    settings: Training,
) -> Policy:
    """A policy that takes every decision before recall."""
    histories = [own for each in sources for own in each]
    threads = [*threads, *list(talk.invented_threads())[:: _thinning(settings)]]
    encoder.read(text for thread in threads for _, text in thread.lines)
    for history in histories:
        read_ahead(encoder, history)
    with seeded(settings.seed) as random, torch.enable_grad():
        lessons = [thread_lessons(threads, encoder, random)]
        lessons += [history_lessons(own, encoder, random) for own in histories]
        policy = Policy(random.choice(lessons[0].texts, ANCHORS, replace=False).tolist())
        train_reading(DialogueModel(encoder, policy), lessons, 3 * settings.steps)
        claims = [text for own in threads for text in own.labelled("fact", "new", "over", "link")]
        train_cuts(policy, talk.compounds(), claims, random)
    round_to_half(policy.eval().requires_grad_(False))
    model = DialogueModel(encoder, policy)
    train_binding(policy, [(h, remembered(model, h)) for h in histories if len(h.turns) < _LONG])
    return policy


def cases_of(
    policy: Policy,
    encoder: Remembering,
    threads: Sequence[talk.Thread],
    sources: Sequence[Sequence[History]],
    settings: Training,
    reward: RewardModel | None = None,
) -> list[list[Case]]:
    """By source, with long histories apart. The threads are one more, partly under hashing."""
    model, hashing = DialogueModel(encoder, policy), DialogueModel(HashingEncoder(384), policy)
    told = [talk.thread_history(threads, seed) for seed in range(settings.steps // 6 + 1)]
    found = defaultdict[object, list[Case]](list)
    for source, histories in enumerate([*sources, told]):
        for number, history in enumerate(histories):
            own = hashing if histories is told and number % 5 == 4 else model
            memory = remembered(own, history).searchable()
            cases = [case_of(memory, question, reward) for question in history.questions]
            found[source, len(history.turns) > _LONG] += cases
            if history.turns[0].name:
                echoing = in_own_words(history)
                encoder.read(named_speakers(memory.view, q.text)[1] for q in echoing)
                found[source, "echoing"] += [case_of(memory, q, reward) for q in echoing]
    return list(found.values())


def train_recall(policy: Policy, sources: Sequence[Sequence[Case]], settings: Training) -> Policy:
    """What `settings` hide from recall keeps weights of 0."""
    hidden = torch.tensor([_is_hidden(name, settings) for name in COLUMNS])
    parts = torch.nn.ModuleList([policy.intent, policy.correction, policy.direct])
    parts += [policy.gnn] * settings.gnn
    policy.bridging.fill_(_BRIDGING * settings.gnn)
    optimiser = torch.optim.AdamW(
        parts.parameters(), settings.learning_rate, weight_decay=settings.decay
    )
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0.02, settings.steps)
    with seeded(settings.seed) as random, torch.enable_grad():
        parts.train().requires_grad_()
        for _ in range(settings.steps):
            cases = [own[n] for own in sources for n in random.integers(len(own), size=_QUESTIONS)]
            descend(optimiser, recall_loss(policy, cases, settings.rewards))
            schedule.step()
            for layer in (policy.correction[0], policy.direct):
                layer.get_parameter("weight").data[:, : len(hidden)] *= ~hidden
    round_to_half(policy.eval().requires_grad_(False))
    return policy


def _thinning(settings: Training) -> int:
    """A few steps meet only a few threads, so only one in so many is prepared."""
    return min(_ALL_THREADS // settings.steps + 1, 20)


def _is_hidden(column: str, settings: Training) -> bool:
    narrated = column.startswith(("from scene", "from narrative"))
    return (narrated and not settings.narratives) or (
        column.startswith("from") and not settings.gnn
    )
